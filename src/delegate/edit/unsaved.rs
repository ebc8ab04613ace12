//! Finds what a commit of the checkout does not hold: ignored and omitted files, files that git is
//! told not to look at, and the insides of other repositories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Access, access};
use walkdir::WalkDir;

use crate::git::{Git, Repo, Saved};
use crate::workspace::is_cache;

/// How much is copied before a job, in files and in bytes.
#[derive(Clone, Copy)]
struct Budget(usize, u64);

const USUAL: Budget = Budget(20_000, 256_000_000);
/// For where the rest cannot be closed, and so would keep the job from running.
const LARGE: Budget = Budget(200_000, 4_000_000_000);

impl Budget {
    fn covers(self, files: usize, bytes: u64) -> bool {
        files <= self.0 && bytes <= self.1
    }
}

/// What builds and package managers fill. One that is too large to copy can be made again.
const OUTPUT: &str = "build _build dist out target obj bin vendor deps Pods coverage \
    .next .nuxt .svelte-kit .angular .nx .parcel-cache";

/// Paths are relative to the checkout. Caches and installed packages are in none of the lists.
#[derive(Default)]
pub struct Unsaved {
    /// Files and links that can be copied.
    pub files: Vec<PathBuf>,
    /// Files and folders that cannot, being too large or unreadable.
    pub too_large: Vec<PathBuf>,
    /// Other worktrees of this repository, and the git folders of others if they can be closed.
    pub apart: Vec<PathBuf>,
}

/// A file, or a folder with all that is in it. It is copied whole or not at all.
#[derive(Default)]
struct Part {
    path: PathBuf,
    files: Vec<PathBuf>,
    bytes: u64,
    apart: Vec<PathBuf>,
}

impl Unsaved {
    pub fn find(git: &Git, saved: &Saved, can_close: bool) -> Result<Self> {
        let survey = Survey {
            checkout: git.dir(),
            common_dir: Repo::open(git.dir())?.common_dir()?,
            can_close,
        };
        let parts = hidden_from_git(git)?.into_iter();
        let parts = parts.chain(git.omitted_paths(saved)?);
        let mut parts: Vec<_> = parts.map(|path| survey.measure(path)).collect();
        // The smallest first, so that one large folder does not crowd out a `.env`.
        parts.sort_by_key(|part| part.bytes.saturating_add(part.files.len() as u64 * 4096));
        let (mut unsaved, mut bytes) = (Self::default(), 0_u64);
        for part in parts {
            let total = bytes.saturating_add(part.bytes);
            let files = unsaved.files.len() + part.files.len();
            if survey.budget(&part.path).covers(files, total) {
                unsaved.files.extend(part.files);
                bytes = total;
            } else if !is_output(&part.path) {
                unsaved.too_large.push(part.path);
            }
            unsaved.apart.extend(part.apart);
        }
        Ok(unsaved)
    }
}

fn is_output(path: &Path) -> bool {
    OUTPUT.split(' ').any(|name| path.ends_with(name))
}

struct Survey<'a> {
    checkout: &'a Path,
    common_dir: PathBuf,
    can_close: bool,
}

impl Survey<'_> {
    fn budget(&self, path: &Path) -> Budget {
        if self.can_close || is_output(path) {
            USUAL
        } else {
            LARGE
        }
    }

    /// It stops as soon as the part is too large.
    fn measure(&self, path: PathBuf) -> Part {
        let (checkout, budget) = (self.checkout, self.budget(&path));
        let walk = WalkDir::new(checkout.join(&path)).follow_root_links(false);
        let mut walk = walk.into_iter();
        let mut part = Part {
            path,
            ..Part::default()
        };
        while budget.covers(part.files.len(), part.bytes)
            && let Some(entry) = walk.next()
        {
            // What is gone, or in a folder that cannot be entered, is out of a job's reach too.
            let Ok(entry) = entry else { continue };
            let (kind, name) = (entry.file_type(), entry.file_name());
            let path = entry.path().strip_prefix(checkout).unwrap_or(entry.path());
            if kind.is_file() && access(entry.path(), Access::READ_OK).is_err() {
                part.bytes = u64::MAX;
            } else if kind.is_file() || kind.is_symlink() {
                let bytes = entry.metadata().map_or(0, |about| about.len());
                part.bytes = part.bytes.saturating_add(bytes);
                part.files.push(path.into());
            } else if !kind.is_dir() {
                continue;
            } else if name == ".git" && self.can_close || self.is_our_worktree(entry.path()) {
                part.apart.push(path.into());
                walk.skip_current_dir();
            } else if name == "__pycache__" || is_cache(checkout, &path.to_string_lossy()) {
                walk.skip_current_dir();
            }
        }
        part
    }

    /// Someone else may be at work in one, and `undo` must not take that back.
    fn is_our_worktree(&self, folder: &Path) -> bool {
        let theirs = || Repo::open(folder).and_then(|repo| repo.common_dir());
        folder.join(".git").is_file() && theirs().is_ok_and(|theirs| theirs == self.common_dir)
    }
}

/// The files and folders whose changes `git add --all` would not take.
fn hidden_from_git(git: &Git) -> Result<Vec<PathBuf>> {
    let status = "status --porcelain -z --no-renames --untracked-files=all --ignored=matching";
    let untracked = git.call(status).bytes()?;
    let untracked = untracked.split(|&byte| byte == 0).filter_map(|entry| {
        // Of the untracked folders, only a repository is listed whole.
        let repository = || entry.strip_prefix(b"?? ")?.strip_suffix(b"/");
        entry.strip_prefix(b"!! ").or_else(repository)
    });
    // Each is `TAG MODE ID STAGE<tab>PATH`.
    let tracked = git.call("ls-files -z -v --stage").bytes()?;
    let tracked = tracked.split(|&byte| byte == 0).filter_map(|entry| {
        let is_hidden = matches!(entry, [b'h' | b's' | b'S', ..]) || entry.starts_with(b"H 160000");
        let mut fields = entry.splitn(2, |&byte| byte == b'\t');
        fields.nth(1).filter(|_| is_hidden)
    });
    let paths = untracked.chain(tracked).map(OsStr::from_bytes);
    // Without a closing slash.
    Ok(Vec::from_iter(
        paths.map(|path| Path::new(path).components().collect()),
    ))
}
