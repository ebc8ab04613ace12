//! Copies of the files that git does not save, made before a job and put back by `swarm undo`.
//!
//! They stay out of git's objects, since they often hold secrets. Once the job has ended, only
//! the copies of files that it changed are kept.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use git2::{ObjectType, Oid};
use walkdir::WalkDir;

use crate::git::Dirt;
use crate::state::{Files, JobEdit};
use crate::store::{JsonFile, digest, make_private_dir, optional};

/// Copies can be large, and a secret should not lie about for ever.
const KEPT_FOR: Duration = Duration::from_hours(14 * 24);

pub struct Backup {
    checkout: PathBuf,
    folder: PathBuf,
}

impl Backup {
    pub fn of(files: &Files, edit: &JobEdit) -> Self {
        Self::new(&edit.checkout, files.root().join("backups").join(&edit.job))
    }

    pub(super) fn new(checkout: &Path, folder: PathBuf) -> Self {
        let checkout = checkout.into();
        Self { checkout, folder }
    }

    /// Holds the files as they were before the job in `before/`, and what `undo` replaced in `undone/`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn before(&self) -> PathBuf {
        self.folder.join("before")
    }

    /// Whether a file is this backup's business, and so belongs in no commit made for `edit`.
    pub fn covers(&self, edit: &JobEdit, file: &Dirt) -> bool {
        let mut saves = edit.after.iter().chain([&edit.before]);
        let copy = self.before().join(&file.exact_path).symlink_metadata();
        copy.is_ok_and(|copy| !copy.is_dir()) || saves.any(|it| it.omitted.contains_key(&file.path))
    }

    /// A fingerprint of each changed file as the job left it.
    fn left_by_job(&self) -> JsonFile<BTreeSet<String>> {
        JsonFile::new(self.folder.join("after.json"))
    }

    /// Removes the folders beside this one that are past their time. One that stays is no harm.
    pub(super) fn remove_old_neighbours(&self) {
        let all = WalkDir::new(self.folder.parent().unwrap_or(&self.folder));
        for entry in all.min_depth(1).max_depth(1).into_iter().flatten() {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if age().is_some_and(|age| age > KEPT_FOR) {
                let _ = fs_err::remove_dir_all(entry.path());
            }
        }
    }

    /// The copies are made in `scratch` first, so that half of one is never taken for the whole.
    pub(super) fn make(&self, paths: &[PathBuf], scratch: &Path) -> Result<()> {
        self.remove_old_neighbours();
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
        let fingerprints = changed.iter().map(|path| self.fingerprint(path));
        self.left_by_job()
            .write(&fingerprints.collect::<Result<_>>()?)?;
        self.keep_only(&changed)?;
        Ok(changed)
    }

    /// Removes the copies of all but the sorted `paths`.
    pub(super) fn keep_only(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(fs_err::remove_dir_all(&self.folder)?);
        }
        for entry in WalkDir::new(self.before()).contents_first(true) {
            let entry = entry?;
            let path = entry.path().strip_prefix(self.before())?;
            if entry.file_type().is_dir() {
                // It stays if it still holds a copy.
                let _ = fs_err::remove_dir(entry.path());
            } else if paths.binary_search(&path.into()).is_err() {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// The sorted files that are not like their copies.
    pub fn changed(&self) -> Result<Vec<PathBuf>> {
        self.changed_where(|_| true)
    }

    pub(super) fn changed_where(&self, matters: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
        let (before, mut changed) = (self.before(), Vec::new());
        if !before.exists() {
            return Ok(changed);
        }
        for entry in WalkDir::new(&before).sort_by_file_name() {
            let entry = entry?;
            let path = entry.path().strip_prefix(&before)?;
            let is_changed = || {
                let now = summary(&self.checkout.join(path));
                now.is_none() || now != summary(entry.path())
            };
            if !entry.file_type().is_dir() && matters(path) && is_changed() {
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
            let is_gone = self.checkout.join(&path).symlink_metadata().is_err();
            let may_go = force || is_gone || left_by_job.contains(&self.fingerprint(&path)?);
            if may_go && self.restore(&path)? {
                restored += 1;
            } else {
                left.push(path);
            }
        }
        Ok((restored, left))
    }

    /// Puts one copy back, and sets aside what was there. False if something else is in the way.
    pub(super) fn restore(&self, path: &Path) -> Result<bool> {
        if self.is_blocked(path) {
            return Ok(false);
        }
        let file = self.checkout.join(path);
        if file.symlink_metadata().is_ok() {
            copy(&file, &self.folder.join("undone").join(path))?;
        }
        let folder = file.parent().unwrap_or(&self.checkout);
        make_private_dir(folder)?;
        let beside = tempfile::tempdir_in(folder)?;
        let whole = beside.path().join("file");
        copy(&self.before().join(path), &whole)?;
        fs_err::rename(whole, file)?;
        Ok(true)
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
        let summary = summary(&self.checkout.join(path)).unwrap_or_default();
        digest([summary.as_bytes(), path.as_os_str().as_encoded_bytes()].concat())
    }
}

/// A file's kind and permissions, and a hash of its bytes or of where it links to. `None` if it is
/// gone, unreadable or no file.
fn summary(file: &Path) -> Option<String> {
    let about = file.symlink_metadata().ok()?;
    let hash = match file.read_link() {
        Ok(target) => digest(target.as_os_str().as_encoded_bytes()).ok()?,
        Err(_) if about.is_file() => Oid::hash_file(ObjectType::Blob, file).ok()?.to_string(),
        Err(_) => return None,
    };
    Some(format!("{:o} {hash}", about.mode()))
}

/// Copies a file with its permissions, or a link as a link.
pub(super) fn copy(source: &Path, target: &Path) -> std::io::Result<()> {
    make_private_dir(target.parent().ok_or(ErrorKind::InvalidInput)?)?;
    optional(fs_err::remove_file(target))?;
    match source.is_symlink() {
        true => fs_err::os::unix::fs::symlink(fs_err::read_link(source)?, target),
        false => fs_err::copy(source, target).map(drop),
    }
}
