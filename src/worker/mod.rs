//! One task's supervisor: it prepares the worktree, runs the agent turn after turn, and holds
//! the gate. All that it knows is in its [`Record`], so it may be killed at any moment.

mod answers;
mod catch_up;
mod checking;
mod claim;
mod content;
pub mod desk;
mod ending;
pub mod evidence;
mod gate;
mod inspect;
mod judge;
mod mail;
pub mod origin;
mod prepare;
mod prompt;
mod proving;
mod restore;
mod review;
mod rules;
pub mod selection;
mod setback;
mod stashed;
mod takeover;
mod turn;

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::time::Instant;

pub use ending::end_idle_task;
pub use prepare::foreign_branch;
pub use rules::outgrows_scope;

use crate::error::describe;
use crate::plan::{Slug, Task};
use crate::state::{
    Budget, Event, Letter, Mission, Phase, Project, Record, Recorder, Snapshot, State,
};
use crate::text;
use crate::workspace::{Site, Workspace};

/// How often a supervisor looks at its clock, its inbox and the coordinator, unless it is woken.
const TICK: Duration = Duration::from_secs(1);

/// Works on the task for as long as there is work. `watcher` sees each event.
/// It returns at once if the task has a supervisor already.
pub async fn supervise(
    project: &Project,
    slug: &Slug,
    watcher: impl Fn(&Event) + 'static,
) -> Result<()> {
    let files = &project.files;
    let Some(lock) = files.task_lock(slug.as_str()).try_take()? else {
        return Ok(());
    };
    let site = Site::new(project, slug.as_str(), watcher)?;
    let supervisor = Supervisor {
        project,
        slug,
        record: files.record(slug).read_or_default()?.into(),
        recorder: &site.recorder,
        site: &site,
        resumed: Notify::new(),
        woken: Notify::new(),
    };
    let result = supervisor.run().await;
    drop(lock);
    project.rouse_coordinator()?;
    result
}

struct Supervisor<'a> {
    project: &'a Project,
    slug: &'a Slug,
    record: RefCell<Record>,
    site: &'a Site,
    recorder: &'a Recorder,
    resumed: Notify,
    /// Follows each tick and each ring of the bell.
    woken: Notify,
}

impl Supervisor<'_> {
    async fn run(&self) -> Result<()> {
        if !self.begin()? {
            return Ok(());
        }
        // Dropping the side that has not finished ends its agent or check.
        let ending = tokio::select! {
            biased;
            ending = self.watch() => ending,
            ending = self.work_unless_taken_over() => ending,
        };
        let ending = match ending {
            // The coordinator starts it again once there is room.
            Err(error)
                if self.project.free_disk()? < self.project.mission()?.config.limits.free_disk =>
            {
                return Err(error);
            }
            // So it does with the environment of a new launch.
            Ok(Phase::Paused(_)) => return Ok(()),
            ending => ending.unwrap_or_else(|error| Phase::Failed(describe(&error))),
        };
        self.end(ending).await
    }

    /// Takes up the task, if there is anything to do.
    fn begin(&self) -> Result<bool> {
        let snapshot = Snapshot::read(self.project)?;
        let mission = &snapshot.mission;
        let (Some(status), Some(&round)) =
            (snapshot.task(self.slug), mission.rounds.get(self.slug))
        else {
            return Ok(false);
        };
        let is_repair = |letter: &Letter| matches!(letter, Letter::Repair { .. });
        let has_work = !mission.stopped
            && match status.state {
                State::Done => status.stale.is_some(),
                State::Conflict => status.mail.iter().any(is_repair),
                state => !state.is_dead_end() && state != State::Merged,
            };
        let task = self.task(mission)?;
        self.update(|record| {
            record.starts += 1;
            if !has_work {
                return;
            }
            if record.round < round {
                (record.round, record.budget) = (round, Budget::default());
                record.rate_limits.clear();
                record.answered.clear();
            }
            let is_message = |letter: &Letter| matches!(letter, Letter::Message(_));
            if !record.phase.is_under_way() && status.mail.iter().any(is_message) {
                record.budget = Budget::default();
            }
            record.agent = mission.agents_for(task).next().map(Into::into);
            (record.phase, record.pause) = (Phase::Preparing, None);
        })?;
        Ok(has_work)
    }

    async fn work(&self) -> Result<Phase> {
        if let Some(ending) = self.prepare().await? {
            return Ok(ending);
        }
        self.set_phase(Phase::Working)?;
        if let Some(ending) = self.judge_again().await? {
            return Ok(ending);
        }
        let ending = loop {
            if let Some(ending) = self.limit_reached()? {
                break ending;
            }
            self.wait_while_paused().await?;
            if let Some(ending) = self.turn().await? {
                break ending;
            }
        };
        self.held_if_unanswered(ending).await
    }

    /// Keeps the clock, reads the inbox and looks after the coordinator, until one ends the task.
    async fn watch(&self) -> Result<Phase> {
        let mut bell = self.project.files.inbox(self.slug).bell.listen();
        let mut last = Instant::now();
        loop {
            if let Some(ending) = self.read_mail()? {
                return Ok(ending);
            }
            bell.wait(TICK).await;
            self.woken.notify_one();
            // This clock stands still while the machine sleeps.
            let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
            let mission = self.project.mission()?;
            if mission.stopped {
                return Ok(Phase::Stopped(Mission::STOP_REASON.into()));
            }
            if let Record {
                phase: paused @ Phase::Paused(_),
                round,
                ..
            } = &*self.record.borrow()
                && mission.rounds.get(self.slug) > Some(round)
            {
                return Ok(paused.clone());
            }
            let limit = mission.config.limits.task_time;
            if !self.recorder.is_waiting() {
                let mut record = self.record.borrow_mut();
                record.worked += passed;
                record.budget.worked += passed;
                if record.budget.worked >= limit {
                    let limit = text::duration(limit);
                    return Ok(Phase::Failed(format!(
                        "not done after {limit} of work (limits.task_time)"
                    )));
                }
            }
            self.note_base(&mission)?;
            self.keep_coordinator_alive()?;
        }
    }

    /// The agent may merge the base at any time, and the user may then scrub a commit from it and
    /// from the reflog. That commit must not pass for the task's own.
    fn note_base(&self, mission: &Mission) -> Result<()> {
        let tip = self.project.repo.tip(&mission.base).unwrap_or(None);
        match tip.filter(|tip| !self.record.borrow().forks.contains(tip)) {
            Some(tip) => self.update(|record| record.forks.push(tip)),
            None => Ok(()),
        }
    }

    fn keep_coordinator_alive(&self) -> Result<()> {
        match self.project.files.coordinator_lock().holder()? {
            Some(_) => Ok(()),
            None => self.project.rouse_coordinator(),
        }
    }

    /// Changes the record, on disk too.
    fn update<R>(&self, change: impl FnOnce(&mut Record) -> R) -> Result<R> {
        let mut record = self.record.borrow_mut();
        let result = change(&mut record);
        self.project.files.record(self.slug).write(&record)?;
        Ok(result)
    }

    fn set_phase(&self, phase: Phase) -> Result<()> {
        self.update(|record| record.phase = phase)?;
        self.project.files.coordinator_bell().ring();
        Ok(())
    }

    /// With the mission as last launched, so that an edit to the plan reaches a running worker.
    fn workspace(&self) -> Result<Workspace<'_>> {
        Workspace::new(self.project, self.site)
    }

    fn task<'m>(&self, mission: &'m Mission) -> Result<&'m Task> {
        mission
            .plan
            .task(self.slug)
            .context("the task is no longer in the plan")
    }
}
