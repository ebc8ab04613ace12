//! The whole mission at one moment. Reading it changes nothing and starts no program.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Awaits, BaseCheck, DoneTask, FollowUp, FollowUps, Ledger, Mission, Project, Providers, Quotas,
    State, TaskFacts, TaskStatus, status,
};
use crate::agent::{Answered, Obstacle, Usage};
use crate::git::Oid;
use crate::model::{RateLimit, spend_reason};
use crate::plan::{Slug, Task};
use crate::text;

pub struct Snapshot {
    pub at: Timestamp,
    pub mission: Rc<Mission>,
    pub ledger: Ledger,
    pub base_tip: Option<Oid>,
    pub coordinator: Option<u32>,
    /// Why all work waits, if it does.
    pub hold: Option<String>,
    /// See [`Project::other_usage`].
    pub other_usage: Usage,
    /// The limits and outages that the workers of the latest launch have met.
    pub providers: Providers,
    pub quotas: Quotas,
    pub answered: Answered,
    pub follow_ups: FollowUps,
    /// The id of the process that runs a follow-up, while that is alive.
    pub follow_up_pid: Option<u32>,
    /// The outcome of the last `swarm test`.
    pub manual_qa: Option<super::QaRound>,
    /// In the plan's order.
    pub tasks: Vec<TaskStatus>,
    /// Where in `tasks` each task is, or the task of each competing attempt.
    pub places: HashMap<Slug, usize>,
}

impl Snapshot {
    /// `None` if no mission has been launched.
    pub fn read_if_any(project: &Project) -> Result<Option<Self>> {
        let mission = project.mission_if_any()?;
        mission.map(|_| Self::read(project)).transpose()
    }

    pub fn read(project: &Project) -> Result<Self> {
        Self::read_only(project, None, |_| true)
    }

    /// The mission as it would be on another `base`, which may lack work that is merged on its own.
    pub fn read_on(project: &Project, base: &str) -> Result<Self> {
        Self::read_only(project, Some(base), |_| true)
    }

    /// Enough for the state of one task. Tasks that it does not need may look as if never begun.
    pub fn read_for(project: &Project, slug: &Slug) -> Result<Self> {
        let mission = project.mission()?;
        let mut related = mission.plan.all_needs(slug);
        related.insert(slug.task());
        // What any task spends counts against the cap of all.
        let is_capped = mission.spend_ceiling.is_some();
        Self::read_only(project, None, |it| {
            is_capped || related.contains(&it.task())
        })
    }

    fn read_only(
        project: &Project,
        base: Option<&str>,
        is_wanted: impl Fn(&Slug) -> bool,
    ) -> Result<Self> {
        let (files, repo) = (&project.files, &project.repo);
        // Locks are read before files, so a process that is seen to have exited has written all.
        let coordinator = files.coordinator_lock().holder()?;
        let follow_up_pid = files.follow_up_lock().holder()?;
        // An edit leaves this file only after the mission has it.
        let follow_ups = files.follow_ups().read_or_default()?;
        let mut mission = project.mission()?;
        if let Some(base) = base {
            Rc::make_mut(&mut mission).base = base.into();
        }
        let mut ledger = files.ledger().read_or_default()?;
        ledger.settle(repo)?;
        let base_tip = repo.base(&mission.base)?;
        let facts_of = |Task { slug, .. }: &Task| match is_wanted(slug) {
            true => project.facts(slug),
            false => Ok(TaskFacts::default()),
        };
        let mut facts: Vec<_> =
            (mission.plan.with_attempts().map(facts_of)).collect::<Result<_>>()?;
        if let Some(base) = &base_tip {
            // What was made on the base's very tip is not in it, and a walk from there takes long.
            let verdicts = facts.iter().filter_map(|it| it.record.verdict());
            let verdicts = verdicts.filter(|it| it.fork != *base || it.commit == *base);
            let commits = (verdicts.map(|it| &it.commit)).chain(ledger.commits_perhaps_on(base));
            let on_base = repo.held_among(base, commits)?;
            ledger.note_landed(&on_base);
            let is_behind = |it: &TaskFacts| it.record.verdict().is_some_and(|it| it.fork != *base);
            // A shallow clone may lack a parent.
            let news = facts
                .iter()
                .any(is_behind)
                .then(|| ledger.news_of(repo, base).ok());
            let news = news.flatten().unwrap_or_default();
            for (Task { slug, .. }, task) in mission.plan.with_attempts().zip(&mut facts) {
                let Some(verdict) = task.record.verdict().filter(|_| !slug.is_attempt()) else {
                    continue;
                };
                ledger.follow_base(repo, &mission, (base, &on_base, &news), slug, verdict)?;
                if !ledger.merged.contains_key(slug) && task.record.owns_branch {
                    // A damaged branch must not hide the other tasks. The verdict names its commit.
                    task.tip = repo.tip(&mission.layout.branch(slug)).unwrap_or(None);
                }
            }
        }
        let snapshot = Self {
            at: Timestamp::now(),
            hold: files.hold().read()?.filter(|_| coordinator.is_some()),
            other_usage: project.other_usage(&mission)?,
            quotas: files.quotas().read_or_default()?,
            answered: files.logins().read_or_default()?.answered,
            mission,
            ledger,
            base_tip,
            coordinator,
            follow_ups,
            follow_up_pid,
            manual_qa: files.manual_qa().read()?,
            providers: Providers::default(),
            tasks: Vec::new(),
            places: HashMap::new(),
        };
        Ok(snapshot.with_tasks(facts))
    }

    /// Works out where each task stands. `facts` are in the order of [`Plan::with_attempts`].
    ///
    /// [`Plan::with_attempts`]: crate::plan::Plan::with_attempts
    #[must_use]
    pub fn with_tasks(mut self, mut facts: Vec<TaskFacts>) -> Self {
        let (mission, mut usage) = (&self.mission, self.other_usage);
        for (task, facts) in mission.plan.with_attempts().zip(&mut facts) {
            facts.reassigned = mission.reassign(task, &facts.record, &self.follow_ups);
            usage += facts.record.usage;
        }
        let workers = (mission.plan.with_attempts().zip(&facts))
            .map(|(task, facts)| (facts.reassigned.as_ref().unwrap_or(task), &facts.record));
        self.providers = Providers::of(mission, workers.clone());
        let tasks = workers.map(|(task, _)| task);
        (self.providers).add_quotas(mission, tasks, &self.quotas, self.at);
        let is_over = self.overrun_at(usage).is_some();
        self.tasks = status::of_all(&self, facts, is_over);
        for (task, place) in self.mission.plan.tasks.iter().zip(0..) {
            (self.places).extend(task.with_attempts().map(|it| (it.slug.clone(), place)));
        }
        self
    }

    /// A task, or a competing attempt.
    pub fn task(&self, slug: &Slug) -> Option<&TaskStatus> {
        self.worker(slug).map(|(_, status)| status)
    }

    pub fn worker(&self, slug: &Slug) -> Option<(&Task, &TaskStatus)> {
        let place = *self.places.get(slug)?;
        let (task, status) = (self.mission.plan.tasks.get(place)?, self.tasks.get(place)?);
        let mut attempts = task.attempts.iter().zip(&status.attempts);
        let attempt = attempts.find(|(attempt, _)| attempt.slug == *slug);
        Some(attempt.unwrap_or((status.reassigned.as_ref().unwrap_or(task), status)))
    }

    /// Each task of the plan, with the agent and model that work on it, and its status.
    pub fn planned(&self) -> impl Iterator<Item = (&Task, &TaskStatus)> {
        let planned = self.mission.plan.tasks.iter().zip(&self.tasks);
        planned.map(|(task, status)| (status.reassigned.as_ref().unwrap_or(task), status))
    }

    /// The same, each followed by its competing attempts.
    pub fn workers(&self) -> impl Iterator<Item = (&Task, &TaskStatus)> {
        self.planned().flat_map(|(task, status)| {
            let attempts = task.attempts.iter().zip(&status.attempts);
            std::iter::once((task, status)).chain(attempts)
        })
    }

    /// The status of each of [`Self::workers`].
    pub fn statuses(&self) -> impl Iterator<Item = &TaskStatus> {
        self.workers().map(|(_, status)| status)
    }

    pub fn is_running(&self) -> bool {
        self.coordinator.or(self.follow_up_pid).is_some()
            || self.statuses().any(|task| task.pid.is_some())
    }

    /// The follow-up that is running.
    pub fn follow_up(&self) -> Option<&FollowUp> {
        let current = self.follow_up_pid.and(self.follow_ups.current.as_ref());
        current.map(|it| &it.follow_up)
    }

    /// Why the plan file lacks tasks that swarm has added since the latest launch.
    pub fn unwritten_edit(&self) -> Option<&String> {
        self.follow_ups.unwritten_edits.get(&self.mission.launch)
    }

    /// The follow-up that some task waits for. QA comes only once nothing else is left.
    pub fn due_follow_up(&self) -> Option<FollowUp> {
        if self.follow_ups.edit.is_some() {
            return Some(FollowUp::EditPlan);
        }
        let awaiting = |what| {
            let task = self.tasks.iter().find(|task| task.awaits == Some(what));
            task.map(|task| task.slug.clone())
        };
        (awaiting(Awaits::Choice).map(FollowUp::Choose))
            .or_else(|| awaiting(Awaits::NewPlan).map(FollowUp::Replan))
    }

    /// Whether every task is staged or merged.
    pub fn has_succeeded(&self) -> bool {
        self.tasks.iter().all(|task| task.staged)
    }

    pub fn is_merged(&self) -> bool {
        self.tasks.iter().all(|task| task.state == State::Merged)
    }

    pub fn usage(&self) -> Usage {
        let mut total = self.other_usage;
        self.statuses().for_each(|task| total += task.record.usage);
        total
    }

    /// The cost so far, in dollars.
    pub fn spent(&self) -> f64 {
        self.usage().cost_usd.unwrap_or(0.0)
    }

    /// Why no task may go on, if the mission's time or money is used up.
    pub fn overrun(&self) -> Option<String> {
        self.overrun_at(self.usage())
    }

    fn overrun_at(&self, usage: Usage) -> Option<String> {
        let mission = &self.mission;
        if let Some(deadline) = mission.deadline.filter(|&deadline| deadline <= self.at) {
            let deadline = text::clock(deadline);
            return Some(format!(
                "the deadline of {deadline} has passed (limits.until)"
            ));
        }
        let is_spent = usage.cost_usd.unwrap_or(0.0) >= mission.spend_ceiling?;
        is_spent.then(|| spend_reason(mission.config.limits.spend))
    }

    /// `None` until the base has been checked for the latest launch.
    pub fn base_check(&self) -> Option<&BaseCheck> {
        let check = self.ledger.base_check.as_ref();
        check.filter(|check| check.launch == self.mission.launch)
    }

    /// What keeps the whole swarm from going on: a red base, or a queue that cannot stage or land.
    pub fn trouble(&self) -> Option<&str> {
        let queue = self
            .ledger
            .trouble
            .as_ref()
            .map(|trouble| trouble.reason.as_str());
        let base = self.base_check().and_then(|check| check.failure.as_deref());
        base.or(queue).filter(|_| !self.is_merged())
    }

    /// Whether a check of this task's work failed and then passed, at the gate or in the queue.
    pub fn is_flaky(&self, task: &TaskStatus) -> bool {
        task.record.flaky || self.ledger.flaky.contains(&task.slug)
    }

    /// The limits and outages that `agent` has met with the model that it would use for `task`.
    pub fn limits<'a>(
        &'a self,
        task: &'a Task,
        agent: &'a str,
    ) -> impl Iterator<Item = &'a RateLimit> {
        self.providers
            .limits(agent, self.mission.model_name(task, agent))
    }

    /// Whether the provider that `agent` uses for `task` has failed, and has answered nobody since.
    pub fn is_down(&self, task: &Task, agent: &str) -> bool {
        let model = self.mission.model_name(task, agent);
        self.providers.is_down(agent, model, &self.answered)
    }

    /// What keeps `agent` from working on `task` now.
    pub fn limit_on<'a>(&'a self, task: &'a Task, agent: &'a str) -> Option<&'a RateLimit> {
        let limits = self.limits(task, agent);
        limits
            .filter(|it| it.until > self.at)
            .max_by_key(|it| it.until)
    }

    /// The agents for a task, less those that have just been found to be out of credit.
    pub fn agents_with_credit(&self, slug: &Slug) -> Vec<String> {
        let Some((task, _)) = self.worker(slug) else {
            return Vec::new();
        };
        let lacks_credit = |it: &RateLimit| it.obstacle == Obstacle::NoCredit && it.until > self.at;
        let agents = self.mission.agents_for(task);
        let agents = agents.filter(|agent| !self.limits(task, agent).any(lacks_credit));
        agents.map(Into::into).collect()
    }

    /// The first of the agents for `task` that is not rate-limited, or else the one to be free
    /// first.
    pub fn free_agent<'a>(&'a self, task: &'a Task) -> Result<&'a str, (&'a str, &'a RateLimit)> {
        let mut soonest: Option<(&str, &RateLimit)> = None;
        for agent in self.mission.agents_for(task) {
            let Some(limit) = self.limit_on(task, agent) else {
                return Ok(agent);
            };
            soonest = soonest
                .filter(|(_, other)| other.until <= limit.until)
                .or(Some((agent, limit)));
        }
        soonest.map_or(Ok(&self.mission.config.agent), Err)
    }

    /// Those of `tasks` whose needs are merged or among them, each after its needs. Otherwise
    /// the order is that of `swarm/staging`, so that its commits can be used again.
    pub fn in_merge_order(&self, mut tasks: Vec<DoneTask>) -> Vec<DoneTask> {
        let steps = self.ledger.staging.iter().flat_map(|chain| &chain.steps);
        let places: HashMap<_, _> = steps
            .map(|step| (&step.slug, &step.commit))
            .zip(0..)
            .collect();
        tasks.sort_by_cached_key(|task| {
            places
                .get(&(&task.slug, &task.commit))
                .copied()
                .unwrap_or(usize::MAX)
        });
        let (mut ordered, mut placed) = (Vec::new(), BTreeSet::new());
        let mut tasks = VecDeque::from(tasks);
        while let Some(next) = tasks.iter().position(|task| task.needs.is_subset(&placed))
            && let Some(task) = tasks.remove(next)
        {
            placed.insert(task.slug.clone());
            ordered.push(task);
        }
        ordered
    }

    /// What `swarm/staging` should hold, as far as is known without trying.
    pub fn stageable(&self) -> Vec<DoneTask> {
        let mut first = BTreeSet::new();
        for task in self.tasks.iter().filter(|task| !task.staged) {
            let clash = self.ledger.clashes.get(&task.slug);
            if clash.is_some_and(|clash| clash.goes_first) && !task.state.is_dead_end() {
                first.extend(self.mission.plan.all_needs(&task.slug));
                first.insert(task.slug.clone());
            }
        }
        // Once time or money has run out, no repair will come that is worth the wait.
        let is_all = first.is_empty() || self.overrun().is_some();
        let due = (self.tasks.iter()).filter(|task| is_all || first.contains(&task.slug));
        let fresh = due.filter(|task| task.stale.is_none());
        let untried =
            fresh.filter(|task| task.clash.as_ref().is_none_or(|clash| !clash.on_staging));
        self.in_merge_order(untried.filter_map(TaskStatus::as_done).collect())
    }
}
