//! Links that would have a check judge the user's files, or another worktree's, for its own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use walkdir::WalkDir;

use super::{Worktree, caches};
use crate::git::{PathStatus, StatusKind};
use crate::process::Ran;

struct ForeignLink {
    link: PathBuf,
    target: PathBuf,
    /// Where the link should lead. `None` if it leads to packages that lead on to the sources.
    twin: Option<PathBuf>,
}

impl Worktree<'_> {
    /// `real` from the root of the user's checkout or another worktree, if it lies in one.
    pub(super) fn in_another_checkout<'p>(&self, real: &'p Path) -> Option<&'p Path> {
        if real.starts_with(self.path()) {
            return None;
        }
        let layout = &self.revision.layout;
        match real.strip_prefix(&layout.worktrees) {
            Ok(inside) => {
                let name = inside.iter().next()?;
                let is_worktree = layout.worktrees.join(name).join(".git").exists();
                inside.strip_prefix(name).ok().filter(|_| is_worktree)
            }
            Err(_) => real.strip_prefix(&layout.checkout).ok(),
        }
    }

    /// Whether the base has `path`, which starts at the root.
    pub(super) fn is_source(&self, path: &Path) -> bool {
        let (repo, path) = (&self.repository.repo, path.to_string_lossy());
        let base = repo.base(&self.revision.base).ok().flatten();
        path.is_empty() || base.is_some_and(|base| repo.is_folder(&base, &path).is_some())
    }

    /// Points the foreign links among `status` into this worktree. If a link has no place here,
    /// this returns a failure of `command`.
    pub(super) fn redirect_links(
        &self,
        status: &[PathStatus],
        command: &str,
    ) -> Result<Option<Ran>> {
        for foreign in self.foreign_links(status) {
            let Some(twin) = &foreign.twin else {
                return Ok(Some(foreign.failure_of(command)));
            };
            fs_err::remove_file(&foreign.link)?;
            fs_err::os::unix::fs::symlink(twin, &foreign.link)?;
        }
        Ok(None)
    }

    /// The failure of a check that has passed, if it had such a link to go through.
    pub fn refuse_foreign_links(&self, command: &str) -> Result<Option<Ran>> {
        let foreign_links = self.foreign_links(&self.git.status_by_folder()?);
        Ok(foreign_links
            .first()
            .map(|foreign| foreign.failure_of(command)))
    }

    fn foreign_links(&self, status: &[PathStatus]) -> Vec<ForeignLink> {
        let is_open = |it: &&PathStatus| {
            it.kind != StatusKind::Changed && !caches::is_sound(self.path(), &it.path)
        };
        let tops = status.iter().filter(is_open);
        let links = tops.flat_map(|it| links_in(&self.path().join(&it.exact_path)));
        let foreign = |(link, target): (PathBuf, PathBuf)| {
            let inside = self.in_another_checkout(&target)?;
            let twin = (target.starts_with(&self.revision.layout.worktrees)
                || self.is_source(inside))
            .then(|| self.path().join(inside));
            // What the user's git ignores, such as an `.env` or a data set, is linked on purpose.
            let leads_on = || {
                self.holds_packages(&inside.to_string_lossy())
                    && links_in(&target).any(|(_, further)| {
                        let inside = self.in_another_checkout(&further);
                        inside.is_some_and(|inside| self.is_source(inside))
                    })
            };
            (twin.is_some() || leads_on()).then(|| ForeignLink {
                link,
                twin,
                target: target.clone(),
            })
        };
        links.filter_map(foreign).collect()
    }
}

impl ForeignLink {
    fn failure_of(&self, command: &str) -> Ran {
        let output = format!(
            "swarm: {} is a link to {}, so the check would judge another checkout's sources. \
             Link within the worktree, or have `setup` install the packages.",
            self.link.display(),
            self.target.display()
        );
        Ran {
            command: command.into(),
            code: Some(1),
            took: Duration::ZERO,
            output,
        }
    }
}

/// Each link at or below `top`, and where it leads in the end.
fn links_in(top: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    links_within(top, usize::MAX)
}

pub(super) fn links_within(
    top: &Path,
    depth: usize,
) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    let walk = WalkDir::new(top).follow_root_links(false).max_depth(depth);
    let links = walk.into_iter().flatten().filter(|it| it.path_is_symlink());
    links.filter_map(|link| Some((link.path().to_owned(), link.path().canonicalize().ok()?)))
}
