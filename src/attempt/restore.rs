//! Gives a task its branch and its worktree, or gives them back after an accident.

use anyhow::Result;

use super::{Attempt, Input, foreign_branch};
use crate::git::{RefEdit, branch_ref};
use crate::worktree::Worktree;

impl Attempt<'_> {
    /// Makes the branch and the worktree, whichever is missing. It resets neither, unless git
    /// has lost the branch's commit.
    pub(super) fn restore_worktree(&self, worktree: &Worktree) -> Result<()> {
        let (repository, branch) = (self.repository, self.branch());
        let git = worktree.shared_git();
        let (owns_branch, last_saved) = {
            let record = self.record();
            (record.owns_branch, record.saved.clone())
        };
        if owns_branch && !matches!(repository.repo.tip(&branch), Ok(None)) {
            worktree.reconnect(&branch)?;
        }
        let last_saved = last_saved.filter(|saved| repository.repo.has_object(&saved.commit));
        let tip = repository.repo.tip(&branch)?;
        if tip.is_some() && !owns_branch {
            return Err(foreign_branch(&branch).into());
        }
        let commit = match tip.clone() {
            Some(tip) => tip,
            None => {
                let base = repository.base_tip(&worktree.revision.base)?;
                self.apply(Input::BranchStarted(base.clone()))?;
                let start = last_saved.as_ref().map_or(base, |saved| saved.head.clone());
                git.edit_refs(
                    "start a task",
                    &[RefEdit::Create(&branch_ref(&branch), &start)],
                )?;
                start
            }
        };
        if worktree.exists()? {
            // A worktree that has lost its link needs the branch in order to get it back.
            return tip.map_or_else(|| worktree.reconnect(&branch), |_| Ok(()));
        }
        if tip.is_some() {
            git.refuse_if_checked_out(&[(branch.clone(), worktree.path().into())])?;
        }
        worktree.create(Some(&branch), &commit)?;
        if let Some(saved) = last_saved.filter(|saved| saved.head == commit) {
            worktree.restore(&saved)?;
        }
        Ok(())
    }
}
