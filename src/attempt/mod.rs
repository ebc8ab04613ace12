//! One attempt at one task: it prepares the worktree, runs the agent turn after turn, and holds the
//! gate. It knows its mission only through a [`Link`].
//!
//! The [`Machine`] decides. The code here carries out its steps, and tells it what came of them.

mod background;
mod catch_up;
mod ending;
mod hooks;
mod instructions;
mod judge;
mod link;
mod machine;
mod prepare;
pub mod remote;
mod restore;
pub mod socket;
mod turn;

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

pub use ending::conclude;
pub use instructions::account_of;
pub use link::{Answer, Assignment, Delivery, Link, News, Order, Pending, Report, Request, Start};
pub use machine::{Action, Input, Machine, Setback, Step, TurnEnd, Word};
pub use prepare::foreign_branch;

use crate::error::describe;
use crate::gate::Evidence;
use crate::model::{BaseRun, Event, EventKind, Phase, Record, Recorder, Revision};
use crate::plan::Slug;
use crate::worktree::{Host, Repository, Resources, Worktree};

/// Works until the task has an ending, and returns that. `None` if the attempt has made way for
/// another. An error leaves the task to another attempt too.
pub async fn run(
    repository: &Repository,
    start: Start,
    link: Rc<dyn Link>,
) -> Result<Option<Phase>> {
    let (slug, sink) = (start.assignment.task.slug.clone(), link.clone());
    // Nothing is decided from an event, so a full disk costs lines of the log and not the task.
    let report = move |event: &Event| drop(sink.report(Report::Event(event.clone())));
    let recorder = repository.recorder(&start.assignment.revision, report);
    let attempt = Attempt {
        resources: Resources::new(repository, slug.as_str(), recorder),
        machine: Machine::new(start.assignment, start.record).into(),
        evidence: start.evidence.into(),
        clock: Cell::new(Instant::now()),
        is_waiting: Cell::new(false),
        repository,
        slug,
        link,
    };
    let ending = match attempt.work().await {
        Ok(Some(ending)) => ending,
        Ok(None) => return Ok(None),
        // The coordinator starts it again once there is room.
        Err(error) if attempt.is_disk_full()? => return Err(error),
        Err(error) => Phase::Failed(describe(&error)),
    };
    attempt.end(ending).await.map(Some)
}

struct Attempt<'a> {
    repository: &'a Repository,
    slug: Slug,
    link: Rc<dyn Link>,
    resources: Resources,
    machine: RefCell<Machine>,
    evidence: RefCell<Evidence>,
    /// Up to when the machine has been told of the time.
    clock: Cell<Instant>,
    /// Whether the present step waits for a place, a provider or the mission.
    is_waiting: Cell<bool>,
}

impl Attempt<'_> {
    async fn work(&self) -> Result<Option<Phase>> {
        let mut is_last_gate_due = true;
        loop {
            self.take_orders()?;
            let step = match self.step() {
                Step::Leave => return Ok(None),
                Step::End(Phase::Failed(_))
                    if std::mem::take(&mut is_last_gate_due) && self.may_be_held()? =>
                {
                    Step::Gate
                }
                Step::End(ending) => return Ok(Some(ending)),
                step => step,
            };
            // Dropping a step ends its agent or its check.
            tokio::select! {
                biased;
                interrupted = self.until_interrupted(step == Step::Wait) => interrupted?,
                done = self.carry_out(&step) => done?,
            }
            self.set_waiting(false);
        }
    }

    async fn carry_out(&self, step: &Step) -> Result<()> {
        match step {
            Step::Prepare => self.prepare().await,
            Step::Turn => self.turn().await,
            Step::Gate => self.gate().await,
            Step::Sleep(time) => {
                sleep(*time).await;
                self.apply(Input::Slept)
            }
            Step::Pause => self.apply(Input::Paused),
            Step::StepAside => self.apply(Input::SteppedAside),
            Step::Wait | Step::End(_) | Step::Leave => std::future::pending().await,
        }
    }

    /// Takes in orders and keeps the clock. With `is_idle`, it returns as soon as it is woken.
    async fn until_interrupted(&self, is_idle: bool) -> Result<()> {
        loop {
            self.link.wait().await?;
            self.take_orders()?;
            // The agent may merge the base at any time, and the user may then scrub a commit from
            // the base and its reflog. That commit must not pass for the task's own.
            let base = self.repository.repo.base(&self.assignment().revision.base);
            if let Some(tip) = base.unwrap_or(None) {
                self.apply(Input::BaseSeen(tip))?;
            }
            if is_idle || self.machine.borrow().interruption().is_some() {
                return Ok(());
            }
        }
    }

    fn take_orders(&self) -> Result<()> {
        self.count_time();
        for Delivery { id, order } in self.link.orders()? {
            self.apply(Input::Order(order))?;
            id.map_or(Ok(()), |id| self.link.report(Report::Taken(id)))?;
        }
        Ok(())
    }

    fn count_time(&self) {
        // This clock stands still while the computer sleeps.
        let time = self.clock.replace(Instant::now()).elapsed();
        if !self.is_waiting.get() {
            self.machine.borrow_mut().apply(Input::TimePassed(time));
        }
    }

    fn apply(&self, input: Input) -> Result<()> {
        let actions = self.machine.borrow_mut().apply(input);
        for action in actions {
            match action {
                Action::Note(kind, text) => self.recorder().note(kind, text),
                Action::Checkpoint => self.checkpoint(&self.record())?,
                Action::Answered(agent, model, at) => {
                    self.link.report(Report::Answered { agent, model, at })?;
                }
                Action::WriteBrief => self.renew_brief().unwrap_or_else(|error| {
                    let text = format!("cannot renew the brief in the worktree: {error:#}");
                    self.recorder().note(EventKind::Notice, text);
                }),
            }
        }
        Ok(())
    }

    fn checkpoint(&self, record: &Record) -> Result<()> {
        self.link.report(Report::Checkpoint(record.clone().into()))
    }

    /// The task's clock stands still while the mission is out of reach.
    async fn request(&self, request: Request) -> Result<Answer> {
        self.set_waiting(true);
        let answer = self.link.request(request).await;
        self.set_waiting(false);
        answer
    }

    async fn news(&self) -> Result<News> {
        match self.request(Request::News).await? {
            Answer::News(news) => Ok(news),
            other => bail!("the mission sent {other:?} in place of news"),
        }
    }

    fn is_disk_full(&self) -> Result<bool> {
        let revision = &self.assignment().revision;
        Ok(self.repository.free_disk(&revision.layout)? < revision.config.limits.free_disk)
    }

    fn step(&self) -> Step {
        self.machine.borrow().step()
    }

    fn record(&self) -> Ref<'_, Record> {
        Ref::map(self.machine.borrow(), Machine::record)
    }

    fn branch(&self) -> String {
        self.assignment().revision.layout.branch(&self.slug)
    }

    fn assignment(&self) -> Rc<Assignment> {
        self.machine.borrow().assignment.clone()
    }

    fn recorder(&self) -> &Recorder {
        &self.resources.recorder
    }

    /// With the latest assignment, so that an edit to the plan reaches a running worker.
    fn worktree(&self) -> Result<Worktree<'_>> {
        Worktree::new(self, &self.resources)
    }
}

impl Host for Attempt<'_> {
    fn repository(&self) -> &Repository {
        self.repository
    }

    fn revision(&self) -> Result<Rc<Revision>> {
        Ok(self.assignment().revision.clone())
    }

    fn base_run(&self) -> Result<Rc<BaseRun>> {
        Ok(self.assignment().base_run.clone())
    }

    fn record_of(&self, name: &str) -> Result<Option<Record>> {
        Ok((name == self.slug.as_str()).then(|| self.record().clone()))
    }

    fn running_tasks(&self) -> Result<Vec<Slug>> {
        Ok(self.assignment().neighbours.clone())
    }

    fn set_waiting(&self, is_waiting: bool) {
        self.count_time();
        self.is_waiting.set(is_waiting);
    }
}
