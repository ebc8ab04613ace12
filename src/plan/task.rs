//! A checked plan: its tasks and their scopes.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::config::{Config, Shared, Worker};
use super::pattern::Pattern;
use super::slug::Slug;
use super::source::{quoted, suggest};
use crate::error::Problem;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub mission: String,
    pub base: Option<String>,
    /// Each after those that it needs, and otherwise in the order of the file.
    pub tasks: Vec<Task>,
    /// Open questions, for the user to see before launch.
    #[serde(default)]
    pub questions: Vec<String>,
    /// Names of the environment variables that the work needs.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// For this mission, besides those in the config.
    #[serde(default)]
    pub shared: Vec<Shared>,
    /// What every agent of this mission reads after AGENT.md.
    #[serde(default)]
    pub notes: String,
    #[serde(default)]
    pub requirements: Vec<Requirement>,
}

/// One thing that the mission asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub text: String,
    /// Slugs, which are not checked: taking a task out must not make the plan invalid.
    pub tasks: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub slug: Slug,
    pub goal: String,
    pub scope: Scope,
    pub acceptance: Vec<String>,
    pub check: Option<String>,
    /// Direct needs. A task that fixes the base is among them for every other task.
    pub needs: Vec<Slug>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub fixes_base: bool,
    /// False for a refactoring, whose proof is the old tests.
    #[serde(default = "by_default")]
    pub new_tests: bool,
    /// Its competing attempts, each as a task with a slug of its own. Empty, or at least two.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Task>,
}

fn by_default() -> bool {
    true
}

impl Task {
    /// What the worker and the reviewer answer for. A task that lists none has its goal.
    pub fn criteria(&self) -> &[String] {
        match self.acceptance.as_slice() {
            [] => std::slice::from_ref(&self.goal),
            listed => listed,
        }
    }

    /// The same task for another worker. A model stays only with the agent that it was named for.
    pub fn for_worker(&self, worker: &Worker, config: &Config) -> Task {
        let own = self.agent.as_ref().unwrap_or(&config.agent);
        let is_same_agent = worker.agent.as_ref().is_none_or(|agent| agent == own);
        Task {
            agent: worker.agent.clone().or(self.agent.clone()),
            model: (worker.model.clone()).or(self.model.clone().filter(|_| is_same_agent)),
            ..self.clone()
        }
    }

    /// The task, and after it its competing attempts.
    pub fn with_attempts(&self) -> impl Iterator<Item = &Task> + Clone {
        std::iter::once(self).chain(&self.attempts)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub create: Vec<Pattern>,
    pub modify: Vec<Pattern>,
    pub read: Vec<Pattern>,
    pub never: Vec<Pattern>,
}

impl Scope {
    pub fn writable(&self) -> impl Iterator<Item = &Pattern> {
        self.create.iter().chain(&self.modify)
    }

    pub fn forbids(&self, path: &str) -> bool {
        self.never.iter().any(|pattern| pattern.matches(path))
    }

    pub fn allows(&self, path: &str) -> bool {
        self.writable().any(|pattern| pattern.matches(path)) && !self.forbids(path)
    }
}

impl Plan {
    /// What to call the mission: the heading that a PRD opens with, or else all of it.
    pub fn title(&self) -> &str {
        let first_line = self.mission.lines().next().unwrap_or_default();
        first_line.strip_prefix("# ").unwrap_or(&self.mission)
    }

    /// For a column of slugs.
    pub fn longest_slug(&self) -> usize {
        let lengths = self.with_attempts().map(|task| task.slug.as_str().len());
        lengths.max().unwrap_or(0)
    }

    /// All that may have a worker: each task, and after it its competing attempts.
    pub fn with_attempts(&self) -> impl Iterator<Item = &Task> + Clone {
        self.tasks.iter().flat_map(Task::with_attempts)
    }

    /// A task, or a competing attempt.
    pub fn task(&self, slug: &Slug) -> Option<&Task> {
        self.with_attempts().find(|task| task.slug == *slug)
    }

    /// The task or the competing attempt that the user named.
    pub fn find(&self, name: &str) -> Result<&Task, Problem> {
        let found = self.with_attempts().find(|task| task.slug.as_str() == name);
        found.ok_or_else(|| no_such_task(name, self.with_attempts().map(|task| &task.slug)))
    }

    /// All that a task needs, directly or not.
    pub fn all_needs(&self, slug: &Slug) -> BTreeSet<Slug> {
        let direct: HashMap<_, _> =
            (self.with_attempts().map(|it| (&it.slug, &it.needs))).collect();
        let (mut found, mut pending) = (BTreeSet::new(), vec![slug]);
        while let Some(next) = pending.pop() {
            let needs = direct.get(next).copied().into_iter().flatten();
            pending.extend(needs.filter(|need| found.insert(*need)));
        }
        found.into_iter().cloned().collect()
    }
}

pub(super) fn no_such_task<'a>(name: &str, slugs: impl Iterator<Item = &'a Slug>) -> Problem {
    Problem::invalid(format!("the plan has no task {}", quoted(name)))
        .hint(suggest(name, slugs.map(Slug::as_str)))
}
