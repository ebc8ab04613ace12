//! A spare of the checkout's `.git`, for a system on which the fence cannot close that folder.
//!
//! No git of the job's writes there, but `rm` or `sed -i` can. The user may be at work in the
//! repository too, and their changes look the same, so only a wrecked one is put back.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::backup::{Backup, copy};
use crate::git::Git;
use crate::store::{make_private_dir, optional};
use crate::text;

const STATE: &str = ".git/swarm";

/// What is set by hand, and has no history from which it could be had again.
const SETTINGS: [&str; 3] = [".git/config", ".git/hooks", ".git/info"];

pub struct Spare(Backup);

impl Spare {
    /// `folder` is outside the fence.
    pub fn make(checkout: &Path, folder: PathBuf) -> Result<Self> {
        let backup = Backup::new(checkout, folder);
        let entries = WalkDir::new(checkout.join(".git")).follow_root_links(false);
        // git and swarm remove their passing files at any moment.
        for entry in entries.into_iter().flatten() {
            let (kind, path) = (entry.file_type(), entry.path().strip_prefix(checkout)?);
            let is_lock = path.extension().is_some_and(|end| end == "lock");
            if is_lock && !path.starts_with(STATE) || !kind.is_file() && !kind.is_symlink() {
                continue;
            }
            let spare = backup.before().join(path);
            make_private_dir(spare.parent().unwrap_or(&spare))?;
            // These are most of the bytes, and are read-only or replaced whole.
            let may_link = path.starts_with(STATE) || path.iter().any(|name| name == "objects");
            if !may_link || fs_err::hard_link(entry.path(), &spare).is_err() {
                optional(copy(entry.path(), &spare))?;
            }
        }
        Ok(Self(backup))
    }

    /// Repairs the repository if it is wrecked. Returns a warning if it was, or if a setting has
    /// changed or a branch is gone. The old files are then kept.
    pub fn finish(self, git: &Git, saved_ref: &str) -> Result<Option<String>> {
        let (backup, folder) = (&self.0, self.0.folder().display());
        let is_gone = |path: &Path| git.dir().join(path).symlink_metadata().is_err();
        if self.is_wrecked(git, saved_ref)? {
            for path in backup.changed_where(|path| is_gone(path) || !path.starts_with(STATE))? {
                backup.restore(&path)?;
            }
            return Ok(Some(format!(
                "the job wrecked .git, which is now as before it; both versions are in {folder}"
            )));
        }
        let is_setting = |path: &Path| SETTINGS.iter().any(|name| path.starts_with(name));
        let is_lost_ref = |path: &Path| path.starts_with(".git/refs") && is_gone(path);
        let changed = backup.changed_where(|path| is_setting(path) || is_lost_ref(path))?;
        backup.keep_only(&changed)?;
        let names = text::list(changed.iter().map(|path| path.display()), 5);
        let warning = format!("{names} changed during the job; the old files are in {folder}");
        Ok((!changed.is_empty()).then_some(warning))
    }

    fn is_wrecked(&self, git: &Git, saved_ref: &str) -> Result<bool> {
        // The library verifies the index's checksum, which git does not. It cannot read every index.
        let is_sound = |top: &Path| git2::Index::open(&top.join(".git/index")).is_ok();
        Ok(!git.call("ls-tree -r").arg(saved_ref).succeeds()?
            || !git.call("ls-files").succeeds()?
            || is_sound(&self.0.before()) && !is_sound(git.dir()))
    }
}
