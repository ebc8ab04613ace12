//! A throwaway worktree in which one commit is run.

use std::rc::Rc;

use anyhow::Result;

use crate::cleanup::remove_scratch;
use crate::error::Problem;
use crate::git::Oid;
use crate::spec::{base_tree, load_config};
use crate::state::{Mission, Project};
use crate::store::Lock;
use crate::workspace::{Site, Workspace};

pub struct Preview<'a> {
    pub workspace: Workspace<'a>,
    _lock: Lock,
}

impl<'a> Preview<'a> {
    /// With the config as it is now, since `serve` is often added after the launch.
    /// `command` is what the user calls the one that may be running already.
    pub fn open(project: &'a Project, site: &'a Site, command: &str) -> Result<Self> {
        let mut workspace = Workspace::new(project, site)?;
        let file = project.files.task_lock(workspace.name);
        let Some(lock) = file.try_take()? else {
            let problem = Problem::refused(format!("`{command}` is running already"));
            return Err(match file.holder()? {
                Some(pid) => problem.hint(format!("let it end, or end it: kill {pid}")),
                None => problem.hint(command),
            }
            .into());
        };
        let tree = base_tree(project, project.repo.tip(&workspace.mission.base)?);
        workspace.mission = Rc::new(Mission {
            config: load_config(project.checkout()?, &project.env, &tree)?,
            ..Mission::clone(&workspace.mission)
        });
        Ok(Self {
            workspace,
            _lock: lock,
        })
    }

    /// Checks out `commit` afresh, and runs `setup`.
    pub async fn prepare(&self, commit: &Oid) -> Result<()> {
        let workspace = &self.workspace;
        self.clear().await?;
        workspace.create(None, commit)?;
        match workspace.set_up(workspace.copies()?).await? {
            None => Ok(()),
            Some(ran) => Err(Problem::refused(format!("setup: {}", ran.failure()))
                .hint("correct `setup` in .swarm/config.yaml")
                .into()),
        }
    }

    /// Ends all that runs here and removes the worktree, even one that a killed run left.
    pub async fn clear(&self) -> Result<()> {
        let workspace = &self.workspace;
        remove_scratch(workspace).await?;
        // It stays if anything else is in it.
        let _ = std::fs::remove_dir(&workspace.mission.worktrees);
        Ok(())
    }
}
