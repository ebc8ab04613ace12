//! What the mission has done between its tasks' attempts: choices, new plans and rounds of QA.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::git::Oid;
use crate::model::DeadEnd;
use crate::plan::{PlanEdit, Slug};

/// A step of the mission that takes an agent's judgement, or changes the plan. One runs at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FollowUp {
    /// Among the competing attempts at this task.
    Choose(Slug),
    /// For this task, which is at a dead end.
    Replan(Slug),
    /// Carry out [`FollowUps::edit`].
    EditPlan,
    Qa,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FollowUps {
    /// From when the coordinator starts one until its outcome is stored.
    pub current: Option<Started>,
    /// It is stored with the decision that led to it, so a kill can neither lose nor repeat that.
    pub edit: Option<PlanEdit>,
    /// Why the plan file lacks an edit that the mission has, by the launch that it was made in.
    pub unwritten_edits: BTreeMap<u32, String>,
    pub choices: BTreeMap<Slug, Choice>,
    pub replans: Vec<Replan>,
    pub qa_rounds: Vec<QaRound>,
    /// Of the planner, and of the reviewer that chooses.
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Started {
    pub follow_up: FollowUp,
    pub starts: u32,
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub winner: Slug,
    /// Such as "claude", "swarm" or "you".
    pub by: String,
    pub reasons: String,
}

/// The planner's answer to a task's dead end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replan {
    pub at: Timestamp,
    pub run: u32,
    pub slug: Slug,
    /// The task that `slug` comes from through earlier new plans, or else itself.
    pub origin: Slug,
    /// All that the task had by then. They outlast a task that is split.
    pub dead_ends: Vec<DeadEnd>,
    pub added: Vec<Slug>,
    pub outcome: ReplanOutcome,
    /// What has changed and why, or why nothing has.
    pub account: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplanOutcome {
    Changed,
    /// The planner leaves it to the user.
    GivenUp,
    /// No usable answer came.
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QaRound {
    pub at: Timestamp,
    pub run: u32,
    /// The digest of the work and of what it was held to.
    pub subject: String,
    /// Where the base was.
    pub base: Option<Oid>,
    /// Such as "3 passed, 1 failed". Empty if QA gave no results.
    pub tally: String,
    /// Each criterion that failed, with its task.
    pub failures: Vec<(Slug, String)>,
    pub outcome: QaOutcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QaOutcome {
    /// This commit's very files may land.
    Passed(Oid),
    /// These tasks were added.
    Fixes(Vec<Slug>),
    /// Why no fix follows.
    Ended(String),
    /// The work or what it is held to changed during the round, so nothing follows from it.
    Discarded,
}

impl FollowUps {
    /// The planner's answer to the last of a task's `dead_ends`.
    pub fn replan_of(&self, slug: &Slug, dead_ends: &[DeadEnd]) -> Option<&Replan> {
        let is_it = |it: &&Replan| it.slug == *slug && it.dead_ends.len() == dead_ends.len();
        self.replans.iter().rfind(is_it)
    }

    pub fn origin_of<'a>(&'a self, slug: &'a Slug) -> &'a Slug {
        let adding = self.replans.iter().rfind(|it| it.added.contains(slug));
        adding.map_or(slug, |replan| &replan.origin)
    }

    /// The tasks that new plans have made of the same task as `slug`. Only all of them together
    /// meet its criteria, so swarm lands none without the others.
    pub fn other_parts<'a>(&'a self, slug: &'a Slug) -> impl Iterator<Item = &'a Slug> {
        let origin = self.origin_of(slug);
        let replans = self.replans.iter().filter(move |it| it.origin == *origin);
        let parts = std::iter::once(origin).chain(replans.flat_map(|it| &it.added));
        parts.filter(move |part| *part != slug)
    }

    /// Drops the edit that waits, and says so in the decision that led to it.
    pub fn give_up_edit(&mut self, reason: &str) {
        let reason = format!("the plan could not be changed: {reason}");
        let replanned = self.replans.last().map(|it| it.at);
        self.edit = None;
        match (self.qa_rounds.last_mut(), self.replans.last_mut()) {
            (Some(round), _) if Some(round.at) > replanned => {
                // The other lines point into a plan that the user has never seen.
                round.outcome = QaOutcome::Ended(reason.lines().take(1).collect());
            }
            (_, Some(replan)) => {
                (replan.outcome, replan.account) = (ReplanOutcome::Failed, reason);
                replan.added.clear();
            }
            _ => {}
        }
    }
}

impl fmt::Display for FollowUp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Choose(slug) => write!(formatter, "choosing among the attempts at {slug}"),
            Self::Replan(slug) => write!(formatter, "planning {slug} anew"),
            Self::EditPlan => formatter.write_str("changing the plan"),
            Self::Qa => formatter.write_str("QA"),
        }
    }
}
