//! Runs a check on a tree that is not the task's, away from the worker's files and caches.

use anyhow::Result;

use crate::git::Oid;
use crate::process::Ran;
use crate::state::EventKind;
use crate::store::Lock;
use crate::workspace::{Caches, CheckRun, Site, Workspace, proof_pool};

/// It takes a worktree of the pool at the first run that is not known already.
pub struct Experiments<'a> {
    task: &'a Workspace<'a>,
    worktree: Option<(Site, Lock)>,
}

impl<'a> Experiments<'a> {
    pub fn new(task: &'a Workspace<'a>) -> Self {
        Self {
            task,
            worktree: None,
        }
    }

    pub fn known(&self, commit: &Oid, command: &str) -> Result<Option<CheckRun>> {
        self.task.known_run(commit, command)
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
            None => self.run_afresh(what, commit, command).await,
        }
    }

    pub async fn run_afresh(
        &mut self,
        what: &str,
        commit: &Oid,
        command: &str,
    ) -> Result<Result<CheckRun, Ran>> {
        let workspace = match self.set_up(what, commit).await? {
            Ok(workspace) => workspace,
            Err(failure) => return Ok(Err(failure)),
        };
        let checked = workspace
            .check(&[command], workspace.check_time()?, false)
            .await?;
        Ok(Ok(workspace
            .remember(commit, &checked)?
            .pop()
            .unwrap_or_default()))
    }

    pub async fn set_up(&mut self, what: &str, commit: &Oid) -> Result<Result<Workspace<'_>, Ran>> {
        let task = self.task;
        let (site, _) = match &mut self.worktree {
            Some(taken) => taken,
            none => none.insert(proof_pool::take(task).await?),
        };
        task.recorder.note(EventKind::Checking, what);
        let workspace = Workspace::new(task.project, site)?.reporting_to(task.recorder);
        workspace.reset_to(commit, Caches::Keep)?;
        Ok(match workspace.set_up(task.copies()?).await? {
            Some(failure) => Err(failure),
            None => Ok(workspace),
        })
    }

    /// Ends the services that `setup` started. The worktree stays, warm for the next task.
    pub async fn finish(self) -> Result<()> {
        match &self.worktree {
            Some((site, _)) => Workspace::new(self.task.project, site)?.tear_down().await,
            None => Ok(()),
        }
    }
}
