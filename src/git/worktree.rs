//! Adds, fills, finds and removes worktrees.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Git, Oid, Repo, branch_ref, escape_glob};
use crate::store::paths_in;

/// Where a worktree's git folder names the branch that is being rebased.
const REBASED_BRANCH: [&str; 2] = ["rebase-merge/head-name", "rebase-apply/head-name"];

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

    /// Links a worktree to a repository that has moved. False if git has no entry for it.
    pub fn repair_worktree(&self, path: &Path) -> Result<bool> {
        self.call("worktree repair").arg(path).output()?;
        Ok(Repo::open(path).is_ok())
    }

    /// Makes a folder whose entry is gone a worktree on `branch` again, with the files that it has.
    pub fn adopt_worktree(&self, path: &Path, branch: &str) -> Result<()> {
        // git registers only an empty folder, and names the entry after it.
        let scratch = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
        let empty = scratch.path().join(path.file_name().unwrap_or_default());
        let add = self.call("worktree add -q --no-checkout --force");
        add.arg(&empty).arg(branch).run()?;
        self.at(&empty).call("read-tree HEAD").run()?;
        fs_err::rename(empty.join(".git"), path.join(".git"))?;
        self.call("worktree repair").arg(path).run()
    }

    /// Writes the files of a newly registered worktree, as `git worktree add` would.
    pub fn fill_worktree(&self) -> Result<()> {
        let git = self.with_setting("checkout.workers", "0");
        git.call("reset -q --hard --no-recurse-submodules").run()
    }

    /// Runs the hook that `git worktree add` ends with.
    pub fn announce_checkout(&self, commit: &Oid) -> Result<()> {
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
        let checkout = "checkout -q --force --detach --no-recurse-submodules";
        git.with_access(|| git.call(checkout).arg(commit)).map(drop)
    }

    /// Deletes all untracked and ignored files, but for the paths in `keep`.
    pub fn sweep(&self, keep: &[String]) -> Result<()> {
        let keep = keep
            .iter()
            .map(|path| format!("--exclude=/{}", escape_glob(path)));
        let call = || self.call("clean -qffdx").args(keep.clone());
        self.with_access(call).map(drop)
    }

    /// Removes git's entry for a worktree whose folder is gone.
    pub fn forget_worktree(&self, path: &Path) -> Result<()> {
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
        // Where the git folder is kept elsewhere, as in a submodule, git lists that in its place.
        let repo = Repo::open(self.dir())?;
        if let Some((main, _)) = worktrees.first_mut()
            && repo.git_dir()? == repo.common_dir()?
            && let Some(checkout) = repo.checkout()?
        {
            *main = checkout;
        }
        Ok(worktrees)
    }

    /// The checkouts that are on `branch`, or in the middle of rebasing it.
    pub fn checkouts_of(&self, branch: &str) -> Result<Vec<PathBuf>> {
        if Repo::open(self.dir())?.is_checked_out_nowhere(branch)? {
            return Ok(Vec::new());
        }
        let mut checkouts = self.checkouts()?;
        checkouts.retain(|(_, name)| *name == branch_ref(branch));
        Ok(checkouts.into_iter().map(|(path, _)| path).collect())
    }

    /// Each checkout that is on a branch, or rebasing one, with that branch's full name.
    pub(super) fn checkouts(&self) -> Result<Vec<(PathBuf, String)>> {
        let rebased = |path: &Path| {
            let git_dir = Repo::open(path).and_then(|repo| repo.git_dir()).ok()?;
            let files = REBASED_BRANCH.into_iter();
            let name = files
                .flat_map(|file| fs_err::read_to_string(git_dir.join(file)))
                .next()?;
            Some(name.trim().to_owned())
        };
        let present = self
            .worktrees()?
            .into_iter()
            .filter(|(path, _)| path.exists());
        Ok(present
            .filter_map(|(path, branch)| branch.or_else(|| rebased(&path)).map(|name| (path, name)))
            .collect())
    }
}

impl Repo {
    /// The size of each tracked file, as it was when git last looked.
    pub fn indexed_sizes(&self) -> Result<Vec<u64>> {
        let index = self.raw().index()?;
        Ok(index.iter().map(|entry| entry.file_size.into()).collect())
    }

    /// False if in doubt. With hundreds of worktrees, this is far quicker than git's list of them.
    fn is_checked_out_nowhere(&self, branch: &str) -> Result<bool> {
        let (common, name) = (self.common_dir()?, branch_ref(branch));
        let is_elsewhere = |git_dir: &PathBuf| {
            let head = std::fs::read_to_string(git_dir.join("HEAD")).unwrap_or_default();
            let is_rebasing = || REBASED_BRANCH.iter().any(|it| git_dir.join(it).exists());
            match head.trim_end().strip_prefix("ref: ") {
                // With reftable, the file holds this name in the place of the real one.
                Some(other) => other != name && other != "refs/heads/.invalid",
                None => Oid::try_from(head.trim_end().to_owned()).is_ok() && !is_rebasing(),
            }
        };
        Ok(is_elsewhere(&common)
            && paths_in(&common.join("worktrees"))?
                .iter()
                .all(is_elsewhere))
    }
}
