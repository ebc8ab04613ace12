use std::process::ExitCode;

use anyhow::Result;

use super::context::{confirm, require_terminal};
use super::spec::{show_open_points, warn_of_gaps};
use super::{Context, launch};
use crate::error::Problem;
use crate::text::{self, quote};
use crate::view::changes::{Part, patch_lines};
use crate::view::progress::Progress;
use crate::view::style::paint;
use crate::view::{self, say};
use crate::workflow::plan::{self, Applied, Change};

const QUESTION: &str = "Change the plan?";

/// Have an agent revise the plan, also while the swarm runs
///
/// A read-only agent changes the plan as you say. You see the change and are asked. Your edits and
/// comments stay. A running swarm takes the change in at once: it starts new tasks, tells workers
/// whose tasks have changed, and stops those that are removed, whose work is kept.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm plan \"Split the second task\"
  swarm plan --yes \"Use SQLite, and add a task for the docs\"")]
pub struct Args {
    /// What to change
    #[arg(value_name = "TEXT", required = true)]
    words: Vec<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let (project, instruction) = (context.project()?, args.words.join(" "));
    if instruction.trim().is_empty() {
        let problem = Problem::invalid("the instruction is missing");
        return Err(problem.hint("swarm plan \"what to change\"").into());
    }
    let again = format!("swarm plan {}", quote(&instruction));
    if !args.yes {
        require_terminal(QUESTION, &again)?;
    }
    let answer = plan::propose(&project, instruction.trim(), &Progress::default()).await?;
    let outcome = loop {
        let change = answer.change(&project)?;
        show(&change)?;
        if change.after == change.before {
            break "The planner has left the plan as it is.".into();
        }
        warn_of_gaps(&project, &change.inputs);
        show_unlaunched(&change);
        if !confirm(QUESTION, args.yes, &again)? {
            say("The plan stays as it was.");
            return Ok(ExitCode::FAILURE);
        }
        let progress = Progress::default();
        match (answer.apply(&project, &change, launch::patience(), &progress)).await? {
            Applied::Written => {
                break format!(
                    "The new plan is in {}. To start it: swarm launch",
                    project.plan_file()
                );
            }
            Applied::Launched => {
                break "The swarm goes on with the new plan. To see it: swarm status".into();
            }
            Applied::Outdated => say("A file has changed meanwhile, so the change is now this:"),
        }
    };
    say(outcome);
    Ok(ExitCode::SUCCESS)
}

fn show_unlaunched(change: &Change) {
    if change.unlaunched.is_empty() {
        return;
    }
    let edits = text::plain(&change.unlaunched.join("\n  "));
    let landing = match change.is_landing_armed {
        true => ", and lands the work at the end",
        false => "",
    };
    view::warn(&format!(
        "the running swarm also takes in what you have edited since the launch{landing}:\n  {edits}"
    ));
}

fn show(change: &Change) -> Result<()> {
    let [before, after] = [&change.before, &change.after].map(|it| it.text.replace("\r\n", "\n"));
    let mut patch =
        git2::Patch::from_buffers(before.as_bytes(), None, after.as_bytes(), None, None)?;
    for (part, line) in patch_lines(&patch.to_buf()?) {
        if !matches!(part, Part::File | Part::Header) {
            say(paint(part.style(), line));
        }
    }
    let revised = &change.revised;
    let summary = [
        ("Adds", &revised.added),
        ("Changes", &revised.changed),
        ("Removes", &revised.edit.remove),
    ];
    let summary = summary.iter().filter(|(_, slugs)| !slugs.is_empty());
    let summary =
        Vec::from_iter(summary.map(|(verb, slugs)| format!("{verb} {}.", text::list(*slugs, 10))));
    if !summary.is_empty() {
        say(format!("\n{}", text::plain(&summary.join(" "))));
    }
    show_open_points(&change.inputs.plan);
    change
        .warnings
        .iter()
        .for_each(|warning| view::warn(warning));
    Ok(())
}
