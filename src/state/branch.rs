//! The gate's view of a task's branch, as the mission sees it.

use anyhow::{Context, Result};

use super::{Ledger, Project, Snapshot};
use crate::gate::{OthersWork, TaskBranch};
use crate::plan::Slug;

impl Project {
    pub fn others_work(&self, ledger: &Ledger, slug: &Slug) -> Result<OthersWork> {
        let (mission, own, mut passed) = (self.mission()?, slug.task(), Vec::new());
        for other in mission.plan.tasks.iter().filter(|it| it.slug != own) {
            passed.extend(self.facts(&other.slug)?.record.passed);
        }
        let landed = ledger.landed_as.get(slug);
        let own_landed = landed.map(|step| (step.commit.clone(), step.made.clone()));
        Ok(OthersWork { passed, own_landed })
    }
}

impl Snapshot {
    pub fn branch<'a>(&'a self, project: &'a Project, slug: &Slug) -> Result<TaskBranch<'a>> {
        let planned = self.worker(slug);
        let (task, status) = planned.context("the task is no longer in the plan")?;
        Ok(TaskBranch {
            repository: project,
            revision: &self.mission,
            record: &status.record,
            others: project.others_work(&self.ledger, slug)?,
            task,
        })
    }
}
