//! Settles the conflicts in `shared` files where both sides only added lines.

use std::path::Path;

use anyhow::Result;

use super::lines::{self, Join};
use super::{blocks, sections, settings};
use crate::git::{Entry, Git, Merged, Oid, Repo};
use crate::plan::Config;
use crate::worktree::manifests::is_lockfile;

/// A larger file was not written by hand.
const LARGEST: u64 = 4 << 20;

/// Completes git's merges.
#[derive(Clone, Copy)]
pub struct Combiner<'a> {
    git: &'a Git,
    repo: &'a Repo,
    config: &'a Config,
    is_swapped: bool,
    takes_out: bool,
}

pub struct Combined {
    /// Conflicted files hold markers.
    pub tree: Oid,
    pub conflicts: Vec<String>,
    /// The files in which git saw a conflict, and that now have the lines of both sides.
    pub kept: Vec<String>,
}

impl<'a> Combiner<'a> {
    /// The lines of the side that is merged into come first.
    pub fn new(git: &'a Git, repo: &'a Repo, config: &'a Config) -> Self {
        Self {
            git,
            repo,
            config,
            is_swapped: false,
            takes_out: false,
        }
    }

    /// The lines of the side that is merged into come last.
    pub fn swapped(self) -> Self {
        let is_swapped = true;
        Self { is_swapped, ..self }
    }

    /// Also lets one side remove lines next to those that the other adds, so that one task's
    /// lines can be taken out of a combined file again.
    pub fn taking_out(self) -> Self {
        let takes_out = true;
        Self { takes_out, ..self }
    }

    /// Makes in `onto` the changes that lead from `from` to `to`.
    pub fn apply(&self, from: &Oid, to: &Oid, onto: &Oid) -> Result<Combined> {
        self.complete(&self.git.apply_in_memory(from, to, onto)?)
    }

    pub fn complete(&self, merged: &Merged) -> Result<Combined> {
        let (mut conflicts, mut kept, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for file in &merged.conflicts {
            match self.with_both(merged, file)? {
                Some(entry) => {
                    entries.push(entry);
                    kept.push(file.clone());
                }
                None => conflicts.push(file.clone()),
            }
        }
        let tree = match entries.is_empty() {
            true => merged.tree.clone(),
            false => self.git.edit_tree(&merged.tree, &[], &entries)?,
        };
        Ok(Combined {
            tree,
            conflicts,
            kept,
        })
    }

    fn with_both(&self, merged: &Merged, file: &str) -> Result<Option<Entry>> {
        // Only its tool can tell whether a lockfile is right.
        let is_generated = self.config.regenerator(file).is_some() || is_lockfile(file);
        if is_generated || !self.config.is_shared(file) {
            return Ok(None);
        }
        let path = Path::new(file);
        let ([base, Some(ours), Some(theirs)], Some(marked)) =
            (merged.versions(path), self.repo.entry(&merged.tree, path))
        else {
            return Ok(None);
        };
        // git leaves our side as it is if the attributes forbid a merge by lines.
        if marked.id == ours.id || base.is_none() && ours.mode != theirs.mode {
            return Ok(None);
        }
        let (Some(old), Some(mut first), Some(mut second)) = (
            base.map_or(Ok(Some(Vec::new())), |base| self.text(base))?,
            self.text(ours)?,
            self.text(theirs)?,
        ) else {
            return Ok(None);
        };
        if self.is_swapped {
            std::mem::swap(&mut first, &mut second);
        }
        let join: Join = match sections::has_headings(file) {
            true => sections::join,
            false if old.is_empty() => blocks::join_files,
            false => blocks::join,
        };
        let sides = [first.as_slice(), &second];
        let text = lines::merge(&old, sides, join, self.takes_out)?;
        let Some(text) = text.filter(|text| settings::are_kept(file, &old, sides, text)) else {
            return Ok(None);
        };
        let id = self.git.write_blob(text)?;
        Ok(Some(Entry { id, ..marked }))
    }

    fn text(&self, file: &Entry) -> Result<Option<Vec<u8>>> {
        if !file.is_regular() || self.repo.size_of(file)? > LARGEST {
            return Ok(None);
        }
        (self.repo).with_bytes(file, |bytes| (!bytes.contains(&0)).then(|| bytes.to_vec()))
    }
}
