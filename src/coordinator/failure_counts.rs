//! Counts what keeps failing, and ends it with its reason.
//!
//! The counts are on disk, since a coordinator that dies or gives up is started again at once.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::QueueJob;
use crate::attempt::Order;
use crate::error::describe;
use crate::merge::{forge_request, landing_request, staging_request};
use crate::model::{EventKind, QUEUE};
use crate::state::{BaseCheck, Files, Project, QueueFailure, Snapshot};
use crate::store::JsonFile;

/// How often the queue is given the very same job.
const JOB_STARTS: u32 = 8;

/// How many ticks in a row may fail, a second apart.
const FAILED_TICKS: u32 = 1800;

pub struct FailureCounts {
    file: JsonFile<Counts>,
    counts: Counts,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Counts {
    /// A new launch starts afresh.
    launch: u32,
    #[serde(rename = "failed_rounds")]
    failed_ticks: u32,
    /// The queue's last job. One that has done its work is not due again.
    job: String,
    job_starts: u32,
    job_error: Option<String>,
}

impl FailureCounts {
    pub fn read(files: &Files) -> Self {
        let file = JsonFile::new(files.failure_counts());
        let counts = file.read_or_default().unwrap_or_default();
        Self { file, counts }
    }

    fn change(&mut self, launch: u32, change: impl FnOnce(&mut Counts)) {
        if self.counts.launch != launch {
            self.counts = Counts {
                launch,
                ..Counts::default()
            };
        }
        change(&mut self.counts);
        // A full disk may be the very failure. The counts in memory then have to do.
        let _ = self.file.write(&self.counts);
    }

    /// Counts a tick that failed.
    pub fn may_fail_again(&mut self, launch: u32) -> bool {
        self.change(launch, |counts| counts.failed_ticks += 1);
        self.counts.failed_ticks < FAILED_TICKS
    }

    pub fn end_failed_ticks(&mut self) {
        if self.counts.failed_ticks > 0 {
            self.change(self.counts.launch, |counts| counts.failed_ticks = 0);
        }
    }

    pub fn note_failed_job(&mut self, error: &anyhow::Error) {
        let error = Some(describe(error));
        self.change(self.counts.launch, |counts| counts.job_error = error);
    }

    /// Counts a start of `job` before it is made, since the job may kill this process. If it has
    /// had all its starts, this records why it is given up, so that it is no longer due.
    pub fn may_start(
        &mut self,
        project: &Project,
        snapshot: &Snapshot,
        job: QueueJob,
    ) -> Result<bool> {
        let launch = snapshot.mission.launch;
        let request = match job {
            QueueJob::CheckBase => Some(launch.to_string()),
            QueueJob::Stage => staging_request(snapshot),
            QueueJob::Land => landing_request(snapshot).map(|request| request.name),
            QueueJob::TendPulls => forge_request(snapshot).map(|(name, _)| name),
        };
        let request = request.unwrap_or_default();
        let name = format!("{job:?} {request}");
        self.change(launch, |counts| {
            if counts.job != name {
                (counts.job, counts.job_starts, counts.job_error) = (name, 0, None);
            }
            counts.job_starts += 1;
        });
        if self.counts.job_starts <= JOB_STARTS {
            return Ok(true);
        }
        // If the lock cannot even be opened, nobody holds it.
        let lock = project.files.queue_lock().try_take();
        if matches!(lock, Ok(None)) {
            return Ok(false);
        }
        let log = project.files.background_log();
        let cause = self.counts.job_error.clone().unwrap_or_else(|| {
            let log = log.display();
            format!("the coordinator dies while it runs, perhaps for lack of memory; see {log}")
        });
        let reason = format!("the merge queue failed {JOB_STARTS} times in a row: {cause}");
        let reason = announce(project, &reason);
        project.files.ledger().update(|ledger| {
            if job == QueueJob::CheckBase {
                let failure = Some(format!("{reason}\nfix that, then: swarm launch"));
                ledger.base_check = Some(BaseCheck { launch, failure });
                ledger.plan_is_at_fault = false;
                return;
            }
            if let Some((_, request)) =
                forge_request(snapshot).filter(|_| job == QueueJob::TendPulls)
            {
                let pulls = &mut ledger.pulls;
                (pulls.request, pulls.next_look, pulls.trouble) = (request, None, Some(reason));
                return;
            }
            if job == QueueJob::Land {
                ledger.landed = Some(request.clone());
            }
            ledger.trouble = Some(QueueFailure { request, reason });
        })?;
        self.change(launch, |counts| counts.job.clear());
        project.files.coordinator_pipe().wake();
        Ok(false)
    }
}

/// Has every supervisor stop, since each would start another coordinator.
pub fn end_swarm(project: &Project, error: &anyhow::Error) -> Result<()> {
    let (files, mission) = (&project.files, project.mission()?);
    let reason = format!("the coordinator cannot go on: {}", describe(error));
    let (reason, round) = (announce(project, &reason), mission.launch);
    for slug in mission.rounds.keys() {
        if files.task_lock(slug.as_str()).holder()?.is_some() {
            let reason = reason.clone();
            files.inbox(slug).post(&Order::Stop { reason, round })?;
        }
    }
    // A command that holds this lock may be starting the swarm again.
    if let Some(_lock) = files.command_lock().try_take()? {
        project.remove_transient()?;
    }
    if let Some(_lock) = files.queue_lock().try_take()? {
        let request = String::new();
        let trouble = Some(QueueFailure { request, reason });
        files.ledger().update(|ledger| ledger.trouble = trouble)?;
    }
    Ok(())
}

/// Puts `reason` in the queue's log, and returns it without secrets.
pub(super) fn announce(project: &Project, reason: &str) -> String {
    let Ok(recorder) = project.recorder(QUEUE, |_| {}) else {
        return "the merge queue keeps failing".into();
    };
    let reason = recorder.clean(reason);
    recorder.note(EventKind::Failed, &reason);
    reason
}
