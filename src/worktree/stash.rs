//! Gives each worktree a stash of its own, through a `git` that comes first on its PATH.
//!
//! git has one stash for all worktrees, and no setting or hook that keeps `git stash pop` from
//! taking the user's newest entry. The gate looks for what gets past this `git`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Folders, Repository};
use crate::store::{write_if_changed, write_script};
use crate::text::quote_path;

/// The folder that holds that `git`.
pub(super) fn folder(files: &Folders) -> PathBuf {
    files.git_settings_dir().join("bin")
}

pub(super) fn write(repository: &Repository) -> Result<()> {
    let stand_in = folder(&repository.folders).join("git");
    // The swarm may have been launched from a worker's shell.
    let mut programs = repository.env.which_all("git", repository.git.dir());
    let real = programs.find(|program| *program != stand_in);
    let (home, copy) = (
        repository.env.path("HOME").unwrap_or_default(),
        repository.folders.git_settings_dir().join("users-config"),
    );
    let settings = std::fs::read_to_string(home.join(".gitconfig")).unwrap_or_default();
    write_if_changed(&copy, &with_includes_from_home(&settings))?;
    let script = format!(
        "real={} ours={}\n{}",
        quote_path(&real.context("git is not installed")?),
        quote_path(&repository.common_dir),
        include_str!("git.sh")
    );
    write_script(&stand_in, &script)
}

/// git looks for an included file beside the one that names it.
fn with_includes_from_home(settings: &str) -> String {
    let line = |line: &str| match line.split_once('=') {
        Some((key, path))
            if key.trim() == "path" && !path.trim_matches([' ', '"']).starts_with(['/', '~']) =>
        {
            format!("path = ~/{}", path.trim())
        }
        _ => line.into(),
    };
    Vec::from_iter(settings.lines().map(line)).join("\n")
}
