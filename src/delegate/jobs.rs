//! The jobs of one repository, a folder each.
//!
//! A job's own process is the only one that writes its record, and holds its lock until it ends.
//! So any number can run at once, and one that was killed is seen to be dead.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::context::personal_state;
use super::{Ending, Job, JobKind, JobRequest, Status};
use crate::error::Problem;
use crate::model::Event;
use crate::process::Env;
use crate::state::Files;
use crate::store::{JsonFile, LockFile, Log, digest, make_private_dir, optional, write_atomically};

/// How many jobs are remembered, and how many more may gather before the oldest are removed.
const KEPT: usize = 100;
const SLACK: usize = 20;

const LOG_BYTES: u64 = 4_000_000;
const CANCEL_TIME: Duration = Duration::from_secs(60);
pub(super) const POLL: Duration = Duration::from_millis(50);

pub struct Jobs(PathBuf);

/// The files of one job.
pub(super) struct JobFolder(pub PathBuf);

impl JobFolder {
    pub fn record(&self) -> JsonFile<Job> {
        JsonFile::new(self.0.join("job.json"))
    }

    /// A background job's request. It is there until the job's process has read it.
    pub fn request(&self) -> JsonFile<JobRequest> {
        JsonFile::new(self.0.join("order.json"))
    }

    pub fn lock(&self) -> LockFile {
        LockFile(self.0.join("lock"))
    }

    pub fn log(&self) -> Log<Event> {
        Log::new(self.0.join("events.jsonl"), LOG_BYTES)
    }

    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub fn refusals(&self) -> PathBuf {
        self.0.join("refusals.jsonl")
    }

    fn ask_to_stop(&self, why: &str) -> Result<()> {
        write_atomically(&self.0.join("cancel"), why.as_bytes())
    }

    pub fn reason_to_stop(&self) -> Option<String> {
        fs_err::read_to_string(self.0.join("cancel")).ok()
    }

    /// `None` until the job's process has begun.
    fn read(&self) -> Result<Option<Job>> {
        // The lock is read before the record, since a job writes its ending before it lets go.
        let was_there = self.record().path().exists();
        let is_alive = self.lock().holder()?.is_some();
        let mut job = self.record().read()?.filter(|_| was_there);
        if let Some(job) = job.as_mut().filter(|_| !is_alive) {
            job.ending.get_or_insert_with(|| Ending {
                status: Status::Died,
                reason: Some("the job's process was killed".into()),
                ..Ending::default()
            });
        }
        Ok(job)
    }
}

impl Jobs {
    pub fn within(files: &Files) -> Self {
        Self(files.root().join("jobs"))
    }

    pub(super) fn folder(&self, id: &str) -> JobFolder {
        JobFolder(self.0.join(id))
    }

    /// Makes the folder of a new job, and returns its id.
    pub(super) fn create(&self) -> Result<String> {
        make_private_dir(&self.0)?;
        if self.ids()?.len() > KEPT + SLACK {
            let old = self.list()?.into_iter().skip(KEPT);
            for job in old.filter(|job| job.ending.is_some()) {
                // Another new job may be removing it too.
                let _ = fs_err::remove_dir_all(self.folder(&job.id).0);
            }
        }
        loop {
            let id = format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
            match fs_err::create_dir(self.0.join(&id)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => return Ok(made.map(|()| id)?),
            }
        }
    }

    pub fn ids(&self) -> Result<Vec<String>> {
        let entries = optional(fs_err::read_dir(&self.0))?.into_iter().flatten();
        entries
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
            .collect()
    }

    pub fn get(&self, id: &str) -> Result<Option<Job>> {
        self.folder(id).read()
    }

    /// Newest first. A record that cannot be read does not hide the others.
    pub fn list(&self) -> Result<Vec<Job>> {
        let ids = self.ids()?;
        let mut jobs: Vec<_> = ids.iter().flat_map(|id| self.get(id)).flatten().collect();
        jobs.sort_by_key(|job| std::cmp::Reverse(job.started));
        Ok(jobs)
    }

    /// The job whose id starts with `start`, or else the newest one.
    pub fn find(&self, start: Option<&str>) -> Result<Job> {
        let Some(start) = start else {
            let none =
                || Problem::refused("there are no jobs here").hint("swarm delegate \"task\"");
            return Ok(self.list()?.into_iter().next().ok_or_else(none)?);
        };
        let mut ids = self.ids()?;
        ids.retain(|id| id.starts_with(start));
        let cause = match ids.as_slice() {
            [_, _, ..] => format!("{start:?} is the start of more than one job's id"),
            [id] if let Some(job) = self.get(id)? => return Ok(job),
            _ => format!("there is no job {start:?}"),
        };
        Err(Problem::invalid(cause).hint("swarm jobs").into())
    }

    /// The newest job of a session, which `id` names itself or through one of its jobs.
    pub fn last_in_session(&self, id: &str) -> Result<Option<Job>> {
        let jobs = self.list()?;
        let named = jobs.iter().find(|job| job.id == id);
        let session = named.and_then(|job| job.session.as_deref()).unwrap_or(id);
        let is_in_it = |job: &&Job| job.session.as_deref() == Some(session);
        Ok(jobs.iter().find(is_in_it).or(named).cloned())
    }

    /// Whether a writing job has had `session` in its worktree.
    pub fn has_written_in(&self, session: &str) -> Result<bool> {
        let is_in_it = |job: &Job| job.session.as_deref() == Some(session);
        Ok((self.list()?.iter()).any(|job| job.kind == JobKind::Write && is_in_it(job)))
    }

    /// The newest job in `dir` that can go on, and if possible one that `parent` started.
    pub fn to_continue(
        &self,
        dir: &Path,
        agent: Option<&str>,
        parent: Option<String>,
    ) -> Result<Job> {
        let fitting = self.list()?.into_iter().filter(|job| {
            job.dir == dir
                && job.session.is_some()
                && job.kind != JobKind::Review
                && agent.is_none_or(|agent| agent == job.agent)
        });
        // Another Claude Code session may be delegating in the same folder.
        let job = fitting.min_by_key(|job| parent.is_some() && job.parent != parent);
        let none =
            || Problem::invalid("there is no job to continue in this folder").hint("swarm jobs");
        Ok(job.ok_or_else(none)?)
    }

    pub fn log(&self, id: &str) -> Log<Event> {
        self.folder(id).log()
    }

    /// The job once it has ended, or as it is after `limit`.
    pub fn wait(&self, mut job: Job, limit: Duration) -> Result<Job> {
        let started = Instant::now();
        while job.ending.is_none() && started.elapsed() < limit {
            std::thread::sleep(POLL);
            job = self.get(&job.id)?.unwrap_or(job);
        }
        Ok(job)
    }

    /// Returns the job once it has ended.
    pub fn cancel(&self, job: Job) -> Result<Job> {
        self.folder(&job.id).ask_to_stop("the job was cancelled")?;
        let job = self.wait(job, CANCEL_TIME)?;
        ensure!(
            job.ending.is_some(),
            "job {} does not answer; it will stop as soon as it runs again",
            job.id
        );
        Ok(job)
    }
}

/// Holds a link to each running job of a Claude Code session, whatever its repository.
fn session_folder(env: &Env, session: &str) -> Result<PathBuf> {
    Ok(personal_state(env)?.join("sessions").join(digest(session)?))
}

/// Ties a job to the Claude Code session that asked for it, until it is dropped.
pub(super) struct SessionLink(PathBuf);

impl SessionLink {
    pub fn new(env: &Env, session: &str, id: &str, job: &Path) -> Result<Self> {
        let folder = session_folder(env, session)?;
        make_private_dir(&folder)?;
        fs_err::os::unix::fs::symlink(job, folder.join(id))?;
        Ok(Self(folder.join(id)))
    }
}

impl Drop for SessionLink {
    fn drop(&mut self) {
        let _ = fs_err::remove_file(&self.0);
    }
}

/// Tells the jobs of a Claude Code session to stop, and does not wait for them.
pub fn cancel_jobs_of(env: &Env, session: &str) -> Result<()> {
    let folder = session_folder(env, session)?;
    for link in optional(fs_err::read_dir(&folder))?.into_iter().flatten() {
        if let Ok(job) = fs_err::canonicalize(link?.path()) {
            JobFolder(job).ask_to_stop("the Claude Code session that started the job has ended")?;
        }
    }
    Ok(optional(fs_err::remove_dir_all(folder)).map(drop)?)
}
