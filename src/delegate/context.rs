//! Where a job works: a folder, the repository around it if there is one, and its settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Jobs;
use crate::agent::{Agent, Models, Server};
use crate::error::Problem;
use crate::fence::Policy;
use crate::git::INCLUDE_FILE;
use crate::git::{Git, Repo, Saved, StatusKind};
use crate::plan::{Config, parse_duration};
use crate::process::{Env, Launcher, Owner};
use crate::prompt::Templates;
use crate::spec::{entry_on_disk, load_config};
use crate::state::Files;
use crate::store::digest;
use crate::worktree::environment::agent_env;

const SERVER_IDLE: Duration = Duration::from_mins(10);

pub struct JobContext {
    pub dir: PathBuf,
    /// The top of the checkout, or `dir` where there is none.
    pub root: PathBuf,
    pub config: Config,
    pub files: Files,
    pub env: Env,
    /// The `swarm` binary.
    pub exe: PathBuf,
    is_checkout: bool,
}

impl JobContext {
    pub fn open(dir: &Path, env: Env, exe: PathBuf) -> Result<Self> {
        let (checkout, files) = Self::find(dir, &env)?;
        let root = checkout.clone().unwrap_or(dir.into());
        let tree = |path: &str| entry_on_disk(&root, path);
        Ok(Self {
            config: load_config(&root, &env, &tree)?,
            is_checkout: checkout.is_some(),
            dir: dir.into(),
            root,
            files,
            env,
            exe,
        })
    }

    /// The checkout that `dir` is in, and where its state is kept. It reads no config.
    pub fn find(dir: &Path, env: &Env) -> Result<(Option<PathBuf>, Files)> {
        match Repo::discover(dir, env) {
            Ok(repo) => Ok((repo.checkout()?, Files::new(&repo.common_dir()?))),
            Err(error) if Problem::within(&error).is_some() => {
                let id = digest(dir.as_os_str().as_encoded_bytes())?;
                let folder = personal_state(env)?.join("folders").join(id);
                Ok((None, Files::new(&folder)))
            }
            Err(error) => Err(error),
        }
    }

    pub fn jobs(&self) -> Jobs {
        Jobs::within(&self.files)
    }

    pub fn git(&self) -> Result<Git> {
        if !self.is_checkout {
            let cause = format!("{} is not in a git checkout", self.dir.display());
            let fix = "git init && git add -A && git commit -m Start";
            return Err(Problem::invalid(cause).hint(fix).into());
        }
        Ok(Git::new(&self.root, &self.env))
    }

    /// Saves the user's checkout as a commit. That omits what `copy` names, which git may no
    /// longer
    /// ignore, and large files, which would be stored again for each job.
    pub(super) fn save(&self, message: &str) -> Result<Saved> {
        let (git, repo) = (self.git()?, Repo::open(&self.root)?);
        let head = git.head_or_empty()?;
        let included = match self.root.join(INCLUDE_FILE).is_file() {
            true => git.files_listed_in(INCLUDE_FILE)?,
            false => Vec::new(),
        };
        git.save_but(message, |file, bytes| {
            let is_copy = || {
                included.contains(&file.exact_path)
                    || self.config.copy.iter().any(|it| it.matches(&file.path))
            };
            let most = match file.kind {
                StatusKind::Changed => Saved::HUGE,
                _ => Saved::LARGE,
            };
            bytes > most || is_copy() && repo.is_folder(&head, &file.path).is_none()
        })
    }

    pub(super) fn templates(&self) -> Result<Templates> {
        Templates::load(&self.root)
    }

    /// Starts an agent that only reads the checkout.
    pub(super) fn launcher(&self) -> Launcher {
        let mut env = agent_env(&self.env, "_job");
        let fence = Policy::of_checkout(&self.config, &self.root, &self.env).for_reading(&mut env);
        Launcher {
            keeper: self.exe.clone(),
            owner: Owner::new("_job"),
            dir: self.dir.clone(),
            env,
            fence,
        }
    }

    /// The warm server, if `agent` has one and it is not turned off.
    pub(super) fn server(&self, agent: &Agent, models: &Models) -> Result<Option<Server>> {
        let idle = self.env.get("SWARM_SERVER_IDLE").map(parse_duration);
        let idle = idle.transpose().context("SWARM_SERVER_IDLE")?;
        let server = || Server {
            folder: self.files.root().join("server"),
            launcher: Launcher {
                dir: self.root.clone(),
                ..self.launcher()
            },
            models: models.all().into(),
            idle: idle.unwrap_or(SERVER_IDLE),
        };
        Ok((agent.has_warm_server() && idle != Some(Duration::ZERO)).then(server))
    }
}

/// The folder for state that belongs to no repository.
pub(super) fn personal_state(env: &Env) -> Result<PathBuf> {
    let folder = env.folder("XDG_STATE_HOME", ".local/state");
    Ok(folder.context("HOME is not set")?.join("swarm"))
}
