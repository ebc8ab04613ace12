//! A real merge in a worktree, for what memory cannot do: hooks, and `regenerate`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Workspace;
use crate::git::{Git, Oid};
use crate::state::EventKind;
use crate::text;

pub enum Combined {
    Merged(Oid),
    /// Why not. The worktree is as it was.
    Clashed(String),
}

impl Combined {
    pub fn conflict(files: &[String]) -> Self {
        Self::Clashed(format!("conflicts in {}", text::list(files, 50)))
    }
}

impl Workspace<'_> {
    /// Whether `regenerate` can settle a conflict in each of `files`.
    pub fn can_settle(&self, files: &[String]) -> bool {
        files
            .iter()
            .all(|file| self.mission.config.regenerator(file).is_some())
    }

    /// Whether a merge of `commit` may run a hook or a `regenerate` command.
    fn merge_runs_commands(&self, commit: &Oid) -> Result<bool> {
        if Git::has_merge_hooks(&self.mission.git_hooks) {
            return Ok(true);
        }
        let mut shared = self.mission.config.shared.iter();
        if shared.all(|shared| shared.regenerate.is_none()) {
            return Ok(false);
        }
        let git = self.shared_git();
        Ok(!git.merges_faithfully_in_memory()?
            || !(git.merge_in_memory(&self.git.head()?, commit)?.conflicts).is_empty())
    }

    /// Like [`Self::merge`], for a commit that holds all that the worktree has.
    pub fn fast_forward(&self, commit: &Oid) -> Result<Combined> {
        self.save_litter()?;
        self.git.call("reset -q --hard").arg(commit).run()?;
        self.git.update_submodules(&self.mission.checkout)?;
        Ok(Combined::Merged(commit.clone()))
    }

    /// Merges `commit` into a worktree that has no uncommitted changes.
    pub async fn merge(&self, commit: &Oid, message: &str) -> Result<Combined> {
        self.save_litter()?;
        // The user's hooks, and not a worker's version of them: these run outside the fence.
        let git = self.git.with_limit(self.check_time()?);
        let git = git.with_setting("core.hooksPath", &self.mission.git_hooks.to_string_lossy());
        if self.merge_runs_commands(commit)? {
            // They may need the project's packages. If those are broken, they will say so.
            self.set_up(self.copies()?).await?;
            git.discard_changes()?;
        }
        let conflicts = git.begin_merge(commit)?;
        let combined = self.conclude(&git, &conflicts, message).await;
        if !matches!(combined, Ok(Combined::Merged(_))) {
            git.discard_changes()?;
        }
        combined
    }

    async fn conclude(&self, git: &Git, conflicts: &[String], message: &str) -> Result<Combined> {
        if !self.can_settle(conflicts) {
            return Ok(Combined::conflict(conflicts));
        }
        for file in conflicts {
            git.take_one_side(file)?;
        }
        let commands = conflicts
            .iter()
            .filter_map(|file| self.mission.config.regenerator(file));
        for command in commands.collect::<BTreeSet<_>>() {
            self.recorder
                .note(EventKind::Preparing, format!("regenerate: {command}"));
            let ran = self.shell(command, git.limit()).await?;
            if !ran.passed() {
                let files = text::list(conflicts, 50);
                return Ok(Combined::Clashed(format!(
                    "conflicts in {files}, and {}",
                    ran.failure()
                )));
            }
        }
        for file in conflicts {
            git.mark_settled(file)?;
        }
        if let Some(veto) = git.merge_veto()? {
            let veto = self.recorder.clean(&veto);
            return Ok(Combined::Clashed(format!(
                "the pre-merge-commit hook refuses it\n{veto}"
            )));
        }
        Ok(Combined::Merged(
            git.finish_merge(message, git.signs_commits()?)?,
        ))
    }
}
