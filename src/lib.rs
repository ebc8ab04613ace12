//! swarm runs many coding agents in parallel and merges only tested work.
//!
//! `docs/architecture.md` shows how the modules fit together.

pub mod agent;
pub mod attempt;
pub mod cleanup;
pub mod cli;
pub mod coordinator;
pub mod delegate;
pub mod detect;
pub mod error;
pub mod fence;
pub mod follow_up;
pub mod forge;
pub mod gate;
pub mod git;
pub mod install;
pub mod merge;
pub mod model;
pub mod plan;
pub mod process;
pub mod prompt;
pub mod proof;
pub mod qa;
pub mod remote;
pub mod results;
pub mod review;
pub mod runner;
pub mod secrets;
pub mod shell;
pub mod site;
pub mod spec;
pub mod stack;
pub mod state;
pub mod store;
pub mod supervisor;
pub mod task_list;
pub mod text;
pub mod view;
pub mod workflow;
pub mod worktree;

#[cfg(test)]
mod fuzz;
