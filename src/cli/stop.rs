use std::collections::BTreeSet;

use anyhow::Result;

use super::Context;
use crate::coordinator::stop::stop;
use crate::plan::Slug;
use crate::qa;
use crate::site::{Site, remove_abandoned};
use crate::state::{FollowUp, Project, Snapshot};
use crate::text;
use crate::view::{advise, say, warn};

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

pub async fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    if project.mission_if_any()?.is_none() && args.slugs.is_empty() {
        say("No mission has been launched here.");
        remove_abandoned(&project).await?;
        return name_sites_out_of_reach(&project, &[]);
    }
    let only = project.slugs(&args.slugs)?;
    let lock = project.files.command_lock().take()?;
    let before = Snapshot::read(&project).ok();
    let was_testing = before.as_ref().and_then(Snapshot::follow_up) == Some(&FollowUp::Qa);
    let unlanded = before.map_or_else(Vec::new, |before| before.due_to_land(&only));
    let stopped = stop(&project, &only, &lock).await?;
    // The swarm's own round has ended with the swarm, so this is one of `swarm test`.
    if only.is_empty() && (qa::interrupt(&project)? || was_testing) {
        say("Stopped QA, with all that it had started.");
    }
    match stopped.as_slice() {
        [] => say("No worker was running."),
        stopped => advise(format!(
            "Stopped {}. The work is kept. To resume: swarm launch",
            text::list(stopped, 10)
        )),
    }
    name_sites_out_of_reach(&project, &stopped)?;
    if !unlanded.is_empty() {
        advise(format!(
            "The earlier --merge will not land {}. To ask again: swarm launch --merge",
            text::list(unlanded, 10)
        ));
    }
    Ok(())
}

/// Those of the `stopped` tasks, and those that are waiting to be removed.
pub fn name_sites_out_of_reach(project: &Project, stopped: &[Slug]) -> Result<()> {
    let mut sites = Site::abandoned(&project.folders)?;
    for slug in stopped {
        sites.extend(Site::file(&project.folders, slug.as_str()).read()?);
    }
    let names = text::list(BTreeSet::from_iter(sites.iter().map(Site::to_string)), 5);
    if !names.is_empty() {
        warn(&format!(
            "{names} is out of reach, so a worker may go on there within its limits. Once that \
             answers, this ends the worker and fetches its work: swarm stop"
        ));
    }
    Ok(())
}
