//! Runs a program with a deadline and keeps what it printed.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::expect::{DEADLINE, poll_for};

/// A command that is not started yet. `Sandbox::command` makes one.
#[must_use]
pub struct Cmd {
    command: Command,
    deadline: Duration,
}

impl Cmd {
    pub(super) fn new(mut command: Command) -> Self {
        command.stdin(Stdio::null());
        Self {
            command,
            deadline: DEADLINE,
        }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// For a test that needs pipes of its own.
    pub fn into_std(self) -> Command {
        self.command
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        let line = words
            .map(OsStr::to_string_lossy)
            .collect::<Vec<_>>()
            .join(" ");
        // Files, not pipes: a daemon that the command leaves behind would hold a pipe open.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file| File::options().append(true).open(file).unwrap();
        self.command.stdout(append(&stdout)).stderr(append(&stderr));
        match self.command.spawn() {
            Ok(child) => Running {
                child,
                line,
                stdout,
                stderr,
                deadline: self.deadline,
            },
            Err(error) => panic!("cannot start `{line}`: {error}"),
        }
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }
}

/// A started command, killed when dropped.
pub struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    deadline: Duration,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has printed up to now.
    pub fn so_far(&self) -> Output {
        Output {
            line: self.line.clone(),
            code: None,
            stdout: read_lossy(self.stdout.path()),
            stderr: read_lossy(self.stderr.path()),
        }
    }

    /// `None` if it is still running at its deadline.
    pub(super) fn try_finish(&mut self) -> Option<Output> {
        let status = poll_for(self.deadline, || self.child.try_wait().unwrap())?;
        Some(Output {
            code: status.code(),
            ..self.so_far()
        })
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let Some(output) = self.try_finish() else {
            panic!("still running after {:?}: {}", self.deadline, self.so_far());
        };
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// How a command ended. The assertions chain: `.exits(2).says("plan.yaml")`.
#[derive(Debug)]
pub struct Output {
    line: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}: {self}");
        self
    }

    /// Refused in good order, as failed work or as bad input.
    #[track_caller]
    pub fn refused(self) -> Self {
        assert!(
            matches!(self.code, Some(1 | 2)),
            "expected exit 1 or 2: {self}"
        );
        self
    }

    /// `part` is on stdout or stderr.
    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.text().contains(part), "expected {part:?}: {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, part: &str) -> Self {
        assert!(
            !self.text().contains(part),
            "did not expect {part:?}: {self}"
        );
        self
    }

    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Stdout, then stderr.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            line,
            code,
            stdout,
            stderr,
        } = self;
        write!(
            f,
            "`{line}`, exit {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        )
    }
}
