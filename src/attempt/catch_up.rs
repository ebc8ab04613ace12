//! Brings into a task's branch what it has to build on: the latest work of its needs, or, for a
//! repair, `swarm/staging`.
//!
//! A plain merge would keep what has left the base or the mission since. It would also conflict
//! over others' work, which the queue commits anew each time. So what is merged is a commit with
//! the new files, whose parent is the old origin of the task's changes.

use anyhow::Result;

use super::{Answer, Attempt, Input, Request};
use crate::gate::{Origin, unfinished_git_work};
use crate::model::{BuiltOn, EventKind};
use crate::text;
use crate::worktree::Worktree;

impl Attempt<'_> {
    /// Work that is not committed stays where it is. Its verdict then shows what it lacks.
    pub(super) async fn catch_up(&self, worktree: &Worktree<'_>) -> Result<()> {
        let is_repair = self.record().repair.is_some();
        if self.assignment().task.needs.is_empty() && !is_repair {
            return Ok(());
        }
        let (repo, git) = (&self.repository.repo, &worktree.git);
        let head = git.head()?;
        let Origin { from, needs, .. } = self.origin(&head).await?;
        let request = Request::Foundation {
            from: from.clone(),
            needs,
        };
        let Answer::Foundation(Some(BuiltOn { commit, needs })) = self.request(request).await?
        else {
            return Ok(());
        };
        if unfinished_git_work(worktree, &self.branch())?.is_some()
            || !worktree.own_changes()?.is_empty()
        {
            return Ok(());
        }
        let what = match is_repair {
            true => "the staged work".into(),
            false => format!("the work of {}", text::list(needs.keys(), 5)),
        };
        (self.recorder()).note(EventKind::Preparing, format!("building on {what}"));
        let onto = match repo.holds(&commit, &from)? {
            true => commit,
            false => {
                let (tree, subject) = (repo.tree_of(&commit)?, format!("Build on {what}"));
                git.private_commit(&tree, &[&from, &commit], &subject)?
            }
        };
        let commit = onto.clone();
        self.apply(Input::BuildingOn(BuiltOn { commit, needs }))?;
        if repo.holds(&onto, &head)? {
            return worktree.move_branch(&onto);
        }
        if !repo.holds(&head, &from)? {
            // git finds where two sides parted only by their history.
            let tree = repo.tree_of(&head)?;
            let marked = git.private_commit(&tree, &[&head, &from], "Mark the origin")?;
            worktree.move_branch(&marked)?;
        }
        if let Some(why) = worktree.merge(&onto, &format!("Merge {what}")).await? {
            self.apply(Input::Feedback(format!(
                "swarm has begun to merge {what} into your branch, and that {}\n\
                 See `git status`. Resolve each conflict so that both sides' intent survives, and \
                 commit. What their side lacks of others' earlier work has been taken out: do not \
                 bring it back.",
                text::one_line(&why, 500)
            )))?;
        }
        Ok(())
    }
}
