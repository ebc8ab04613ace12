//! Adds, fills, finds and removes worktrees.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::{Git, Oid, Repo, branch_ref};
use crate::store::optional;

impl Git {
    /// Registers an empty worktree on `branch`, or detached at `commit`. It inherits this
    /// checkout's sparse patterns. git cannot do two of these at once.
    pub fn register_worktree(&self, path: &Path, branch: Option<&str>, commit: &Oid) -> Result<()> {
        // Twice forced, it replaces an entry for this path that a kill left locked.
        let call = self.call("worktree add -q --no-checkout --force --force");
        match branch {
            Some(branch) => call.arg(path).arg(branch).run(),
            None => call.arg("--detach").arg(path).arg(commit).run(),
        }
    }

    /// Writes the files of a newly registered worktree, as `git worktree add` would.
    pub fn fill_worktree(&self, commit: &Oid) -> Result<()> {
        let git = self.with_setting("checkout.workers", "0");
        git.call("reset -q --hard --no-recurse-submodules").run()?;
        let nothing = "0".repeat(commit.as_str().len());
        self.hook("post-checkout")
            .arg(nothing)
            .arg(commit)
            .arg("1")
            .run()
    }

    /// Makes the tracked files those of `commit`, whatever they were.
    pub fn force_checkout(&self, commit: &Oid) -> Result<()> {
        let git = self.with_setting("checkout.workers", "0");
        git.call("checkout -q --force --detach --no-recurse-submodules")
            .arg(commit)
            .run()
    }

    /// Deletes all untracked and ignored files but those that `keep` matches, as in a `.gitignore`.
    pub fn sweep(&self, keep: &[&str]) -> Result<()> {
        let keep = keep.iter().map(|pattern| format!("--exclude={pattern}"));
        self.call("clean -qffdx").args(keep).run()
    }

    /// Deletes the folder with all that is in it, and git's entry for it.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        optional(fs_err::remove_dir_all(path))?;
        // Not `prune`, which would also drop a worktree of the user's on an unplugged disk.
        if self.worktrees()?.iter().any(|(other, _)| other == path) {
            self.call("worktree remove --force --force")
                .arg(path)
                .run()?;
        }
        Ok(())
    }

    /// Each worktree's path and the full name of its branch.
    fn worktrees(&self) -> Result<Vec<(PathBuf, Option<String>)>> {
        let mut worktrees: Vec<(PathBuf, Option<String>)> = Vec::new();
        for field in self.call("worktree list --porcelain -z").fields()? {
            match (field.split_once(' '), worktrees.last_mut()) {
                (Some(("worktree", path)), _) => worktrees.push((path.into(), None)),
                (Some(("branch", name)), Some((_, branch))) => *branch = Some(name.into()),
                _ => {}
            }
        }
        Ok(worktrees)
    }

    /// The checkouts that are on `branch`, or in the middle of rebasing it.
    pub fn checkouts_of(&self, branch: &str) -> Result<Vec<PathBuf>> {
        let name = branch_ref(branch);
        let rebases_it = |path: &Path| {
            let Ok(git_dir) = Repo::open(path).and_then(|repo| repo.git_dir()) else {
                return false;
            };
            ["rebase-merge/head-name", "rebase-apply/head-name"]
                .iter()
                .any(|file| {
                    fs_err::read_to_string(git_dir.join(file)).is_ok_and(|text| text.trim() == name)
                })
        };
        let mut worktrees = self.worktrees()?;
        worktrees.retain(|(path, branch)| match branch {
            Some(branch) => *branch == name && path.exists(),
            None => rebases_it(path),
        });
        Ok(worktrees.into_iter().map(|(path, _)| path).collect())
    }

    /// Removes the locks that a killed git left in this worktree's own git folder.
    /// The caller has made sure that nothing runs there.
    pub fn remove_stale_locks(&self) -> Result<()> {
        let git_dir = Repo::open(self.dir())?.git_dir()?;
        let entries = WalkDir::new(git_dir).into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != "objects") {
            let path = entry?.into_path();
            if path
                .extension()
                .is_some_and(|extension| extension == "lock")
            {
                optional(fs_err::remove_file(path))?;
            }
        }
        Ok(())
    }
}
