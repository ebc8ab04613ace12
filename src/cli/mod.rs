//! The command line.

mod keep;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Command {
    #[command(name = crate::process::keeper::SUBCOMMAND, hide = true)]
    Keep(keep::Args),
}

pub fn main() -> ExitCode {
    match Command::parse() {
        Command::Keep(args) => keep::run(args),
    }
}
