//! The commands for watching and steering a swarm, and for learning how to.

pub mod completions;
mod diff;
mod logs;
mod man;
mod report;
mod schema;
mod send;

use std::process::ExitCode;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::Context;
use crate::plan::Slug;
use crate::process::block_on;
use crate::state::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    Logs(logs::Args),
    Diff(diff::Args),
    Send(send::Args),
    Report(report::Args),
    Completions(completions::Args),
    Man(man::Args),
    Schema(schema::Args),
}

pub fn run(context: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Logs(args) => logs::run(context, &args),
        Command::Diff(args) => diff::run(context, &args),
        Command::Send(args) => send::run(context, &args),
        Command::Report(args) => report::run(context, &args),
        Command::Completions(args) => completions::run(&args),
        Command::Man(args) => man::run(context, &args),
        Command::Schema(args) => schema::run(context, &args),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The task of the launched mission that the user named.
fn launched(project: &Project, name: &str) -> Result<Slug> {
    Ok(project.mission()?.plan.find(name)?.slug.clone())
}

/// From now on Ctrl-C is for the program that has been given the terminal. If this one ended
/// first, the shell and that program would both read the keyboard.
fn outlive_interrupts() -> Result<()> {
    // tokio's handler stays for the life of the process, and children do not inherit it.
    block_on(async { Ok(signal(SignalKind::interrupt()).map(drop)?) })
}
