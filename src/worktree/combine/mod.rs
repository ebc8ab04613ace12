//! Combines work where git alone stops: lines that both sides added, and `regenerate`.

mod additions;
mod blocks;
mod lines;
mod sections;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::Result;

pub use additions::{Combined, Combiner};

use super::Worktree;
use crate::git::Oid;
use crate::model::EventKind;
use crate::text;

/// Why work with conflicts in `files` cannot be taken.
pub fn conflict(files: &[String]) -> String {
    format!("conflicts in {}", text::list(files, 50))
}

impl Worktree<'_> {
    /// For a task's worktree without uncommitted work, and a commit that holds its branch.
    pub fn move_branch(&self, commit: &Oid) -> Result<()> {
        self.save_byproducts()?;
        self.git.call("reset -q --hard").arg(commit).run()?;
        self.git.update_submodules(&self.revision.layout.checkout)
    }

    /// Merges `commit` into such a worktree, without hooks: this merge never lands. If that needs
    /// the worker, it is left half done, and the reason is returned.
    pub async fn merge(&self, commit: &Oid, message: &str) -> Result<Option<String>> {
        let (git, head) = (self.git.with_limit(self.check_time()?), self.git.head()?);
        // The task's lines come after the others', as they will in the queue.
        let combiner = Combiner::new(&git, &self.repository.repo, &self.revision.config).swapped();
        let Combined {
            mut tree,
            conflicts,
            kept,
        } = combiner.complete(&git.merge_in_memory(&head, commit)?)?;
        if !conflicts.is_empty() {
            self.save_byproducts()?;
            let can_regenerate = self.can_regenerate(&conflicts);
            if can_regenerate {
                self.set_up(self.copies()?).await?;
            }
            git.discard_changes()?;
            git.begin_merge(commit)?;
            let kept: Vec<_> = kept.into_iter().map(Into::into).collect();
            git.restore_paths(tree.as_str(), &["--staged", "--worktree"], &kept)?;
            if !can_regenerate {
                return Ok(Some(conflict(&conflicts)));
            }
            tree = match self.regenerate(&conflicts, [&head, commit]).await? {
                Ok(tree) => tree,
                Err(why) => return Ok(Some(why)),
            };
        }
        self.move_branch(&git.private_commit(&tree, &[&head, commit], message)?)?;
        Ok(None)
    }

    /// Whether `regenerate` can settle a conflict in each of `files`.
    pub fn can_regenerate(&self, files: &[String]) -> bool {
        files
            .iter()
            .all(|file| self.revision.config.regenerator(file).is_some())
    }

    /// Takes each of `files` from the first of `sides` that has it, and runs its command. Returns
    /// the tree that is then staged, or else what went wrong.
    pub async fn regenerate(
        &self,
        files: &[String],
        sides: [&Oid; 2],
    ) -> Result<Result<Oid, String>> {
        for file in files {
            let has_it = |side: &&Oid| self.repository.repo.is_folder(side, file).is_some();
            if let Some(side) = sides.into_iter().find(has_it) {
                (self.git).restore_paths(
                    side.as_str(),
                    &["--staged", "--worktree"],
                    &[file.into()],
                )?;
            }
        }
        let config = &self.revision.config;
        let commands = files.iter().filter_map(|file| config.regenerator(file));
        for command in commands.collect::<BTreeSet<_>>() {
            self.recorder
                .note(EventKind::Preparing, format!("regenerate: {command}"));
            let ran = self
                .shell(command, crate::fence::Role::ChangedSetup)
                .await?;
            if !ran.passed() {
                return Ok(Err(format!("{}, and {}", conflict(files), ran.failure())));
            }
        }
        for file in files {
            self.git.mark_settled(file)?;
        }
        Ok(Ok(self.git.call("write-tree").oid()?))
    }
}
