//! What a mission has found out about its providers: who answers, and who does not.
//!
//! A model is known by its name in the plan or the config, which is empty for an agent's default.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Mission, Project, Quotas};
use crate::agent::{Answered, LastAnswer, Obstacle};
use crate::model::{RateLimit, Record};
use crate::plan::Task;

/// The logins and models that have worked in this mission: for a worker, a reviewer or a launch.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Logins {
    /// By agent, of the login that was tested last.
    digests: BTreeMap<String, String>,
    pub answered: Answered,
}

impl Logins {
    pub fn has_worked(&self, agent: &str, digest: &str, model: &str) -> bool {
        self.digests.get(agent).is_some_and(|it| it == digest)
            && (self.answered.get(agent)).is_some_and(|models| models.contains_key(model))
    }
}

impl Project {
    /// If the login has changed, the answers to the earlier one no longer count.
    pub fn note_login(&self, agent: &str, digest: &str) -> Result<()> {
        let _lock = self.files.quota_lock().take()?;
        self.files.logins().update(|logins| {
            let earlier = logins.digests.insert(agent.into(), digest.into());
            if earlier.is_some_and(|earlier| earlier != digest) {
                logins.answered.remove(agent);
            }
        })
    }

    pub fn note_answer(&self, agent: String, model: String, answer: LastAnswer) -> Result<()> {
        let _lock = self.files.quota_lock().take()?;
        self.files.logins().update(|logins| {
            let models = logins.answered.entry(agent).or_default();
            let latest = models.entry(model).or_insert(answer);
            latest.at = latest.at.max(answer.at);
            latest.is_of_probe &= answer.is_of_probe;
        })
    }
}

#[derive(Debug, Default)]
pub struct Providers {
    /// By agent, each with the model that met it.
    limits: BTreeMap<String, Vec<(String, RateLimit)>>,
}

impl Providers {
    pub(super) fn of<'a>(
        mission: &Mission,
        workers: impl Iterator<Item = (&'a Task, &'a Record)>,
    ) -> Self {
        let mut limits = BTreeMap::<String, Vec<_>>::new();
        for (task, record) in workers {
            // A new launch may come with a new account, so it tries again.
            if mission.rounds.get(&task.slug) != Some(&record.round) {
                continue;
            }
            for (agent, limit) in &record.rate_limits {
                let met = (mission.model_name(task, agent).into(), limit.clone());
                limits.entry(agent.clone()).or_default().push(met);
            }
        }
        Self { limits }
    }

    /// Adds the limits that swarm sets itself, from the windows that this launch has heard of.
    pub(super) fn add_quotas<'a>(
        &mut self,
        mission: &Mission,
        tasks: impl Iterator<Item = &'a Task> + Clone,
        quotas: &Quotas,
        now: Timestamp,
    ) {
        for (agent, reported) in quotas.iter().filter(|(_, it)| it.is_current(mission)) {
            let tasks = tasks.clone();
            let models = BTreeSet::from_iter(tasks.map(|task| mission.model_name(task, agent)));
            let met = |model: &str| Some((model.into(), reported.limit(mission, model, now)?));
            let limits = self.limits.entry(agent.clone()).or_default();
            limits.extend(models.into_iter().filter_map(met));
        }
    }

    /// Those that hold for `model`, past ones too.
    pub(super) fn limits<'a>(
        &'a self,
        agent: &str,
        model: &'a str,
    ) -> impl Iterator<Item = &'a RateLimit> + use<'a> {
        let limits = self.limits.get(agent).into_iter().flatten();
        limits
            .filter(move |met| holds_for(met, model))
            .map(|(_, limit)| limit)
    }

    pub(super) fn is_down(&self, agent: &str, model: &str, answered: &Answered) -> bool {
        let mut limits = self.limits.get(agent).into_iter().flatten();
        limits.any(|met @ (_, limit)| {
            let answers = answered.get(agent).into_iter().flatten();
            let answers = answers.filter(|(other, _)| holds_for(met, other));
            limit.obstacle == Obstacle::Outage
                && holds_for(met, model)
                && limit.failed_at > answers.map(|(_, answer)| answer.at).max()
        })
    }
}

/// An alias or a default may not show its family, so a limit also holds for the name that met it.
fn holds_for((met_by, limit): &(String, RateLimit), model: &str) -> bool {
    met_by == model || limit.only.as_ref().is_none_or(|only| only.holds(model))
}
