use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::context::confirm;
use super::signals::{INTERRUPTED, interrupts};
use super::spec::{show_plan, warn_of_gaps};
use super::{Context, exit_code, init, launch, merge, status, test, wait};
use crate::coordinator::launch::Landing;
use crate::process::block_on;
use crate::qa::QaReport;
use crate::runner;
use crate::spec::Inputs;
use crate::state::{Files, Project, Snapshot, State, TaskStatus};
use crate::text;
use crate::view::style::BAD;
use crate::view::{advice, advise, say, table, tell};
use crate::workflow::init::Settled;
use crate::workflow::launch::Launch;
use crate::workflow::run::{has_plan_for, ready_to_land};

/// Plan a mission, run it and merge it, in one command
///
/// Shows the plan and asks once. Ctrl-C leaves the swarm running, and the same command carries on.
/// A task that may have weakened a check is left for your own `swarm merge`. Exits 0 if every task
/// was merged.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm run \"Add accounts and an admin page\"
  swarm run --from PRD.md --test --yes
  swarm run --from label:swarm --pr --yes
  swarm run   the plan that is in .swarm/plan.yaml")]
pub struct Args {
    /// What you want done
    mission: Option<String>,
    /// Read the mission from a PRD, a task list or a folder of them (- is stdin), or from GitHub issues: addresses, numbers such as 12,13, or label:NAME
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
    /// Before merging, run QA and rounds of fixes. Merge only if it passes
    #[arg(long)]
    test: bool,
    #[command(flatten)]
    flag: super::pull_requests::Flag,
    /// Add a first task that makes a red check green
    #[arg(long)]
    fix_base: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let Some((project, settled)) = plan(context, args).await? else {
        return Ok(ExitCode::SUCCESS);
    };
    let inputs = Inputs::load(&project)?;
    show_plan(&inputs.plan);
    init::show(&settled);
    // The launch says this too, but only after the question.
    if !args.yes {
        warn_of_gaps(&project, &inputs);
    }
    let tasks = text::count(inputs.plan.tasks.len(), "task");
    let flag = |is_set, flag| if is_set { flag } else { "" };
    let again = format!(
        "swarm run{}{}{}",
        args.flag.as_typed(),
        flag(args.test, " --test"),
        flag(args.fix_base, " --fix-base")
    );
    let question = match args.flag.pr {
        Some(_) => format!("Run {tasks}, and open pull requests for {}?", inputs.base),
        None => format!("Run {tasks}, and merge the work into {}?", inputs.base),
    };
    if !confirm(&question, args.yes, &again)? {
        advise(format!("Nothing was started. Edit the plan, then: {again}"));
        return Ok(ExitCode::FAILURE);
    }

    leave_on_interrupt(project.files.clone(), again.clone())?;
    let launch = Launch {
        fix_base: args.fix_base,
        landing: args
            .flag
            .pr
            .map_or(Landing::ByCaller, Landing::ByPullRequest),
        with_qa: args.test,
        ..Launch::default()
    };
    let snapshot = work(&project, &launch).await?;
    if args.flag.pr.is_some() {
        status::show(&project, &snapshot)?;
        let is_offered = |it: &TaskStatus| {
            it.state == State::Merged || snapshot.ledger.pulls.of(&it.slug).is_some()
        };
        return Ok(exit_code(
            snapshot.tasks.iter().all(is_offered) && wait::has_gone_well(&snapshot),
        ));
    }
    let ready = ready_to_land(&snapshot, &again)?;
    let has_had_qa = snapshot
        .qa_rounds_of_this_run()
        .any(|it| !it.tally.is_empty());
    if let Some(report) = QaReport::latest(&project)?.filter(|_| has_had_qa) {
        test::show(&report);
    }
    let Some(ready) = ready else {
        let reason = snapshot.qa_failure().unwrap_or_default();
        say("QA has not passed, so nothing was merged. The work is staged.");
        say(table::detail("QA", BAD, &reason));
        advise("To land it as it is: swarm merge");
        return Ok(ExitCode::FAILURE);
    };
    if !ready.tasks.is_empty() {
        let args = merge::Args {
            slugs: ready.tasks.iter().map(|it| it.slug.to_string()).collect(),
            yes: true,
            tested: ready.tested,
            ..merge::Args::default()
        };
        merge::run(context, &args).await?;
    }
    let snapshot = Snapshot::read(&project)?;
    say("");
    status::show(&project, &snapshot)?;
    Ok(exit_code(snapshot.is_merged()))
}

/// Has a plan made, unless there is an unfinished one for this mission.
async fn plan(context: &Context, args: &Args) -> Result<Option<(Project, Settled)>> {
    let wanted = init::Args {
        mission: args.mission.clone(),
        from: args.from.clone(),
        yes: args.yes,
        ..init::Args::default()
    };
    if wanted.mission.is_none() && wanted.from.is_none() {
        return Ok(Some((context.project()?, Settled::default())));
    }
    let Some(input) = init::read_input(context, &wanted)? else {
        return Ok(None);
    };
    let project = init::open_project(context, &wanted)?;
    if has_plan_for(&project, &input) {
        tell("carrying on with the plan that this mission has");
        return Ok(Some((project, Settled::default())));
    }
    let settled = init::write_files(context, &wanted, &project, &input).await?;
    Ok(Some((project, settled)))
}

/// Launches, and waits until nothing is left to run.
async fn work(project: &Project, launch: &Launch<'_>) -> Result<Snapshot> {
    let started = jiff::Timestamp::now();
    launch::start(project, launch).await?;
    if let Some(session) = runner::tmux(project).and_then(|tmux| tmux.session()) {
        tell(format!(
            "to watch: tmux attach -t {}",
            text::quote(&session)
        ));
    }
    let snapshot = wait::follow(project, started, None)?;
    tell("");
    Ok(snapshot)
}

/// Has a signal end this command with a line about what goes on without it.
fn leave_on_interrupt(files: Files, again: String) -> Result<()> {
    let (ready, is_ready) = std::sync::mpsc::channel();
    let listen = async move {
        let mut interrupts = interrupts()?;
        ready.send(())?;
        interrupts.next().await;
        tell(advice(match files.coordinator_lock().holder() {
            Ok(Some(_)) => "\nThe swarm is still running. To end it: swarm stop",
            _ => "\nNo work is lost.",
        }));
        tell(advice(format!("To carry on: {again}")));
        std::process::exit(INTERRUPTED.into())
    };
    // On a thread of its own, since waiting for the swarm blocks this one.
    std::thread::Builder::new().spawn(move || block_on::<()>(listen))?;
    Ok(is_ready.recv()?)
}
