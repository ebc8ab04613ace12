//! An attempt by itself: its state machine in process, and a whole one at the far end of a pipe.

#[path = "../support/mod.rs"]
mod support;

mod machine;
