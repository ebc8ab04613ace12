//! Resets a worktree that holds nobody's work, and keeps the caches that are unlikely to mislead.
//!
//! The proof relies on these rules. A landing does not, since its tree passes with
//! [`Caches::Drop`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::manifests::{is_manifest, reads_only_manifests};
use super::{Progress, SetUp, Worktree};
use crate::git::{Change, ChangeKind, Oid};
use crate::stack::{self, Stack};
use crate::store::remove_trees;

/// Sound caches that need no name to be found, since they hold a `CACHEDIR.TAG`.
const SOUND_TAGGED: &[&str] = &[".mypy_cache", ".ruff_cache"];

/// The files by which the build folders of Cargo and SwiftPM are known. Both are sound.
pub(super) const CARGO_MARK: &str = ".rustc_info.json";
const SWIFT_MARK: &str = "workspace-state.json";

/// Any tool or script may keep its cache under these names.
const UNKNOWN: &[&str] = &[".cache", ".build"];

/// Where tools keep such a cache among the packages.
pub(super) const INNER: &str = ".cache/";

/// What test runners write among the packages at any run.
const RUNNERS_OWN: &[&str] = &["__pycache__", ".cache", ".vite", ".vite-temp"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Caches {
    /// Keeps the caches that hold nothing stale.
    Keep,
    /// Keeps only packages and sound caches, as after a run that failed.
    Sound,
    Drop,
}

fn is_in(path: &str, names: &[&str]) -> bool {
    path.split('/').any(|part| names.contains(&part))
}

/// Whether `path` is in a folder that `setup` installs packages into. Some tools never remove a
/// package that is no longer asked for.
pub fn holds_packages(checkout: &Path, path: &str) -> bool {
    let has_marker = |stack: &Stack, folder: &Path| {
        (stack.markers.iter()).any(|marker| checkout.join(folder).with_file_name(marker).exists())
    };
    stack::all().iter().any(|stack| {
        let is_its = |folder: &Path| {
            (stack.packages_beside_marker.iter()).any(|name| folder.ends_with(name))
                && has_marker(stack, folder)
        };
        stack.packages.cover(path) || Path::new(path).ancestors().any(is_its)
    })
}

/// Whether `path` is in a cache whose tool notices every change to the sources.
fn has_sound_name(path: &str) -> bool {
    stack::all().iter().any(|it| it.sound_caches.cover(path))
}

pub(super) fn is_sound(checkout: &Path, path: &str) -> bool {
    let has = |mark| checkout.join(path).join(mark).exists();
    has_sound_name(path) || is_in(path, SOUND_TAGGED) || has(CARGO_MARK) || has(SWIFT_MARK)
}

/// Whether `path` is a cache: by its name, or by the tag that Cargo and others put in theirs.
pub fn is_cache(checkout: &Path, path: &str) -> bool {
    holds_packages(checkout, path)
        || has_sound_name(path)
        || is_in(path, UNKNOWN)
        || checkout.join(path).join("CACHEDIR.TAG").exists()
}

impl Worktree<'_> {
    pub fn is_cache(&self, path: &str) -> bool {
        is_cache(self.path(), path)
    }

    pub(super) fn holds_packages(&self, path: &str) -> bool {
        holds_packages(self.path(), path)
    }

    /// Makes this a checkout of `commit` in which nothing is left of earlier trees but caches.
    /// Returns whether any cache stays, or the work of an earlier `setup`.
    pub fn reset_to(&self, commit: &Oid, caches: Caches) -> Result<bool> {
        // Another user may own some files, as with a container's output, or a crash has damaged
        // git's. If the reset fails for any such cause, the worktree is made anew.
        let reset = self.exists()?.then(|| self.reset_in_place(commit, caches));
        let has_caches = match reset {
            Some(Ok(has_caches)) => has_caches,
            Some(Err(_)) | None => self.create(None, commit).map(|()| false)?,
        };
        self.progress().update(|progress| {
            (progress.caches_of, progress.failed_run) = (Some(commit.clone()), None);
            progress.has_only_built_the_base = false;
        })?;
        let set_up = self.progress().read_or_default()?.set_up;
        Ok(has_caches || set_up.is_some() && caches != Caches::Drop)
    }

    /// Like [`Self::reset_to`]. It also returns whether only the base has built what stays.
    pub fn reset_to_base(&self, base: &Oid, caches: Caches) -> Result<(bool, bool)> {
        let was_the_bases = self.progress().read_or_default()?.has_only_built_the_base;
        let is_warm = self.reset_to(base, caches)?;
        let is_the_bases = was_the_bases || !is_warm;
        self.progress()
            .update(|progress| progress.has_only_built_the_base = is_the_bases)?;
        Ok((is_warm, is_the_bases))
    }

    fn reset_in_place(&self, commit: &Oid, caches: Caches) -> Result<bool> {
        let git = self.git.with_limit(self.check_time()?);
        git.force_checkout(commit)?;
        self.check_out_scopes();
        let has_caches = self.sweep_for(commit, caches)?;
        self.git.reset_submodules()?;
        self.git.update_submodules(&self.revision.layout.checkout)?;
        Ok(has_caches)
    }

    /// Returns whether any cache stays.
    fn sweep_for(&self, commit: &Oid, caches: Caches) -> Result<bool> {
        let known = self.progress().read_or_default()?;
        let leftovers = self.git.status_by_folder()?.into_iter().map(|it| it.path);
        let (mut kept, mut unwanted): (Vec<_>, Vec<_>) =
            leftovers.partition(|path| self.is_cache(path));
        // Unknown if git has pruned the earlier commit.
        let changes = (known.caches_of.as_ref()).and_then(|last| match kept.is_empty() {
            true => Some(Vec::new()),
            false => self.git.changes(last, commit).ok(),
        });
        let has_other_packages = self.has_other_packages(&known, commit, &kept, changes.as_deref())
            || (known.failed_run).is_some_and(|began| self.has_written_packages(&kept, began));
        let is_from_the_start = caches != Caches::Keep || known.failed_run.is_some();
        // While files are only added, all that an unknown cache holds is still true.
        let only_adds = |all: &Vec<Change>| all.iter().all(|it| it.kind == ChangeKind::Added);
        let keeps_unknown = !is_from_the_start && changes.as_ref().is_some_and(only_adds);
        let is_stale = |path: &mut String| match self.holds_packages(path) {
            _ if caches == Caches::Drop => true,
            true => has_other_packages,
            false => !keeps_unknown && !is_sound(self.path(), path),
        };
        unwanted.extend(kept.extract_if(.., is_stale));
        let packages = kept
            .iter()
            .filter(|it| !keeps_unknown && self.holds_packages(it));
        let mut inner: Vec<_> = packages.map(|folder| format!("{folder}{INNER}")).collect();
        // Through a link, the folder would be somebody else's.
        inner.retain(|path| {
            let path = self.path().join(path);
            path.canonicalize().is_ok_and(|real| real == path)
        });

        let is_cargos = |path: &&String| {
            let folder = self.path().join(path);
            !keeps_unknown && !folder.is_symlink() && folder.join(CARGO_MARK).exists()
        };
        let cargos: Vec<_> = kept.iter().filter(is_cargos).cloned().collect();

        let config = &self.revision.config;
        let has_services = config.teardown.is_some() || !config.env.is_empty();
        let is_setups = |path: &String| self.is_cache(path) && known.made_by_setup.contains(path);
        // Another run of such a `setup` would do nothing else, whatever the tree.
        let changes_nothing_here = |set_up: &SetUp| {
            known.made_by_setup.is_empty() && reads_only_manifests(&set_up.command)
        };
        if known.set_up.as_ref().is_some_and(|set_up| {
            set_up.has_output
                || has_other_packages
                || caches == Caches::Drop && !changes_nothing_here(set_up)
                || is_from_the_start && has_services
                || unwanted.iter().chain(&inner).chain(&cargos).any(is_setups)
        }) {
            self.progress().update(|progress| progress.set_up = None)?;
        }
        // Also where nothing is unwanted, since git does not list an empty folder.
        self.git.sweep(&kept)?;
        for path in inner {
            remove_trees(&[&self.path().join(path)])?;
        }
        for folder in cargos.iter().map(|path| self.path().join(path)) {
            trim_cargo_folder(&folder, known.failed_run).or_else(|_| remove_trees(&[&folder]))?;
        }
        Ok(!kept.is_empty())
    }

    /// Whether a file among the packages has been written since a run `began`.
    fn has_written_packages(&self, caches: &[String], began: SystemTime) -> bool {
        let folders = caches.iter().filter(|it| self.holds_packages(it));
        folders.flat_map(|it| self.package_files(it)).any(|file| {
            let about = file.symlink_metadata();
            about.is_ok_and(|it| it.modified().is_ok_and(|time| time > began))
        })
    }

    /// The files in a `folder` of packages, less those that test runners write.
    pub(super) fn package_files(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let is_own = |entry: &DirEntry| !is_in(&entry.file_name().to_string_lossy(), RUNNERS_OWN);
        let walk = WalkDir::new(self.path().join(folder)).into_iter();
        let entries = walk.filter_entry(is_own).flatten();
        let files = entries.filter(|it| !it.file_type().is_dir());
        files.map(DirEntry::into_path)
    }

    /// Whether the packages among `caches` are not those that `commit` would have installed.
    fn has_other_packages(
        &self,
        known: &Progress,
        commit: &Oid,
        caches: &[String],
        changes: Option<&[Change]>,
    ) -> bool {
        let installed_for = known.packages_of.as_ref();
        if installed_for.is_some_and(|last| self.differs_in(last, commit, is_manifest)) {
            return true;
        }
        let (Some(last), Some(changes)) = (&known.caches_of, changes) else {
            return true;
        };
        // `pip install .` and the like put copies of the project's own files among the packages.
        let mut by_name = BTreeMap::<&OsStr, Vec<_>>::new();
        for change in changes.iter().filter(|it| it.kind != ChangeKind::Added) {
            let name = Path::new(&change.path).file_name().unwrap_or_default();
            let old_text = std::cell::LazyCell::new(|| self.git.file_text(last, &change.path));
            by_name.entry(name).or_default().push(old_text);
        }
        let folders = caches.iter().filter(|it| self.holds_packages(it));
        let folders = folders.filter(|_| !by_name.is_empty());
        let walk = |folder| WalkDir::new(self.path().join(folder));
        folders.flat_map(walk).flatten().any(|entry| {
            let texts = by_name.get(entry.file_name()).into_iter().flatten();
            let mut texts = texts.filter_map(|text| text.as_ref().ok());
            texts.any(|text| {
                entry.file_type().is_file()
                    && entry
                        .metadata()
                        .is_ok_and(|it| it.len() == text.len() as u64)
                    && std::fs::read(entry.path()).is_ok_and(|bytes| bytes == text.as_bytes())
            })
        })
    }
}

/// Removes what Cargo keeps no track of: what a `failed_run` wrote beside the builds, and the
/// program of a target that is gone. The other programs it only has to link to again.
fn trim_cargo_folder(folder: &Path, failed_run: Option<SystemTime>) -> Result<()> {
    let is_profile = folder.join(".fingerprint").is_dir();
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        let (about, sources) = (fs_err::symlink_metadata(&path)?, path.with_extension("d"));
        let is_program = is_profile && path != sources && sources.exists();
        let is_mark = path.ends_with(CARGO_MARK) || path.ends_with("CACHEDIR.TAG");
        let is_new = failed_run.is_some_and(|began| about.modified().is_ok_and(|it| it > began));
        if about.is_dir() && !is_profile {
            trim_cargo_folder(&path, failed_run)?;
        } else if !about.is_dir() && (is_program || is_new && !is_mark) {
            fs_err::remove_file(path)?;
        }
    }
    Ok(())
}
