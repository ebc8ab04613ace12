//! CI: check runs with their logs, and commit statuses.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{error, page_within};
use super::state::{State, now};
use super::{GitHub, HOST, OWNER};
use crate::support::http::{Incoming, Response};

pub const DOWNLOADS: &str = "/downloads/";

type Outcome = Result<(), String>;
type Job = Box<dyn FnMut(&Path) -> Outcome + Send>;

#[derive(Default)]
pub struct Checks {
    job: Option<Job>,
    /// A commit has one run at most.
    runs: BTreeMap<String, Run>,
    /// These are kept by commit, and then by context.
    statuses: BTreeMap<String, BTreeMap<String, Value>>,
}

struct Run {
    id: u64,
    outcome: Option<Outcome>,
}

impl GitHub {
    /// Gives each commit that is asked about one check run. It is in progress at the first request,
    /// and at the second `job` judges a checkout. An `Err` is the log. `job` must not call the hub.
    pub fn run_ci(&self, job: impl FnMut(&Path) -> Outcome + Send + 'static) {
        self.state().checks.job = Some(Box::new(job));
    }

    pub fn status(&self, sha: &str, context: &str, state: &str, description: &str) {
        let mut hub = self.state();
        let status = json!({
            "id": hub.new_id(), "context": context, "state": state, "description": description,
            "target_url": null, "created_at": now(), "updated_at": now(),
        });
        let of_commit = hub.checks.statuses.entry(sha.into()).or_default();
        of_commit.insert(context.into(), status);
    }
}

pub fn runs(state: &mut State, request: &Incoming, revision: &str) -> Option<Response> {
    let (sha, id) = (state.team.resolve(revision)?, state.new_id());
    let Checks { job, runs, .. } = &mut state.checks;
    if let Some(job) = job {
        let conclude = |run: &mut Run| {
            run.outcome
                .get_or_insert_with(|| job(state.team.checkout(&sha).path()));
        };
        runs.entry(sha.clone())
            .and_modify(conclude)
            .or_insert(Run { id, outcome: None });
    }
    let all = Vec::from_iter(runs.get(&sha).map(|run| run_json(run, &sha)));
    Some(page_within(
        request,
        &all,
        |part| json!({ "total_count": all.len(), "check_runs": part }),
    ))
}

fn run_json(run: &Run, sha: &str) -> Value {
    let (status, conclusion) = match run.outcome {
        None => ("in_progress", None),
        Some(Ok(())) => ("completed", Some("success")),
        Some(Err(_)) => ("completed", Some("failure")),
    };
    let url = format!("http://{HOST}/{OWNER}/app/actions/runs/1/job/{}", run.id);
    json!({
        "id": run.id, "name": "test", "head_sha": sha, "status": status, "conclusion": conclusion,
        "html_url": url, "details_url": url, "app": { "slug": "github-actions" },
        "output": { "title": null, "summary": null, "text": null },
    })
}

pub fn status(state: &State, request: &Incoming, revision: &str) -> Option<Response> {
    let sha = state.team.resolve(revision)?;
    let by_context = state.checks.statuses.get(&sha).cloned().unwrap_or_default();
    let all = Vec::from_iter(by_context.into_values());
    let any = |wanted: &str| all.iter().any(|status| status["state"] == wanted);
    let combined = if any("failure") || any("error") {
        "failure"
    } else if any("pending") || all.is_empty() {
        "pending"
    } else {
        "success"
    };
    Some(page_within(
        request,
        &all,
        |part| json!({ "state": combined, "sha": sha, "total_count": all.len(), "statuses": part }),
    ))
}

fn outcome<'a>(state: &'a State, id: &str) -> Option<&'a Outcome> {
    let mut runs = state.checks.runs.values();
    runs.find(|run| run.id.to_string() == id)?.outcome.as_ref()
}

pub fn redirect(state: &State, id: &str) -> Option<Response> {
    outcome(state, id)?;
    let mut response = Response::new(302, "text/html", String::new());
    let address = format!("http://logs.{HOST}{DOWNLOADS}{id}");
    response.headers.push(("location".into(), address));
    Some(response)
}

pub fn download(state: &State, id: &str) -> Response {
    let step = match outcome(state, id) {
        None => return error(404, "Not Found"),
        Some(Ok(())) => String::new(),
        Some(Err(log)) => format!(
            "{}\n##[error]Process completed with exit code 1.\n",
            log.trim_end()
        ),
    };
    let log = format!(
        "##[group]Run the tests\nshell: /usr/bin/bash -e {{0}}\n##[endgroup]\n\
         {step}Post job cleanup.\nCleaning up orphan processes"
    );
    let stamped = log
        .lines()
        .map(|line| format!("{:.7} {line}\n", Timestamp::now()));
    // GitHub's logs open with a byte order mark.
    Response::new(
        200,
        "text/plain",
        format!("\u{feff}{}", String::from_iter(stamped)),
    )
}
