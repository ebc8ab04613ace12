//! The places that the fence lets a job write to.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Policy, home};
use crate::git::Repo;
use crate::process::{Env, platform};
use crate::stack;
use crate::store::make_private_dir;

/// For root, Yarn 1 ignores the home folder.
const YARN_CACHE_OF_ROOT: &str = "/usr/local/share/.cache/yarn";

/// The temp folders, the package caches and the config's `writable`.
pub(super) fn outside_the_project(policy: &Policy, env: &Env) -> Vec<PathBuf> {
    let (home, checkout) = (home(env), policy.checkout);
    let mut writable: Vec<PathBuf> = ["/dev", "/tmp", "/var/tmp"].map(Into::into).into();
    writable.extend(platform::CACHES.iter().map(|folder| home.join(folder)));

    let mut made = Vec::from_iter(env.folder("XDG_CACHE_HOME", ".cache"));
    made.extend(env.path("TMPDIR"));
    for stack in stack::all() {
        made.extend(
            stack
                .download_variables
                .iter()
                .filter_map(|it| env.path(it)),
        );
        for downloads in &stack.downloads {
            let root = (env.path(&downloads.variable)).unwrap_or(home.join(&downloads.home));
            let folders = downloads.folders.iter().map(|folder| root.join(folder));
            let is_installed = |program: &String| env.which(program, checkout).is_some();
            // A wrapper in a subfolder is not looked for, but its first run has left these.
            if !folders.clone().any(|it| it.exists())
                && !downloads.programs.iter().any(is_installed)
            {
                continue;
            }
            made.extend(folders);
            for file in downloads.files.iter().map(|name| root.join(name)) {
                if root.is_absolute() && make_private_dir(&root).is_ok() {
                    let _ = std::fs::File::create_new(&file);
                    writable.push(file);
                }
            }
        }
    }
    if rustix::process::getuid().is_root() && env.which("yarn", checkout).is_some() {
        made.push(YARN_CACHE_OF_ROOT.into());
    }
    made.extend(policy.config.writable.iter().map(|it| policy.place(it)));
    made.retain(|path| path.is_absolute());
    for path in made.iter().filter(|path| !path.exists()) {
        // If it cannot be made, nobody could have written there anyway.
        let _ = make_private_dir(path);
    }
    writable.extend(made);
    writable
}

/// What git writes for `worktree`, and if it `commits`, for the workers' branches. A hook keeps
/// each worker to its own.
pub fn git_paths(common_dir: &Path, worktree: &Path, commits: bool) -> Result<Vec<PathBuf>> {
    let mut paths = vec![common_dir.join("objects"), common_dir.join("lfs")];
    // There is none before the worktree is made.
    paths.extend(Repo::open(worktree).and_then(|repo| repo.git_dir()));
    if !commits {
        return Ok(paths);
    }
    if common_dir.join("reftable").exists() {
        // All refs share these files.
        paths.push(common_dir.join("reftable"));
        return Ok(paths);
    }
    for folder in branch_folders(common_dir) {
        // `git gc` would remove the folder once it is empty, and the rule with it.
        if !folder.join(KEEP).exists() {
            fs_err::create_dir_all(&folder)?;
            fs_err::write(folder.join(KEEP), "")?;
        }
        paths.push(folder);
    }
    Ok(paths)
}

/// git takes no file whose name starts with a dot for a ref.
const KEEP: &str = ".keep";

fn branch_folders(common_dir: &Path) -> [PathBuf; 2] {
    ["refs/heads/worker", "logs/refs/heads/worker"].map(|folder| common_dir.join(folder))
}

/// Undoes what [`git_paths`] made, which would stand in the way of a branch named `worker`.
pub fn release_branch_folders(common_dir: &Path) {
    for folder in branch_folders(common_dir) {
        let _ = std::fs::remove_file(folder.join(KEEP));
        let _ = std::fs::remove_dir(folder);
    }
}
