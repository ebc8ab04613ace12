//! The launching shell's environment, which is stored while the swarm runs.
//!
//! It lies in a folder that every fence hides. The repository holds only a link to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::os::unix::fs::symlink;

use crate::fence::stored_environments;
use crate::process::Env;
use crate::store::{JsonFile, digest, make_private_dir, optional};

const FILE: &str = "env.json";

/// Leads back from the folder of a file to the link in its repository.
const OWNER: &str = "owner";

/// The path of the link.
pub struct StoredEnv(pub(super) PathBuf);

impl StoredEnv {
    pub fn read(&self) -> Result<Option<Env>> {
        JsonFile::new(self.0.clone()).read()
    }

    pub fn write(&self, env: &Env) -> Result<()> {
        let all = stored_environments(env);
        remove_ownerless(&all);
        let folder = all.join(digest(self.0.as_os_str().as_encoded_bytes())?);
        make_private_dir(&folder)
            .context("cannot store the environment; set XDG_STATE_HOME to a folder of your own")?;
        let (file, earlier) = (folder.join(FILE), self.0.read_link().ok());
        JsonFile::new(file.clone()).write(env)?;
        if earlier.as_ref() != Some(&file) {
            // A reader finds the old environment or the new one, and never none.
            let link = self.0.with_extension("new");
            optional(fs_err::remove_file(&link))?;
            symlink(&file, &link)?;
            fs_err::rename(&link, &self.0)?;
            earlier.iter().for_each(|it| remove_with_folder(it));
        }
        if folder.join(OWNER).read_link().is_err() {
            symlink(&self.0, folder.join(OWNER))?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        self.0
            .read_link()
            .iter()
            .for_each(|it| remove_with_folder(it));
        Ok(optional(fs_err::remove_file(&self.0)).map(drop)?)
    }
}

/// A repository that is deleted while its swarm runs leaves its file behind.
fn remove_ownerless(all: &Path) {
    for folder in std::fs::read_dir(all).into_iter().flatten().flatten() {
        let (owner, file) = (
            folder.path().join(OWNER).read_link(),
            folder.path().join(FILE),
        );
        if owner.is_ok_and(|owner| !owner.is_symlink()) {
            remove_with_folder(&file);
        }
    }
}

fn remove_with_folder(file: &Path) {
    if let Some(folder) = file.parent().filter(|_| file.ends_with(FILE)) {
        let _ = [FILE, OWNER].map(|name| std::fs::remove_file(folder.join(name)));
        let _ = std::fs::remove_dir(folder);
    }
}
