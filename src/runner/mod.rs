//! Starts supervisors: in tmux panes, or as detached processes where there is no tmux.

mod tmux;

use std::path::Path;

use anyhow::Result;

use crate::process::{self, Env};
use crate::store::make_private_dir;

pub use tmux::{STARTS_AT_ONCE, Tmux};

/// Starts `argv` outside this process's tree. What it says on stderr is added to `log`.
pub fn start_detached(argv: &[String], env: &Env, log: &Path) -> Result<()> {
    let (program, arguments) = argv.split_first().ok_or(anyhow::anyhow!("no command"))?;
    let folder = log.parent().unwrap_or(log);
    make_private_dir(folder)?;
    let mut command = env.command(program, folder);
    command.args(arguments);
    let mut options = fs_err::OpenOptions::new();
    fs_err::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let log = options.create(true).append(true).open(log)?;
    Ok(process::spawn_detached(command, log.into_file())?)
}
