//! Runs git and the project's commands, apart from the user's settings.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null());
    command.env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Replay");
        command.env(format!("GIT_{role}_EMAIL"), "replay@example.com");
    }
    // These would lead to the user's own tmux server, repository or build folder.
    for name in ["TMUX", "GIT_DIR", "GIT_INDEX_FILE", "CARGO_TARGET_DIR"] {
        command.env_remove(name);
    }
    command
}

/// What a command prints, if it succeeds.
pub fn stdout(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().context(format!("cannot run {program}"))?;
    let arguments: Vec<_> = command.get_args().collect();
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} {arguments:?}: {errors}");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let text = stdout(command("git", folder).args(arguments))?;
    Ok(text.trim_end().into())
}

#[derive(Clone)]
pub struct Run {
    pub green: bool,
    pub timed_out: bool,
    pub output: String,
    pub time: Duration,
}

/// Runs a shell script, and then ends all that it started.
pub fn script(folder: &Path, script: &str, limit: Duration) -> Result<Run> {
    let mut log = tempfile::tempfile()?;
    let mut child = command("sh", folder)
        .args(["-ec", script])
        // Python takes a file of the same size and second for unchanged, as a mutant often is.
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("NO_COLOR", "1")
        .env("RUST_BACKTRACE", "0")
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .process_group(0)
        .spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(10));
    }
    let timed_out = child.try_wait()?.is_none();
    let kill = format!("kill -s KILL -- -{}", child.id());
    command("sh", folder).args(["-c", &kill]).output()?;
    let green = child.wait()?.success();

    // A mutant can print without end.
    let mut bytes = Vec::new();
    log.rewind()?;
    log.take(4 << 20).read_to_end(&mut bytes)?;
    Ok(Run {
        green,
        timed_out,
        output: String::from_utf8_lossy(&bytes).into(),
        time: start.elapsed(),
    })
}
