//! Takes back the ignored files that a check makes in a worker's worktree.
//!
//! The other worktrees are simply reset. This one may hold ignored files of the agent's own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

use super::{Worktree, caches};
use crate::git::StatusKind;
use crate::store::remove_trees;

/// The ignored files and folders at one moment, less installed packages and sound caches.
pub struct IgnoredFiles {
    /// As git lists them: a folder stands for all that is in it.
    tops: Vec<PathBuf>,
    /// All paths at or below those. A file has its size and when it was written.
    all: BTreeMap<PathBuf, Option<(u64, SystemTime)>>,
}

impl Worktree<'_> {
    pub fn ignored_files(&self) -> Result<IgnoredFiles> {
        let mut status = self.git.status_by_folder()?;
        status.retain(|it| {
            it.kind == StatusKind::Ignored
                && !self.holds_packages(&it.path)
                && !caches::is_sound(self.path(), &it.path)
        });
        let whole = |path: &PathBuf| self.path().join(path).components().collect();
        let tops: Vec<PathBuf> = status.iter().map(|it| whole(&it.exact_path)).collect();
        let walk = |top| WalkDir::new(top).follow_root_links(false);
        let entries = tops.iter().flat_map(walk).flatten();
        let all = entries.map(|entry| {
            let about = entry.metadata().ok().filter(|about| !about.is_dir());
            let stamp = about.and_then(|about| Some((about.len(), about.modified().ok()?)));
            (entry.into_path(), stamp)
        });
        let all = all.collect();
        Ok(IgnoredFiles { tops, all })
    }

    /// Removes what has been made since `before`. What was there then stays.
    pub fn remove_ignored_since(&self, before: &IgnoredFiles) -> Result<()> {
        let now = self.ignored_files()?;
        // A tool that has updated its records would not notice that its new output is gone.
        let is_as_it_was = |(path, stamp)| now.all.get(path).is_none_or(|it| it == stamp);
        let only_added = before.all.iter().all(is_as_it_was);
        let candidates = match only_added {
            true => now.all.keys().collect(),
            false => Vec::from_iter(&now.tops),
        };
        for path in candidates {
            let next_old = before.all.range::<PathBuf, _>(path..).next();
            if next_old.is_some_and(|(old, _)| old.starts_with(path)) {
                continue;
            }
            // What cannot go makes the next run less alike, and is no reason to fail the task.
            match now.all.get(path) {
                Some(None) => drop(remove_trees(&[path])),
                _ => drop(fs_err::remove_file(path)),
            }
        }
        Ok(())
    }
}
