//! A repository together with its mission.

use std::cell::RefCell;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;

use super::{Files, KnownFacts, Mission};
use crate::agent::Usage;
use crate::error::Problem;
use crate::git::Repo;
use crate::model::{BaseRun, Event, Record, Recorder, Revision};
use crate::plan::{MissionName, Slug};
use crate::process::Env;
use crate::secrets::Secrets;
use crate::store::{optional, remove_trees};
use crate::text;
use crate::worktree::{Folders, Host, Repository, Resources};

/// The inode and time of a file, which change when it is replaced.
type FileVersion = (u64, SystemTime);

/// The fields and methods of its repository read as its own.
pub struct Project {
    repository: Repository,
    pub files: Files,
    pub known_facts: KnownFacts,
    mission: RefCell<Option<(FileVersion, Rc<Mission>)>>,
    base_run: RefCell<Rc<BaseRun>>,
}

impl Project {
    /// The project that `dir` is in. From a worker's worktree, that is the user's checkout, and
    /// without a `name` the mission is that worker's.
    pub fn find(dir: &Path, env: Env, exe: PathBuf, name: &MissionName) -> Result<Self> {
        let mut repository = Repository::new(Repo::discover(dir, &env)?, env, exe)?;
        let mut folders = Folders::of(&repository.common_dir, name.clone());
        if repository.repo.git_dir()? != repository.common_dir {
            // The one without a name comes last, since its folder holds those of the others.
            for other in folders.of_all_missions().into_iter().rev() {
                if let Some(mission) = Files(other.clone()).mission().read()?
                    && repository.git.dir().starts_with(&mission.layout.worktrees)
                {
                    repository.move_to(&mission.layout.checkout)?;
                    folders = if name.0.is_none() { other } else { folders };
                    break;
                }
            }
        }
        Self::new(repository, Files(folders))
    }

    /// The project as the latest launch saw it, for a background process.
    /// `None` if the swarm has ended since.
    pub fn of_launch(files: &Files) -> Result<Option<Self>> {
        let Some(env) = files.env().read()? else {
            return Ok(None);
        };
        let repository = Repository::new(Repo::open(files.common_dir())?, env, PathBuf::new())?;
        let mut project = Self::new(repository, files.clone())?;
        let mission = project.mission()?;
        project.repository.exe = mission.layout.exe.clone();
        project.repository.move_to(&mission.layout.checkout)?;
        Ok(Some(project))
    }

    /// The same checkout with another of its missions.
    pub fn with_files(&self, files: Files) -> Result<Self> {
        let repo = Repo::open(self.git.dir())?;
        Self::new(
            Repository::new(repo, self.env.clone(), self.exe.clone())?,
            files,
        )
    }

    fn new(mut repository: Repository, files: Files) -> Result<Self> {
        repository.use_folders(files.0.clone())?;
        Ok(Self {
            files,
            known_facts: KnownFacts::default(),
            mission: RefCell::default(),
            base_run: RefCell::default(),
            repository,
        })
    }

    /// From the top of the checkout.
    pub fn plan_file(&self) -> String {
        self.files.name().plan_file()
    }

    /// The mission as last launched. Cheap to call again.
    pub fn mission_if_any(&self) -> Result<Option<Rc<Mission>>> {
        let file = self.files.mission();
        let Some(about) = optional(fs_err::metadata(file.path()))? else {
            return Ok(None);
        };
        let stamp = (about.ino(), about.modified()?);
        let mut known = self.mission.borrow_mut();
        if known.as_ref().is_none_or(|(read_at, _)| *read_at != stamp) {
            *known = file.read()?.map(|mission| (stamp, Rc::new(mission)));
        }
        Ok(known.as_ref().map(|(_, mission)| mission.clone()))
    }

    /// Those with other names that have been launched.
    pub fn other_missions(&self) -> Vec<Files> {
        let mut others = Vec::from_iter(self.files.of_all_missions().into_iter().map(Files));
        others.retain(|it| it.name() != self.files.name() && it.mission().path().exists());
        others
    }

    pub fn has_other_missions(&self) -> bool {
        !self.other_missions().is_empty() || !self.files.past().is_empty()
    }

    pub fn mission(&self) -> Result<Rc<Mission>> {
        let problem = || match self.has_other_missions() {
            true => Problem::refused("this mission has not been launched")
                .hint("to see the others and the past ones: swarm missions"),
            false => Problem::refused("no mission has been launched here").hint("swarm launch"),
        };
        Ok(self.mission_if_any()?.ok_or_else(problem)?)
    }

    /// What the mission has used besides the tasks of its plan: QA, the other follow-ups, and tasks
    /// that were dropped.
    pub fn other_usage(&self, mission: &Mission) -> Result<Usage> {
        let mut usage = self.files.qa_usage().read_or_default()?;
        usage += self.files.follow_ups().read_or_default()?.usage;
        for slug in &mission.dropped {
            usage += self.files.record(slug).read_or_default()?.usage;
        }
        Ok(usage)
    }

    /// Removes what only a running swarm needs.
    pub fn remove_transient(&self) -> Result<()> {
        self.files.env().remove()?;
        remove_trees(&[&self.mission()?.layout.pristine_dir()])
    }

    /// Records the events of a task or of the queue, and shows each to `watcher`.
    pub fn recorder(&self, name: &str, watcher: impl Fn(&Event) + 'static) -> Result<Recorder> {
        let sink = self.files.event_writer(name, watcher);
        Ok(self.repository.recorder(&*self.revision()?, sink))
    }

    /// `name` is a slug, or starts with `_`. `watcher` sees each event.
    pub fn resources(&self, name: &str, watcher: impl Fn(&Event) + 'static) -> Result<Resources> {
        Ok(Resources::new(self, name, self.recorder(name, watcher)?))
    }

    /// The secrets in the environment and in the files that are copied.
    pub fn secrets(&self) -> Result<Secrets> {
        Ok(self.repository.secrets(&*self.revision()?))
    }

    /// The environment of the launch, but with this process's terminal. `None` once the swarm has
    /// ended.
    pub fn env_of_launch(&self) -> Result<Option<Env>> {
        let Some(mut env) = self.files.env().read()? else {
            return Ok(None);
        };
        env.take_terminal_of(&self.env);
        Ok(Some(env))
    }

    /// The task of the launched mission that the user calls `name`.
    pub fn slug(&self, name: &str) -> Result<Slug> {
        let mission = self.mission()?;
        if let Some(slug) = mission.find_dropped(name) {
            let cause = format!("{slug} is no longer in the plan. Its work stays on its branch");
            let hint = format!(
                "git log -p {}..{}",
                text::quote(&mission.base),
                mission.layout.branch(slug)
            );
            return Err(Problem::invalid(cause).hint(hint).into());
        }
        let found = mission.plan.find(name).map_err(|problem| {
            let has_it = |it: &Files| matches!(it.mission().read(), Ok(Some(other)) if other.plan.find(name).is_ok());
            match self.other_missions().iter().find(|it| has_it(it)).map(|it| it.name().as_str()) {
                Some(Some(other)) => problem.hint(format!("another mission has it: add --mission {other}")),
                Some(None) => problem.hint("another mission has it: leave out --mission"),
                None => problem,
            }
        });
        Ok(found?.slug.clone())
    }

    pub fn slugs(&self, names: &[String]) -> Result<Vec<Slug>> {
        names.iter().map(|name| self.slug(name)).collect()
    }

    /// Replaces the environment in which the project's commands run.
    pub fn use_env(&mut self, env: Env) {
        self.repository.env = env;
    }

    /// The paths that a task has claimed.
    pub fn claimed_by(&self, slug: &Slug) -> Result<Vec<String>> {
        let mut claims = self.files.claims().read_or_default()?;
        Ok(claims.remove(slug).unwrap_or_default())
    }
}

impl Deref for Project {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.repository
    }
}

impl Host for Project {
    fn repository(&self) -> &Repository {
        &self.repository
    }

    fn revision(&self) -> Result<Rc<Revision>> {
        Ok(self.mission()?.revision.clone())
    }

    /// The base is checked once for each launch, so from then on the ledger is not read again.
    fn base_run(&self) -> Result<Rc<BaseRun>> {
        let mut known = self.base_run.borrow_mut();
        if known.launch != Some(self.mission()?.launch) {
            let ledger = self.files.ledger().read_or_default()?;
            *known = Rc::new(BaseRun {
                launch: ledger.base_check.map(|check| check.launch),
                took: ledger.check_took,
                byproducts: ledger.byproducts,
                contents: ledger.byproduct_contents,
            });
        }
        Ok(known.clone())
    }

    fn record_of(&self, name: &str) -> Result<Option<Record>> {
        let slug = Slug::of_task_or_attempt(name).ok();
        slug.map_or(Ok(None), |slug| self.files.record(&slug).read())
    }

    fn running_tasks(&self) -> Result<Vec<Slug>> {
        Ok(match self.files.coordinator_lock().holder()? {
            Some(_) => self.mission()?.rounds.keys().cloned().collect(),
            None => Vec::new(),
        })
    }
}
