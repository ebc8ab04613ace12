//! The conversation with the QA agent, until it has answered for every criterion.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::Purse;
use super::answers::{Answers, schema};
use crate::agent::{
    Access, Agent, Event, Obstacle, Outcome, Remedy, Request, Situation, Streak, Usage,
};
use crate::error::Problem;
use crate::process::Launcher;
use crate::state::EventKind;
use crate::text;
use crate::workspace::Workspace;

const ATTEMPTS: usize = 3;

pub struct Tester<'a> {
    workspace: &'a Workspace<'a>,
    agent: Agent,
    /// How many of the config's `fallback` agents have taken over.
    fallbacks_used: usize,
    runs: u32,
    answered_at: Option<Timestamp>,
    /// When `limits.task_time` is over.
    deadline: Timestamp,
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
            fallbacks_used: 0,
            runs: 0,
            answered_at: None,
            deadline: (Timestamp::now().checked_add(config.limits.task_time))
                .unwrap_or(Timestamp::MAX),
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
        for _ in 0..ATTEMPTS {
            answers.add(&self.reply().await?);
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

    /// The agent's next reply, whatever setbacks come before it.
    async fn reply(&mut self) -> Result<Value> {
        let (recorder, config) = (self.workspace.recorder, &self.workspace.mission.config);
        let mut streak = Streak::default();
        loop {
            self.runs += 1;
            self.launcher.env.set("SWARM_TURN", self.runs.to_string());
            let answered_at = self.answered_at;
            let outcome = self.turn().await?;
            let (now, message) = (Timestamp::now(), recorder.clean(outcome.message()));
            if self.answered_at != answered_at {
                streak.note_answer();
            }
            if let Outcome::Replied { structured, .. } = outcome {
                return Ok(structured.unwrap_or_default());
            }
            let stand_in = config.fallback.get(self.fallbacks_used);
            let situation = Situation {
                now,
                answered_at: self.answered_at,
                may_start_afresh: self.request.session.is_some(),
                has_stand_in: stand_in.is_some(),
            };
            match streak.remedy(&outcome, &situation) {
                Remedy::StartAfresh => self.start_afresh(),
                Remedy::Retry(wait) => {
                    recorder.note(EventKind::Crashed, message);
                    sleep(wait).await;
                }
                Remedy::Wait(obstacle, _) if let Some(name) = stand_in => {
                    let why = match obstacle {
                        Obstacle::RateLimit => "is out of quota",
                        Obstacle::Outage => "gets no answer",
                    };
                    let news = format!("{} {why}, so {name} takes over", self.agent.name());
                    recorder.note(EventKind::Turn, news);
                    self.agent = Agent::named(name, &config.agents)?;
                    self.fallbacks_used += 1;
                    (self.request.model, self.answered_at) = (None, None);
                    streak = Streak::default();
                    self.start_afresh();
                }
                Remedy::Wait(obstacle, until)
                    if outcome.is_sure_to_pass(obstacle) && until < self.deadline =>
                {
                    let wait = until.duration_since(now).unsigned_abs();
                    let news = format!("{message}; trying again in {}", text::duration(wait));
                    recorder.note(EventKind::Turn, news);
                    sleep(wait).await;
                }
                Remedy::Wait(..) | Remedy::GiveUp => return Err(no_results(&message).into()),
            }
        }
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
                    self.answered_at = Some(Timestamp::now());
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
