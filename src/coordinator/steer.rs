//! How a person steps in without breaking the swarm: a message, or a turn at the controls.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::launch::pin_binaries;
use super::preflight::{Remarks, check_machine, remark_on_secrets};
use crate::attempt::Order;
use crate::error::Problem;
use crate::model::Phase;
use crate::plan::Slug;
use crate::process::Env;
use crate::runner;
use crate::state::{Mission, Project, Snapshot, State, is_undecided};
use crate::store::Lock;

/// Above anything that a person types. It is sent again with every turn.
const LONGEST_MESSAGE: usize = 40_000;

const HANDOVER_TIME: Duration = Duration::from_secs(60);

/// What becomes of a message. It is on disk in every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    /// The task is at work, or waits to be.
    Queued,
    /// The task had ended, and goes back to work.
    Woke,
    /// The task cannot start until the user launches it again.
    AtNextLaunch,
}

/// If that starts the swarm again, it does so with the sender's environment, and `say` hears
/// what a launch would say of that.
pub fn send(
    project: &Project,
    slug: &Slug,
    text: &str,
    say: impl FnOnce(&Remarks),
) -> Result<Sent> {
    if text.trim().is_empty() || text.len() > LONGEST_MESSAGE {
        let problem = Problem::invalid(format!(
            "a message holds between 1 and {LONGEST_MESSAGE} bytes"
        ));
        return Err(problem
            .hint(format!(
                "put longer text in .swarm/specs/{slug}.md, then: swarm launch"
            ))
            .into());
    }
    let files = &project.files;
    let _lock = files.command_lock().take()?;
    let snapshot = Snapshot::read(project)?;
    let state = snapshot
        .task(slug)
        .map(|task| task.state)
        .filter(|&state| state != State::Merged);
    let merged = || {
        Problem::refused(format!("{slug} is merged"))
            .hint("add a task to .swarm/plan.yaml, or: swarm undo")
    };
    let state = state.ok_or_else(merged)?;
    let readers = readers(project, &snapshot, slug)?;
    let mut remarks = Remarks::default();
    if snapshot.is_running() {
        pass_on_variables(project, &snapshot, slug, text, &mut remarks)?;
    }
    for reader in &readers {
        files.inbox(reader).post(&Order::Message(text.into()))?;
    }

    let mission = &snapshot.mission;
    let needs = snapshot.task(slug).into_iter().flat_map(|task| &task.needs);
    let mut needs = needs.filter_map(|need| snapshot.task(need));
    if !mission.rounds.contains_key(slug)
        || needs.any(|need| need.state.is_dead_end())
        || snapshot.overrun().is_some()
        || snapshot
            .base_check()
            .is_some_and(|check| check.failure.is_some())
    {
        return Ok(Sent::AtNextLaunch);
    }
    if !snapshot.is_running() {
        let tasks = Vec::from_iter(mission.plan.task(slug));
        check_machine(project, mission, &tasks, &mut remarks)
            .context("the message is kept, but the task cannot start")?;
        remark_on_secrets(project, mission, &mut remarks);
        let mut mission = Mission {
            stopped: false,
            // That was asked of the run that has ended.
            merge_at_end: false,
            opens_pulls: None,
            is_awaited: false,
            ..Mission::clone(mission)
        };
        mission.layout.exe = pin_binaries(project, false)?;
        files.env().write(&project.env)?;
        files.mission().write(&mission)?;
    }
    say(&remarks);
    runner::ensure_coordinator(project)?;
    let had_ended = state.is_dead_end() || state == State::Done;
    Ok(if had_ended { Sent::Woke } else { Sent::Queued })
}

/// While a task's attempts compete, a message to the task is for each of them, and a message to any
/// of them opens the competition again.
fn readers(project: &Project, snapshot: &Snapshot, slug: &Slug) -> Result<Vec<Slug>> {
    let name = slug.task();
    let undecided = snapshot.worker(&name);
    let undecided = undecided.filter(|(task, status)| is_undecided(task, &status.record));
    let lock = project.files.task_lock(name.as_str());
    if let Some((task, _)) = undecided
        && let Some(_lock) = lock.take_within(Duration::from_secs(2))?
    {
        let file = project.files.record(&name);
        let mut record = file.read_or_default()?;
        if is_undecided(task, &record) {
            (record.round, record.is_at_a_dead_end) = (0, false);
            file.write(&record)?;
            let attempts = task.attempts.iter().map(|it| it.slug.clone());
            return Ok(attempts.filter(|it| *slug == name || it == slug).collect());
        }
    }
    if slug.is_attempt() {
        let problem = Problem::refused(format!("the attempts at {name} compete no longer"));
        return Err(problem
            .hint(format!("swarm send {name} \"your message\""))
            .into());
    }
    Ok(vec![name])
}

/// A running swarm has the environment of its launch. A task that has ended may have done so for
/// want of a variable, which the sender has set since. Only one under `secrets` is meant for all workers.
fn pass_on_variables(
    project: &Project,
    snapshot: &Snapshot,
    slug: &Slug,
    message: &str,
    remarks: &mut Remarks,
) -> Result<()> {
    let ended = snapshot.task(slug).filter(|task| task.state.is_dead_end());
    let (Some(task), Some(mut env)) = (ended, project.files.env().read()?) else {
        return Ok(());
    };
    let reason = task.reason.as_deref().unwrap_or_default();
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let words = reason.split(is_gap).chain(message.split(is_gap));
    let declared = snapshot.mission.declared_secrets();
    let names = declared.iter().map(String::as_str);
    for name in BTreeSet::from_iter(names.chain(words.filter(|word| word.len() > 1))) {
        let of = |env: &Env| env.get(name).filter(|it| !it.is_empty()).map(String::from);
        match (of(&env), of(&project.env)) {
            (None, Some(value)) if declared.iter().any(|it| it == name) => {
                env.set(name, value);
                (remarks.notes).push(format!("the swarm now has your {name}"));
            }
            (old, new @ Some(_)) if old != new => remarks.warnings.push(format!(
                "the running swarm does not have your {name}. If {slug} ends again for want of \
                 it: swarm launch {slug}"
            )),
            _ => {}
        }
    }
    match remarks.notes.is_empty() {
        true => Ok(()),
        false => project.files.env().write(&env),
    }
}

/// Returns once no agent works in the task's worktree. None will until the lock is dropped.
pub fn take_over(project: &Project, slug: &Slug) -> Result<Lock> {
    let files = &project.files;
    let taken = || Problem::refused(format!("{slug} is taken over already, in another terminal"));
    let lock = files.takeover_lock(slug).try_take()?.ok_or_else(taken)?;
    files.inbox(slug).wake_pipe.wake();
    let started = Instant::now();
    loop {
        let is_alive = files.task_lock(slug.as_str()).holder()?.is_some();
        let phase = files.record(slug).read_or_default()?.phase;
        if !is_alive || phase == Phase::TakenOver || !phase.is_under_way() {
            return Ok(lock);
        }
        anyhow::ensure!(
            started.elapsed() < HANDOVER_TIME,
            "the supervisor of {slug} does not step aside"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}
