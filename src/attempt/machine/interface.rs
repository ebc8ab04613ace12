//! What goes into the machine, and what comes out.

use std::time::Duration;

use jiff::Timestamp;

use crate::agent::{AgentModel, Outcome, Usage};
use crate::attempt::Order;
use crate::gate::Judgement;
use crate::git::{Oid, Saved};
use crate::model::{BuiltOn, EventKind, Phase};

#[derive(Debug, Clone)]
pub enum Input {
    Order(Order),
    /// Time that was not spent waiting for a place or a provider.
    TimePassed(Duration),
    /// The base is at this commit, which the agent may merge at any time.
    BaseSeen(Oid),
    /// The branch is about to be made, while the base is at this commit.
    BranchStarted(Oid),
    BuildingOn(BuiltOn),
    /// The agent is to be told this before it goes on.
    Feedback(String),
    Prepared {
        /// Of the branch.
        tree: Oid,
        setup_failure: Option<String>,
    },
    WorktreeLost,
    Paused,
    SteppedAside,
    TurnStarted,
    /// The turn ended for a cause that has gone since, so it does not count.
    TurnVoided,
    ConversationStarted(String),
    /// A request of the worker was answered at this time.
    Used(Usage, Timestamp),
    ReviewerUsed(Usage),
    /// The reviewer waits for its provider until this time, and says why.
    ReviewerWaits(Timestamp, String),
    Assumed(Vec<String>),
    FenceRefused(String),
    MessagesGiven,
    Replied(TurnEnd),
    /// The run ended without a reply.
    Failed(Setback),
    Slept,
    Judged(Judgement),
}

/// How a turn ended in good order.
#[derive(Debug, Clone)]
pub struct TurnEnd {
    pub at: Timestamp,
    pub word: Word,
    /// The committed tree and the tree on disk.
    pub trees: (Oid, Oid),
    /// Whether a file that is too large to save has been written since the last turn.
    pub has_written_large_files: bool,
    pub saved: Saved,
}

#[derive(Debug, Clone)]
pub enum Word {
    /// `subject` is for the task's commit. `Some(None)` withdraws an earlier one.
    Complete {
        subject: Option<Option<String>>,
    },
    Blocked(String),
    None,
}

/// How a run ended without a reply.
#[derive(Debug, Clone)]
pub struct Setback {
    pub at: Timestamp,
    pub outcome: Outcome,
    /// Whose run it was.
    pub candidate: AgentModel,
    /// Whether another agent could take over.
    pub has_stand_in: bool,
    /// The worktree, if it is still there.
    pub saved: Option<Saved>,
}

/// What the driver does at once, in this order.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Note(EventKind, String),
    Checkpoint,
    /// Tell the mission that this agent and model have answered at this time.
    Answered(String, String, Timestamp),
    /// Put the assignment's brief in the worktree.
    WriteBrief,
}

/// What the driver does next. Each ends with an input that moves the machine on.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Prepare,
    Turn,
    Gate,
    Sleep(Duration),
    Pause,
    StepAside,
    /// For an order.
    Wait,
    End(Phase),
    /// Exit with no ending, so that a supervisor with a new launch's environment takes over.
    Leave,
}
