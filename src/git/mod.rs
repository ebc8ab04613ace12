//! git. The library reads refs and commits; the program does all that changes files or history,
//! since only it runs filters, hooks, signing and merge drivers.

mod branch;
mod checkout;
mod command;
mod content;
mod diff;
mod history;
mod hunks;
mod locks;
mod log;
mod pack;
mod patch;
mod presence;
mod pristine;
mod reflog;
mod repo;
mod save;
mod sparse;
mod submodule;
mod tree;
mod worktree;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use checkout::{PathStatus, StatusKind};
pub use command::{Git, failure, forget_repository};
pub use diff::{Change, ChangeKind, DiffStat, FileChange};
pub use history::{Merged, RefEdit};
pub use hunks::hunks;
pub use locks::remove_dead_ref_locks;
pub use log::{Commit, trailers};
pub use patch::{Applied, Conflicts, OnConflict, Patch};
pub use pristine::PristineCheckout;
pub use repo::{Repo, branch_ref};
pub use save::Saved;
pub use tree::{Entry, FileVersions};

/// The full id of a commit or tree: 40 digits, or 64 with SHA-256.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

/// An id from a file or a pipe goes into git's arguments, so it can be nothing but an id.
impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_id = matches!(id.len(), 40 | 64) && id.bytes().all(|it| it.is_ascii_hexdigit());
        is_id
            .then_some(Self(id))
            .ok_or("not the id of a git object")
    }
}

impl Oid {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let id = Self::try_from(text.to_owned());
        id.map_err(|_| anyhow::anyhow!("git printed {text:?} where an object id belongs"))
    }
}

impl From<git2::Oid> for Oid {
    fn from(id: git2::Oid) -> Self {
        Self(id.to_string())
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl AsRef<std::ffi::OsStr> for Oid {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.0.as_ref()
    }
}

/// `text` as a pattern of git's that matches only itself.
pub fn escape_glob(text: &str) -> String {
    let escaped = text
        .chars()
        .flat_map(|c| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]));
    escaped.collect()
}

/// `text` in quotes, for a file of git's settings.
pub fn config_value(text: impl AsRef<std::ffi::OsStr>) -> String {
    let text = text.as_ref().to_string_lossy().replace('\\', "\\\\");
    format!("\"{}\"", text.replace('"', "\\\"").replace('\n', "\\n"))
}

/// Lists, as a `.gitignore` would, the ignored files that each worktree gets a copy of.
pub const INCLUDE_FILE: &str = ".worktreeinclude";

/// Gives every git that runs with `env` a setting, which comes before those in any file.
pub fn add_setting(env: &mut crate::process::Env, key: &str, value: impl Into<std::ffi::OsString>) {
    let count = env.get("GIT_CONFIG_COUNT").and_then(|it| it.parse().ok());
    let count: usize = count.unwrap_or(0);
    env.set(format!("GIT_CONFIG_KEY_{count}"), key);
    env.set(format!("GIT_CONFIG_VALUE_{count}"), value);
    env.set("GIT_CONFIG_COUNT", count.saturating_add(1).to_string());
}
