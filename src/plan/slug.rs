//! A task's name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::source::quoted;
use crate::error::Problem;

const LONGEST: usize = 64;

/// Safe as part of a branch, as a folder, as a tmux title and as a shell word. A competing attempt
/// has that of its task with a number, as in `auth.2`, which no task of a plan can have.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Slug(String);

impl Slug {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `AUTH_UI` for `auth-ui`. No two tasks of a plan have the same.
    pub fn promise_stem(&self) -> String {
        self.task().0.to_ascii_uppercase().replace('-', "_")
    }

    /// The slug of this task's competing attempt with this number, from 1.
    pub fn attempt(&self, number: u8) -> Slug {
        Slug(format!("{self}.{number}"))
    }

    /// The task that this is an attempt at, or else itself.
    pub fn task(&self) -> Slug {
        Slug(self.0.split('.').next().unwrap_or_default().into())
    }

    pub fn is_attempt(&self) -> bool {
        self.0.contains('.')
    }

    /// Unlike `parse`, this also takes the slug of a competing attempt.
    pub fn of_task_or_attempt(text: &str) -> Result<Slug, Problem> {
        let parts = text.split_once('.');
        match parts.and_then(|(task, number)| Some((task, number.parse().ok()?))) {
            Some((task, number)) => Ok(task.parse::<Slug>()?.attempt(number)),
            None => text.parse(),
        }
    }

    /// The slug nearest to any text: `fix-the-login` for `Fix the login!`.
    pub fn from_words(text: &str) -> Slug {
        let words = text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let joined = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        let start: String = joined.chars().take(LONGEST / 2).collect();
        match start.trim_end_matches('-') {
            "" => Slug("task".to_owned()),
            slug => Slug(slug.to_owned()),
        }
    }
}

impl FromStr for Slug {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let is_safe = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        if is_safe && text.len() <= LONGEST {
            return Ok(Slug(text.to_owned()));
        }
        Err(Problem::invalid(format!("{} cannot be a slug", quoted(text))).hint(format!(
            "Use up to {LONGEST} ASCII letters, digits, `-` and `_`, and start with a letter or digit: `{}`",
            Slug::from_words(text)
        )))
    }
}

impl TryFrom<String> for Slug {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        Self::of_task_or_attempt(&text)
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
