//! Asks a read-only agent in the user's checkout, until its answer is valid.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::Reporter;
use crate::agent::{
    Agent, AgentModel, Asker, Event, Patience, QuotaRules, Refused, RunRequest, Session,
};
use crate::detect::Detected;
use crate::error::Problem;
use crate::fence::Policy;
use crate::plan::{BUILT_IN_AGENTS, COMMON_ACP_AGENTS, Config, proposal_schema};
use crate::process::Launcher;
use crate::prompt::Templates;
use crate::spec::project_notes;
use crate::state::Project;
use crate::store::make_private_dir;
use crate::text;
use crate::worktree::environment::agent_env;

const ATTEMPTS: u32 = 4;
const TIME_LIMIT: Duration = Duration::from_mins(30);

/// Renders `planner.md`. `docs/templates.md` lists the values that it can use.
pub fn brief(
    root: &Path,
    templates: &Templates,
    mission: &str,
    stack: &Detected,
    config: &Config,
    may_correct: bool,
) -> Result<String> {
    let shared = config.shared.iter().map(|shared| shared.path.to_string());
    let values = serde_json::json!({
        "mission": mission,
        "stack": stack.names,
        "package": stack.package,
        "may_correct": may_correct,
        "check": config.check,
        "serve": config.serve,
        "setup": config.setup,
        "shared": Vec::from_iter(shared),
        "context": project_notes(root)?.trim(),
    });
    templates.render("planner.md", &values)
}

pub struct Question<'a> {
    pub brief: String,
    pub prompt: &'a str,
    /// What the user is told that the agent does.
    pub step: &'a str,
    /// What it is to give, and the form of that.
    pub noun: &'a str,
    pub schema: Value,
    /// What the user can do if the agent gives none.
    pub fix: &'a str,
    /// Whether the command has `--agent`.
    pub offers_agents: bool,
}

impl<'a> Question<'a> {
    pub fn for_a_plan(brief: String, prompt: &'a str) -> Self {
        Self {
            brief,
            prompt,
            step: "is studying the repository",
            noun: "plan",
            schema: proposal_schema(),
            fix: "run it again",
            offers_agents: false,
        }
    }
}

/// An error from `validate` goes back to the agent.
pub async fn ask<T>(
    project: &Project,
    config: &Config,
    question: Question<'_>,
    validate: impl Fn(Value) -> Result<T>,
    reporter: &dyn Reporter,
) -> Result<T> {
    require_agent(project, config, question.offers_agents)?;
    reporter.step(&format!("{} {}", config.agent, question.step));
    let (first, stand_ins) = AgentModel::of_config(config)?;
    let (mut env, root) = (agent_env(&project.env, "_planner"), project.checkout()?);
    first.agent.account(&project.env, root)?;
    make_private_dir(project.files.root())?;
    let scratch = tempfile::tempdir_in(project.files.root())?;
    let launcher = Launcher {
        keeper: project.exe.clone(),
        owner: project.owner("_planner"),
        dir: root.into(),
        fence: Policy::of_checkout(config, root, &project.env).for_reading(&mut env),
        env,
    };
    let watcher = |event: &Event| match event {
        Event::Tool { name, detail, .. } => reporter.glimpse(&format!("{name} {detail}")),
        Event::Notice(notice) => reporter.step(notice),
        _ => {}
    };
    let session = Session::new(first, stand_ins, Patience::Brief);
    let asker = Asker::new(session, launcher, config.limits.idle, &watcher)
        .within(TIME_LIMIT)
        .under(QuotaRules::by_hand(&config.limits));
    let mut request = RunRequest {
        brief: question.brief,
        prompt: question.prompt.into(),
        schema: Some(question.schema),
        scratch: scratch.path().into(),
        ..RunRequest::default()
    };
    let proposing = asker.insist(&mut request, question.noun, ATTEMPTS, |answer, _| {
        validate(answer)
    });
    let cause = match proposing.await {
        Ok(Ok(accepted)) => return Ok(accepted),
        Ok(Err(Refused { mistake, .. })) => {
            format!("its last of {ATTEMPTS} tries was refused:\n{mistake}")
        }
        Err(no_reply) => no_reply.reason(None),
    };
    let cause = format!(
        "the agent gave no {}: {}",
        question.noun,
        text::plain(&cause)
    );
    Err(Problem::refused(cause).hint(question.fix).into())
}

/// There may be no config yet in which to name another agent, so the hint offers one.
fn require_agent(project: &Project, config: &Config, offers_agents: bool) -> Result<()> {
    let root = project.checkout()?;
    let locate = |name: &str| Agent::named(name, &config.agents)?.locate(&project.env, root);
    let Err(mut missing) = locate(&config.agent) else {
        return Ok(());
    };
    let mut common = COMMON_ACP_AGENTS.into_iter().map(|(name, _)| name);
    let installed = (BUILT_IN_AGENTS
        .into_iter()
        .find(|name| locate(name).is_ok()))
    .or_else(|| common.find(|name| project.env.which(name, root).is_some()));
    if let Some((hint, other)) = missing
        .hint
        .as_mut()
        .zip(installed.filter(|_| offers_agents))
    {
        *hint = format!("add `--agent {other}` to `swarm init`, or: {hint}");
    }
    Err(missing.into())
}
