//! What the user wrote: the config, the plan and its scopes.
//!
//! Text goes in and checked values come out. Those values are frozen as JSON at launch, so reading
//! them back is cheap and needs no file. Nothing here runs a program or reads the environment.

mod config;
mod config_file;
mod keys;
mod needs;
mod overlap;
mod pattern;
mod plan_file;
mod reader;
mod schema;
mod shape;
mod slug;
mod source;
mod task;
mod units;
mod witness;
mod yaml;

pub use config::{BUILT_IN_AGENTS, Config, Delegate, Limits, Reviewer, Shared, Tier, Tiers};
pub use pattern::{Entry, Pattern, Tree};
pub use schema::{config_schema, plan_schema};
pub use slug::Slug;
pub use source::Source;
pub use task::{Plan, Scope, Task};
pub use units::{parse_duration, parse_time_of_day};
