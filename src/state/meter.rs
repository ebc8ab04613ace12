//! What a mission may still spend. Its workers, reviewers, planner and QA all draw on one `limits.spend`.

use anyhow::Result;

use super::Project;
use crate::agent::Allowance;
use crate::model::spend_reason;
use crate::plan::Config;

#[derive(Clone, Copy)]
pub struct Meter<'a> {
    project: &'a Project,
    /// The config's cap as it is now, for a use that does not wait for a launch to take it in.
    config: Option<&'a Config>,
}

impl<'a> Meter<'a> {
    /// With the cap of the latest launch.
    pub fn new(project: &'a Project) -> Self {
        let config = None;
        Self { project, config }
    }

    /// With the cap of `config`, which may have been changed since the launch.
    pub fn with_config(project: &'a Project, config: &'a Config) -> Self {
        let config = Some(config);
        Self { project, config }
    }

    /// It reads what every process has stored, and is cheaper than a whole snapshot.
    pub fn allowance(&self) -> Result<Allowance> {
        let mission = self.project.mission()?;
        let cap = self.config.unwrap_or(&mission.config).limits.spend;
        let is_as_launched = cap == mission.config.limits.spend;
        let ceiling = if is_as_launched {
            mission.spend_ceiling
        } else {
            cap
        };
        let Some(ceiling) = ceiling else {
            return Ok(Allowance::Unlimited);
        };
        let mut usage = self.project.other_usage(&mission)?;
        for task in mission.plan.with_attempts() {
            usage += self.project.facts(&task.slug)?.record.usage;
        }
        Ok(match ceiling - usage.cost_usd.unwrap_or(0.0) {
            ..=0.0 => Allowance::UsedUp(spend_reason(cap)),
            left => Allowance::Dollars(left),
        })
    }
}
