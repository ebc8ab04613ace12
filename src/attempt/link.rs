//! All that passes between an attempt and its mission. Every value here can go through a pipe.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::{Allowance, Answered, Quota};
use crate::gate::{Evidence, OthersWork};
use crate::git::Oid;
use crate::model::{BaseRun, Brief, BuiltOn, Event, Record, Revision};
use crate::plan::{Slug, Task};

/// What an attempt is to do. An edit to the plan or to a spec makes a new one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub task: Task,
    pub revision: Rc<Revision>,
    pub brief: Brief,
    /// The paths that the task has claimed. A folder ends in `/`.
    pub claimed: Vec<String>,
    pub base_run: Rc<BaseRun>,
    /// The latest launch that gave the task fresh limits.
    pub round: u32,
    /// When the mission stops all work.
    pub deadline: Option<Timestamp>,
    /// The tasks that get a worktree on the same machine, and may share the cost of checking out.
    pub neighbours: Vec<Slug>,
}

/// All that an attempt needs in order to carry on where another stopped.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    pub assignment: Assignment,
    /// Its `starts` is the attempt's epoch.
    pub record: Record,
    pub evidence: Evidence,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Assign(Box<Assignment>),
    /// What the mission may still spend, with the latest checkpoint counted, and what it has heard
    /// of each subscription.
    Allowance(Allowance, Vec<Quota>),
    /// From the user. It puts a task that has ended back to work.
    Message(String),
    /// It lapses when a later launch gives the task a new round.
    Stop {
        reason: String,
        round: u32,
    },
    /// Start no further turn until `Resume`.
    Pause(String),
    Resume {
        agent: String,
    },
    /// The verdict with this number clashes with other work.
    Repair {
        pass: usize,
        reason: String,
    },
    /// Whether the user is at the agent's own interface, so that the attempt must keep out.
    TakeOver(bool),
    /// The queue has seen the verdict, so the supervisor may exit. With the reason if it is not staged.
    Dismiss(Option<String>),
}

impl Order {
    /// Whether it is meant for the next attempt if the present one has ended.
    pub fn outlasts_an_attempt(&self) -> bool {
        matches!(self, Self::Message(_) | Self::Repair { .. })
    }
}

/// An order with an id is delivered again until it is reported as [`Report::Taken`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delivery {
    pub id: Option<String>,
    pub order: Order,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Event(Event),
    /// The whole state of the attempt, with its usage and at last its ending.
    Checkpoint(Box<Record>),
    Evidence(Box<Evidence>),
    Quota(Quota),
    /// `model` is empty for the agent's default.
    Answered {
        agent: String,
        model: String,
        at: Timestamp,
    },
    /// The order with this id is in the last checkpoint.
    Taken(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Widen the task's scope by all of these paths, or by none.
    Claim(Vec<String>),
    News,
    /// Name those of the task's agents that have not just been found to be out of credit.
    AgentsWithCredit,
    /// Name the commit that the branch should take in, given what it holds of others' work.
    Foundation {
        from: Oid,
        needs: BTreeMap<Slug, Oid>,
    },
}

/// To the request of the same name.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// All that the task has claimed by now, or why the claim is refused.
    Claim(Result<Vec<String>, String>),
    News(News),
    AgentsWithCredit(Vec<String>),
    /// `None` if the branch is fine as it is.
    Foundation(Option<BuiltOn>),
}

/// What the rest of the mission has come to, as far as it concerns one attempt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct News {
    pub others: OthersWork,
    pub answered: Answered,
    /// Whether a check has failed and then passed on the base.
    pub is_base_flaky: bool,
}

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// An attempt's only view of its mission.
pub trait Link {
    /// The report outlasts this process once this returns, though the mission may not have it yet.
    fn report(&self, report: Report) -> Result<()>;

    /// Those that wait, oldest first.
    fn orders(&self) -> Result<Vec<Delivery>>;

    /// Returns when an order may have come, and within about a second. Safe to cancel.
    fn wait(&self) -> Pending<'_, Result<()>>;

    /// It may be made twice, and waits for as long as the mission is out of reach.
    fn request(&self, request: Request) -> Pending<'_, Result<Answer>>;
}
