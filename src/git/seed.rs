//! Fills many worktrees from one checkout, so that each file is inflated and filtered only once.
//!
//! git itself makes that checkout, the seed, so a copy of it holds exactly what git would have
//! written. Copies share their blocks where the file system can, and are never hard links. The
//! last worktree takes the seed's own files.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use git2::{Index, IndexEntry, IndexTime};
use walkdir::WalkDir;

use super::{Git, Oid, Repo};
use crate::process::platform::Copier;
use crate::store::{digest, optional, remove_trees, share_of, side_by_side};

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

    /// For the locks of those who copy it. It goes with the seed.
    pub fn users_dir(&self) -> PathBuf {
        self.folder.join("users")
    }

    pub fn is_made(&self) -> bool {
        self.folder.join("index").exists()
    }

    /// Checks the seed out, in place of any other in its store. Only one process may do this at once.
    pub fn make(&self, worktree: &Git) -> Result<()> {
        remove_trees(&[self.folder.parent().unwrap_or(&self.folder)])?;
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
    pub fn copy_to(&self, worktree: &Path) -> Result<()> {
        let (repo, files) = (Repo::open(worktree)?, self.folder.join("files"));
        let mut entries = self.entries(&repo)?;
        let share = share_of(entries.len());
        side_by_side(entries.chunks_mut(share), |share| {
            copy_files(share, &files, worktree)
        })?;
        self.write_index(&repo, &entries)
    }

    /// Like [`Self::copy_to`], but it uses the seed up, once `await_copies` has returned.
    pub fn move_to(&self, worktree: &Path, await_copies: impl Fn() -> Result<()>) -> Result<()> {
        let (repo, files) = (Repo::open(worktree)?, self.folder.join("files"));
        let mut entries = self.entries(&repo)?;
        // An editor or a file manager may have left something in it.
        let found = WalkDir::new(&files).into_iter().flatten();
        let found = found.filter(|found| !found.file_type().is_dir()).count();
        let tracked = entries.iter().filter(|entry| entry.mode != SUBMODULE);
        ensure!(found == tracked.count(), "the seed holds other files");
        let earlier = SystemTime::now() - EARLIER;
        for entry in entries.iter_mut().filter(|entry| entry.mode != SUBMODULE) {
            let path = files.join(path_of(entry));
            let about = path.symlink_metadata()?;
            ensure_unchanged(entry, &about)?;
            if about.is_file() && about.modified()? > earlier {
                backdate(entry, &File::open(path)?, earlier)?;
            } else {
                set_stat(entry, &about);
            }
        }

        await_copies()?;
        fs_err::remove_file(self.folder.join("index"))?;
        for found in fs_err::read_dir(&files)? {
            let found = found?;
            fs_err::rename(found.path(), worktree.join(found.file_name()))?;
        }
        // A rename changes the ctime of what it names.
        for entry in entries.iter_mut().filter(|e| !e.path.contains(&b'/')) {
            set_stat(entry, &worktree.join(path_of(entry)).symlink_metadata()?);
        }
        self.write_index(&repo, &entries)
    }

    fn entries(&self, repo: &Repo) -> Result<Vec<IndexEntry>> {
        let index = Index::open_ext(&self.folder.join("index"), repo.raw().object_format())?;
        ensure!(!index.is_empty(), "the seed is gone");
        Ok(index.iter().collect())
    }

    fn write_index(&self, repo: &Repo, entries: &[IndexEntry]) -> Result<()> {
        let path = repo.git_dir()?.join("index");
        let mut index = Index::open_ext(&path, repo.raw().object_format())?;
        entries.iter().try_for_each(|entry| index.add(entry))?;
        // It keeps the entries, and adds the ids of the folders, which spare git a walk of the trees.
        index.read_tree(&repo.raw().find_tree(repo.id(&self.tree)?)?)?;
        Ok(index.write()?)
    }
}

/// Makes each entry describe its copy.
fn copy_files(entries: &mut [IndexEntry], from: &Path, to: &Path) -> Result<()> {
    let earlier = SystemTime::now() - EARLIER;
    for neighbours in entries.chunk_by_mut(|one, next| folder_of(one) == folder_of(next)) {
        let folder = neighbours.first().map(folder_of).unwrap_or_default();
        let (from, to) = (from.join(folder), to.join(folder));
        fs::create_dir_all(&to)?;
        let copier = Copier::between(&from, &to)?;
        for entry in neighbours {
            let name = path_of(entry).file_name().unwrap_or_default();
            if entry.mode == SUBMODULE {
                fs::create_dir(to.join(name))?;
            // With `core.symlinks` off, a link is a plain file.
            } else if entry.mode == LINK && from.join(name).is_symlink() {
                let (source, target) = (from.join(name), to.join(name));
                ensure_unchanged(entry, &source.symlink_metadata()?)?;
                symlink(fs::read_link(&source)?, &target)?;
                set_stat(entry, &target.symlink_metadata()?);
            } else {
                let (original, copy) = copier.copy(name)?;
                ensure_unchanged(entry, &original)?;
                backdate(entry, &copy, earlier)?;
            }
        }
    }
    Ok(())
}

fn folder_of(entry: &IndexEntry) -> &OsStr {
    let end = entry.path.iter().rposition(|&byte| byte == b'/');
    OsStr::from_bytes(&entry.path[..end.unwrap_or(0)])
}

fn path_of(entry: &IndexEntry) -> &Path {
    OsStr::from_bytes(&entry.path).as_ref()
}

fn backdate(entry: &mut IndexEntry, file: &File, to: SystemTime) -> Result<()> {
    file.set_modified(to)?;
    set_stat(entry, &file.metadata()?);
    Ok(())
}

// The index holds the low 32 bits of each number.

/// An edit makes a file newer. [`Seed::move_to`] makes it older, while others still copy it.
fn ensure_unchanged(entry: &IndexEntry, file: &Metadata) -> Result<()> {
    let indexed = (
        entry.mtime.seconds().into(),
        entry.mtime.nanoseconds().into(),
    );
    let is_same =
        entry.file_size == file.len() as u32 && (file.mtime(), file.mtime_nsec()) <= indexed;
    ensure!(is_same, "the seed's {:?} has changed", path_of(entry));
    Ok(())
}

fn set_stat(entry: &mut IndexEntry, file: &Metadata) {
    entry.ctime = time(file.ctime(), file.ctime_nsec());
    entry.mtime = time(file.mtime(), file.mtime_nsec());
    (entry.dev, entry.ino) = (file.dev() as u32, file.ino() as u32);
    (entry.uid, entry.gid) = (file.uid(), file.gid());
}

fn time(seconds: i64, nanoseconds: i64) -> IndexTime {
    IndexTime::new(seconds as _, nanoseconds as u32)
}
