//! What swarm has to know of a package manager to put a copy in the place of its install.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::embedded::Inspector;
use super::store::Entry;

pub(super) struct Recipe {
    pub tool: &'static str,
    /// How many of the steps of `setup` it stands for.
    pub steps: usize,
    /// A digest of all that the third-party packages depend on.
    pub key: String,
    /// The folders that it fills, from the top of the worktree.
    pub tops: Vec<PathBuf>,
    /// The command that fills them.
    pub install: String,
    pub installer: Box<dyn Installer>,
}

pub(super) trait Installer {
    /// What may be kept of the `tops` that were just filled.
    fn portable_files(&self, inspector: &Inspector, tops: &[PathBuf]) -> Result<Vec<Entry>>;

    /// Whether the project's files name the version of each package that was just installed.
    fn is_pinned(&self, worktree: &Path) -> bool;

    /// What the project that was just installed asks for, where the key may not cover that.
    fn required(&self, _worktree: &Path) -> Vec<String> {
        Vec::new()
    }

    /// The command that does the part of the install that no copy holds. `is_copy` is false where
    /// the packages come from [`Recipe::install`].
    fn rest(&self, worktree: &Path, is_copy: bool) -> Option<String>;

    /// Whether that command is the package manager's usual way, as a fresh clone would take it.
    fn is_rest_exact(&self) -> bool;
}
