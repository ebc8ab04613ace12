//! Which files a task may change. The gate, the edit hook and claims all ask here.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::model::Revision;
use crate::plan::{Config, Pattern, Task};
use crate::shell;
use crate::worktree::{Repository, is_at_or_in};

/// Protected without being listed, with all below them.
const ALWAYS_PROTECTED: [&str; 15] = [
    ".swarm",
    ".github/workflows",
    ".github/actions",
    ".gitlab-ci.yml",
    ".circleci",
    ".buildkite",
    ".ci",
    ".travis.yml",
    ".drone.yml",
    ".woodpecker",
    ".woodpecker.yml",
    ".forgejo/workflows",
    "Jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
];

/// Why a path is closed to a task.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    Never,
    Protected,
    Outside,
}

impl Breach {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Never => "listed under `never` for this task",
            Self::Protected => "protected",
            Self::Outside => "outside this task's scope",
        }
    }
}

/// The files that a task may change only if its scope names them.
pub struct ProtectedFiles<'a> {
    listed: &'a [Pattern],
    /// The tracked scripts that a check runs directly.
    scripts: BTreeSet<String>,
}

impl<'a> ProtectedFiles<'a> {
    pub fn new<'c>(
        config: &'a Config,
        checks: impl Iterator<Item = &'c str>,
        is_tracked: impl Fn(&str) -> bool,
    ) -> Self {
        let commands = checks.flat_map(shell::invocations);
        Self {
            listed: &config.protect,
            scripts: commands.filter_map(|it| it.script(&is_tracked)).collect(),
        }
    }

    pub fn has(&self, path: &str) -> bool {
        let is_below = |top| Path::new(path).starts_with(top);
        ALWAYS_PROTECTED.iter().any(is_below)
            || self.scripts.contains(path)
            || self.listed.iter().any(|pattern| pattern.matches(path))
    }
}

pub struct Rules<'a> {
    revision: &'a Revision,
    task: &'a Task,
    claimed: &'a [String],
    protected: ProtectedFiles<'a>,
}

impl<'a> Rules<'a> {
    pub fn new(
        repository: &Repository,
        revision: &'a Revision,
        task: &'a Task,
        claimed: &'a [String],
    ) -> Result<Self> {
        let base = repository.base_tip(&revision.base)?;
        let is_tracked = |path: &str| repository.repo.is_folder(&base, path) == Some(false);
        Ok(Self {
            protected: ProtectedFiles::new(&revision.config, revision.all_checks(), is_tracked),
            claimed,
            revision,
            task,
        })
    }

    /// `None` if the task may change `path`.
    pub fn breach(&self, path: &str) -> Option<Breach> {
        let scope = &self.task.scope;
        if scope.forbids(path) {
            return Some(Breach::Never);
        }
        if self.protected.has(path) {
            return (!scope.writable().any(|pattern| pattern.names(path)))
                .then_some(Breach::Protected);
        }
        let is_claimed = self
            .claimed
            .iter()
            .any(|claimed| is_at_or_in(path, claimed));
        let is_open = scope.allows(path) || self.revision.config.is_shared(path) || is_claimed;
        (!is_open).then_some(Breach::Outside)
    }
}
