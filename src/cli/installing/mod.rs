//! The commands that set swarm up on a machine and check it, and those that the plugin runs.

mod doctor;
mod install;
mod session_start;
mod slash;

use std::process::ExitCode;

use anyhow::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    Doctor(doctor::Args),
    Install(install::Args),
    #[command(name = "__session-start", hide = true)]
    SessionStart(session_start::Args),
    #[command(name = slash::NAME, hide = true)]
    Slash(slash::Args),
}

pub fn run(context: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Doctor(args) => Ok(doctor::run(context, &args)),
        Command::Install(args) => install::run(context, &args),
        Command::SessionStart(args) => Ok(session_start::run(context, &args)),
        Command::Slash(args) => slash::run(context, args),
    }
}
