//! Runs a check on a tree that is not the task's, away from the worker's files and caches.

use anyhow::Result;

use crate::git::Oid;
use crate::model::{EventKind, Flake, Symptom, Verdict};
use crate::process::Ran;
use crate::results::Results;
use crate::store::Lock;
use crate::worktree::{
    Caches, CheckKind, CheckRun, Checked, GateFailures, Resources, Worktree, proof_pool, up_to,
};

/// The runs for one task. The first run whose result is not stored takes a worktree of the pool.
pub struct Experiments<'a> {
    task: &'a Worktree<'a>,
    worktree: Option<(Resources, Lock)>,
}

impl<'a> Experiments<'a> {
    pub fn new(task: &'a Worktree<'a>) -> Self {
        Self {
            task,
            worktree: None,
        }
    }

    pub fn known(&self, commit: &Oid, command: &str) -> Result<Option<CheckRun>> {
        self.task.known_run(commit, command)
    }

    /// Empty if `command` has not run on that tree.
    pub fn results(&self, commit: &Oid, command: &str) -> Result<Results> {
        Ok(self.known(commit, command)?.unwrap_or_default().results)
    }

    /// `what` says which tree it is. The inner error is a `setup` that failed.
    pub async fn run(
        &mut self,
        what: &str,
        commit: &Oid,
        command: &str,
    ) -> Result<Result<CheckRun, Ran>> {
        match self.known(commit, command)? {
            Some(run) => Ok(Ok(run)),
            None => self.run_as(CheckKind::First, what, commit, command).await,
        }
    }

    /// Runs `command` alone, whatever is known of it.
    pub async fn run_afresh(
        &mut self,
        what: &str,
        commit: &Oid,
        command: &str,
    ) -> Result<Result<CheckRun, Ran>> {
        self.run_as(CheckKind::Retry, what, commit, command).await
    }

    async fn run_as(
        &mut self,
        kind: CheckKind,
        what: &str,
        commit: &Oid,
        command: &str,
    ) -> Result<Result<CheckRun, Ran>> {
        let worktree = match self.set_up(what, commit, Caches::Keep).await? {
            Ok(worktree) => worktree,
            Err(failure) => return Ok(Err(failure)),
        };
        let limit = worktree.check_time()?;
        let checked = worktree.check(&[command], limit, kind).await?;
        // A run that was killed speaks neither for the task nor against it.
        if checked.was_killed && kind == CheckKind::First {
            return Box::pin(self.run_afresh(what, commit, command)).await;
        }
        let run = worktree.remember(commit, &checked)?.pop();
        Ok(Ok(run.unwrap_or_default()))
    }

    /// The `crossed` tree has just passed after the failure `seen`. This holds the task, unless
    /// that failure was chance or the base has it too.
    pub async fn weigh_flake(
        &mut self,
        verdict: &Verdict,
        crossed: &Oid,
        seen: Symptom,
    ) -> Result<()> {
        let task = self.task;
        let again = async || {
            self.repeat("the same tree once more", crossed, &[&seen.command])
                .await
        };
        if task.is_known_flake(&seen, &[])?
            || task.stays_green(&[], again).await?
            || self.base_has_flake(&verdict.fork, &seen).await?
        {
            return Ok(());
        }
        let flake = Flake {
            commit: verdict.commit.clone(),
            symptom: seen,
        };
        GateFailures::file(&task.repository.folders, task.name).update(|it| it.flake = Some(flake))
    }

    pub async fn base_has_flake(&mut self, base: &Oid, seen: &Symptom) -> Result<bool> {
        let (task, what) = (self.task, "whether the base is flaky without this task");
        let commands = task.revision.config.general_checks();
        let run = async || self.repeat(what, base, up_to(&commands, seen)).await;
        task.base_has_flake(seen, run).await
    }

    /// Runs the checks without the files and caches that an earlier run may have left.
    async fn repeat(&mut self, what: &str, commit: &Oid, commands: &[&str]) -> Result<Checked> {
        match self.set_up(what, commit, Caches::Sound).await? {
            Ok(worktree) => {
                (worktree.check(commands, worktree.check_time()?, CheckKind::Retry)).await
            }
            Err(failure) => Ok(Checked::of_failed_setup(failure)),
        }
    }

    pub async fn set_up(
        &mut self,
        what: &str,
        commit: &Oid,
        caches: Caches,
    ) -> Result<Result<Worktree<'_>, Ran>> {
        let task = self.task;
        let (resources, _) = match &mut self.worktree {
            Some(taken) => taken,
            none => none.insert(proof_pool::take(task).await?),
        };
        task.recorder.note(EventKind::Checking, what);
        let worktree = Worktree::new(task.host, resources)?.reporting_to(task.recorder);
        worktree.reset_to(commit, caches)?;
        Ok(match worktree.set_up(task.copies()?).await? {
            Some(failure) => Err(failure),
            None => Ok(worktree),
        })
    }

    /// Ends the services that `setup` started. The worktree stays, warm for the next task.
    pub async fn finish(self) -> Result<()> {
        match &self.worktree {
            Some((resources, _)) => Worktree::new(self.task.host, resources)?.tear_down().await,
            None => Ok(()),
        }
    }
}
