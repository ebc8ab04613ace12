//! What `swarm undo` can take back.

use serde::{Deserialize, Serialize};

use crate::git::{Oid, Saved};
use crate::plan::Slug;

/// Oldest first.
pub type Journal = Vec<Operation>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Move(BaseMove),
    Clean(Cleaning),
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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MoveKind {
    Merge(Vec<Slug>),
    /// The mission's merges became one commit with the same tree.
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
}
