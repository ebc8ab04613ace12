//! The mission's side of one attempt. It is the process in the task's pane, and holds the task's
//! lock. It makes the assignment, passes on orders, stores reports and answers requests.

mod claim;
mod delivery;
mod foundation;
mod idle;
mod link;
mod relay;
mod remote;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

pub use idle::end_idle_task;

use crate::attempt::{self, Assignment, Order, Start};
use crate::model::{Budget, Event, EventKind, Phase, Record};
use crate::plan::Slug;
use crate::runner;
use crate::state::{Awaits, Project, Snapshot, State};
use crate::store::Listener;
use crate::worktree::{Host, NOTABLE_SIZE, Worktree, disk_usage};

/// How often a supervisor looks at its inbox and the coordinator, unless it is woken.
const TICK: Duration = Duration::from_secs(1);

const STAGED: &str = "it passes together with the other work";

struct Supervisor {
    project: Rc<Project>,
    slug: Slug,
    /// Writes an event to the task's logs, and shows it.
    log: Box<dyn Fn(&Event)>,
    wake_pipe: tokio::sync::Mutex<Listener>,
    /// The record as it was last stored.
    record: RefCell<Record>,
    // What the attempt has been told.
    assignment: RefCell<Option<Assignment>>,
    is_taken_over: Cell<Option<bool>>,
    knows_allowance: Cell<bool>,
    /// The id of the last report from its site.
    last_report: RefCell<String>,
}

/// Runs an attempt, in this process or on a site, for as long as the task has work. `watcher` sees each event.
/// It returns at once if the task has a supervisor already.
pub async fn supervise(
    project: &Rc<Project>,
    slug: &Slug,
    watcher: impl Fn(&Event) + 'static,
) -> Result<()> {
    let Some(lock) = project.files.task_lock(slug.as_str()).try_take()? else {
        return Ok(());
    };
    let result = async {
        let supervisor = Rc::new(Supervisor::new(project, slug, watcher)?);
        let passes = supervisor.record.borrow().passed.len();
        if supervisor.runs_on_a_site()? {
            supervisor.run_on_a_site().await?;
        } else if let Some(mut start) = supervisor.begin()? {
            if start.record.site.take().is_some() {
                start.record.conversations.clear();
            }
            attempt::run(project, start, supervisor.clone()).await?;
        }
        let record = supervisor.record.borrow().clone();
        if record.verdict().is_some() && record.passed.len() > passes {
            supervisor.await_the_queue().await?;
        }
        Ok(())
    };
    let result = result.await;
    drop(lock);
    runner::wake_coordinator(project)?;
    result
}

impl Supervisor {
    /// The caller holds the task's lock.
    fn new(project: &Rc<Project>, slug: &Slug, watcher: impl Fn(&Event) + 'static) -> Result<Self> {
        let files = &project.files;
        Ok(Self {
            project: project.clone(),
            slug: slug.clone(),
            log: Box::new(files.event_writer(slug.as_str(), watcher)),
            wake_pipe: files.inbox(slug).wake_pipe.listen().into(),
            record: files.record(slug).read_or_default()?.into(),
            assignment: RefCell::default(),
            is_taken_over: Cell::new(None),
            knows_allowance: Cell::new(false),
            last_report: RefCell::default(),
        })
    }

    /// Opens a new epoch. `None` if the task has nothing to do.
    fn begin(&self) -> Result<Option<Start>> {
        let snapshot = Snapshot::read_for(&self.project, &self.slug)?;
        let mission = &snapshot.mission;
        let (Some(status), Some(&round)) =
            (snapshot.task(&self.slug), mission.rounds.get(&self.slug))
        else {
            return Ok(None);
        };
        let has = |is_it: fn(&Order) -> bool| status.orders.iter().any(is_it);
        let is_fresh_attempt = status.awaits == Some(Awaits::FreshAttempt);
        let has_work = !mission.stopped
            && match status.state {
                _ if status.awaits.is_some() && !is_fresh_attempt => false,
                State::Done => status.is_due_at_the_gate(round),
                State::Conflict => has(|order| matches!(order, Order::Repair { .. })),
                state => !state.is_dead_end() && state != State::Merged,
            };
        let mut record = self.record.borrow().clone();
        record.starts += 1;
        if !has_work {
            return self.store(record).map(|()| None);
        }
        if record.round < round {
            (record.round, record.budget) = (round, Budget::default());
            record.rate_limits.clear();
        }
        if !record.phase.is_under_way() && has(|order| matches!(order, Order::Message(_))) {
            record.budget = Budget::default();
        }
        (record.is_at_a_dead_end, record.delay) = (false, None);
        let assignment = self.assign()?;
        record.agent = mission.agents_for(&assignment.task).next().map(Into::into);
        if is_fresh_attempt {
            record.start_afresh();
            let worker = mission.describe_worker(&assignment.task, record.agent_name());
            let news = format!("a fresh attempt, by {worker}");
            (self.log)(&Event::now(EventKind::Rescue, &news));
        }
        (record.phase, record.pause, record.review_waits_until) = (Phase::Preparing, None, None);
        self.store(record.clone())?;
        Ok(Some(Start {
            evidence: self.project.files.evidence(&self.slug).read_or_default()?,
            assignment,
            record,
        }))
    }

    /// With the mission as last launched.
    fn assign(&self) -> Result<Assignment> {
        let (files, mission) = (&self.project.files, self.project.mission()?);
        let task = mission.plan.task(&self.slug);
        let task = task.context("the task is no longer in the plan")?;
        let follow_ups = files.follow_ups().read_or_default()?;
        let reassigned = mission.reassign(task, &self.record.borrow(), &follow_ups);
        let task = reassigned.unwrap_or_else(|| task.clone());
        let assignment = Assignment {
            revision: mission.revision.clone(),
            brief: (files.brief(&self.slug).read()?).context("the task has no brief")?,
            claimed: self.project.claimed_by(&self.slug)?,
            base_run: self.project.base_run()?,
            round: mission.rounds.get(&self.slug).copied().unwrap_or_default(),
            deadline: mission.deadline,
            neighbours: mission.rounds.keys().cloned().collect(),
            task,
        };
        self.assignment.replace(Some(assignment.clone()));
        Ok(assignment)
    }

    fn store(&self, record: Record) -> Result<()> {
        self.project.files.record(&self.slug).write(&record)?;
        self.knows_allowance.set(false);
        let earlier = self.record.replace(record).phase;
        match &self.record.borrow().phase {
            phase if *phase == earlier || *phase == Phase::Preparing => Ok(()),
            _ => runner::wake_coordinator(&self.project),
        }
    }

    /// Returns when the task is woken, or after a tick.
    async fn tick(&self) -> Result<()> {
        self.wake_pipe.lock().await.wait(TICK).await;
        match self.project.files.coordinator_lock().holder()? {
            Some(_) => Ok(()),
            None => runner::wake_coordinator(&self.project),
        }
    }

    /// A task that is staged is unlikely to build again.
    fn give_back_caches(&self) -> Result<()> {
        let resources = self.project.resources(self.slug.as_str(), |_| {})?;
        let worktree = Worktree::new(&*self.project, &resources)?;
        if self.record.borrow().disk_bytes >= NOTABLE_SIZE && worktree.give_back_caches()? {
            let mut record = self.record.borrow().clone();
            record.disk_bytes = disk_usage(worktree.path());
            self.store(record)?;
        }
        Ok(())
    }

    /// A done task's supervisor stays until the queue has seen its work. Otherwise nobody might be
    /// left to restart a coordinator that dies during the check.
    async fn await_the_queue(&self) -> Result<()> {
        let inbox = self.project.files.inbox(&self.slug);
        while !self.project.mission()?.stopped {
            for (id, order) in inbox.read()? {
                if order.outlasts_an_attempt() {
                    return Ok(());
                }
                let is_last = matches!(order, Order::Stop { .. } | Order::Dismiss(_));
                // The mission's own texts hold no secret.
                match &order {
                    Order::Dismiss(Some(why)) => (self.log)(&Event::now(EventKind::Notice, why)),
                    Order::Dismiss(None) => {
                        if let Err(error) = self.give_back_caches() {
                            let text = format!("cannot free the worktree's caches: {error:#}");
                            (self.log)(&Event::now(EventKind::Notice, &text));
                        }
                        (self.log)(&Event::now(EventKind::Staged, STAGED));
                    }
                    _ => {}
                }
                inbox.remove(&id)?;
                if is_last {
                    return Ok(());
                }
            }
            self.tick().await?;
        }
        Ok(())
    }
}
