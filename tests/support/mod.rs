//! The harness that every test crate shares, through `#[path = "../support/mod.rs"] mod support;`.
//!
//! ```ignore
//! let sb = Sandbox::new();
//! sb.config("check: sh test.sh");
//! sb.plan([task("auth"), task("admin").needs("auth")]);
//! sb.agent("auth", &["promise", "finish"]); // promises too early, then does the work
//! sb.run_to_end();
//! assert_has(&sb.prompt("auth", 2), "commit");
//! ```

// Each test crate uses a different part of the harness.
#![allow(dead_code, unused_imports)]

mod clis;
mod command;
mod expect;
pub mod http;
mod login;
mod model;
mod plan;
mod processes;
mod repo;
mod sandbox;
mod scripted;
mod status;
mod swarm;
mod terminal;

pub use clis::{Acp, Cli, old_claude, tool};
pub use command::{Cmd, Output, Running};
pub use expect::{DEADLINE, assert_has, assert_lacks, poll, poll_for, stays, until};
pub use model::{Api, Model, Request, Step};
pub use plan::{Task, task};
pub use processes::{alive, kill, memory};
pub use sandbox::Sandbox;
pub use scripted::{qa_results, reply};
pub use status::{State, Status, TaskStatus};
pub use swarm::{MISSION, SWARM};
pub use terminal::Terminal;
