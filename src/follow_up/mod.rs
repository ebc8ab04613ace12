//! What a mission does between its tasks' attempts, with nobody there: it chooses among competing
//! attempts, plans a stuck task anew, and runs rounds of QA.
//!
//! The coordinator starts this process for one [`FollowUp`]. Each ends with one write of its
//! outcome, and until then can be killed and started again.

mod advisor;
mod choose;
mod edit_plan;
mod new_plan;
mod replan;
mod test;
mod winner;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

pub use new_plan::{NewPlan, StuckTask};
pub use winner::take_instead;

use crate::attempt::Order;
use crate::error::describe;
use crate::model::{EventKind, FOLLOW_UP, Recorder};
use crate::runner;
use crate::state::{Files, FollowUp, FollowUps, Project, Snapshot};

/// How often it looks for a stop, for the deadline and for the coordinator.
const TICK: Duration = Duration::from_millis(250);

/// Carries out the follow-up that the coordinator has noted, if nobody else does.
pub async fn run(files: &Files) -> Result<()> {
    let Some(project) = Project::of_launch(files)? else {
        return Ok(());
    };
    // The coordinator holds the lock for a moment each time that it starts one.
    let Some(lock) = (project.files.follow_up_lock()).take_within(Duration::from_secs(1))? else {
        return Ok(());
    };
    let snapshot = Snapshot::read(&project)?;
    let Some(started) = snapshot.follow_ups.current.clone() else {
        return Ok(());
    };
    let run = Run {
        recorder: project.recorder(FOLLOW_UP, |_| {})?,
        project: &project,
        snapshot,
    };
    let result = match &started.follow_up {
        FollowUp::Choose(slug) => run.choose(slug).await,
        FollowUp::Replan(slug) => run.replan(slug).await,
        FollowUp::EditPlan => run.edit_plan().await,
        FollowUp::Qa => run.test().await,
    };
    if let Err(error) = &result {
        let text = run.recorder.clean(&describe(error));
        run.recorder.note(EventKind::Notice, &text);
        // The disk may be what has failed.
        let _ = project.files.follow_ups().update(|follow_ups| {
            let current = follow_ups.current.iter_mut();
            current.for_each(|it| it.last_error = Some(text.clone()));
        });
    }
    drop(lock);
    runner::wake_coordinator(&project)?;
    result
}

struct Run<'a> {
    project: &'a Project,
    /// The mission as it was when this run began.
    snapshot: Snapshot,
    recorder: Recorder,
}

/// Why a run does not go on.
enum Interruption {
    /// By the user. The next launch finds the follow-up due again, if it still is.
    Stopped,
    /// The mission's time is up. It holds the reason.
    Late(String),
}

impl Run<'_> {
    /// Stores the outcome, which ends the follow-up.
    fn finish(&self, change: impl FnOnce(&mut FollowUps)) -> Result<()> {
        self.project.files.follow_ups().update(|follow_ups| {
            follow_ups.current = None;
            change(follow_ups);
        })
    }

    /// Dropping `work` ends the agent that it waits for.
    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<Result<T, Interruption>> {
        tokio::select! {
            biased;
            interruption = self.interruption() => interruption.map(Err),
            done = work => Ok(Ok(done)),
        }
    }

    /// Whether the user has stopped the task that this run is for, or has sent it back to work.
    fn is_overtaken(&self) -> Result<bool> {
        let current = self.snapshot.follow_ups.current.as_ref();
        let Some(FollowUp::Choose(slug) | FollowUp::Replan(slug)) = current.map(|it| &it.follow_up)
        else {
            return Ok(false);
        };
        let (files, before) = (&self.project.files, self.snapshot.task(slug));
        let (orders, record) = (
            files.inbox(slug).read()?,
            files.record(slug).read_or_default()?,
        );
        Ok(orders.iter().any(|(_, it)| matches!(it, Order::Message(_)))
            || before.is_some_and(|before| before.record.phase != record.phase))
    }

    /// Meanwhile it starts a coordinator again if that dies, since no supervisor may be left to.
    async fn interruption(&self) -> Result<Interruption> {
        let project = self.project;
        loop {
            let mission = project.mission()?;
            if mission.stopped {
                return Ok(Interruption::Stopped);
            }
            if self.is_overtaken()? {
                self.finish(|_| {})?;
                return Ok(Interruption::Stopped);
            }
            if mission.deadline.is_some_and(|it| it <= Timestamp::now())
                && let Some(reason) = Snapshot::read(project)?.overrun()
            {
                return Ok(Interruption::Late(reason));
            }
            if project.files.coordinator_lock().holder()?.is_none() {
                runner::wake_coordinator(project)?;
            }
            tokio::time::sleep(TICK).await;
        }
    }
}
