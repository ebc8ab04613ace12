//! The process between swarm and each agent or check.
//!
//! It starts the job inside its fence, judges its connections, and ends all that the job started
//! once the job or the keeper's own parent is gone. So even a supervisor that is killed leaves nothing running.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{self, Pid, WaitOptions, getppid, wait};

use super::leftovers::{self, Leftovers};
use super::{Env, Fence, platform, tree};

/// The hidden subcommand that calls [`keep`].
pub const SUBCOMMAND: &str = "__keep";

/// The exit code of a job that could not be started, as in a shell.
pub const CANNOT_START: u8 = 127;

/// Without adoption, a process can get away between two looks, so they come more often.
const POLL: Duration = Duration::from_millis(if platform::ADOPTS_ORPHANS { 1000 } else { 200 });

/// A job with this variable is the first to be killed when memory runs out. The value is its
/// priority, as for `nice`.
pub const PRIORITY: &str = "SWARM_NICE";
pub const USUAL_PRIORITY: &str = "0";
pub const LOW_PRIORITY: &str = "10";

/// Linux then kills a job before any other program that holds less than half of all memory.
const FIRST_TO_GO: i32 = 500;

/// Runs `argv` and returns its exit code, or 128 plus the signal that ended it.
pub fn keep(parent: i32, mark: &str, mut env: Env, argv: Vec<OsString>) -> Result<u8> {
    platform::adopt_orphans()?;
    platform::brand(tree::brand(mark));
    let priority = env.get(PRIORITY).and_then(|value| value.parse().ok());
    let mut session = priority.and_then(give_way);
    let report = env
        .path(Leftovers::VARIABLE)
        .and_then(|path| Leftovers(path).open().ok());
    env.remove(PRIORITY);
    env.remove(Leftovers::VARIABLE);
    let start = |argv, env: &Env| {
        let mut command = command(argv, env)?;
        command.spawn().with_context(|| cannot_start(&command))
    };
    let child = match take_fence(&mut env)? {
        Some(fence) => platform::start_fenced(&fence, argv, &env, start)?,
        None => start(argv, &env)?,
    };
    let child = Pid::from_child(&child);
    // While the job is being ended, its orphans must still have somewhere to go.
    platform::ignore_termination();

    let (sender, ended) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        while let Ok(Some((pid, status))) = wait(WaitOptions::empty()) {
            if pid == child {
                let signal = status.terminating_signal().map(|signal| 128 + signal);
                let has_children = wait(WaitOptions::NOHANG).is_ok();
                let _ = sender.send((status.exit_status().or(signal), has_children));
            }
        }
    })?;
    let whole_tree = || tree::Tree::below(Some(std::process::id()));
    let mut watched = (!platform::ADOPTS_ORPHANS).then(whole_tree).transpose()?;
    let (code, has_children) = loop {
        watched.iter_mut().for_each(tree::Tree::watch);
        // Linux takes only ten such changes a second, from all programs together.
        session.take_if(|(file, value)| file.write_all(value.as_bytes()).is_ok());
        match ended.recv_timeout(POLL) {
            Ok(ending) => break ending,
            Err(RecvTimeoutError::Timeout) if Pid::as_raw(getppid()) == parent => {}
            Err(_) => break (None, true),
        }
    };
    if has_children || watched.is_some() {
        let mut tree = watched.map_or_else(whole_tree, Ok)?;
        if let Some(report) = report.filter(|_| code.is_some()) {
            leftovers::add(&report, tree.programs(mark).into_values());
        }
        tree.end(mark)?;
    }
    Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
}

/// Lowers this process and its children, as far as the system allows. Linux shares the processor
/// between sessions first, so this returns the file that lowers the job's own, and what to write.
fn give_way(priority: i32) -> Option<(File, String)> {
    let score = "/proc/self/oom_score_adj";
    let now = std::fs::read_to_string(score).unwrap_or_default();
    if now.trim().parse().is_ok_and(|now: i32| now < FIRST_TO_GO) {
        let _ = std::fs::write(score, FIRST_TO_GO.to_string());
    }
    if process::getpriority_process(None).is_ok_and(|now| now < priority) {
        let _ = process::setpriority_process(None, priority);
    }
    // Under `swarm attach`, the session is the user's terminal.
    let is_own = process::getsid(None) == Ok(process::getpid());
    let session =
        (is_own && priority > 0).then(|| File::options().write(true).open("/proc/self/autogroup"));
    Some((session?.ok()?, priority.to_string()))
}

/// Becomes `argv` with fewer files in reach, for a command whose job has a keeper already.
pub fn pass_on(mut env: Env, argv: Vec<OsString>) -> Result<u8> {
    let fence = take_fence(&mut env)?.context("no fence")?;
    let argv = platform::enter_fence(&fence, argv).context("cannot raise the fence")?;
    let mut command = command(argv, &env)?;
    Err(command.exec()).context(cannot_start(&command))
}

fn take_fence(env: &mut Env) -> Result<Option<Fence>> {
    let read =
        |text| serde_json::from_str(text).context(format!("no fence can be made: {text:.80}"));
    let fence = env.get(Fence::RULES).map(read).transpose();
    env.remove(Fence::RULES);
    fence
}

fn command(argv: Vec<OsString>, env: &Env) -> Result<Command> {
    let (program, arguments) = argv.split_first().context("no command")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(Vec::from(env.clone()));
    Ok(command)
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {:?}", command.get_program())
}
