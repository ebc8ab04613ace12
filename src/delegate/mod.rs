//! One-off work for an agent, outside any task.

pub mod planner;
