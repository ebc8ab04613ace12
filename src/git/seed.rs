//! Fills many worktrees from one checkout, so that each file is inflated and filtered only once.
//!
//! git itself makes that checkout, the seed, so a copy of it holds exactly what git would have
//! written. Copies share their blocks where the file system can, and are never hard links.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use git2::{Index, IndexEntry, IndexTime};

use super::{Git, Oid, Repo};
use crate::process::platform;
use crate::store::{digest, optional};

/// The settings that shape a checkout.
const SETTINGS: &str =
    r"^(filter\..*|core\.(sparsecheckout|autocrlf|eol|symlinks|attributesfile))$";

/// The seed's index has to be one that the library reads.
const PLAIN_INDEX: [&str; 4] = [
    "core.splitIndex",
    "core.fsmonitor",
    "index.sparse",
    "index.skipHash",
];

const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

/// git reads every file again that is from the same second as the index. Copies are dated this
/// much earlier, so the first `git status` reads none, and any edit still changes their time.
const EARLIER: Duration = Duration::from_secs(2);

/// A checkout of one tree that nobody works in.
pub struct Seed {
    folder: PathBuf,
    tree: Oid,
}

impl Seed {
    /// The seed for `commit` below `store`, made or not. `None` where a copy could differ from
    /// what git would write in `worktree`.
    pub fn of(worktree: &Git, commit: &Oid, store: &Path) -> Result<Option<Self>> {
        let settings = worktree.settings(SETTINGS)?;
        let depends_on_the_worktree =
            |(key, value): &(String, String)| match key.strip_prefix("filter.") {
                // Any other filter might look at where it runs.
                Some(filter) => !filter.starts_with("lfs."),
                None => key == "core.sparsecheckout" && value != "false",
            };
        if settings.iter().any(depends_on_the_worktree) {
            return Ok(None);
        }
        let repo = Repo::open(worktree.dir())?;
        let attributes = optional(fs_err::read(repo.common_dir()?.join("info/attributes")))?;
        let tree = repo.tree_of(commit)?;
        let folder = store.join(digest(serde_json::to_vec(&(&tree, settings, attributes))?)?);
        Ok(Some(Self { folder, tree }))
    }

    pub fn is_made(&self) -> bool {
        self.folder.join("index").exists()
    }

    /// Checks the seed out, in place of any other in its store. Only one process may do this at once.
    pub fn make(&self, worktree: &Git) -> Result<()> {
        optional(fs_err::remove_dir_all(
            self.folder.parent().unwrap_or(&self.folder),
        ))?;
        let (files, unfinished) = (
            self.folder.join("files"),
            self.folder.join("unfinished-index"),
        );
        fs_err::create_dir_all(&files)?;
        let mut git = worktree
            .at(&files)
            .with_variable("GIT_DIR", Repo::open(worktree.dir())?.git_dir()?)
            .with_variable("GIT_WORK_TREE", &files)
            .with_variable("GIT_INDEX_FILE", &unfinished)
            .with_setting("checkout.workers", "0");
        for setting in PLAIN_INDEX {
            git = git.with_setting(setting, "false");
        }
        git.call("read-tree --reset -u --no-recurse-submodules")
            .arg(&self.tree)
            .run()?;
        Ok(fs_err::rename(unfinished, self.folder.join("index"))?)
    }

    /// Writes the files and the index of a newly registered worktree.
    pub fn plant(&self, worktree: &Path) -> Result<()> {
        let repo = Repo::open(worktree)?;
        let format = repo.raw().object_format();
        let seed_index = Index::open_ext(&self.folder.join("index"), format)?;
        ensure!(!seed_index.is_empty(), "the seed is gone");
        let mut index = Index::open_ext(&repo.git_dir()?.join("index"), format)?;
        let earlier = SystemTime::now() - EARLIER;
        let (files, mut last_folder) = (self.folder.join("files"), worktree.as_os_str().to_owned());
        for entry in seed_index.iter() {
            let path = OsStr::from_bytes(&entry.path);
            let (source, target) = (files.join(path), worktree.join(path));
            if let Some(folder) = target
                .parent()
                .filter(|folder| folder.as_os_str() != last_folder)
            {
                fs::create_dir_all(folder)?;
                last_folder = folder.into();
            }
            if entry.mode == SUBMODULE {
                fs::create_dir(&target)?;
                index.add(&entry)?;
                continue;
            }
            // With `core.symlinks` off, a link is a plain file.
            let (original, copy) = if entry.mode == LINK && source.is_symlink() {
                symlink(fs::read_link(&source)?, &target)?;
                (source.symlink_metadata()?, target.symlink_metadata()?)
            } else {
                let (original, copy) = platform::copy_file(&source, &target)?;
                copy.set_modified(earlier)?;
                (original, copy.metadata()?)
            };
            // Also true of names that differ only in case, where the file system folds it.
            ensure!(
                is_as_indexed(&entry, &original),
                "the seed's {path:?} has changed"
            );
            index.add(&with_stat(entry, &copy))?;
        }
        // It keeps the entries, and adds the ids of the folders, which spare git a walk of the trees.
        index.read_tree(&repo.raw().find_tree(repo.id(&self.tree)?)?)?;
        Ok(index.write()?)
    }
}

// The index holds the low 32 bits of each number.

fn is_as_indexed(entry: &IndexEntry, file: &Metadata) -> bool {
    entry.file_size == file.len() as u32 && entry.mtime == time(file.mtime(), file.mtime_nsec())
}

fn with_stat(entry: IndexEntry, file: &Metadata) -> IndexEntry {
    IndexEntry {
        ctime: time(file.ctime(), file.ctime_nsec()),
        mtime: time(file.mtime(), file.mtime_nsec()),
        dev: file.dev() as u32,
        ino: file.ino() as u32,
        uid: file.uid(),
        gid: file.gid(),
        ..entry
    }
}

fn time(seconds: i64, nanoseconds: i64) -> IndexTime {
    IndexTime::new(seconds as _, nanoseconds as u32)
}
