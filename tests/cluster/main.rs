//! Missions on real pods. `tests/cluster/run` says what they need.

#[path = "../support/mod.rs"]
mod support;

mod chaos;
mod missions;
mod namespace;
