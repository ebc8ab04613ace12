//! The warm copies on disk. No fence opens their folder, and they outlast the mission.
//!
//! A copy is in use from the moment that its description is renamed into place. It is never
//! changed after that, so readers need no lock: one whose copy is replaced fails, and starts cold.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::model::EventKind;
use crate::process::platform;
use crate::store::{JsonFile, digest, optional, paths_in, remove_trees, share_of, side_by_side};
use crate::worktree::{Folders, Worktree};

/// The limit on all the copies of one repository.
const MOST_BYTES: u64 = 10_000_000_000;

/// A copy is made only if the disk has room for this many of it.
const ROOM_FOR: u64 = 4;

/// The machine's own libraries and compilers change, and no lockfile tells of that. So a launch
/// renews a copy of this age, and nothing uses one that is twice as old.
const RENEWAL_AGE: Duration = Duration::from_hours(7 * 24);

/// Which warm copies a worktree may start from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Warm {
    /// For the base at a launch: any copy, and one is made where there is none.
    Renew,
    Any,
    /// For a run from scratch: only a copy of just what a fresh clone would get.
    Exact,
    Never,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct WarmCopy {
    /// The tool, and the folder that it works in. There is one copy for each such pair.
    pub tool: String,
    pub folder: PathBuf,
    /// A digest of all that the files depend on.
    pub key: String,
    /// The worktree that the files come from.
    pub origin: String,
    pub built_at: SystemTime,
    /// The project's files name each version, so a fresh clone would get the same packages.
    pub is_pinned: bool,
    /// What the project asked for, where only its install shows that.
    pub required: Vec<String>,
    /// How long the check took without the copy.
    pub check_took: Duration,
    /// The parts of the build that were looked at, kept or not.
    pub seen: BTreeSet<PathBuf>,
    /// The folders that the copy consists of.
    pub tops: Vec<PathBuf>,
    id: String,
    bytes: u64,
}

/// One path of a copy, from the top of the worktree.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Entry {
    Folder(PathBuf),
    Link(PathBuf, PathBuf),
    File(KeptFile),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeptFile {
    path: PathBuf,
    length: u64,
    /// Each copy gets this time. Cargo compares it with those of other files, and Python with
    /// the one in the file's bytecode.
    modified: SystemTime,
    /// The file is text, in which each worktree gets its own path in the place of the origin.
    names_origin: bool,
}

impl Entry {
    pub fn file(path: &Path, about: &Metadata, names_origin: bool) -> Result<Self> {
        Ok(Self::File(KeptFile {
            path: path.into(),
            length: about.len(),
            modified: about.modified()?,
            names_origin,
        }))
    }

    fn path(&self) -> &Path {
        match self {
            Self::Folder(path) | Self::Link(path, _) | Self::File(KeptFile { path, .. }) => path,
        }
    }

    fn length(&self) -> u64 {
        match self {
            Self::File(file) => file.length,
            Self::Folder(_) | Self::Link(..) => 0,
        }
    }
}

impl WarmCopy {
    pub fn new(tool: &str, folder: &Path, key: String, origin: &str) -> Self {
        Self {
            tool: tool.into(),
            folder: folder.into(),
            key,
            origin: origin.into(),
            built_at: SystemTime::now(),
            is_pinned: true,
            required: Vec::new(),
            check_took: Duration::ZERO,
            seen: BTreeSet::new(),
            tops: Vec::new(),
            id: String::new(),
            bytes: 0,
        }
    }

    /// Whether a tree with this `key` may start from the copy.
    pub fn fits(&self, key: &str, warm: Warm) -> bool {
        self.key == key && self.is_young_enough(warm) && (self.is_pinned || warm != Warm::Exact)
    }

    fn is_young_enough(&self, warm: Warm) -> bool {
        self.built_at.elapsed().is_ok_and(|age| match warm {
            Warm::Renew => age < RENEWAL_AGE,
            Warm::Any | Warm::Exact => age < RENEWAL_AGE * 2,
            Warm::Never => false,
        })
    }
}

pub struct WarmStore(PathBuf);

impl WarmStore {
    pub fn of(folders: &Folders) -> Self {
        Self(folders.root().join("warm"))
    }

    pub fn remove(&self) -> Result<()> {
        self.forget(|_| true)?;
        remove_trees(&[&self.0])
    }

    pub fn bytes(&self) -> u64 {
        self.copies().map(|copy| copy.bytes).sum()
    }

    /// The longest that the base's check took with nothing built.
    pub fn cold_check_time(&self) -> Duration {
        let times = self.copies().map(|copy| copy.check_took);
        times.max().unwrap_or_default()
    }

    pub(super) fn forget(&self, is_unwanted: impl Fn(&WarmCopy) -> bool) -> Result<()> {
        let mut unwanted = self.copies().filter(is_unwanted);
        unwanted.try_for_each(|copy| self.description(&copy.tool, &copy.folder)?.remove())
    }

    /// A description that cannot be read counts as none.
    pub(super) fn copies(&self) -> impl Iterator<Item = WarmCopy> + use<> {
        let paths = paths_in(&self.0).unwrap_or_default().into_iter();
        let descriptions = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
        descriptions.filter_map(|path| JsonFile::new(path).read().ok()?)
    }

    pub(super) fn find(&self, tool: &str, folder: &Path) -> Option<WarmCopy> {
        self.description(tool, folder).ok()?.read().ok()?
    }

    fn description(&self, tool: &str, folder: &Path) -> Result<JsonFile<WarmCopy>> {
        let name = format!("{tool}-{}.json", digest(serde_json::to_vec(folder)?)?);
        Ok(JsonFile::new(self.0.join(name)))
    }

    fn files(&self, copy: &WarmCopy) -> PathBuf {
        self.0.join(&copy.id).join("files")
    }

    fn list(&self, copy: &WarmCopy) -> JsonFile<Vec<Entry>> {
        JsonFile::new(self.0.join(&copy.id).join("list.json"))
    }

    /// Removes the files that no description names, such as those that a kill has left.
    fn sweep(&self) -> Result<()> {
        let used: Vec<_> = self.copies().map(|copy| self.0.join(copy.id)).collect();
        let mut unused = paths_in(&self.0)?;
        unused.retain(|path| path.is_dir() && !used.contains(path));
        remove_trees(&Vec::from_iter(unused.iter().map(PathBuf::as_path)))
    }
}

impl Worktree<'_> {
    pub fn warm_store(&self) -> WarmStore {
        WarmStore::of(&self.repository.folders)
    }

    /// The worktree's path as tools write it into their files.
    pub(super) fn real_path(&self) -> Result<String> {
        let path = fs_err::canonicalize(self.path())?.into_os_string();
        path.into_string().ok().context("the path is not UTF-8")
    }

    /// Makes `entries` of this worktree the warm copy, in the place of any earlier one.
    pub(super) fn store_copy(&self, mut copy: WarmCopy, entries: Vec<Entry>) -> Result<()> {
        let (store, _lock) = (
            self.warm_store(),
            self.repository.folders.shared_lock("warm").take()?,
        );
        let is_replaced = |it: &WarmCopy| it.tool == copy.tool && it.folder == copy.folder;
        store.forget(|it| is_replaced(it) || !it.is_young_enough(Warm::Any))?;
        store.sweep()?;
        copy.id = uuid::Uuid::new_v4().to_string();
        copy.bytes = entries.iter().map(Entry::length).sum();
        ensure!(store.bytes() + copy.bytes <= MOST_BYTES, "it is too large");
        self.ensure_room(copy.bytes * ROOM_FOR)?;
        let made = copy_entries(&entries, self.path(), &store.files(&copy), None)
            .and_then(|()| store.list(&copy).write(&entries))
            .and_then(|()| store.description(&copy.tool, &copy.folder)?.write(&copy));
        made.inspect_err(|_| drop(store.sweep()))
    }

    /// Puts `copy` into the worktree, where none of its folders is yet. Each appears whole.
    pub(super) fn place_copy(&self, copy: &WarmCopy) -> Result<()> {
        let (store, here) = (self.warm_store(), self.real_path()?);
        let unfinished = self.unfinished_copy();
        let place = || {
            self.ensure_room(copy.bytes)?;
            remove_trees(&[&unfinished])?;
            let entries = store.list(copy).read()?.context("it was replaced")?;
            let paths = Some((copy.origin.as_str(), here.as_str()));
            copy_entries(&entries, &store.files(copy), &unfinished, paths)?;
            for top in copy.tops.iter().filter(|it| unfinished.join(it).exists()) {
                ensure!(self.is_real_folder(top.parent()), "a link is in its way");
                fs_err::rename(unfinished.join(top), self.path().join(top))?;
            }
            Ok(())
        };
        let placed = place();
        platform::release_free_memory();
        remove_trees(&[&unfinished]).and(placed)
    }

    /// Whether `folder` is in the worktree with no link on the way, which could lead anywhere.
    pub(super) fn is_real_folder(&self, folder: Option<&Path>) -> bool {
        let is_real = |part: &Path| {
            let about = self.path().join(part).symlink_metadata();
            about.is_ok_and(|about| about.is_dir())
        };
        folder.is_some_and(|folder| folder.ancestors().all(is_real))
    }

    fn ensure_room(&self, bytes: u64) -> Result<()> {
        let free = self.repository.free_disk(&self.revision.layout)?;
        let needed = bytes.saturating_add(self.revision.config.limits.free_disk);
        ensure!(free >= needed, "the disk is too full");
        Ok(())
    }

    pub(super) fn note_no_copy(&self, folder: &Path, why: &anyhow::Error) {
        let text = format!("no warm copy of {}: {why:#}", folder.display());
        self.recorder.note(EventKind::Notice, text);
    }
}

/// `paths` is the path to replace in the files that name the origin, and the new one.
fn copy_entries(
    entries: &[Entry],
    from: &Path,
    to: &Path,
    paths: Option<(&str, &str)>,
) -> Result<()> {
    let parents = entries.iter().filter_map(|entry| entry.path().parent());
    for folder in BTreeSet::from_iter(parents) {
        fs_err::create_dir_all(to.join(folder))?;
    }
    let copy = |entry: &Entry| match entry {
        Entry::Folder(path) => Ok(fs_err::create_dir_all(to.join(path))?),
        Entry::Link(path, target) => Ok(fs_err::os::unix::fs::symlink(target, to.join(path))?),
        Entry::File(file) => copy_file(file, &from.join(&file.path), &to.join(&file.path), paths),
    };
    let shares = entries.chunks(share_of(entries.len()));
    side_by_side(shares, |share| share.iter().try_for_each(copy)).map(drop)
}

fn copy_file(file: &KeptFile, from: &Path, to: &Path, paths: Option<(&str, &str)>) -> Result<()> {
    // The copy shares its blocks where the file system can, and is never a hard link.
    let length = fs_err::copy(from, to)?;
    // A power cut can leave a file empty, and somebody may have edited one.
    let modified = optional(fs_err::metadata(from))?.and_then(|it| it.modified().ok());
    let is_intact = length == file.length && modified == Some(file.modified);
    ensure!(is_intact, "{} has changed", from.display());
    if let Some((old, new)) = paths.filter(|_| file.names_origin) {
        fs_err::write(to, fs_err::read_to_string(to)?.replace(old, new))?;
    }
    Ok(File::open(to)?.set_modified(file.modified)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_or_unpinned_copy_has_fewer_uses() {
        let uses = |copy: &WarmCopy| {
            [Warm::Renew, Warm::Any, Warm::Exact, Warm::Never].map(|warm| copy.fits("key", warm))
        };
        let mut copy = WarmCopy::new("pip", Path::new(""), "key".into(), "/tree");
        assert_eq!(uses(&copy), [true, true, true, false]);
        copy.is_pinned = false;
        assert_eq!(uses(&copy), [true, true, false, false]);
        copy.built_at -= RENEWAL_AGE;
        assert_eq!(uses(&copy), [false, true, false, false]);
        copy.built_at -= RENEWAL_AGE;
        assert_eq!(uses(&copy), [false; 4]);
    }
}
