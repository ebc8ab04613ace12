//! The conversation with the QA agent, until it has answered for every criterion.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Purse;
use super::answers::{Answers, schema};
use crate::agent::{Access, Agent, Event, Outcome, Request, Usage};
use crate::error::Problem;
use crate::process::Launcher;
use crate::state::EventKind;
use crate::text;
use crate::workspace::Workspace;

const ATTEMPTS: usize = 3;

pub struct Tester<'a> {
    workspace: &'a Workspace<'a>,
    agent: Agent,
    purse: Purse,
    pub launcher: Launcher,
    pub request: Request,
    pub usage: Usage,
    /// The paths that it used an editing tool on.
    pub edited: BTreeSet<String>,
}

impl<'a> Tester<'a> {
    pub fn new(workspace: &'a Workspace<'a>, agent: Agent, purse: Purse) -> Result<Self> {
        let config = &workspace.mission.config;
        let request = Request {
            prompt: "Go through every criterion, and give the results.".into(),
            // It has to run the app's commands.
            access: Access::Write,
            model: config.model.clone(),
            schema: Some(schema()),
            command_time: Some(workspace.check_time()?),
            scratch: workspace.project.files.task_dir(workspace.name),
            ..Request::default()
        };
        Ok(Self {
            workspace,
            agent,
            purse,
            launcher: workspace.launcher()?,
            request,
            usage: Usage::default(),
            edited: BTreeSet::new(),
        })
    }

    /// Asks about the criteria numbered 1 to `count`, and again about those that it leaves out.
    pub async fn ask(&mut self, count: usize) -> Result<Answers> {
        let limit = self.workspace.mission.config.limits.task_time;
        let late = format!("it was not done after {}", text::duration(limit));
        let answers = timeout(limit, self.converse(count)).await;
        answers.map_err(|_| no_results(&format!("{late} (limits.task_time)")))?
    }

    async fn converse(&mut self, count: usize) -> Result<Answers> {
        let mut answers = Answers::default();
        let recorder = self.workspace.recorder;
        let criteria = if count == 1 { "criterion" } else { "criteria" };
        let doing = format!("{} is testing {count} {criteria}", self.agent.name());
        recorder.note(EventKind::Turn, doing);
        let config = &self.workspace.mission.config;
        let mut fallbacks = config.fallback.iter();
        // Handing over to another agent takes a turn too.
        let attempts = ATTEMPTS + fallbacks.len();
        for attempt in 1..=attempts {
            self.launcher.env.set("SWARM_TURN", attempt.to_string());
            match self.turn().await? {
                Outcome::Replied { structured, .. } => answers.add(&structured.unwrap_or_default()),
                Outcome::SessionLost => self.start_afresh(),
                Outcome::RateLimited { .. } if let Some(name) = fallbacks.next() => {
                    let news = format!(
                        "{} is out of quota, so {name} takes over",
                        self.agent.name()
                    );
                    recorder.note(EventKind::Turn, news);
                    self.agent = Agent::named(name, &config.agents)?;
                    self.request.model = None;
                    self.start_afresh();
                }
                Outcome::Crashed { message } if attempt < attempts => {
                    recorder.note(EventKind::Crashed, message);
                    continue;
                }
                Outcome::Crashed { message }
                | Outcome::RateLimited { message, .. }
                | Outcome::Unusable { message, .. } => {
                    return Err(no_results(&recorder.clean(&message)).into());
                }
            }
            let missing = answers.missing(count);
            if missing.is_empty() {
                break;
            }
            self.request.prompt = format!(
                "These criteria have no result with evidence yet: {}. Test them, and give their results.",
                text::list(missing, usize::MAX)
            );
        }
        Ok(answers)
    }

    fn start_afresh(&mut self) {
        (self.request.session, self.request.spent) = (None, Usage::default());
    }

    async fn turn(&mut self) -> Result<Outcome> {
        let recorder = self.workspace.recorder;
        let mut launcher = self.launcher.clone();
        if let Some(fence) = &mut launcher.fence {
            fence.writable.extend(self.agent.state_paths(&launcher.env));
        }
        self.request.budget_usd = self.purse.left()?;
        let run = self.agent.start(&launcher, &self.request)?;
        let (stop, mut stopped) = mpsc::unbounded_channel();
        let on_event = |event: &Event| {
            recorder.note_agent(event);
            match event {
                Event::Session(id) => self.request.session = Some(id.clone()),
                Event::Used(usage) => {
                    self.request.spent += *usage;
                    self.usage += *usage;
                    let paid = self.purse.pay(*usage);
                    if let Err(error) = paid.and_then(|()| Ok(self.purse.left()?)) {
                        let _ = stop.send(error);
                    }
                }
                Event::Tool {
                    detail,
                    edit: Some(_),
                    ..
                } => {
                    self.edited.insert(detail.clone());
                }
                _ => {}
            }
        };
        let idle = self.workspace.mission.config.limits.idle;
        tokio::select! {
            biased;
            outcome = run.finish(idle, on_event) => Ok(outcome),
            Some(error) = stopped.recv() => Err(error),
        }
    }
}

fn no_results(cause: &str) -> Problem {
    Problem::refused(format!("the QA agent gave no results: {cause}")).hint("swarm test")
}
