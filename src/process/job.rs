//! Agents, checks and other commands from the config: each runs under a [`keeper`].

use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::{Child, ChildStderr};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::fence::Refusals;
use super::lines::Lines;
use super::spool::Spool;
use super::{Env, Fence, Owner, keeper, platform, tree};
use crate::shell;
use crate::text::{self, Tail};

/// How much of a shell command's output is kept.
const OUTPUT_BYTES: usize = 6000;

/// How long output may still arrive after a job's exit, from a process that is not ours.
const LATE_OUTPUT: Duration = Duration::from_secs(2);

/// Where and how jobs run.
#[derive(Clone)]
pub struct Launcher {
    /// The `swarm` binary.
    pub keeper: PathBuf,
    pub owner: Owner,
    pub dir: PathBuf,
    pub env: Env,
    pub fence: Option<Fence>,
}

impl Launcher {
    pub fn log_refusals(&mut self, log: &Refusals) {
        if let Some(fence) = &mut self.fence {
            fence.refusals = Some(log.clone());
        }
    }

    /// Starts `argv`. Its stdin closes when the [`Stdin`] is dropped and all is written.
    pub fn start(&self, argv: &[impl AsRef<OsStr>]) -> Result<(RunningJob, Stdin)> {
        self.start_with(argv, None)
    }

    /// The command that runs `argv` under a keeper, and the mark of all that it starts.
    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> (std::process::Command, String) {
        let (name, value) = self.owner.mark();
        let mark = format!("{name}={value}");
        let mut command = self.env.command(&self.keeper, &self.dir);
        command.env(name, value).arg(keeper::SUBCOMMAND);
        command.arg(std::process::id().to_string()).arg(&mark);
        if let Some(fence) = &self.fence {
            for name in fence
                .withheld
                .iter()
                .filter(|it| self.env.get(it).is_some())
            {
                command.env_remove(name);
            }
            command
                .env(Fence::VARIABLE, "1")
                .env(Fence::RULES, fence.to_json());
        }
        command.arg("--").args(argv);
        (command, mark)
    }

    /// Like [`Self::start`], but with stdout going through `spool`, an empty file, if there is one.
    pub fn start_with(
        &self,
        argv: &[impl AsRef<OsStr>],
        spool: Option<File>,
    ) -> Result<(RunningJob, Stdin)> {
        let (mut command, mark) = self.command(argv);
        platform::own_session(&mut command);
        let stdout = match &spool {
            Some(file) => file.try_clone()?.into(),
            None => Stdio::piped(),
        };
        let mut child = tokio::process::Command::from(command)
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start a command in {}", self.dir.display()))?;

        let pipes = child.stdin.as_ref().and_then(duplicate);
        let pipes = pipes.zip(child.stdout.as_ref().and_then(duplicate));
        let (sender, mut texts) = mpsc::unbounded_channel::<String>();
        if let Some(mut stdin) = child.stdin.take() {
            tokio::spawn(async move {
                while let Some(text) = texts.recv().await
                    && stdin.write_all(text.as_bytes()).await.is_ok()
                {}
            });
        }
        let running = Arc::new(());
        let stdout: Option<Stdout> = match spool {
            Some(file) => Some(Box::new(Spool::new(file, Arc::downgrade(&running)))),
            None => child.stdout.take().map(|pipe| Box::new(pipe) as Stdout),
        };
        let job = RunningJob {
            running: Some(running),
            stdout: Lines::new(stdout),
            stderr: Lines::new(child.stderr.take()),
            child,
            mark,
            exit: None,
            heard: Instant::now(),
        };
        Ok((job, Stdin { sender, pipes }))
    }

    /// Runs a shell command to its end, to the first line that fails, or for `limit`.
    pub async fn shell(&self, command: &str, input: &str, limit: Duration) -> Result<Ran> {
        let script = shell::strict(command);
        self.run_script(command, &script, input, limit, |_| false)
            .await
    }

    /// Runs a check. `is_noise` sees each line, and says which to leave out of the output.
    pub async fn check(
        &self,
        command: &str,
        limit: Duration,
        is_noise: impl FnMut(&str) -> bool,
    ) -> Result<Ran> {
        let script = shell::strict_check(command);
        self.run_script(command, &script, "", limit, is_noise).await
    }

    /// Goes on after a line that fails, for a command that should do as much as it can.
    pub async fn lenient_shell(&self, command: &str, input: &str, limit: Duration) -> Result<Ran> {
        self.run_script(command, command, input, limit, |_| false)
            .await
    }

    async fn run_script(
        &self,
        command: &str,
        script: &str,
        input: &str,
        limit: Duration,
        mut is_noise: impl FnMut(&str) -> bool,
    ) -> Result<Ran> {
        let started = Instant::now();
        // One stream keeps results and errors in the order in which they were printed.
        let script = format!("exec 2>&1; {script}");
        let bash = self.env.which("bash", &self.dir);
        let mut argv = shell::interpreter(bash.as_ref().and_then(|path| path.to_str()));
        argv.push(&script);
        let (mut job, stdin) = self.start(&argv)?;
        stdin.send(input);
        drop(stdin);
        let mut output = Tail::new(OUTPUT_BYTES);
        let code = timeout(limit, async {
            loop {
                match job.next().await {
                    Output::Stdout(line) if is_noise(&line) => {}
                    Output::Stdout(line) | Output::Stderr(line) => output.push(&line),
                    Output::Exit(code) => break code,
                }
            }
        });
        Ok(Ran {
            command: command.into(),
            code: code.await.ok(),
            took: started.elapsed(),
            output: output.text(),
        })
    }
}

/// A shell command that has ended.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Ran {
    pub command: String,
    /// `None` if it ran out of time.
    pub code: Option<i32>,
    /// The end of what it printed.
    pub output: String,
    pub took: Duration,
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.code == Some(0)
    }

    /// Whether something else ended it, as the system does when memory runs out.
    pub fn was_killed(&self) -> bool {
        [libc::SIGKILL, libc::SIGTERM]
            .map(|signal| Some(128 + signal))
            .contains(&self.code)
    }

    /// How it failed on the first line, and its output below.
    pub fn failure(&self) -> String {
        let how = match self.code {
            Some(code) if self.was_killed() => format!("was killed, with exit code {code}"),
            Some(code) => format!("failed with exit code {code}"),
            None => format!("timed out after {}", text::duration(self.took)),
        };
        let command = text::one_line(&self.command, 200);
        let failure = format!("`{command}` {how}\n{}", self.output);
        failure.trim_end().into()
    }
}

/// A job's stdin.
pub struct Stdin {
    sender: mpsc::UnboundedSender<String>,
    /// Its stdin and stdout, for use without the runtime. Neither blocks.
    pipes: Option<(File, File)>,
}

fn duplicate(pipe: &impl AsFd) -> Option<File> {
    pipe.as_fd().try_clone_to_owned().ok().map(File::from)
}

impl Stdin {
    /// Never waits. What a job does not read is dropped.
    pub fn send(&self, text: impl Into<String>) {
        let _ = self.sender.send(text.into());
    }

    /// For a job that is about to be dropped: writes `text` at once, and blocks until the job
    /// prints `answer` or `limit` is over. What it prints meanwhile is lost.
    pub fn send_last(&self, text: &str, answer: &str, limit: Duration) {
        let Some((mut stdin, mut stdout)) = self.pipes.as_ref().map(|(a, b)| (a, b)) else {
            return;
        };
        if stdin.write_all(text.as_bytes()).is_err() {
            return;
        }
        let (started, mut printed, mut buffer) = (std::time::Instant::now(), Vec::new(), [0; 8192]);
        while started.elapsed() < limit
            && memchr::memmem::find(&printed, answer.as_bytes()).is_none()
        {
            printed.drain(..printed.len().saturating_sub(answer.len()));
            match stdout.read(&mut buffer) {
                Ok(count @ 1..) => printed.extend(buffer.iter().take(count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                _ => return,
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Output {
    Stdout(String),
    Stderr(String),
    /// The exit code, or 128 plus the signal. It comes last, and again if asked.
    Exit(i32),
}

type Stdout = Box<dyn AsyncRead + Unpin + Send>;

/// A running command. Dropping it ends the command and all its descendants.
pub struct RunningJob {
    child: Child,
    /// Dropped at the exit, which tells a spool that no more will come.
    running: Option<Arc<()>>,
    stdout: Lines<Stdout>,
    stderr: Lines<ChildStderr>,
    mark: String,
    exit: Option<i32>,
    heard: Instant,
}

impl RunningJob {
    /// The next line, or the exit. Safe to cancel.
    pub async fn next(&mut self) -> Output {
        loop {
            // A job that prints without a break must not starve timers.
            tokio::task::consume_budget().await;
            let code = self.exit.unwrap_or_default();
            if self.exit.is_some() && !self.stdout.is_open() && !self.stderr.is_open() {
                return Output::Exit(code);
            }
            let line = tokio::select! {
                line = self.stdout.read(), if self.stdout.is_open() => line.map(Output::Stdout),
                line = self.stderr.read(), if self.stderr.is_open() => line.map(Output::Stderr),
                status = self.child.wait(), if self.exit.is_none() => {
                    self.exited(status.ok());
                    None
                }
                () = sleep_until(self.heard + LATE_OUTPUT), if self.exit.is_some() => {
                    return Output::Exit(code);
                }
            };
            self.heard = Instant::now();
            if let Some(line) = line {
                return line;
            }
        }
    }

    /// When it last printed anything, even part of a line.
    pub fn heard(&self) -> Instant {
        self.heard
    }

    fn exited(&mut self, status: Option<std::process::ExitStatus>) {
        let code = status.and_then(|status| status.code()).unwrap_or_else(|| {
            // The keeper itself was killed, so its work is left to us.
            let _ = tree::end(&self.mark, None);
            128 + status.and_then(|status| status.signal()).unwrap_or(0)
        });
        self.exit = Some(code);
        self.running = None;
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        if self.exit.is_none() {
            // What cannot be ended is reported by `Owner::end_all`, before its worktree is reused.
            let _ = tree::end(&self.mark, self.child.id());
        }
    }
}
