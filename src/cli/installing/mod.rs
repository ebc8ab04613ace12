//! The commands that set swarm up on a machine, and check it.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(_context: &Context, command: Command) -> Result<ExitCode> {
    match command {}
}
