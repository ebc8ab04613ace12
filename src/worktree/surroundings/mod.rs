//! Gives worktrees what the checkout has by its place on the disk: the folders beside it, a
//! `go.work` above it, and the trust of mise and direnv.

mod go_work;
pub(super) mod place;
mod relative_paths;
pub(super) mod siblings;
mod trust;

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::Worktree;
use crate::process::Env;

impl Worktree<'_> {
    /// Looks at the checkout. What it finds holds for all of the mission's worktrees.
    pub fn supply_surroundings(&self) -> Result<()> {
        let tracked = self.checkouts_git().tracked_paths()?;
        self.link_siblings(&tracked)?;
        self.learn_trust(&tracked)
    }

    /// Returns a file that Go then has to write to.
    pub(super) fn pass_on_surroundings(&self, env: &mut Env) -> Result<Option<PathBuf>> {
        for (name, value) in self.trust_variables(env)? {
            env.set(name, value);
        }
        self.pass_on_go_work(env)
    }
}

/// `path` without `.` and `..`, as Cargo and Go read it: links are not followed.
pub fn normalized(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    whole
}
