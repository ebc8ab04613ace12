//! Moves the branch of a pull request, and never past a commit that someone else has put there.

use anyhow::Result;
use jiff::Timestamp;

use super::Round;
use crate::error::Problem;
use crate::forge::Checks;
use crate::git::Oid;
use crate::model::QUEUE;
use crate::state::{Chain, CheckState, Pull, Version};
use crate::text;

impl Round<'_, '_> {
    pub(super) fn push(&mut self, pull: &mut Pull, chain: Chain) -> Result<()> {
        let (project, there) = (self.queue.project, self.head_of(pull)?);
        // A kill may have come between a push and its record, or someone has merged a version in.
        for version in pull.versions.iter_mut().filter(|it| !it.is_pushed) {
            version.is_pushed = there
                .as_ref()
                .is_some_and(|head| project.repo.holds(head, &version.head).unwrap_or(false));
        }
        let mut version = Version {
            head: chain.tip().clone(),
            steps: chain.steps,
            onto: chain.base,
            at: Timestamp::now(),
            is_pushed: false,
        };
        let is_ours = |head: &Oid| pull.versions.iter().any(|it| it.made() == head);
        if let Some(head) = there.as_ref().filter(|it| !is_ours(it)) {
            version.head = self.on_top_of(head, pull, &version)?;
        } else if let Some(last) = pull.pushed().filter(|it| there.as_ref() == Some(&it.head))
            && last.onto == version.onto
            && project.repo.tree_of(&last.head)? == project.repo.tree_of(&version.head)?
            && project.repo.message_of(&last.head)? == project.repo.message_of(&version.head)?
            && let (Some(step), 1) = (version.steps.last_mut(), last.steps.len())
        {
            // The worker has changed nothing.
            (step.made, version.head) = (last.head.clone(), last.head.clone());
        }
        for commit in [version.made(), &version.head] {
            self.queue.worktree.keep(commit)?;
        }
        let head = version.head.clone();
        pull.add_unpushed(version);
        self.store(pull)?;
        if there.as_ref() != Some(&head) {
            pull.checks = self.checks_to_expect()?;
            self.forge
                .remotes
                .push(&head, &pull.branch, there.as_ref())?;
            self.note(format!(
                "pushed {} to {}",
                text::list(&pull.slugs, 5),
                pull.branch
            ));
        }
        if let Some(last) = pull.versions.last_mut() {
            last.is_pushed = true;
        }
        pull.versions.retain(|it| it.is_pushed);
        self.store(pull)
    }

    /// Where its branch is now, on the remote.
    pub(super) fn head_of(&self, pull: &Pull) -> Result<Option<Oid>> {
        let name = format!("{QUEUE}-remote/{}", pull.branch);
        let keep = self.mission().layout.saved_ref(&name);
        (self.forge.remotes).head_of(&self.queue.project.repo, &pull.branch, &keep)
    }

    /// A commit on `theirs` that holds the `new` version and the edits that people have made.
    fn on_top_of(&self, theirs: &Oid, pull: &mut Pull, new: &Version) -> Result<Oid> {
        let (repo, git) = (&self.queue.project.repo, &self.queue.project.git);
        let foreign = || Problem::refused(format!("someone else has a branch {}", pull.branch));
        let unedited = self.without_edits(theirs, pull.pushed().ok_or_else(foreign)?, new)?;
        let applied = git.apply_in_memory(&unedited, new.made(), theirs)?;
        if !applied.conflicts.is_empty() {
            // The version is written down, so that it is recognised once someone has merged it.
            self.queue.worktree.keep(new.made())?;
            let mut unpushed = pull.versions.iter().filter(|it| !it.is_pushed);
            let named = unpushed.rfind(|it| it.head == *it.made() && it.has_the_work_of(new));
            let named = named.unwrap_or(new).clone();
            let cause = format!(
                "someone has pushed to it, and the latest work conflicts with that in {}",
                text::list(&applied.conflicts, 5)
            );
            let fix = format!(
                "settle that on {}, push it, and run swarm launch. To bring in the latest work: git merge {}",
                pull.branch,
                named.made().short()
            );
            pull.add_unpushed(named);
            return Err(Problem::refused(cause).hint(fix).into());
        }
        let lacks_base = !repo.holds(theirs, &new.onto)?;
        if !lacks_base && applied.tree == repo.tree_of(theirs)? {
            return Ok(theirs.clone());
        }
        let parents = Vec::from_iter([theirs].into_iter().chain(lacks_base.then_some(&new.onto)));
        // The user's hooks have taken this message.
        let message = repo.message_of(new.made())?;
        git.commit_tree(&applied.tree, &parents, &message, git.signs_commits()?)
    }

    /// What `theirs` would hold if people had only merged the base into the `last` version, as
    /// "Update branch" does. Those changes are not theirs, and the base may have undone them since.
    fn without_edits(&self, theirs: &Oid, last: &Version, new: &Version) -> Result<Oid> {
        let (repo, git) = (&self.queue.project.repo, &self.queue.project.git);
        let mut unedited = last.made().clone();
        let shared = git.call("merge-base --all").args([theirs, &new.onto]);
        for base in shared.oids()? {
            if !repo.holds(&unedited, &base)? {
                // A conflict stays in the tree, so the way they settled it counts as their edit.
                let tree = git.merge_in_memory(&unedited, &base)?.tree;
                unedited = git.private_commit(&tree, &[&unedited, &base], "Merge the base")?;
            }
        }
        Ok(unedited)
    }

    /// Just after a push, a project with CI looks like one without.
    fn checks_to_expect(&self) -> Result<CheckState> {
        let project = self.queue.project;
        let base = project.base_tip(&self.forge.remotes.base())?;
        let has_ci = project.repo.is_folder(&base, ".github/workflows").is_some()
            || !matches!(self.forge.api.checks(base.as_str())?, Checks::None);
        Ok(if has_ci {
            CheckState::Pending
        } else {
            CheckState::None
        })
    }
}
