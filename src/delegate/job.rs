//! The record of one job: what was asked, who did it, and how it ended.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::review::Review;
use crate::agent::{Agent, Usage};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub kind: Kind,
    /// One plain line.
    pub title: String,
    pub dir: PathBuf,
    pub agent: String,
    pub model: Option<String>,
    pub session: Option<String>,
    pub usage: Usage,
    /// What the session has used, in earlier jobs too.
    pub spent: Usage,
    pub started: Timestamp,
    /// The Claude Code session that asked for it.
    pub parent: Option<String>,
    /// `None` while it runs.
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Ask,
    Plan,
    Orchestrate,
    Write,
    Review,
    Transfer,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub status: Status,
    /// Why it is not done, with the fix on the following lines.
    pub reason: Option<String>,
    /// Unknown if it died.
    pub took: Option<Duration>,
    pub answer: String,
    pub review: Option<Review>,
    /// What really changed in the checkout, as `M path`.
    pub changed: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done,
    #[default]
    Failed,
    Cancelled,
    /// Its process is gone, and left no ending.
    Died,
    Empty,
    Quota,
    Auth,
    Timeout,
    AgentMissing,
    ModelUnavailable,
}

impl Job {
    /// One that starts now.
    pub(super) fn new(id: String, kind: Kind, title: String, dir: &Path, agent: &Agent) -> Self {
        Self {
            id,
            kind,
            title,
            dir: dir.into(),
            agent: agent.name().into(),
            model: None,
            session: None,
            usage: Usage::default(),
            spent: Usage::default(),
            started: Timestamp::now(),
            parent: None,
            ending: None,
        }
    }

    /// `None` while it runs.
    pub fn status(&self) -> Option<Status> {
        self.ending.as_ref().map(|ending| ending.status)
    }
}

impl Status {
    /// The exit code of `swarm delegate`. Bad usage is 1.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed | Self::Cancelled | Self::Died => 2,
            Self::Empty => 3,
            Self::Quota => 10,
            Self::Auth => 11,
            Self::Timeout => 12,
            Self::AgentMissing => 13,
            Self::ModelUnavailable => 14,
        }
    }

    /// Its name in `OC_SIGNAL`, if it is a failure with a known cause.
    pub fn signal(self) -> Option<&'static str> {
        Some(match self {
            Self::Done | Self::Failed | Self::Cancelled | Self::Died => return None,
            Self::Empty => "EMPTY_ANSWER",
            Self::Quota => "QUOTA_EXHAUSTED",
            Self::Auth => "AUTH_REQUIRED",
            Self::Timeout => "TIMEOUT",
            Self::AgentMissing => "AGENT_MISSING",
            Self::ModelUnavailable => "MODEL_UNAVAILABLE",
        })
    }
}
