//! pnpm, uv and Bun install by hard links to their caches. An edit to a package in one worktree
//! would then change it in all the others, and in the cache.

use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use crate::git::PathStatus;
use crate::process::Env;
use crate::shell;
use crate::store::copy_file;
use crate::worktree::caches::holds_packages;

/// Has uv and pnpm copy, which shares blocks where the file system can. The user's own choice
/// stays.
pub fn ask_for_copies(env: &mut Env, worktree: &Path) {
    let mut settings = vec![
        ("UV_LINK_MODE", "copy"),
        ("pnpm_config_package_import_method", "clone-or-copy"),
    ];
    // Older versions of pnpm read only this name, of which npm warns.
    if worktree.join("pnpm-lock.yaml").exists() {
        settings.push(("npm_config_package_import_method", "clone-or-copy"));
    }
    for (name, value) in settings {
        if env.get(name).is_none() {
            env.set(name, value);
        }
    }
}

/// Bun has no such variable, so each link among the packages that `setup` has `made` with it is
/// replaced by a copy.
pub fn undo_hard_links(setup: &str, worktree: &Path, made: &[PathStatus]) -> Result<()> {
    if !shell::invocations(setup)
        .iter()
        .any(|it| it.program == "bun")
    {
        return Ok(());
    }
    let tops = made.iter().filter(|it| holds_packages(&it.path));
    // Without the final slash, a folder that is a link is not entered.
    let tops = tops.map(|top| worktree.join(top.exact_path.components().as_path()));
    let entries = tops.flat_map(|top| WalkDir::new(top).follow_root_links(false));
    let is_linked = |entry: &walkdir::DirEntry| {
        entry.file_type().is_file() && entry.metadata().is_ok_and(|about| about.nlink() > 1)
    };
    let files = Vec::from_iter(entries.flatten().filter(is_linked));
    (files.iter()).try_for_each(|file| copy_file(file.path(), file.path()))
}
