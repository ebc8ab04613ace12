//! What QA may still spend. The tasks and every round of QA draw on the same `limits.spend`.

use anyhow::Result;

use crate::agent::Usage;
use crate::error::Problem;
use crate::plan::Config;
use crate::state::{Project, Snapshot};
use crate::store::JsonFile;

pub struct Purse {
    file: JsonFile<Usage>,
    /// By the whole mission, in dollars.
    spent: f64,
    ceiling: Option<f64>,
}

impl Purse {
    /// `config` is the one of now, whose cap may have been changed since the launch.
    pub fn open(project: &Project, config: &Config) -> Result<Self> {
        let snapshot = Snapshot::read(project)?;
        let mission = &snapshot.mission;
        Ok(Self {
            file: project.files.qa_usage(),
            spent: snapshot.spent(),
            ceiling: match config.limits.spend == mission.config.limits.spend {
                true => mission.spend_ceiling,
                false => config.limits.spend,
            },
        })
    }

    /// Stored at once, so that a round that is ended still counts.
    pub fn pay(&mut self, usage: Usage) -> Result<()> {
        self.spent += usage.cost_usd.unwrap_or(0.0);
        self.file.update(|used| *used += usage)
    }

    /// `None` if there is no cap. An error once it is reached.
    pub fn left(&self) -> Result<Option<f64>, Problem> {
        match self.ceiling.map(|usd| usd - self.spent) {
            Some(..=0.0) => Err(Problem::refused(format!(
                "the spend cap was reached: the mission has cost ${:.2}",
                self.spent
            ))
            .hint("raise `limits.spend` in .swarm/config.yaml, and run the command again")),
            left => Ok(left),
        }
    }
}
