use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::context::confirm;
use crate::error::Problem;
use crate::state::Snapshot;
use crate::text;
use crate::view::style::{GOOD, paint};
use crate::view::{advise, say, say_json, tell};
use crate::workflow::commit::{PushTarget, prepare};

/// Fold the mission's commits into one with a structured message
///
/// The tree stays the same, and `swarm undo` brings the commits back. It refuses if they are pushed,
/// or if commits of yours lie among them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm commit --dry-run              only print the message
  swarm commit -m 'feat: accounts'    with your own subject
  swarm commit --pr                   push it, and open a pull request")]
pub struct Args {
    /// The subject, and any text to go before the list of tasks
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    /// Print the message, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, print JSON
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Push the base afterwards
    #[arg(long, conflicts_with = "pr")]
    push: bool,
    /// Push to a branch, and open a pull request with `gh`
    #[arg(long)]
    pr: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    if (args.message.as_ref()).is_some_and(|text| text::plain(text).trim().is_empty()) {
        let problem = Problem::invalid("the message is empty");
        return Err(problem.hint("swarm commit").into());
    }
    let project = context.project()?;
    let snapshot = Snapshot::read(&project)?;
    let base = &snapshot.mission.base;
    let fold = prepare(&project, &snapshot, args.message.as_deref())?;
    let target =
        (args.push || args.pr).then(|| PushTarget::find(&project, &snapshot.mission, args.pr));
    let target = target.transpose()?;
    let message = fold.as_ref().map(|(_, message)| message);

    if args.json {
        let merges = fold.iter().flat_map(|(commits, _)| &commits.tasks);
        let tasks: Vec<_> = merges.map(|merge| &merge.slug).collect();
        say_json(json!({ "version": 1, "base": base, "tasks": tasks, "message": message }));
        return Ok(ExitCode::SUCCESS);
    }
    match message {
        Some(message) => say(message.trim_end()),
        None => say(format!("The mission is committed on {base} already.")),
    }
    let mut steps = Vec::from_iter(fold.iter().map(|(commits, _)| {
        let merges = text::count(commits.tasks.len(), "commit");
        format!("fold {merges} on {base} into this one")
    }));
    steps.extend(target.iter().map(PushTarget::describe));
    if steps.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let steps = steps.join(", and ");
    let start = match &fold {
        Some((commits, _)) => Some(commits.start.clone()),
        None => project.repo.parents(&project.base_tip(base)?)?.pop(),
    };
    if let Some(caveat) = target
        .as_ref()
        .zip(start)
        .and_then(|(it, start)| it.caveat(&project, &start))
    {
        crate::view::warn(&caveat);
    }
    if args.dry_run {
        tell(format!("\nWould {steps}."));
        return Ok(ExitCode::SUCCESS);
    }
    tell("");
    if !confirm(&format!("OK to {steps}?"), args.yes, &args.as_command())? {
        return Ok(ExitCode::FAILURE);
    }

    let commit = match fold {
        Some((commits, message)) => {
            let commit = commits.fold(&project, &message)?;
            let done = paint(GOOD, format!("Committed {} on {base}.", commit.short()));
            advise(format!(
                "{done} To bring the tasks' commits back: swarm undo"
            ));
            commit
        }
        None => project.base_tip(base)?,
    };
    if let Some(target) = target {
        target.publish(&project, &commit)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn as_command(&self) -> String {
        let mut words = vec!["swarm commit".to_owned()];
        words.extend((self.message.iter()).map(|text| format!("-m {}", text::quote(text))));
        words.extend(self.push.then(|| "--push".into()));
        words.extend(self.pr.then(|| "--pr".into()));
        words.join(" ")
    }
}
