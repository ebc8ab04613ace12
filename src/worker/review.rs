//! The last step of the gate: a second agent reads the work, in a fresh conversation.
//!
//! A review can send a task back, but never keeps it from being done: whatever is short of an
//! approval becomes a warning in the verdict, so the task does not land unasked.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Supervisor;
use super::evidence::{Evidence, Reviewed};
use super::gate::Outcome;
use crate::agent::{Agent, Event, Request};
use crate::delegate::review::{Subject, TaskReview};
use crate::delegate::{Asker, Choice, Failure, Models, Status, Wishes, reading_fence};
use crate::plan::{Reviewer, Tier};
use crate::proof::{Concern, Topic};
use crate::spec::Templates;
use crate::state::{Brief, EventKind, Mission, Verdict};
use crate::store::digest;
use crate::text;
use crate::workspace::Workspace;

/// How many reviews may end with findings. The last of them sends nothing back.
const ROUNDS: u32 = 3;

impl Supervisor<'_> {
    /// Each of `concerns` becomes a warning, unless the reviewer approves and agrees with it.
    pub(super) async fn review(
        &self,
        workspace: &Workspace<'_>,
        mut verdict: Verdict,
        concerns: &[Concern],
        mut evidence: Evidence,
    ) -> Result<Outcome> {
        let mut approval = None;
        if let Some(choice) = self.reviewer(&workspace.mission)? {
            if self.has_unread_messages() {
                return Ok(Outcome::MessageFirst);
            }
            let subject = self.digest_of_the_work(&verdict, concerns)?;
            let earlier = evidence.review.as_ref();
            let has_no_round_left = self.record.borrow().budget.objections >= ROUNDS;
            let stands = earlier.is_some_and(|it| it.subject == subject || has_no_round_left);
            let mut failure = None;
            if !stands {
                match self
                    .ask_reviewer(workspace, &choice, &verdict, &evidence)
                    .await
                {
                    Ok(answer) => {
                        let (agent, commit) = (choice.agent, verdict.commit.clone());
                        let answer = self.cleaned(&answer)?;
                        evidence.review = Some(Reviewed {
                            agent,
                            commit,
                            subject,
                            answer: answer.clone(),
                        });
                        self.evidence().write(&evidence)?;
                        if let Some(refusal) = self.take_answer(&answer)? {
                            return Ok(Outcome::Refused(refusal));
                        }
                    }
                    Err(why) => failure = Some(self.recorder.clean(&why.reason)),
                }
            }
            let warning = match (failure, evidence.review.as_ref().map(|it| &it.answer)) {
                (Some(why), _) => Some(format!("is not reviewed: {why}")),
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
        Ok(Outcome::Passed(verdict))
    }

    /// `None` if this task has no reviewer.
    fn reviewer(&self, mission: &Mission) -> Result<Option<Choice>> {
        let (config, task) = (&mission.config, self.task(mission)?);
        let choose = |agent: &String, model: Option<&String>| {
            let wishes = Wishes {
                agent: Some(agent.clone()),
                model: model.cloned(),
                tier: Some(Tier::Pro),
                ..Wishes::default()
            };
            Choice::new(&wishes, config, &self.project.env)
        };
        // The agent that is at work may be a fallback, while the task's own is out of quota.
        let working = self.record.borrow().agent.clone();
        let mut own = working
            .iter()
            .map(String::as_str)
            .chain(mission.agents_for(task).take(1));
        let own =
            own.find(|name| Agent::named(name, &config.agents).is_ok_and(|it| it.can_review()));
        Ok(match (&config.reviewer, own) {
            (Reviewer::Named { agent, model }, _) => Some(choose(agent, model.as_ref())?),
            (Reviewer::SameAgent, Some(agent)) => Some(Choice {
                models: Models::Named(Vec::from_iter(mission.model_for(task, agent).cloned())),
                ..choose(&agent.into(), None)?
            }),
            (Reviewer::SameAgent, None) | (Reviewer::Off, _) => None,
        })
    }

    /// It names the changes and not the commit, so that a review outlasts a change of the base.
    fn digest_of_the_work(&self, verdict: &Verdict, concerns: &[Concern]) -> Result<String> {
        let files = self
            .project
            .git
            .file_versions(&verdict.from, &verdict.commit)?;
        let files = files.iter().map(|file| {
            [&file.old, &file.new]
                .map(|side| side.as_ref().map(|it| (it.path.to_string_lossy(), &it.id)))
        });
        let concerns = Vec::from_iter(concerns.iter().map(|concern| &concern.warning));
        let turns = self.record.borrow().turns;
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
            self.recorder.note(EventKind::Notice, said);
            return Ok(None);
        }
        let objections = self.update(|record| {
            record.budget.objections += 1;
            record.budget.objections
        })?;
        if objections >= ROUNDS || !self.has_a_turn_left()? {
            self.recorder.note(EventKind::Notice, answer.to_string());
            return Ok(None);
        }
        Ok(Some(format!(
            "the reviewer objects: {}\n\
             Fix each finding that is right, and commit. If one is wrong, say why.\n\n{answer}",
            answer.objection()
        )))
    }

    async fn ask_reviewer(
        &self,
        workspace: &Workspace<'_>,
        choice: &Choice,
        verdict: &Verdict,
        evidence: &Evidence,
    ) -> Result<TaskReview, Failure> {
        let (mission, config) = (&workspace.mission, &workspace.mission.config);
        let no_money = || Failure::new(Status::Quota, mission.spend_reason());
        if self.spend_cap_reached()?.is_some() {
            return Err(no_money());
        }
        let agent: Agent = choice.agent(config).map_err(anyhow::Error::from)?;
        self.recorder
            .note(EventKind::Checking, format!("a review by {}", agent.name()));
        let mut request = self.review_request(workspace, verdict, evidence)?;
        let mut launcher = workspace.launcher()?;
        launcher.fence = reading_fence(config, &agent, &launcher.env, &mission.checkout);
        launcher.env.set("SWARM_TASK", "_reviewer");
        let cap_reached = Notify::new();
        let watcher = |event: &Event| match event {
            // On disk at once, where the other workers see it. The next write makes up for a failure.
            Event::Used(usage) => {
                let _ = self.update(|record| record.usage += *usage);
                if matches!(self.spend_cap_reached(), Ok(Some(_))) {
                    cap_reached.notify_one();
                }
            }
            event => self.recorder.note_agent(event),
        };
        let asker = Asker::new(&agent, launcher, config.limits.idle, &watcher);
        let latest = Timestamp::now().checked_add(choice.timeout);
        let models = self.record.borrow().answered.get(agent.name()).cloned();
        let models = models.filter(|_| config.reviewer == Reviewer::SameAgent);
        let answered_at = models.and_then(|models| models.into_values().max());
        let asker = asker.patient_until(latest.unwrap_or(Timestamp::MAX), answered_at);
        asker.use_models(&choice.models).await;
        let asking = TaskReview::ask(&asker, &mut request, self.task(mission)?.criteria());
        let answer = tokio::select! {
            biased;
            answer = timeout(choice.timeout, asking) => answer,
            () = cap_reached.notified() => return Err(no_money()),
        };
        answer.unwrap_or_else(|_| {
            let reason = format!(
                "no review after {} (delegate.timeout)",
                text::duration(choice.timeout)
            );
            Err(Failure::new(Status::Timeout, reason))
        })
    }

    fn review_request(
        &self,
        workspace: &Workspace,
        verdict: &Verdict,
        evidence: &Evidence,
    ) -> Result<Request> {
        let mission = &workspace.mission;
        let what = format!("the work on the task {}", self.slug);
        let subject = Subject::between(&what, &workspace.git, &verdict.from, &verdict.commit)?;
        for warning in subject.warnings() {
            self.recorder.note(EventKind::Notice, warning);
        }
        let brief = self.project.files.brief(self.slug).read()?;
        let Brief { spec, context, .. } = brief.context("the task has no brief")?;
        let (record, proof) = (
            self.record.borrow(),
            evidence.proof.as_ref().context("the task has no proof")?,
        );
        let criteria = self.task(mission)?.criteria().iter().map(|criterion| {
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
            "mission": mission.plan.mission,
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
        let templates = Templates::load(&mission.checkout)?;
        let mut request = subject.request(&templates, false, "", &spec)?;
        request.prompt += &format!("\n{}", templates.render("task-review.md", &values)?);
        (request.scratch, request.budget_usd) = (self.scratch(), self.project.money_left()?);
        Ok(request)
    }
}
