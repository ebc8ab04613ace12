//! Keeps the dependencies that Cargo has compiled for the base, and gives them to other worktrees.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::cargo;
use super::embedded::{Inspector, OwnPath};
use super::store::{Warm, WarmCopy};
use crate::shell;
use crate::store::digest;
use crate::worktree::caches::CARGO_MARK;
use crate::worktree::{Copies, Worktree};

pub(super) const CARGO: &str = "cargo";

/// These can change what a build script does without Cargo's noticing.
const SETTINGS: [&str; 4] = [
    ".cargo/config",
    ".cargo/config.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
];

/// Whether `setup` gains from a warm `target`, and does not look whether there is one.
pub fn builds_with_cargo(setup: &str) -> bool {
    let verbs = ["build", "check", "clippy", "nextest", "run", "test"];
    let builds = |run: &shell::Invocation| {
        run.program == CARGO && run.arguments.iter().any(|it| verbs.contains(&it.as_str()))
    };
    shell::invocations(setup).iter().any(builds) && !setup.contains("target")
}

impl Worktree<'_> {
    /// Adds each `target` that there is a warm copy of, and that the worktree lacks.
    pub(in crate::worktree) fn add_warm_builds(&self, warm: Warm) {
        for copy in self.warm_store().copies() {
            let (target, whole) = (&copy.folder, self.path().join(&copy.folder));
            let is_ignored = || self.git.only_ignored(&[target.join(CARGO_MARK)]);
            if copy.tool == CARGO
                && whole.symlink_metadata().is_err()
                && whole.with_file_name("Cargo.toml").is_file()
                && (self.build_key(target)).is_ok_and(|key| copy.fits(&key, warm))
                && is_ignored().is_ok_and(|ignored| !ignored.is_empty())
                && self.note_warm_build(target, &copy.key).is_ok()
                && let Err(why) = self.place_copy(&copy)
            {
                self.note_no_copy(target, &why);
                // The next build of the base then replaces it, if it is damaged.
                if warm == Warm::Renew {
                    drop(self.warm_store().forget(|it| it.folder == *target));
                }
            }
        }
    }

    /// Call this after a check of the base, in a worktree in which no other tree has left
    /// anything. The check `took` this long.
    pub fn keep_builds(&self, copies: &Copies, warm: Warm, took: Duration) -> Result<()> {
        for target in self.cargo_targets()? {
            if !copies.covers(&target.to_string_lossy())
                && let Err(why) = self.keep_build(&target, warm, took)
            {
                self.note_no_copy(&target, &why);
            }
        }
        Ok(())
    }

    fn keep_build(&self, target: &Path, warm: Warm, took: Duration) -> Result<()> {
        let (inspector, key) = (Inspector::new(self)?, self.build_key(target)?);
        self.note_warm_build(target, &key)?;
        let units = cargo::third_party_units(self.path(), target)?;
        let mut copy = WarmCopy::new(CARGO, target, key, &inspector.origin);
        copy.seen = units.iter().map(|unit| unit.id.clone()).collect();
        copy.check_took = took;
        let earlier = self.warm_store().find(CARGO, target);
        match earlier.filter(|it| it.fits(&copy.key, warm)) {
            Some(earlier) if earlier.seen.is_superset(&copy.seen) => return Ok(()),
            // This build began with the earlier one's files.
            Some(earlier) => {
                (copy.built_at, copy.check_took) = (earlier.built_at, earlier.check_took.max(took))
            }
            None if units.is_empty() => return Ok(()),
            None => {}
        }
        let mut entries = cargo::portable_files(&inspector, target, &units);
        if !entries.is_empty() {
            // swarm knows the folder by these, and Cargo writes the tag only into a new one.
            let marks = ["CACHEDIR.TAG", CARGO_MARK].map(|name| target.join(name));
            let marks = marks.iter().map(|it| inspector.entry(it, OwnPath::Unused));
            entries.extend(marks.flatten());
            copy.tops.push(target.into());
        }
        self.store_copy(copy, entries)
    }

    fn build_key(&self, target: &Path) -> Result<String> {
        let folders = target.ancestors().skip(1);
        let files = folders.flat_map(|folder| SETTINGS.map(|name| folder.join(name)));
        let texts = Vec::from_iter(files.map(|file| std::fs::read(self.path().join(file)).ok()));
        let readable = self.readable_digest(workspace_of(target))?;
        let inputs = (texts, readable, &self.revision.config.env);
        digest(serde_json::to_vec(&inputs)?)
    }

    fn note_warm_build(&self, target: &Path, key: &str) -> Result<()> {
        (self.progress()).update(|it| drop(it.warm_builds.insert(target.into(), key.into())))
    }

    /// Has Cargo build anew the dependencies that the base has built, if they do not fit this tree.
    /// With [`Warm::Never`], none do.
    pub(in crate::worktree) fn drop_stale_builds(&self, warm: Warm) -> Result<()> {
        for (target, key) in self.progress().read_or_default()?.warm_builds {
            if warm == Warm::Never
                || !self.path().join(&target).exists()
                || self.build_key(&target)? != key
                || self.has_readable_edits(workspace_of(&target))?
            {
                self.forget_build(&target)?;
            }
        }
        Ok(())
    }

    /// A run on the base that was cut short has left no key for what it built. That must not get
    /// into the warm copy of another base.
    pub fn drop_builds_without_key(&self) -> Result<()> {
        let known = self.progress().read_or_default()?.warm_builds;
        let mut targets = self.cargo_targets()?;
        targets.retain(|target| !known.contains_key(target));
        targets.iter().try_for_each(|it| self.forget_build(it))
    }

    pub(super) fn forget_build(&self, target: &Path) -> Result<()> {
        if self.is_real_folder(Some(target)) {
            cargo::forget_units(&self.path().join(target))?;
        }
        (self.progress()).update(|it| drop(it.warm_builds.remove(target)))
    }

    pub(super) fn cargo_targets(&self) -> Result<Vec<PathBuf>> {
        let status = self.git.status_by_folder()?.into_iter();
        let paths = status.map(|it| PathBuf::from(it.path.trim_end_matches('/')));
        let is_target = |path: &PathBuf| {
            self.path().join(path).join(CARGO_MARK).exists() && self.is_real_folder(Some(path))
        };
        Ok(paths.filter(is_target).collect())
    }
}

pub(super) fn workspace_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}
