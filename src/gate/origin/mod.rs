//! Tells a task's own changes from the work of others that its branch holds.
//!
//! Only the task's own changes land. Others' work is free to merge in, and undoing it is a change.

mod history;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::git::{Merged, Oid};
use crate::model::{Record, Revision};
use crate::plan::{Slug, Task};
use crate::worktree::{Combined, Combiner, Repository};
use history::History;

/// Where a task's own changes begin.
pub struct Origin {
    /// The newest commit of the base that the branch holds.
    pub fork: Oid,
    /// The verdict of each direct need whose work the branch holds.
    pub needs: BTreeMap<Slug, Oid>,
    /// All that the branch holds of others' work, merged.
    pub from: Oid,
}

/// What the mission knows of the commits that a task's branch may hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OthersWork {
    /// The commit of each verdict of each other task.
    pub passed: Vec<Oid>,
    /// A verdict of this task that has landed, and the commit that the queue made of it.
    pub own_landed: Option<(Oid, Oid)>,
}

/// A task's branch, with all that it takes to read it.
pub struct TaskBranch<'a> {
    pub repository: &'a Repository,
    pub revision: &'a Revision,
    pub task: &'a Task,
    pub record: &'a Record,
    pub others: OthersWork,
}

impl TaskBranch<'_> {
    pub fn origin(&self, commit: &Oid) -> Result<Origin> {
        let (repository, record, slug) = (self.repository, self.record, &self.task.slug);
        let (repo, git) = (&repository.repo, &repository.git);
        let base = repository.base_tip(&self.revision.base)?;
        let branch = History::read(self, [&base, commit])?;
        // A base whose very first commit was amended shares no history with the branch.
        let first_fork = || record.forks.iter().find(|fork| branch.holds(fork)).cloned();
        let fork = repo.merge_base(&base, commit)?.or_else(first_fork);
        let fork = fork.with_context(|| {
            format!(
                "{} shares no history with the base",
                self.revision.layout.branch(slug)
            )
        })?;

        let mut others = branch.held_of_others();
        // The user may have taken an earlier state of the task, which then went back to work.
        if let Some((verdict, made)) = &self.others.own_landed
            && repo.holds(&base, made).unwrap_or(false)
            && branch.holds(verdict)
        {
            others.push(verdict.clone());
        }
        let mut tips = repo.independent(&fork, others)?;
        // Where two of them conflict, the first wins: what is staged now, and then the latest.
        let staging = repo.tip(&self.revision.layout.staging())?;
        tips.reverse();
        tips.sort_by_cached_key(|tip| {
            !(staging.iter()).any(|staging| repo.holds(staging, tip).unwrap_or(false))
        });
        let mut from = fork.clone();
        for tip in tips {
            if repo.holds(&tip, &from)? {
                from = tip;
            } else if repo.merge_base(&from, &tip)?.is_some_and(|it| it != tip) {
                let merged = git.merge_in_memory(&from, &tip)?;
                let tree = self.settled(&merged, &from, Some(commit), &[])?;
                from = git.private_commit(&tree, &[&from, &tip], "What the task builds on")?;
            }
        }

        // A rebase or a squash keeps the changes of others' commits, and not the commits.
        for (parent, lost) in branch.lost_of_others() {
            let again = git.apply_in_memory(parent, lost, commit)?;
            let mut dropped = git.changed_paths(commit, &again.tree)?;
            dropped.retain(|path| !again.conflicts.iter().any(|it| Path::new(it) == path));
            from = self.with_changes(from, [parent, lost], Some(commit), &dropped)?;
        }
        // `swarm/staging` may have held an earlier state of this very task.
        for (parent, staged) in branch.own_staged() {
            from = self.with_changes(from, [staged, parent], None, &[])?;
        }
        let needs = match &record.built_on {
            Some(built_on) if repo.holds(commit, &built_on.commit).unwrap_or(false) => {
                built_on.needs.clone()
            }
            _ => BTreeMap::new(),
        };
        Ok(Origin { fork, needs, from })
    }

    /// `origin` with the changes between two commits, but for those in the files `except`.
    fn with_changes(
        &self,
        origin: Oid,
        [before, after]: [&Oid; 2],
        like: Option<&Oid>,
        except: &[PathBuf],
    ) -> Result<Oid> {
        let applied = self
            .repository
            .git
            .apply_in_memory(before, after, &origin)?;
        let tree = self.settled(&applied, &origin, like, except)?;
        match tree == self.repository.repo.tree_of(&origin)? {
            true => Ok(origin),
            false => {
                (self.repository.git).private_commit(&tree, &[&origin], "What the task builds on")
            }
        }
    }

    /// The tree of `merged`, with its conflicted files and those in `except` as `side` has them.
    /// Lines that both sides added at one place are kept as the commit `like` has them.
    fn settled(
        &self,
        merged: &Merged,
        side: &Oid,
        like: Option<&Oid>,
        except: &[PathBuf],
    ) -> Result<Oid> {
        let (repo, git) = (&self.repository.repo, &self.repository.git);
        let with_side = |tree: &Oid, conflicts: &[String]| {
            let paths = conflicts.iter().map(Path::new);
            let paths: Vec<_> = paths.chain(except.iter().map(PathBuf::as_path)).collect();
            if paths.is_empty() {
                return Ok(tree.clone());
            }
            let entries = paths.iter().filter_map(|path| repo.entry(side, path));
            git.edit_tree(tree, &paths, &Vec::from_iter(entries))
        };
        let mut best = with_side(&merged.tree, &merged.conflicts)?;
        // In another order than the worker chose, others' lines would seem moved by the task.
        let distance = |tree: &Oid| {
            let stat = like.map(|like| git.diff_stat(tree, like)).transpose()?;
            anyhow::Ok(stat.map(|it| (it.removed, it.added)))
        };
        let combiner = Combiner::new(git, repo, &self.revision.config).taking_out();
        // The later wins a tie.
        for combiner in [combiner.swapped(), combiner] {
            let Combined {
                tree,
                conflicts,
                kept,
            } = combiner.complete(merged)?;
            if !kept.is_empty() {
                let tree = with_side(&tree, &conflicts)?;
                if distance(&tree)? <= distance(&best)? {
                    best = tree;
                }
            }
        }
        Ok(best)
    }
}
