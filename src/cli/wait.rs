use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Context, exit_code, status};
use crate::model::{Event, EventKind, FOLLOW_UP};
use crate::plan::parse_duration;
use crate::state::{Project, Snapshot};
use crate::view::polling::PollInterval;
use crate::view::progress::Progress;
use crate::view::style::{BOLD, paint};
use crate::view::{table, transcript};
use crate::workflow::Reporter;

/// The `timeout` command exits with this code too.
const TIMED_OUT: u8 = 124;

/// Asking whether the coordinator lives is cheap. Reading every task's news is not.
const POLL: Duration = Duration::from_millis(20);

/// Wait until nothing is left to run or to stage
///
/// Exits 0 if every task is staged or merged and has passed any QA that was asked for, 1 if not, and 124 on its timeout.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm wait; swarm report
  swarm wait --timeout 10m")]
pub struct Args {
    /// Give up after this long, such as 90s or 2h. The swarm goes on
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// At the end, print what `swarm status --json` prints
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    let snapshot = follow(&project, jiff::Timestamp::now(), args.timeout)?;
    match args.json {
        true => status::show_json(&project, Some(&snapshot)),
        false => status::show(&project, &snapshot)?,
    }
    Ok(if snapshot.is_running() {
        TIMED_OUT.into()
    } else {
        exit_code(has_gone_well(&snapshot))
    })
}

pub fn has_gone_well(snapshot: &Snapshot) -> bool {
    snapshot.has_succeeded()
        && snapshot.qa_failure().is_none()
        && snapshot.pull_problems().is_empty()
}

/// Shows each task's milestones from `since` on, until the swarm has ended or `limit` is up.
pub fn follow(
    project: &Project,
    since: jiff::Timestamp,
    limit: Option<Duration>,
) -> Result<Snapshot> {
    let (progress, started) = (Progress::default(), Instant::now());
    let is_late = || limit.is_some_and(|limit| started.elapsed() >= limit);
    let mut interval = PollInterval::shortest();
    let mut logs = BTreeMap::new();
    loop {
        let snapshot = Snapshot::read(project)?;
        let mut news = Vec::new();
        let begun = snapshot.statuses().filter(|task| task.record.starts > 0);
        for slug in begun.map(|task| task.slug.as_str()).chain([FOLLOW_UP]) {
            let log = match logs.entry(slug.to_owned()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(project.files.milestones(slug).follow()?),
            };
            let events = log.filter(|event| event.at >= since && is_news(event));
            let who = if slug == FOLLOW_UP { "swarm" } else { slug };
            news.extend(events.map(|event| (who, event)));
        }
        news.sort_by_key(|(_, event)| event.at);
        let column = snapshot.mission.plan.longest_slug().max("swarm".len());
        for (slug, event) in news {
            interval = PollInterval::shortest();
            let slug = paint(BOLD, format!("{slug:column$}"));
            progress.line(&format!("{slug}  {}", transcript::headline(&event)));
        }
        if !snapshot.is_running() || is_late() {
            return Ok(snapshot);
        }
        let staged = snapshot.tasks.iter().filter(|task| task.staged).count();
        progress.measure(staged, snapshot.tasks.len());
        progress.glimpse(&table::summary(&snapshot));
        let (looked, pause) = (Instant::now(), interval.length(snapshot.tasks.len()));
        loop {
            std::thread::sleep(POLL);
            if looked.elapsed() > pause
                || is_late()
                || project.files.coordinator_lock().holder()?.is_none()
            {
                break;
            }
        }
    }
}

fn is_news(event: &Event) -> bool {
    !matches!(
        event.kind,
        EventKind::Preparing | EventKind::Checking | EventKind::Waiting
    )
}
