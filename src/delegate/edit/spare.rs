//! A spare of the checkout's `.git`, for a system on which the fence cannot close that folder.
//!
//! No git of the job's writes there, but `rm` or `sed -i` can. The user may be at work in the
//! repository too, and their changes look the same, so only a wrecked one is put back.

use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use super::backup::{Backup, copy};
use super::list;
use crate::delegate::Workplace;
use crate::delegate::workplace::personal_state;
use crate::error::Problem;
use crate::git::Git;
use crate::store::{make_private_dir, optional};

const STATE: &str = ".git/swarm";
const INDEX: &str = ".git/index";

/// What is set by hand, and has no history from which it could be had again.
const SETTINGS: [&str; 3] = [".git/config", ".git/hooks", ".git/info"];

pub struct Spare(Backup);

impl Spare {
    /// Makes it in a folder outside the fence.
    pub fn make(place: &Workplace, job: &str) -> Result<Self> {
        let folder = personal_state(&place.env)?.join("spares").join(job);
        let backup = Backup::new(&place.root, folder.clone());
        backup.remove_old_neighbours();
        if let Err(error) = Self::fill(&backup, &place.root) {
            let _ = fs_err::remove_dir_all(&folder);
            let cause = format!(
                "cannot keep a spare of .git in {}: {error:#}",
                folder.display()
            );
            let fix = "set XDG_STATE_HOME to a folder of yours with room for it";
            return Err(Problem::refused(cause).hint(fix).into());
        }
        Ok(Self(backup))
    }

    fn fill(backup: &Backup, checkout: &Path) -> Result<()> {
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
        Ok(())
    }

    /// Repairs the repository if it is wrecked. Returns a warning if it was, or if a setting has
    /// changed or a branch is gone. The old files are then kept.
    pub fn finish(self, git: &Git, saved_ref: &str) -> Result<Option<String>> {
        let (backup, folder) = (&self.0, self.0.folder().display());
        let is_gone = |path: &Path| git.dir().join(path).symlink_metadata().is_err();
        let is_wrecked = || {
            let works = git.call("ls-tree -r").arg(saved_ref).succeeds()?
                && git.call("ls-files").succeeds()?;
            anyhow::Ok(!works || self.has_spoilt(git.dir(), Path::new(INDEX)))
        };
        if is_wrecked()? {
            // If that is enough, all that the user and the workers did meanwhile stays.
            let is_object = |path: &Path| path.starts_with(".git/objects");
            let mut restored =
                self.restore(|it| is_object(it) || self.has_spoilt(git.dir(), it))?;
            if is_wrecked()? {
                self.restore(|path| is_gone(path) || !path.starts_with(STATE))?;
                restored = "all of it".into();
            }
            return Ok(Some(format!(
                "the job wrecked .git, so swarm put back {restored}; both versions are in {folder}"
            )));
        }
        let is_setting = |path: &Path| SETTINGS.iter().any(|name| path.starts_with(name));
        let is_lost_ref = |path: &Path| path.starts_with(".git/refs") && is_gone(path);
        let changed = backup.changed_where(|path| is_setting(path) || is_lost_ref(path))?;
        backup.keep_only(&changed)?;
        let names = list(&changed);
        let warning = format!("{names} changed during the job; the old files are in {folder}");
        Ok((!changed.is_empty()).then_some(warning))
    }

    /// Puts back the changed files that are wanted, and names them.
    fn restore(&self, is_wanted: impl Fn(&Path) -> bool) -> Result<String> {
        let paths = self.0.changed_where(is_wanted)?;
        for path in &paths {
            self.0.restore(path)?;
        }
        Ok(list(&paths))
    }

    /// Whether `path` is one that git cannot do without, and has gone or become unreadable.
    fn has_spoilt(&self, checkout: &Path, path: &Path) -> bool {
        let is_readable: fn(&Path) -> bool = match path.to_str() {
            // The library verifies the checksum, which git does not. It cannot read every index.
            Some(INDEX) => |file| git2::Index::open(file).is_ok(),
            Some(".git/config") => |file| git2::Config::open(file).is_ok(),
            Some(".git/HEAD") => |_| true,
            _ => return false,
        };
        let is_sound = |top: &Path| top.join(path).exists() && is_readable(&top.join(path));
        is_sound(&self.0.before()) && !is_sound(checkout)
    }
}
