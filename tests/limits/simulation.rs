//! The real governor in a simulated world: supervisors, a queue and a provider with a quota.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use swarm::agent::{Answered, LastAnswer, ModelSet, Obstacle};
use swarm::attempt::Order;
use swarm::coordinator::{Action, Governor, Outlook, QueueJob};
use swarm::git::Oid;
use swarm::model::{Phase, RateLimit};
use swarm::plan::{Config, Plan, Source};
use swarm::state::*;

pub const TURN: Duration = Duration::from_mins(10);
const QUEUE_RUN: Duration = Duration::from_mins(2);
const STEP: Duration = Duration::from_secs(5);

pub fn evening() -> Timestamp {
    "2030-01-01T23:00:00Z".parse().unwrap()
}

fn oid(number: usize) -> Oid {
    serde_json::from_value(json!(format!("{number:040}"))).unwrap()
}

pub struct Worker {
    pub facts: TaskFacts,
    /// The turns that the task takes, and when the present one ends.
    turns: u32,
    turn_ends: Option<Timestamp>,
    /// When its present request, which will be refused, was made.
    asked: Option<Timestamp>,
}

/// A turn that the provider accepted.
#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub at: Timestamp,
    pub task: usize,
    pub agent: String,
}

pub struct Night {
    pub now: Timestamp,
    pub mission: Mission,
    pub workers: Vec<Worker>,
    pub governor: Governor,
    pub free_disk: u64,
    pub room: usize,
    /// Claude refuses every request from the first of these moments to the second.
    pub quota_window: Option<(Timestamp, Timestamp)>,
    /// In an outage it names no end, and a worker tries again after two minutes.
    pub obstacle: Obstacle,
    /// The models that the window is confined to.
    pub only: Option<ModelSet>,
    /// A refused request takes this long to fail.
    pub time_to_fail: Duration,
    pub dollars_a_turn: f64,
    pub turns: Vec<Turn>,
    pub refused_requests: usize,
    pub most_at_once: usize,
    ledger: Ledger,
    answered: Answered,
    hold: Option<String>,
    queue: Option<(Timestamp, Vec<DoneTask>)>,
}

impl Night {
    /// Task `t<n>` takes `turns[n]` turns. `needs` are pairs of a task and its need.
    pub fn new(config: &str, turns: &[u32], needs: &[(usize, usize)]) -> Self {
        let tasks = (0..turns.len()).map(|task| {
            let needs = needs.iter().filter(|(of, _)| *of == task).map(|(_, need)| format!("t{need}"));
            let scope = json!({ "create": [format!("t{task}/**")] });
            json!({ "slug": format!("t{task}"), "goal": "Work", "scope": scope, "needs": needs.collect::<Vec<_>>() })
        });
        let plan = json!({ "mission": "A night", "tasks": tasks.collect::<Vec<_>>() });
        let nothing = |_: &str| None;
        let config = Config::parse(&[Source::new("config", config)], &nothing).unwrap();
        let plan = Plan::parse(&Source::new("plan", plan.to_string()), &config, &nothing).unwrap();
        let worker = |&turns| Worker {
            facts: TaskFacts::default(),
            turns,
            turn_ends: None,
            asked: None,
        };
        let mission = json!({
            "id": "night", "started": evening(), "launch": 1, "stopped": false, "base": "main",
            "rounds": plan.tasks.iter().map(|task| (task.slug.to_string(), 1)).collect::<BTreeMap<_, _>>(),
            "spend_ceiling": config.limits.spend, "plan": plan, "config": config,
            "dropped": [], "merge_at_end": false, "checkout": "/", "worktrees": "/", "git_hooks": "/", "exe": "/",
        });
        Self {
            now: evening(),
            mission: serde_json::from_value(mission).unwrap(),
            workers: turns.iter().map(worker).collect(),
            governor: Governor::default(),
            free_disk: u64::MAX,
            room: usize::MAX,
            quota_window: None,
            obstacle: Obstacle::RateLimit,
            only: None,
            time_to_fail: Duration::ZERO,
            dollars_a_turn: 0.0,
            turns: Vec::new(),
            refused_requests: 0,
            most_at_once: 0,
            ledger: Ledger::default(),
            answered: Answered::new(),
            hold: None,
            queue: None,
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let snapshot = Snapshot {
            at: self.now,
            mission: Rc::new(self.mission.clone()),
            ledger: self.ledger.clone(),
            base_tip: Some(oid(0)),
            coordinator: Some(1),
            hold: self.hold.clone(),
            providers: Providers::default(),
            other_usage: Default::default(),
            quotas: Default::default(),
            answered: self.answered.clone(),
            follow_ups: Default::default(),
            follow_up_pid: None,
            manual_qa: None,
            tasks: Vec::new(),
            places: Default::default(),
        };
        snapshot.with_tasks(
            self.workers
                .iter()
                .map(|worker| worker.facts.clone())
                .collect(),
        )
    }

    /// Returns whether the coordinator finished within `time`.
    pub fn run_for(&mut self, time: Duration) -> bool {
        let end = self.now + time;
        while self.now < end {
            if self.step() {
                return true;
            }
        }
        false
    }

    fn step(&mut self) -> bool {
        if let Some((_, staged)) = self.queue.take_if(|(ends, _)| *ends <= self.now) {
            self.stage(staged);
        }
        let snapshot = self.snapshot();
        let outlook = Outlook {
            elsewhere: 0,
            queue_busy: self.queue.is_some(),
            follow_up_busy: false,
            free_disk: self.free_disk,
            room: self.room,
        };
        let place = |slug| {
            snapshot
                .tasks
                .iter()
                .position(|task| task.slug == slug)
                .unwrap()
        };
        for action in self.governor.decide(&snapshot, &outlook).0 {
            match action {
                Action::Start(slug) => {
                    let facts = &mut self.workers[place(slug)].facts;
                    assert!(facts.pid.replace(2).is_none(), "a task has two supervisors");
                    let record = &mut facts.record;
                    (record.phase, record.round, record.pause) = (Phase::Working, 1, None);
                    (record.starts, record.agent) = (record.starts + 1, Some("claude".into()));
                }
                Action::Post(slug, letter) => self.workers[place(slug)].facts.orders.push(letter),
                Action::End(slug, ending) => {
                    let record = &mut self.workers[place(slug)].facts.record;
                    (record.phase, record.round) = (ending, 1);
                }
                Action::Hold(hold) => self.hold = hold,
                Action::Queue(QueueJob::CheckBase) => {
                    self.ledger.base_check = Some(BaseCheck {
                        launch: 1,
                        failure: None,
                    })
                }
                Action::Queue(_) => self.queue = Some((self.now + QUEUE_RUN, snapshot.stageable())),
                Action::FollowUp(due) => panic!("{due} has no place here"),
                Action::Finish => return true,
            }
        }
        (0..self.workers.len()).for_each(|task| self.supervise(task));
        let in_a_turn = self
            .workers
            .iter()
            .filter(|worker| worker.turn_ends.is_some());
        self.most_at_once = self.most_at_once.max(in_a_turn.count());
        self.now += STEP;
        false
    }

    fn stage(&mut self, staged: Vec<DoneTask>) {
        self.ledger.staged = staged
            .iter()
            .map(|task| (task.slug.clone(), task.commit.clone()))
            .collect();
        let step = |task: DoneTask| task.step(task.commit.clone());
        self.ledger.staging = Some(Chain {
            base: oid(0),
            steps: staged.into_iter().map(step).collect(),
        });
        self.ledger.staging_launch = 1;
    }

    pub fn kill_supervisor(&mut self, task: usize) {
        let worker = &mut self.workers[task];
        (worker.facts.pid, worker.turn_ends) = (None, None);
    }

    fn supervise(&mut self, task: usize) {
        let (now, staged) = (self.now, self.ledger.staged.clone());
        let Worker {
            facts,
            turns,
            turn_ends,
            asked,
        } = &mut self.workers[task];
        let record = &mut facts.record;
        if facts.pid.is_none() {
            return;
        }
        for letter in std::mem::take(&mut facts.orders) {
            match letter {
                Order::Pause(reason) => record.pause = Some(reason),
                Order::Resume { agent } => {
                    (record.agent, record.pause, record.phase) = (Some(agent), None, Phase::Working)
                }
                Order::Stop { reason, .. } => {
                    (record.phase, facts.pid, *turn_ends) = (Phase::Stopped(reason), None, None)
                }
                Order::Dismiss(_) => facts.pid = None,
                other => panic!("{other:?} has no place here"),
            }
        }
        let agent = record.agent.clone().unwrap();
        if turn_ends.take_if(|ends| *ends <= now).is_some() {
            record.turns += 1;
            record.rate_limits.remove(&agent);
            *record.usage.cost_usd.get_or_insert(0.0) += self.dollars_a_turn;
            if record.turns == *turns {
                let needs = self.mission.plan.tasks[task]
                    .needs
                    .iter()
                    .map(|need| (need, &staged[need]));
                let verdict = json!({
                    "commit": oid(task + 1), "fork": oid(0), "from": oid(0), "warnings": [],
                    "needs": needs.collect::<BTreeMap<_, _>>(), "stat": { "files": 1, "added": 1, "removed": 0 },
                });
                record.phase = Phase::Done(serde_json::from_value(verdict).unwrap());
                record.passed.push(oid(task + 1));
            }
        }
        if record.phase != Phase::Working || turn_ends.is_some() {
            return;
        }
        let model = self
            .mission
            .model_name(&self.mission.plan.tasks[task], &agent);
        let window = self
            .quota_window
            .filter(|_| self.only.as_ref().is_none_or(|only| only.holds(model)))
            .filter(|(from, until)| agent == "claude" && (*from..*until).contains(&now));
        let is_asking = asked.is_some_and(|asked| now < asked + self.time_to_fail);
        match (&record.pause, window) {
            _ if is_asking => {}
            (None, Some(_)) if asked.is_none() && !self.time_to_fail.is_zero() => {
                *asked = Some(now)
            }
            (Some(reason), _) if asked.is_none() => record.phase = Phase::Paused(reason.clone()),
            (_, Some((_, until))) => {
                *asked = None;
                self.refused_requests += 1;
                let limit = RateLimit {
                    reason: None,
                    obstacle: self.obstacle,
                    only: self.only.clone(),
                    since: now,
                    strikes: 1,
                    failed_at: Some(now),
                    until: match self.obstacle {
                        Obstacle::RateLimit | Obstacle::NoCredit => until,
                        Obstacle::Outage => now + Duration::from_mins(2),
                    },
                };
                record.pause = Some(limit.describe(&agent));
                record.rate_limits.insert(agent, limit);
            }
            (_, None) => {
                *asked = None;
                *turn_ends = Some(now + TURN);
                (self.answered).insert(
                    agent.clone(),
                    [(
                        model.into(),
                        LastAnswer {
                            at: now,
                            is_of_probe: false,
                        },
                    )]
                    .into(),
                );
                self.turns.push(Turn {
                    at: now,
                    task,
                    agent,
                });
            }
        }
    }
}
