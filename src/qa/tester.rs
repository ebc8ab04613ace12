//! The conversation with the QA agent, until it has answered for every criterion.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use super::answers::{Answers, schema};
use crate::agent::{
    Access, AgentModel, Allowance, Answered, Asker, Event, NoReply, Observer, Patience, Quota,
    QuotaRules, RunRequest, Session, Usage,
};
use crate::error::Problem;
use crate::model::EventKind;
use crate::process::Launcher;
use crate::text;
use crate::worktree::Worktree;

const ATTEMPTS: usize = 3;

pub struct Tester<'a> {
    worktree: &'a Worktree<'a>,
    meter: &'a dyn Observer,
    answered: Answered,
    pub launcher: Launcher,
    pub request: RunRequest,
    pub usage: Cell<Usage>,
    /// The paths that the agent used an editing tool on.
    pub edited: RefCell<BTreeSet<String>>,
}

impl<'a> Tester<'a> {
    pub fn new(
        worktree: &'a Worktree<'a>,
        meter: &'a dyn Observer,
        answered: Answered,
        known_quotas: Vec<Quota>,
    ) -> Result<Self> {
        let request = RunRequest {
            prompt: "Go through every criterion, and give the results.".into(),
            // The agent has to run the app's commands.
            access: Access::Write,
            schema: Some(schema()),
            known_quotas,
            command_time: Some(worktree.check_time()?),
            scratch: worktree.repository.folders.task_dir(worktree.name),
            ..RunRequest::default()
        };
        Ok(Self {
            worktree,
            meter,
            answered,
            launcher: worktree.launcher()?,
            request,
            usage: Cell::default(),
            edited: RefCell::default(),
        })
    }

    /// Asks about the criteria numbered 1 to `count`, and again about those that it leaves out.
    pub async fn ask(&self, count: usize) -> Result<Answers> {
        let config = &self.worktree.revision.config;
        let (limits, launcher) = (&config.limits, self.launcher.clone());
        let asker = Asker::new(self.session()?, launcher, limits.idle, self)
            .under(QuotaRules::of_mission(limits));
        let (asker, mut request) = (asker.within(limits.task_time), self.request.clone());
        let criteria = if count == 1 { "criterion" } else { "criteria" };
        let doing = format!("{} is testing {count} {criteria}", config.agent);
        self.worktree.recorder.note(EventKind::Turn, doing);
        let mut answers = Answers::default();
        for _ in 0..ATTEMPTS {
            let reply = asker.ask(&mut request).await;
            let reply = reply.map_err(|no_reply| self.no_results(no_reply))?;
            answers.add(&reply.structured.unwrap_or_default());
            let missing = answers.missing(count);
            if missing.is_empty() {
                break;
            }
            request.prompt = format!(
                "These criteria have no result with evidence yet: {}. Test them, and give their results.",
                text::list(missing, usize::MAX)
            );
        }
        Ok(answers)
    }

    fn session(&self) -> Result<Session> {
        let config = &self.worktree.revision.config;
        let answered = &self.answered;
        let (first, stand_ins) = AgentModel::of_config(config)?;
        let stand_ins = stand_ins.into_iter().map(|it| it.knowing(answered));
        let latest = Timestamp::now().checked_add(config.limits.task_time);
        let patience = Patience::Until(latest.unwrap_or(Timestamp::MAX));
        Ok(Session::new(
            first.knowing(answered),
            stand_ins.collect(),
            patience,
        ))
    }

    fn no_results(&self, no_reply: NoReply) -> anyhow::Error {
        match no_reply {
            NoReply::Error(error) => error,
            NoReply::UsedUp(reason) => used_up(reason).into(),
            no_reply => {
                let cause = no_reply.reason(Some("limits.task_time"));
                let cause = self.worktree.recorder.clean(&cause);
                let problem = Problem::refused(format!("the QA agent gave no results: {cause}"));
                problem.hint("swarm test").into()
            }
        }
    }
}

impl Observer for Tester<'_> {
    fn take(&self, event: &Event) -> Result<()> {
        self.worktree.recorder.note_agent(event);
        match event {
            Event::Used(usage) => {
                let mut total = self.usage.get();
                total += *usage;
                self.usage.set(total);
            }
            Event::Tool {
                detail,
                edit: Some(_),
                ..
            } => drop(self.edited.borrow_mut().insert(detail.clone())),
            _ => {}
        }
        self.meter.take(event)
    }

    fn allowance(&self) -> Result<Allowance> {
        self.meter.allowance()
    }

    fn recovers(&self, news: String, _until: Option<Timestamp>) -> Result<()> {
        self.worktree.recorder.note(EventKind::Turn, news);
        Ok(())
    }
}

pub(super) fn used_up(reason: String) -> Problem {
    Problem::refused(reason)
        .hint("raise that limit in .swarm/config.yaml, and run the command again")
}
