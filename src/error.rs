//! The errors that a user can do something about.
//!
//! Everything travels as [`anyhow::Error`]. A [`Problem`] anywhere in the chain picks the exit
//! code and supplies the hint.

use serde::{Deserialize, Serialize};

/// Whose move it is. The value is the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// The work failed or was refused.
    Refused = 1,
    /// Bad usage, plan or config.
    Invalid = 2,
}

/// A cause, and where there is one, the fix.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Kind::Refused, message.into())
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message.into())
    }

    fn new(kind: Kind, message: String) -> Self {
        Self {
            kind,
            message,
            hint: None,
        }
    }

    /// Adds the fix: at best, a command that can be pasted as it is.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The problem inside `error`, if there is one.
    pub fn within(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }
}

/// The whole cause and its hint as one text, for a record or for an agent to read.
pub fn describe(error: &anyhow::Error) -> String {
    match Problem::within(error).and_then(|problem| problem.hint.as_ref()) {
        Some(hint) => format!("{error:#}\n{hint}"),
        None => format!("{error:#}"),
    }
}
