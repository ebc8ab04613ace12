//! One run of the worker. With a Stop hook, that may be many turns in one conversation.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::time::Instant;

use super::background::{self, Watch};
use super::socket::Listener;
use super::{Answer, Attempt, Input, Report, Request, Setback, instructions};
use crate::agent::{
    Access, Agent, AgentModel, Allowance, Event, Followed, Hook, Observer, Outcome, QuotaRules,
    RunRequest, follow,
};
use crate::fence;
use crate::gate::{Origin, TaskBranch};
use crate::git::Oid;
use crate::model::Brief;
use crate::process::{Fence, OUT_OF_MEMORY, memory_kills};
use crate::worktree::Worktree;

/// The gate has limits of its own, so the hook that waits for it needs none that could come first.
const HOOK_TIME: Duration = Duration::from_hours(24);

const USUAL_COMMAND_TIME: Duration = Duration::from_mins(2);

pub(super) struct WorkerRun<'a> {
    pub attempt: &'a Attempt<'a>,
    /// What the agent's standing instructions were made from.
    pub brief: Brief,
    /// Whether the Stop hook has judged the last turn, and has let the agent go.
    pub is_let_go: Cell<bool>,
    fence: Option<Fence>,
    background: Watch,
    /// When the agent's last hook was answered. `None` while it waits for an answer.
    answered: Cell<Option<Instant>>,
}

impl WorkerRun<'_> {
    pub(super) fn note_refusals(&self, output: &str) -> Result<()> {
        let hint = (self.fence.as_ref()).and_then(|fence| fence::hint(output, fence));
        let hint = hint.map(|hint| self.attempt.recorder().clean(&hint));
        let news = hint.filter(|it| self.attempt.record().fence_hint.as_ref() != Some(it));
        news.map_or(Ok(()), |hint| self.attempt.apply(Input::FenceRefused(hint)))
    }
}

impl Observer for WorkerRun<'_> {
    fn take(&self, event: &Event) -> Result<()> {
        let attempt = self.attempt;
        attempt.recorder().note_agent(event);
        self.background.take(event);
        match event {
            Event::Session(id) => attempt.apply(Input::ConversationStarted(id.clone())),
            Event::Used(usage) => attempt.apply(Input::Used(*usage, Timestamp::now())),
            Event::Quota(quota) => attempt.link.report(Report::Quota(quota.clone())),
            Event::Text(text) => attempt.note_assumptions(text),
            Event::ToolFailed(text) | Event::Notice(text) => self.note_refusals(text),
            Event::Tool { .. } | Event::Ended(_) => Ok(()),
        }
    }

    fn allowance(&self) -> Result<Allowance> {
        match self.answered.get() {
            Some(_) => self.attempt.allowance(),
            // Do not interrupt the gate for the spend cap: the agent is idle while the gate runs.
            None => Ok(Allowance::Unlimited),
        }
    }

    fn silence(&self, heard: Instant) -> Duration {
        let since = self.answered.get().map(|at| at.max(heard));
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Attempt<'_> {
    pub(super) async fn turn(&self) -> Result<()> {
        let worktree = self.worktree()?;
        if !worktree.exists()? {
            return self.apply(Input::WorktreeLost);
        }
        let agent = Agent::named(self.record().agent_name(), &worktree.revision.config.agents)?;
        let measured = worktree.check_took()?;
        let request = self.start_run(&worktree, &agent, measured).await?;
        let mut launcher = worktree.launcher()?;
        let turn = self.record().turns.to_string();
        launcher.env.set("SWARM_TURN", turn);
        let mut fence = launcher.fence.clone();
        if let Some(fence) = &mut fence {
            agent.admit_login(fence, request.model.as_deref(), &launcher.env);
        }
        let worker = WorkerRun {
            attempt: self,
            brief: self.assignment().brief.clone(),
            is_let_go: Cell::new(false),
            fence,
            background: Watch::new(&worktree, &mut launcher),
            answered: Cell::new(Some(Instant::now())),
        };
        let mut listener = Listener::open(&self.folder())?;
        let kills = memory_kills();
        let mut run = agent.start(&launcher, &request)?;
        let answer_hooks = async {
            while let Some((question, caller)) = listener.next().await {
                worker.answered.set(None);
                worker.answer(question, caller).await?;
                worker.answered.set(Some(Instant::now()));
            }
            bail!("cannot listen for the agent's hooks any more")
        };
        // An agent that runs the check itself is silent for as long as that takes.
        let idle = (worktree.revision.config.limits.idle).max(measured.saturating_mul(2));
        let followed = tokio::select! {
            biased;
            followed = follow(&mut run, idle, &worker, |_| {}) => followed?,
            failed = answer_hooks => failed?,
        };
        drop((run, listener));
        if !worker.is_let_go.get() {
            // An agent that gives up or fails may say what it lacked.
            worker.note_refusals(match &followed {
                Followed::Ended(Outcome::Replied { text, .. }) if text.contains("_BLOCKED<") => {
                    text
                }
                _ => "",
            })?;
        }

        let rules = QuotaRules::of_mission(&self.assignment().revision.config.limits);
        match followed {
            _ if worker.is_let_go.get() => Ok(()),
            // The machine knows of that already.
            Followed::UsedUp(_) => Ok(()),
            Followed::Ended(Outcome::Replied { text, .. }) => self.take_reply(&text),
            // A launch has changed the rules that may have ended this run.
            Followed::Ended(Outcome::RateLimited { .. }) if rules != request.quota_rules => {
                self.apply(Input::TurnVoided)
            }
            Followed::Ended(mut outcome) => {
                if let Outcome::Crashed { message } = &mut outcome
                    && memory_kills() > kills
                {
                    *message += &format!(", while {OUT_OF_MEMORY}");
                }
                let candidate = AgentModel::new(agent, request.model);
                (self.take_failure(&worktree, candidate, outcome)).await
            }
        }
    }

    async fn take_failure(
        &self,
        worktree: &Worktree<'_>,
        candidate: AgentModel,
        outcome: Outcome,
    ) -> Result<()> {
        // The agent is gone with all that it started, so a lock in its worktree is a dead one.
        worktree.take_over(&self.branch())?;
        let (saved, news) = (worktree.save_turn()?, self.news().await?);
        let Answer::AgentsWithCredit(agents) = self.request(Request::AgentsWithCredit).await?
        else {
            anyhow::bail!("the mission did not say which agents have credit");
        };
        self.take_orders()?;
        self.apply(Input::Failed(Setback {
            has_stand_in: agents.iter().any(|other| other != candidate.agent.name()),
            saved,
            candidate: candidate.knowing(&news.answered),
            at: Timestamp::now(),
            outcome,
        }))
    }

    /// Starts a turn, and says what the agent is to be given for it.
    async fn start_run(
        &self,
        worktree: &Worktree<'_>,
        agent: &Agent,
        measured: Duration,
    ) -> Result<RunRequest> {
        let conversation = self.record().conversations.get(agent.name()).cloned();
        let mut prompt = String::new();
        if conversation.is_none() && self.record().has_had_a_conversation || self.record().is_fresh
        {
            prompt = self.handover().await?;
        }
        prompt += &background::notice(worktree);
        prompt += &self.start_turn(worktree)?;
        let (assignment, revision) = (self.assignment(), &worktree.revision);
        Ok(RunRequest {
            brief: instructions::brief(&assignment.task, &assignment.brief, &self.record())?,
            prompt,
            access: Access::Write,
            model: revision.model_for(&assignment.task, agent.name()).cloned(),
            spent: conversation.as_ref().map(|it| it.usage).unwrap_or_default(),
            session: conversation.map(|it| it.id),
            budget_usd: self.machine.borrow().allowance().dollars(),
            quota_rules: QuotaRules::of_mission(&revision.config.limits),
            known_quotas: self.machine.borrow().quotas.clone(),
            hook: Some(Hook {
                program: revision.layout.exe.with_file_name("swarm-hook"),
                folder: self.folder(),
                timeout: HOOK_TIME,
            }),
            command_time: Some(USUAL_COMMAND_TIME.saturating_add(measured.saturating_mul(2))),
            scratch: worktree.scratch(),
            ..RunRequest::default()
        })
    }

    /// Counts a turn, and returns its message.
    pub(super) fn start_turn(&self, worktree: &Worktree) -> Result<String> {
        self.hide_byproducts(worktree)?;
        let assignment = self.assignment();
        let prompt = instructions::turn(
            &assignment.task,
            &self.record(),
            &assignment.revision.layout,
        )?;
        self.apply(Input::TurnStarted)?;
        Ok(prompt)
    }

    async fn handover(&self) -> Result<String> {
        let repo = &self.repository.repo;
        let Some(tip) = repo.tip(&self.branch())? else {
            return Ok(String::new());
        };
        let from = self.origin(&tip).await?.from;
        let (commits, record) = (repo.log(&from, &[tip])?, self.record());
        let text = match record.is_fresh {
            true => instructions::fresh_start(&commits, &from, &record)?,
            false => instructions::handover(&commits, &record)?,
        };
        Ok(self.recorder().clean(&text) + "\n")
    }

    pub(super) async fn origin(&self, commit: &Oid) -> Result<Origin> {
        let (others, assignment) = (self.news().await?.others, self.assignment());
        let branch = TaskBranch {
            repository: self.repository,
            revision: &assignment.revision,
            task: &assignment.task,
            record: &self.record(),
            others,
        };
        branch.origin(commit)
    }

    fn folder(&self) -> PathBuf {
        self.repository.folders.task_dir(self.slug.as_str())
    }
}
