//! Ends workers and all that they started. Branches and worktrees stay.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::attempt::Order;
use crate::merge::Queue;
use crate::model::{Phase, QA, QUEUE};
use crate::plan::Slug;
use crate::runner;
use crate::site::{Reach, Site, remove_abandoned};
use crate::state::{Mission, Project, Snapshot, State};
use crate::store::{Lock, LockFile};
use crate::supervisor::end_idle_task;
use crate::worktree::{Host, proof_pool};

/// How long a process gets to end its jobs and itself.
const GRACE: Duration = Duration::from_secs(15);

/// Stops the tasks in `only`, or the whole swarm if that is empty. Returns those that were at work
/// or waiting to be. The caller holds the command lock.
pub async fn stop(project: &Project, only: &[Slug], _held: &Lock) -> Result<Vec<Slug>> {
    let files = &project.files;
    if only.is_empty() {
        // From here on no supervisor starts, and none starts a coordinator.
        files.mission().write(&Mission {
            stopped: true,
            ..(*project.mission()?).clone()
        })?;
        files.coordinator_pipe().wake();
        seize(&files.coordinator_lock())?;
        let _lock = seize(&files.follow_up_lock())?;
        // A stop is no failure of the follow-up that it cuts short.
        if files.follow_ups().path().exists() {
            files.follow_ups().update(|it| it.current = None)?;
        }
    } else {
        // First, since the end of these tasks may be all that the landing waits for.
        let mut mission = (*project.mission()?).clone();
        mission.left_out.extend(only.iter().cloned());
        files.mission().write(&mission)?;
    }
    let snapshot = Snapshot::read(project)?;
    let chosen = || {
        let is_named = |slug: &Slug| only.contains(slug) || only.contains(&slug.task());
        let all = snapshot.statuses();
        all.filter(move |task| only.is_empty() || is_named(&task.slug))
    };
    for task in chosen().filter(|task| task.pid.is_some()) {
        let round = snapshot.mission.launch;
        files.inbox(&task.slug).post(&Order::Stop {
            reason: Mission::STOP_REASON.into(),
            round,
        })?;
    }

    let mut stopped = Vec::new();
    for task in chosen().filter(|task| snapshot.mission.rounds.contains_key(&task.slug)) {
        let lock = seize(&files.task_lock(task.slug.as_str()))?;
        let record = files.record(&task.slug).read_or_default()?;
        // A follow-up may have ended the wait meanwhile, and a worker may just have begun one.
        let has_awaited = task.awaits.is_some() && record.verdict().is_none();
        let would_be_rescued = record.is_at_a_dead_end && snapshot.mission.config.rescue;
        let was_waiting = match has_awaited || would_be_rescued {
            true => !task.state.is_dead_end(),
            false => {
                task.awaits.is_none()
                    && task.pid.is_none()
                    && matches!(task.state, State::Pending | State::Paused)
            }
        };
        // Left alone, the coordinator would send it back to work.
        let awaits_repair =
            !only.is_empty() && (task.state == State::Conflict || task.stale.is_some());
        let is_unfinished = record.phase.is_under_way()
            || record.phase == Phase::New
            || was_waiting
            || awaits_repair;
        let was_cut_short = task.record.phase.is_under_way() && record.verdict().is_none();
        if (is_unfinished || was_cut_short) && !task.state.is_dead_end() {
            stopped.push(task.slug.clone());
        }
        end_idle_task(
            project,
            &task.slug,
            &lock,
            is_unfinished.then(|| Phase::Stopped(Mission::STOP_REASON.into())),
        )
        .await?;
    }

    proof_pool::release_idle(project).await?;
    if only.is_empty() {
        release_queue(project).await?;
        release_qa(project).await?;
        release_former_tasks(project).await?;
        project.remove_transient()?;
        end_session(project)?;
    } else {
        files.coordinator_pipe().wake();
    }
    Ok(stopped)
}

pub fn end_session(project: &Project) -> Result<()> {
    runner::tmux(project).map_or(Ok(()), |tmux| tmux.end_session())
}

/// Takes the lock, from a holder that does not let go if need be. The lock itself names that
/// process, so its id cannot have passed to another.
fn seize(file: &LockFile) -> Result<Lock> {
    if let Some(lock) = file.take_within(GRACE)? {
        return Ok(lock);
    }
    if let Some(holder) = file
        .holder()?
        .and_then(|id| Pid::from_raw(id.try_into().ok()?))
    {
        // It may have exited this very moment.
        let _ = kill_process(holder, Signal::KILL);
    }
    file.take_within(GRACE)?
        .with_context(|| format!("cannot end the process that holds {}", file.0.display()))
}

/// Runs `teardown` for each worktree whose holder died before it could, and removes such sites.
pub(super) async fn tear_down_leftovers(project: &Project) -> Result<()> {
    let mission = project.mission()?;
    let is_due = |name: &str| {
        mission.config.teardown.is_some() || Site::file(&project.folders, name).path().exists()
    };
    for slug in mission.rounds.keys().filter(|it| is_due(it.as_str())) {
        if let Some(lock) = project.files.task_lock(slug.as_str()).try_take()? {
            end_idle_task(project, slug, &lock, None).await?;
        }
    }
    release_former_tasks(project).await?;
    if !is_due(QUEUE) && mission.config.runner.is_none() {
        return Ok(());
    }
    proof_pool::release_idle(project).await?;
    release_qa(project).await?;
    release_queue(project).await
}

/// Ends the queue's processes and services, unless a `swarm merge` is using them.
async fn release_queue(project: &Project) -> Result<()> {
    if project.files.queue_lock().holder()?.is_some() {
        return Ok(());
    }
    let resources = project.resources(QUEUE, |_| {})?;
    Queue::open(project, &resources)?.release().await
}

/// Removes the site of a round of QA that was killed.
async fn release_qa(project: &Project) -> Result<()> {
    if Site::file(&project.folders, QA).path().exists()
        && let Some(_lock) = project.files.task_lock(QA).try_take()?
    {
        // One that is out of reach ends by itself.
        let _ = Reach::new(project, project.revision()?, QA)
            .remove()
            .await?;
    }
    Ok(())
}

/// Removes the sites that were out of reach when their tasks were dropped, or moved to other sites.
async fn release_former_tasks(project: &Project) -> Result<()> {
    let mission = project.mission()?;
    for (name, site) in Site::all(&project.folders)? {
        if name
            .parse()
            .is_ok_and(|slug| !mission.rounds.contains_key(&slug))
            && let Some(_lock) = project.files.task_lock(&name).try_take()?
        {
            site.put_off_removal(&project.folders)?;
            Site::file(&project.folders, &name).remove()?;
        }
    }
    remove_abandoned(project).await
}
