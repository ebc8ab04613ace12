//! What the user wrote: the config, the plan and its scopes.
//!
//! Text goes in and checked values come out. Those values are frozen as JSON at launch, so reading
//! them back is cheap and needs no file. Nothing here runs a program or reads the environment.

mod agents;
mod common_path;
mod config;
mod config_file;
mod document;
pub mod draft;
mod edit;
mod edited;
mod emit;
mod form;
mod keys;
mod layout;
mod name;
mod needs;
mod overlap;
mod pattern;
mod plan_file;
mod reader;
mod requirement;
mod revise;
mod runner;
mod schema;
mod shape;
mod slug;
mod source;
mod task;
mod units;
mod written;
mod yaml;

pub use agents::{BUILT_IN_AGENTS, COMMON_ACP_AGENTS, OwnAgent};
pub use config::{
    Config, Delegate, Limits, NetworkSetting, Reviewer, Shared, Tier, Tiers, Worker,
    distinct_checks,
};
pub use draft::{
    Commands, Proposal, ScopeDraft, SharedDraft, TaskDraft, proposal_schema, skeleton, task_schema,
};
pub use edit::PlanEdit;
pub use emit::Lines;
pub use name::MissionName;
pub use pattern::{PathKind, Pattern, Root, Tree};
pub use revise::Revised;
pub use runner::{Cluster, Runner, SshHost};
pub use schema::{config_schema, plan_schema, strict_object};
pub use slug::Slug;
pub use source::Source;
pub use task::{Plan, Requirement, Scope, Task};
pub use units::{parse_duration, parse_time_of_day, variable_name};
