//! The ignored files that `copy` and `.worktreeinclude` bring over from the user's checkout, and
//! the user's own instructions for agents.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::surroundings::normalized;
use super::{Copied, instructions, is_cache};
use crate::git::{Git, INCLUDE_FILE};
use crate::model::Revision;
use crate::plan::Pattern;
use crate::store::{digest, give_access, move_aside, optional, share_of, side_by_side};

pub struct Copies {
    checkout: PathBuf,
    /// Where an edited copy goes when a newer one takes its place.
    kept: PathBuf,
    /// Relative to the checkout, in order.
    files: Vec<(PathBuf, Metadata)>,
    /// Those that were asked for by name, and not with all of their folder.
    named: BTreeSet<PathBuf>,
}

impl Copies {
    pub fn find(git: &Git, revision: &Revision) -> Result<Self> {
        let (checkout, patterns) = (&revision.layout.checkout, &revision.config.copy);
        let git = git.at(checkout);
        let mut paths = BTreeSet::new();
        if !patterns.is_empty() {
            let roots = patterns.iter().flat_map(Pattern::roots).map(|it| it.path);
            let everywhere = (!patterns.iter().all(Pattern::is_rooted)).then_some("");
            let ignored = git.ignored_files(roots.chain(everywhere))?.into_iter();
            let wanted =
                |path: &PathBuf| patterns.iter().any(|p| p.matches(&path.to_string_lossy()));
            paths.extend(ignored.filter(wanted));
        }
        if checkout.join(INCLUDE_FILE).is_file() {
            paths.extend(git.only_ignored(&git.files_listed_in(INCLUDE_FILE)?)?);
        }
        let instructions = instructions::uncommitted(revision);
        if !instructions.is_empty() {
            paths.extend(git.only_ignored(&instructions)?);
        }
        let included = std::fs::read_to_string(checkout.join(INCLUDE_FILE)).unwrap_or_default();
        let is_named = |path: &&PathBuf| {
            // No file has this name, so only a pattern for any file matches it.
            let any_other = path.with_file_name("\0");
            let (name, any_other) = (path.to_string_lossy(), any_other.to_string_lossy());
            let mut lines = included.lines().map(|it| it.trim().trim_start_matches('/'));
            (patterns.iter()).any(|it| it.matches(&name) && !it.matches(&any_other))
                || lines.any(|line| !line.is_empty() && path.ends_with(line))
        };
        let named = paths.iter().filter(is_named).cloned().collect();
        let mut files = Vec::new();
        for path in paths {
            // A folder in this list is a repository of its own, such as a worker's worktree.
            let about = optional(fs_err::symlink_metadata(checkout.join(&path)))?;
            files.extend(about.filter(|it| !it.is_dir()).map(|about| (path, about)));
        }
        Ok(Self {
            checkout: checkout.clone(),
            kept: revision.layout.kept_dir(),
            files,
            named,
        })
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
        let is_packages = |path: &Path| {
            (crate::stack::all().iter()).any(|it| it.packages.cover(&path.to_string_lossy()))
        };
        let own = (self.files.iter()).filter(move |(path, _)| !is_packages(path));
        own.map(|(path, about)| (path.as_path(), about.len()))
    }

    /// The files that were asked for by name. They may hold work even inside a cache's folder.
    pub fn named(&self) -> impl Iterator<Item = &PathBuf> {
        self.named.iter()
    }

    fn is_cached(&self, worktree: &Path, path: &Path) -> bool {
        !self.named.contains(path) && is_cache(worktree, &path.to_string_lossy())
    }

    pub fn contains(&self, path: &Path) -> bool {
        let found = self.files.binary_search_by_key(&path, |(file, _)| file);
        found.is_ok()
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
        if self.files.is_empty() {
            return Ok(false);
        }
        let (shares, known) = (
            self.files.chunks(share_of(self.files.len())),
            Copied::of(worktree),
        );
        let copied =
            side_by_side(shares, |share| self.copy_share(share, worktree, &known))?.concat();
        let own = copied.iter().filter(|it| !self.is_cached(worktree, it));
        known.add(own.copied())?;
        Ok(!copied.is_empty())
    }

    /// Removes an outdated copy. One that was edited in a task's worktree is set aside.
    fn make_room(&self, path: &Path, worktree: &Path, known: &Copied) -> Result<()> {
        let name = worktree.file_name().unwrap_or_default().to_string_lossy();
        let file = worktree.join(path);
        give_access(file.parent().unwrap_or(worktree));
        let holds_no_work = name.starts_with('_') || self.is_cached(worktree, path);
        match holds_no_work || !known.is_edited(path, &self.checkout) {
            true => Ok(fs_err::remove_file(file)?),
            false => move_aside(
                &file,
                &self.kept.join(format!("{name}.replaced")).join(path),
            ),
        }
    }

    /// Copies one thread's share of the files, and returns those that were due.
    fn copy_share<'f>(
        &self,
        files: &'f [(PathBuf, Metadata)],
        worktree: &Path,
        known: &Copied,
    ) -> Result<Vec<&'f Path>> {
        let changed = |about: &Metadata| (about.ctime(), about.ctime_nsec());
        let (mut last_folder, mut copied) = (None, Vec::new());
        for (path, about) in files {
            let target = worktree.join(path);
            match optional(fs_err::symlink_metadata(&target))? {
                Some(ours) if changed(&ours) > changed(about) => continue,
                Some(_) => self.make_room(path, worktree, known)?,
                None if last_folder.replace(path.parent()) == Some(path.parent()) => {}
                None => fs_err::create_dir_all(target.parent().unwrap_or(worktree))?,
            }
            copied.push(path.as_path());
            let source = self.checkout.join(path);
            if about.is_symlink() {
                // A link into the checkout would have the worktree's check judge the user's files.
                let mut link = fs_err::read_link(&source)?;
                // A file outside the checkout lies elsewhere as seen from a worktree.
                let whole = normalized(&source.with_file_name(&link));
                if !whole.starts_with(&self.checkout) && whole.is_file() {
                    link = whole;
                }
                let inside = link
                    .strip_prefix(&self.checkout)
                    .map(|rest| worktree.join(rest));
                fs_err::os::unix::fs::symlink(inside.unwrap_or(link), &target)?;
            } else {
                // The copy shares its blocks where the file system can.
                fs_err::copy(&source, &target)?;
            }
        }
        Ok(copied)
    }
}
