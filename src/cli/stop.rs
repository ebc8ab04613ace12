use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::context::slugs;
use crate::coordinator::stop::stop;
use crate::plan::Slug;
use crate::qa;
use crate::state::{Snapshot, State, TaskStatus};
use crate::text;
use crate::view::say;

/// End workers and all that they started. Branches and worktrees stay
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm stop        the whole swarm, and its tmux session
  swarm stop auth   one task. `swarm launch` resumes it")]
pub struct Args {
    /// Only these tasks
    #[arg(value_name = "SLUG")]
    slugs: Vec<String>,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    if project.mission_if_any()?.is_none() && args.slugs.is_empty() {
        say("No mission has been launched here.");
        return Ok(ExitCode::SUCCESS);
    }
    let only = slugs(&project.mission()?.plan, &args.slugs)?;
    if only.is_empty() && qa::interrupt(&project)? {
        say("Stopped QA, and the app that it served.");
    }
    let lock = project.files.command_lock().take()?;
    let before = Snapshot::read(&project).ok();
    let unlanded = before.map_or_else(Vec::new, |before| to_land_by_itself(&before, &only));
    match stop(&project, &only, &lock).await?.as_slice() {
        [] => say("No worker was running."),
        stopped => say(format!(
            "Stopped {}. The work is kept. To resume: swarm launch",
            text::list(stopped, 10)
        )),
    }
    if !unlanded.is_empty() {
        say(format!(
            "The earlier --merge will not land {}. To ask again: swarm launch --merge",
            text::list(unlanded, 10)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn to_land_by_itself<'a>(snapshot: &Snapshot, slugs: &'a [Slug]) -> Vec<&'a Slug> {
    let is_due = |slug: &&Slug| {
        let is_merged = |task: &TaskStatus| task.state == State::Merged;
        snapshot.is_landing_armed() && !snapshot.task(slug).is_some_and(is_merged)
    };
    slugs.iter().filter(is_due).collect()
}
