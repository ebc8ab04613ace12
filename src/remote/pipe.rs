//! Joins the pipes of `ssh` or `kubectl exec` to the site's process, and starts that if need be.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{KEY, SOCKET};
use crate::process::{Env, start_detached};
use crate::site::{HEARTBEAT, READY, SERVE, SiteFolder};
use crate::text::{self, quote_path};

const START_TIME: Duration = Duration::from_mins(6);

/// The user's shell profile runs in this time, before the process takes its lock.
const PROFILE_TIME: Duration = Duration::from_secs(30);

/// Shows the mission that the link is alive, and renews the file `heard` to show that to a pod.
pub fn start_heartbeat(mut errors: File, heard: Option<PathBuf>) -> Result<()> {
    thread::Builder::new().spawn(move || {
        while errors.write_all(b"\n").is_ok() {
            let _ = heard.as_ref().map(File::create);
            thread::sleep(HEARTBEAT);
        }
    })?;
    Ok(())
}

/// Returns when either side has closed.
pub fn connect(
    folder: &SiteFolder,
    env: &Env,
    exe: &Path,
    [input, mut output, errors]: [File; 3],
) -> Result<()> {
    start_heartbeat(errors, (!folder.is_host).then(|| folder.root.join("heard")))?;
    let socket = reach(folder, env, exe)?;
    output.write_all(READY.as_bytes())?;
    let (closed, first_closed) = mpsc::channel();
    let (other, also_closed) = (socket.try_clone()?, closed.clone());
    thread::Builder::new().spawn(move || closed.send(pass_on(input, socket)))?;
    thread::Builder::new().spawn(move || also_closed.send(pass_on(other, output)))?;
    // A pipe that breaks is no news.
    let _ = first_closed.recv();
    Ok(())
}

fn pass_on(mut from: impl Read, mut to: impl Write) -> std::io::Result<u64> {
    // Between two descriptors `copy` would splice, which holds a pipe's lock while it waits.
    std::io::copy(&mut from as &mut dyn Read, &mut to as &mut dyn Write)
}

fn reach(folder: &SiteFolder, env: &Env, exe: &Path) -> Result<UnixStream> {
    let (started, log, mut has_started) = (Instant::now(), folder.file("log"), false);
    std::env::set_current_dir(folder.private())?;
    loop {
        if let Ok(mut socket) = UnixStream::connect(SOCKET) {
            socket.write_all(&fs_err::read(KEY)?)?;
            return Ok(socket);
        }
        let is_running = folder.lock().holder()?.is_some();
        if !is_running && !std::mem::replace(&mut has_started, true) {
            start_detached(&command(folder, env, exe), env, &log)?;
        }
        if started.elapsed() > if is_running { START_TIME } else { PROFILE_TIME } {
            let said = fs_err::read_to_string(&log).unwrap_or_default();
            bail!("swarm does not start there: {}", text::ends(&said, 500));
        }
        thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(2), HEARTBEAT));
    }
}

/// sshd gives a command a bare `PATH`. The user's tools are on that of their login shell.
fn command(folder: &SiteFolder, env: &Env, exe: &Path) -> Vec<String> {
    let line = format!(
        "exec {} {SERVE} {}",
        quote_path(exe),
        quote_path(&folder.file(""))
    );
    let shell = env
        .get("SHELL")
        .filter(|it| folder.is_host && !it.ends_with("csh"));
    let start = shell.map_or(vec!["sh", "-c"], |shell| vec![shell, "-l", "-c"]);
    start.into_iter().map(Into::into).chain([line]).collect()
}
