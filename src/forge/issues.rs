//! Finds and reads the issues that the user names.

use std::fmt;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::api::encoded;
use super::{Address, Api, Comment};

/// What `--from` can name.
#[derive(Debug, PartialEq)]
pub enum IssueSelection {
    /// In the project's own repository, unless an address names another.
    One(Option<Address>, u64),
    Label(String),
}

/// As in `https://github.com/team/app/issues/12`.
#[derive(Debug, Clone, PartialEq)]
pub struct IssueAddress(pub Address, pub u64);

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    state: String,
    #[serde(default)]
    comments: u64,
    /// GitHub lists pull requests among the issues.
    pull_request: Option<Value>,
}

impl IssueSelection {
    /// `None` unless all of `text` is `label:NAME`, or numbers and addresses with commas or spaces between.
    pub fn parse(text: &str) -> Option<Vec<Self>> {
        if let Some(label) = text.strip_prefix("label:") {
            return (!label.trim().is_empty()).then(|| vec![Self::Label(label.trim().into())]);
        }
        let words = text.split([',', ' ']).filter(|word| !word.is_empty());
        let one = |word: &str| match IssueAddress::parse(word) {
            Some(IssueAddress(repository, number)) => Some(Self::One(Some(repository), number)),
            None => Some(Self::One(None, word.trim_start_matches('#').parse().ok()?)),
        };
        words
            .map(one)
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
    }
}

impl IssueAddress {
    pub fn parse(word: &str) -> Option<Self> {
        let (repository, rest) = word
            .split_once("/issues/")
            .filter(|_| word.starts_with("http"))?;
        let number = rest.split(['#', '?', '/']).next()?.parse().ok()?;
        Some(Self(Address::parse(repository)?, number))
    }

    /// The issue that a requirement stands for, if it starts with an address.
    pub fn of(requirement: &str) -> Option<Self> {
        Self::parse(requirement.split_whitespace().next()?)
    }

    /// The short form, as written in the repository `from`.
    pub fn seen_from(&self, from: &Address) -> String {
        let Self(repository, number) = self;
        match repository.is(from) {
            true => format!("#{number}"),
            false => format!("{}/{}#{number}", repository.owner, repository.name),
        }
    }

    /// Stands in the body of each pull request for it, so that no later run takes it again.
    pub fn mark(&self) -> String {
        format!("<!-- swarm-issue: {} -->", self.to_string().to_lowercase())
    }
}

impl fmt::Display for IssueAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "https://{}/issues/{}", self.0, self.1)
    }
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_a_pull_request(&self) -> bool {
        self.pull_request.is_some()
    }
}

impl Api {
    pub fn issue(&self, number: u64) -> Result<Issue> {
        self.get(&format!("/issues/{number}"))
    }

    /// The open ones, oldest first.
    pub fn issues_with(&self, label: &str) -> Result<Vec<Issue>> {
        let path = format!(
            "/issues?state=open&sort=created&direction=asc&labels={}",
            encoded(label)
        );
        let all = self.list::<Issue>(&path, None)?.into_iter();
        Ok(all.filter(|it| !it.is_a_pull_request()).collect())
    }

    /// What the repository's own people have added to it.
    pub fn remarks_on(&self, issue: &Issue) -> Result<Vec<Comment>> {
        let mut comments: Vec<Comment> = match issue.comments {
            0 => Vec::new(),
            _ => self.list(&format!("/issues/{}/comments", issue.number), None)?,
        };
        comments.retain(Comment::is_by_a_member);
        Ok(comments)
    }

    /// Whether swarm has opened a pull request for it, on any machine.
    pub fn has_pull_for(&self, issue: &IssueAddress) -> Result<bool> {
        let events: Vec<Value> = self.list(&format!("/issues/{}/timeline", issue.1), None)?;
        let mut sources = events.iter().map(|it| &it["source"]["issue"]);
        let has_mark = |source: &Value| {
            source["body"]
                .as_str()
                .is_some_and(|it| it.contains(&issue.mark()))
        };
        Ok(sources.any(|it| it["pull_request"].is_object() && has_mark(it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn issues_are_told_from_paths() {
        let count = |text| IssueSelection::parse(text).map_or(0, |it| it.len());
        for (text, expected) in [
            ("12", 1),
            ("#12, 13 #14", 3),
            ("https://github.com/team/app/issues/12#issuecomment-1", 1),
            ("label:good first issue", 1),
            ("label:", 0),
            ("12.md", 0),
            ("docs/team/app/issues/12", 0),
            ("-", 0),
        ] {
            assert_eq!(count(text), expected, "{text}");
        }
    }
}
