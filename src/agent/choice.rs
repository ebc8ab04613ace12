//! Which agent and models take a job, and for how long.
//!
//! A flag wins over a variable, that over the config, and that over the plugin's options.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Agent, AgentModel, ServerLease};
use crate::error::Problem;
use crate::plan::{Config, Delegate, Tier, parse_duration};
use crate::process::{Env, Launcher};

/// Under Claude Code's ten-minute limit on a shell command.
const TIMEOUT: Duration = Duration::from_secs(570);

/// How the variables start in which the plugin's hook passes its options on.
pub const OPTION_PREFIX: &str = "SWARM_OPTION_";

/// Each tier's name, and its model for those who have that one and name no other.
pub const TIERS: [(Tier, &str, &str); 3] = [
    (Tier::Flash, "flash", "opencode-go/deepseek-v4-flash"),
    (Tier::Code, "code", "opencode-go/kimi-k2.7-code"),
    (Tier::Pro, "pro", "opencode-go/glm-5.2"),
];

/// What the user asked for, this once.
#[derive(Debug, Clone, Default)]
pub struct Preferences {
    pub agent: Option<String>,
    pub tier: Option<Tier>,
    pub model: Option<String>,
    pub variant: Option<String>,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choice {
    pub agent: String,
    pub models: Models,
    pub variant: Option<String>,
    pub timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Models {
    /// In the order to try them. None at all means the agent's own default.
    Named(Vec<String>),
    /// This one if the agent has it, and else its own default.
    IfAvailable(String),
}

impl Models {
    pub fn all(&self) -> &[String] {
        match self {
            Self::Named(models) => models,
            Self::IfAvailable(model) => std::slice::from_ref(model),
        }
    }

    /// `available` is asked only if it matters.
    pub async fn settle(&self, available: impl AsyncFnOnce() -> Vec<String>) -> Vec<String> {
        match self {
            Self::Named(models) => models.clone(),
            Self::IfAvailable(usual) => {
                Vec::from_iter(available().await.into_iter().find(|model| model == usual))
            }
        }
    }

    /// The first to ask, and those that follow it. A warm server lists the models sooner.
    pub async fn candidates(
        &self,
        agent: &Agent,
        Launcher { env, dir, .. }: &Launcher,
        lease: Option<&ServerLease>,
    ) -> (AgentModel, Vec<AgentModel>) {
        // If it cannot list them, the run itself will say what is wrong.
        let available = async || match lease {
            Some(lease) => lease.models(dir).await.unwrap_or_default(),
            None => agent.models(env, dir).ok().flatten().unwrap_or_default(),
        };
        let mut models = self.settle(available).await.into_iter();
        let first = AgentModel::new(agent.clone(), models.next());
        let others = models.map(|model| AgentModel::new(agent.clone(), Some(model)));
        (first, others.collect())
    }
}

impl Choice {
    pub fn new(preferences: &Preferences, config: &Config, env: &Env) -> Result<Self> {
        let settings = settings(config, env)?;
        let usual_agent = settings.agent.as_deref().unwrap_or("opencode");
        let name = preferences.agent.as_deref().unwrap_or(usual_agent);
        // The variable and the tiers' usual models are in the form of that list.
        let lists_models = Agent::named(name, &config.agents)?.lists_models();
        // A model is named for one agent, so no other is given it.
        let is_usual = name == usual_agent;
        let exported = env.get("OPENCODE_WORKER_MODEL").filter(|_| lists_models);
        let default = exported.or(settings.default_model.as_deref().filter(|_| is_usual));
        let one = preferences.model.as_deref();
        let tier = preferences
            .tier
            .or(settings.default_tier)
            .unwrap_or(Tier::Flash);
        let usual = TIERS.iter().find(|(other, ..)| *other == tier);
        let models = match (
            one.or(default.filter(|_| preferences.tier.is_none())),
            settings.tiers.models(tier),
            usual.filter(|_| lists_models),
        ) {
            (Some(model), ..) => Models::Named(vec![model.into()]),
            (_, listed @ [_, ..], _) if is_usual => Models::Named(listed.into()),
            (.., Some(&(_, _, model))) => Models::IfAvailable(model.into()),
            _ => Models::Named(Vec::new()),
        };
        let exported = variable(env, "OPENCODE_WORKER_TIMEOUT", parse_duration)?;
        let timeout = preferences.timeout.or(exported).or(settings.timeout);
        if timeout == Some(Duration::ZERO) {
            let problem = Problem::invalid("a timeout of 0 leaves the job no time");
            return Err(problem.hint("give a limit, such as --timeout 30m").into());
        }
        Ok(Self {
            agent: name.into(),
            models,
            variant: preferences.variant.clone(),
            timeout: timeout.unwrap_or(TIMEOUT),
        })
    }

    /// For the gate's reviewer.
    pub fn of_reviewer(
        agent: &str,
        model: Option<&String>,
        config: &Config,
        env: &Env,
    ) -> Result<Self> {
        let preferences = Preferences {
            agent: Some(agent.into()),
            model: model.cloned(),
            tier: Some(Tier::Pro),
            ..Preferences::default()
        };
        Self::new(&preferences, config, env)
    }

    pub fn agent(&self, config: &Config) -> Result<Agent, Problem> {
        Agent::named(&self.agent, &config.agents)
    }
}

/// The config's `delegate`, with the plugin's options wherever that says nothing.
pub fn settings(config: &Config, env: &Env) -> Result<Delegate> {
    let name = |option: &str| format!("{OPTION_PREFIX}{option}");
    let mut settings = config.delegate.clone();
    let tiers = &mut settings.tiers;
    for (models, option) in [
        (&mut tiers.flash, "TIER_FLASH"),
        (&mut tiers.code, "TIER_CODE"),
        (&mut tiers.pro, "TIER_PRO"),
    ] {
        if let Some(listed) = env.get(&name(option)).filter(|_| models.is_empty()) {
            let listed = listed.split([',', ' ']).filter(|model| !model.is_empty());
            *models = listed.map(Into::into).collect();
        }
    }
    let model = env.get(&name("DEFAULT_MODEL")).map(Into::into);
    let tier = variable(env, &name("DEFAULT_TIER"), str::parse)?;
    let timeout = variable(env, &name("TIMEOUT"), parse_duration)?;
    Ok(Delegate {
        default_model: settings.default_model.or(model),
        default_tier: settings.default_tier.or(tier),
        timeout: settings.timeout.or(timeout),
        ..settings
    })
}

fn variable<T>(env: &Env, name: &str, parse: fn(&str) -> Result<T, Problem>) -> Result<Option<T>> {
    let value = env.get(name).map(parse).transpose();
    value.with_context(|| match name.strip_prefix(OPTION_PREFIX) {
        Some(option) => format!("the plugin's option {}", option.to_lowercase()),
        None => name.into(),
    })
}
