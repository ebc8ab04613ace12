//! Gives each worktree a stash of its own, through a `git` that comes first on its PATH.
//!
//! git has one stash for all worktrees, and no setting or hook that keeps `git stash pop` from
//! taking the user's newest entry. The gate looks for what gets past this `git`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::state::{Files, Project};
use crate::store::write_script;
use crate::text::quote_path;

/// The folder that holds that `git`.
pub(super) fn folder(files: &Files) -> PathBuf {
    files.guard_dir().join("bin")
}

pub(super) fn write(project: &Project) -> Result<()> {
    let stand_in = folder(&project.files).join("git");
    // The swarm may have been launched from a worker's shell.
    let mut programs = project.env.which_all("git", project.git.dir());
    let real = programs.find(|program| *program != stand_in);
    let script = format!(
        "real={} ours={}\n{}",
        quote_path(&real.context("git is not installed")?),
        quote_path(&project.common_dir),
        include_str!("git.sh")
    );
    write_script(&stand_in, &script)
}
