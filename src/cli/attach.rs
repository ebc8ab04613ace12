use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context as _, Result};

use super::Context;
use super::signals::outlive_interrupts;
use crate::agent::Agent;
use crate::coordinator::steer;
use crate::error::Problem;
use crate::model::Phase;
use crate::plan::Slug;
use crate::runner;
use crate::state::{Project, Snapshot, State};
use crate::text::quote_path;
use crate::view::progress::Progress;
use crate::view::style::{BOLD, paint};
use crate::view::tell;
use crate::workflow::Reporter;
use crate::worktree::Worktree;

/// Take over from a worker, or show the swarm's tmux session
///
/// With a task, it pauses that worker and opens the agent's own interface on the same conversation,
/// in the worker's worktree, environment and fence. When you leave, the worker carries on. An agent
/// without an interface gives you a shell there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm attach                the tmux session, from inside tmux too
  swarm attach auth           talk to its agent
  swarm attach auth --shell   pause it, and work in its worktree yourself")]
pub struct Args {
    /// The task
    slug: Option<String>,
    /// Open your shell, outside the fence, in place of the agent
    #[arg(long, requires = "slug")]
    shell: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let mut project = context.project()?;
    let Some(name) = &args.slug else {
        return show_session(&project);
    };
    let slug = project.slug(name)?;
    require_terminal(&format!("swarm send {slug} \"your message\""))?;
    if let Some(env) = project.env_of_launch()? {
        project.use_env(env);
    }
    take_over(&project, &slug, args.shell)?;
    tell(what_now(&project, &slug)?);
    Ok(())
}

fn require_terminal(instead: &str) -> Result<(), Problem> {
    match stdin().is_terminal() && stdout().is_terminal() {
        true => Ok(()),
        false => Err(Problem::invalid("attaching needs a terminal").hint(instead)),
    }
}

fn show_session(project: &Project) -> Result<()> {
    let no_tmux = || Problem::refused("tmux is not installed, so the workers have no panes");
    let tmux = runner::tmux(project).ok_or_else(|| no_tmux().hint("swarm watch"))?;
    let no_session =
        || Problem::refused("this repository has no tmux session").hint("swarm launch");
    let mut command = tmux.attach_command().ok_or_else(no_session)?;
    require_terminal("swarm status")?;
    // The user may have closed it.
    tmux.open_dashboard(&runner::dashboard_command(project)?)?;
    Err(command.exec()).context("cannot run tmux")
}

fn take_over(project: &Project, slug: &Slug, wants_shell: bool) -> Result<()> {
    let resources = project.resources(slug.as_str(), |_| {})?;
    let worktree = Worktree::new(project, &resources)?;
    let state = Snapshot::read(project)?.task(slug).map(|task| task.state);
    if state == Some(State::Merged) {
        return Err(Problem::refused(format!("{slug} is merged"))
            .hint(format!("swarm logs {slug}"))
            .into());
    }
    if !worktree.exists()? {
        return Err(Problem::refused(format!("{slug} has no worktree yet"))
            .hint("swarm status")
            .into());
    }
    let progress = Progress::default();
    progress.step(&format!("pausing {slug}"));
    let _lock = steer::take_over(project, slug)?;
    drop(progress);

    let mut command = interface(project, &worktree, slug, wants_shell)?;
    outlive_interrupts()?;
    // The exit status is ignored, since the program has explained itself on the terminal.
    command.status().context("cannot open the interface")?;
    Ok(())
}

fn interface(
    project: &Project,
    worktree: &Worktree,
    slug: &Slug,
    wants_shell: bool,
) -> Result<Command> {
    let mission = &worktree.revision;
    let record = project.files.record(slug).read_or_default()?;
    let mut launcher = worktree.launcher()?;
    // The task's own owner would not do: its supervisor may end those processes at any time.
    launcher.owner = project.owner(&format!("_attach_{slug}"));
    let snapshot = Snapshot::read(project)?;
    if let (false, Some(name), Some((task, _))) =
        (wants_shell, &record.agent, snapshot.worker(slug))
        && let Some(conversation) = record.conversations.get(name)
    {
        let agent = Agent::named(name, &mission.config.agents)?;
        let model = mission.model_for(task, name).map(String::as_str);
        if let Some(command) = agent.interactive(&launcher, &conversation.id, model)? {
            tell(paint(
                BOLD,
                format!("{slug} is paused until you leave {name}."),
            ));
            return Ok(command);
        }
    }
    let place = quote_path(worktree.path());
    tell(paint(
        BOLD,
        format!("{slug} is paused until you leave this shell, which is in {place}"),
    ));
    // The fence is for agents. A person has an editor, which keeps files in the home folder.
    launcher.fence = None;
    launcher.env.remove("GIT_EDITOR");
    Ok(launcher
        .command(&[project.env.get("SHELL").unwrap_or("/bin/sh")])
        .0)
}

fn what_now(project: &Project, slug: &Slug) -> Result<String> {
    project.files.coordinator_pipe().wake();
    let snapshot = Snapshot::read(project)?;
    let task = snapshot
        .task(slug)
        .context("the task is no longer in the plan")?;
    Ok(match &task.record.phase {
        Phase::Done(_) if task.stale.is_none() => {
            format!("{slug} is still done. Only commits count as its work.")
        }
        _ if snapshot.is_running() && !task.state.is_dead_end() => format!("{slug} carries on."),
        _ => format!("To have {slug} carry on: swarm launch {slug}"),
    })
}
