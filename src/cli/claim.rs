use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::error::Problem;
use crate::view::say;
use crate::worker::desk;
use crate::{shell, text};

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
    let mut paths = Vec::new();
    for given in &args.paths {
        let whole = context.dir.join(given);
        let inside = whole
            .strip_prefix(&worktree)
            .ok()
            .and_then(|path| shell::path_from("", path.to_str()?));
        let inside = inside.filter(|path| !path.is_empty() && !path.contains('*'));
        let slash = if given.ends_with('/') || whole.is_dir() {
            "/"
        } else {
            ""
        };
        let inside = inside.map(|path| path + slash);
        paths.push(inside.ok_or_else(|| {
            Problem::invalid(format!("cannot claim {given}"))
                .hint("name a file or folder inside the worktree, without wildcards")
        })?);
    }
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
