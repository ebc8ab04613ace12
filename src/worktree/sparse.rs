//! Adds what the plan names to a worktree of a sparse checkout.

use std::collections::BTreeSet;

use super::Worktree;
use crate::model::EventKind;
use crate::plan::Pattern;

impl Worktree<'_> {
    /// Every worktree gets the scopes of all tasks, so that a check sees the same files in each.
    pub fn check_out_scopes(&self) {
        let scopes = self.revision.plan.tasks.iter().map(|task| &task.scope);
        let patterns = scopes.flat_map(|scope| scope.writable().chain(&scope.read));
        let shared = self.revision.config.shared.iter().map(|it| &it.path);
        let roots = patterns.chain(shared).flat_map(Pattern::roots);
        let paths = BTreeSet::from_iter(roots.map(|root| root.path));
        // Patterns that were written by hand may not take more, and the task may not need them.
        if let Err(error) = self.git.widen_sparse_checkout(paths.into_iter()) {
            let text = format!("the sparse checkout stays as it is: {error:#}");
            self.recorder.note(EventKind::Notice, text);
        }
    }
}
