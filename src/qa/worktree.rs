//! A throwaway worktree in which one commit is run.

use std::rc::Rc;

use anyhow::Result;

use crate::cleanup::remove_scratch;
use crate::error::Problem;
use crate::git::Oid;
use crate::model::Revision;
use crate::site::calls::Caller;
use crate::site::{Needs, Reach};
use crate::spec::{base_tree, load_config};
use crate::state::Project;
use crate::store::Lock;
use crate::worktree::{Resources, Worktree, remove_place_if_unused};

pub struct AppWorktree<'a> {
    pub project: &'a Project,
    pub worktree: Worktree<'a>,
    /// Whether a person waits, who can mend what is missing.
    pub(super) is_attended: bool,
    _lock: Lock,
}

impl<'a> AppWorktree<'a> {
    /// The worktree uses the config as it is now, since `serve` is often added after the launch.
    /// `command` is named in the error if it is running already.
    pub fn open(project: &'a Project, resources: &'a Resources, command: &str) -> Result<Self> {
        let mut place = Self::take(project, resources, command)?;
        let revision = &place.worktree.revision;
        let tree = base_tree(project, project.repo.base(&revision.base)?);
        place.worktree.revision = Rc::new(Revision {
            config: load_config(project.checkout()?, &project.env, &tree)?,
            ..Revision::clone(revision)
        });
        place.is_attended = true;
        Ok(place)
    }

    /// For the swarm's own rounds of QA, which keep to the config as it was launched.
    pub fn unattended(project: &'a Project, resources: &'a Resources) -> Result<Self> {
        Self::take(project, resources, "swarm test")
    }

    fn take(project: &'a Project, resources: &'a Resources, command: &str) -> Result<Self> {
        let worktree = Worktree::new(project, resources)?;
        let file = project.files.task_lock(worktree.name);
        let Some(lock) = file.try_take()? else {
            let problem = Problem::refused(format!("`{command}` is running already"));
            return Err(match file.holder()? {
                Some(pid) => problem.hint(format!("let it end, or end it: kill {pid}")),
                None => problem.hint(command),
            }
            .into());
        };
        Ok(Self {
            project,
            worktree,
            is_attended: false,
            _lock: lock,
        })
    }

    /// Checks out `commit` afresh, and runs `setup`.
    pub async fn prepare(&self, commit: &Oid) -> Result<()> {
        prepare(&self.worktree, commit).await
    }

    pub(super) fn caller(&self) -> Caller<'_> {
        let (revision, name) = (&self.worktree.revision, self.worktree.name);
        let reach = Reach::new(self.project, revision.clone(), name).for_one_command();
        Caller::new(reach, Needs::of_qa(revision))
    }

    /// Ends all that runs here and removes the worktree or its site, even one that a killed run left.
    pub async fn clear(&self) -> Result<()> {
        let worktree = &self.worktree;
        self.caller().remove(worktree).await?;
        remove_scratch(worktree).await?;
        remove_place_if_unused(&worktree.revision.layout.worktrees);
        Ok(())
    }
}

pub(super) async fn prepare(worktree: &Worktree<'_>, commit: &Oid) -> Result<()> {
    remove_scratch(worktree).await?;
    worktree.create(None, commit)?;
    match worktree.set_up(worktree.copies()?).await? {
        None => Ok(()),
        Some(ran) => Err(Problem::refused(format!("setup: {}", ran.failure()))
            .hint("correct `setup` in .swarm/config.yaml")
            .into()),
    }
}
