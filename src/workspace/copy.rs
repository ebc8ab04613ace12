//! The ignored files that `copy` and `.worktreeinclude` bring over from the user's checkout.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::setup::PACKAGES;
use crate::git::Git;
use crate::plan::Pattern;
use crate::state::Mission;
use crate::store::{digest, optional, share_of, side_by_side};

const INCLUDE_FILE: &str = ".worktreeinclude";

pub struct Copies {
    checkout: PathBuf,
    /// Relative to the checkout, in order.
    files: Vec<(PathBuf, Metadata)>,
}

impl Copies {
    pub fn find(git: &Git, mission: &Mission) -> Result<Self> {
        let (checkout, patterns) = (&mission.checkout, &mission.config.copy);
        let git = git.at(checkout);
        let mut paths = BTreeSet::new();
        if !patterns.is_empty() {
            let ignored = git
                .ignored_files(patterns.iter().map(fixed_start))?
                .into_iter();
            let wanted =
                |path: &PathBuf| patterns.iter().any(|p| p.matches(&path.to_string_lossy()));
            paths.extend(ignored.filter(wanted));
        }
        if checkout.join(INCLUDE_FILE).is_file() {
            paths.extend(git.only_ignored(&git.files_listed_in(INCLUDE_FILE)?)?);
        }
        let mut files = Vec::new();
        for path in paths {
            let source = checkout.join(&path);
            // A folder in this list is a repository of its own, such as a worker's worktree.
            let about = optional(fs_err::symlink_metadata(&source))?;
            files.extend(
                about
                    .filter(|about| !about.is_dir())
                    .map(|about| (path, about)),
            );
        }
        let checkout = checkout.clone();
        Ok(Self { checkout, files })
    }

    /// Changes whenever one of the files does.
    pub fn digest(&self) -> Result<String> {
        let mut listing = Vec::new();
        for (path, about) in &self.files {
            listing.extend(path.as_os_str().as_encoded_bytes());
            writeln!(
                listing,
                " {} {} {}",
                about.len(),
                about.ctime(),
                about.ctime_nsec()
            )?;
        }
        digest(listing)
    }

    /// Each file that is no part of an installed package, with its length.
    pub fn own_files(&self) -> impl Iterator<Item = (&Path, u64)> {
        let is_packages = |part: &OsStr| PACKAGES.iter().any(|folder| part == *folder);
        let own = (self.files.iter()).filter(move |(path, _)| !path.iter().any(is_packages));
        own.map(|(path, about)| (path.as_path(), about.len()))
    }

    /// Whether `path` is one of the files, or a folder with some of them.
    pub fn covers(&self, path: &str) -> bool {
        let next = self
            .files
            .partition_point(|(file, _)| file.as_path() < Path::new(path));
        self.files
            .get(next)
            .is_some_and(|(file, _)| file.starts_with(path))
    }

    /// Copies each file that `worktree` lacks, or has not had since the user changed it.
    /// Returns whether there was any.
    pub fn copy_to(&self, worktree: &Path) -> Result<bool> {
        let shares = self.files.chunks(share_of(self.files.len()));
        Ok(side_by_side(shares, |share| self.copy_share(share, worktree))?.contains(&true))
    }

    fn copy_share(&self, files: &[(PathBuf, Metadata)], worktree: &Path) -> Result<bool> {
        let changed = |about: &Metadata| (about.ctime(), about.ctime_nsec());
        let (mut last_folder, mut has_copied) = (None, false);
        for (path, about) in files {
            let target = worktree.join(path);
            match optional(fs_err::symlink_metadata(&target))? {
                Some(ours) if changed(&ours) > changed(about) => continue,
                Some(_) => fs_err::remove_file(&target)?,
                None if last_folder.replace(path.parent()) == Some(path.parent()) => {}
                None => fs_err::create_dir_all(target.parent().unwrap_or(worktree))?,
            }
            has_copied = true;
            let source = self.checkout.join(path);
            if about.is_symlink() {
                // A link into the checkout would have the worktree's check judge the user's files.
                let link = fs_err::read_link(&source)?;
                let inside = link
                    .strip_prefix(&self.checkout)
                    .map(|rest| worktree.join(rest));
                fs_err::os::unix::fs::symlink(inside.unwrap_or(link), &target)?;
            } else {
                // It shares the blocks where the file system can.
                fs_err::copy(&source, &target)?;
            }
        }
        Ok(has_copied)
    }
}

/// The folder or file that all matches are in.
fn fixed_start(pattern: &Pattern) -> String {
    let text = pattern.to_string();
    let fixed = text.split(['*', '?', '{', '\\']).next().unwrap_or_default();
    let folder = fixed.rsplit_once('/').map_or("", |(folder, _)| folder);
    pattern.literal().unwrap_or(folder).into()
}
