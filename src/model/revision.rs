//! The plan and the config as a launch froze them. Gates and the queue trust this copy alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Layout;
use crate::fence::Policy;
use crate::git::Oid;
use crate::plan::{Config, Plan, Task};
use crate::process::Env;

const USUAL_CHECK_TIME: Duration = Duration::from_mins(20);

/// It holds none of the run's limits, so a new one renews no deadline, cap or stopped task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// Counts the launches and changes of plan, from 1.
    pub launch: u32,
    pub plan: Plan,
    pub config: Config,
    pub base: String,
    /// The copied files in which to look for secrets, relative to the checkout.
    #[serde(default)]
    pub copied: Vec<PathBuf>,
    /// The checkout's other files with secrets, which the fence hides.
    #[serde(default)]
    pub private: Vec<PathBuf>,
    /// The entries of the user's stash. Without a fence, a worker's git can drop one.
    #[serde(default)]
    pub stash: Vec<Oid>,
    #[serde(flatten)]
    pub layout: Layout,
}

impl Revision {
    /// The agents that may work on `task`, its own first.
    pub fn agents_for<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a str> {
        let own = task.agent.as_ref().unwrap_or(&self.config.agent);
        [own]
            .into_iter()
            .chain(&self.config.fallback)
            .map(String::as_str)
    }

    /// All that may work on a task, review one or run QA. Without a plan, that is the config's own.
    pub fn agents_in_use(&self) -> BTreeSet<&str> {
        let config = &self.config;
        let workers = (self.plan.with_attempts()).flat_map(|task| self.agents_for(task));
        let general = (self.plan.tasks.is_empty() || config.qa).then_some(&config.agent);
        let others = [
            general,
            config.escalation_agent(),
            config.reviewer.named_agent(),
        ];
        (workers.chain(others.into_iter().flatten().map(String::as_str))).collect()
    }

    /// A model is named for one agent, so no other is given it.
    pub fn model_for<'a>(&'a self, task: &'a Task, agent: &str) -> Option<&'a String> {
        let own = self.agents_for(task).next() == Some(agent);
        let general = self
            .config
            .model
            .as_ref()
            .filter(|_| self.config.agent == agent);
        task.model.as_ref().filter(|_| own).or(general)
    }

    /// [`Self::model_for`], which is empty for the agent's own default.
    pub fn model_name<'a>(&'a self, task: &'a Task, agent: &str) -> &'a str {
        self.model_for(task, agent).map_or("", String::as_str)
    }

    /// Such as "claude (opus)".
    pub fn describe_worker(&self, task: &Task, agent: &str) -> String {
        match self.model_for(task, agent) {
            Some(model) => format!("{agent} ({model})"),
            None => agent.into(),
        }
    }

    /// The limit on one check command, given how long the check took on the base.
    pub fn check_time(&self, measured: Duration) -> Duration {
        let generous = USUAL_CHECK_TIME.max(measured.saturating_mul(3));
        self.config.limits.check_time.unwrap_or(generous)
    }

    /// The variables that the plan or the config names under `secrets`.
    pub fn declared_secrets(&self) -> Vec<String> {
        [&self.plan.secrets[..], &self.config.secrets].concat()
    }

    pub fn policy<'a>(&'a self, users_env: &'a Env) -> Policy<'a> {
        Policy {
            config: &self.config,
            checkout: &self.layout.checkout,
            users_env,
            declared: self.declared_secrets(),
            private: self.private.clone(),
        }
    }

    /// Every check command: the project's, and those of all tasks.
    pub fn all_checks(&self) -> impl Iterator<Item = &str> {
        let general = [&self.config.check, &self.config.merge_check].into_iter();
        let commands = general.chain(self.plan.tasks.iter().map(|task| &task.check));
        commands.filter_map(Option::as_deref)
    }

    /// Whether any check speaks for the work of `task`.
    pub fn verifies(&self, task: &Task) -> bool {
        let config = &self.config;
        config.check.is_some() || config.merge_check.is_some() || task.check.is_some()
    }
}

/// What a task's worker reads, as rendered at launch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub spec: String,
    pub prompt: String,
    /// `AGENT.md`.
    pub context: String,
    /// The digest of the user's own edits in `spec`. Not in every stored brief.
    #[serde(default)]
    pub edits: Option<String>,
    /// `spec` without the user's edits, if it has any.
    #[serde(default)]
    pub unedited: Option<String>,
}

impl Brief {
    /// The lines that the user has added to the spec.
    pub fn added_lines(&self) -> String {
        let unedited = BTreeSet::from_iter(self.unedited.as_ref().unwrap_or(&self.spec).lines());
        let added = self.spec.lines().filter(|line| !unedited.contains(line));
        Vec::from_iter(added).join("\n")
    }
}

/// What `setup` and the checks did on the untouched base.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BaseRun {
    /// The launch that it was for.
    pub launch: Option<u32>,
    pub took: Duration,
    /// The paths that they left behind. A folder ends in `/`.
    pub byproducts: BTreeSet<String>,
    /// The digest of what each tracked file among those then held.
    pub contents: BTreeMap<String, String>,
}

/// Why work stops at the spend cap.
pub fn spend_reason(cap: Option<f64>) -> String {
    let cap = cap.unwrap_or_default();
    format!("the spend cap of ${cap} was reached (limits.spend)")
}
