//! What follows a task's dead end: a fresh attempt, and then a new plan.

use jiff::Timestamp;

use super::{Awaits, FollowUps, Mission, Replan, ReplanOutcome, Snapshot, TaskStatus};
use crate::model::Record;
use crate::plan::{Slug, Task};

/// How often one launch asks the planner about a task, the tasks that come of it included.
const REPLANS: usize = 4;

/// `None` if the dead end stands. Whether time and money are left is not asked here.
pub(super) fn next_step(snapshot: &Snapshot, slug: &Slug, record: &Record) -> Option<Awaits> {
    let (mission, follow_ups) = (&snapshot.mission, &snapshot.follow_ups);
    let has_time = record.budget.worked < mission.config.limits.task_time;
    let is_due = mission.config.rescue && record.is_at_a_dead_end && has_time && !slug.is_attempt();
    let last = record.dead_ends.last().filter(|_| is_due)?;
    let failures = record.dead_ends_of(record.round);
    let failures = failures.filter(|it| !it.is_blocked).count();
    match follow_ups.replan_of(slug, &record.dead_ends) {
        Some(replan) if replan.outcome != ReplanOutcome::Changed => None,
        Some(_) if follow_ups.edit.is_some() => Some(Awaits::NewPlan),
        Some(_) => Some(Awaits::FreshAttempt),
        None if !last.is_blocked && failures == 1 => Some(Awaits::FreshAttempt),
        None => has_a_replan_left(snapshot, slug).then_some(Awaits::NewPlan),
    }
}

fn has_a_replan_left(snapshot: &Snapshot, slug: &Slug) -> bool {
    let origin = snapshot.follow_ups.origin_of(slug);
    let is_akin = |it: &&Replan| it.origin == *origin && it.run == snapshot.mission.run;
    snapshot.follow_ups.replans.iter().filter(is_akin).count() < REPLANS
}

/// The `reason` of a task's ending, with what the planner has made of it.
pub(super) fn with_last_word(snapshot: &Snapshot, task: &TaskStatus, reason: &str) -> String {
    let replan = snapshot
        .follow_ups
        .replan_of(&task.slug, &task.record.dead_ends);
    match replan.filter(|_| task.record.is_at_a_dead_end) {
        Some(it) if it.outcome == ReplanOutcome::GivenUp => format!("{}\n{reason}", it.account),
        Some(it) if it.outcome == ReplanOutcome::Failed => format!("{reason}\n{}", it.account),
        None if task.record.is_at_a_dead_end && !has_a_replan_left(snapshot, &task.slug) => {
            format!("{reason}\nit has been planned anew {REPLANS} times, the most for one launch")
        }
        _ => reason.into(),
    }
}

impl Mission {
    /// `task` with the agent and model that work on it, where those are not the plan's: the ones
    /// under `escalate` once it has been stuck, or else those of the attempt that won.
    pub fn reassign(&self, task: &Task, record: &Record, follow_ups: &FollowUps) -> Option<Task> {
        let config = &self.config;
        let round = self.rounds.get(&task.slug).copied().unwrap_or_default();
        let was_stuck = record.dead_ends_of(round).any(|it| !it.is_blocked);
        let escalate = config.escalate.as_ref();
        if let Some(worker) =
            escalate.filter(|_| was_stuck && config.rescue && !task.slug.is_attempt())
        {
            return Some(task.for_worker(worker, config));
        }
        let choice = follow_ups.choices.get(&task.slug)?;
        let winner = task.attempts.iter().find(|it| it.slug == choice.winner)?;
        Some(Task {
            agent: winner.agent.clone(),
            model: winner.model.clone(),
            ..task.clone()
        })
    }
}

impl Snapshot {
    /// An answer to the dead end of `task` that changes nothing, for the reason in `account`.
    pub fn no_new_plan(&self, task: &TaskStatus, account: String) -> Replan {
        Replan {
            at: Timestamp::now(),
            run: self.mission.run,
            slug: task.slug.clone(),
            origin: self.follow_ups.origin_of(&task.slug).clone(),
            dead_ends: task.record.dead_ends.clone(),
            added: Vec::new(),
            outcome: ReplanOutcome::Failed,
            account,
        }
    }
}
