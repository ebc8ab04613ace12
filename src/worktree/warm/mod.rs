//! Starts a worktree from the third-party code that the base's check has built and installed.
//!
//! A warm copy holds nothing that is made from the project's own files, so no change to those can
//! make it stale. Only the queue makes one, and only from the base. Whatever goes wrong here, the
//! worktree starts cold.

mod builds;
mod cargo;
mod embedded;
mod hard_links;
mod installs;
mod npm;
mod pip;
mod recipe;
mod steps;
mod store;

pub(super) use builds::builds_with_cargo;
pub(super) use hard_links::{ask_for_copies, undo_hard_links};
pub use store::{Warm, WarmStore};
