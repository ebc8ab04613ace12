//! Tells a worker's own uncommitted work from litter: what `setup`, a check or an agent's program
//! leaves behind even on the untouched base.

use anyhow::Result;

use super::Workspace;
use crate::git::{Dirt, DirtKind};
use crate::store::{digest, optional};

impl Workspace<'_> {
    /// The uncommitted and untracked files, less the litter.
    pub fn own_dirt(&self) -> Result<Vec<Dirt>> {
        self.dirt_unless(|_| false)
    }

    /// Like [`Self::own_dirt`], but a tracked file that `is_writable` counts unless it holds just
    /// what the tools make of it on the base. It may hold real work as well.
    pub fn dirt_unless(&self, is_writable: impl Fn(&str) -> bool) -> Result<Vec<Dirt>> {
        let mut dirt = self.git.dirt()?;
        if !dirt.is_empty() {
            let ledger = self.project.files.ledger().read_or_default()?;
            dirt.retain(|Dirt { path, .. }| match ledger.litter_contents.get(path) {
                Some(known) if is_writable(path) => self.digest_of(path).as_ref() != Some(known),
                _ => !ledger.litter.contains(path),
            });
        }
        Ok(dirt)
    }

    pub fn digest_of(&self, path: &str) -> Option<String> {
        digest(fs_err::read(self.path().join(path)).ok()?).ok()
    }

    /// Keeps tracked litter out of an agent's `git add --all`, unless it is the task's to change.
    pub fn hide_litter(&self, is_writable: impl Fn(&str) -> bool) -> Result<()> {
        let mut litter = self.project.files.ledger().read_or_default()?.litter;
        if litter.is_empty() {
            return Ok(());
        }
        let head = self.git.head()?;
        litter.retain(|path| self.project.repo.is_folder(&head, path) == Some(false));
        let (shown, hidden): (Vec<_>, Vec<_>) = litter.iter().partition(|path| is_writable(path));
        for (flag, paths) in [
            ("--assume-unchanged", hidden),
            ("--no-assume-unchanged", shown),
        ] {
            if !paths.is_empty() {
                // It fails for a file that the agent has removed, and the gate has words for that.
                self.git
                    .call("update-index")
                    .args([flag, "--"])
                    .args(paths)
                    .output()?;
            }
        }
        Ok(())
    }

    /// Takes back what a failed check changed, so that a second run judges the same tree.
    /// A check that fixes files as it fails would otherwise pass for flaky.
    pub(super) fn rewind(&self) -> Result<()> {
        let made_by_setup = self.made_by_setup()?;
        let is_setups = |path: &str| {
            made_by_setup
                .iter()
                .any(|made| path == made || made.ends_with('/') && path.starts_with(made))
        };
        let mut dirt = self.own_dirt()?;
        dirt.retain(|dirt| !is_setups(&dirt.path) && !dirt.path.ends_with('/'));
        if dirt.is_empty() {
            return Ok(());
        }
        self.save()?;
        let (tracked, untracked): (Vec<_>, Vec<_>) =
            dirt.iter().partition(|dirt| dirt.kind == DirtKind::Changed);
        for Dirt { path, .. } in untracked {
            optional(fs_err::remove_file(self.path().join(path)))?;
        }
        self.git
            .restore_committed(tracked.iter().map(|dirt| dirt.path.as_str()))
    }
}
