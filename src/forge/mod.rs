//! GitHub, reached through `gh api`, which has the user's login. None of this runs inside a fence.

mod api;
mod checks;
mod comments;
mod issues;
mod pulls;
mod remotes;

pub use api::{Api, Failure};
pub use checks::{Checks, FailedCheck};
pub use comments::Comment;
pub use issues::{Issue, IssueAddress, IssueSelection};
pub use pulls::{NewPull, RemotePull};
pub use remotes::{Address, Remotes, push_remote};
