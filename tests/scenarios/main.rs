//! What goes wrong for people who run agents in parallel, and what swarm does about it.
//!
//! Each test drives the real binary on a real repository, with real tmux and a scripted agent.

#[path = "../support/mod.rs"]
mod support;

mod added_lines;
mod changes;
mod checks;
mod cleaning;
mod commits;
mod competing;
mod containment;
mod content;
mod differences;
mod environment;
mod found_at_launch;
mod from_scratch;
mod gate;
mod harness;
mod installs;
mod landing_request;
mod launching;
mod limits;
mod machine;
mod merging;
mod messages;
mod panes;
mod patches;
mod permissions;
mod planning;
mod pruning;
mod qa_rounds;
mod queue;
mod recovery;
mod repeated_failures;
mod repositories;
mod rescue;
mod revising;
mod saving;
mod setting_up;
mod steps;
mod submodules;
mod task_lists;
