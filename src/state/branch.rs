//! The gate's view of a task's branch, as the mission sees it.

use anyhow::{Context, Result};

use super::{Project, Snapshot};
use crate::gate::{OthersWork, TaskBranch};
use crate::plan::Slug;

impl Snapshot {
    pub fn others_work(&self, slug: &Slug) -> OthersWork {
        let others = self.tasks.iter().filter(|it| it.slug != slug.task());
        let landed = self.ledger.landed_as.get(slug);
        OthersWork {
            passed: others.flat_map(|it| it.record.passed.clone()).collect(),
            own_landed: landed.map(|step| (step.commit.clone(), step.made.clone())),
        }
    }

    pub fn branch<'a>(&'a self, project: &'a Project, slug: &Slug) -> Result<TaskBranch<'a>> {
        let planned = self.worker(slug);
        let (task, status) = planned.context("the task is no longer in the plan")?;
        Ok(TaskBranch {
            repository: project,
            revision: &self.mission,
            record: &status.record,
            others: self.others_work(slug),
            task,
        })
    }
}
