//! A running agent: its process on one side, and a [`Reader`] that makes events of its output.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use tempfile::TempDir;
use tokio::time::{Instant, timeout_at};

use super::reader::{Reader, ReaderOutput, end_of};
use super::{Agent, Event, Fault, Outcome, RunRequest, edit_hook, failure, json};
use crate::error::Problem;
use crate::process::{Env, Fence, Launcher, Output, RunningJob, Stdin, keeper};
use crate::store::write_script;

/// How long an agent gets to break off its turn, before it is ended.
const CANCEL_TIME: Duration = Duration::from_secs(2);

/// What an enclosing Claude Code session sets. Other `CLAUDE_CODE_*` variables hold the login.
const SESSION_VARIABLES: &[&str] = &[
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_EFFORT",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
];

/// An agent that swarm starts is no part of the Claude Code session that may have started swarm.
pub(super) fn leave_claude_session(env: &mut Env) {
    env.remove_where(|name| SESSION_VARIABLES.contains(&name));
}

/// A run that is being put together.
pub(super) struct Setup {
    pub launcher: Launcher,
    pub argv: Vec<OsString>,
    /// This run's own, since runs may share a scratch folder.
    files: TempDir,
    spool: Option<File>,
    wants_json: bool,
}

impl Setup {
    pub fn new(
        agent: &Agent,
        program: PathBuf,
        launcher: &Launcher,
        request: &RunRequest,
    ) -> Result<Self> {
        let scratch = std::path::absolute(&request.scratch).context("no scratch folder")?;
        fs_err::create_dir_all(&scratch)?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let mut files = tempfile::Builder::new();
        let mut launcher = launcher.clone();
        leave_claude_session(&mut launcher.env);
        agent.enter(&mut launcher, request.model.as_deref());
        Ok(Self {
            launcher,
            argv: vec![program.into()],
            files: files
                .prefix("run-")
                .permissions(private)
                .tempdir_in(scratch)?,
            spool: None,
            wants_json: request.schema.is_some(),
        })
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        self.argv.extend(arguments.into_iter().map(Into::into));
    }

    /// Adds `flag=value` as one word, so that no value can pass for a flag.
    pub fn option(&mut self, flag: &str, value: Option<impl std::fmt::Display>) {
        self.args(value.map(|value| format!("{flag}={value}")));
    }

    /// Writes a file that lasts as long as the run.
    pub fn file(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.files.path().join(name);
        fs_err::write(&path, content)?;
        Ok(path)
    }

    /// Writes a shell script that lasts as long as the run.
    pub fn script(&self, name: &str, body: &str) -> Result<PathBuf> {
        let path = self.files.path().join(name);
        write_script(&path, body)?;
        Ok(path)
    }

    /// Makes a folder that lasts as long as the run.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.files.path().join(name);
        fs_err::create_dir(&path)?;
        Ok(path)
    }

    /// Closes the tree to an agent that only the fence holds back. The usual temp folder may hold
    /// that tree. The tree may be the home folder, so the agent's own `state` is kept open.
    pub fn close_folder(&mut self, state: &[PathBuf]) -> Result<()> {
        let temp = self.folder("tmp")?;
        let Launcher {
            env, dir, fence, ..
        } = &mut self.launcher;
        if let Some(Fence { writable, .. }) = fence {
            writable.retain(|path| {
                !dir.starts_with(path) && (!path.starts_with(&dir) || state.contains(path))
            });
            writable.push(temp.clone());
            env.set("TMPDIR", temp);
        }
        Ok(())
    }

    /// Whether its own tool for web pages may be used. The fence cannot tell that from its
    /// connection to the model.
    pub fn may_fetch(launcher: &Launcher) -> bool {
        (launcher.fence.as_ref()).is_none_or(|fence| fence.network.is_none())
    }

    /// Has the agent print to a file instead of a pipe.
    pub fn spool_stdout(&mut self) -> Result<()> {
        self.spool = Some(tempfile::tempfile_in(self.files.path())?);
        Ok(())
    }

    /// The agent gets `input` on its stdin, which then closes.
    pub fn tell(self, input: &str, reader: impl Reader + 'static) -> Launch {
        Launch {
            converses: false,
            ..self.converse(input, reader)
        }
    }

    /// The agent gets `input` on its stdin, which stays open for the reader's answers.
    pub fn converse(self, input: &str, reader: impl Reader + 'static) -> Launch {
        Launch {
            setup: self,
            input: input.into(),
            reader: Box::new(reader),
            converses: true,
        }
    }
}

/// A run that only needs starting.
pub(super) struct Launch {
    pub setup: Setup,
    input: String,
    reader: Box<dyn Reader>,
    converses: bool,
}

impl Launch {
    pub fn start(self) -> Result<Run> {
        let setup = self.setup;
        let (job, stdin) = setup.launcher.start_with(&setup.argv, setup.spool)?;
        stdin.send(self.input);
        let process = Process {
            job,
            input: self.converses.then_some(stdin),
            hung_up_at: None,
            reader: self.reader,
            objection: None,
            _files: setup.files,
        };
        Ok(Run {
            out: ReaderOutput::new(&setup.launcher.dir),
            state: State::Running(Box::new(process)),
            wants_json: setup.wants_json,
        })
    }
}

/// One run of an agent. Dropping it ends the agent and all that it started.
pub struct Run {
    state: State,
    out: ReaderOutput,
    wants_json: bool,
}

enum State {
    Running(Box<dyn Source>),
    Ended(Outcome),
}

/// Where a run's output comes from: a process of its own, or a turn inside a server.
pub(super) trait Source: Send {
    /// Takes in one piece of output. Returns the outcome if that ended the run. Safe to cancel.
    fn step<'a>(&'a mut self, out: &'a mut ReaderOutput) -> LocalBoxFuture<'a, Option<Outcome>>;

    /// The last sign of life.
    fn heard(&self) -> Instant;
}

struct Process {
    job: RunningJob,
    input: Option<Stdin>,
    hung_up_at: Option<Instant>,
    reader: Box<dyn Reader>,
    /// The hook's answer, while it is awaited.
    objection: Option<Pin<Box<dyn Future<Output = Option<String>> + Send>>>,
    _files: TempDir,
}

impl Drop for Process {
    fn drop(&mut self) {
        if let (Some(input), Some(cancel_request)) = (&self.input, self.reader.cancel_request()) {
            let text = cancel_request.lines.join("\n") + "\n";
            input.send_last(&text, cancel_request.answer, CANCEL_TIME);
        }
    }
}

impl Run {
    pub(super) fn ended(outcome: Outcome) -> Self {
        Self {
            state: State::Ended(outcome),
            out: ReaderOutput::new(Path::new("")),
            wants_json: false,
        }
    }

    pub(super) fn served(
        session: String,
        turn: impl Source + 'static,
        dir: &Path,
        request: &RunRequest,
    ) -> Self {
        let mut out = ReaderOutput::new(dir);
        out.session(&session);
        Self {
            state: State::Running(Box::new(turn)),
            out,
            wants_json: request.schema.is_some(),
        }
    }

    /// The model that answered last, if the agent has named it.
    pub fn model(&self) -> Option<&str> {
        self.out.model.as_deref()
    }

    /// How often the agent itself is known to have tried the request that it failed on.
    pub fn attempts(&self) -> u32 {
        self.out.attempts
    }

    /// The next event. `Ended` comes last, and again if asked. Safe to cancel.
    ///
    /// Keep calling it: an agent may be waiting for an answer that is only sent from here.
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.out.events.pop_front() {
                return event;
            }
            let outcome = match &mut self.state {
                State::Ended(outcome) => return Event::Ended(outcome.clone()),
                State::Running(source) => source.step(&mut self.out).await,
            };
            if let Some(outcome) = outcome {
                self.state = State::Ended(self.complete(outcome));
            }
        }
    }

    fn complete(&self, mut outcome: Outcome) -> Outcome {
        if let Outcome::Replied { text, structured } = &mut outcome {
            *text = end_of(text);
            if self.wants_json && structured.is_none() {
                *structured = json::in_reply(text);
            }
        }
        with_last_output(outcome, &self.out)
    }

    /// The last sign of life.
    pub fn heard(&self) -> Instant {
        match &self.state {
            State::Running(source) => source.heard(),
            State::Ended(_) => Instant::now(),
        }
    }

    /// A crash that the caller has found, with the agent's last output.
    pub(super) fn crashed(&self, how: &str) -> Outcome {
        with_last_output(failure::crashed(how), &self.out)
    }
}

impl Source for Process {
    fn step<'a>(&'a mut self, out: &'a mut ReaderOutput) -> LocalBoxFuture<'a, Option<Outcome>> {
        Box::pin(self.read(out))
    }

    fn heard(&self) -> Instant {
        self.job.heard()
    }
}

impl Process {
    /// Hands the reader one line or the hook's answer. Returns the outcome if that ended the run.
    async fn read(&mut self, out: &mut ReaderOutput) -> Option<Outcome> {
        if let Some(objection) = &mut self.objection {
            self.reader.decided(objection.await, out);
            self.objection = None;
            return self.act_on(out);
        }
        let output = match self.reader.patience() {
            None => self.job.next().await,
            Some((limit, outcome)) => {
                // Once its turn is over, an agent cannot stay by printing more.
                let deadline = self.hung_up_at.unwrap_or_else(|| self.job.heard()) + limit;
                if self.hung_up_at.is_some() && Instant::now() > deadline {
                    return Some(outcome);
                }
                match timeout_at(deadline, self.job.next()).await {
                    Ok(output) => output,
                    Err(_) => return Some(outcome),
                }
            }
        };
        match output {
            Output::Stdout(line) => self.reader.stdout(&line, out),
            Output::Stderr(line) => self.reader.stderr(&line, out),
            Output::Exit(code) => {
                out.outcome = cannot_start(code, out).or_else(|| Some(self.reader.exit(code)));
            }
        }
        self.act_on(out)
    }

    fn act_on(&mut self, out: &mut ReaderOutput) -> Option<Outcome> {
        if let Some((hook, paths)) = out.edit.take() {
            self.objection = Some(Box::pin(edit_hook::objection(hook, paths)));
        }
        for answer in out.answers.drain(..) {
            if let Some(input) = &self.input {
                input.send(answer + "\n");
            }
        }
        if out.hang_up {
            self.hung_up_at.get_or_insert_with(Instant::now);
            self.input = None;
        }
        out.outcome.take()
    }
}

/// The keeper's own failure. A script that misses one of its commands exits with the same code.
fn cannot_start(code: i32, out: &ReaderOutput) -> Option<Outcome> {
    let output = out.last_output.text();
    let cause = output.strip_prefix("swarm: cannot ")?;
    let problem = Problem::refused(format!("cannot {cause}"));
    let (fault, fix) = match cause.starts_with("start") {
        true => (
            Fault::Missing,
            "check that it runs from a shell, and its #! line",
        ),
        false => (Fault::Config, "swarm doctor"),
    };
    (code == i32::from(keeper::CANNOT_START)).then(|| Outcome::unusable(fault, problem.hint(fix)))
}

fn with_last_output(mut outcome: Outcome, out: &ReaderOutput) -> Outcome {
    if let Outcome::Crashed { message } = &mut outcome {
        *message = format!("{message}\n{}", out.last_output.text())
            .trim_end()
            .into();
    }
    outcome
}
