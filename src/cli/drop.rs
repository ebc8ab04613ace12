use std::process::ExitCode;

use anyhow::Result;

use super::context::confirm;
use super::merge::queue_resources;
use super::{Context, exit_code};
use crate::state::{Project, Snapshot};
use crate::text;
use crate::view::{advise, report, say, warn};
use crate::workflow::drop::{dependents, stage_the_rest, take_out};

/// Take tasks out of the mission, with those that need them
///
/// They are stopped and leave the plan, and the rest is staged without them. Their work stays on
/// their branches, and `swarm undo` brings them back.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm drop admin && swarm merge   land all but one")]
pub struct Args {
    /// The tasks to take out
    #[arg(value_name = "SLUG", required = true)]
    slugs: Vec<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    Ok(exit_code(
        ask_and_drop(&context.project()?, &args.slugs, args.yes).await?,
    ))
}

/// False if the user thinks better of it.
pub async fn ask_and_drop(project: &Project, names: &[String], yes: bool) -> Result<bool> {
    let (mut slugs, before) = (project.slugs(names)?, Snapshot::read(project)?);
    let others = dependents(&before, &slugs)?;
    if !others.is_empty() {
        say(format!(
            "These need that work, and go too: {}",
            text::list(&others, usize::MAX)
        ));
    }
    slugs.extend(others);
    let all = text::list(&slugs, 20);
    if !confirm(
        &format!("Drop {all}? The work is kept."),
        yes,
        &format!("swarm drop {}", names.join(" ")),
    )? {
        return Ok(false);
    }
    take_out(project, &slugs).await?;
    let begun = slugs
        .iter()
        .filter(|slug| before.task(slug).is_some_and(|it| it.record.owns_branch));
    let branches = text::list(begun.map(|slug| before.mission.layout.branch(slug)), 5);
    let kept = if branches.is_empty() {
        String::new()
    } else {
        format!(" The work stays on {branches}.")
    };
    advise(format!(
        "Dropped {all}.{kept} To take that back: swarm undo"
    ));
    super::stop::name_sites_out_of_reach(project, &slugs)?;
    // A running swarm stages by itself.
    if Snapshot::read(project)?.coordinator.is_none() {
        stage_the_rest(
            project,
            queue_resources(project)?,
            report::for_a_pull_request,
        )
        .await?;
    }
    let (before, after) = (before.pull_remarks(), Snapshot::read(project)?);
    let remarks = after
        .pull_remarks()
        .into_iter()
        .chain(after.pull_problems());
    remarks
        .filter(|it| !before.contains(it))
        .for_each(|it| warn(&it));
    Ok(true)
}
