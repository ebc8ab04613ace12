//! Where each task stands. This is worked out from the files every time, and never stored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::{Clash, DoneTask, Snapshot, TaskFacts, competition, rescue};
use crate::attempt::Order;
use crate::git::Oid;
use crate::model::{Phase, Record, Verdict};
use crate::plan::{Slug, Task};
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Working,
    Paused,
    Stalled,
    Blocked,
    Failed,
    Stopped,
    Done,
    Conflict,
    Merged,
}

impl State {
    /// Whether the task stays as it is, short of done, until the user acts.
    pub fn is_dead_end(self) -> bool {
        matches!(self, Self::Blocked | Self::Failed | Self::Stopped)
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Why a verdict no longer holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Stale {
    BranchMoved(Oid),
    NeedChanged(Slug),
}

impl fmt::Display for Stale {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BranchMoved(tip) => write!(formatter, "its branch moved to {}", tip.short()),
            Self::NeedChanged(need) => write!(formatter, "its need {need} changed"),
        }
    }
}

/// What a task waits for in place of a worker that carries on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaits {
    /// The end of its competing attempts.
    Attempts,
    /// The choice among them.
    Choice,
    FreshAttempt,
    NewPlan,
}

#[derive(Debug, Clone)]
pub struct TaskStatus {
    pub slug: Slug,
    pub state: State,
    /// The first line sums it up.
    pub reason: Option<String>,
    /// The task has passed the checks together with the others, or is merged.
    pub staged: bool,
    pub record: Record,
    pub pid: Option<u32>,
    pub orders: Vec<Order>,
    /// The tasks that it needs, less the merged.
    pub needs: BTreeSet<Slug>,
    /// Whether all of `needs` are staged.
    pub needs_met: bool,
    pub stale: Option<Stale>,
    pub clash: Option<Clash>,
    pub awaits: Option<Awaits>,
    /// Its competing attempts, in the plan's order.
    pub attempts: Vec<TaskStatus>,
    /// See [`super::Mission::reassign`].
    pub(super) reassigned: Option<Task>,
}

impl TaskStatus {
    /// The task as the merge queue takes it, if it is done and has no message waiting.
    pub fn as_done(&self) -> Option<DoneTask> {
        let verdict = self.record.verdict()?;
        matches!(self.state, State::Done | State::Conflict).then(|| DoneTask {
            slug: self.slug.clone(),
            from: verdict.from.clone(),
            commit: verdict.commit.clone(),
            is_inspected: verdict.is_inspected,
            subject: self.record.subject.clone(),
            pass: self.record.passed.len(),
            needs: self.needs.clone(),
        })
    }

    /// Whether a task that is done has to pass the gate again, now that its round is `round`.
    pub fn is_due_at_the_gate(&self, round: u32) -> bool {
        let lacks_its_review = self.record.verdict().is_some_and(Verdict::lacks_its_review);
        // The task whose work it becomes is the one to pass again.
        let is_due = self.stale.is_some() || lacks_its_review && self.record.round < round;
        is_due && !self.slug.is_attempt()
    }

    /// Whether it has a branch that is not on the base.
    pub fn has_unmerged_work(&self) -> bool {
        self.record.owns_branch && self.state != State::Merged
    }

    /// Whether it is done, but only the user's own `merge` may land it.
    pub fn is_held(&self) -> bool {
        self.state == State::Done && !self.warnings().is_empty()
    }

    pub fn warnings(&self) -> &[String] {
        self.record
            .verdict()
            .map_or(&[], |verdict| &verdict.warnings)
    }
}

/// With `is_over`, the mission's time or money is used up.
pub(super) fn of_all(snapshot: &Snapshot, facts: Vec<TaskFacts>, is_over: bool) -> Vec<TaskStatus> {
    let plan = &snapshot.mission.plan;
    let slugs = || plan.tasks.iter().map(|task| &task.slug);
    let facts = plan.with_attempts().zip(facts);
    let mut resolver = Resolver {
        snapshot,
        is_over,
        waiting: facts.map(|it| (&it.0.slug, it)).collect(),
        resolved: BTreeMap::new(),
    };
    slugs().for_each(|slug| resolver.visit(slug));
    slugs()
        .filter_map(|slug| resolver.resolved.remove(slug))
        .collect()
}

struct Resolver<'a> {
    snapshot: &'a Snapshot,
    is_over: bool,
    waiting: BTreeMap<&'a Slug, (&'a Task, TaskFacts)>,
    resolved: BTreeMap<Slug, TaskStatus>,
}

impl Resolver<'_> {
    /// Resolves the task's needs before the task, since they may come later in the plan.
    fn visit(&mut self, slug: &Slug) {
        let Some((task, facts)) = self.waiting.remove(slug) else {
            return;
        };
        let merged = &self.snapshot.ledger.merged;
        let needs = task.needs.iter().filter(|need| !merged.contains_key(need));
        let needs: BTreeSet<Slug> = needs.cloned().collect();
        needs.iter().for_each(|need| self.visit(need));
        let is_undecided = competition::is_undecided(task, &facts.record);
        let mut attempts = Vec::new();
        for Task { slug, .. } in &task.attempts {
            if let Some((attempt, facts)) = self.waiting.remove(slug) {
                attempts.push(self.status(attempt, facts, needs.clone(), Vec::new()));
            }
        }
        let choice = self.snapshot.follow_ups.choices.get(slug);
        let winner = choice.filter(|_| !is_undecided).map(|it| &it.winner);
        for attempt in attempts.iter_mut().filter(|it| it.state == State::Done) {
            attempt.reason = Some(competition::standing(&attempt.slug, winner));
        }
        let status = self.status(task, facts, needs, attempts);
        self.resolved.insert(slug.clone(), status);
    }

    fn status(
        &self,
        task: &Task,
        facts: TaskFacts,
        needs: BTreeSet<Slug>,
        attempts: Vec<TaskStatus>,
    ) -> TaskStatus {
        let (ledger, slug) = (&self.snapshot.ledger, &task.slug);
        let verdict = facts
            .record
            .verdict()
            .filter(|_| !ledger.merged.contains_key(slug) && !slug.is_attempt());
        let clash = ledger
            .clashes
            .get(slug)
            .filter(|clash| clash.pass == facts.record.passed.len());
        let mut status = TaskStatus {
            slug: slug.clone(),
            state: State::Pending,
            reason: None,
            staged: false,
            needs_met: self.unstaged(&needs).count() == 0,
            stale: verdict.and_then(|verdict| self.staleness(task, verdict, &facts)),
            clash: verdict.and(clash).cloned(),
            needs,
            record: facts.record,
            pid: facts.pid,
            orders: facts.orders,
            reassigned: facts.reassigned,
            awaits: None,
            attempts,
        };
        if let (Phase::Done(verdict), Some(flake)) =
            (&mut status.record.phase, ledger.flakes.get(slug))
        {
            // The queue cannot write the task's record.
            verdict.warnings.push(flake.warning());
        }
        let task = status.reassigned.as_ref().unwrap_or(task);
        (status.awaits, status.state, status.reason) = match self.awaited(task, &status) {
            Some((awaits, state, reason)) => (Some(awaits), state, reason),
            None => {
                let (state, reason) = self.state(task, &status);
                (None, state, reason)
            }
        };
        status.staged = match status.state {
            State::Done => status.reason.is_none() && !slug.is_attempt(),
            state => state == State::Merged,
        };
        status
    }

    /// What the task waits for, if its state does not follow from its own worker's.
    fn awaited(&self, task: &Task, status: &TaskStatus) -> Option<(Awaits, State, Option<String>)> {
        let (snapshot, record) = (self.snapshot, &status.record);
        let is_of_this_round = record.round >= *snapshot.mission.rounds.get(&task.slug)?;
        if !is_of_this_round {
            let competes = competition::is_undecided(task, record) && status.pid.is_none();
            return competition::state_of(&status.attempts).filter(|_| competes);
        }
        if self.is_over || is_woken(status) {
            return None;
        }
        let awaits = rescue::next_step(snapshot, &task.slug, record)?;
        let (state, reason) = match awaits {
            _ if let Some(blocked) = self.dead_need(status) => {
                return Some((Awaits::FreshAttempt, blocked.0, Some(blocked.1)));
            }
            Awaits::FreshAttempt => {
                let (state, reason) = self.waiting(task, status);
                (state, format!("gets a fresh attempt; {reason}"))
            }
            _ => (State::Pending, "is stuck, and waits for a new plan".into()),
        };
        Some((awaits, state, Some(reason)))
    }

    fn unstaged<'n>(&self, needs: &'n BTreeSet<Slug>) -> impl Iterator<Item = &'n Slug> {
        needs
            .iter()
            .filter(|need| !self.resolved.get(need).is_some_and(|need| need.staged))
    }

    fn staleness(&self, task: &Task, verdict: &Verdict, facts: &TaskFacts) -> Option<Stale> {
        if let Some(tip) = facts.tip.as_ref().filter(|&tip| *tip != verdict.commit) {
            return Some(Stale::BranchMoved(tip.clone()));
        }
        let changed = |need: &&Slug| {
            let held = verdict.needs.get(need);
            match (
                self.snapshot.ledger.merged.get(need),
                self.resolved.get(need),
            ) {
                (Some(merged), _) => held.is_some_and(|held| held != merged),
                (None, Some(other)) => {
                    (other.record.verdict()).is_some_and(|theirs| held != Some(&theirs.commit))
                }
                (None, None) => true,
            }
        };
        task.needs
            .iter()
            .find(changed)
            .cloned()
            .map(Stale::NeedChanged)
    }

    fn state(&self, task: &Task, status: &TaskStatus) -> (State, Option<String>) {
        let Snapshot {
            mission, ledger, ..
        } = self.snapshot;
        if ledger.merged.contains_key(&task.slug) {
            return (State::Merged, None);
        }
        let Some(&round) = mission.rounds.get(&task.slug) else {
            return (State::Pending, Some("not launched".into()));
        };
        let (record, alive) = (&status.record, status.pid.is_some());
        let woken = is_woken(status);
        let stands = record.round >= round && !woken;
        let last_word = |why| rescue::with_last_word(self.snapshot, status, why);
        let (state, reason) = match &record.phase {
            Phase::Blocked(why) if stands => (State::Blocked, last_word(why)),
            Phase::Failed(why) if stands => (State::Failed, last_word(why)),
            Phase::Stopped(why) if stands => (State::Stopped, why.clone()),
            Phase::Paused(why) if alive => (State::Paused, why.clone()),
            Phase::TakenOver if alive => (State::Paused, "you have taken over".into()),
            Phase::Done(_) if !woken && task.slug.is_attempt() => return (State::Done, None),
            Phase::Done(verdict) if !woken => return self.done(verdict, status),
            _ if alive => {
                let repair = || record.repair.as_deref().map(repairing);
                return (State::Working, record.delay.clone().or_else(repair));
            }
            phase if phase.is_under_way() => (State::Stalled, "its supervisor died".into()),
            _ => self
                .dead_need(status)
                .unwrap_or_else(|| self.waiting(task, status)),
        };
        (state, Some(reason))
    }

    fn dead_need(&self, status: &TaskStatus) -> Option<(State, String)> {
        let mut needs = status
            .needs
            .iter()
            .filter_map(|need| self.resolved.get(need));
        let need = needs.find(|need| need.state.is_dead_end())?;
        let how = if need.state == State::Failed {
            "has"
        } else {
            "is"
        };
        Some((
            State::Blocked,
            format!("needs {}, which {how} {}", need.slug, need.state),
        ))
    }

    fn waits_for_needs(&self, status: &TaskStatus) -> Option<String> {
        (!status.needs_met)
            .then(|| format!("waits for {}", text::list(self.unstaged(&status.needs), 5)))
    }

    fn waiting(&self, task: &Task, status: &TaskStatus) -> (State, String) {
        let snapshot = self.snapshot;
        let running = snapshot.coordinator.is_some();
        let base_failure = snapshot.base_check().map(|check| check.failure.as_ref());
        match (self.waits_for_needs(status), base_failure) {
            (_, Some(Some(failure))) => (State::Blocked, failure.clone()),
            (Some(needs), _) => (State::Pending, needs),
            _ if !running => (State::Pending, "the swarm is not running".into()),
            (_, None) => (State::Pending, "waits for the check on the base".into()),
            _ => match (&snapshot.hold, snapshot.free_agent(task)) {
                (Some(hold), _) => (State::Paused, hold.clone()),
                (_, Err((agent, limit))) => (State::Paused, limit.describe(agent)),
                _ => (State::Pending, "waits for a free place".into()),
            },
        }
    }

    /// A done task has a reason for as long as it is not staged.
    fn done(&self, verdict: &Verdict, status: &TaskStatus) -> (State, Option<String>) {
        let ledger = &self.snapshot.ledger;
        let (state, reason) = if let Some(blocked) = self.dead_need(status) {
            blocked
        } else if let Some(stale) = &status.stale {
            (State::Done, format!("to be checked again: {stale}"))
        } else if let Some(clash) = &status.clash {
            (State::Conflict, clash.reason.clone())
        } else if let Some(needs) = self.waits_for_needs(status) {
            (State::Done, needs)
        } else if ledger.staged.get(&status.slug) == Some(&verdict.commit) {
            return (State::Done, None);
        } else if let Some(trouble) = &ledger.trouble {
            (State::Done, format!("cannot be staged: {}", trouble.reason))
        } else {
            (State::Done, "not staged yet".into())
        };
        (state, Some(reason))
    }
}

/// Whether a message waits, which puts a task that has ended back to work.
fn is_woken(status: &TaskStatus) -> bool {
    (status.orders.iter()).any(|order| matches!(order, Order::Message(_)))
}

fn repairing(clash: &str) -> String {
    format!("repairing: {clash}")
}
