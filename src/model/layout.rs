//! A mission's paths and refs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::{MissionName, Slug};

/// The merge queue's name wherever a task has its slug. No slug starts with `_`.
pub const QUEUE: &str = "_queue";

/// The same for the process that runs the mission's follow-ups.
pub const FOLLOW_UP: &str = "_follow-up";

/// The same for QA.
pub const QA: &str = "_qa";

/// Ends each commit that the queue makes, with the task's slug.
pub const TASK_TRAILER: &str = "Swarm-Task";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The mission's. It is part of the names of its saved refs.
    pub id: String,
    #[serde(default)]
    pub name: MissionName,
    pub checkout: PathBuf,
    pub worktrees: PathBuf,
    /// The hooks of the user's checkout.
    pub git_hooks: PathBuf,
    /// The copy of `swarm` that the background processes run.
    pub exe: PathBuf,
}

impl Layout {
    pub fn branch(&self, slug: &Slug) -> String {
        self.name.branch(slug)
    }

    pub fn staging(&self) -> String {
        self.name.staging()
    }

    pub fn worktree(&self, name: &str) -> PathBuf {
        self.worktrees.join(name)
    }

    /// The checkout that worktrees are copied from, on their file system. It is there only while
    /// the swarm runs.
    pub fn pristine_dir(&self) -> PathBuf {
        self.worktrees.join(format!("_seed-{}", self.id))
    }

    /// For files that no ref can hold, and that nobody has agreed to delete.
    pub fn kept_dir(&self) -> PathBuf {
        self.worktrees.join("_kept").join(&self.id)
    }

    /// The full name of a ref that keeps something of this mission from being lost.
    pub fn saved_ref(&self, what: &str) -> String {
        format!("refs/swarm/{}/{what}", self.id)
    }
}
