//! The step of the gate that runs `setup` and the checks in the task's own worktree.

use anyhow::Result;

use super::Supervisor;
use crate::git::Oid;
use crate::process::Ran;
use crate::workspace::{SetAside, Workspace};

impl Supervisor<'_> {
    /// The refusal, if `setup` or a check fails.
    pub(super) async fn run_checks(
        &self,
        workspace: &Workspace<'_>,
        commit: &Oid,
        aside: &SetAside,
    ) -> Result<Option<String>> {
        if let Some(failure) = workspace.set_up_if_due().await? {
            return Ok(Some(format!("setup {}", failure.failure())));
        }
        let mission = &workspace.mission;
        let checks = [&mission.config.check, &self.task(mission)?.check];
        let mut commands: Vec<_> = checks.into_iter().filter_map(Option::as_deref).collect();
        commands.dedup();
        let limit = workspace.check_time()?;
        let mut checked = workspace.check(&commands, limit, true).await?;
        if checked.failure.is_some() {
            // The agent may have deleted a copied file, or the user may have corrected one.
            let has_copied = workspace.copies()?.copy_to(workspace.path())?;
            if workspace.put_back(aside)? || has_copied {
                workspace.rewind()?;
                checked = workspace.check(&commands, limit, false).await?;
            }
        }
        if checked.failure.is_none() {
            workspace.remember(commit, &checked)?;
        }
        let mut record = self.record.borrow_mut();
        record.flaky |= checked.flaky;
        record.budget.check_timeouts = match &checked.failure {
            Some(Ran { code: None, .. }) => record.budget.check_timeouts + 1,
            _ => 0,
        };
        Ok(checked
            .failure
            .map(|ran| format!("the check {}", ran.failure())))
    }
}
