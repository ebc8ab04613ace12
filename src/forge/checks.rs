//! What CI says of a commit: GitHub's check runs, and the statuses that other services set.

use anyhow::Result;
use serde::Deserialize;

use super::{Api, Failure};
use crate::text::{self, Tail};

const LOG_BYTES: usize = 6000;

pub enum Checks {
    None,
    Pending,
    Passed,
    Failed(Vec<FailedCheck>),
}

pub struct FailedCheck {
    pub name: String,
    summary: String,
    /// Only a job of GitHub Actions has a log to ask for.
    job: Option<u64>,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
    name: String,
    conclusion: Option<String>,
    app: Option<App>,
    output: Option<Output>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

impl Api {
    /// A run that was cancelled or waits for approval says nothing against the code.
    pub fn checks(&self, commit: &str) -> Result<Checks> {
        let runs: Vec<Run> =
            self.list(&format!("/commits/{commit}/check-runs"), Some("check_runs"))?;
        let statuses: Vec<Status> =
            self.list(&format!("/commits/{commit}/status"), Some("statuses"))?;
        if runs.iter().any(|it| it.conclusion.is_none())
            || statuses.iter().any(|it| it.state == "pending")
        {
            return Ok(Checks::Pending);
        }
        let has_passed = runs
            .iter()
            .any(|it| it.conclusion.as_deref() == Some("success"))
            || !statuses.is_empty();
        let runs = (runs.into_iter())
            .filter(|it| matches!(it.conclusion.as_deref(), Some("failure" | "timed_out")));
        let runs = runs.map(|run| {
            let parts = run
                .output
                .into_iter()
                .flat_map(|it| [it.title, it.summary, it.text]);
            let is_job = run
                .app
                .and_then(|it| it.slug)
                .is_some_and(|it| it == "github-actions");
            FailedCheck {
                name: run.name,
                summary: Vec::from_iter(parts.flatten()).join("\n"),
                job: is_job.then_some(run.id),
            }
        });
        let statuses = statuses
            .into_iter()
            .filter(|it| it.state != "success")
            .map(|it| FailedCheck {
                name: it.context,
                summary: it.description.unwrap_or_default(),
                job: None,
            });
        Ok(match Vec::from_iter(runs.chain(statuses)) {
            failed if !failed.is_empty() => Checks::Failed(failed),
            _ if has_passed => Checks::Passed,
            _ => Checks::None,
        })
    }

    /// The end of its log, or else what the check says of itself.
    pub fn output_of(&self, check: &FailedCheck) -> Result<String> {
        match check
            .job
            .map(|job| self.text(&format!("/actions/jobs/{job}/logs")))
        {
            Some(Ok(log)) => Ok(up_to_the_error(&log)),
            // Logs expire, and a login may lack the right to them.
            Some(Err(error)) if Failure::status_of(&error).is_none() => Err(error),
            _ => Ok(text::ends(&text::plain(&check.summary), LOG_BYTES).into()),
        }
    }
}

/// After its last error, a job only tidies up. Each line starts with a time.
fn up_to_the_error(log: &str) -> String {
    let lines = Vec::from_iter(log.trim_start_matches('\u{feff}').lines());
    let end = lines.iter().rposition(|line| line.contains("##[error]"));
    let mut tail = Tail::new(LOG_BYTES);
    for line in lines.iter().take(end.map_or(usize::MAX, |end| end + 1)) {
        let rest = line
            .split_once(' ')
            .filter(|(time, _)| time.parse::<jiff::Timestamp>().is_ok());
        tail.push(&text::plain(rest.map_or(line, |(_, rest)| rest)));
    }
    tail.text()
}
