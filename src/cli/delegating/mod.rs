//! The commands that hand one job to a second model.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(_context: &Context, command: Command) -> Result<ExitCode> {
    match command {}
}
