use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::error::Problem;
use crate::text;
use crate::view::say;
use crate::worker::desk;

/// For a worker: add files to its scope
///
/// Refused for a path that an unfinished task owns, that another has claimed, or that is protected
/// or listed under `never`.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  swarm claim src/routes.rs")]
pub struct Args {
    /// Files or folders, without wildcards. End a new folder with /
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    let mission = project.mission()?;
    let not_a_worker = || {
        Problem::refused("only a worker can claim, from its worktree and during its turn")
            .hint("widen the task's scope in .swarm/plan.yaml, then: swarm launch")
    };
    let mut worktrees = mission
        .plan
        .tasks
        .iter()
        .map(|task| (task.slug.as_str(), mission.worktree(task.slug.as_str())));
    let (slug, worktree) = worktrees
        .find(|(_, path)| context.dir.starts_with(path))
        .ok_or_else(not_a_worker)?;
    let claimable = |given: &String| desk::claimable(&worktree, &context.dir, given);
    let paths = args
        .paths
        .iter()
        .map(claimable)
        .collect::<Result<Vec<_>, _>>()?;
    let answer = desk::claim(&project.files.task_dir(slug), &paths);
    if let Some(refusal) = answer.map_err(|error| error.context(not_a_worker()))? {
        return Err(Problem::refused(refusal)
            .hint("do the task without it, or explain and declare yourself blocked")
            .into());
    }
    say(format!(
        "{slug} may change {}.",
        text::plain(&paths.join(", "))
    ));
    Ok(ExitCode::SUCCESS)
}
