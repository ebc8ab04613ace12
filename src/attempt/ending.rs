//! How an attempt ends: its processes go, its work is saved, and the reason is recorded.

use anyhow::{Result, bail};

use super::{Assignment, Attempt};
use crate::model::{DeadEnd, EventKind, Phase, Record};
use crate::prompt::reply::FOR_THE_USER;
use crate::secrets::is_secret_variable;
use crate::worktree::{Worktree, disk_usage};

impl Attempt<'_> {
    pub(super) async fn end(&self, ending: Phase) -> Result<Phase> {
        let worktree = self.worktree()?;
        let is_stuck = self.machine.borrow().limit_reached().as_ref() == Some(&ending);
        if matches!(ending, Phase::Failed(_) | Phase::Stopped(_)) {
            // A message that was sent before this ending waits in the record for the next launch.
            // Left undelivered, it would start the task again.
            self.take_orders()?;
        }
        let mut record = self.record().clone();
        let is_dead_end = match &ending {
            Phase::Blocked(why) => !self.needs_the_user(why),
            ending => is_stuck && matches!(ending, Phase::Failed(_)),
        };
        conclude(&worktree, &self.branch(), &mut record, ending)?;
        if is_dead_end {
            self.note_dead_end(&mut record);
        }
        self.checkpoint(&record)?;
        worktree.tear_down().await?;
        record.disk_bytes = disk_usage(worktree.path());
        self.checkpoint(&record)?;
        Ok(record.phase)
    }

    /// Whether a worker is blocked on what no plan can supply: it says so, or names a secret that
    /// is not set.
    fn needs_the_user(&self, reason: &str) -> bool {
        let declared = self.assignment().revision.declared_secrets();
        let is_missing = |name: &str| {
            // In a complaint about the scope, a name such as `CACHE_KEY` is one from the code.
            let is_secret = declared.iter().any(|it| it == name)
                || is_secret_variable(name) && !reason.contains("scope");
            is_secret && self.repository.env.get(name).is_none_or(str::is_empty)
        };
        let mut words = reason.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        reason.contains(FOR_THE_USER) || words.any(is_missing)
    }

    fn note_dead_end(&self, record: &mut Record) {
        let (Phase::Failed(reason) | Phase::Blocked(reason)) = &record.phase else {
            return;
        };
        let Assignment { revision, task, .. } = &*self.assignment();
        record.dead_ends.push(DeadEnd {
            round: record.round,
            worker: revision.describe_worker(task, record.agent_name()),
            turns: record.budget.turns,
            is_blocked: matches!(record.phase, Phase::Blocked(_)),
            reason: reason.clone(),
            said: self.evidence.borrow().account.summary.clone(),
        });
        record.is_at_a_dead_end = true;
    }
}

/// Puts `ending` in `record`, and saves the work unless it has a verdict.
pub fn conclude(
    worktree: &Worktree,
    branch: &str,
    record: &mut Record,
    mut ending: Phase,
) -> Result<()> {
    let recorder = worktree.recorder;
    if let Phase::Done(verdict) = &ending {
        record.passed.push(verdict.commit.clone());
        record.forks.push(verdict.fork.clone());
        record.forks.dedup();
        (record.repair, record.fence_hint) = (None, None);
    } else if record.owns_branch {
        // The worktree is saved again before it is removed, so a failure here loses nothing.
        match (worktree.take_over(branch)).and_then(|()| worktree.save_turn()) {
            Ok(saved) => record.saved = saved.or(record.saved.take()),
            Err(error) => recorder.note(
                EventKind::Notice,
                format!("cannot save the worktree: {error:#}"),
            ),
        }
    }
    if let (Phase::Failed(why) | Phase::Blocked(why), Some(hint)) =
        (&mut ending, &record.fence_hint)
    {
        why.extend(["\n", hint]);
    }
    let (kind, text) = match &mut ending {
        Phase::Done(verdict) => (
            EventKind::Done,
            &mut format!("at {}: {}", verdict.commit.short(), verdict.stat),
        ),
        Phase::Blocked(why) => (EventKind::Blocked, why),
        Phase::Failed(why) => (EventKind::Failed, why),
        Phase::Stopped(why) => (EventKind::Stopped, why),
        phase => bail!("{phase:?} is no ending"),
    };
    *text = recorder.clean(text);
    recorder.note(kind, text);
    (record.phase, record.is_at_a_dead_end) = (ending, false);
    Ok(())
}
