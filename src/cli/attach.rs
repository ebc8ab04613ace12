use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context as _, Result};

use super::Context;
use super::signals::outlive_interrupts;
use crate::agent::Agent;
use crate::coordinator::steer;
use crate::error::Problem;
use crate::model::{Phase, Record};
use crate::plan::{Slug, Task};
use crate::runner;
use crate::site::Site;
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
    let record = project.files.record(slug).read_or_default()?;
    let site = Site::file(&project.folders, slug.as_str()).read()?;
    let word = if wants_shell { "shell" } else { "agent" };
    let visit = site.filter(|_| record.turns > 0 && record.phase.is_under_way());
    let visit = visit.map(|it| it.visit(&project.env, &[word], true));
    let visit = visit.transpose()?.flatten();
    if visit.is_none() && !worktree.exists()? {
        let problem = match record.site.filter(|_| !record.phase.is_under_way()) {
            Some(site) => Problem::refused(format!("the worktree of {slug} on {site} is gone"))
                .hint(format!(
                    "swarm diff {slug}, or: swarm send {slug} \"your message\""
                )),
            None => Problem::refused(format!("{slug} has no worktree yet")).hint("swarm status"),
        };
        return Err(problem.into());
    }
    let progress = Progress::default();
    progress.step(&format!("pausing {slug}"));
    let _lock = steer::take_over(project, slug)?;
    drop(progress);

    let snapshot = Snapshot::read(project)?;
    let worker = snapshot.worker(slug).filter(|_| !wants_shell);
    let mut command = match visit {
        Some(command) => command,
        None => interface(&worktree, worker.map(|(task, it)| (task, &it.record)))?,
    };
    outlive_interrupts()?;
    // The exit status is ignored, since the program has explained itself on the terminal.
    command.status().context("cannot open the interface")?;
    Ok(())
}

/// The interface of the `worker`'s agent, or else a shell.
pub(super) fn interface(worktree: &Worktree, worker: Option<(&Task, &Record)>) -> Result<Command> {
    let (repository, mission, slug) = (worktree.repository, &worktree.revision, worktree.name);
    let mut launcher = worktree.launcher()?;
    // The task's own owner would not do: its supervisor may end those processes at any time.
    launcher.owner = repository.owner(&format!("_attach_{slug}"));
    if let Some((task, record)) = worker
        && let Some(name) = &record.agent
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
    let shell = repository.env.get("SHELL").unwrap_or("/bin/sh");
    Ok(launcher.command(&[shell]).0)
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
