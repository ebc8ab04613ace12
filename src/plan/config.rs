//! The checked settings of a project.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agents::{BUILT_IN_AGENTS, OwnAgent};
use super::keys::TIER_NAMES;
use super::pattern::Pattern;
use super::runner::Runner;
use super::source::{quoted, suggest};
use crate::error::Problem;
use crate::process::fence::Host;

/// `docs/configuration.md` says what each key does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub check: Option<String>,
    pub merge_check: Option<String>,
    pub setup: Option<String>,
    pub teardown: Option<String>,
    pub serve: Option<String>,
    /// Templates; [`Config::env_for`] fills them in.
    pub env: BTreeMap<String, String>,
    /// Names of variables, besides those in the plan.
    pub secrets: Vec<String>,
    pub copy: Vec<Pattern>,
    pub protect: Vec<Pattern>,
    pub shared: Vec<Shared>,
    /// Test files, where the usual names miss them.
    pub tests: Vec<Pattern>,
    pub agent: String,
    pub model: Option<String>,
    pub fallback: Vec<String>,
    pub agents: BTreeMap<String, OwnAgent>,
    pub fence: bool,
    /// As written: `~` is not expanded.
    pub writable: Vec<String>,
    pub readable: Vec<String>,
    pub network: NetworkSetting,
    pub notify: Option<String>,
    pub reviewer: Reviewer,
    pub rescue: bool,
    pub escalate: Option<Worker>,
    pub qa: bool,
    pub runner: Option<Runner>,
    pub delegate: Delegate,
    pub limits: Limits,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkSetting {
    Open,
    /// Besides loopback and the package registries.
    Hosts(Vec<Host>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shared {
    pub path: Pattern,
    pub regenerate: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reviewer {
    Off,
    #[serde(untagged)]
    Named {
        agent: String,
        model: Option<String>,
    },
    /// The agent that did the task, unless that is a `command`.
    #[serde(untagged)]
    SameAgent,
}

impl Reviewer {
    pub fn named_agent(&self) -> Option<&String> {
        match self {
            Self::Named { agent, .. } => Some(agent),
            Self::Off | Self::SameAgent => None,
        }
    }
}

/// Who works on a task. What it leaves open stays as the task has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub agent: Option<String>,
    pub model: Option<String>,
}

/// Only what the user set, since flags, variables and the plugin's options also have a say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delegate {
    pub agent: Option<String>,
    pub tiers: Tiers,
    pub default_tier: Option<Tier>,
    pub default_model: Option<String>,
    pub timeout: Option<Duration>,
    pub digest_warn_chars: Option<usize>,
}

/// The models of each tier, in the order to try them. Empty where the user named none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tiers {
    pub flash: Vec<String>,
    pub code: Vec<String>,
    pub pro: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Flash,
    Code,
    Pro,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub parallel: usize,
    pub turns: u32,
    pub stuck_turns: u32,
    /// Rounds of fixes. QA runs before each, and once after the last.
    pub qa_rounds: u32,
    pub idle: Duration,
    pub task_time: Duration,
    /// `None` is 20 minutes, or more if the measured check needs it.
    pub check_time: Option<Duration>,
    /// Checks at once.
    pub checks: Option<usize>,
    /// US dollars.
    pub spend: Option<f64>,
    /// The percentage of a subscription's longest window that is left for the user.
    pub reserve: Option<f64>,
    pub until: Option<jiff::civil::Time>,
    /// Bytes. Work pauses below it.
    pub free_disk: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            check: None,
            merge_check: None,
            setup: None,
            teardown: None,
            serve: None,
            env: BTreeMap::new(),
            secrets: Vec::new(),
            copy: Vec::new(),
            protect: Vec::new(),
            shared: Vec::new(),
            tests: Vec::new(),
            agent: "claude".to_owned(),
            model: None,
            fallback: Vec::new(),
            agents: BTreeMap::new(),
            fence: true,
            writable: Vec::new(),
            readable: Vec::new(),
            network: NetworkSetting::Hosts(Vec::new()),
            notify: None,
            reviewer: Reviewer::SameAgent,
            rescue: false,
            escalate: None,
            qa: false,
            runner: None,
            delegate: Delegate::default(),
            limits: Limits::default(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            parallel: 8,
            turns: 30,
            stuck_turns: 3,
            qa_rounds: 3,
            idle: Duration::from_mins(15),
            task_time: Duration::from_hours(3),
            check_time: None,
            checks: None,
            spend: None,
            reserve: None,
            until: None,
            free_disk: 500_000_000,
        }
    }
}

impl Config {
    /// The checks that the base and every merge have to pass.
    pub fn general_checks(&self) -> Vec<&str> {
        distinct_checks([&self.check, &self.merge_check])
    }

    /// The agent under `escalate`, if it names one and can be called upon.
    pub fn escalation_agent(&self) -> Option<&String> {
        self.escalate
            .as_ref()
            .filter(|_| self.rescue)?
            .agent
            .as_ref()
    }

    pub fn is_shared(&self, path: &str) -> bool {
        self.shared.iter().any(|shared| shared.path.matches(path))
    }

    /// The command that settles a conflict in this file.
    pub fn regenerator(&self, path: &str) -> Option<&str> {
        let mut matching = self
            .shared
            .iter()
            .filter(|shared| shared.path.matches(path));
        matching.find_map(|shared| shared.regenerate.as_deref())
    }

    /// The variables of one worktree. `id` is unique to it, and fit for the name of a database.
    pub fn env_for(&self, task: &str, port: u16, id: &str) -> Vec<(String, String)> {
        let variable = |(name, template): (&String, &String)| {
            // Parsing has tried every template.
            let value = fill(template, task, port, id).unwrap_or_else(|_| template.clone());
            (name.clone(), value)
        };
        self.env.iter().map(variable).collect()
    }

    /// The model goes with the earlier agent, since another would not know it.
    pub fn choose_agent(&mut self, name: String) {
        if name != self.agent {
            (self.agent, self.model) = (name, None);
        }
    }

    /// The name, if it is a built-in agent's or stands under `agents`.
    pub fn known_agent(&self, name: &str) -> Result<String, Problem> {
        let known = || {
            BUILT_IN_AGENTS
                .into_iter()
                .chain(self.agents.keys().map(String::as_str))
        };
        if known().any(|known| known == name) {
            return Ok(name.to_owned());
        }
        let hint = match OwnAgent::common_setting(name) {
            Some(setting) => format!("Add `{setting}` to .swarm/config.yaml."),
            None => format!(
                "{} Your own go under `agents:` in .swarm/config.yaml.",
                suggest(name, known())
            ),
        };
        Err(Problem::invalid(format!("there is no agent {}", quoted(name))).hint(hint))
    }
}

/// The checks that are set, each once and in their order.
pub fn distinct_checks<'a>(checks: impl IntoIterator<Item = &'a Option<String>>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    let commands = checks.into_iter().filter_map(Option::as_deref);
    commands.filter(|command| seen.insert(*command)).collect()
}

/// Fills in a value of `env`. This is not tera, to which the `{#` and `{%` of a password are syntax.
pub(super) fn fill(template: &str, task: &str, port: u16, id: &str) -> Result<String, Problem> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, inside)) = rest.split_once("{{") {
        let unknown = || {
            Problem::invalid(format!("{} holds an unknown placeholder", quoted(template))).hint(
                "Use {{ task }}, {{ id }}, {{ port }}, or {{ port + 1 }} up to {{ port + 9 }}.",
            )
        };
        let (name, after) = inside.split_once("}}").ok_or_else(unknown)?;
        filled += before;
        match name.replace(' ', "").as_bytes() {
            b"task" => filled += task,
            b"id" => filled += id,
            b"port" => filled += &port.to_string(),
            [b'p', b'o', b'r', b't', b'+', digit @ b'0'..=b'9'] => {
                filled += &port.saturating_add(u16::from(digit - b'0')).to_string();
            }
            _ => return Err(unknown()),
        }
        rest = after;
    }
    Ok(filled + rest)
}

impl Tiers {
    pub fn models(&self, tier: Tier) -> &[String] {
        match tier {
            Tier::Flash => &self.flash,
            Tier::Code => &self.code,
            Tier::Pro => &self.pro,
        }
    }
}

impl FromStr for Tier {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match text.to_lowercase().as_str() {
            "flash" => Ok(Tier::Flash),
            "code" => Ok(Tier::Code),
            "pro" => Ok(Tier::Pro),
            _ => Err(
                Problem::invalid(format!("there is no tier {}", quoted(text)))
                    .hint(suggest(text, TIER_NAMES.iter().copied())),
            ),
        }
    }
}
