//! Saves a worktree under `refs/swarm/`.
//!
//! Those refs stay for good, so two kinds of file are kept out of them: copies, which often hold
//! secrets, and large files that change again and again. A large file gets a second name in the
//! task's state instead, which costs no space and outlasts the worktree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::{Copied, Worktree, git_settings};
use crate::git::{Git, Oid, PathStatus, RefEdit, Repo, Saved, StatusKind};
use crate::store::{make_private_dir, optional, remove_trees};

impl Worktree<'_> {
    /// Puts the worktree's commits and uncommitted files under a ref that nothing moves or deletes.
    /// `None` if there is no worktree.
    pub fn save(&self) -> Result<Option<Saved>> {
        self.save_with(false)
    }

    /// Like [`Self::save`], but the commit holds each tracked file, whatever its size.
    pub fn save_before_overwriting(&self) -> Result<Option<Saved>> {
        self.save_with(true)
    }

    /// git for another process. The task's supervisor would end the worktree's own as a leftover.
    pub fn onlookers_git(&self) -> Git {
        let byproducts = git_settings::ignore_file(&self.repository.folders);
        let git = self.repository.git.at(self.path());
        git.with_setting("core.excludesFile", &byproducts.to_string_lossy())
    }

    fn save_with(&self, all_tracked: bool) -> Result<Option<Saved>> {
        if !self.exists()? {
            return Ok(None);
        }
        // git may have pruned what was written for the first try, or for the index.
        let saved = self.try_to_save(all_tracked).or_else(|_| {
            self.mend_index()?;
            self.try_to_save(all_tracked)
        });
        saved.map(Some)
    }

    fn try_to_save(&self, all_tracked: bool) -> Result<Saved> {
        let (is_copy, mut large) = (self.copy_test()?, Vec::new());
        let omits = |entry: &PathStatus, bytes: u64| {
            if is_copy(entry) {
                return true;
            }
            if bytes <= Saved::LARGE {
                return false;
            }
            let path = &entry.exact_path;
            large.push(path.clone());
            let has_changed_again = || {
                self.large_files().join(path).exists()
                    && !self.repository.repo.has_content_of(&self.path().join(path))
            };
            !(all_tracked && entry.kind == StatusKind::Changed)
                && (bytes > Saved::HUGE || has_changed_again())
        };
        let message = format!("Uncommitted work of {}", self.name);
        let saved = self.git.save_but(&message, omits)?;
        self.git.save_submodules(&self.revision.layout.checkout)?;
        self.keep(&saved.commit)?;
        if self.is_tasks() {
            self.forget_large_files()?;
            for path in large {
                // The worktree has the file, so a full disk here is no reason to end the task.
                let _ = link(&self.path().join(&path), &self.large_files().join(&path));
            }
        }
        Ok(saved)
    }

    /// Tells whether an uncommitted file came by `copy`, under this name or another.
    pub fn copy_test(&self) -> Result<impl Fn(&PathStatus) -> bool> {
        let (copied, head) = (Copied::of(self.path()), self.git.head()?);
        let repo = &self.repository.repo;
        let base = repo.base(&self.revision.base)?;
        Ok(move |entry: &PathStatus| {
            let path = &entry.exact_path;
            let is_in = |commit: &Oid| repo.is_folder(commit, &entry.path).is_some();
            // The list of copies takes time, and is only needed if the worktree has lost its own.
            let is_listed = || {
                self.revision.layout.checkout.join(path).exists()
                    && !is_in(&head)
                    && self.copies().is_ok_and(|copies| copies.contains(path))
            };
            let is_duplicate =
                || copied.has_duplicate(path, &self.revision.layout.checkout) && !is_in(&head);
            // The user may have committed the file since it was copied.
            let is_known = copied.contains(path) && !base.as_ref().is_some_and(is_in);
            is_known || is_duplicate() || is_listed()
        })
    }

    fn large_files(&self) -> PathBuf {
        self.repository.folders.task_dir(self.name).join("large")
    }

    pub fn forget_large_files(&self) -> Result<()> {
        remove_trees(&[&self.large_files()])
    }

    /// Brings the last save into a worktree that has just been made again.
    pub fn restore(&self, saved: &Saved) -> Result<()> {
        if saved.commit != saved.head {
            self.git.restore(saved)?;
        }
        let folder = self.large_files();
        for entry in WalkDir::new(&folder).into_iter().flatten() {
            let path = entry.path().strip_prefix(&folder)?;
            if saved.omitted.contains_key(&*path.to_string_lossy()) {
                link(entry.path(), &self.path().join(path))?;
            }
        }
        Ok(())
    }

    /// Keeps `commit` reachable for good, and returns the ref that does so.
    pub fn keep(&self, commit: &Oid) -> Result<String> {
        let name = self
            .revision
            .layout
            .saved_ref(&format!("{}/{}", self.name, commit.short()));
        if self.repository.repo.resolve(&name)?.as_ref() != Some(commit) {
            self.shared_git()
                .edit_refs("save work", &[RefEdit::Create(&name, commit)])?;
        }
        Ok(name)
    }

    /// Keeps the commits that a reset, an amend or a rebase has left only in the reflog of
    /// `branch` or of the worktree, since those go with them.
    pub fn keep_reflogs(&self, branch: &str) -> Result<()> {
        let repo = &self.repository.repo;
        let commits = (self.shared_git()).past_commits(branch, self.entry().as_deref())?;
        let tip = repo.tip(branch)?;
        let Some(base) = repo.base(&self.revision.base)?.or(tip.clone()) else {
            return Ok(());
        };
        let mut held = HashSet::new();
        for commit in tip.iter().chain(&commits) {
            if !held.insert(commit.clone()) || !repo.is_whole(commit, &base)? {
                continue;
            }
            let history = repo.commits_since(&base, std::slice::from_ref(commit))?;
            if !history.is_empty() && Some(commit) != tip.as_ref() {
                self.keep(commit)?;
            }
            held.extend(history);
        }
        Ok(())
    }

    /// The worktree's own git folder. It is still there after the worktree was deleted by hand.
    pub fn entry(&self) -> Option<PathBuf> {
        let entries = self.repository.common_dir.join("worktrees");
        if let Ok(entry) = Repo::open(self.path()).and_then(|repo| repo.git_dir()) {
            return (entry.parent() == Some(&entries)).then_some(entry);
        }
        let is_ours = |entry: &PathBuf| {
            let link = std::fs::read_to_string(entry.join("gitdir")).unwrap_or_default();
            Path::new(link.trim_end()) == self.path().join(".git")
        };
        let all = std::fs::read_dir(entries).ok()?.flatten();
        all.map(|entry| entry.path()).find(is_ours)
    }
}

/// The worktree of `git` as it is now, under no ref. Its worker may be running.
pub fn look_at(git: &Git) -> Result<Saved> {
    let copied = Copied::of(git.dir());
    git.save_but("Work in progress", |file, bytes| {
        bytes > Saved::HUGE || copied.contains(&file.exact_path)
    })
}

/// Gives a file a second name, or copies it where the two are on different disks.
fn link(file: &Path, name: &Path) -> Result<()> {
    make_private_dir(name.parent().unwrap_or(name))?;
    optional(fs_err::remove_file(name))?;
    if fs_err::hard_link(file, name).is_err() {
        fs_err::copy(file, name)?;
    }
    Ok(())
}
