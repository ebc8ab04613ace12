//! Where a task stands while its attempts compete. It has no worker of its own until one has won.

use super::{Awaits, Snapshot, State, TaskStatus};
use crate::model::{Phase, Record};
use crate::plan::{Slug, Task};
use crate::text;

/// Whether the task has competing attempts, and no work of its own yet.
pub fn is_undecided(task: &Task, record: &Record) -> bool {
    !task.attempts.is_empty() && !record.owns_branch && record.turns == 0
}

impl Snapshot {
    /// Whether `slug` is a competing attempt at a task that has work of its own by now.
    pub fn is_past_attempt(&self, slug: &Slug) -> bool {
        let task = slug.is_attempt().then(|| self.worker(&slug.task()));
        (task.flatten()).is_some_and(|(task, status)| !is_undecided(task, &status.record))
    }
}

/// The state of an undecided task, by that of its attempts.
pub(super) fn state_of(attempts: &[TaskStatus]) -> Option<(Awaits, State, Option<String>)> {
    let has_own_ending = |it: &TaskStatus| match it.state {
        State::Blocked => matches!(it.record.phase, Phase::Blocked(_)),
        state => state == State::Failed || state == State::Done,
    };
    let is_open = |it: &&TaskStatus| it.state != State::Done && !it.state.is_dead_end();
    let has_one_done = attempts.iter().any(|it| it.state == State::Done);
    let open = Vec::from_iter(attempts.iter().filter(is_open));
    if open.iter().any(|it| it.state == State::Working) {
        let states = attempts
            .iter()
            .map(|it| format!("{} {}", it.slug, it.state));
        let reason = format!("its attempts compete: {}", text::list(states, usize::MAX));
        return Some((Awaits::Attempts, State::Working, Some(reason)));
    }
    // The user may stop a slow attempt, so as not to wait for it.
    let has_ended = |it: &TaskStatus| has_own_ending(it) || it.state == State::Stopped;
    let have_failed = attempts.iter().all(has_ended) && attempts.iter().any(has_own_ending);
    if open.is_empty() && (has_one_done || have_failed) {
        let reason = "waits for the choice among its attempts".into();
        return Some((Awaits::Choice, State::Pending, Some(reason)));
    }
    // All that is left waits, or was stopped, for a reason that holds for the task too.
    let first = open.first().copied();
    let first = first.or_else(|| attempts.iter().find(|it| !has_own_ending(it)))?;
    Some((Awaits::Attempts, first.state, first.reason.clone()))
}

/// Why an attempt that has passed the gate is not staged itself.
pub(super) fn standing(attempt: &Slug, winner: Option<&Slug>) -> String {
    match winner {
        None => "waits for the choice".into(),
        Some(winner) if winner == attempt => {
            format!("chosen: its work is that of {}", attempt.task())
        }
        Some(_) => "not chosen".into(),
    }
}
