//! Gives a task its branch and its worktree, or gives them back after an accident.

use anyhow::Result;

use super::{Supervisor, foreign_branch};
use crate::git::{RefEdit, branch_ref};
use crate::workspace::Workspace;

impl Supervisor<'_> {
    /// Makes the branch and the worktree, whichever is missing. It never resets either.
    pub(super) fn restore_worktree(&self, workspace: &Workspace) -> Result<()> {
        let (project, branch) = (self.project, self.slug.branch());
        let git = workspace.shared_git();
        let tip = project.repo.tip(&branch)?;
        let (owns_branch, last_saved) = {
            let record = self.record.borrow();
            (record.owns_branch, record.saved.clone())
        };
        if tip.is_some() && !owns_branch {
            return Err(foreign_branch(&branch).into());
        }
        let commit = match tip.clone() {
            Some(tip) => tip,
            None => {
                let base = project.base_tip(&workspace.mission.base)?;
                self.update(|record| {
                    record.owns_branch = true;
                    record.forks.push(base.clone());
                })?;
                let start = last_saved.as_ref().map_or(base, |saved| saved.head.clone());
                git.edit_refs(
                    "start a task",
                    &[RefEdit::Create(&branch_ref(&branch), &start)],
                )?;
                start
            }
        };
        if workspace.exists()? {
            return workspace.reconnect(&branch);
        }
        if tip.is_some() {
            git.refuse_if_checked_out(&[(branch.clone(), workspace.path().into())])?;
        }
        workspace.create(Some(&branch), &commit)?;
        if let Some(saved) =
            last_saved.filter(|saved| saved.head == commit && saved.commit != commit)
        {
            workspace.git.restore(&saved)?;
        }
        Ok(())
    }
}
