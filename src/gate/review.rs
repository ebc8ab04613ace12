//! The last step of the gate: a second agent reads the work, in a fresh conversation.
//!
//! A review can send a task back, but never keeps it from being done: whatever is short of an
//! approval becomes a warning in the verdict, so the task does not land unasked. The next
//! launch tries again to get a review that could not be made.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use super::{Decision, Evidence, Gate, Reviewed};
use crate::agent::{
    Agent, AgentModel, Asker, Choice, LONGEST_WAIT, Models, NoReply, Patience, QuotaRules,
    RunRequest, Session,
};
use crate::model::{Brief, EventKind, Verdict};
use crate::plan::Reviewer;
use crate::process::Launcher;
use crate::prompt::Templates;
use crate::proof::{Concern, Topic};
use crate::review::{Subject, TaskReview};
use crate::store::digest;
use crate::text;

/// How many reviews may end with findings. The last of them sends nothing back.
const ROUNDS: u32 = 3;

impl Gate<'_> {
    /// Each of `concerns` becomes a warning, unless the reviewer approves and agrees with it.
    pub(super) async fn review(
        &self,
        mut verdict: Verdict,
        concerns: &[Concern],
        mut evidence: Evidence,
    ) -> Result<Decision> {
        let mut approval = None;
        if let Some(choice) = self.reviewer()? {
            if self.submitter.has_unread_messages() {
                return Ok(Decision::MessageFirst);
            }
            let subject = self.digest_of_the_work(&verdict, concerns)?;
            let earlier = evidence.review.as_ref();
            let has_no_round_left = self.branch.record.budget.objections >= ROUNDS;
            let stands = earlier.is_some_and(|it| it.subject == subject || has_no_round_left);
            let mut failure = None;
            if !stands {
                match self.ask_reviewer(&choice, &verdict, &evidence).await {
                    Ok((agent, answer)) => {
                        let commit = verdict.commit.clone();
                        let answer = self.worktree.recorder.clean_all(&answer)?;
                        evidence.review = Some(Reviewed {
                            agent,
                            commit,
                            subject,
                            answer: answer.clone(),
                        });
                        self.submitter.store(&evidence)?;
                        if let Some(refusal) = self.take_answer(&answer)? {
                            return Ok(Decision::Refused(refusal));
                        }
                    }
                    Err(why) => failure = Some(self.worktree.recorder.clean(&why)),
                }
            }
            let warning = match (failure, evidence.review.as_ref().map(|it| &it.answer)) {
                (Some(why), _) => Some(format!("{}: {why}", Verdict::NOT_REVIEWED)),
                (None, Some(answer)) if !answer.review.approves() => Some(format!(
                    "still has findings from its review: {}",
                    answer.objection()
                )),
                (None, answer) => {
                    approval = answer;
                    None
                }
            };
            verdict
                .warnings
                .extend(warning.map(|it| text::one_line(&it, 400)));
        }
        let is_agreed = |concern: &&Concern| match (approval, concern.topic) {
            (Some(answer), Topic::OldTests) => {
                answer.old_tests_change_is_asked_for && evidence.reason.text().is_some()
            }
            (Some(answer), Topic::NewTests) => answer.no_test_is_due,
            (None, _) => false,
        };
        let open = concerns.iter().filter(|concern| !is_agreed(concern));
        verdict
            .warnings
            .splice(..0, open.map(|concern| concern.warning.clone()));
        Ok(Decision::Passed(verdict))
    }

    /// `None` if this task has no reviewer.
    fn reviewer(&self) -> Result<Option<Choice>> {
        let revision = self.branch.revision;
        let (config, task) = (&revision.config, self.branch.task);
        let env = &self.worktree.repository.env;
        let choose = |agent, model| Choice::of_reviewer(agent, model, config, env);
        // The agent that is at work may be a fallback, while the task's own is out of quota.
        let working = self.branch.record.agent.clone();
        let mut own = working
            .iter()
            .map(String::as_str)
            .chain(revision.agents_for(task).take(1));
        let own =
            own.find(|name| Agent::named(name, &config.agents).is_ok_and(|it| it.can_review()));
        Ok(match (&config.reviewer, own) {
            (Reviewer::Named { agent, model }, _) => Some(choose(agent, model.as_ref())?),
            (Reviewer::SameAgent, Some(agent)) => Some(Choice {
                models: Models::Named(Vec::from_iter(revision.model_for(task, agent).cloned())),
                ..choose(agent, None)?
            }),
            (Reviewer::SameAgent, None) | (Reviewer::Off, _) => None,
        })
    }

    /// It names the changes and not the commit, so that a review outlasts a change of the base.
    fn digest_of_the_work(&self, verdict: &Verdict, concerns: &[Concern]) -> Result<String> {
        let files = self
            .worktree
            .repository
            .git
            .file_versions(&verdict.from, &verdict.commit)?;
        let files = files.iter().map(|file| {
            [&file.old, &file.new]
                .map(|side| side.as_ref().map(|it| (it.path.to_string_lossy(), &it.id)))
        });
        let concerns = Vec::from_iter(concerns.iter().map(|concern| &concern.warning));
        let turns = self.branch.record.turns;
        digest(serde_json::to_vec(&(
            Vec::from_iter(files),
            concerns,
            turns,
        ))?)
    }

    /// The refusal, if the reviewer objects and the task may go back once more.
    fn take_answer(&self, answer: &TaskReview) -> Result<Option<String>> {
        if answer.review.approves() {
            let said = format!("the reviewer approves: {}", answer.review.summary);
            self.worktree.recorder.note(EventKind::Notice, said);
            return Ok(None);
        }
        self.observed.borrow_mut().is_objected_to = true;
        if self.branch.record.budget.objections + 1 >= ROUNDS
            || !self.submitter.has_a_turn_left()?
        {
            self.worktree
                .recorder
                .note(EventKind::Notice, answer.to_string());
            return Ok(None);
        }
        Ok(Some(format!(
            "the reviewer objects: {}\n\
             Fix each finding that is right, and commit. If one is wrong, say why.\n\n{answer}",
            answer.objection()
        )))
    }

    /// The answer with the name of the agent that gave it, or why there is none.
    async fn ask_reviewer(
        &self,
        choice: &Choice,
        verdict: &Verdict,
        evidence: &Evidence,
    ) -> Result<(String, TaskReview), String> {
        let (worktree, revision) = (self.worktree, self.branch.revision);
        let (config, criteria) = (&revision.config, self.branch.task.criteria());
        let asking = async {
            let mut request = self.review_request(verdict, evidence)?;
            request.known_quotas = self.quotas.into();
            let mut launcher = worktree.reading_launcher()?;
            launcher.env.set("SWARM_TASK", "_reviewer");
            let session = self.review_session(choice, &launcher).await?;
            let asker = Asker::new(session, launcher, config.limits.idle, self.submitter);
            let asker = asker
                .within(choice.timeout)
                .under(QuotaRules::of_mission(&config.limits));
            let answer = TaskReview::ask(&asker, &mut request, criteria).await?;
            Ok((asker.candidate().agent.name().to_owned(), answer))
        };
        (asking.await).map_err(|why: NoReply| why.reason(Some("delegate.timeout")))
    }

    /// A reviewer that the user has named is not replaced by another agent, which may be weaker.
    async fn review_session(&self, choice: &Choice, launcher: &Launcher) -> Result<Session> {
        let (revision, config) = (self.branch.revision, &self.branch.revision.config);
        let (agent, task) = (choice.agent(config)?, self.branch.task);
        let (first, mut stand_ins) = choice.models.candidates(&agent, launcher, None).await;
        if config.reviewer == Reviewer::SameAgent {
            for name in revision.agents_for(task).filter(|it| *it != agent.name()) {
                let other = Agent::named(name, &config.agents)?;
                let model = revision.model_for(task, name).cloned();
                stand_ins.extend(other.can_review().then(|| AgentModel::new(other, model)));
            }
        }
        let stand_ins = stand_ins.into_iter().map(|it| it.knowing(self.answered));
        let latest = Timestamp::now().checked_add(LONGEST_WAIT)?;
        let patience = Patience::Until(self.deadline.map_or(latest, |it| it.min(latest)));
        let first = first.knowing(self.answered);
        Ok(Session::new(first, stand_ins.collect(), patience))
    }

    fn review_request(&self, verdict: &Verdict, evidence: &Evidence) -> Result<RunRequest> {
        let (worktree, revision) = (self.worktree, self.branch.revision);
        let what = format!("the work on the task {}", worktree.name);
        let subject = Subject::between(&what, &worktree.git, &verdict.from, &verdict.commit)?;
        for warning in subject.warnings() {
            self.worktree.recorder.note(EventKind::Notice, warning);
        }
        let Brief { spec, context, .. } = self.brief;
        let (record, proof) = (
            self.branch.record,
            evidence.proof.as_ref().context("the task has no proof")?,
        );
        let criteria = self.branch.task.criteria().iter().map(|criterion| {
            json!({ "text": criterion, "claim": evidence.account.answer_for(criterion) })
        });
        let concerns = proof.concerns();
        let is_open = |topic| concerns.iter().any(|concern| concern.topic == topic);
        let findings = proof
            .findings()
            .into_iter()
            .map(|(title, text)| format!("{title}: {text}"));
        let earlier = evidence
            .review
            .as_ref()
            .filter(|it| !it.answer.review.approves());
        let values = json!({
            "mission": revision.plan.mission,
            "context": context.trim(),
            "messages": record.messages,
            "criteria": Vec::from_iter(criteria),
            "summary": evidence.account.summary,
            "assumptions": record.assumptions,
            "reason": evidence.reason.text().filter(|it| !concerns.is_empty() && *it != evidence.account.summary),
            "results": Vec::from_iter(findings),
            "changes_old_tests": is_open(Topic::OldTests),
            "lacks_a_test": is_open(Topic::NewTests),
            "earlier_review": earlier.map(|it| it.answer.to_string()),
        });
        let templates = Templates::load(&revision.layout.checkout)?;
        let mut request = subject.request(&templates, false, "", spec)?;
        request.prompt += &format!("\n{}", templates.render("task-review.md", &values)?);
        request.scratch = worktree.scratch();
        Ok(request)
    }
}
