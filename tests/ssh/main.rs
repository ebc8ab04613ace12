//! Missions on hosts that the real `ssh` reaches through a real `sshd`.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod cuts;
mod host;
mod missions;
mod refusals;
