//! An agent's own folder, inside the fence.
//!
//! Most agents create and replace files right beside the user's settings, and a fence cannot allow
//! that alone. So each run gets a folder of links to the user's entries. What the agent adds there
//! ends with the run, and the fence still decides what may be written through a link.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use crate::agent::existing;
use crate::agent::run::Setup;
use crate::process::Env;

pub(super) struct Home {
    /// The variable that moves the folder, and where that is below the user's home folder.
    pub variable: &'static str,
    pub usual: &'static str,
    /// What the fence opens: folders, and files that are written in place. None holds settings.
    pub folders: &'static [&'static str],
    pub files: &'static [&'static str],
    /// How the names start that get no link, because the agent must write them and can do
    /// without the user's. Locks get none either.
    pub fresh: &'static [&'static str],
}

impl Home {
    pub fn find(&self, env: &Env) -> Option<PathBuf> {
        env.folder(self.variable, self.usual)
    }

    pub fn state_paths(&self, root: Option<PathBuf>) -> Vec<PathBuf> {
        existing(root.clone(), self.folders, &[]);
        for file in root
            .iter()
            .flat_map(|root| self.files.iter().map(|name| root.join(name)))
        {
            // A rule needs a real path. If it is there already, all is well.
            let _ = std::fs::File::create_new(file);
        }
        existing(root, self.folders, self.files)
    }

    /// Has the run use a folder of links, if it is fenced.
    pub fn stand_in(&self, setup: &mut Setup) -> Result<()> {
        match self.find(&setup.launcher.env) {
            Some(users) if setup.launcher.fence.is_some() => self.link(&users, &self.make(setup)?),
            _ => Ok(()),
        }
    }

    /// Makes an empty folder for this run, opens it, and points the variable at it.
    pub fn make(&self, setup: &mut Setup) -> Result<PathBuf> {
        let home = setup.folder("home")?;
        setup.launcher.env.set(self.variable, &home);
        if let Some(fence) = &mut setup.launcher.fence {
            fence.writable.push(home.clone());
        }
        Ok(home)
    }

    pub fn link(&self, users: &Path, ours: &Path) -> Result<()> {
        fs_err::create_dir_all(ours)?;
        for entry in fs_err::read_dir(users).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let text = name.to_string_lossy();
            let is_lock = text.ends_with(".lock") || text.ends_with("-lock");
            if !is_lock && !self.fresh.iter().any(|start| text.starts_with(start)) {
                symlink(entry.path(), ours.join(&name))?;
            }
        }
        Ok(())
    }
}
