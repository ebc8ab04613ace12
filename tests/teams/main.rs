//! Work in a team: issues in and pull requests out, against a stand-in for GitHub.

mod github;
mod stand_in;
#[path = "../support/mod.rs"]
mod support;
