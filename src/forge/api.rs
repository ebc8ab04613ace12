//! One request, and what it means if that fails.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Address;
use crate::error::Problem;
use crate::process::{self, Env};
use crate::text;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Of 100 entries each. No review or label that swarm could work through has more.
const MOST_PAGES: usize = 50;

/// gh's exit code when it has no login.
const NOT_LOGGED_IN: i32 = 4;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("GitHub's rate limit lasts until {}", text::clock(*.0))]
    RateLimit(Timestamp),
    /// The same request may work in a moment.
    #[error("{0}")]
    Unavailable(String),
    #[error("GitHub answered {status}: {message}")]
    Refused { status: u16, message: String },
}

impl Failure {
    pub fn status_of(error: &anyhow::Error) -> Option<u16> {
        match error.downcast_ref()? {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}

pub struct Api {
    pub repository: Address,
    env: Env,
    dir: PathBuf,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Api {
    pub fn new(repository: Address, env: &Env, dir: &Path) -> Result<Self> {
        let missing = Problem::refused("this needs GitHub's `gh`, which is not installed");
        env.which("gh", dir)
            .ok_or(missing.hint("install it, then: gh auth login"))?;
        let mut env = env.clone();
        crate::git::forget_repository(&mut env);
        // Each of these would have gh colour its answer, or add to it.
        env.remove_where(|name| {
            ["CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG"].contains(&name)
        });
        env.set("GH_NO_UPDATE_NOTIFIER", "1");
        Ok(Self {
            repository,
            env,
            dir: dir.into(),
        })
    }

    /// Refuses unless the user's login can see the repository.
    pub fn require_access(&self) -> Result<()> {
        self.get::<Value>("").map(drop)
    }

    /// `path` goes on from the repository's.
    pub(super) fn path(&self, path: &str) -> String {
        let Address { owner, name, .. } = &self.repository;
        format!("repos/{owner}/{name}{path}")
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call("GET", &self.path(path), None)
    }

    pub(super) fn text(&self, path: &str) -> Result<String> {
        Ok(self.request("GET", &self.path(path), None)?.body)
    }

    /// All pages. `field` holds the list where the answer is not one itself.
    pub(super) fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        let (mut all, sign) = (Vec::new(), if path.contains('?') { '&' } else { '?' });
        for page in 1..=MOST_PAGES {
            let path = self.path(&format!("{path}{sign}per_page=100&page={page}"));
            let answer = self.request("GET", &path, None)?;
            let value: Value = parse(&answer.body, &path)?;
            let list = field.map_or(&value, |field| &value[field]);
            all.extend(Vec::<T>::deserialize(list).with_context(|| unreadable(&path))?);
            if !answer
                .header("link")
                .is_some_and(|it| it.contains("rel=\"next\""))
            {
                break;
            }
        }
        Ok(all)
    }

    pub(super) fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: Option<Value>,
    ) -> Result<T> {
        parse(&self.request(method, path, body)?.body, path)
    }

    fn request(&self, method: &str, path: &str, body: Option<Value>) -> Result<Answer> {
        let host = &self.repository.host;
        let mut gh = self.env.command("gh", &self.dir);
        gh.args([
            "api",
            "--include",
            "--hostname",
            host,
            "--method",
            method,
            path,
        ]);
        gh.args(body.iter().flat_map(|_| ["--input", "-"]));
        let input = body.map(|it| it.to_string()).unwrap_or_default();
        let unavailable = |why: String| Failure::Unavailable(format!("cannot reach {host}: {why}"));
        let output = process::run(gh, input.as_bytes(), TIME_LIMIT)
            .map_err(|it| unavailable(it.to_string()))?;
        let log_in = || {
            let problem = Problem::refused(format!("gh has no login that {host} accepts"));
            problem.hint(format!("gh auth login --hostname {host}"))
        };
        let Some(answer) = Answer::read(&String::from_utf8_lossy(&output.stdout)) else {
            anyhow::ensure!(output.status.code() != Some(NOT_LOGGED_IN), log_in());
            let said = text::one_line(&String::from_utf8_lossy(&output.stderr), 300);
            return Err(unavailable(said).into());
        };
        match answer.status {
            ..300 => Ok(answer),
            401 => Err(log_in().into()),
            403 | 429 if let Some(until) = answer.limit() => Err(Failure::RateLimit(until).into()),
            status @ 500.. => Err(unavailable(format!("it answers {status}")).into()),
            status => {
                let message = format!("{} ({method} {path})", answer.message());
                Err(Failure::Refused { status, message }.into())
            }
        }
    }
}

impl Answer {
    fn read(output: &str) -> Option<Self> {
        let (head, body) = output
            .split_once("\r\n\r\n")
            .or_else(|| output.split_once("\n\r\n"))?;
        Some(Self {
            status: head
                .strip_prefix("HTTP/")?
                .split_whitespace()
                .nth(1)?
                .parse()
                .ok()?,
            head: head.into(),
            body: body.into(),
        })
    }

    fn header(&self, wanted: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then_some(value.trim()))
    }

    /// GitHub asks for a minute's wait where it names no time.
    fn limit(&self) -> Option<Timestamp> {
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let after = |seconds| {
            Timestamp::now()
                .checked_add(SignedDuration::from_secs(seconds))
                .ok()
        };
        match (number("retry-after"), number("x-ratelimit-remaining")) {
            (Some(seconds), _) => after(seconds),
            (_, Some(0)) => Timestamp::from_second(number("x-ratelimit-reset")?).ok(),
            _ => after(60).filter(|_| self.status == 429 || self.body.contains("rate limit")),
        }
    }

    fn message(&self) -> String {
        let value: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let details = value["errors"].as_array().into_iter().flatten();
        let details = details.map(|it| it["message"].as_str().map_or(it.to_string(), Into::into));
        let parts = value["message"]
            .as_str()
            .map(String::from)
            .into_iter()
            .chain(details);
        text::one_line(&text::list(parts, 5), 500)
    }
}

fn parse<T: DeserializeOwned>(body: &str, path: &str) -> Result<T> {
    serde_json::from_str(body).with_context(|| unreadable(path))
}

fn unreadable(path: &str) -> String {
    format!("cannot read GitHub's answer for {path}")
}

/// For a part of a path or a query.
pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
