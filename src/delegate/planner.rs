//! Has a read-only agent propose the tasks, until the plan that it proposes is valid.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;

use super::ask::Refused;
use super::workplace::agent_env;
use super::{Asker, Models, reading_fence};
use crate::agent::{Agent, Event, Request};
use crate::error::Problem;
use crate::plan::{Config, Plan, Proposal, Source, Tree, proposal_schema};
use crate::process::Launcher;
use crate::spec::PLAN_FILE;
use crate::state::Project;
use crate::store::make_private_dir;
use crate::text;

const ATTEMPTS: u32 = 4;
const TIME_LIMIT: Duration = Duration::from_mins(30);

pub struct Planner<'a> {
    pub project: &'a Project,
    pub config: &'a Config,
    pub tree: &'a dyn Tree,
    pub mission: &'a str,
    /// The rendered `planner.md`.
    pub brief: String,
}

impl Planner<'_> {
    /// The proposal, and the text of its plan file.
    pub async fn propose(self, on_event: impl FnMut(&Event)) -> Result<(Proposal, String)> {
        let agent = Agent::named(&self.config.agent, &self.config.agents)?;
        let (env, root) = (&self.project.env, self.project.checkout()?);
        agent.locate(env, root)?;
        agent.account(env, root)?;
        make_private_dir(self.project.files.root())?;
        let scratch = tempfile::tempdir_in(self.project.files.root())?;
        let on_event = RefCell::new(on_event);
        let watcher = |event: &Event| on_event.borrow_mut()(event);
        let (launcher, idle) = (self.launcher(&agent)?, self.config.limits.idle);
        let asker = Asker::new(&agent, launcher, idle, &watcher).without_retries();
        let models = Models::Named(Vec::from_iter(self.config.model.clone()));
        asker.use_models(&models).await;
        let mut request = Request {
            brief: self.brief.clone(),
            prompt: "Study the repository and propose the plan.".into(),
            schema: Some(proposal_schema()),
            scratch: scratch.path().into(),
            ..Request::default()
        };
        let proposing = asker.insist(&mut request, "plan", ATTEMPTS, |plan, _| {
            self.validate(plan)
        });
        let cause = match tokio::time::timeout(TIME_LIMIT, proposing).await {
            Ok(Ok(Ok(accepted))) => return Ok(accepted),
            Ok(Ok(Err(Refused { mistake, .. }))) => {
                format!("its last of {ATTEMPTS} tries was refused:\n{mistake}")
            }
            Ok(Err(failure)) => failure.reason,
            Err(_) => format!("it was not done after {}", text::duration(TIME_LIMIT)),
        };
        Err(no_plan(cause).into())
    }

    fn launcher(&self, agent: &Agent) -> Result<Launcher> {
        let (project, root) = (self.project, self.project.checkout()?);
        let env = agent_env(&project.env, "_planner");
        Ok(Launcher {
            keeper: project.exe.clone(),
            owner: project.owner("_planner"),
            dir: root.into(),
            fence: reading_fence(self.config, agent, &env, root),
            env,
        })
    }

    fn validate(&self, answer: serde_json::Value) -> Result<(Proposal, String)> {
        let proposal: Proposal = serde_json::from_value(answer)?;
        let source = Source::new(PLAN_FILE, proposal.to_yaml(self.mission));
        Plan::parse(&source, self.config, self.tree)?;
        Ok((proposal, source.text))
    }
}

fn no_plan(cause: String) -> Problem {
    Problem::refused(format!("the agent gave no plan: {}", text::plain(&cause)))
        .hint("run it again, or write the tasks yourself: swarm init --no-plan \"your mission\"")
}
