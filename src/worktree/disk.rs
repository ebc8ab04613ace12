//! How much disk the worktrees hold, and what a finished task gives back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use bytesize::ByteSize;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::caches::is_sound;
use super::{Folders, Worktree};
use crate::git::{Repo, StatusKind};
use crate::model::EventKind;
use crate::store::{paths_in, remove_trees};
use crate::text;

/// From this size on, files are worth a mention, and a cache is worth building again.
pub const NOTABLE_SIZE: u64 = 10_000_000;

/// A worktree with more files than this has its size stored, this often.
const FEW_FILES: usize = 500;
const MEASURE_EVERY: Duration = Duration::from_mins(1);

/// How many files a command counts, in the worktrees whose size is not stored.
const MOST_FILES: usize = 10_000;

/// The bytes in the files at or below `path`, each counted once.
pub fn disk_usage(path: &Path) -> u64 {
    let mut unlimited = usize::MAX;
    usage_of_some(path, &mut unlimited)
}

/// Stops when no more files are `left` to count.
fn usage_of_some(path: &Path, left: &mut usize) -> u64 {
    let (mut bytes, mut linked) = (0, HashSet::new());
    for entry in WalkDir::new(path).into_iter().flatten().take(*left) {
        *left -= 1;
        let about = entry.file_type().is_file().then(|| entry.metadata().ok());
        let about = about
            .flatten()
            .filter(|it| it.nlink() == 1 || linked.insert(it.ino()));
        bytes += about.map_or(0, |it| it.len());
    }
    bytes
}

fn size_file(folders: &Folders, name: &str) -> PathBuf {
    folders.task_dir(name).join("size")
}

/// The size of all that is in the folder `worktrees`. `known` gives that of a task that has ended.
pub fn size_of_all(
    folders: &Folders,
    worktrees: &Path,
    known: impl Fn(&str) -> Option<u64>,
) -> u64 {
    let mut left = MOST_FILES;
    let size = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stored = || std::fs::read_to_string(size_file(folders, &name)).ok();
        let stored = known(&name).or_else(|| stored()?.parse().ok());
        stored.unwrap_or_else(|| usage_of_some(path, &mut left))
    };
    let paths = paths_in(worktrees).unwrap_or_default();
    // A link leads to a folder of the user's.
    paths.iter().filter(|it| !it.is_symlink()).map(size).sum()
}

impl Worktree<'_> {
    /// For a new worktree, whose index knows the size of each file. So `status` need not count them.
    pub(super) fn store_first_size(&self) -> Result<()> {
        let sizes = Repo::open(self.path())?.indexed_sizes()?;
        if sizes.len() > FEW_FILES {
            let file = size_file(&self.repository.folders, self.name);
            fs_err::write(&file, sizes.iter().sum::<u64>().to_string())?;
            // So the first `setup` or check has it measured.
            std::fs::File::open(file)?.set_modified(UNIX_EPOCH)?;
        }
        Ok(())
    }

    /// Keeps the size of a large worktree at hand, and has nobody wait for the count.
    pub(super) fn store_size(&self) {
        let (file, path) = (
            size_file(&self.repository.folders, self.name),
            self.path().to_owned(),
        );
        let written = file.metadata().and_then(|about| about.modified());
        if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < MEASURE_EVERY)) {
            return;
        }
        if WalkDir::new(&path).into_iter().nth(FEW_FILES).is_none() {
            let _ = std::fs::remove_file(file);
            return;
        }
        let _ = std::thread::Builder::new().spawn(move || {
            let size = disk_usage(&path);
            // A small worktree is better counted each time, since it may grow at any moment.
            match size >= NOTABLE_SIZE {
                true => std::fs::write(file, size.to_string()),
                false => std::fs::remove_file(file),
            }
        });
    }

    /// Deletes the large ignored folders that a build or `setup` makes again. Returns whether
    /// there were any.
    pub fn give_back_caches(&self) -> Result<bool> {
        if !self.exists()? {
            return Ok(false);
        }
        let (made, status) = (self.made_by_setup()?, self.git.status_by_folder()?);
        let is_untouched = self.is_untouched_since_setup()?;
        let is_rebuilt = |path: &String| match self.holds_packages(path) {
            // `setup` would not bring back what the agent has installed or patched by hand.
            true => made.contains(path) && self.package_files(path).all(|it| is_untouched(&it)),
            false => {
                is_sound(self.path(), path) || self.path().join(path).join("CACHEDIR.TAG").exists()
            }
        };
        // Another run of `setup` could overwrite the agent's changes to its other files.
        let may_set_up_again = self.touched_files(&status, self.copies()?)?.is_empty();
        let (mut paths, mut bytes) = (Vec::new(), 0);
        for entry in status {
            // Without its last slash, the name of a link is not followed.
            let folder: PathBuf = self.path().join(&entry.exact_path).components().collect();
            let is_folder = folder.symlink_metadata().is_ok_and(|it| it.is_dir());
            if entry.kind == StatusKind::Ignored
                && is_folder
                && (may_set_up_again || !made.contains(&entry.path))
                && is_rebuilt(&entry.path)
                && !self.copies()?.covers(&entry.path)
                && let size @ NOTABLE_SIZE.. = disk_usage(&folder)
            {
                paths.push((entry.path, folder));
                bytes += size;
            }
        }
        if paths.is_empty() {
            return Ok(false);
        }
        if paths.iter().any(|(name, _)| made.contains(name)) {
            self.progress().update(|progress| progress.set_up = None)?;
        }
        remove_trees(&Vec::from_iter(paths.iter().map(|(_, it)| it.as_path())))?;
        let _ = std::fs::remove_file(size_file(&self.repository.folders, self.name));
        let names = text::list(paths.iter().map(|(name, _)| name), 5);
        let text = format!(
            "freed {} of caches: {names}",
            ByteSize(bytes).display().si()
        );
        self.recorder.note(EventKind::Notice, text);
        Ok(true)
    }
}
