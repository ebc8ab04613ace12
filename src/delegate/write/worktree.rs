//! The worktree of one checkout's writing jobs.
//!
//! It is a [`Worktree`] like any other, for a plan without tasks, and its state is apart from the
//! mission's. Its path is always the same, since some agents resume a session only where it began.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::changes;
use crate::delegate::JobContext;
use crate::delegate::jobs::POLL;
use crate::error::describe;
use crate::git::{Git, Oid, Repo};
use crate::model::{EventKind, Recorder, Revision};
use crate::plan::{Config, PathKind, Pattern, Plan};
use crate::process::{Env, platform};
use crate::stack::any_names;
use crate::state::Files;
use crate::store::{JsonFile, Lock, free_name, move_aside, remove_trees};
use crate::text::file_name;
use crate::worktree::{
    Caches, Host, Repository, Resources, Worktree, make_place, remove_place_if_unused,
    write_git_settings,
};

const NAME: &str = "_job";

/// This is the size of an index of about 500 files. A smaller worktree is made again in no time.
const SMALLEST_STORED_INDEX: u64 = 40_000;

/// Whoever has one holds the checkout's lock.
pub struct JobWorktree {
    pub(super) repository: Repository,
    revision: Rc<Revision>,
    resources: Resources,
    _lock: Lock,
}

impl JobWorktree {
    /// Waits for any other writing job of this checkout, so that each builds on the one before.
    pub async fn take(place: &JobContext, recorder: &Recorder) -> Result<Self> {
        let file = place.files.checkout_lock(&place.root)?;
        if file.holder()?.is_some() {
            let text = "waiting for another job that writes to this checkout";
            recorder.note(EventKind::Notice, text);
        }
        let lock = loop {
            match file.try_take()? {
                Some(lock) => break lock,
                None => tokio::time::sleep(POLL).await,
            }
        };
        let repository = Repository::for_jobs(&place.files, &place.root, &place.env, &place.exe)?;
        let revision = Revision {
            launch: 1,
            plan: Plan::default(),
            config: config(place)?,
            base: repository.repo.current_branch()?.unwrap_or_default(),
            copied: Vec::new(),
            private: crate::fence::private_files(&repository.git, &place.config)?,
            stash: Vec::new(),
            layout: repository.layout("jobs".into())?,
        };
        // A job that was killed is wound up with the config that it had.
        let file = revision_file(&repository.folders.mission_dir());
        let earlier = file.read()?;
        let mut worktree = Self::new(
            repository,
            earlier.clone().unwrap_or(revision.clone()),
            lock,
        );
        if let Some(news) = worktree.recover().await? {
            recorder.note(EventKind::Notice, news);
        }
        if earlier.as_ref() != Some(&revision) {
            file.write(&revision)?;
        }
        worktree.revision = revision.into();
        Ok(worktree)
    }

    /// The worktree whose state is in the folder `state`, unless a job is using it.
    pub(super) fn take_over(
        files: &Files,
        state: &Path,
        env: &Env,
        exe: &Path,
    ) -> Result<Option<Self>> {
        let Some(revision) = revision_file(state).read()? else {
            return Ok(None);
        };
        let checkout = &revision.layout.checkout;
        let Some(lock) = files.checkout_lock(checkout)?.try_take()? else {
            return Ok(None);
        };
        let repository = Repository::for_jobs(files, checkout, env, exe)?;
        // A copy of a repository has a copy of the state, which names the original's worktree.
        if repository.repo.common_dir()? != repository.common_dir {
            return remove_trees(&[state]).map(|()| None);
        }
        Ok(Some(Self::new(repository, revision, lock)))
    }

    fn new(repository: Repository, revision: Revision, lock: Lock) -> Self {
        Self {
            resources: Resources::new(&repository, NAME, repository.recorder(&revision, |_| {})),
            revision: revision.into(),
            _lock: lock,
            repository,
        }
    }

    pub fn worktree(&self) -> Result<Worktree<'_>> {
        Worktree::new(self, &self.resources)
    }

    pub(super) fn files(&self) -> Files {
        Files::new(&self.repository.common_dir)
    }

    /// Holds the files and the git folder of a worktree that waits for the next job.
    fn stored(&self) -> PathBuf {
        self.repository.folders.mission_dir().join("stored")
    }

    pub(super) fn check_out(&self, worktree: &Worktree, commit: &Oid) -> Result<()> {
        write_git_settings(&self.repository, &self.revision, &Default::default())?;
        if self.stored().exists() && self.bring_back(worktree).is_err() {
            remove_trees(&[&self.stored(), worktree.path()])?;
        }
        worktree.reset_to(commit, Caches::Keep)?;
        if self.revision.config.setup.is_some() {
            return Ok(());
        }
        // An earlier job may have changed its copies of the packages, which no `setup` puts right.
        let stale = package_folders(&worktree.git)?;
        let stale = Vec::from_iter(stale.map(|folder| worktree.path().join(folder)));
        remove_trees(&Vec::from_iter(stale.iter().map(PathBuf::as_path)))
    }

    fn bring_back(&self, worktree: &Worktree) -> Result<()> {
        let _lock = self.repository.folders.shared_lock("worktrees").take()?;
        let (stored, path) = (self.stored(), worktree.path());
        let git_dir = free_name(&self.repository.common_dir.join("worktrees").join(NAME));
        let link = format!("{}\n", path.join(".git").display());
        fs_err::write(stored.join("git/gitdir"), link)?;
        move_aside(&stored.join("git"), &git_dir)?;
        make_place(&worktree.revision.layout.worktrees)?;
        worktree.supply_surroundings()?;
        fs_err::rename(stored.join("files"), path)?;
        changes::link(path, &git_dir)?;
        Ok(fs_err::remove_dir(stored)?)
    }

    /// Removes the worktree. If it `is_reusable`, and is large or has caches, its files wait in
    /// the git folder, so that the next job has to write only those that have changed.
    pub(super) async fn remove(&self, worktree: &Worktree<'_>, is_reusable: bool) -> Result<()> {
        worktree.tear_down().await?;
        if !(is_reusable && self.store(worktree).unwrap_or(false)) {
            remove_trees(&[&self.stored()])?;
            Worktree::remove_all(&[worktree]).await?;
        }
        remove_place_if_unused(&worktree.revision.layout.worktrees);
        Ok(())
    }

    fn store(&self, worktree: &Worktree) -> Result<bool> {
        let (git_dir, stored) = (Repo::open(worktree.path())?.git_dir()?, self.stored());
        let has_caches = || {
            let others = worktree.git.call("ls-files -z --others --directory");
            anyhow::Ok(others.fields()?.iter().any(|it| worktree.is_cache(it)))
        };
        if worktree.git.operation_in_progress()?.is_some()
            || fs_err::metadata(git_dir.join("index"))?.len() < SMALLEST_STORED_INDEX
                && !has_caches()?
        {
            return Ok(false);
        }
        // An agent may have told git not to look at some files.
        let flags = worktree.git.call("ls-files -z -t -v").fields()?;
        if !flags.iter().all(|entry| entry.starts_with("H ")) {
            return Ok(false);
        }
        let _lock = self.repository.folders.shared_lock("worktrees").take()?;
        move_aside(worktree.path(), &stored.join("files"))?;
        move_aside(&git_dir, &stored.join("git")).map(|()| true)
    }

    /// Keeps a worktree of which git cannot make a patch, and returns what to tell the user.
    pub(super) fn keep_whole(&self, job: &str, why: &anyhow::Error) -> Result<String> {
        let (worktree, why) = (self.worktree()?, describe(why));
        if !worktree.path().exists() {
            return Ok("nothing was applied, since the job's worktree is gone".into());
        }
        let kept = free_name(&worktree.revision.layout.kept_dir().join(job));
        move_aside(worktree.path(), &kept)?;
        let kept = kept.display();
        Ok(format!(
            "nothing was applied, and the job's files are now in {kept}: {why}"
        ))
    }
}

impl Host for JobWorktree {
    fn repository(&self) -> &Repository {
        &self.repository
    }

    fn revision(&self) -> Result<Rc<Revision>> {
        Ok(self.revision.clone())
    }
}

fn revision_file(state: &Path) -> JsonFile<Revision> {
    JsonFile::new(state.join("revision.json"))
}

/// The project's config, for a job.
fn config(place: &JobContext) -> Result<Config> {
    let mut config = place.config.clone();
    config.fence &= platform::has_fence();
    if config.setup.is_none() {
        let folders = package_folders(&place.git()?)?;
        let is_folder = |_: &str| Some(PathKind::Folder);
        config
            .copy
            .extend(folders.flat_map(|folder| Pattern::parse(&folder, &is_folder)));
    }
    Ok(config)
}

/// Where package managers install. Without a `setup`, a check needs copies of these.
fn package_folders(git: &Git) -> Result<impl Iterator<Item = String> + use<>> {
    let ignored = git.call("ls-files -z --others --ignored --exclude-standard --directory");
    let is_packages = |path: &String| {
        let name = path.strip_suffix('/').unwrap_or(path);
        any_names(name, |it| &it.packages)
            || any_names(name, |it| &it.packages_beside_marker)
            || [".yarn", "Pods"].contains(&file_name(name))
    };
    Ok(ignored.fields()?.into_iter().filter(is_packages))
}
