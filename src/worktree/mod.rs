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
pub mod fence;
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
mod unfenceable;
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
pub use copy::{Copies, INCLUDE_FILE};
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
pub use surroundings::place::{make_place, place_for_worktrees, remove_place_if_unused};
pub use warm::{Warm, WarmStore};

use crate::git::{Git, Oid};
use crate::model::{BaseRun, Record, Recorder, Revision};
use crate::plan::Slug;
use crate::process::{Fence, Launcher, Owner};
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

    /// How agents run here.
    pub fn launcher(&self) -> Result<Launcher> {
        let mut launcher = self.command_launcher()?;
        if launcher.fence.is_some() {
            let settings = hooks::settings_file(&self.repository.folders);
            git_settings::include(&mut launcher.env, &self.repository.common_dir, &settings);
        }
        Ok(launcher)
    }

    /// How commands from the config run here. Some look at `core.hooksPath`, or install hooks, so
    /// they keep the user's where the fence alone guards the user's refs.
    fn command_launcher(&self) -> Result<Launcher> {
        let (repository, revision) = (self.repository, &self.revision);
        let port = self.resources.ports.first()?;
        let (checkout, path) = (&revision.layout.checkout, self.path());
        let mut env = environment::for_worktree(&repository.env, checkout, path, port);
        git_settings::apply(&mut env, repository);
        if let Some(folder) = repository.exe.parent() {
            env.prepend("PATH", folder);
        }
        let (task, attempt) = self.name.split_once('.').unwrap_or((self.name, ""));
        env.set("SWARM_TASK", task);
        env.set("SWARM_ATTEMPT", attempt);
        // `{{ task }}` tells worktrees apart, and is often part of a database's name.
        let (task, id) = (self.name.replace('.', "_"), repository.unique_id(self.name));
        for (name, value) in revision.config.env_for(&task, port, &id) {
            env.set(name, value);
        }
        self.redirect_installs(&mut env)?;
        warm::ask_for_copies(&mut env, path);
        self.ask_bun_for_copies(&mut env)?;
        let wanted = revision.config.fence;
        let mut fence =
            wanted.then(|| fence::outside_the_project(&revision.config, &env, checkout));
        if let Some(Fence { writable, .. }) = &mut fence {
            writable.push(path.into());
            writable.extend(fence::git_paths(
                &repository.common_dir,
                path,
                self.is_tasks(),
            )?);
            homes::apply(&mut env, &revision.config, checkout);
        }
        let mut launcher = Launcher {
            keeper: repository.exe.clone(),
            owner: self.owner(),
            dir: self.path().into(),
            env,
            fence,
        };
        self.pass_on_surroundings(&mut launcher)?;
        self.share_the_machine(&mut launcher);
        Ok(launcher)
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
