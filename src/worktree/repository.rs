//! The repository that worktrees are made from, and the environment to work in it with.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::{Folders, place_for_worktrees};
use crate::error::Problem;
use crate::git::{Git, Oid, Repo};
use crate::model::{Event, Layout, Recorder, Revision};
use crate::process::{Env, Owner};
use crate::secrets::{CopiedFile, Secrets};
use crate::store::{digest, free_bytes};

pub struct Repository {
    pub repo: Repo,
    /// In the user's checkout, or in the git folder if there is none.
    pub git: Git,
    pub common_dir: PathBuf,
    pub folders: Folders,
    pub env: Env,
    /// The `swarm` binary.
    pub exe: PathBuf,
    /// Tells this repository from any other on the machine.
    pub id: String,
    checkout: Option<PathBuf>,
    /// All the secrets that this process has come to know. Its recorders share them.
    secrets: Rc<RefCell<Secrets>>,
}

impl Repository {
    pub fn new(repo: Repo, env: Env, exe: PathBuf) -> Result<Self> {
        let (common_dir, checkout) = (repo.common_dir()?, repo.checkout()?);
        let mut id = digest(common_dir.as_os_str().as_encoded_bytes())?;
        id.truncate(10);
        Ok(Self {
            git: Git::new(checkout.as_ref().unwrap_or(&common_dir), &env),
            folders: Folders::new(&common_dir),
            secrets: Rc::default(),
            repo,
            common_dir,
            env,
            exe,
            id,
            checkout,
        })
    }

    /// From now on, this is the state of its mission. Each name has an id of its own, and with
    /// that its own processes, ports, databases and tmux session.
    pub fn use_folders(&mut self, folders: Folders) -> Result<()> {
        if let Some(name) = folders.name().as_str() {
            self.id = digest(format!("{} @{name}", self.id))?;
            self.id.truncate(10);
        }
        self.folders = folders;
        Ok(())
    }

    /// The repository as the writing jobs of `checkout` see it. It has an id and a folder of its
    /// own, so that they share no state and no process with the user's mission.
    pub fn for_jobs(folders: &Folders, checkout: &Path, env: &Env, exe: &Path) -> Result<Self> {
        let repo = Repo::open(folders.root().parent().unwrap_or(checkout))?;
        let mut repository = Self::new(repo, env.clone(), exe.into())?;
        repository.move_to(checkout)?;
        repository.id = digest(format!("{} {}", repository.id, checkout.display()))?;
        repository.id.truncate(10);
        repository.folders = folders.for_jobs(&digest(checkout.as_os_str().as_encoded_bytes())?);
        Ok(repository)
    }

    /// The repository with a folder of state that is no mission's, for `init`.
    pub fn for_trial(&self) -> Result<Self> {
        let repo = Repo::open(self.checkout.as_ref().unwrap_or(&self.common_dir))?;
        let mut repository = Self::new(repo, self.env.clone(), self.exe.clone())?;
        repository.use_folders(self.folders.for_trial())?;
        Ok(repository)
    }

    /// From now on, this is the user's checkout.
    pub fn move_to(&mut self, checkout: &Path) -> Result<()> {
        self.checkout = checkout.exists().then(|| checkout.into());
        let dir = self.checkout.as_ref().unwrap_or(&self.common_dir);
        (self.repo, self.git) = (Repo::open(dir)?, self.git.at(dir));
        Ok(())
    }

    /// The top of the user's checkout.
    pub fn checkout(&self) -> Result<&Path> {
        let problem = || {
            Problem::refused("this is a bare repository, with no files to work on")
                .hint("run swarm in one of its worktrees: git worktree list")
        };
        Ok(self.checkout.as_deref().ok_or_else(problem)?)
    }

    /// The paths and refs for a new mission of this id.
    pub fn layout(&self, id: String) -> Result<Layout> {
        let checkout = self.checkout()?;
        let (name, mut worktrees) = (self.folders.name().clone(), place_for_worktrees(checkout));
        worktrees.extend(Path::new(&name.prefix()));
        Ok(Layout {
            id,
            name,
            worktrees,
            checkout: checkout.into(),
            git_hooks: self.git.git_path("hooks")?,
            exe: self.exe.clone(),
        })
    }

    pub fn base_tip(&self, base: &str) -> Result<Oid> {
        let problem = || {
            Problem::refused(format!("the base branch {base} does not exist"))
                .hint("set `base` in .swarm/plan.yaml to a branch, then: swarm launch")
        };
        Ok(self.repo.base(base)?.ok_or_else(problem)?)
    }

    /// An id for `name` that is unique on this machine and fit for a variable or database name.
    pub fn unique_id(&self, name: &str) -> String {
        let word = name.trim_start_matches('_').to_ascii_lowercase();
        let mut word = word.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // PostgreSQL cuts a name off after 63 bytes, and the user adds a prefix.
        if word.len() > 32 {
            let hash = digest(&word).unwrap_or_default();
            word = format!("{word:.23}_{hash:.8}");
        }
        // A task may be called `queue` too.
        let own = if name.starts_with('_') { "_own" } else { "" };
        format!("{word}_{}{own}", self.id)
    }

    /// The owner of all that runs for a task, the queue or a job.
    pub fn owner(&self, name: &str) -> Owner {
        let underscore = if name.starts_with('_') { "_" } else { "" };
        Owner::new(&format!("{underscore}{}", self.unique_id(name)))
    }

    /// Free bytes on the fuller of the disks that hold the repository and the worktrees.
    pub fn free_disk(&self, layout: &Layout) -> Result<u64> {
        let repository = free_bytes(&self.common_dir)?;
        Ok(repository.min(free_bytes(&layout.worktrees).unwrap_or(repository)))
    }

    /// A recorder that hides the secrets of `revision`, and any that this process learns of later.
    pub fn recorder(&self, revision: &Revision, sink: impl Fn(&Event) + 'static) -> Recorder {
        self.secrets(revision);
        Recorder::new(self.secrets.clone(), sink)
    }

    /// The secrets in the environment, and in the files that are copied.
    pub fn secrets(&self, revision: &Revision) -> Secrets {
        let (declared, mut secrets) = (revision.declared_secrets(), self.secrets.borrow_mut());
        let of_config = (revision.config.env.iter()).filter(|(name, _)| declared.contains(name));
        let of_config = of_config.map(|(name, value)| (name.as_str(), value.as_str()));
        secrets.add_variables(self.env.iter().chain(of_config), &declared);
        let files = revision.copied.iter();
        secrets.add_files(files.map(|path| CopiedFile::new(&revision.layout.checkout, path)));
        secrets.clone()
    }

    /// The entries of the user's stash. If there is none, that starts no program.
    pub fn stash_entries(&self) -> Result<Vec<Oid>> {
        match self.repo.resolve("refs/stash")? {
            Some(_) => self
                .git
                .call("rev-list --walk-reflogs refs/stash --")
                .oids(),
            None => Ok(Vec::new()),
        }
    }
}
