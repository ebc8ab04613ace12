//! What follows when the agent stops, whether that came through its hook or by its exit.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Attempt, Input, Report, TurnEnd, Word};
use crate::agent::{self, Agent, Allowance, Observer};
use crate::gate::{Decision, Evidence, Gate, Reason, Submitter, TaskBranch};
use crate::model::{EventKind, Phase};
use crate::prompt::promise::Promise;
use crate::prompt::reply::{Account, assumptions};
use crate::text;

impl Attempt<'_> {
    /// Saves the turn's work, and reads what the worker says of it.
    pub(super) fn take_reply(&self, reply: &str) -> Result<()> {
        let worktree = self.worktree()?;
        self.note_assumptions(reply)?;
        self.restore_worktree(&worktree)?;
        let save = || worktree.save()?.context("the worktree is gone");
        let (repo, seen) = (&self.repository.repo, save()?);
        // Hidden files are saved too, but a byproduct that differs at every run is no progress.
        let trees = (repo.tree_of(&seen.head)?, repo.tree_of(&seen.commit)?);
        let earlier = self.record().saved.clone().map(|saved| saved.omitted);
        let is_new =
            |(path, written)| earlier.as_ref().and_then(|it| it.get(path)) != Some(written);
        let has_written_large_files = seen.omitted.iter().any(is_new);
        let saved = if worktree.reveal()? { save()? } else { seen };
        let account = |said| Account::read(said, self.assignment().task.criteria());
        let word = match Promise::in_reply(reply, &self.slug) {
            Some((Promise::Complete, said)) => self.take_account(account(said))?,
            Some((Promise::Blocked, said)) => Word::Blocked(account(said).why_blocked()),
            None => Word::None,
        };
        self.take_orders()?;
        self.apply(Input::Replied(TurnEnd {
            at: Timestamp::now(),
            word,
            trees,
            has_written_large_files,
            saved,
        }))
    }

    fn take_account(&self, account: Account) -> Result<Word> {
        let mut subject = None;
        if let Some(given) = &account.subject {
            let secrets = self.repository.secrets(&self.assignment().revision);
            let is_safe = secrets.secret_in(given)?.is_none();
            subject = Some(is_safe.then(|| text::one_line(given, 200)));
        }
        let mut evidence = self.evidence.borrow().clone();
        evidence.take_account(self.recorder().clean_all(&account)?);
        self.store(&evidence)?;
        Ok(Word::Complete { subject })
    }

    pub(super) fn note_assumptions(&self, said: &str) -> Result<()> {
        let assumed = Vec::from_iter(assumptions(said).iter().map(|it| self.recorder().clean(it)));
        match assumed.is_empty() {
            true => Ok(()),
            false => self.apply(Input::Assumed(assumed)),
        }
    }

    pub(super) async fn gate(&self) -> Result<()> {
        let news = self.news().await?;
        let (worktree, assignment) = (self.worktree()?, self.assignment());
        let (record, evidence) = (self.record().clone(), self.evidence.borrow().clone());
        let quotas = self.machine.borrow().quotas.clone();
        let gate = Gate {
            branch: TaskBranch {
                repository: self.repository,
                revision: &worktree.revision,
                task: &assignment.task,
                record: &record,
                others: news.others,
            },
            worktree: &worktree,
            brief: &assignment.brief,
            claimed: &assignment.claimed,
            answered: &news.answered,
            quotas: &quotas,
            deadline: assignment.deadline,
            is_base_flaky: news.is_base_flaky,
            submitter: self,
            observed: Default::default(),
        };
        let mut judgement = gate.judge(evidence).await?;
        if let Decision::Refused(refusal) = &mut judgement.decision {
            *refusal = self.recorder().clean(refusal);
        }
        self.take_orders()?;
        self.apply(Input::Judged(judgement))
    }

    /// A worker that fails to answer a concern leaves the work as it was: green, and maybe right.
    /// So the gate runs once more, and holds that work in place of failing it.
    pub(super) fn may_be_held(&self) -> Result<bool> {
        let Reason::Asked(commit) = self.evidence.borrow().reason.clone() else {
            return Ok(false);
        };
        let is_as_it_was = self.repository.repo.tip(&self.branch())? == Some(commit);
        Ok(is_as_it_was && self.machine.borrow().interruption().is_none())
    }
}

impl Submitter for Attempt<'_> {
    fn has_unread_messages(&self) -> bool {
        !self.record().unread_messages().is_empty()
    }

    fn has_a_turn_left(&self) -> Result<bool> {
        self.take_orders()?;
        Ok(self.machine.borrow().limit_reached().is_none())
    }

    fn store(&self, evidence: &Evidence) -> Result<()> {
        self.evidence.replace(evidence.clone());
        self.link.report(Report::Evidence(evidence.clone().into()))
    }
}

/// This observes the gate's reviewer.
impl Observer for Attempt<'_> {
    fn take(&self, event: &agent::Event) -> Result<()> {
        self.recorder().note_agent(event);
        match event {
            agent::Event::Used(usage) => self.apply(Input::ReviewerUsed(*usage)),
            agent::Event::Quota(quota) => self.link.report(Report::Quota(quota.clone())),
            _ => Ok(()),
        }
    }

    fn allowance(&self) -> Result<Allowance> {
        self.take_orders()?;
        Ok(self.machine.borrow().allowance().clone())
    }

    fn starts(&self, agent: &Agent) {
        let doing = format!("a review by {}", agent.name());
        self.recorder().note(EventKind::Checking, doing);
    }

    fn was_answered(&self, agent: &Agent, model: &str) -> Result<()> {
        let (agent, model, at) = (agent.name().into(), model.into(), Timestamp::now());
        self.link.report(Report::Answered { agent, model, at })
    }

    fn recovers(&self, news: String, until: Option<Timestamp>) -> Result<()> {
        let Some(until) = until else {
            return self.take(&agent::Event::Notice(news));
        };
        self.count_time();
        self.apply(Input::ReviewerWaits(until, self.recorder().clean(&news)))
    }

    /// The task has given up its place, and waits until the coordinator gives it one again.
    fn is_paused(&self) -> bool {
        matches!(self.record().phase, Phase::Paused(_))
    }
}
