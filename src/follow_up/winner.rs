//! Makes the work of a competing attempt its task's own. From there on the task is like any other:
//! it is staged, repaired and landed under its own name.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::attempt::{Order, account_of, foreign_branch};
use crate::error::Problem;
use crate::git::{Oid, RefEdit, branch_ref};
use crate::model::{DeadEnd, EventKind, Phase, Record};
use crate::plan::Slug;
use crate::state::{Choice, Project, Snapshot, State, TaskStatus};
use crate::text;
use crate::worktree::Worktree;

/// How long the user waits for a follow-up or a supervisor that may be about to exit.
const PATIENCE: Duration = Duration::from_secs(3);

/// Ends the competition that `seen` shows. Without a `choice`, no attempt has passed. The caller
/// holds the follow-up lock.
pub(super) fn settle(project: &Project, seen: &TaskStatus, choice: Option<Choice>) -> Result<()> {
    let _lock = project.files.task_lock(seen.slug.as_str()).take()?;
    let snapshot = Snapshot::read(project)?;
    // The user may have stopped the task, or sent an attempt back to work.
    let is_as_seen = |now: &&TaskStatus| {
        let mut pairs = now.attempts.iter().zip(&seen.attempts);
        now.attempts.len() == seen.attempts.len()
            && now.record == seen.record
            && pairs
                .all(|(now, was)| (now.state, &now.record.phase) == (was.state, &was.record.phase))
    };
    match (snapshot.task(&seen.slug).filter(is_as_seen), choice) {
        (None, _) => Ok(()),
        (Some(task), Some(choice)) => adopt(project, &snapshot, task, choice),
        (Some(task), None) => fail(project, &snapshot, task),
    }
}

/// Puts the attempt that the user has named in the place of its task's present work.
pub fn take_instead(project: &Project, attempt: &Slug) -> Result<()> {
    let (files, slug) = (&project.files, attempt.task());
    let busy = |what: String| Problem::refused(what).hint("swarm wait, or: swarm stop");
    let follow_up = files.follow_up_lock().take_within(PATIENCE)?;
    let _follow_up = follow_up.ok_or_else(|| busy("the swarm is testing or planning".into()))?;
    let lock = files.task_lock(slug.as_str()).take_within(PATIENCE)?;
    let _lock = lock.ok_or_else(|| busy(format!("{slug} is at work")))?;
    let snapshot = Snapshot::read(project)?;
    let task = snapshot.task(&slug).context("the plan has just changed")?;
    if task.state == State::Merged {
        let problem = Problem::refused(format!("{slug} is merged already"));
        return Err(problem.hint("take that back first: swarm undo").into());
    }
    refuse_if_outdated(project, &snapshot, task, attempt)?;
    let earlier = snapshot.follow_ups.choices.get(&slug);
    let earlier = earlier.filter(|it| it.winner != *attempt).map(|it| {
        format!(
            " {} had chosen {}: {}",
            it.by,
            it.winner,
            text::head(&it.reasons, 2000)
        )
    });
    let choice = Choice {
        winner: attempt.clone(),
        by: "you".into(),
        reasons: format!("You named it.{}", earlier.unwrap_or_default()),
    };
    adopt(project, &snapshot, task, choice)?;
    files.coordinator_pipe().wake();
    Ok(())
}

/// A verdict speaks only for the task as it was. The task's worker hears of each change to its
/// spec by a message, and an attempt that has lost does not.
fn refuse_if_outdated(
    project: &Project,
    snapshot: &Snapshot,
    task: &TaskStatus,
    attempt: &Slug,
) -> Result<()> {
    let record = snapshot.task(attempt).map(|it| &it.record);
    let Some((record, verdict)) = record.zip(record.and_then(Record::verdict)) else {
        return Ok(());
    };
    let slug = &task.slug;
    let winner = snapshot.follow_ups.choices.get(slug);
    let winner = winner.and_then(|it| snapshot.task(&it.winner));
    let is_known = |text| {
        record.messages.contains(text) || winner.is_some_and(|it| it.record.messages.contains(text))
    };
    let has_news = !task.record.messages.iter().all(is_known)
        || (task.orders.iter()).any(|order| matches!(order, Order::Message(_)));
    let (branch, claimed) = (
        snapshot.branch(project, attempt)?,
        project.claimed_by(attempt)?,
    );
    let cause = match branch.inspect(&verdict.commit, &claimed, &snapshot.ledger.byproducts)? {
        Err(refusal) => format!("{attempt} no longer passes the gate: {refusal}"),
        Ok(_) if has_news => format!("you have changed {slug} since {attempt} passed the gate"),
        Ok(_) => return Ok(()),
    };
    let fix = format!(
        "swarm send {slug} \"Take the approach on {}\"",
        project.files.name().branch(attempt)
    );
    Err(Problem::refused(cause).hint(fix).into())
}

/// The write of the record decides. All before it can be done again, and a branch that is missing
/// after it is made when it is needed.
fn adopt(project: &Project, snapshot: &Snapshot, task: &TaskStatus, choice: Choice) -> Result<()> {
    let (files, slug, branch) = (
        &project.files,
        &task.slug,
        project.files.name().branch(&task.slug),
    );
    let winner = snapshot
        .task(&choice.winner)
        .filter(|it| it.state == State::Done);
    let done = winner.and_then(|it| Some((&it.record, it.record.verdict()?)));
    let (won, verdict) = done.ok_or_else(|| {
        Problem::refused(format!("{} has not passed the gate", choice.winner)).hint("swarm status")
    })?;
    let resources = project.resources(slug.as_str(), |_| {})?;
    let worktree = Worktree::new(project, &resources)?;
    let own = &task.record;
    let tip = project.repo.tip(&branch)?;
    if tip.is_some() && !own.owns_branch {
        return Err(foreign_branch(&branch).into());
    }
    save_earlier_work(&worktree, &branch, tip.as_ref())?;

    let evidence = files.evidence(&choice.winner).read_or_default()?;
    files.evidence(slug).write(&evidence)?;
    let claims_lock = files.claims_lock().take()?;
    files.claims().update(|claims| {
        let claimed = claims.get(&choice.winner).cloned();
        claims.insert(slug.clone(), claimed.unwrap_or_default());
    })?;
    drop(claims_lock);
    let news = format!("{}. {}", choice.winner, choice.reasons);
    (files.follow_ups()).update(|it| it.choices.insert(slug.clone(), choice))?;
    files.record(slug).write(&Record {
        // What the attempt has used stays on its own record, or it would count twice.
        usage: own.usage,
        starts: own.starts + 1,
        disk_bytes: own.disk_bytes,
        dead_ends: own.dead_ends.clone(),
        round: snapshot
            .mission
            .rounds
            .get(slug)
            .copied()
            .unwrap_or(won.round),
        passed: [own.passed.clone(), vec![verdict.commit.clone()]].concat(),
        // A conversation belongs to the folder that it was held in.
        conversations: Default::default(),
        rate_limits: Default::default(),
        owns_branch: true,
        ..won.clone()
    })?;
    resources.recorder.note(EventKind::Chosen, news);
    match worktree.exists()? {
        true => worktree.move_branch(&verdict.commit),
        false => {
            let edit = RefEdit::Set(&branch_ref(&branch), &verdict.commit);
            worktree.shared_git().edit_refs("take an attempt", &[edit])
        }
    }
}

fn save_earlier_work(worktree: &Worktree, branch: &str, tip: Option<&Oid>) -> Result<()> {
    let Some(tip) = tip else {
        return worktree.unlock_branch(branch);
    };
    worktree.take_over(branch)?;
    let git = worktree.shared_git();
    git.refuse_if_checked_out(&[(branch.into(), worktree.path().into())])?;
    if worktree.exists()? && (!worktree.own_changes()?.is_empty() || worktree.git.head()? != *tip) {
        let cause = format!(
            "the worktree of {} holds work that its branch lacks",
            worktree.name
        );
        let fix = format!(
            "commit or remove that in {}",
            text::quote_path(worktree.path())
        );
        return Err(Problem::refused(cause).hint(fix).into());
    }
    worktree.keep_reflogs(branch)?;
    worktree.keep(tip).map(drop)
}

/// The attempts' dead ends become one of the task's, so that it can be rescued like any other.
fn fail(project: &Project, snapshot: &Snapshot, task: &TaskStatus) -> Result<()> {
    let (slug, attempts) = (&task.slug, &task.attempts);
    let recorder = project.recorder(slug.as_str(), |_| {})?;
    // What one attempt needs of the user, another would need too.
    let is_asking = |it: &&TaskStatus| it.state == State::Blocked && !it.record.is_at_a_dead_end;
    let asking = attempts.iter().find(is_asking);
    let is_blocked = asking.is_some() || !attempts.iter().any(|it| it.state == State::Failed);
    let share = 6000 / attempts.len().max(1);
    let endings = attempts.iter().map(|it| {
        let dead_end = it
            .record
            .dead_ends
            .last()
            .filter(|_| it.record.is_at_a_dead_end);
        let ending = dead_end.map(account_of).or(it.reason.clone());
        let ending = text::ends(ending.as_deref().unwrap_or_default(), share).into_owned();
        format!("\nOn {}: {ending}", project.files.name().branch(&it.slug))
    });
    let ended = attempts.iter().filter(|it| it.state != State::Stopped);
    let first =
        (asking.into_iter().chain(ended)).find_map(|it| it.reason.as_deref()?.lines().next());
    let reason = recorder.clean(&format!(
        "none of its {} attempts passed: {}{}",
        attempts.len(),
        text::one_line(first.unwrap_or_default(), 200),
        endings.collect::<String>()
    ));
    let mut record = task.record.clone();
    record.round = snapshot
        .mission
        .rounds
        .get(slug)
        .copied()
        .unwrap_or_default();
    record.starts += 1;
    record.is_at_a_dead_end =
        asking.is_none() && attempts.iter().any(|it| it.record.is_at_a_dead_end);
    record
        .dead_ends
        .extend(record.is_at_a_dead_end.then(|| DeadEnd {
            round: record.round,
            worker: "The competing attempts".into(),
            turns: attempts.iter().map(|it| it.record.budget.turns).sum(),
            reason: reason.clone(),
            said: String::new(),
            is_blocked,
        }));
    // Each attempt has had the same messages, and a fresh attempt needs them too.
    record.messages = attempts
        .first()
        .map(|it| it.record.messages.clone())
        .unwrap_or_default();
    record.messages_read = record.messages.len();
    let (kind, phase) = match is_blocked {
        true => (EventKind::Blocked, Phase::Blocked(reason.clone())),
        false => (EventKind::Failed, Phase::Failed(reason.clone())),
    };
    record.phase = phase;
    project.files.record(slug).write(&record)?;
    recorder.note(kind, reason);
    Ok(())
}
