//! The pipe to a site: a running `kubectl exec` or `ssh`.
//!
//! Both can hang for minutes on a link that has gone silent. So the far end writes a line break to
//! stderr every few seconds, and the pipe is closed when those stop.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::process::platform;
use crate::text;

pub const HEARTBEAT: Duration = Duration::from_secs(5);

/// How long a site or a cluster may take to say anything.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(30);

/// Starts the far end's first line. What comes before is from the user's shell profile.
pub(super) const MARK: &str = "swarm-site ";

/// The first line of a site that is ready for frames.
pub const READY: &str = "\nswarm-site ready\n";

const MOST_KEPT: usize = 4000;

pub struct Connection {
    pub reader: BufReader<ChildStdout>,
    pub writer: ChildStdin,
    /// It owns the process, and gives what that has complained of.
    watch: JoinSet<String>,
}

fn spawn(mut command: Command) -> Result<Child> {
    // Ctrl-C in a pane is for the task, and must not cut the pipe that carries the stop.
    platform::own_session(&mut command);
    command.stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let program = command.get_program().display().to_string();
    let child = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .spawn();
    child.with_context(|| format!("cannot run {program}"))
}

impl Connection {
    pub fn open(command: Command) -> Result<Self> {
        let mut child = spawn(command)?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(writer), Some(reader), Some(mut stderr)) = pipes else {
            anyhow::bail!("the connection has no pipes");
        };
        let mut watch = JoinSet::new();
        watch.spawn(async move {
            let (mut said, mut chunk) = (Vec::new(), [0; 1024]);
            loop {
                match timeout(ANSWER_TIME, stderr.read(&mut chunk)).await {
                    Ok(Ok(count @ 1..)) => said.extend(chunk.iter().take(count)),
                    Ok(_) => break,
                    Err(_) => break said.extend(silence(ANSWER_TIME).bytes()),
                }
                said.drain(..said.len().saturating_sub(MOST_KEPT));
            }
            drop(child);
            complaint(&said)
        });
        Ok(Self {
            reader: BufReader::new(reader),
            writer,
            watch,
        })
    }

    /// The rest of the far end's first line, or why there is none.
    pub async fn first_line(&mut self) -> Result<String, String> {
        let mut line = Vec::new();
        while let Ok(1..) = self.reader.read_until(b'\n', &mut line).await {
            if let Some(rest) = String::from_utf8_lossy(&line).strip_prefix(MARK) {
                return Ok(text::one_line(rest, 400));
            }
            line.clear();
        }
        let said = self.watch.join_next().await.and_then(Result::ok);
        Err(said.unwrap_or_default())
    }
}

/// What `command` printed, or its complaint.
pub(super) async fn output(
    command: Command,
    input: &[u8],
    limit: Duration,
) -> Result<Result<Vec<u8>, String>> {
    let mut child = spawn(command)?;
    let stdin = child.stdin.take();
    let feed = async move {
        // A command that stops reading says why in its exit status.
        let _ = stdin?.write_all(input).await;
        Some(())
    };
    let both = async { tokio::join!(feed, child.wait_with_output()).1 };
    let Ok(output) = timeout(limit, both).await else {
        return Ok(Err(silence(limit)));
    };
    let output = output?;
    Ok(match output.status.success() {
        true => Ok(output.stdout),
        false => Err(complaint(&output.stderr)),
    })
}

fn silence(time: Duration) -> String {
    format!("no answer for {}", text::duration(time))
}

/// The last lines, without the log that kubectl writes before its own message.
fn complaint(said: &[u8]) -> String {
    let said = String::from_utf8_lossy(said);
    let is_log = |line: &str| line.contains(".go:") && line.starts_with(['E', 'W', 'I']);
    let lines = said.lines().map(str::trim);
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !is_log(line)));
    let last = lines.get(lines.len().saturating_sub(4)..);
    match last.filter(|it| !it.is_empty()) {
        Some(last) => text::one_line(&last.join(" "), 600),
        None => "the connection closed".into(),
    }
}
