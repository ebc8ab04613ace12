//! Makes a worktree, takes one over after a kill, and removes one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::{Folders, Progress, Worktree, make_place};
use crate::error::Problem;
use crate::git::{Oid, Repo, branch_ref, remove_dead_ref_locks};
use crate::model::EventKind;
use crate::store::{give_access, has_files, move_aside, open_folders, optional, remove_trees};
use crate::text::quote_path;

impl Worktree<'_> {
    /// Whether swarm made the worktree, and it is whole.
    pub fn exists(&self) -> Result<bool> {
        let ready = self.progress().read_or_default()?.ready;
        if ready {
            give_access(self.path());
        }
        Ok(ready && has_files(self.path())?)
    }

    /// Ends what an earlier holder left running, and only then removes the locks that it left.
    pub fn take_over(&self, branch: &str) -> Result<()> {
        self.owner().end_all()?;
        self.unlock_branch(branch)?;
        let saved = self.revision.layout.saved_ref(self.name);
        let saved = self.repository.common_dir.join(saved);
        if saved.is_dir() {
            remove_locks_below(&saved)?;
        }
        self.reconnect(branch)?;
        if self.exists()? {
            remove_locks_below(&Repo::open(self.path())?.git_dir()?)?;
            // The brief is about to be written again.
            open_folders(&self.path().join(".swarm"));
        }
        Ok(())
    }

    /// Mends the link between the worktree and this repository, a branch whose commit git has
    /// lost, and a damaged index. It changes none of the files.
    pub fn reconnect(&self, branch: &str) -> Result<()> {
        if self.exists()? {
            self.mend_link(branch)?;
        }
        self.mend_pruned(branch)?;
        if self.exists()? {
            self.rebuild_unreadable_index()?;
        }
        Ok(())
    }

    fn mend_link(&self, branch: &str) -> Result<()> {
        let link = self.path().join(".git");
        give_access(&link);
        if link.is_dir() {
            // Scaffolding tools remove `.git` and run `git init`.
            let (kept, now) = (self.revision.layout.kept_dir(), jiff::Timestamp::now());
            let aside = kept.join(format!("{}-{}.git", self.name, now.as_millisecond()));
            fs_err::create_dir_all(kept)?;
            fs_err::rename(link, &aside)?;
            let aside = aside.display();
            let text = format!("a repository made in the worktree is now at {aside}");
            self.recorder.note(EventKind::Notice, text);
        }
        if let Ok(repo) = Repo::open(self.path()) {
            self.refuse_if_anothers(&repo)?;
            let head = repo.resolve("HEAD");
            if !self.is_tasks() && matches!(&head, Ok(Some(head)) if !repo.has_object(head)) {
                // git has pruned its commit.
                return self.progress().update(|progress| progress.ready = false);
            }
            // After `git checkout --orphan`, the files become uncommitted work on the branch.
            let is_orphan = matches!(head, Ok(None));
            if is_orphan && matches!(self.repository.repo.tip(branch), Ok(Some(_))) {
                self.git
                    .call("symbolic-ref HEAD")
                    .arg(branch_ref(branch))
                    .run()?;
            }
            return Ok(());
        }
        let _lock = self.repository.folders.shared_lock("worktrees").take()?;
        let git = self.shared_git();
        if git.repair_worktree(self.path())? {
            Ok(())
        } else if !self.is_tasks() {
            // The worktree holds nobody's work, so it is simply made again.
            self.progress().update(|progress| progress.ready = false)
        } else {
            git.adopt_worktree(self.path(), branch)
        }
    }

    /// A copy of a repository has a copy of swarm's state, which names the original's worktrees.
    fn refuse_if_anothers(&self, worktree: &Repo) -> Result<()> {
        let owner = worktree.common_dir()?;
        if owner == self.repository.common_dir {
            return Ok(());
        }
        let cause = format!(
            "this repository is a copy, and the mission's worktrees belong to {}",
            owner.display()
        );
        let fix = format!(
            "run swarm there, or have this copy forget the mission: rm -r {} {}",
            quote_path(self.repository.folders.root()),
            quote_path(&self.repository.common_dir.join("worktrees"))
        );
        Err(Problem::refused(cause).hint(fix).into())
    }

    /// Removes the dead locks in the way of a branch that only this worktree's processes move,
    /// while none of them runs.
    pub fn unlock_branch(&self, branch: &str) -> Result<()> {
        let name = format!("{}.lock", branch_ref(branch));
        let lock = self.repository.common_dir.join(name);
        // With reftable, even the folder above it is a file.
        if lock.is_file() {
            fs_err::remove_file(lock)?;
        }
        remove_dead_ref_locks(&self.repository.common_dir)
    }

    /// Checks out `commit`, which is the tip of `branch` if there is one.
    pub fn create(&self, branch: Option<&str>, commit: &Oid) -> Result<()> {
        refuse_if_occupied(&self.repository.folders, self.name, self.path())?;
        self.recorder
            .note(EventKind::Preparing, "making the worktree");
        let was_made = self.progress().read_or_default()?.ready;
        self.progress().update(|progress| {
            *progress = Progress {
                has_run_setup: progress.has_run_setup,
                needs_teardown: progress.needs_teardown,
                ..Progress::default()
            };
        })?;
        if let Some(branch) = branch.filter(|_| was_made) {
            // The new worktree takes the place of what git knew of the old.
            self.keep_reflogs(branch)?;
        }
        self.remove_folder()?;
        let layout = &self.revision.layout;
        make_place(&layout.worktrees)?;
        // For the tasks, the check of the base has done that.
        if !self.is_tasks() {
            self.supply_surroundings()?;
        }
        {
            let _lock = self.repository.folders.shared_lock("worktrees").take()?;
            self.shared_git()
                .register_worktree(self.path(), branch, commit)?;
        }
        self.fill(commit)?;
        self.check_out_scopes();
        // The library does not read every kind of index, and the size is only shown.
        let _ = self.store_first_size();
        if layout.git_hooks.join("post-checkout").exists() {
            let mut git = self.git.with_limit(self.check_time()?);
            for (name, value) in self.trust_variables(&self.repository.env)? {
                git = git.with_variable(name, value);
            }
            git.announce_checkout(commit)?;
        }
        self.git.update_submodules(&layout.checkout)?;
        self.progress().update(|progress| progress.ready = true)
    }

    /// Where a warm copy is written before it moves in, on the worktree's file system.
    pub(super) fn unfinished_copy(&self) -> PathBuf {
        let name = format!("_warming-{}", self.name);
        self.revision.layout.worktree(&name)
    }

    fn remove_folder(&self) -> Result<()> {
        remove_trees(&[self.path()]).or_else(|error| self.move_folder_aside(&error))
    }

    /// What another user owns, such as a container's output, can be neither deleted nor moved.
    /// But the worktree around it can be moved.
    pub fn move_folder_aside(&self, why: &anyhow::Error) -> Result<()> {
        let kept = self.revision.layout.kept_dir();
        move_aside(
            self.path(),
            &kept.join(format!("{}.undeletable", self.name)),
        )?;
        let text = format!("{why:#}; what is left is now in {}", kept.display());
        self.recorder.note(EventKind::Notice, text);
        Ok(())
    }

    /// Tears the worktrees down, and deletes them with all that is in them. The caller has saved
    /// what matters.
    pub async fn remove_all(worktrees: &[&Self]) -> Result<()> {
        let mut ours = Vec::new();
        for worktree in worktrees {
            if worktree.progress().read()?.is_some() {
                worktree.tear_down().await?;
                remove_trees(&[&worktree.unfinished_copy()])?;
                // From here on, what is left of the folder counts as an unfinished checkout.
                worktree.progress().write(&Progress::default())?;
                ours.push((worktree, worktree.entry()));
            }
        }
        let folders: Vec<_> = ours.iter().map(|(worktree, _)| worktree.path()).collect();
        let all_went = remove_trees(&folders).is_ok();
        for (worktree, entry) in ours {
            if !all_went {
                worktree.remove_folder()?;
            }
            let repository = worktree.repository;
            let _lock = repository.folders.shared_lock("worktrees").take()?;
            // git would read every other worktree's entry first, each time.
            match entry {
                Some(entry) => remove_trees(&[&entry])?,
                None => worktree.shared_git().forget_worktree(worktree.path())?,
            }
            worktree.progress().remove()?;
        }
        Ok(())
    }
}

/// Refuses if something that swarm did not make is where the worktree of `name` goes.
pub fn refuse_if_occupied(files: &Folders, name: &str, path: &Path) -> Result<()> {
    if Progress::file(files, name).read()?.is_some() || !has_files(path)? {
        return Ok(());
    }
    if let Ok(target) = path.read_link() {
        let cause = format!("worktrees reach {} as ../{name}", target.display());
        let fix = format!(
            "rename the task {name}, or if nothing needs the link: rm {}",
            quote_path(path)
        );
        return Err(Problem::refused(cause).hint(fix).into());
    }
    let cause = format!(
        "{} is in the way, and is no worktree of this mission",
        path.display()
    );
    Err(Problem::refused(cause)
        .hint(format!("mv {0} {0}.old", quote_path(path)))
        .into())
}

fn remove_locks_below(folder: &Path) -> Result<()> {
    let entries = WalkDir::new(folder).into_iter();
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
