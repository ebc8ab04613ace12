//! What the gate has learned of one task. The report and `merge` show it.
//!
//! It is apart from the task's record, which `status` reads and which changes with every request.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::delegate::review::TaskReview;
use crate::git::Oid;
use crate::plan::Slug;
use crate::proof::Proof;
use crate::spec::reply::Account;
use crate::state::Files;
use crate::store::JsonFile;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// From the last reply that promised. An answer for a criterion stays until it is replaced.
    pub account: Account,
    /// For the work of that reply, once its checks have passed.
    pub proof: Option<Proof>,
    pub review: Option<Reviewed>,
    /// The tests and files about which the task has gone back to its worker.
    pub asked_about: BTreeSet<String>,
    pub reason: Reason,
}

/// Why the worker keeps what the proof speaks against.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    #[default]
    NotAsked,
    /// The task went back at this commit. The worker's next promise brings the reason.
    Asked(Oid),
    Given(String),
}

impl Reason {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Given(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reviewed {
    pub agent: String,
    pub commit: Oid,
    /// The digest of what the reviewer was shown. The same is not reviewed twice.
    pub subject: String,
    pub answer: TaskReview,
}

impl Evidence {
    /// It is written under the task's lock.
    pub fn file(files: &Files, slug: &Slug) -> JsonFile<Self> {
        JsonFile::new(files.task_dir(slug.as_str()).join("evidence.json"))
    }
}
