//! Starts a worktree from the third-party code that the base's check has built and installed.
//!
//! A warm copy holds none of the project's own code, and has a key for the files that its packages
//! depend on. Only the queue makes one, and only from the base. Whatever goes wrong here, the
//! worktree starts cold.

mod builds;
mod cargo;
mod embedded;
mod hard_links;
mod installs;
mod npm;
mod pip;
mod readable;
mod recipe;
mod registry;
mod steps;
mod store;

pub(super) use builds::builds_with_cargo;
pub(super) use hard_links::ask_for_copies;
pub use store::{Warm, WarmStore};
