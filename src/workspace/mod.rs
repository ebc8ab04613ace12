//! A worktree that swarm owns, a task's or the merge queue's, and all that runs in it.

mod checks;
mod combine;
mod copy;
pub mod environment;
pub mod fence;
mod fill;
pub mod guard;
mod lifecycle;
mod litter;
mod ports;
mod setup;

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use checks::Checked;
pub use combine::Combined;
pub use copy::Copies;
pub use lifecycle::{disk_usage, refuse_if_occupied};
pub use ports::Ports;
pub use setup::Caches;

use crate::git::{Git, Oid};
use crate::process::{Launcher, Owner};
use crate::state::{Event, Files, Mission, Project, Recorder};
use crate::store::JsonFile;

/// Where a worktree holds its brief.
pub const BRIEF_FOLDER: &str = ".swarm/brief";

/// Whoever has one holds the lock of its name.
pub struct Workspace<'a> {
    pub project: &'a Project,
    pub mission: Rc<Mission>,
    /// A slug, or a name that starts with `_`, such as the queue's.
    pub name: &'a str,
    pub recorder: &'a Recorder,
    /// In the worktree. It ignores litter, as the agent's git does.
    pub git: Git,
    ports: &'a Ports,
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
    /// When `setup` last ended.
    set_up_at: Option<SystemTime>,
    made_by_setup: BTreeSet<String>,
    /// These two are cleared by `teardown`.
    has_run_setup: bool,
    needs_teardown: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SetUp {
    commit: Oid,
    command: String,
    /// It made files besides caches, which may be built from the sources.
    has_output: bool,
}

/// The ports and the logs of one worktree, which outlast any one [`Workspace`] for it.
pub struct Site {
    name: String,
    pub recorder: Recorder,
    ports: Ports,
}

impl Site {
    /// `name` is as in [`Workspace::name`]. `watcher` sees each event.
    pub fn new(project: &Project, name: &str, watcher: impl Fn(&Event) + 'static) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            recorder: project.recorder(name, watcher)?,
            ports: Ports::new(&project.unique_id(name)),
        })
    }
}

impl<'a> Workspace<'a> {
    /// With the mission as last launched.
    pub fn new(project: &'a Project, site: &'a Site) -> Result<Self> {
        let Site {
            name,
            recorder,
            ports,
        } = site;
        let mission = project.mission()?;
        let mut env = project.env.clone();
        project.owner(name).adopt(&mut env);
        let ignore = guard::ignore_file(&project.files);
        let git = Git::new(&mission.worktree(name), &env);
        Ok(Self {
            git: git.with_setting("core.excludesFile", &ignore.to_string_lossy()),
            project,
            mission,
            name,
            recorder,
            ports,
        })
    }

    pub fn path(&self) -> &Path {
        self.git.dir()
    }

    pub fn owner(&self) -> Owner {
        self.project.owner(self.name)
    }

    /// swarm's own git in the user's checkout, ended with this workspace's other processes.
    pub fn shared_git(&self) -> Git {
        self.git.at(self.project.git.dir())
    }

    /// How agents and commands from the config run here.
    pub fn launcher(&self) -> Result<Launcher> {
        let (project, mission) = (self.project, &self.mission);
        let port = self.ports.first()?;
        let mut env = environment::for_worktree(&project.env, &mission.checkout, self.path(), port);
        guard::apply(&mut env, project);
        if let Some(folder) = project.exe.parent() {
            env.prepend_path(folder);
        }
        env.set("SWARM_TASK", self.name);
        let id = project.unique_id(self.name);
        for (name, value) in mission.config.env_for(self.name, port, &id) {
            env.set(name, value);
        }
        let fence = match mission.config.fence {
            true => {
                let mut fence =
                    fence::for_folder(self.path(), &mission.config, &env, &mission.checkout);
                let commits = !self.name.starts_with('_');
                fence
                    .writable
                    .extend(fence::git_paths(&project.common_dir, self.path(), commits)?);
                Some(fence)
            }
            false => None,
        };
        Ok(Launcher {
            keeper: project.exe.clone(),
            owner: self.owner(),
            dir: self.path().into(),
            env,
            fence,
        })
    }

    fn progress(&self) -> JsonFile<Progress> {
        Progress::file(&self.project.files, self.name)
    }
}

impl Progress {
    fn file(files: &Files, name: &str) -> JsonFile<Self> {
        JsonFile::new(files.task_dir(name).join("worktree.json"))
    }
}
