//! Where worktrees keep their state, below `swarm/` in the git folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::plan::{MissionName, Slug};
use crate::store::{JsonFile, LockFile, paths_in};

const NAMED: &str = "missions";

#[derive(Debug, Clone)]
pub struct Folders {
    root: PathBuf,
    name: MissionName,
    home: PathBuf,
    state: PathBuf,
}

impl Folders {
    pub fn new(common_dir: &Path) -> Self {
        Self::of(common_dir, MissionName::default())
    }

    pub fn of(common_dir: &Path, name: MissionName) -> Self {
        let root = common_dir.join("swarm");
        let home = name
            .as_str()
            .map_or(root.clone(), |name| root.join(NAMED).join(name));
        let state = home.join("mission");
        Self {
            root,
            name,
            home,
            state,
        }
    }

    /// Those of every name that a mission of this repository has had, and of the one without.
    pub fn of_all_missions(&self) -> Vec<Self> {
        let folders = paths_in(&self.root.join(NAMED)).unwrap_or_default();
        let names = folders
            .iter()
            .filter_map(|it| it.file_name()?.to_str()?.parse().ok());
        let names = BTreeSet::from_iter(names.map(Some).chain([None]).map(MissionName));
        (names
            .into_iter()
            .map(|name| Self::of(self.common_dir(), name)))
        .collect()
    }

    /// Those of a mission that was cleaned away to `archive`. No lock is ever held there.
    pub fn archived(&self, archive: PathBuf) -> Self {
        Self {
            home: archive.clone(),
            state: archive,
            ..self.clone()
        }
    }

    pub fn common_dir(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    pub fn name(&self) -> &MissionName {
        &self.name
    }

    /// What missions of this name keep, one after another.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Holds a folder for each checkout, with the state of its jobs' worktree. That is written
    /// under the checkout's lock.
    pub fn job_worktrees(&self) -> PathBuf {
        self.root().join("job-worktrees")
    }

    pub(super) fn for_jobs(&self, name: &str) -> Self {
        Self {
            state: self.job_worktrees().join(name),
            ..Self::new(self.common_dir())
        }
    }

    /// For the worktree in which `init` tries a new config.
    pub fn for_trial(&self) -> Self {
        Self {
            state: self.home.join("trial"),
            ..self.clone()
        }
    }

    /// For the site that `doctor` tries.
    pub fn for_doctor(&self) -> Self {
        Self {
            state: self.home.join("doctor"),
            ..self.clone()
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
        LockFile(self.home.join("locks").join(name))
    }

    /// For what all missions of the repository share.
    pub fn shared_lock(&self, name: &str) -> LockFile {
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
