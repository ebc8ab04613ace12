use std::collections::VecDeque;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;

use super::Context;
use crate::model::{Event, FOLLOW_UP, QA, QUEUE};
use crate::plan::Slug;
use crate::state::{Project, Snapshot, State};
use crate::text;
use crate::view::style::{DIM, paint};
use crate::view::{advice, tell, transcript};

const POLL: Duration = Duration::from_millis(200);

/// Print a task's transcript
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm logs auth -f      follow it until the task has ended
  swarm logs auth -n 20   the last 20 events
  swarm logs --queue      what the merge queue did")]
pub struct Args {
    /// The task. Or _qa for QA, or _follow-up for new plans and choices among attempts
    #[arg(required_unless_present = "queue")]
    slug: Option<String>,
    /// The merge queue's log, in place of a task's
    #[arg(long, conflicts_with = "slug")]
    queue: bool,
    /// Go on printing until the task has ended
    #[arg(short, long)]
    follow: bool,
    /// Start with the last N events
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<usize>,
    /// Show when each event happened
    #[arg(short, long)]
    time: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let mission = project.mission()?;
    let name = args.slug.as_deref().unwrap_or(QUEUE);
    let is_a_task = args.slug.is_some() && ![FOLLOW_UP, QA].contains(&name);
    let slug = match mission.find_dropped(name) {
        Some(dropped) => Some(dropped.clone()),
        None => is_a_task.then(|| project.slug(name)).transpose()?,
    };
    let mut log = project.files.transcript(name).follow()?;
    let mut events = VecDeque::from_iter(&mut log);
    if events.is_empty() && !args.follow {
        tell(advice("Nothing has been logged yet. See: swarm status"));
    }
    events.drain(..events.len().saturating_sub(args.tail.unwrap_or(usize::MAX)));
    let mut goes_on = args.follow;
    loop {
        for event in events.drain(..) {
            if writeln!(anstream::stdout(), "{}", render(&event, args)?).is_err() {
                // The reader has gone away.
                return Ok(());
            }
        }
        if !goes_on {
            return Ok(());
        }
        // Ask this before reading the log, so that the last events are not missed.
        goes_on = may_say_more(&project, slug.as_ref())?;
        if goes_on {
            std::thread::sleep(POLL);
        }
        events.extend(&mut log);
    }
}

fn may_say_more(project: &Project, slug: Option<&Slug>) -> Result<bool> {
    let lock = project.files.task_lock(slug.map_or(QUEUE, Slug::as_str));
    if lock.holder()?.is_some() {
        return Ok(true);
    }
    let snapshot = Snapshot::read(project)?;
    let task = slug.and_then(|slug| snapshot.task(slug));
    let has_ended = task.is_some_and(|task| {
        let is_done = task.staged || task.slug.is_attempt() && task.state == State::Done;
        task.pid.is_none() && (is_done || task.state.is_dead_end())
    });
    Ok(snapshot.is_running() && !has_ended)
}

fn render(event: &Event, args: &Args) -> Result<String> {
    if args.json {
        return Ok(serde_json::to_string(event)?);
    }
    if !args.time {
        return Ok(transcript::render(event));
    }
    let time = paint(DIM, text::clock(event.at));
    let lines = transcript::lines(event).into_iter();
    let lines = lines.map(|(style, line)| format!("{time} {}", paint(style, line)));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}
