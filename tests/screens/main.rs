//! What a person sees and can do while a swarm runs, through real terminals.

#[path = "../support/mod.rs"]
mod support;

mod attach;
mod dashboard;
mod habits;
mod night;
mod panes;
mod reading;
mod reference;
mod report;
mod sending;
mod terminal;
mod trouble;
