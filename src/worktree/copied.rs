//! What `copy` has put in one worktree, which tells a copy from other files and from an edited one.
//!
//! The list lies in the worktree's git folder, so it goes when the worktree does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::git::Repo;
use crate::store::{JsonFile, is_same_content};

/// The size of a file, and when it was last written. Unlike a `Stamp`, it outlasts a move.
type SizeAndTime = (u64, SystemTime);

/// The list of copies. It leaves out caches that are copied whole, since those are very many files.
pub struct Copied {
    worktree: PathBuf,
    stamps: BTreeMap<String, SizeAndTime>,
}

impl Copied {
    /// Empty if the list is gone or damaged.
    pub fn of(worktree: &Path) -> Self {
        let stamps = file(worktree).and_then(|file| file.read_or_default());
        Self {
            worktree: worktree.into(),
            stamps: stamps.unwrap_or_default(),
        }
    }

    /// Notes files that have just been copied.
    pub(super) fn add<'p>(mut self, paths: impl Iterator<Item = &'p Path>) -> Result<()> {
        let mut has_news = false;
        for path in paths {
            if let Some(stamp) = self.stamp(path) {
                self.stamps.insert(path.to_string_lossy().into(), stamp);
                has_news = true;
            }
        }
        match has_news {
            true => file(&self.worktree)?.write(&self.stamps),
            false => Ok(()),
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.stamps.keys().map(Path::new)
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.stamps.contains_key(&*path.to_string_lossy())
    }

    /// Whether the worktree's file holds something that did not come from its twin in `checkout`.
    pub fn is_edited(&self, path: &Path, checkout: &Path) -> bool {
        let (ours, theirs) = (self.worktree.join(path), checkout.join(path));
        let is_as_copied = self.stamps.get(&*path.to_string_lossy()) == self.stamp(path).as_ref();
        !(is_as_copied
            || ours.is_symlink() && theirs.is_symlink()
            || is_same_content(&ours, &theirs))
    }

    /// Whether the worktree's file is one of the copies under another name, such as `.env.bak`.
    pub(super) fn has_duplicate(&self, path: &Path, checkout: &Path) -> bool {
        let Some((bytes, _)) = self.stamp(path).filter(|(bytes, _)| *bytes > 0) else {
            return false;
        };
        let mut as_long = self.stamps.iter().filter(|(_, (size, _))| *size == bytes);
        as_long.any(|(name, _)| is_same_content(&self.worktree.join(path), &checkout.join(name)))
    }

    fn stamp(&self, path: &Path) -> Option<SizeAndTime> {
        let about = self.worktree.join(path).symlink_metadata().ok()?;
        Some((about.len(), about.modified().ok()?))
    }
}

fn file(worktree: &Path) -> Result<JsonFile<BTreeMap<String, SizeAndTime>>> {
    let git_dir = Repo::open(worktree)?.git_dir()?;
    Ok(JsonFile::new(git_dir.join("swarm-copies.json")))
}
