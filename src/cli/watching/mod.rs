//! The commands for watching and steering a swarm, and for learning how to.

mod attach;
pub mod completions;
mod diff;
mod logs;
mod man;
mod report;
mod schema;
mod send;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::Context;
use crate::plan::Slug;
use crate::process::{Env, block_on};
use crate::state::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    Watch(watch::Args),
    Logs(logs::Args),
    Diff(diff::Args),
    Send(send::Args),
    Attach(attach::Args),
    Report(report::Args),
    Completions(completions::Args),
    Man(man::Args),
    Schema(schema::Args),
}

pub fn run(context: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Watch(args) => watch::run(context, &args),
        Command::Attach(args) => attach::run(context, &args),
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

/// What the workers were launched with, but with this terminal. `None` once the swarm has ended.
fn env_of_launch(project: &Project) -> Result<Option<Env>> {
    let Some(mut env) = project.files.env().read()? else {
        return Ok(None);
    };
    let is_of_terminal = |name: &str| {
        name.starts_with("TERM") || ["COLORTERM", "NO_COLOR", "TMUX", "TMUX_PANE"].contains(&name)
    };
    env.remove_where(is_of_terminal);
    for (name, value) in project.env.iter().filter(|(name, _)| is_of_terminal(name)) {
        env.set(name, value);
    }
    Ok(Some(env))
}

/// From now on Ctrl-C is for the program that has been given the terminal. If this one ended
/// first, the shell and that program would both read the keyboard.
fn outlive_interrupts() -> Result<()> {
    // tokio's handler stays for the life of the process, and children do not inherit it.
    block_on(async { Ok(signal(SignalKind::interrupt()).map(drop)?) })
}
