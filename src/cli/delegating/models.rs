use anyhow::Result;
use serde_json::{Map, Value, json};

use super::Context;
use crate::delegate::{Choice, TIERS, Wishes};
use crate::process::block_on;
use crate::text;
use crate::view::style::{BOLD, DIM, paint};
use crate::view::{say, tell};

/// List the models that jobs can use, and which tier uses which
#[derive(clap::Args)]
pub struct Args {
    /// Another agent than the one that takes jobs
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

/// What an agent has, and what each tier makes of that.
pub struct Survey {
    agent: String,
    /// `None` if the agent cannot list them.
    pub available: Option<Vec<String>>,
    /// The models of each tier, and then of a job that names none.
    uses: Vec<(&'static str, Vec<String>)>,
}

impl Survey {
    pub fn take(context: &Context, agent: Option<&String>) -> Result<Self> {
        let place = context.workplace()?;
        let choose = |tier| {
            let wishes = Wishes {
                agent: agent.cloned(),
                tier,
                ..Wishes::default()
            };
            Choice::new(&wishes, &place.config, &place.env)
        };
        let agent = choose(None)?.agent(&place.config)?;
        agent.locate(&place.env, &place.dir)?;
        let available = agent.models(&place.env, &place.dir)?;
        let tiers = TIERS.map(|(tier, name, _)| (name, Some(tier)));
        let mut uses = Vec::new();
        for (name, tier) in tiers.into_iter().chain([("default", None)]) {
            let models = choose(tier)?.models;
            let listed = async || available.clone().unwrap_or_default();
            uses.push((name, block_on(async { Ok(models.settle(listed).await) })?));
        }
        Ok(Self {
            agent: agent.name().into(),
            available,
            uses,
        })
    }

    pub fn show_tiers(&self) {
        for (name, models) in &self.uses {
            let label = |model: &String| match &self.available {
                Some(available) if !available.contains(model) => format!("{model} (not available)"),
                _ => model.clone(),
            };
            let models = match models.as_slice() {
                [] => format!("{}'s own default model", self.agent),
                models => Vec::from_iter(models.iter().map(label)).join(", then "),
            };
            say(format!(
                "{} {}",
                paint(BOLD, format!("{name:8}")),
                text::plain(&models)
            ));
        }
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let survey = Survey::take(context, args.agent.as_ref())?;
    let Survey { agent, uses, .. } = &survey;
    if args.json {
        let tiers = uses
            .iter()
            .map(|(name, models)| ((*name).into(), json!(models)));
        let tiers: Map<String, Value> = tiers.collect();
        let all = json!({ "agent": agent, "tiers": tiers, "models": survey.available });
        say(format!("{all:#}"));
        return Ok(());
    }
    survey.show_tiers();
    match survey.available.as_deref() {
        None => tell(format!("\n{agent} cannot list its models.")),
        Some([]) => tell(format!(
            "\n{agent} has no model. Add a provider: opencode auth login"
        )),
        Some(available) => {
            say("");
            for model in available {
                let users = uses.iter().filter(|(_, models)| models.contains(model));
                let users = match text::list(users.map(|(name, _)| name), 4) {
                    none if none.is_empty() => none,
                    users => paint(DIM, format!("  ({users})")),
                };
                say(text::plain(model) + &users);
            }
        }
    }
    Ok(())
}
