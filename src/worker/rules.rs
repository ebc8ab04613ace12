//! Which files a task may change. The gate, the edit hook and claims all ask here.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::plan::{Slug, Task};
use crate::shell;
use crate::state::{Mission, Project, Verdict};
use crate::workspace::is_at_or_in;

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

pub struct Rules<'a> {
    mission: &'a Mission,
    task: &'a Task,
    claimed: Vec<String>,
    /// The tracked scripts that a check runs directly.
    scripts: BTreeSet<String>,
}

impl<'a> Rules<'a> {
    pub fn new(project: &Project, mission: &'a Mission, task: &'a Task) -> Result<Self> {
        let base = project.base_tip(&mission.base)?;
        let commands = mission.all_checks().flat_map(shell::invocations);
        let is_tracked = |path: &str| project.repo.is_folder(&base, path) == Some(false);
        Ok(Self {
            scripts: commands
                .filter_map(|command| command.script(is_tracked))
                .collect(),
            claimed: project
                .files
                .claims()
                .read_or_default()?
                .remove(&task.slug)
                .unwrap_or_default(),
            mission,
            task,
        })
    }

    /// `None` if the task may change `path`.
    pub fn breach(&self, path: &str) -> Option<Breach> {
        let scope = &self.task.scope;
        if scope.forbids(path) {
            return Some(Breach::Never);
        }
        if self.is_protected(path) {
            return (!scope.writable().any(|pattern| pattern.names(path)))
                .then_some(Breach::Protected);
        }
        let is_claimed = self
            .claimed
            .iter()
            .any(|claimed| is_at_or_in(path, claimed));
        let is_open = scope.allows(path) || self.mission.config.is_shared(path) || is_claimed;
        (!is_open).then_some(Breach::Outside)
    }

    fn is_protected(&self, path: &str) -> bool {
        ALWAYS_PROTECTED
            .iter()
            .any(|top| Path::new(path).starts_with(top))
            || self.scripts.contains(path)
            || self
                .mission
                .config
                .protect
                .iter()
                .any(|pattern| pattern.matches(path))
    }
}

/// Whether the mission as it is `now` closes a file to the task that its `verdict` changes.
pub fn outgrows_scope(
    project: &Project,
    slug: &Slug,
    was: &Mission,
    now: &Mission,
    verdict: &Verdict,
) -> Result<bool> {
    let (Some(old), Some(new)) = (was.plan.task(slug), now.plan.task(slug)) else {
        return Ok(false);
    };
    if was.config == now.config && old.scope == new.scope {
        return Ok(false);
    }
    let was = Rules::new(project, was, old)?;
    let now = Rules::new(project, now, new)?;
    let changes = project.git.changes(&verdict.from, &verdict.commit)?;
    let is_closed = |path| was.breach(path).is_none() && now.breach(path).is_some();
    Ok(changes.iter().any(|change| is_closed(&change.path)))
}
