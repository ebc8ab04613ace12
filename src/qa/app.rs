//! The project's app, started from `serve`. Dropping it ends it.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::error::Problem;
use crate::model::EventKind;
use crate::process::{Output, RunningJob, Stdin};
use crate::text::{self, Tail};
use crate::worktree::Worktree;

const START_TIME: Duration = Duration::from_mins(5);
const POLL: Duration = Duration::from_millis(100);

/// A development server may build its first page before it answers.
pub const ANSWER_TIME: Duration = Duration::from_secs(30);

const OUTPUT_BYTES: usize = 3000;

pub struct App {
    pub url: String,
    job: RunningJob,
    exit_code: Option<i32>,
    output: Tail,
    /// Some development servers exit when their stdin closes.
    _stdin: Stdin,
}

impl App {
    /// Returns once it answers over HTTP, with any status.
    pub async fn start(worktree: &Worktree<'_>, command: &str) -> Result<Self> {
        let mut launcher = worktree.launcher()?;
        let port = launcher
            .env
            .get("SWARM_PORT")
            .context("no port")?
            .to_owned();
        if !worktree.revision.config.env.contains_key("PORT") {
            launcher.env.set("PORT", &port);
        }
        let recorder = worktree.recorder;
        recorder.note(EventKind::Preparing, format!("serve: {command}"));
        let (job, stdin) = launcher.start(&["/bin/sh", "-c", command])?;
        let mut app = Self {
            url: format!("http://localhost:{port}"),
            job,
            exit_code: None,
            output: Tail::new(OUTPUT_BYTES),
            _stdin: stdin,
        };
        let Some(what) = app.trouble(worktree.check_time()?.min(START_TIME)).await else {
            return Ok(app);
        };
        let output = app.output();
        let hint = launcher
            .fence
            .and_then(|it| crate::fence::hint(&output, &it));
        let (output, hint) = (output.trim_end(), hint.unwrap_or_default());
        let cause = recorder.clean(&format!("the app {what} at its start\n{output}\n{hint}"));
        Err(Problem::refused(cause.trim_end())
            .hint(
                "`serve` in .swarm/config.yaml must listen on $SWARM_PORT \
                and stay in the foreground",
            )
            .into())
    }

    /// What the app did in place of answering within `limit`. `None` if it answered.
    pub async fn trouble(&mut self, limit: Duration) -> Option<String> {
        let url = self.url.clone();
        tokio::select! {
            biased;
            () = answer(&url), if self.exit_code.is_none() => None,
            () = sleep(limit) => Some(format!("did not answer on {url} within {}", text::duration(limit))),
            // This comes last, since an app that prints without a break would starve all that comes
            // after it.
            code = self.exit(|_| {}) => Some(format!("exited with code {code}")),
        }
    }

    /// Reads its output until it exits. An app that nobody reads would hang. Safe to cancel.
    pub async fn exit(&mut self, mut on_line: impl FnMut(&str)) -> i32 {
        loop {
            if let Some(code) = self.exit_code {
                return code;
            }
            match self.job.next().await {
                Output::Stdout(line) | Output::Stderr(line) => {
                    self.output.push(&line);
                    on_line(&line);
                }
                Output::Exit(code) => self.exit_code = Some(code),
            }
        }
    }

    /// The end of what it has printed.
    pub fn output(&self) -> String {
        self.output.text()
    }
}

async fn answer(url: &str) {
    loop {
        let request = minreq::get(url)
            .with_follow_redirects(false)
            .with_timeout(ANSWER_TIME.as_secs());
        if let Ok(true) = spawn_blocking(|| request.send_lazy().is_ok()).await {
            return;
        }
        sleep(POLL).await;
    }
}
