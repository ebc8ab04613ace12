//! `swarm status --json`, parsed apart from the product's own types, as a script would.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Status {
    pub version: u32,
    pub mission: Option<String>,
    pub base: Option<String>,
    pub running: bool,
    pub session: Option<String>,
    pub coordinator_pid: Option<u32>,
    pub tasks: Vec<TaskStatus>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct TaskStatus {
    pub slug: String,
    pub state: State,
    pub reason: Option<String>,
    pub staged: bool,
    pub branch: Option<String>,
    pub worktree: Option<PathBuf>,
    pub commit: Option<String>,
    pub pid: Option<u32>,
    pub site: Option<String>,
    pub turns: u32,
    pub cost_usd: Option<f64>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub assumptions: Vec<String>,
    #[serde(default)]
    pub unverified: bool,
    #[serde(default)]
    pub flaky: bool,
    #[serde(default)]
    pub attempts: Vec<TaskStatus>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Working,
    Paused,
    Stalled,
    Blocked,
    Failed,
    Stopped,
    Done,
    Conflict,
    Merged,
}

impl Status {
    #[track_caller]
    pub fn task(&self, slug: &str) -> &TaskStatus {
        let Some(task) = self.tasks.iter().find(|task| task.slug == slug) else {
            panic!("no task {slug} in {self:#?}");
        };
        task
    }
}

impl TaskStatus {
    #[track_caller]
    pub fn is(self, state: State) -> Self {
        assert_eq!(self.state, state, "{self:#?}");
        self
    }

    /// The reason holds `part`.
    #[track_caller]
    pub fn because(self, part: &str) -> Self {
        super::assert_has(self.reason.as_deref().unwrap_or("(no reason)"), part);
        self
    }
}
