//! Copies of the files that git does not save, made before a job and put back by `swarm undo`.
//!
//! They stay out of git's objects, since they often hold secrets. Once the job has ended, only
//! the copies of files that it changed are kept.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::unsaved::MOST_BYTES;
use crate::state::{Files, JobEdit};
use crate::store::{JsonFile, digest, make_private_dir, optional};

pub struct Backup {
    checkout: PathBuf,
    folder: PathBuf,
}

impl Backup {
    pub fn of(files: &Files, edit: &JobEdit) -> Self {
        Self {
            checkout: edit.checkout.clone(),
            folder: files.root().join("backups").join(&edit.job),
        }
    }

    /// Holds the files as they were before the job in `before/`, and what `undo` replaced in `undone/`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn before(&self) -> PathBuf {
        self.folder.join("before")
    }

    /// A fingerprint of each changed file as the job left it.
    fn left_by_job(&self) -> JsonFile<BTreeSet<String>> {
        JsonFile::new(self.folder.join("after.json"))
    }

    /// The copies are made in `scratch` first, so that half of one is never taken for the whole.
    pub(super) fn make(&self, paths: &[PathBuf], scratch: &Path) -> Result<()> {
        let copies = scratch.join("backup");
        make_private_dir(&copies)?;
        for path in paths {
            optional(copy(&self.checkout.join(path), &copies.join(path)))?;
        }
        make_private_dir(&self.folder)?;
        Ok(fs_err::rename(copies, self.before())?)
    }

    /// Notes how the job left the files, and returns those that it changed.
    pub(super) fn finish(&self) -> Result<Vec<PathBuf>> {
        let changed = self.changed()?;
        if changed.is_empty() {
            optional(fs_err::remove_dir_all(&self.folder))?;
            return Ok(changed);
        }
        let fingerprints = changed.iter().map(|path| self.fingerprint(path));
        self.left_by_job()
            .write(&fingerprints.collect::<Result<_>>()?)?;
        for entry in WalkDir::new(self.before()).contents_first(true) {
            let entry = entry?;
            let path = entry.path().strip_prefix(self.before())?;
            if entry.file_type().is_dir() {
                // It stays if it still holds a copy.
                let _ = fs_err::remove_dir(entry.path());
            } else if changed.binary_search(&path.into()).is_err() {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(changed)
    }

    /// The sorted files that are not like their copies.
    pub fn changed(&self) -> Result<Vec<PathBuf>> {
        let (before, mut changed) = (self.before(), Vec::new());
        if !before.exists() {
            return Ok(changed);
        }
        for entry in WalkDir::new(&before).sort_by_file_name() {
            let entry = entry?;
            let path = entry.path().strip_prefix(&before)?;
            let is_changed = || contents(entry.path()) != contents(&self.checkout.join(path));
            if !entry.file_type().is_dir() && is_changed() {
                changed.push(path.into());
            }
        }
        Ok(changed)
    }

    /// Puts the changed files back, and returns how many, and those that it had to leave.
    ///
    /// Without `force` it leaves one that has changed again since the job, as logs and build
    /// output do all the time.
    pub fn put_back(&self, force: bool) -> Result<(usize, Vec<PathBuf>)> {
        let left_by_job = self.left_by_job().read_or_default()?;
        let (mut restored, mut left) = (0, Vec::new());
        for path in self.changed()? {
            let file = self.checkout.join(&path);
            let is_there = file.symlink_metadata().is_ok();
            let may_go = force || !is_there || left_by_job.contains(&self.fingerprint(&path)?);
            if !may_go || self.is_blocked(&path) {
                left.push(path);
                continue;
            }
            if is_there {
                copy(&file, &self.folder.join("undone").join(&path))?;
            }
            let folder = file.parent().unwrap_or(&self.checkout);
            make_private_dir(folder)?;
            let beside = tempfile::tempdir_in(folder)?;
            let whole = beside.path().join("file");
            copy(&self.before().join(&path), &whole)?;
            fs_err::rename(whole, file)?;
            restored += 1;
        }
        Ok((restored, left))
    }

    /// Whether the file has become a folder, or one of its folders has become something else.
    fn is_blocked(&self, path: &Path) -> bool {
        let kind = |path: &Path| {
            Some(
                self.checkout
                    .join(path)
                    .symlink_metadata()
                    .ok()?
                    .file_type(),
            )
        };
        kind(path).is_some_and(|kind| !kind.is_file() && !kind.is_symlink())
            || (path.ancestors().skip(1).filter_map(kind)).any(|kind| !kind.is_dir())
    }

    fn fingerprint(&self, path: &Path) -> Result<String> {
        let mut bytes = contents(&self.checkout.join(path)).unwrap_or_default();
        bytes.extend(path.as_os_str().as_encoded_bytes());
        digest(bytes)
    }
}

/// A file's kind and permissions, and then its bytes or where it links to. `None` if it is gone
/// or cannot be read.
fn contents(file: &Path) -> Option<Vec<u8>> {
    let about = file.symlink_metadata().ok()?;
    let mut bytes = about.mode().to_le_bytes().to_vec();
    if about.is_symlink() {
        bytes.extend(file.read_link().ok()?.as_os_str().as_encoded_bytes());
    } else if about.is_file() {
        // No copy is longer, so that is enough to tell the two apart.
        let mut start = fs_err::File::open(file).ok()?.take(MOST_BYTES + 1);
        start.read_to_end(&mut bytes).ok()?;
    }
    Some(bytes)
}

/// Copies a file with its permissions, or a link as a link.
fn copy(source: &Path, target: &Path) -> std::io::Result<()> {
    make_private_dir(target.parent().ok_or(ErrorKind::InvalidInput)?)?;
    optional(fs_err::remove_file(target))?;
    match source.is_symlink() {
        true => fs_err::os::unix::fs::symlink(fs_err::read_link(source)?, target),
        false => fs_err::copy(source, target).map(drop),
    }
}
