//! The plugin's hook at the start of a Claude Code session: one line, or nothing.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::Context;
use crate::install::plugin;
use crate::state::{Project, Snapshot, State};
use crate::text;
use crate::view::{say, table};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin's folder
    root: PathBuf,
}

pub fn run(context: &Context, args: &Args) -> ExitCode {
    let line = match plugin::check(&args.root) {
        Ok(()) => news(context),
        Err(problem) => {
            let fix = problem.hint.unwrap_or_default();
            Some(format!("{}. Update with: {fix}", problem.message))
        }
    };
    if let Some(line) = line {
        let line = format!("swarm: {}", text::one_line(&line, 1000));
        // The first is for the user, and the second for Claude.
        say(json!({
            "systemMessage": line,
            "hookSpecificOutput": { "hookEventName": "SessionStart", "additionalContext": line },
        }));
    }
    ExitCode::SUCCESS
}

/// Any trouble is left for `swarm status` to explain.
fn news(context: &Context) -> Option<String> {
    let project = context.project().ok()?;
    let others = (project.files.others().into_iter()).flat_map(|it| project.with_files(it));
    let others = Vec::from_iter(others);
    let lines = Vec::from_iter([&project].into_iter().chain(&others).filter_map(news_of));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn news_of(project: &Project) -> Option<String> {
    let snapshot = Snapshot::read(project).ok()?;
    let is_waiting = snapshot.tasks.iter().any(|task| {
        task.state != State::Merged && snapshot.mission.rounds.contains_key(&task.slug)
    });
    if !snapshot.is_running() && !is_waiting {
        return None;
    }
    let is_done = snapshot.tasks.iter().any(|task| task.state == State::Done);
    let next = match is_done && !snapshot.is_running() {
        true => "/swarm-merge",
        false => "/swarm-status",
    };
    let next = [vec![next.into()], project.files.name().arguments()]
        .concat()
        .join(" ");
    let mission = text::one_line(snapshot.mission.plan.title(), 60);
    Some(format!(
        "\"{mission}\": {}. See {next}",
        table::summary(&snapshot)
    ))
}
