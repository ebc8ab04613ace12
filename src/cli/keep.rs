//! The hidden command that every agent and check runs under.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::process::{Fence, keeper};

#[derive(clap::Args)]
pub struct Args {
    parent: i32,
    mark: String,
    #[arg(long, num_args = 0..)]
    fence: Option<Vec<PathBuf>>,
    #[arg(long, num_args = 0..)]
    closed: Vec<PathBuf>,
    #[arg(last = true)]
    argv: Vec<OsString>,
}

pub fn run(args: Args) -> ExitCode {
    let closed = args.closed;
    let fence = args.fence.map(|writable| Fence { writable, closed });
    let code = keeper::keep(args.parent, &args.mark, fence, args.argv).unwrap_or_else(|error| {
        anstream::eprintln!("swarm: {error:#}");
        keeper::CANNOT_START
    });
    code.into()
}
