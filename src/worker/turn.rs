//! One run of the agent. With a Stop hook, that may be many turns in one conversation.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::desk::Desk;
use super::{Supervisor, prompt};
use crate::agent::{Access, Agent, Event, Fault, Hook, Outcome, Request};
use crate::process::Fence;
use crate::spec::reply::assumptions;
use crate::state::{Conversation, EventKind, Phase, RateLimit};
use crate::text;
use crate::workspace::{Workspace, fence};

/// The crash in a row that fails the task.
const CRASHES: u32 = 5;

const LONGEST_BACKOFF: Duration = Duration::from_mins(15);

/// The gate has limits of its own, so the hook that waits for it needs none that could come first.
const HOOK_TIME: Duration = Duration::from_hours(24);

const USUAL_COMMAND_TIME: Duration = Duration::from_mins(2);
const MOST_ASSUMPTIONS: usize = 50;

/// How a run ended.
enum Ended {
    /// The hook let it stop, after the last turn was judged.
    Judged(Option<Phase>),
    Unjudged(Outcome),
}

/// From one second, doubling.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF)
}

impl Supervisor<'_> {
    /// The task's ending, if this run came to one.
    pub(super) async fn turn(&self) -> Result<Option<Phase>> {
        let workspace = self.workspace()?;
        if !workspace.exists()? {
            return self.prepare().await;
        }
        let name = self
            .record
            .borrow()
            .agent
            .clone()
            .context("the task has no agent")?;
        let agent = Agent::named(&name, &workspace.mission.config.agents)?;
        let outcome = match self.run_agent(&workspace, &agent).await? {
            Ended::Judged(ending) => return Ok(ending),
            Ended::Unjudged(outcome) => outcome,
        };
        if !matches!(outcome, Outcome::Replied { .. }) {
            // The agent is gone with all that it started, so a lock in its worktree is a dead one.
            workspace.take_over(&self.slug.branch())?;
            if let Some(saved) = workspace.save_turn()? {
                self.record.borrow_mut().saved = Some(saved);
            }
        }
        let has_conversation = self.record.borrow().conversations.contains_key(&name);
        let has_fallback = workspace
            .mission
            .agents_for(self.task(&workspace.mission)?)
            .any(|other| other != name);
        match outcome {
            Outcome::Replied { text, .. } => self.judge(&text).await,
            Outcome::RateLimited { until, message } => self.rate_limited(&name, until, &message),
            Outcome::Unusable {
                fault: Fault::Billing,
                message,
            } if has_fallback => self.rate_limited(
                &name,
                Timestamp::now().checked_add(LONGEST_BACKOFF).ok(),
                &message,
            ),
            Outcome::Unusable { message, .. } => {
                self.refund_turn()?;
                Ok(Some(Phase::Failed(message)))
            }
            Outcome::SessionLost if has_conversation => {
                self.recorder.note(
                    EventKind::Notice,
                    "the conversation is gone; starting a new one",
                );
                self.record.borrow_mut().conversations.remove(&name);
                self.refund_turn().map(|()| None)
            }
            Outcome::SessionLost => {
                self.crashed(&workspace, "it cannot start a conversation")
                    .await
            }
            Outcome::Crashed { message } => self.crashed(&workspace, &message).await,
        }
    }

    async fn run_agent(&self, workspace: &Workspace<'_>, agent: &Agent) -> Result<Ended> {
        let measured = workspace.check_took()?;
        let request = self.request(workspace, agent, measured)?;
        let mut launcher = workspace.launcher()?;
        launcher
            .env
            .set("SWARM_TURN", self.record.borrow().turns.to_string());
        if let Some(fence) = &mut launcher.fence {
            fence.writable.extend(agent.state_paths(&launcher.env));
        }
        let mut desk = Desk::open(&self.project.files.task_dir(self.slug.as_str()))?;
        let mut run = agent.start(&launcher, &request)?;

        // An agent that runs the check itself is silent for as long as that takes.
        let idle = workspace
            .mission
            .config
            .limits
            .idle
            .max(measured.saturating_mul(2));
        // `None` while the agent waits for an answer, which is no silence of its own.
        let answered = Cell::new(Some(Instant::now()));
        let judged = RefCell::new(None);
        let answer_questions = async {
            while let Some((question, caller)) = desk.next().await {
                answered.set(None);
                self.answer(question, caller, &judged).await?;
                answered.set(Some(Instant::now()));
            }
            anyhow::bail!("cannot listen for the agent's hooks any more")
        };
        let take_events = async {
            loop {
                let silence = answered
                    .get()
                    .map(|at| at.max(run.heard()).elapsed())
                    .unwrap_or_default();
                if silence >= idle {
                    let message =
                        format!("it was silent for {} (limits.idle)", text::duration(idle));
                    return anyhow::Ok(Ended::Unjudged(Outcome::Crashed { message }));
                }
                match timeout(idle - silence, run.next()).await {
                    Ok(Event::Ended(outcome)) => return Ok(Ended::Unjudged(outcome)),
                    Ok(event) => {
                        let stopped = self.take_event(agent, event, launcher.fence.as_ref())?;
                        // A stop that is being judged spends nothing more.
                        if stopped.is_some() && answered.get().is_some() {
                            return Ok(Ended::Judged(stopped));
                        }
                    }
                    Err(_) => {}
                }
            }
        };
        let ended = tokio::select! {
            biased;
            ended = take_events => ended?,
            failed = answer_questions => failed?,
        };
        Ok(judged.take().map_or(ended, Ended::Judged))
    }

    /// Starts a turn, and says what the agent is to be given for it.
    fn request(&self, workspace: &Workspace, agent: &Agent, measured: Duration) -> Result<Request> {
        let (mission, files) = (&workspace.mission, &self.project.files);
        let task = self.task(mission)?;
        let brief = files
            .brief(self.slug)
            .read()?
            .context("the task has no brief")?;
        let prompt = self.start_turn(workspace)?;
        let record = self.record.borrow();
        let conversation = record.conversations.get(agent.name());
        Ok(Request {
            brief: prompt::brief(task, &brief, &record)?,
            prompt,
            access: Access::Write,
            model: mission.model_for(task, agent.name()).cloned(),
            session: conversation.map(|conversation| conversation.id.clone()),
            spent: conversation
                .map(|conversation| conversation.usage)
                .unwrap_or_default(),
            budget_usd: self.project.money_left()?,
            hook: Some(Hook {
                program: mission.exe.with_file_name("swarm-hook"),
                folder: files.task_dir(self.slug.as_str()),
                timeout: HOOK_TIME,
            }),
            command_time: Some(USUAL_COMMAND_TIME.saturating_add(measured.saturating_mul(2))),
            scratch: self.scratch(),
            ..Request::default()
        })
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.project
            .files
            .task_dir(self.slug.as_str())
            .join("scratch")
    }

    /// Counts a turn, and returns its message.
    pub(super) fn start_turn(&self, workspace: &Workspace) -> Result<String> {
        self.hide_litter(workspace)?;
        let prompt = prompt::turn(self.task(&workspace.mission)?, &self.record.borrow())?;
        let title = self.update(|record| {
            record.turns += 1;
            record.budget.turns += 1;
            (record.promised, record.messages_read) = (false, record.messages.len());
            format!(
                "turn {} with {}",
                record.turns,
                record.agent.as_deref().unwrap_or_default()
            )
        })?;
        self.recorder.note(EventKind::Turn, title);
        Ok(prompt)
    }

    fn refund_turn(&self) -> Result<()> {
        self.update(|record| {
            record.turns = record.turns.saturating_sub(1);
            record.budget.turns = record.budget.turns.saturating_sub(1);
        })
    }

    /// Returns an ending if the event used up the mission's money.
    fn take_event(
        &self,
        agent: &Agent,
        event: Event,
        fence: Option<&Fence>,
    ) -> Result<Option<Phase>> {
        let (recorder, name) = (self.recorder, agent.name());
        match &event {
            Event::Session(id) => self.update(|record| {
                let conversation = record.conversations.entry(name.into()).or_default();
                if conversation.id != *id {
                    *conversation = Conversation {
                        id: id.clone(),
                        ..Conversation::default()
                    };
                }
            })?,
            Event::Used(usage) => {
                self.update(|record| {
                    record.usage += *usage;
                    if let Some(conversation) = record.conversations.get_mut(name) {
                        conversation.usage += *usage;
                    }
                })?;
                return self.spend_cap_reached();
            }
            Event::Text(text) => self.note_assumptions(text),
            _ => {}
        }
        recorder.note_agent(&event);
        if let (Event::ToolFailed(text) | Event::Notice(text), Some(fence)) = (&event, fence)
            && let Some(hint) = fence::hint(text, fence)
        {
            recorder.note(EventKind::Notice, &hint);
            self.record.borrow_mut().fence_hint = Some(recorder.clean(&hint));
        }
        Ok(None)
    }

    pub(super) fn note_assumptions(&self, said: &str) {
        for assumed in assumptions(said).iter().map(|it| self.recorder.clean(it)) {
            let known = &mut self.record.borrow_mut().assumptions;
            // An agent that prints line by line has shown only the start of a longer one.
            known.retain(|start| {
                assumed
                    .strip_prefix(start)
                    .is_none_or(|rest| !rest.starts_with(' '))
            });
            if known.len() < MOST_ASSUMPTIONS && !known.iter().any(|it| it.starts_with(&assumed)) {
                known.push(assumed);
            }
        }
    }

    /// Costs no turn. The coordinator says when to go on, and with which agent.
    fn rate_limited(
        &self,
        agent: &str,
        until: Option<Timestamp>,
        message: &str,
    ) -> Result<Option<Phase>> {
        self.recorder.note(EventKind::Notice, message);
        let now = Timestamp::now();
        {
            let mut record = self.record.borrow_mut();
            let first = RateLimit {
                since: now,
                strikes: 0,
                until: now,
            };
            let limit = record.rate_limits.entry(agent.into()).or_insert(first);
            limit.strikes += 1;
            limit.until = until
                .filter(|&until| until > now)
                .unwrap_or(now.checked_add(backoff(limit.strikes))?);
            record.pause = Some(RateLimit::describe(agent, limit.until));
        }
        self.refund_turn().map(|()| None)
    }

    async fn crashed(&self, workspace: &Workspace<'_>, message: &str) -> Result<Option<Phase>> {
        let (crashes, has_turns) = self.update(|record| {
            record.budget.crashes += 1;
            (
                record.budget.crashes,
                record.budget.turns < workspace.mission.config.limits.turns,
            )
        })?;
        if crashes >= CRASHES || !has_turns {
            let times = text::count(crashes as usize, "time");
            let limit = if has_turns {
                ""
            } else {
                ", and has no turn left (limits.turns)"
            };
            return Ok(Some(Phase::Failed(format!(
                "the agent crashed {times} in a row{limit}: {message}"
            ))));
        }
        let wait = backoff(crashes);
        self.recorder.note(
            EventKind::Crashed,
            format!("starting again in {}: {message}", text::duration(wait)),
        );
        sleep(wait).await;
        Ok(None)
    }
}
