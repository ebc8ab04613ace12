//! What swarm stores about a mission, and what follows from it.
//!
//! Each file has one writer at a time: whoever holds its lock. [`Files`] lists them all.

mod branch;
mod chain;
mod competition;
mod facts;
mod files;
mod follow_ups;
mod inbox;
mod journal;
mod ledger;
mod meter;
mod mission;
mod project;
mod providers;
mod pulls;
mod qa;
mod quota;
mod request;
mod rescue;
mod snapshot;
mod status;
mod stored_env;

pub use chain::{Chain, DoneTask, TaskCommit};
pub use competition::is_undecided;
pub use facts::{KnownFacts, TaskFacts};
pub use files::Files;
pub use follow_ups::{
    Choice, FollowUp, FollowUps, QaOutcome, QaRound, Replan, ReplanOutcome, Started,
};
pub use inbox::Inbox;
pub use journal::{
    BaseMove, Cleaned, Cleaning, Dropping, JobEdit, Journal, MoveKind, Operation, job_ref,
};
pub use ledger::{BaseCheck, Clash, Ledger, PendingMove, QueueFailure};
pub use meter::Meter;
pub use mission::{Claims, Mission};
pub use project::Project;
pub use providers::{Logins, Providers};
pub use pulls::{CheckState, Grouping, Pull, PullState, Pulls, Version};
pub use qa::QaStanding;
pub use quota::{Quotas, ReportedQuota};
pub use snapshot::Snapshot;
pub use status::{Awaits, Stale, State, TaskStatus};
