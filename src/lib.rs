//! swarm runs many coding agents in parallel and merges only tested work.
//!
//! `docs/architecture.md` shows how the modules fit together.

pub mod agent;
pub mod cli;
pub mod error;
pub mod git;
pub mod plan;
pub mod process;
pub mod runner;
pub mod store;
pub mod text;
