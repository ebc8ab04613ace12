//! A mission: the latest revision of its plan, and the limits and requests of its run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Grouping;
use crate::error::Problem;
use crate::model::Revision;
use crate::plan::Slug;

/// The fields of its revision read as its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mission {
    #[serde(flatten)]
    pub revision: Rc<Revision>,
    pub started: Timestamp,
    /// The latest launch that renewed the limits, as opposed to one that only changed the plan.
    #[serde(default)]
    pub run: u32,
    /// For each task and competing attempt, the latest launch that gave it fresh limits. Absent until one does.
    pub rounds: BTreeMap<Slug, u32>,
    /// Set by `swarm stop`, and cleared by the next launch.
    pub stopped: bool,
    /// Tasks that were taken out of the plan. Their work stays until `swarm clean --all`.
    pub dropped: Vec<Slug>,
    pub merge_at_end: bool,
    /// The request to open pull requests as tasks are proven. It lasts as long as `merge_at_end` would.
    #[serde(default)]
    pub opens_pulls: Option<Grouping>,
    /// The base is one such as `origin/main`, which only a pull request can move.
    #[serde(default)]
    pub is_base_remote: bool,
    /// `swarm run` waits, and lands the work itself.
    #[serde(default)]
    pub is_awaited: bool,
    /// By `--test` in any of its launches, whatever the config says.
    #[serde(default)]
    pub asks_for_qa: bool,
    /// Tasks that the user has stopped, or left out of a launch, since last asking to land.
    #[serde(default)]
    pub left_out: BTreeSet<Slug>,
    /// Whether the latest launch has tested its agents itself, which the coordinator does otherwise.
    #[serde(default)]
    pub has_tested_agents: bool,
    pub deadline: Option<Timestamp>,
    /// The total cost in dollars at which the swarm stops.
    pub spend_ceiling: Option<f64>,
}

impl Mission {
    pub const STOP_REASON: &str = "stopped by the user";

    pub fn only_by_pull_request(base: &str) -> Problem {
        Problem::refused(format!("the base is {base}, which only a pull request can move"))
            .hint("add --pr. Or, while none is open, name a local branch as `base` in .swarm/plan.yaml, then: swarm launch")
    }

    pub fn is_to_land(&self) -> bool {
        self.merge_at_end || self.is_awaited
    }

    pub fn find_dropped(&self, name: &str) -> Option<&Slug> {
        self.dropped.iter().find(|slug| slug.as_str() == name)
    }
}

impl Deref for Mission {
    type Target = Revision;

    fn deref(&self) -> &Revision {
        &self.revision
    }
}

impl DerefMut for Mission {
    fn deref_mut(&mut self) -> &mut Revision {
        Rc::make_mut(&mut self.revision)
    }
}

/// The paths that each task has claimed. A folder ends in `/`.
pub type Claims = BTreeMap<Slug, Vec<String>>;
