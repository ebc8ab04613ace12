//! Whether one tree has the changes between two others, answered without starting a program.

use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::MergeFileInput;

use super::{Oid, Repo};

impl Repo {
    /// Each path that differs between two commits or trees, with what it holds afterwards.
    pub fn changed_blobs(&self, from: &Oid, to: &Oid) -> Result<Vec<(PathBuf, Oid)>> {
        let (from, to) = (self.tree(from)?, self.tree(to)?);
        let diff = self.raw().diff_tree_to_tree(Some(&from), Some(&to), None)?;
        let files = diff.deltas().map(|delta| delta.new_file());
        let blobs = files.filter_map(|file| Some((file.path()?.into(), file.id().into())));
        Ok(blobs.collect())
    }

    /// Whether `tip` has none of the changes from `from` to `to`. Those in `shared` files do not
    /// count, unless there are no others.
    pub fn lacks_every_change(
        &self,
        tip: &Oid,
        from: &Oid,
        to: &Oid,
        shared: impl Fn(&str) -> bool,
    ) -> Result<bool> {
        let changed = self.changed_blobs(from, to)?.into_iter();
        let paths = changed.map(|(path, _)| path);
        let (shared, own): (Vec<_>, Vec<_>) = paths.partition(|it| shared(&it.to_string_lossy()));
        let mut lacks_one = false;
        for path in if own.is_empty() { shared } else { own } {
            match self.has_change([tip, from, to], &path)? {
                Some(true) => return Ok(false),
                Some(false) => lacks_one = true,
                None => {}
            }
        }
        Ok(lacks_one)
    }

    /// Whether one of `commits`, newest first, has all the changes from `from` to `to`, and the newest
    /// has not taken them back. That is so after a squash or a rebase, whatever came later.
    pub fn has_taken_in(
        &self,
        commits: &[Oid],
        from: &Oid,
        to: &Oid,
        shared: impl Fn(&str) -> bool,
    ) -> bool {
        let search = |tip: &Oid| -> Result<bool> {
            let changed = self.changed_blobs(from, to)?;
            let has = |commit: &Oid, path: &Path| {
                // Another file of the same name is not the one that was added.
                let is_comparable = self.entry(from, path).is_some()
                    || self.entry(commit, path).map(|it| it.id)
                        == self.entry(to, path).map(|it| it.id);
                is_comparable && matches!(self.has_change([commit, from, to], path), Ok(Some(true)))
            };
            let has_all = |commit: &Oid| changed.iter().all(|(path, _)| has(commit, path));
            Ok(!changed.is_empty()
                && commits.iter().any(has_all)
                && !self.lacks_every_change(tip, from, to, shared)?)
        };
        // git may have pruned a commit.
        commits
            .first()
            .is_some_and(|tip| search(tip).unwrap_or(false))
    }

    /// `None` where later edits hide the answer.
    fn has_change(&self, commits: [&Oid; 3], path: &Path) -> Result<Option<bool>> {
        let entries = commits.map(|commit| self.entry(commit, path));
        let [now, old, new] = entries
            .each_ref()
            .map(|it| it.as_ref().map(|it| (&it.id, &it.mode)));
        if now == old || now == new {
            return Ok(Some(now == new));
        }
        if old.is_none() {
            return Ok(Some(true));
        }
        let [Some(now), Some(old), Some(new)] = entries else {
            return Ok(None);
        };
        let [Some(now), Some(old), Some(new)] = [
            self.text_of(&now)?,
            self.text_of(&old)?,
            self.text_of(&new)?,
        ] else {
            return Ok(None);
        };
        let [ours, ancestor, theirs] = [&now, &old, &new].map(|text| {
            let mut input = MergeFileInput::new();
            input.content(text.as_bytes());
            input
        });
        let merged = git2::merge_file(&ancestor, &ours, &theirs, None)?;
        Ok(merged
            .is_automergeable()
            .then(|| merged.content() == now.as_bytes()))
    }
}
