//! Gives a task its branch and its worktree, or gives them back after an accident.

use anyhow::Result;

use super::{Supervisor, foreign_branch};
use crate::git::{RefEdit, branch_ref};
use crate::workspace::Workspace;

impl Supervisor<'_> {
    /// Makes the branch and the worktree, whichever is missing. It resets neither, unless git
    /// has lost the branch's commit.
    pub(super) fn restore_worktree(&self, workspace: &Workspace) -> Result<()> {
        let (project, branch) = (self.project, self.slug.branch());
        let git = workspace.shared_git();
        let (owns_branch, last_saved) = {
            let record = self.record.borrow();
            (record.owns_branch, record.saved.clone())
        };
        if owns_branch && !matches!(project.repo.tip(&branch), Ok(None)) {
            workspace.reconnect(&branch)?;
        }
        let last_saved = last_saved.filter(|saved| project.repo.has_object(&saved.commit));
        let tip = project.repo.tip(&branch)?;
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
            // A worktree that has lost its link needs the branch in order to get it back.
            return tip.map_or_else(|| workspace.reconnect(&branch), |_| Ok(()));
        }
        if tip.is_some() {
            git.refuse_if_checked_out(&[(branch.clone(), workspace.path().into())])?;
        }
        workspace.create(Some(&branch), &commit)?;
        if let Some(saved) = last_saved.filter(|saved| saved.head == commit) {
            workspace.restore(&saved)?;
        }
        Ok(())
    }
}
