//! One process for the repository. It starts tasks, holds the limits that span workers and runs
//! the merge queue. [`Governor`] decides; this loop only reads the disk and acts.

mod failure_counts;
mod follow_up;
mod gaps;
mod governor;
pub mod launch;
pub mod neighbours;
mod notify;
pub mod preflight;
mod probes;
mod renewal;
pub mod steer;
pub mod stop;

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result};

pub use governor::{Action, Governor, Outlook, QueueJob};

use crate::merge::{Describe, Queue};
use crate::model::QUEUE;
use crate::plan::Slug;
use crate::process::{self, Launcher, RunningJob, Stdin, platform};
use crate::runner;
use crate::runner::SUPERVISE;
use crate::state::{Files, KnownFacts, Mission, Project, Snapshot};
use crate::store::Lock;
use crate::supervisor;
use crate::worktree::room_for_workers;
use failure_counts::FailureCounts;
use notify::Notifier;
use renewal::Renewal;

/// Runs until nothing is left to do, or returns at once if there is a coordinator already.
/// `complain` hears of errors that it gets over.
pub async fn coordinate(
    files: &Files,
    complain: fn(&anyhow::Error),
    describe: Describe,
) -> Result<()> {
    let Some(lock) = files.coordinator_lock().try_take()? else {
        return Ok(());
    };
    let mut wake_pipe = files.coordinator_pipe().listen();
    let Some(project) = Project::of_launch(files)? else {
        return Ok(());
    };
    let _awake = keep_awake(&project);
    let mut coordinator = Coordinator {
        failure_counts: FailureCounts::read(files),
        launch: project.mission()?.launch,
        notifier: Notifier::new(&project, complain)?,
        governor: Governor::default(),
        renewal: Renewal::default(),
        queue: None,
        follow_up: None,
        project,
        complain,
        describe,
    };
    let mut has_complained = false;
    loop {
        let wait = match coordinator.tick().await {
            Ok(AfterTick::Wait(time)) => {
                has_complained = false;
                coordinator.failure_counts.end_failed_ticks();
                time
            }
            Ok(AfterTick::Exit(command_lock)) => {
                coordinator.failure_counts.end_failed_ticks();
                // In this order, so that the next command finds no coordinator and starts one.
                drop(lock);
                drop(command_lock);
                return Ok(());
            }
            Err(error) if !files.mission().path().exists() => return Err(error),
            Err(error) => {
                if !coordinator
                    .failure_counts
                    .may_fail_again(coordinator.launch)
                {
                    let ended = failure_counts::end_swarm(&coordinator.project, &error);
                    ended.unwrap_or_else(|error| complain(&error));
                    return Err(error);
                }
                if !std::mem::replace(&mut has_complained, true) {
                    complain(&error);
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        files.launch_pipe().wake();
        wake_pipe.wait(wait).await;
    }
}

struct Coordinator {
    project: Project,
    /// The launch whose environment `project` has.
    launch: u32,
    governor: Governor,
    /// Hears how the queue's current job went.
    queue: Option<Receiver<Result<()>>>,
    /// Hears of the end of the last follow-up's process.
    follow_up: Option<Receiver<()>>,
    failure_counts: FailureCounts,
    notifier: Notifier,
    renewal: Renewal,
    complain: fn(&anyhow::Error),
    describe: Describe,
}

enum AfterTick {
    Wait(Duration),
    Exit(Option<Lock>),
}

impl Coordinator {
    async fn tick(&mut self) -> Result<AfterTick> {
        let mission = self.project.mission()?;
        if mission.stopped {
            return Ok(AfterTick::Exit(None));
        }
        if mission.launch != self.launch {
            self.project =
                Project::of_launch(&self.project.files)?.context("the launch is gone")?;
            self.launch = mission.launch;
        }
        // Before the snapshot, which then holds all that a finished job has written.
        let outlook = Outlook {
            queue_busy: self.is_queue_busy()?,
            follow_up_busy: self.follow_up.as_ref().map(Receiver::try_recv)
                == Some(Err(TryRecvError::Empty)),
            free_disk: self.project.free_disk(&mission.layout)?,
            room: room(&self.project, &mission),
            elsewhere: neighbours::workers(&self.project),
        };
        let snapshot = Snapshot::read(&self.project)?;
        let (actions, wait) = self.governor.decide(&snapshot, &outlook);
        self.notifier.tell_of_failures(&self.project, &snapshot)?;
        self.renewal.tend(&self.project, &snapshot)?;
        let files = &self.project.files;
        let mut starts = Vec::new();
        for action in actions {
            match action {
                Action::Start(slug) => starts.push(slug),
                Action::Post(slug, order) => files.inbox(&slug).post(&order)?,
                Action::End(slug, ending) => {
                    if let Some(lock) = files.task_lock(slug.as_str()).try_take()? {
                        supervisor::end_idle_task(&self.project, &slug, &lock, Some(ending))
                            .await?;
                    }
                    files.coordinator_pipe().wake();
                }
                Action::Hold(Some(reason)) => files.hold().write(&reason)?,
                Action::Hold(None) => files.hold().remove()?,
                Action::Queue(job) => {
                    if self
                        .failure_counts
                        .may_start(&self.project, &snapshot, job)?
                    {
                        self.queue = Some(start_queue(&self.project, job, self.describe)?);
                    }
                }
                Action::FollowUp(due) => {
                    self.follow_up = follow_up::start(&self.project, &snapshot, due).await?;
                }
                Action::Finish => return self.finish(&snapshot).await,
            }
        }
        for batch in starts.chunks(runner::STARTS_AT_ONCE) {
            self.start(batch)?;
        }
        Ok(AfterTick::Wait(wait))
    }

    fn is_queue_busy(&mut self) -> Result<bool> {
        match self.queue.as_ref().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => Ok(true),
            ended => {
                self.queue = None;
                let ended = ended.transpose().context("the merge queue crashed");
                let ended = ended.and_then(Option::transpose);
                if let Err(error) = &ended {
                    self.failure_counts.note_failed_job(error);
                }
                ended.map(|_| false)
            }
        }
    }

    fn start(&self, slugs: &[Slug]) -> Result<()> {
        let project = &self.project;
        let mut workers = Vec::new();
        for slug in slugs.iter().map(Slug::as_str) {
            workers.push((
                slug,
                runner::background_command(project, &[SUPERVISE, slug])?,
            ));
        }
        if let Some(tmux) = runner::tmux(project) {
            let folder = project.git.dir().file_name().unwrap_or_default();
            let dashboard = runner::dashboard_command(project)?;
            match tmux.start(
                &workers,
                &dashboard,
                (project.files.name(), &folder.to_string_lossy()),
            ) {
                Ok(()) => return Ok(()),
                // The work matters more than the pane. Of two supervisors, the second exits.
                Err(error) => (self.complain)(&error),
            }
        }
        let log = project.files.background_log();
        let mut commands = workers.iter().map(|(_, argv)| argv);
        commands.try_for_each(|argv| process::start_detached(argv, &project.env, &log))
    }

    async fn finish(&mut self, snapshot: &Snapshot) -> Result<AfterTick> {
        let project = &self.project;
        stop::tear_down_leftovers(project).await?;
        self.notifier.tell_of_the_end(project, snapshot).await?;
        // Commands bring their news under this lock, so none can slip in between a look and the exit.
        let Some(command_lock) = project.files.command_lock().try_take()? else {
            return Ok(AfterTick::Wait(Duration::from_millis(50)));
        };
        let outlook = Outlook {
            queue_busy: false,
            follow_up_busy: false,
            free_disk: project.free_disk(&snapshot.mission.layout)?,
            room: room(project, &snapshot.mission),
            elsewhere: neighbours::workers(project),
        };
        let (actions, _) = self
            .governor
            .clone()
            .decide(&Snapshot::read(project)?, &outlook);
        if !actions.contains(&Action::Finish) {
            return Ok(AfterTick::Wait(Duration::ZERO));
        }
        project.remove_transient()?;
        Ok(AfterTick::Exit(Some(command_lock)))
    }
}

/// A cluster schedules its own work, and each host has its number of places.
fn room(project: &Project, mission: &Mission) -> usize {
    match mission.config.runner {
        Some(_) => usize::MAX,
        None => room_for_workers(&project.folders),
    }
}

/// On a thread of its own: a check may take an hour, and workers must be looked after meanwhile.
fn start_queue(
    project: &Project,
    job: QueueJob,
    describe: Describe,
) -> Result<Receiver<Result<()>>> {
    let (files, known) = (project.files.clone(), project.known_facts.clone());
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let _ = sender.send(process::block_on(run_queue(&files, known, job, describe)));
        files.coordinator_pipe().wake();
    })?;
    Ok(receiver)
}

async fn run_queue(
    files: &Files,
    known: KnownFacts,
    job: QueueJob,
    describe: Describe,
) -> Result<()> {
    let mut project = Project::of_launch(files)?.context("the launch is gone")?;
    project.known_facts = known;
    let resources = project.resources(QUEUE, |_| {})?;
    let mut queue = Queue::take(&project, &resources)?;
    match job {
        QueueJob::CheckBase => {
            queue
                .check_base(probes::for_the_stored_launch(&project))
                .await
        }
        QueueJob::Stage => {
            // The next look at the pull requests reports a failure, and staging need not wait for it.
            let _ = queue.learn_of_merges(describe);
            queue.stage().await
        }
        QueueJob::Land => queue.land_unasked().await,
        QueueJob::TendPulls => queue.tend_pulls(describe).await,
    }
}

/// Runs what is none of a worker's business, unfenced, in the user's checkout.
fn own_launcher(project: &Project) -> Launcher {
    Launcher {
        keeper: project.exe.clone(),
        owner: project.owner("_coordinator"),
        dir: project.git.dir().into(),
        env: project.env.clone(),
        fence: None,
    }
}

/// The machine stays awake until `cat` sees the end of its input.
fn keep_awake(project: &Project) -> Option<(RunningJob, Stdin)> {
    project
        .env
        .which(platform::KEEP_AWAKE.first()?, project.git.dir())?;
    own_launcher(project)
        .start(&[platform::KEEP_AWAKE, &["cat"]].concat())
        .ok()
}
