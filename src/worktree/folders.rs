//! Where worktrees keep their state, below `swarm/` in the git folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::plan::Slug;
use crate::store::{JsonFile, LockFile};

#[derive(Debug, Clone)]
pub struct Folders {
    root: PathBuf,
    state: PathBuf,
}

impl Folders {
    pub fn new(common_dir: &Path) -> Self {
        let root = common_dir.join("swarm");
        let state = root.join("mission");
        Self { root, state }
    }

    /// Holds a folder for each checkout, with the state of its jobs' worktree. That is written
    /// under the checkout's lock.
    pub fn job_worktrees(&self) -> PathBuf {
        self.root().join("job-worktrees")
    }

    pub(super) fn for_jobs(&self, name: &str) -> Self {
        Self {
            root: self.root.clone(),
            state: self.job_worktrees().join(name),
        }
    }

    /// For the worktree in which `init` tries a new config.
    pub fn for_trial(&self) -> Self {
        Self {
            root: self.root.clone(),
            state: self.root.join("trial"),
        }
    }

    /// The top folder, which only the user can enter.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// All of the current mission, so that one rename retires it.
    pub fn mission_dir(&self) -> PathBuf {
        self.state.clone()
    }

    /// Every task's spec. Each worktree has a link to this folder, which no fence opens.
    pub fn specs(&self) -> PathBuf {
        self.mission_dir().join("specs")
    }

    pub fn spec(&self, slug: &Slug) -> PathBuf {
        self.specs().join(format!("{slug}.md"))
    }

    /// Locks stay outside the mission's folder: a lock that moved would exclude nobody.
    pub fn lock(&self, name: &str) -> LockFile {
        LockFile(self.root.join("locks").join(name))
    }

    /// Settings and hooks for the git that agents and checks run.
    pub fn git_settings_dir(&self) -> PathBuf {
        self.mission_dir().join("git")
    }

    /// For each large folder of byproducts, globs for the kinds of file that the checks put there.
    pub fn output_globs(&self) -> JsonFile<BTreeMap<String, BTreeSet<String>>> {
        JsonFile::new(self.git_settings_dir().join("output.json"))
    }

    /// Covers the task's worktree too. A supervisor holds it for as long as it lives.
    pub fn task_lock(&self, name: &str) -> LockFile {
        self.lock(&format!("task-{name}"))
    }

    pub fn task_dir(&self, name: &str) -> PathBuf {
        self.mission_dir().join("tasks").join(name)
    }

    /// What the fences have refused. Any process of swarm's may add a line.
    pub fn refusals(&self) -> PathBuf {
        self.state.join("refusals.jsonl")
    }

    /// One file for each check command and tree. Two writers would store the same result.
    pub fn check_runs(&self) -> PathBuf {
        self.state.join("runs")
    }
}
