//! One pool of build jobs for every `cargo` that runs in a mission's worktrees.
//!
//! A script on the `PATH` hands each cargo the pool, as open descriptors. A variable for all
//! commands would not do. An agent's shell loses descriptors. The pool's path is fatal to make before
//! 4.4, to which build scripts pass it on. And in `MAKEFLAGS`, it would run in parallel a Makefile
//! that was never meant to.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use super::{Capacity, Env, platform};

/// The hidden subcommand that calls [`become_cargo`].
pub const SUBCOMMAND: &str = "__cargo";

/// A cargo that is killed takes its tokens with it. A pipe forgets what it holds once nobody has
/// it open, and one that stays in use is replaced after this time.
const POOL_LIFE: Duration = Duration::from_mins(3);

/// Scripts and test runners use the low descriptors for their own ends.
const FIRST_DESCRIPTOR: i32 = 100;

/// Any of these means that the jobs are shared or limited already.
const OWN_LIMITS: [&str; 2] = ["CARGO_MAKEFLAGS", "CARGO_BUILD_JOBS"];

/// Runs the next cargo on the `PATH`, after the script in the folder `script`. It joins the pool in
/// the folder `pool` if it can.
pub fn become_cargo(env: &Env, [script, pool]: [&Path; 2], arguments: &[OsString]) -> Result<()> {
    let mut cargo = Command::new("cargo");
    // A version manager's own script may search the `PATH` again.
    let path = std::env::split_paths(env.get("PATH").unwrap_or_default());
    let real = script.canonicalize().ok();
    let is_script =
        |folder: &Path| folder == script || real.is_some() && folder.canonicalize().ok() == real;
    let path = std::env::join_paths(path.filter(|folder| !is_script(folder)))?;
    cargo.args(arguments).env("PATH", path);
    let ends = (!has_own_limit(env, arguments)).then(|| join(pool).ok());
    if let Some(Some([read, write])) = &ends {
        let ends = format!("{},{}", read.as_raw_fd(), write.as_raw_fd());
        let flags = format!("-j --jobserver-fds={ends} --jobserver-auth={ends}");
        cargo.env("CARGO_MAKEFLAGS", flags);
    }
    Err(cargo.exec()).context("cannot start cargo")
}

/// With a pool, cargo would ignore the user's own limit.
fn has_own_limit(env: &Env, arguments: &[OsString]) -> bool {
    let sets_jobs = |word: &OsString| {
        let word = word.to_string_lossy();
        word.starts_with("-j") || word.contains("-jobs") || word.contains("build.jobs")
    };
    let has_jobs = |folder: PathBuf| {
        let texts = ["config.toml", "config"].map(|it| std::fs::read_to_string(folder.join(it)));
        let mut tables = texts
            .iter()
            .flatten()
            .flat_map(|it| it.parse::<toml::Table>());
        tables.any(|table| {
            table
                .get("build")
                .is_some_and(|it| it.get("jobs").is_some())
        })
    };
    let here = Path::new(".").canonicalize().unwrap_or_default();
    let folders = here.ancestors().map(|folder| folder.join(".cargo"));
    OWN_LIMITS.iter().any(|name| env.get(name).is_some())
        || env
            .get("MAKEFLAGS")
            .is_some_and(|it| it.contains("--jobserver"))
        || arguments.iter().take_while(|it| *it != "--").any(sets_jobs)
        || folders
            .chain(env.folder("CARGO_HOME", ".cargo"))
            .any(has_jobs)
}

/// The two ends of the pool's pipe, which the next program inherits.
fn join(folder: &Path) -> io::Result<[OwnedFd; 2]> {
    let mut options = File::options();
    let stamp = options
        .create(true)
        .append(true)
        .open(folder.join("filled"))?;
    // A holder that has been suspended must not stop every build.
    for _ in 0..100 {
        if stamp.try_lock().is_ok() {
            return join_or_fill(&folder.join("tokens"), &stamp);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn join_or_fill(pipe: &Path, stamp: &File) -> io::Result<[OwnedFd; 2]> {
    let age = stamp.metadata()?.modified()?.elapsed();
    // Opened like this, a pipe that nobody reads is an error. Holding it keeps its tokens.
    let mut options = File::options();
    let in_use = options
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(pipe);
    let is_new = in_use.is_err() || !age.is_ok_and(|age| age < POOL_LIFE);
    if is_new {
        let _ = std::fs::remove_file(pipe);
        platform::make_fifo(pipe)?;
    }
    let open = || File::options().read(true).write(true).open(pipe);
    let (read, mut write) = (open()?, open()?);
    if is_new {
        // Each cargo runs one job without a token, so none ever waits for good.
        write.write_all(&b"+".repeat(Capacity::now().build_jobs() - 1))?;
        stamp.set_modified(SystemTime::now())?;
    }
    let inherited = |file: &File| {
        let copy = fcntl_dupfd_cloexec(file, FIRST_DESCRIPTOR)?;
        fcntl_setfd(&copy, FdFlags::empty()).map(|()| copy)
    };
    Ok([inherited(&read)?, inherited(&write)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(ends: &[OwnedFd; 2]) -> u64 {
        rustix::io::ioctl_fionread(&ends[0]).unwrap()
    }

    #[test]
    fn builds_share_a_pool_until_it_is_old() {
        let folder = tempfile::tempdir().unwrap();
        let first = join(folder.path()).unwrap();
        let full = tokens(&first);
        // More than any machine has cores stands for a count that has gone wrong.
        rustix::io::write(&first[1], &[b'+'; 4000]).unwrap();
        assert_eq!(tokens(&join(folder.path()).unwrap()), full + 4000);

        let stamp = File::open(folder.path().join("filled")).unwrap();
        stamp.set_modified(SystemTime::now() - POOL_LIFE).unwrap();
        assert!(tokens(&join(folder.path()).unwrap()) < 4000);
    }
}
