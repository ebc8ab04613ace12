use std::time::Duration;

use anyhow::Result;

use super::context::has_terminal;
use super::{Context, status};
use crate::coordinator::launch::Landing;
use crate::state::{Project, Snapshot};
use crate::view::progress::Progress;
use crate::workflow::launch::{self, Launch};

/// Without a terminal, the caller may be an agent whose commands time out after ten minutes.
const UNATTENDED_WAIT: Duration = Duration::from_mins(8);

/// Start the swarm, or resume what is unfinished
///
/// Validates the plan, makes sure that the check is green on the base and that each agent and
/// model answers, starts the workers and returns. Run again, it takes in edits to the plan and the
/// config, gives unfinished tasks fresh limits, and leaves running workers running.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm launch --merge   every task, and land the work at the end
  swarm launch --pr      open a pull request for each task as it is proven
  swarm launch auth      one task, with what it needs")]
pub struct Args {
    /// Only these tasks, with what they need
    #[arg(value_name = "SLUG")]
    slugs: Vec<String>,
    /// Land the staged work on the base once nothing is left to run
    #[arg(long, conflicts_with = "pr")]
    merge: bool,
    #[command(flatten)]
    flag: super::pull_requests::Flag,
    /// Once all is staged, run QA and rounds of fixes. --merge then lands only what has passed
    #[arg(long)]
    test: bool,
    /// Add a first task that makes a red check green
    #[arg(long)]
    fix_base: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let landing = args
        .merge
        .then_some(Landing::AtEnd)
        .or(args.flag.pr.map(Landing::ByPullRequest));
    let launch = Launch {
        only: &args.slugs,
        fix_base: args.fix_base,
        landing: landing.unwrap_or_default(),
        with_qa: args.test,
    };
    status::show(&project, &start(&project, &launch).await?)
}

/// Launches with live progress.
pub async fn start(project: &Project, launch: &Launch<'_>) -> Result<Snapshot> {
    launch::start(project, launch, patience(), &Progress::default()).await
}

/// How long to wait for the first workers.
pub fn patience() -> Duration {
    match has_terminal() {
        true => Duration::MAX,
        false => UNATTENDED_WAIT,
    }
}
