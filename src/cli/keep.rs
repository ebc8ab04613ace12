//! The hidden command that every agent and check runs under.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::process::{Fence, keeper};

#[derive(clap::Args)]
pub struct Args {
    /// Without these two, it only raises the fence
    #[arg(requires = "mark")]
    parent: Option<i32>,
    mark: Option<String>,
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
    let code = match args.parent.zip(args.mark) {
        Some((parent, mark)) => keeper::keep(parent, &mark, fence, args.argv),
        None => keeper::pass_on(fence, args.argv),
    };
    let code = code.unwrap_or_else(|error| {
        anstream::eprintln!("swarm: {error:#}");
        keeper::CANNOT_START
    });
    code.into()
}
