//! The commands that take a mission to its end: the whole run, QA and the final commit.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(_context: &Context, command: Command) -> Result<ExitCode> {
    match command {}
}
