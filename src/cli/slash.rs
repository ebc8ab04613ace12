//! Runs a subcommand for a slash command, however long it takes.
//!
//! Claude Code ends a shell command after some minutes, and a merge or QA may take longer. So the
//! subcommand runs detached, and this only waits for a while and shows what it has printed. The
//! last line says how it ended, or how to wait on.

use std::io::Read;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::Context;
use crate::error::Problem;
use crate::plan::parse_duration;
use crate::process::start_detached;
use crate::state::Files;
use crate::store::{JsonFile, LockFile, make_private_dir, optional};
use crate::text;
use crate::view::say;

pub const NAME: &str = "__slash";

const POLL: Duration = Duration::from_millis(30);

#[derive(clap::Args)]
pub struct Args {
    /// How long to wait. The default is under Claude Code's default limit
    #[arg(long = "for", value_name = "DUR", default_value = "100s", value_parser = parse_duration)]
    patience: Duration,
    /// Start nothing: wait for the last run of the subcommand
    #[arg(long)]
    resume: bool,
    /// Take more arguments from stdin, split at white space. No shell sees them
    #[arg(long)]
    stdin: bool,
    /// Be the detached process
    #[arg(long)]
    detached: bool,
    #[arg(value_parser = ["launch", "stop", "drop", "merge", "test", "commit"])]
    subcommand: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// The last run of one subcommand.
struct Run {
    lock: LockFile,
    output: PathBuf,
    exit: JsonFile<i32>,
}

impl Run {
    fn of(files: &Files, subcommand: &str) -> Self {
        let folder = files.root().join("slash");
        Self {
            lock: files.lock(&format!("slash-{subcommand}")),
            output: folder.join(format!("{subcommand}.log")),
            exit: JsonFile::new(folder.join(format!("{subcommand}.json"))),
        }
    }
}

pub fn run(context: &Context, mut args: Args) -> Result<()> {
    let files = Files::new(&context.project()?.common_dir);
    args.arguments.extend(context.mission.arguments());
    let run = Run::of(&files, &args.subcommand);
    if args.detached {
        return work(context, &args, &run);
    }
    if args.stdin {
        let mut words = String::new();
        std::io::stdin().read_to_string(&mut words)?;
        let words = words.split_whitespace();
        args.arguments
            .extend(words.map(|word| word.trim_matches(['"', '\'']).into()));
    }
    let command = format!("`swarm {}`", args.subcommand);
    if !args.resume {
        make_private_dir(files.root())?;
        let _starting = files.lock("slash").take()?;
        match run.lock.holder()? {
            None => start(context, &args, &run)?,
            Some(_) => say(format!(
                "An earlier {command} is still running, so this one was not started."
            )),
        }
    }
    let started = Instant::now();
    while run.lock.holder()?.is_some() && started.elapsed() < args.patience {
        std::thread::sleep(POLL);
    }
    // Read the lock before the output, so that the output of a run that has ended is whole.
    let is_running = run.lock.holder()?.is_some();
    let output = optional(fs_err::read(&run.output))?;
    let output = output.ok_or_else(|| Problem::refused(format!("no {command} was started")))?;
    say(text::plain(String::from_utf8_lossy(&output).trim_end()));
    say(match run.exit.read()? {
        Some(code) => format!("[{command} ended with exit code {code}]"),
        None if is_running => format!(
            "[{command} is still running. To wait on: swarm {NAME} --for 9m --resume {}]",
            args.subcommand
        ),
        None => format!("[{command} was killed. Nothing is lost: run it again]"),
    });
    Ok(())
}

/// Returns once the detached process holds its lock, or has ended.
fn start(context: &Context, args: &Args, run: &Run) -> Result<()> {
    run.exit.remove()?;
    optional(fs_err::remove_file(&run.output))?;
    let (exe, dir) = (context.exe.to_str(), context.dir.to_str());
    let (exe, dir) = exe.zip(dir).context("a path is not UTF-8")?;
    let argv = [exe, "-C", dir, NAME, "--detached", "--", &args.subcommand];
    let mut argv = Vec::from(argv.map(String::from));
    argv.extend(args.arguments.iter().cloned());
    start_detached(&argv, &context.env, &run.output)?;
    let started = Instant::now();
    while run.lock.holder()?.is_none() && run.exit.read()?.is_none() {
        anyhow::ensure!(
            started.elapsed() < Duration::from_mins(1),
            "it did not start; see {}",
            run.output.display()
        );
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// This process's stderr is the output file.
fn work(context: &Context, args: &Args, run: &Run) -> Result<()> {
    let _lock = run.lock.take()?;
    let mut command = context.env.command(&context.exe, &context.dir);
    command.arg(&args.subcommand).args(&args.arguments);
    let status = command
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status()?;
    if let Some(code) = status.code() {
        run.exit.write(&code)?;
    }
    Ok(())
}
