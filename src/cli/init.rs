use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::context::confirm;
use super::signals::{INTERRUPTED, interrupts};
use super::spec::show_plan;
use crate::error::Problem;
use crate::spec::Inputs;
use crate::state::Project;
use crate::text::{self, quote, quote_path};
use crate::view::progress::Progress;
use crate::view::style::{BOLD, paint};
use crate::view::{self, advise, say};
use crate::workflow::init::{self, Init, MissionInput, Settled, Trial};

/// Set up .swarm/ and have an agent propose the tasks
///
/// Detects the stack and writes the config and AGENT.md, where there are none yet. A read-only
/// agent then studies the repository and writes the plan. The commands of a new config are tried in
/// a fresh worktree. In a package of a monorepo, they cover that package.
#[derive(clap::Args, Default)]
#[command(after_help = "\
Examples:
  swarm init \"Add accounts and an admin page\"
  swarm init --from PRD.md --agent codex
  swarm init --from specs/002-labels
  swarm init --from 12,13               two issues
  swarm init --no-plan \"Add accounts\"   write the tasks yourself")]
pub struct Args {
    /// What you want done
    pub mission: Option<String>,
    /// Read the mission from a PRD, a task list or a folder of them (- is stdin), or from GitHub issues: addresses, numbers such as 12,13, or label:NAME
    #[arg(long, value_name = "SOURCE")]
    pub from: Option<PathBuf>,
    /// The agent that plans: claude, opencode, codex, gemini, qwen, copilot, cursor-agent, kimi or
    /// your own. A new config names it too
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Write a skeleton of a plan, and start no agent
    #[arg(long)]
    pub no_plan: bool,
    /// In an empty folder, make the repository without asking
    #[arg(short, long)]
    pub yes: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let Some(input) = read_input(context, args)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let project = open_project(context, args)?;
    let mut interrupts = interrupts()?;
    let settled = tokio::select! {
        settled = write_files(context, args, &project, &input) => Some(settled?),
        () = interrupts.next() => None,
    };
    let Some(settled) = settled else {
        Trial::remove_leftovers(&project).await?;
        return Ok(INTERRUPTED.into());
    };
    if args.no_plan {
        show(&settled);
        advise(format!(
            "Write the tasks in {}, then: swarm launch",
            project.plan_file()
        ));
    } else {
        let inputs = Inputs::load(&project)?;
        show_plan(&inputs.plan);
        show(&settled);
        super::spec::warn_of_gaps(&project, &inputs);
        advise(format!(
            "The plan is in {}. Read it, then: swarm launch",
            project.plan_file()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn write_files(
    context: &Context,
    args: &Args,
    project: &Project,
    input: &MissionInput,
) -> Result<Settled> {
    let init = Init {
        project,
        dir: &context.dir,
        input,
        agent: args.agent.as_deref(),
        no_plan: args.no_plan,
        reporter: &Progress::default(),
    };
    init.run().await
}

/// It comes after the plan, which may be long.
pub fn show(settled: &Settled) {
    let commands = [("setup", &settled.setup), ("check", &settled.check)];
    for (name, command) in commands {
        if let Some(command) = command {
            say(format!("{}  {}", paint(BOLD, name), text::plain(command)));
        }
    }
    settled
        .success
        .iter()
        .for_each(|it| say(format!("       {it}")));
    settled.warnings.iter().for_each(|it| view::warn(it));
    if settled.setup.is_some() || settled.check.is_some() || !settled.warnings.is_empty() {
        say("");
    }
}

/// `None` if a label has no new issue, which is no failure of a nightly run.
pub fn read_input(context: &Context, args: &Args) -> Result<Option<MissionInput>> {
    let words = args.mission.as_deref().unwrap_or_default();
    if let Some(issues) =
        (args.from.as_ref()).and_then(|it| MissionInput::issues_named(words, &context.dir, it))
    {
        let input = MissionInput::of_issues(words, &context.project()?, &issues)?;
        let taken = input
            .list()
            .filter(|it| it.open.is_empty())
            .map(|it| it.closed);
        match taken {
            None => return Ok(Some(input)),
            Some(0) => say("No open issue has that label."),
            Some(_) => say(
                "swarm has taken every issue with that label before. To take one again, give its number.",
            ),
        }
        return Ok(None);
    }
    let mut input = MissionInput::read(words, &context.dir, args.from.as_deref())?;
    if input.words.is_empty() && input.document.is_none() {
        let missing = Problem::invalid("the mission is missing");
        anyhow::ensure!(
            args.no_plan,
            missing.hint("swarm init \"what you want done\"")
        );
        input.words = "Say here what you want done".into();
    }
    Ok(Some(input))
}

pub fn open_project(context: &Context, args: &Args) -> Result<Project> {
    offer_repository(context, args)?;
    context.project()
}

fn offer_repository(context: &Context, args: &Args) -> Result<()> {
    let dir = &context.dir;
    let Some(documents) = init::documents_of_new_project(dir, &context.env)? else {
        return Ok(());
    };
    let question = format!(
        "{} has no git history. Make a repository with a first commit there?",
        dir.display()
    );
    let again = match &args.from {
        Some(file) => format!("swarm init --from {}", quote_path(file)),
        None => format!(
            "swarm init {}",
            quote(args.mission.as_deref().unwrap_or("--no-plan"))
        ),
    };
    if confirm(&question, args.yes, &again)? {
        init::make_repository(dir, &context.env, &documents)?;
        view::tell("made the repository");
    }
    Ok(())
}
