//! A worktree that swarm owns, a task's or the merge queue's, and all that runs in it.

mod byproducts;
mod caches;
mod checks;
mod combine;
mod commit_hooks;
mod copied;
mod copy;
mod differences;
mod disk;
pub mod environment;
mod fill;
mod flakes;
mod folders;
pub mod git_settings;
mod homes;
mod hooks;
mod ignore;
mod ignored_files;
mod installed;
mod instructions;
mod launchers;
mod lifecycle;
mod links;
mod manifests;
mod places;
mod ports;
pub mod proof_pool;
mod pruned;
mod repository;
mod runs;
mod saving;
mod setup;
mod sharing;
mod sparse;
mod stash;
mod surroundings;
mod warm;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use byproducts::{SetAside, is_at_or_in};
pub use caches::{Caches, is_cache};
pub use checks::{CheckKind, Checked};
pub use combine::{Combined, Combiner, conflict};
pub use commit_hooks::CommitHooks;
pub use copied::Copied;
pub use copy::Copies;
pub use differences::{Cause, Evidence};
pub use disk::{NOTABLE_SIZE, disk_usage, size_of_all};
pub use flakes::{GateFailures, up_to};
pub use folders::Folders;
pub use ignore::write_git_settings;
pub use ignored_files::IgnoredFiles;
pub use lifecycle::refuse_if_occupied;
pub use places::room_for_workers;
pub use ports::Ports;
pub use repository::Repository;
pub use runs::CheckRun;
pub use saving::look_at;
pub use surroundings::normalized;
pub use surroundings::place::{make_place, place_for_worktrees, remove_place_if_unused};
pub use warm::{Warm, WarmStore};

use crate::git::{Git, Oid};
use crate::model::{BaseRun, Record, Recorder, Revision};
use crate::plan::Slug;
use crate::process::Owner;
use crate::store::JsonFile;

/// Where a worktree holds its brief.
pub const BRIEF_FOLDER: &str = ".swarm/brief";

/// A worktree of swarm's. The process that has this value holds the lock of its name.
pub struct Worktree<'a> {
    pub repository: &'a Repository,
    pub revision: Rc<Revision>,
    /// A slug, or a name that starts with `_`, such as the queue's.
    pub name: &'a str,
    pub recorder: &'a Recorder,
    /// Runs in the worktree, and ignores the byproducts as the agent's git does.
    pub git: Git,
    pub host: &'a dyn Host,
    resources: &'a Resources,
    copies: OnceCell<Copies>,
}

/// What has been done to a worktree. Without this file, a folder at its path is someone else's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// All files are checked out. Half a worktree would look like a mass deletion.
    ready: bool,
    set_up: Option<SetUp>,
    /// The commit for which `setup` last began to install packages.
    packages_of: Option<Oid>,
    /// The commit that the worktree was last reset to, and so the one that its caches are of.
    caches_of: Option<Oid>,
    /// No other tree than the base has left anything here, so what was built may be shared.
    has_only_built_the_base: bool,
    /// Each Cargo `target` with dependencies that the base has built, and the key that they fit.
    warm_builds: BTreeMap<PathBuf, String>,
    /// When the last check began, unless it has passed.
    failed_run: Option<SystemTime>,
    /// When `setup` last ended.
    set_up_at: Option<SystemTime>,
    /// The times before and between the runs of `setup`, when others wrote the files.
    between_setups: Vec<Range<SystemTime>>,
    made_by_setup: BTreeSet<String>,
    /// The files of `setup` and `copy` that someone else changed before `setup` ran again.
    touched: BTreeSet<String>,
    /// These two are cleared by `teardown`.
    has_run_setup: bool,
    needs_teardown: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SetUp {
    commit: Oid,
    command: String,
    /// `setup` made files besides caches, which may be built from the sources.
    has_output: bool,
    /// Packages came from a warm copy, and a fresh clone might get others.
    #[serde(default)]
    is_inexact: bool,
}

/// Whoever a worktree is made for: a mission, one of its attempts, or a job.
pub trait Host {
    fn repository(&self) -> &Repository;

    fn revision(&self) -> Result<Rc<Revision>>;

    fn base_run(&self) -> Result<Rc<BaseRun>> {
        Ok(Rc::default())
    }

    /// `None` unless `name` is a task's.
    fn record_of(&self, _name: &str) -> Result<Option<Record>> {
        Ok(None)
    }

    /// The tasks of a swarm that is running on this machine.
    fn running_tasks(&self) -> Result<Vec<Slug>> {
        Ok(Vec::new())
    }

    /// Is called when a wait for a free lock begins and ends. The task's clock stops meanwhile.
    fn set_waiting(&self, _is_waiting: bool) {}
}

/// The ports and the log of one worktree, which outlast any one [`Worktree`] for it.
pub struct Resources {
    name: String,
    pub recorder: Recorder,
    ports: Ports,
}

impl Resources {
    /// `name` is as in [`Worktree::name`].
    pub fn new(repository: &Repository, name: &str, recorder: Recorder) -> Self {
        Self {
            name: name.into(),
            ports: Ports::new(&repository.unique_id(name)),
            recorder,
        }
    }
}

impl<'a> Worktree<'a> {
    /// The worktree takes the host's latest revision.
    pub fn new(host: &'a dyn Host, resources: &'a Resources) -> Result<Self> {
        let Resources { name, recorder, .. } = resources;
        let (repository, revision) = (host.repository(), host.revision()?);
        let mut env = repository.env.clone();
        repository.owner(name).adopt(&mut env);
        let ignore = git_settings::ignore_file(&repository.folders);
        let git = Git::in_own_worktree(&revision.layout.worktree(name), &env);
        Ok(Self {
            git: git.with_setting("core.excludesFile", &ignore.to_string_lossy()),
            repository,
            revision,
            name,
            recorder,
            host,
            resources,
            copies: OnceCell::new(),
        })
    }

    /// Sends the events to another log, such as that of the task that uses the worktree.
    pub fn reporting_to(self, recorder: &'a Recorder) -> Self {
        Self { recorder, ..self }
    }

    pub fn path(&self) -> &Path {
        self.git.dir()
    }

    /// Whether the worktree is a task's, and so has a branch and holds an agent's work.
    fn is_tasks(&self) -> bool {
        !self.name.starts_with('_')
    }

    /// Whether someone works here, as in a task's worktree and in that of `swarm try`.
    pub fn holds_work(&self) -> bool {
        self.is_tasks() || self.name.starts_with("_try")
    }

    pub fn owner(&self) -> Owner {
        self.repository.owner(self.name)
    }

    /// swarm's own git in the user's checkout, ended with this worktree's other processes.
    pub fn shared_git(&self) -> Git {
        self.git.at(self.repository.git.dir())
    }

    /// git as the user has it in their checkout.
    fn checkouts_git(&self) -> Git {
        self.repository.git.at(&self.revision.layout.checkout)
    }

    pub fn base_run(&self) -> Result<Rc<BaseRun>> {
        self.host.base_run()
    }

    /// A private folder outside the worktree, for the files of an agent's run.
    pub fn scratch(&self) -> PathBuf {
        self.repository.folders.task_dir(self.name).join("scratch")
    }

    /// The files to copy in, as they were when this worktree first needed them.
    pub fn copies(&self) -> Result<&Copies> {
        if let Some(copies) = self.copies.get() {
            return Ok(copies);
        }
        let found = Copies::find(&self.git, &self.revision)?;
        Ok(self.copies.get_or_init(|| found))
    }

    fn progress(&self) -> JsonFile<Progress> {
        Progress::file(&self.repository.folders, self.name)
    }
}

impl Progress {
    fn file(files: &Folders, name: &str) -> JsonFile<Self> {
        JsonFile::new(files.task_dir(name).join("worktree.json"))
    }
}
