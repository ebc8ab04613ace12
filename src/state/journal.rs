//! What `swarm undo` can take back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Files, Mission};
use crate::git::{Oid, Saved};
use crate::plan::{Slug, Task};
use crate::store::{LockFile, digest};

/// How many operations `swarm undo` can go back.
const LENGTH: usize = 100;

/// Oldest first.
pub type Journal = Vec<Operation>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Move(BaseMove),
    Clean(Cleaning),
    Job(JobEdit),
    Drop(Dropping),
}

impl Operation {
    /// The id of the mission that it belongs to. A job belongs to none.
    pub fn mission(&self) -> Option<&str> {
        match self {
            Self::Move(BaseMove { mission, .. })
            | Self::Clean(Cleaning { mission, .. })
            | Self::Drop(Dropping { mission, .. }) => Some(mission),
            Self::Job(_) => None,
        }
    }
}

/// Tasks have left the plan. Their branches and worktrees stay where they are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dropping {
    /// The mission's id.
    pub mission: String,
    /// Each with its place in the plan.
    pub tasks: Vec<(usize, Task)>,
    pub rounds: BTreeMap<Slug, u32>,
    /// The text of the plan file before and after, if that held them.
    pub file: Option<(String, String)>,
}

/// A delegated job has changed the files of a checkout, by what differs between two commits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobEdit {
    pub job: String,
    pub checkout: PathBuf,
    pub before: Saved,
    /// `None` only for a job of 0.2.0 that was killed.
    pub after: Option<Saved>,
    /// False for a job of 0.2.0, whose two commits are of the whole checkout.
    #[serde(default)]
    pub is_patch: bool,
}

/// The full name of a ref that keeps something of a job from being lost.
pub fn job_ref(job: &str, what: &str) -> String {
    format!("refs/swarm/jobs/{job}/{what}")
}

/// The base branch went from one commit to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseMove {
    pub kind: MoveKind,
    /// The mission's id.
    pub mission: String,
    pub branch: String,
    pub before: Oid,
    pub after: Oid,
    /// The checks at the time, since a later launch may change them. Old entries lack them.
    pub checks: Option<Checks>,
}

/// The commands that a tree has to pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    pub project: Vec<String>,
    /// A task's check counts once the task is in the tree.
    pub tasks: BTreeMap<Slug, String>,
}

impl BaseMove {
    pub fn new(kind: MoveKind, mission: &Mission, before: &Oid, after: &Oid) -> Self {
        Self {
            kind,
            mission: mission.layout.id.clone(),
            branch: mission.base.clone(),
            before: before.clone(),
            after: after.clone(),
            checks: Some(mission.checks()),
        }
    }
}

impl Mission {
    pub fn checks(&self) -> Checks {
        let project = self.config.check.iter().chain(&self.config.merge_check);
        let tasks = self.plan.tasks.iter();
        let tasks = tasks.filter_map(|task| Some((task.slug.clone(), task.check.clone()?)));
        Checks {
            project: project.cloned().collect(),
            tasks: tasks.collect(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MoveKind {
    Merge(Vec<Slug>),
    /// The mission's commits became one commit with the same tree.
    Fold,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    /// The mission's id.
    pub mission: String,
    pub tasks: Vec<Cleaned>,
    pub staging: Option<Oid>,
    /// Whether the mission's state went to the archive.
    pub retired: bool,
    /// Cleared once all is removed. A clean that was cut short carries on from this entry.
    pub under_way: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cleaned {
    pub slug: Slug,
    pub tip: Option<Oid>,
    pub worktree: Option<Saved>,
    /// The folder with what the worktree held and git cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<PathBuf>,
}

impl Files {
    /// The only way to write the journal. Its lock is held for no longer than that.
    pub fn change_journal(&self, change: impl FnOnce(&mut Journal)) -> Result<()> {
        let _lock = self.lock("journal").take()?;
        self.journal().update(|journal| {
            change(journal);
            journal.drain(..journal.len().saturating_sub(LENGTH));
        })
    }

    /// Takes the newest entry that is `old` out of the journal, and adds `new` in the same write.
    pub fn replace_operation(&self, old: &Operation, new: Option<Operation>) -> Result<()> {
        self.change_journal(|journal| {
            if let Some(index) = journal.iter().rposition(|entry| entry == old) {
                journal.remove(index);
            }
            journal.extend(new);
        })
    }

    /// The newest entry that is not a job's. Jobs add theirs without waiting for the merge queue.
    pub fn last_mission_operation(&self) -> Result<Option<Operation>> {
        let mut journal = self.journal().read_or_default()?.into_iter();
        Ok(journal.rfind(|operation| operation.mission().is_some()))
    }

    /// Held by the one job that may write to `checkout`, and by `undo` while it takes one back.
    pub fn checkout_lock(&self, checkout: &Path) -> Result<LockFile> {
        let id = digest(checkout.as_os_str().as_encoded_bytes())?;
        Ok(self.shared_lock(&format!("checkout-{id}")))
    }
}
