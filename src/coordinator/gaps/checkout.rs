//! What the base has, and a worktree leaves out or takes only as a whole: submodules, and files
//! outside a sparse checkout.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{LISTED, Search, is_within};
use crate::error::Problem;
use crate::git::StatusKind;
use crate::plan::{Pattern, Task};
use crate::text;

impl Search<'_> {
    pub(super) fn empty_submodules(&self) -> Vec<String> {
        let roots = self.patterns().flat_map(Pattern::roots).map(|it| it.path);
        let named = roots.chain(self.mentioned.iter().copied());
        let tops = named.map(|path| self.submodule_above(path).unwrap_or(path));
        let empty =
            BTreeSet::from_iter(tops.filter(|path| {
                self.is_submodule(path) && !self.on_disk(path).join(".git").exists()
            }));
        let warnings = empty.into_iter().map(|path| {
            format!(
                "the submodule {path} is not checked out, so it is empty in every worktree. To \
                 fill it: git submodule update --init {}",
                text::quote(path)
            )
        });
        warnings.collect()
    }

    /// A worktree gets what a scope lists, so this is about what only the text names.
    pub(super) fn outside_the_sparse_checkout(&self) -> Option<String> {
        let repo = &self.project.repo;
        let roots = Vec::from_iter(self.patterns().flat_map(Pattern::roots).map(|it| it.path));
        let head = repo.resolve("HEAD").ok().flatten();
        let is_deleted = |path: &str| {
            let mut changed = self.dirt.iter().filter(|it| it.kind == StatusKind::Changed);
            changed.any(|dirt| is_within(&dirt.path, path))
        };
        let is_left_out = |path: &&&str| {
            self.is_on_base(path)
                && (head.as_ref()).is_some_and(|head| repo.is_folder(head, path).is_some())
                && self.on_disk(path).symlink_metadata().is_err()
                && !is_deleted(path)
                && !roots
                    .iter()
                    .any(|root| is_within(path, root) || is_within(root, path))
        };
        let left_out = text::list(self.mentioned.iter().filter(is_left_out), LISTED);
        (!left_out.is_empty()).then(|| {
            format!(
                "the plan names files outside your sparse checkout: {left_out}. The worktrees get \
                 those that a scope lists, so add them under `read`"
            )
        })
    }

    /// The gate sees a submodule as one path, so it could hold no task to a part of one.
    pub(super) fn refuse_paths_in_submodules(&self) -> Result<()> {
        for &task in self.tasks {
            // A task that comes first may put plain files in the submodule's place.
            let is_closed = |submodule: &&str| {
                let owns_it = |task: &Task| task.scope.allows(submodule) && !task.fixes_base;
                !task.scope.allows(submodule) && !self.needs_of(task).any(owns_it)
            };
            for pattern in task.scope.writable() {
                let submodule = pattern.roots().find_map(|root| {
                    let is_in_it = root.is_folder && self.is_submodule(root.path);
                    (self.submodule_above(root.path)).or(is_in_it.then_some(root.path))
                });
                if let Some(submodule) = submodule.filter(is_closed) {
                    let cause = format!(
                        "the scope of {} names {pattern}, which is inside the submodule \
                         {submodule}. A task can own a submodule only as a whole",
                        task.slug
                    );
                    let fix = format!("name {submodule} in its place, or run swarm in that folder");
                    let problem = Problem::invalid(text::plain(&cause));
                    return Err(problem.hint(text::plain(&fix)).into());
                }
            }
        }
        Ok(())
    }
}
