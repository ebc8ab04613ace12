//! Runs commands on a host through the user's own `ssh`, and shares each host's places.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::connection::{ANSWER_TIME, output};
use crate::error::Problem;
use crate::fence::stored_environments;
use crate::plan::SshHost;
use crate::process::Env;
use crate::store::{Lock, LockFile, digest};
use crate::text;

/// Nobody is there to answer a prompt, and no worker may use the user's keys or reach their ports.
const OPTIONS: [&str; 6] = [
    "-oBatchMode=yes",
    "-oConnectTimeout=15",
    "-oForwardAgent=no",
    "-oForwardX11=no",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
];

pub(super) fn command(env: &Env, host: &str, argv: &[&str], has_terminal: bool) -> Result<Command> {
    let program = env.which("ssh", Path::new("/")).ok_or_else(|| {
        Problem::refused("ssh is not installed, or not on PATH")
            .hint("install it, or take `runner` out of the config")
    })?;
    let mut command = env.command(program, Path::new("/"));
    command.args(OPTIONS);
    command.args([if has_terminal { "-t" } else { "-T" }, "--", host]);
    // The user's shell on the host reads the words again.
    command.args(argv.iter().map(|word| text::quote(word)));
    Ok(command)
}

pub(super) async fn answers(env: &Env, host: &str) -> Result<bool> {
    let command = command(env, host, &["true"], false)?;
    Ok(output(command, b"", ANSWER_TIME).await?.is_ok())
}

/// A free place on the one of `hosts` that has the fewest workers. All of the user's missions count.
pub(super) fn take_place<'a>(
    env: &Env,
    hosts: &[&'a SshHost],
) -> Result<Option<(&'a SshHost, Lock)>> {
    let folder = stored_environments(env).with_file_name("hosts");
    for place in 0..hosts.iter().map(|it| it.workers).max().unwrap_or(0) {
        for host in hosts.iter().filter(|it| place < it.workers) {
            let file = LockFile(folder.join(format!("{}-{place}", digest(&host.host)?)));
            if let Some(lock) = file.try_take()? {
                return Ok(Some((host, lock)));
            }
        }
    }
    Ok(None)
}
