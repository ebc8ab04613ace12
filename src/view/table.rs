//! `swarm status` for people: what each worker is doing, what needs them, and what to run next.

use std::collections::BTreeMap;

use std::time::{Duration, SystemTime};

use anstyle::Style;
use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::attention::is_asking;
use super::style::{self, BOLD, DIM, HINT, PLAIN, Styled, WARN, paint};
use super::{advice, indent, machine, quota, terminal_width, transcript};
use crate::agent::Usage;
use crate::model::Event;
use crate::plan::Task;
use crate::state::{FollowUp, Project, Pull, QaStanding, Snapshot, State, TaskStatus};
use crate::text;

/// The most lines of one reason, besides its first.
const REASON_LINES: usize = 8;

/// `session` is the name of the tmux session, if the user can attach to it.
pub fn status(project: &Project, snapshot: &Snapshot, session: Option<&str>) -> Result<String> {
    let width = terminal_width().unwrap_or(160);
    let mission = &snapshot.mission;
    let title = paint(BOLD, text::one_line(mission.plan.title(), width));
    let head = [vec![title, summary(snapshot)], quota::lines(snapshot)];
    let mut parts = vec![head.concat().join("\n"), rows(project, snapshot, width)?];
    parts.extend(
        snapshot
            .trouble()
            .map(|trouble| detail("swarm", style::BAD, trouble)),
    );
    let qa_failure = snapshot.qa_failure().filter(|_| !snapshot.is_running());
    parts.extend(qa_failure.map(|why| detail("QA has not passed", style::BAD, &why)));
    let unwritten = snapshot.unwritten_edit();
    parts.extend(unwritten.map(|why| detail("warning", WARN, why)));
    parts.extend(
        snapshot
            .planned()
            .filter_map(|(task, status)| details(snapshot, task, status, width)),
    );
    parts.extend(pull_requests(snapshot));
    parts.extend(machine::lines(project, snapshot).into_iter().map(advice));
    let next = next_steps(snapshot, session);
    let width = next
        .iter()
        .map(|(command, _)| command.width())
        .max()
        .unwrap_or(0);
    let next = next.iter().map(|(command, what)| {
        format!(
            "{}  {}",
            paint(HINT, format!("{command:width$}")),
            paint(DIM, what)
        )
    });
    parts.push(next.collect::<Vec<_>>().join("\n"));
    Ok(parts.join("\n\n").trim_end().into())
}

/// "2 working, 1 done · base main · $0.41 of $25.00 · running".
pub fn summary(snapshot: &Snapshot) -> String {
    let counts = counts(snapshot).map(|(style, count)| paint(style, count));
    let mut parts = vec![
        text::list(counts, usize::MAX),
        format!("base {}", snapshot.mission.base),
    ];
    parts.extend(spend(snapshot));
    parts.extend(follow_up(snapshot));
    parts.push(liveness(snapshot).into());
    parts.join(" · ")
}

/// "2 working" and so on.
pub fn counts(snapshot: &Snapshot) -> impl Iterator<Item = Styled> {
    let mut counts: BTreeMap<State, usize> = BTreeMap::new();
    for task in &snapshot.tasks {
        *counts.entry(task.state).or_default() += 1;
    }
    let counts = counts.into_iter();
    counts.map(|(state, count)| (style::of_state(state), format!("{count} {state}")))
}

/// "$0.41 of $25.00".
pub fn spend(snapshot: &Snapshot) -> Option<String> {
    let usage = snapshot.usage();
    let cost = cost(usage)?;
    Some(match usage.cost_usd.and(snapshot.mission.spend_ceiling) {
        Some(ceiling) => format!("{cost} of ${ceiling:.2}"),
        None => cost,
    })
}

/// The follow-up that is running, or else that QA has passed.
pub fn follow_up(snapshot: &Snapshot) -> Option<String> {
    match snapshot.follow_up() {
        Some(FollowUp::Qa) => {
            let round = snapshot.qa_rounds_of_this_run().count() + 1;
            Some(format!("QA round {round}"))
        }
        Some(other) => Some(other.to_string()),
        None if snapshot.is_qa_on_an_older_base() => {
            Some(format!("QA passed before {} moved", snapshot.mission.base))
        }
        None => matches!(snapshot.qa_standing(), QaStanding::Passed(_)).then(|| "QA passed".into()),
    }
}

/// The tasks, each followed by those of its competing attempts that are worth a row.
pub fn listed(snapshot: &Snapshot) -> impl Iterator<Item = (&Task, &TaskStatus)> {
    snapshot.workers().filter(|(task, status)| {
        let is_of_merged = || snapshot.ledger.merged.contains_key(&task.slug.task());
        !snapshot.is_past_attempt(&task.slug) || status.record.starts > 0 && !is_of_merged()
    })
}

pub fn liveness(snapshot: &Snapshot) -> &'static str {
    match snapshot.is_running() {
        true => "running",
        false => "not running",
    }
}

/// Dollars where the agent reports them, and else tokens.
pub fn cost(usage: Usage) -> Option<String> {
    match (
        usage.cost_usd,
        usage.input_tokens.saturating_add(usage.output_tokens),
    ) {
        (Some(dollars), _) => Some(format!("${dollars:.2}")),
        (None, 0) => None,
        (None, tokens @ ..10_000) => Some(format!("{tokens} tok")),
        (None, tokens) => Some(format!("{}k tok", tokens / 1000)),
    }
}

fn rows(project: &Project, snapshot: &Snapshot, width: usize) -> Result<String> {
    let titles = ["TASK", "STATE", "TURNS", "TIME", "COST", "WHERE", "NOW"];
    let mut rows = vec![titles.map(|title| (DIM, title.to_owned()))];
    for (task, status) in listed(snapshot) {
        let latest = latest_event(project, status)?;
        let record = &status.record;
        let once_begun = |text| match record.starts {
            0 => String::new(),
            _ => text,
        };
        rows.push([
            (BOLD, task.slug.to_string()),
            (style::of_state(status.state), status.state.to_string()),
            (PLAIN, once_begun(record.turns.to_string())),
            (
                PLAIN,
                once_begun(text::duration(worked(status, clocked(project, status)))),
            ),
            (PLAIN, cost(record.usage).unwrap_or_default()),
            (DIM, record.site.clone().unwrap_or_default()),
            (PLAIN, activity(snapshot, task, status, latest.as_ref())),
        ]);
    }
    Ok(aligned(&rows, width))
}

/// `rows` in columns, of which the last is cut to fit `width`. The first row holds the titles. A
/// column with nothing below its title is left out.
pub fn aligned<const COLUMNS: usize>(rows: &[[Styled; COLUMNS]], width: usize) -> String {
    let width_of = |column: usize| {
        let widths = rows.iter().map(|row| row[column].1.width());
        let is_used = widths.clone().skip(1).any(|width| width > 0);
        widths.max().filter(|_| is_used).map_or(0, |it| it + 2)
    };
    let widths: Vec<_> = (0..COLUMNS - 1).map(width_of).collect();
    let room = width.saturating_sub(widths.iter().sum()).max(20);
    let lines = rows.iter().map(|row| {
        let shown = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let cells = shown.map(|((style, text), width)| paint(*style, format!("{text:width$}")));
        let (style, last) = &row[COLUMNS - 1];
        cells.collect::<String>() + &paint(*style, text::one_line(last, room))
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// When the time in the record was noted, if the task's clock has run on since.
pub fn clocked(project: &Project, task: &TaskStatus) -> Option<SystemTime> {
    let is_running = task.state == State::Working && task.pid.is_some();
    (is_running && task.record.delay.is_none()).then_some(())?;
    project
        .files
        .record(&task.slug)
        .path()
        .metadata()
        .ok()?
        .modified()
        .ok()
}

/// How long the task has worked. This goes on growing while the agent is silent.
pub fn worked(task: &TaskStatus, clocked: Option<SystemTime>) -> Duration {
    let since = clocked.and_then(|time| time.elapsed().ok());
    task.record.worked.saturating_add(since.unwrap_or_default())
}

/// The last event of a task that is at work.
pub fn latest_event(project: &Project, task: &TaskStatus) -> Result<Option<Event>> {
    match task.state {
        State::Working if task.awaits.is_none() && task.record.delay.is_none() => {
            transcript::latest(&project.files.transcript(task.slug.as_str()))
        }
        _ => Ok(None),
    }
}

/// What a task is doing or waiting for, in one line.
pub fn activity(
    snapshot: &Snapshot,
    task: &Task,
    status: &TaskStatus,
    latest: Option<&Event>,
) -> String {
    if let Some(event) = latest {
        let repairing = if status.record.repair.is_some() {
            "repairing: "
        } else {
            ""
        };
        return format!("{repairing}{}", transcript::summary(event));
    }
    let reason = status
        .reason
        .as_deref()
        .and_then(|why| match snapshot.trouble() {
            // A failure of the whole swarm is explained once, and not for each task.
            Some(trouble) if trouble == why => Some("the swarm cannot go on"),
            _ => why.lines().next(),
        });
    let stat = || Some(status.record.verdict()?.stat.to_string());
    let labels = labels(snapshot, task, status);
    let parts: Vec<_> = labels.chain(reason.map(Into::into).or_else(stat)).collect();
    parts.join(" · ")
}

/// The state and the labels, such as "done, staged, unverified".
pub fn standing(snapshot: &Snapshot, task: &Task, status: &TaskStatus, separator: &str) -> String {
    let labels = labels(snapshot, task, status);
    labels.fold(status.state.to_string(), |so_far, label| {
        so_far + separator + &label
    })
}

/// What is worth knowing about a task's work, besides its state.
fn labels(
    snapshot: &Snapshot,
    task: &Task,
    status: &TaskStatus,
) -> impl Iterator<Item = String> + use<> {
    let is_judged = status.record.verdict().is_some();
    let labels = [
        (status.state == State::Done && status.staged, "staged"),
        (status.is_held(), "held"),
        (is_judged && !snapshot.mission.verifies(task), "unverified"),
        (snapshot.is_flaky(status), "flaky check"),
    ];
    let labels = (labels.into_iter())
        .filter(|(holds, _)| *holds)
        .map(|(_, label)| label.to_owned());
    labels.chain(snapshot.ledger.pulls.of(&task.slug).map(Pull::standing))
}

/// The addresses of those that are open, and what there is to know of any.
fn pull_requests(snapshot: &Snapshot) -> Option<String> {
    let addresses = snapshot.open_pulls().filter_map(|pull| {
        Some(format!(
            "{}  {}",
            pull.opened.as_ref()?.1,
            paint(DIM, text::list(&pull.slugs, 5))
        ))
    });
    let problems = snapshot
        .pull_problems()
        .into_iter()
        .map(|it| detail("error", style::BAD, &it));
    let remarks = snapshot
        .pull_remarks()
        .into_iter()
        .map(|it| detail("note", WARN, &it));
    let lines = Vec::from_iter(addresses.chain(problems).chain(remarks));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// What did not fit into the row.
fn details(snapshot: &Snapshot, task: &Task, status: &TaskStatus, width: usize) -> Option<String> {
    let needs_the_user = status.state.is_dead_end() || status.state == State::Conflict;
    let is_whole = |reason: &str| !reason.contains('\n') && reason.width() + 45 < width;
    let reason = status.reason.as_deref().filter(|&reason| {
        needs_the_user && !is_whole(reason) && snapshot.trouble() != Some(reason)
    });
    let mut lines = Vec::from_iter(
        reason.map(|reason| detail(task.slug.as_str(), style::of_state(status.state), reason)),
    );
    if status.state != State::Merged {
        lines.extend(status.warnings().iter().map(|warning| {
            detail(
                task.slug.as_str(),
                WARN,
                &format!("look before merging: it {warning}"),
            )
        }));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The first line and the last ones: a failing command ends with what matters.
pub fn detail(who: &str, style: Style, reason: &str) -> String {
    let reason = advice(text::plain(reason));
    let (first, rest) = reason.split_once('\n').unwrap_or((&reason, ""));
    let skipped = rest.lines().count().saturating_sub(REASON_LINES);
    let mut lines = vec![format!("{} {first}", paint(style, format!("{who}:")))];
    lines.extend((skipped > 0).then(|| "  …".into()));
    lines.extend(
        rest.lines()
            .skip(skipped)
            .map(|line| indent(&text::head(line, 400), "  ")),
    );
    lines.join("\n")
}

/// Commands to paste, each with what it is for.
fn next_steps(snapshot: &Snapshot, session: Option<&str>) -> Vec<(String, String)> {
    let count =
        |wanted: fn(&TaskStatus) -> bool| snapshot.tasks.iter().filter(|task| wanted(task)).count();
    let tasks = |number| text::count(number, "task");
    let has_conflict = |slug| {
        snapshot
            .task(slug)
            .is_some_and(|it| it.state == State::Conflict)
    };
    let can_land = |task: &&TaskStatus| {
        let planned = snapshot.mission.plan.task(&task.slug);
        task.state == State::Done && !planned.is_some_and(|it| it.needs.iter().any(has_conflict))
    };
    let done = snapshot.tasks.iter().filter(can_land).count();
    let unfinished = count(|task| !task.staged);
    let dead = count(|task| task.state.is_dead_end());
    let is_running = snapshot.is_running();
    let mut steps = Vec::new();
    let mut step = |command: &str, what: &str| steps.push((advice(command), what.into()));
    if let Some(task) = snapshot.tasks.iter().find(|task| is_asking(task)) {
        let send = format!("swarm send {} \"…\"", task.slug);
        step(&send, "answer it, and it goes back to work");
    }
    if is_running {
        step("swarm watch", "open the dashboard");
        if let Some(name) = session {
            let attach = format!("tmux attach -t {}", text::quote(name));
            step(&attach, "watch the workers");
        }
        step("swarm wait", "return when nothing is left to run");
    }
    let has_output = |task: &&TaskStatus| match task.state {
        // A clash at a landing is in no log of the task's.
        State::Conflict => task.clash.as_ref().is_some_and(|it| it.on_staging),
        state => state == State::Failed,
    };
    if let Some(task) = snapshot.tasks.iter().find(has_output) {
        step(
            &format!("swarm logs {}", task.slug),
            "read all that went wrong",
        );
    }
    if snapshot.trouble().is_some() {
        step("swarm launch", "try again, once that is fixed");
    } else if let left @ 1.. = if is_running { dead } else { unfinished } {
        let what = format!("resume {} with fresh limits", tasks(left));
        step("swarm launch", &what);
    } else if !is_running && snapshot.qa_failure().is_some() {
        step(
            "swarm launch --test",
            "test again, with new rounds of fixes",
        );
    }
    let mission = &snapshot.mission;
    if mission.is_base_remote {
        let lacks_one = |it: &&TaskStatus| {
            it.state == State::Done && snapshot.ledger.pulls.of(&it.slug).is_none()
        };
        if let new @ 1.. = snapshot.tasks.iter().filter(lacks_one).count()
            && !(is_running && mission.opens_pulls.is_some())
        {
            step(
                "swarm merge --pr",
                &format!("open pull requests for {}", tasks(new)),
            );
        }
        if !is_running && unfinished == 0 && snapshot.open_pulls().next().is_some() {
            step("swarm launch", "take in reviews, failed checks and merges");
        }
    } else if done > 0 {
        let what = format!("land {} on {}", tasks(done), snapshot.mission.base);
        step("swarm merge", &what);
    }
    if !is_running && count(|task| task.record.turns > 0) > 0 {
        step("swarm report", "read what each task did");
    }
    if snapshot.is_merged() {
        if snapshot.follow_ups.qa_rounds.is_empty() {
            step("swarm test", "have an agent try every acceptance criterion");
        }
        if !mission.is_base_remote {
            step("swarm commit", "fold the tasks' commits into one");
        }
        if count(|task| task.record.owns_branch) > 0 {
            step("swarm clean", "remove the worktrees and branches");
        }
    }
    steps
}
