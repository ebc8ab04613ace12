//! Has a read-only agent propose the tasks, until the plan that it proposes is valid.

use std::time::Duration;

use anyhow::Result;

use crate::agent::{Agent, Event, Outcome, Request};
use crate::error::{Problem, describe};
use crate::plan::{Config, Plan, Proposal, Source, Tree, proposal_schema};
use crate::process::{Launcher, platform};
use crate::spec::PLAN_FILE;
use crate::state::Project;
use crate::store::make_private_dir;
use crate::text;
use crate::workspace::fence;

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
    pub async fn propose(self, mut on_event: impl FnMut(&Event)) -> Result<(Proposal, String)> {
        let agent = Agent::named(&self.config.agent, &self.config.agents)?;
        let (env, root) = (&self.project.env, self.project.checkout()?);
        agent.locate(env, root)?;
        agent.account(env, root)?;
        make_private_dir(self.project.files.root())?;
        let scratch = tempfile::tempdir_in(self.project.files.root())?;
        let mut launcher = self.launcher(&agent)?;
        let mut request = Request {
            brief: self.brief.clone(),
            prompt: "Study the repository and propose the plan.".into(),
            model: self.config.model.clone(),
            schema: Some(proposal_schema()),
            scratch: scratch.path().into(),
            ..Request::default()
        };
        let mut mistake = String::new();
        for attempt in 1..=ATTEMPTS {
            launcher.env.set("SWARM_TURN", attempt.to_string());
            let run = agent
                .start(&launcher, &request)?
                .finish(self.config.limits.idle, |event| {
                    match event {
                        Event::Session(id) => request.session = Some(id.clone()),
                        Event::Used(usage) => request.spent += *usage,
                        _ => {}
                    }
                    on_event(event);
                });
            let late = |_| {
                no_plan(format!(
                    "it was not done after {}",
                    text::duration(TIME_LIMIT)
                ))
            };
            let answer = match tokio::time::timeout(TIME_LIMIT, run).await.map_err(late)? {
                Outcome::Replied { structured, .. } => structured,
                Outcome::RateLimited { message, .. }
                | Outcome::Unusable { message, .. }
                | Outcome::Crashed { message } => {
                    return Err(no_plan(message).into());
                }
                Outcome::SessionLost => {
                    request.session = None;
                    continue;
                }
            };
            mistake = match self.validate(answer.clone()) {
                Ok(accepted) => return Ok(accepted),
                Err(error) => describe(&error),
            };
            on_event(&Event::Notice(format!(
                "the plan goes back to the agent: {mistake}"
            )));
            // An agent that keeps no conversation has to be shown what it said.
            let said = answer.filter(|_| request.session.is_none());
            let said = said
                .map(|answer| format!("You proposed:\n{answer}\n\n"))
                .unwrap_or_default();
            request.prompt = format!(
                "{said}That plan was refused:\n\n{mistake}\n\nPropose the whole plan again, corrected."
            );
        }
        Err(no_plan(format!(
            "its last of {ATTEMPTS} tries was refused:\n{mistake}"
        ))
        .into())
    }

    /// The checkout is outside the fence, so even an agent with no read-only mode cannot change it.
    fn launcher(&self, agent: &Agent) -> Result<Launcher> {
        let (project, root) = (self.project, self.project.checkout()?);
        let mut env = project.env.clone();
        crate::git::forget_repository(&mut env);
        env.set("SWARM_TASK", "_planner");
        let fence = (self.config.fence && platform::has_fence()).then(|| {
            let mut fence = fence::without_folder(self.config, &env, root);
            fence.writable.extend(agent.state_paths(&env));
            fence
        });
        Ok(Launcher {
            keeper: project.exe.clone(),
            owner: project.owner("_planner"),
            dir: root.into(),
            env,
            fence,
        })
    }

    fn validate(&self, answer: Option<serde_json::Value>) -> Result<(Proposal, String)> {
        let answer = answer.ok_or_else(|| {
            anyhow::anyhow!("the reply held no plan in the JSON form that was asked for")
        })?;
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
