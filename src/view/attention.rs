//! What needs the user, each thing with the command that deals with it.

use serde::Serialize;

use crate::model::Phase;
use crate::plan::Slug;
use crate::state::{QaOutcome, Snapshot, State, TaskStatus};
use crate::{qa, text};

/// The most tasks that are named in one headline or command.
const NAMED: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Urgency {
    /// Work stands still.
    Stuck,
    /// Worth a look before merging.
    Look,
    /// Nothing is wrong.
    Ready,
}

#[derive(Debug, Clone, Serialize)]
pub struct Todo {
    pub urgency: Urgency,
    pub tasks: Vec<Slug>,
    /// Such as "auth is blocked".
    pub headline: String,
    /// The first line sums it up.
    pub reason: String,
    pub command: String,
}

/// The most urgent first.
pub fn needs(snapshot: &Snapshot, qa: Option<&qa::QaReport>) -> Vec<Todo> {
    let mut needs = Vec::from_iter(snapshot.trouble().map(|trouble| Todo {
        urgency: Urgency::Stuck,
        tasks: Vec::new(),
        headline: "The swarm cannot go on".into(),
        reason: text::plain(trouble),
        command: "swarm launch".into(),
    }));
    let mut groups: Vec<(State, &str, Vec<Slug>)> = Vec::new();
    for task in (snapshot.tasks.iter()).filter(|task| is_stuck(snapshot, task)) {
        let reason = task.reason.as_deref().unwrap_or_default();
        let is_alike = |(state, why, _): &&mut _| {
            (*state, *why) == (task.state, reason) && task.state != State::Blocked
        };
        match groups.iter_mut().find(is_alike) {
            Some((_, _, tasks)) => tasks.push(task.slug.clone()),
            None => groups.push((task.state, reason, vec![task.slug.clone()])),
        }
    }
    groups.sort_by_key(|&(state, ..)| (!state.is_dead_end(), state));
    needs.extend((groups.into_iter()).map(|(state, reason, tasks)| stuck(state, reason, tasks)));

    let unmerged = (snapshot.tasks.iter()).filter(|task| task.state != State::Merged);
    for task in unmerged.clone().filter(|task| !task.warnings().is_empty()) {
        needs.push(Todo {
            urgency: Urgency::Look,
            tasks: vec![task.slug.clone()],
            headline: format!("Look at {} before merging", task.slug),
            reason: text::plain(&format!("it {}", task.warnings().join("; it "))),
            command: format!("swarm diff {0} && swarm merge {0}", task.slug),
        });
    }
    let qa_failure = snapshot.qa_failure();
    match &qa_failure {
        // The swarm is still at it.
        Some(_) if snapshot.is_running() => {}
        Some(reason) => needs.push(Todo {
            urgency: Urgency::Stuck,
            tasks: Vec::new(),
            headline: "QA has not passed".into(),
            reason: text::plain(reason),
            command: "swarm launch --test".into(),
        }),
        None if snapshot
            .follow_ups
            .qa_rounds
            .last()
            .filter(|round| round.outcome != QaOutcome::Discarded)
            .is_some_and(|round| Some(round.at) >= qa.map(|it| it.time)) => {}
        None => needs.extend(qa.and_then(failed_qa)),
    }
    needs.extend(snapshot.unwritten_edit().map(|reason| Todo {
        urgency: Urgency::Look,
        tasks: Vec::new(),
        headline: "The next launch would drop tasks that swarm has added".into(),
        reason: text::plain(reason),
        command: "swarm merge".into(),
    }));
    let trusted = snapshot.trusted();
    let (staged, waiting): (Vec<_>, Vec<_>) = (unmerged.filter(|task| task.staged))
        .partition(|task| trusted.iter().any(|it| it.slug == task.slug));
    let mut staged: Vec<_> = staged.iter().map(|task| task.slug.clone()).collect();
    if snapshot.is_landing_armed() {
        let requested = snapshot.requested();
        staged.retain(|slug| !requested.iter().any(|it| it.slug == *slug));
    }
    // The other parts of a task may still be at work.
    let is_early = |slug| snapshot.is_running() && snapshot.other_parts(slug).next().is_some();
    for task in (waiting.iter()).filter(|task| task.warnings().is_empty() && !is_early(&task.slug))
    {
        let slug = &task.slug;
        let (headline, reason) = match text::list(snapshot.other_parts(slug), NAMED).as_str() {
            "" => (
                format!("{slug} builds on work that is held"),
                format!("it needs {}", text::list(&task.needs, NAMED)),
            ),
            parts => (
                format!(
                    "{slug} is only a part of {}",
                    snapshot.follow_ups.origin_of(slug)
                ),
                format!("swarm lands it only together with {parts}"),
            ),
        };
        needs.push(Todo {
            urgency: Urgency::Look,
            tasks: vec![slug.clone()],
            headline,
            reason,
            command: format!("swarm merge {}", task.slug),
        });
    }
    // Without names, `merge` would take the held tasks too.
    let named: String = (staged
        .iter()
        .filter(|_| !waiting.is_empty() || snapshot.is_landing_armed()))
    .map(|slug| format!(" {slug}"))
    .collect();
    if !staged.is_empty() && qa_failure.is_none() {
        needs.push(Todo {
            urgency: Urgency::Ready,
            headline: format!("{} ready to merge", subject(&staged, "is", "are")),
            tasks: staged,
            reason: String::new(),
            command: format!("swarm merge{named}"),
        });
    }
    if snapshot.mission.is_base_remote {
        for_pull_requests(snapshot, &mut needs);
    }
    for need in &mut needs {
        let name = &snapshot.mission.layout.name;
        (need.command, need.reason) = (name.adapt(&need.command), name.adapt(&need.reason));
    }
    needs
}

/// On a remote's base, merging takes a pull request, and happens there once that is open.
fn for_pull_requests(snapshot: &Snapshot, needs: &mut Vec<Todo>) {
    let has_one = |slug: &Slug| snapshot.ledger.pulls.of(slug).is_some();
    needs.retain(|it| it.urgency != Urgency::Ready || !it.tasks.iter().all(has_one));
    for need in needs.iter_mut() {
        need.command = need.command.replace("swarm merge", "swarm merge --pr");
    }
    let todo = |urgency, headline: &str, reason: String| Todo {
        urgency,
        tasks: Vec::new(),
        headline: headline.into(),
        reason: text::plain(&reason),
        command: "swarm launch".into(),
    };
    needs.extend(
        snapshot
            .pull_problems()
            .into_iter()
            .map(|it| todo(Urgency::Stuck, "A pull request needs you", it)),
    );
    needs.extend(
        snapshot
            .pull_remarks()
            .into_iter()
            .map(|it| todo(Urgency::Look, "Note", it)),
    );
    needs.extend(
        snapshot
            .open_pulls()
            .filter(|it| it.problem.is_none())
            .filter_map(|pull| {
                let (_, address) = pull.opened.as_ref()?;
                Some(Todo {
                    urgency: Urgency::Ready,
                    tasks: pull.slugs.clone(),
                    headline: format!("{} ready for review", subject(&pull.slugs, "is", "are")),
                    reason: pull.standing(),
                    command: format!("gh pr view --web {}", text::quote(address)),
                })
            }),
    );
    needs.sort_by_key(|it| it.urgency);
}

fn failed_qa(qa: &qa::QaReport) -> Option<Todo> {
    (qa.verdict == qa::QaVerdict::NeedsFixes).then(|| Todo {
        urgency: Urgency::Look,
        tasks: Vec::new(),
        headline: format!("QA says {}", qa.verdict),
        reason: format!("{}. After the fixes, test again", qa.tally()),
        command: "swarm test".into(),
    })
}

/// A task that only waits for a stuck one is not stuck itself: the cause is named once.
fn is_stuck(snapshot: &Snapshot, task: &TaskStatus) -> bool {
    match task.state {
        State::Blocked => is_asking(task),
        State::Failed | State::Stopped => true,
        _ => {
            !task.staged && task.needs_met && !snapshot.is_running() && snapshot.trouble().is_none()
        }
    }
}

/// Blocked by its own agent, and not by a need or the base.
pub(super) fn is_asking(task: &TaskStatus) -> bool {
    task.state == State::Blocked && matches!(task.record.phase, Phase::Blocked(_))
}

fn stuck(state: State, reason: &str, tasks: Vec<Slug>) -> Todo {
    let named: String = match tasks.len() {
        ..=NAMED => tasks.iter().map(|slug| format!(" {slug}")).collect(),
        _ => String::new(),
    };
    let headline = match state {
        State::Failed => format!("{} failed", subject(&tasks, "has", "have")),
        State::Conflict => subject(&tasks, "has a conflict", "have conflicts"),
        State::Blocked | State::Stopped => format!("{} {state}", subject(&tasks, "is", "are")),
        _ => format!("{} unfinished", subject(&tasks, "is", "are")),
    };
    Todo {
        urgency: Urgency::Stuck,
        headline,
        reason: text::plain(reason.trim_start_matches("stopped ")),
        command: match state {
            State::Blocked => format!("swarm send{named} \"your answer\""),
            _ => format!("swarm launch{named}"),
        },
        tasks,
    }
}

fn subject(tasks: &[Slug], one: &str, several: &str) -> String {
    match tasks {
        [only] => format!("{only} {one}"),
        _ if tasks.len() > NAMED => format!("{} tasks {several}", tasks.len()),
        _ => format!("{} {several}", text::list(tasks, NAMED)),
    }
}
