//! Decides what happens next: a snapshot in, actions out. It reads no file and no clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;

use crate::agent;
use crate::attempt::Order;
use crate::git::Oid;
use crate::merge::{forge_request, landing_request, staging_request};
use crate::model::Phase;
use crate::plan::{Slug, Task};
use crate::state::{Awaits, FollowUp, QaStanding, Snapshot, State, TaskStatus, is_undecided};

/// The longest between two looks, and the shortest when something is about to be due.
const TICK: Duration = Duration::from_secs(1);
const SOON: Duration = Duration::from_millis(50);

/// How long a supervisor may take to report.
const START_TIME: Duration = Duration::from_secs(30);

/// The start in a row without any progress that fails a task.
const FRUITLESS_STARTS: u32 = 8;

/// How long a new worker takes to show in the machine's free memory.
const GROWING_TIME: Duration = Duration::from_secs(10);

const LONGEST_STAGGER: Duration = Duration::from_secs(15);
const LONGEST_LOW_DISK: Duration = Duration::from_mins(30);

/// What the snapshot does not hold.
pub struct Outlook {
    pub queue_busy: bool,
    /// A follow-up has been started, and may not have taken its lock yet.
    pub follow_up_busy: bool,
    pub free_disk: u64,
    /// How many more workers the machine has room for.
    pub room: usize,
    /// The workers of the repository's other missions, which count against `limits.parallel` too.
    pub elsewhere: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Start(Slug),
    Post(Slug, Order),
    /// Record this ending for a task that has no supervisor.
    End(Slug, Phase),
    /// Record why all work waits, or that it no longer does.
    Hold(Option<String>),
    Queue(QueueJob),
    FollowUp(FollowUp),
    Finish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueueJob {
    CheckBase,
    Stage,
    Land,
    TendPulls,
}

/// What it remembers only paces things. A new one carries on from the disk alone.
#[derive(Debug, Clone, Default)]
pub struct Governor {
    starts: BTreeMap<Slug, Start>,
    /// When each agent was last given a task.
    admitted: BTreeMap<String, Timestamp>,
    /// The tasks that are finding out whether a provider is back, each with its agent.
    probes: BTreeMap<Slug, String>,
    low_disk_since: Option<Timestamp>,
}

#[derive(Debug, Clone)]
struct Start {
    at: Timestamp,
    /// The record's count of supervisors before this one.
    count: u32,
    progress: Progress,
    fruitless: u32,
}

/// Round, turns and verdict.
type Progress = (u32, u32, Option<Oid>);

/// One call of [`Governor::decide`].
struct Decision<'a> {
    governor: &'a mut Governor,
    snapshot: &'a Snapshot,
    /// Why nothing may go on, for now and for good.
    hold: Option<String>,
    halt: Option<String>,
    places: usize,
    actions: Vec<Action>,
    wait: Duration,
    /// Some task runs, or will without the user's help.
    has_work: bool,
    /// The clashes that are being repaired.
    repairs: Vec<String>,
}

impl Governor {
    /// The actions in order, and how long to wait for news before deciding again.
    pub fn decide(&mut self, snapshot: &Snapshot, outlook: &Outlook) -> (Vec<Action>, Duration) {
        let limits = &snapshot.mission.config.limits;
        let hold = (outlook.free_disk < limits.free_disk).then(|| {
            let floor = ByteSize(limits.free_disk).display().si();
            format!("the disk is nearly full: less than {floor} is free (limits.free_disk)")
        });
        self.low_disk_since = hold
            .as_ref()
            .map(|_| self.low_disk_since.unwrap_or(snapshot.at));
        self.forget_finished_probes(snapshot);
        let busy = snapshot.statuses();
        let busy = busy.filter(|task| self.takes_a_place(snapshot.at, task));
        let is_following_up = outlook.follow_up_busy || snapshot.follow_up_pid.is_some();
        let busy = busy.count() + usize::from(is_following_up);
        let starts = self.starts.values();
        let growing = starts.filter(|start| between(start.at, snapshot.at) < GROWING_TIME);
        let room = outlook.room.saturating_sub(growing.count().min(busy));
        // One worker always runs, so that the night is not lost to a full machine.
        let room = room.max(usize::from(busy == 0));
        let mut decision = Decision {
            places: limits
                .parallel
                .saturating_sub(busy + outlook.elsewhere)
                .min(room),
            halt: self.halt(snapshot, hold.as_ref()),
            actions: Vec::from_iter((hold != snapshot.hold).then(|| Action::Hold(hold.clone()))),
            wait: TICK,
            has_work: is_following_up,
            repairs: self.repairs(snapshot),
            governor: self,
            snapshot,
            hold,
        };

        let staging_is_due = decision.hold.is_none() && staging_request(snapshot).is_some();
        let is_repaired = |task: &TaskStatus| {
            task.state == State::Done && !task.staged && task.record.passed.len() > 1
        };
        let awaits_repaired =
            (outlook.queue_busy || staging_is_due) && snapshot.tasks.iter().any(is_repaired);
        if let Some(due) = snapshot.due_follow_up().filter(|_| !is_following_up) {
            decision.follow_up(due);
        }
        let mut tasks = Vec::new();
        for (task, status) in snapshot.planned() {
            let attempts = task.attempts.iter().zip(&status.attempts);
            let competes = status.awaits == Some(Awaits::Attempts);
            for (attempt, its) in attempts.filter(|(_, it)| competes || it.pid.is_some()) {
                if its.record.phase.is_under_way() && !is_undecided(task, &status.record) {
                    let (reason, round) = ("another attempt was chosen".into(), its.record.round);
                    decision.post(its, Order::Stop { reason, round });
                }
                tasks.push((attempt, its));
            }
            if matches!(status.awaits, None | Some(Awaits::FreshAttempt)) {
                tasks.push((task, status));
            }
        }
        // The nearest to done first: after a quota window, they are the likeliest to finish in the next.
        tasks.sort_by_key(|(_, TaskStatus { record, .. })| {
            Reverse((!record.passed.is_empty(), record.refusals > 0, record.turns))
        });
        // They take turns to probe an outage, since one conversation may be all that fails.
        tasks.sort_by_cached_key(|(task, TaskStatus { record, .. })| {
            let limits = record.rate_limits.iter();
            let outages = limits.filter(|(agent, it)| {
                it.obstacle == agent::Obstacle::Outage && snapshot.is_down(task, agent)
            });
            outages.filter_map(|(_, limit)| limit.failed_at).max()
        });
        for (task, status) in tasks {
            if decision.governor.is_starting(snapshot.at, status) {
                decision.has_work = true;
            } else if status.pid.is_none() {
                decision.tend_idle(task, status, awaits_repaired);
            } else {
                decision.has_work = true;
                decision.tend_running(task, status, outlook.queue_busy || staging_is_due);
            }
        }

        let is_qa_due =
            || snapshot.trouble().is_none() && snapshot.qa_standing() == QaStanding::Due;
        let next = match () {
            () if outlook.queue_busy => None,
            () if snapshot.base_check().is_none() => Some(Action::Queue(QueueJob::CheckBase)),
            () if staging_is_due => Some(Action::Queue(QueueJob::Stage)),
            () if decision.hold.is_none() && forge_request(snapshot).is_some() => {
                Some(Action::Queue(QueueJob::TendPulls))
            }
            () if decision.has_work => None,
            () if decision.hold.is_some()
                && decision.halt.is_none()
                && (!snapshot.has_succeeded() || is_qa_due()) =>
            {
                None
            }
            () if decision.halt.is_none() && is_qa_due() => Some(Action::FollowUp(FollowUp::Qa)),
            () if landing_request(snapshot).is_some() => Some(Action::Queue(QueueJob::Land)),
            () if decision.halt.is_none() && snapshot.awaits_the_forge() => None,
            () => Some(Action::Finish),
        };
        decision.actions.extend(next);
        (decision.actions, decision.wait)
    }

    fn halt(&self, snapshot: &Snapshot, low_disk: Option<&String>) -> Option<String> {
        let low_for = between(self.low_disk_since.unwrap_or(snapshot.at), snapshot.at);
        let stays_full = low_disk.filter(|_| low_for >= LONGEST_LOW_DISK);
        snapshot.overrun().or(stays_full.cloned())
    }

    /// The clashes that are being repaired, or are about to be.
    fn repairs(&self, snapshot: &Snapshot) -> Vec<String> {
        let mut repairs = Vec::new();
        for task in &snapshot.tasks {
            if task.pid.is_some() && !task.state.is_dead_end()
                || self.is_starting(snapshot.at, task)
            {
                repairs.extend(task.record.repair.clone());
                repairs.extend(task.orders.iter().filter_map(|order| match order {
                    Order::Repair { reason, .. } => Some(reason.clone()),
                    _ => None,
                }));
            }
        }
        repairs
    }

    /// A probe ends when the provider answers someone, or when its own task has failed again.
    fn forget_finished_probes(&mut self, snapshot: &Snapshot) {
        let mut probes = std::mem::take(&mut self.probes);
        probes.retain(|slug, agent| {
            snapshot.worker(slug).is_some_and(|(task, status)| {
                let is_in_a_turn = status.state == State::Working
                    && !status.record.promised
                    && status.record.agent.as_ref() == Some(agent);
                let is_on_it = is_in_a_turn
                    || status.pid.is_some() && has_resume(status)
                    || self.is_starting(snapshot.at, status);
                is_on_it && snapshot.is_down(task, agent)
            })
        });
        self.probes = probes;
    }

    fn is_starting(&self, now: Timestamp, status: &TaskStatus) -> bool {
        let start = self.starts.get(&status.slug);
        start.is_some_and(|start| {
            start.count == status.record.starts && between(start.at, now) < START_TIME
        })
    }

    fn takes_a_place(&self, now: Timestamp, status: &TaskStatus) -> bool {
        // Its loop goes on the moment that the user leaves.
        let is_active = status.record.phase == Phase::TakenOver
            || status.state == State::Working
            || status.state == State::Paused && has_resume(status);
        status.pid.is_some() && is_active || self.is_starting(now, status)
    }
}

impl Decision<'_> {
    /// It takes a place like a worker, and before any, since tasks wait for it.
    fn follow_up(&mut self, due: FollowUp) {
        if self.hold.is_some() && self.halt.is_some() {
            // The disk stays full. The next launch finds the follow-up due.
            return;
        }
        self.has_work = true;
        if self.hold.is_none() && self.places > 0 {
            self.places -= 1;
            self.actions.push(Action::FollowUp(due));
        }
    }

    fn tend_running(&mut self, task: &Task, status: &TaskStatus, queue_has_work: bool) {
        let record = &status.record;
        if record.verdict().is_some() {
            let awaits_the_queue =
                status.state == State::Done && !status.staged && status.needs_met;
            if !(awaits_the_queue && status.stale.is_none() && queue_has_work) {
                self.post(status, Order::Dismiss(status.reason.clone()));
            }
            return;
        }
        if !record.phase.is_under_way() {
            return;
        }
        let is_paused = status.state == State::Paused;
        if let Some(until) = record.review_waits_until.filter(|_| self.halt.is_none()) {
            return self.tend_waiting_review(status, until);
        }
        match self.agent_for(task) {
            Err(NoAgent::ForGood(reason)) => self.post(
                status,
                Order::Stop {
                    reason,
                    round: record.round,
                },
            ),
            // It is about to make way for a supervisor with the new launch's environment.
            _ if is_paused
                && self.snapshot.mission.rounds.get(&task.slug) > Some(&record.round) => {}
            _ if has_resume(status) || record.phase == Phase::TakenOver => {}
            Ok(agent) if is_paused => {
                if self.admit(task, &agent) {
                    self.post(status, Order::Resume { agent });
                }
            }
            _ if record.pause.is_some() => {}
            Ok(agent) if record.agent.as_ref() == Some(&agent) => {}
            Ok(agent) => self.post(status, Order::Pause(format!("changing over to {agent}"))),
            Err(NoAgent::ForNow(reason)) => self.post(status, Order::Pause(reason)),
        }
    }

    /// The reviewer knows its own provider's limit, so the task only needs a place again.
    fn tend_waiting_review(&mut self, status: &TaskStatus, until: Timestamp) {
        let (snapshot, record) = (self.snapshot, &status.record);
        let is_leaving = snapshot.mission.rounds.get(&status.slug) > Some(&record.round);
        if until > snapshot.at {
            self.wait = self.wait.min(between(snapshot.at, until));
        } else if self.places > 0 && !is_leaving && !has_resume(status) {
            self.places -= 1;
            let agent = record.agent_name().into();
            self.post(status, Order::Resume { agent });
        }
    }

    /// With `awaits_repaired`, a repair is done that the queue has yet to see.
    fn tend_idle(&mut self, task: &Task, status: &TaskStatus, awaits_repaired: bool) {
        let (snapshot, record, slug) = (self.snapshot, &status.record, &task.slug);
        let Some(&round) = snapshot.mission.rounds.get(slug) else {
            return;
        };
        let repair = status.clash.as_ref().filter(|clash| clash.on_staging);
        let is_unfinished = matches!(
            status.state,
            State::Pending | State::Paused | State::Stalled
        );
        let is_ready = match status.state {
            State::Stalled => true,
            State::Conflict => repair.is_some() && status.needs_met,
            State::Done => status.is_due_at_the_gate(round) && status.needs_met,
            _ => is_unfinished && status.needs_met,
        };
        let base_is_green = snapshot
            .base_check()
            .is_some_and(|check| check.failure.is_none());
        let agent = match self.agent_for(task) {
            Err(NoAgent::ForGood(reason)) if is_unfinished => {
                return self.end(slug, Phase::Stopped(reason));
            }
            Err(NoAgent::ForGood(_)) => return,
            _ if !is_ready || record.round < round && !base_is_green => return,
            agent => agent,
        };
        self.has_work = true;
        let Ok(agent) = agent else { return };
        // Of repairs of one conflict that run at once, only the first to finish would hold.
        let repair = repair.filter(|_| status.state == State::Conflict);
        if repair.is_some_and(|clash| awaits_repaired || self.repairs.contains(&clash.reason)) {
            return;
        }

        let progress = (round, record.turns, record.passed.last().cloned());
        let last = self
            .governor
            .starts
            .get(slug)
            .filter(|last| last.progress == progress)
            .cloned();
        let fruitless = last.as_ref().map_or(0, |last| last.fruitless + 1);
        if fruitless >= FRUITLESS_STARTS {
            self.governor.starts.remove(slug);
            let reason = "its supervisor keeps dying; \
                its pane or `swarm/coordinator.log` in the git folder may say why";
            return self.end(slug, Phase::Failed(reason.into()));
        }
        let has_waited =
            last.is_none_or(|last| self.has_passed(last.at, SOON * 2u32.pow(fruitless)));
        if !has_waited || !self.admit(task, &agent) {
            return;
        }
        if let Some(clash) = repair {
            self.repairs.push(clash.reason.clone());
            self.post(
                status,
                Order::Repair {
                    pass: clash.pass,
                    reason: clash.reason.clone(),
                },
            );
        }
        if snapshot.mission.agents_for(task).next() != Some(&agent) {
            self.post(status, Order::Resume { agent });
        }
        let start = Start {
            at: snapshot.at,
            count: record.starts,
            progress,
            fruitless,
        };
        self.governor.starts.insert(slug.clone(), start);
        self.actions.push(Action::Start(slug.clone()));
    }

    fn agent_for(&mut self, task: &Task) -> Result<String, NoAgent> {
        if let Some(reason) = &self.halt {
            return Err(NoAgent::ForGood(reason.clone()));
        }
        if let Some(reason) = &self.hold {
            return Err(NoAgent::ForNow(reason.clone()));
        }
        let snapshot = self.snapshot;
        let (agent, limit) = match snapshot.free_agent(task) {
            Ok(first) => {
                // While another task probes its provider, a task goes on with its fallback.
                let mut agents = snapshot.mission.agents_for(task);
                let usable = agents.find(|agent| {
                    snapshot.limit_on(task, agent).is_none() && !self.awaits_a_probe(task, agent)
                });
                return Ok(usable.unwrap_or(first).into());
            }
            Err(limited) => limited,
        };
        let reason = limit.describe(agent);
        if between(limit.since, limit.until) > agent::LONGEST_WAIT {
            let state = snapshot.task(&task.slug).map(|status| status.state);
            return Err(match limit.reason {
                None => NoAgent::ForGood(format!("{reason}, which is too long to wait")),
                // It makes no further request by itself, and its tools or its gate may finish.
                Some(_) if state == Some(State::Working) => NoAgent::ForNow(reason),
                Some(_) => NoAgent::ForGood(reason),
            });
        }
        self.wait = self.wait.min(between(snapshot.at, limit.until));
        Err(NoAgent::ForNow(reason))
    }

    /// Takes a place for one more task on `agent`. After a rate limit they go one by one, the
    /// further apart the longer it lasted, so that they do not all hit it again.
    fn admit(&mut self, task: &Task, agent: &str) -> bool {
        let limits = self.snapshot.limits(task, agent);
        let longest = limits.map(|limit| between(limit.since, limit.until)).max();
        let gap = (longest.unwrap_or_default() / 20).min(LONGEST_STAGGER);
        let last = self.governor.admitted.get(agent).copied();
        if self.awaits_a_probe(task, agent) {
            return false;
        }
        if self.places == 0 || last.is_some_and(|last| !self.has_passed(last, gap)) {
            return false;
        }
        self.places -= 1;
        if self.snapshot.is_down(task, agent) {
            (self.governor.probes).insert(task.slug.clone(), agent.into());
        }
        self.governor
            .admitted
            .insert(agent.into(), self.snapshot.at);
        true
    }

    /// Whether another task is finding out if the provider is back. One is enough.
    fn awaits_a_probe(&self, task: &Task, agent: &str) -> bool {
        let mission = &self.snapshot.mission;
        let account = |task: &Task| {
            let known = agent::Agent::named(agent, &mission.config.agents).ok()?;
            known.account_of(Some(mission.model_name(task, agent)))
        };
        let is_the_same = |(slug, probed): (&Slug, &String)| {
            let other = self.snapshot.worker(slug).filter(|_| *slug != task.slug);
            probed == agent && other.is_some_and(|(other, _)| account(other) == account(task))
        };
        self.snapshot.is_down(task, agent) && self.governor.probes.iter().any(is_the_same)
    }

    /// If it has not, the next look comes when it has.
    fn has_passed(&mut self, since: Timestamp, time: Duration) -> bool {
        let left = time.saturating_sub(between(since, self.snapshot.at));
        if !left.is_zero() {
            self.wait = self.wait.min(left);
        }
        left.is_zero()
    }

    /// Unless the same is still unread.
    fn post(&mut self, status: &TaskStatus, order: Order) {
        if !status.orders.contains(&order) {
            self.actions.push(Action::Post(status.slug.clone(), order));
        }
    }

    fn end(&mut self, slug: &Slug, ending: Phase) {
        self.has_work = true;
        self.actions.push(Action::End(slug.clone(), ending));
    }
}

/// Why a task can have no agent.
enum NoAgent {
    ForNow(String),
    ForGood(String),
}

fn has_resume(status: &TaskStatus) -> bool {
    status
        .orders
        .iter()
        .any(|order| matches!(order, Order::Resume { .. }))
}

/// Zero if `end` comes first.
fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
