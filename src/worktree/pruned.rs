//! Recovers from objects that git has lost: to `git gc --prune=now` beside a commit, or to a crash.
//!
//! The files of such a commit are still in the worktree, where they become uncommitted work.

use anyhow::Result;

use super::Worktree;
use crate::git::{Oid, RefEdit, Repo, branch_ref};
use crate::model::{EventKind, Record};
use crate::store::optional;

impl Worktree<'_> {
    /// Takes a task's damaged branch back to the last commit that is whole, and removes all else
    /// that names a lost object, since `git gc` refuses to run beside it.
    pub(super) fn mend_pruned(&self, branch: &str) -> Result<()> {
        let (repo, name) = (&self.repository.repo, branch_ref(branch));
        let Some((record, base)) = self.record()?.zip(repo.base(&self.revision.base)?) else {
            return Ok(());
        };
        let is_lost = |commit: &Oid| {
            matches!(repo.is_whole(commit, &base), Ok(false))
                && matches!(self.shared_git().is_whole(commit, &base), Ok(false))
        };
        let (tip, worktree) = (repo.tip(branch), Repo::open(self.path()).ok());
        let is_damaged = match &tip {
            Ok(tip) => tip.as_ref().is_some_and(is_lost),
            Err(_) => self.remove_if_emptied(&name)?,
        };
        if is_damaged {
            let saved = record.saved.map(|saved| saved.head);
            let mut earlier = (repo.reflog(&name).into_iter().map(|(commit, _)| commit))
                .chain(saved)
                .chain(record.forks.into_iter().rev());
            let whole = earlier.find(|it| !is_lost(it)).unwrap_or(base.clone());
            self.shared_git()
                .edit_refs("recover", &[RefEdit::Set(&name, &whole)])?;
            let text = format!(
                "git has lost a commit of {branch}, which is now back at {}; \
                 the files stay as they are",
                whole.short()
            );
            self.recorder.note(EventKind::Notice, text);
        }
        // The worktree may be on no branch, as in a rebase.
        let head = worktree.as_ref().and_then(|it| it.resolve("HEAD").ok()?);
        let is_astray = head.is_some_and(|head| {
            tip.as_ref().is_ok_and(|tip| tip.as_ref() != Some(&head)) && is_lost(&head)
        });
        if is_astray {
            self.git.call("symbolic-ref HEAD").arg(&name).run()?;
        }
        if is_damaged || is_astray {
            let expire = "reflog expire --stale-fix --expire=never --expire-unreachable=never";
            // The command fails where there is no reflog.
            self.shared_git().call(expire).arg(&name).output()?;
            if worktree.is_some() {
                self.git.call("reset -q").run()?;
                self.git.call(expire).arg("HEAD").output()?;
            }
        }
        for (name, commit) in repo.refs_in(&self.revision.layout.saved_ref(self.name))? {
            if (is_damaged || !repo.has_object(&commit)) && is_lost(&commit) {
                self.shared_git()
                    .edit_refs("recover", &[RefEdit::Delete(&name, &commit)])?;
            }
        }
        Ok(())
    }

    /// The task's record, if this is a task's worktree and the branch is its own.
    fn record(&self) -> Result<Option<Record>> {
        let record = self.host.record_of(self.name)?;
        Ok(record.filter(|record| record.owns_branch))
    }

    /// A loss of power can leave the file of a ref blank, and git cannot write over that.
    fn remove_if_emptied(&self, name: &str) -> Result<bool> {
        let file = self.repository.common_dir.join(name);
        let is_emptied = std::fs::read(&file).is_ok_and(|bytes| bytes.iter().all(|&it| it == 0));
        if is_emptied {
            optional(fs_err::remove_file(file))?;
        }
        Ok(is_emptied)
    }

    /// A crash or a full disk can leave the index blank or cut short. What was staged is then
    /// uncommitted work in the files.
    pub(super) fn rebuild_unreadable_index(&self) -> Result<()> {
        if self.git.call("ls-files --unmerged").output()?.status.code() != Some(128) {
            return Ok(());
        }
        // The index is made beside the old one, which stays if git fails for another reason.
        let git_dir = Repo::open(self.path())?.git_dir()?;
        let scratch = tempfile::tempdir_in(&git_dir)?;
        let index = scratch.path().join("index");
        let git = self.git.with_variable("GIT_INDEX_FILE", &index);
        // With a path, a merge that is under way goes on.
        git.call("reset -q -- .").run()?;
        fs_err::rename(index, git_dir.join("index"))?;
        let text =
            "git could not read its index, which is now made anew; the files stay as they are";
        self.recorder.note(EventKind::Notice, text);
        Ok(())
    }

    /// Unstages everything, if git has lost a part of what is staged.
    pub(super) fn mend_index(&self) -> Result<()> {
        self.rebuild_unreadable_index()?;
        if !self.git.call("ls-files --unmerged").text()?.is_empty() {
            return Ok(());
        }
        if !self.git.call("write-tree").succeeds()? {
            self.git.call("reset -q").run()?;
        }
        Ok(())
    }
}
