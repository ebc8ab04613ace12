//! Keeps a writing job's hands off the repository: its refs, its index and its settings.
//!
//! The fence makes the git folder read-only. The `git` on the job's PATH refuses what would write
//! there, and says why. Where the fence cannot close the folder, no other git works in it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::git::Repo;
use crate::process::{self, Env, Launcher};
use crate::store::{write_atomically, write_script};
use crate::text::{quote, quote_path};
use crate::workspace::guard::{NO_PUSH, config_value, include};

/// The git commands that change history, the index, or files behind the job's back.
pub const FORBIDDEN: &str = "commit push reset clean checkout switch restore stash rebase merge \
    pull add stage rm mv am cherry-pick revert update-ref update-index read-tree checkout-index";

/// These write too, but are too rarely wanted to be worth a model's attention.
const ALSO_REFUSED: &str = "fetch gc prune repack maintenance bisect filter-branch fast-import";

/// git stops at a file of settings that it cannot read, and names the file.
const BAR: (&str, &str) = ("use-the-git-on-your-PATH", "[");

const TRIAL_TIME: Duration = Duration::from_secs(60);

/// Makes the git folder read-only for all that `launcher` starts. False if this system cannot.
pub fn close_git(launcher: &mut Launcher, checkout: &Path) -> Result<bool> {
    let mut closed = launcher.clone();
    let Some(fence) = &mut closed.fence else {
        return Ok(false);
    };
    fence.closed = vec![checkout.join(".git"), Repo::open(checkout)?.common_dir()?];
    fence.closed.dedup();
    let (trial, _) = closed.command(&["/bin/sh", "-c", ""]);
    let works = process::run(trial, b"", TRIAL_TIME)?.status.success();
    if works {
        *launcher = closed;
    }
    Ok(works)
}

/// Restrains git in the repository of `checkout`, and in no other, with files in `scratch`.
///
/// `temp` is a folder that the job can write to.
pub fn restrain_git(
    env: &mut Env,
    checkout: &Path,
    scratch: &Path,
    temp: &Path,
    is_closed: bool,
) -> Result<()> {
    let real = env.which("git", checkout).context("git is not installed")?;
    let common_dir = Repo::open(checkout)?.common_dir()?;
    let mut add_settings = |name: &str, settings: &str| {
        write_atomically(&scratch.join(name), settings.as_bytes())?;
        include(env, &common_dir, &scratch.join(name));
        anyhow::Ok(quote(env.get("GIT_CONFIG_COUNT").unwrap_or_default()))
    };
    // Git LFS stores each changed file that `git status` looks at.
    let storage = config_value(&temp.to_string_lossy());
    let settings = format!("[lfs]\nstorage = {storage}\n[url \"{NO_PUSH}\"]\npushInsteadOf =\n");
    let free = add_settings("git-settings", &settings)?;
    let barred = match is_closed {
        true => free.clone(),
        false => add_settings(BAR.0, BAR.1)?,
    };

    let script = format!(
        "real={} ours={} verbs='{FORBIDDEN} {ALSO_REFUSED}' barred={barred} free={free}\n{}",
        quote_path(&real),
        quote_path(&common_dir),
        include_str!("git.sh")
    );
    let folder = scratch.join("bin");
    write_script(&folder.join("git"), &script)?;
    env.prepend_path(&folder);
    Ok(())
}
