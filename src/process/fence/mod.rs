//! What one job may write, read and reach. `platform` enforces it, and `crate::fence` decides it.

mod hosts;
pub mod proxy;
mod refusals;
mod upstream;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use hosts::{Host, Network, is_loopback};
pub use refusals::{Refusal, Refusals};
pub use upstream::Upstream;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fence {
    /// The only places that it may write to. Each must exist when the job starts.
    pub writable: Vec<PathBuf>,
    /// Parts of those that stay read-only. Only macOS has such rules, and needs them since its
    /// fences do not nest.
    pub read_only: Vec<PathBuf>,
    /// Files and folders that it may not read.
    pub hidden: Vec<PathBuf>,
    /// Sockets, and folders of sockets, that it may not connect to. An abstract one starts with `@`.
    pub closed_sockets: Vec<PathBuf>,
    /// Exceptions to the last two.
    pub readable: Vec<PathBuf>,
    /// The variables that it does not get.
    #[serde(skip)]
    pub withheld: BTreeSet<String>,
    /// `None` leaves the network open.
    pub network: Option<Network>,
    pub agent: Option<AgentProcesses>,
    pub refusals: Option<Refusals>,
    /// When it was decided.
    #[serde(skip)]
    pub made: Option<SystemTime>,
    /// The user's checkout, whose settings may say how an agent logs in.
    #[serde(skip)]
    pub checkout: PathBuf,
}

/// Which of a job's processes are the agent itself, and may reach any host for their model.
///
/// A launcher hands its output on to the agent that it starts. An agent never hands it to a
/// command, whose output it must show to the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentProcesses {
    /// The first process, and those that were handed its output.
    WithItsOutput,
    /// The same, but for a shell and all that it starts: a script may be the agent and its commands
    /// in one.
    UpToAShell,
}

impl Fence {
    /// Set for all that runs inside a fence.
    pub const VARIABLE: &str = "SWARM_FENCED";

    /// Holds the fence as JSON, for the keeper.
    pub const RULES: &str = "SWARM_FENCE_RULES";

    /// A fence that only confines writes.
    pub fn around(writable: Vec<PathBuf>) -> Self {
        Self {
            writable,
            ..Self::default()
        }
    }

    /// A path that is not UTF-8 gives a text that the keeper refuses, so the job does not start.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_else(|error| error.to_string())
    }

    /// The real paths of those `hidden` that exist and are not `readable`.
    pub fn hidden_paths(&self) -> BTreeSet<PathBuf> {
        let readable = real_paths(&self.readable);
        let mut hidden = real_paths(&self.hidden);
        hidden.retain(|path| !is_in_any(path, &readable));
        hidden
    }

    /// Splits [`Self::hidden_paths`] into those that lie outside the `writable` places, and the rest.
    pub fn hidden_and_exposed(&self) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
        let writable = real_paths(&self.writable);
        let hidden = self.hidden_paths().into_iter();
        hidden.partition(|path| !is_in_any(path, &writable))
    }

    /// Whether the real path `path` is closed only since it, or a folder above it, has appeared
    /// beside a hidden path after `start`. Landlock's rules name the files that were there before.
    pub fn is_too_new(&self, path: &Path, start: SystemTime) -> bool {
        let (hidden, _) = self.hidden_and_exposed();
        let is_beside_hidden = |it: &&Path| {
            it.parent()
                .is_some_and(|above| hidden.iter().any(|it| it.starts_with(above)))
        };
        let entry = path.ancestors().find(is_beside_hidden);
        let made = entry.and_then(|it| it.metadata().ok()?.created().ok());
        made.is_some_and(|made| made > start) && !is_in_any(path, &real_paths(&self.writable))
    }

    /// The hidden file or folder that keeps the real path `path` from being read.
    pub fn what_hides(&self, path: &Path) -> Option<PathBuf> {
        let (hidden, _) = self.hidden_and_exposed();
        let found = hidden.into_iter().find(|it| path.starts_with(it));
        found.filter(|_| !is_in_any(path, &real_paths(&self.readable)))
    }
}

/// Rules hold for files, and not for the links that lead to them.
pub fn real_paths(paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    paths.iter().flat_map(|it| it.canonicalize()).collect()
}

/// `path` itself, if there is no such file.
pub fn real_path(path: &Path) -> PathBuf {
    let is_abstract = path.is_relative();
    let real = (!is_abstract).then(|| path.canonicalize().ok());
    real.flatten().unwrap_or_else(|| path.into())
}

pub fn is_in_any(path: &Path, places: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|above| places.contains(above))
}
