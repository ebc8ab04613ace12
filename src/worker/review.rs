//! The last step of the gate, where the config names a `reviewer`.
//!
//! A review can send a task back, but never keeps it from being done: whatever is short of an
//! approval becomes a warning in the verdict, so the task does not land unasked.

use anyhow::{Context, Result};
use tokio::time::timeout;

use super::Supervisor;
use crate::agent::Event;
use crate::delegate::review::{self, Review, Subject};
use crate::delegate::{Asker, Choice, Failure, Status, Wishes, reading_fence};
use crate::plan::{Reviewer, Tier};
use crate::spec::Templates;
use crate::state::{EventKind, Verdict};
use crate::text;
use crate::workspace::Workspace;

/// How many reviews may end with findings. The last of them sends nothing back.
const ROUNDS: u32 = 2;

impl Supervisor<'_> {
    /// The verdict, or the refusal as the agent should read it.
    pub(super) async fn review(
        &self,
        workspace: &Workspace<'_>,
        mut verdict: Verdict,
    ) -> Result<Result<Verdict, String>> {
        let (config, record) = (&workspace.mission.config, self.record.borrow().clone());
        let is_approved = record.approved.as_ref() == Some(&verdict.commit);
        let Some(reviewer) = config.reviewer.as_ref().filter(|_| !is_approved) else {
            return Ok(Ok(verdict));
        };
        let answer = match record.budget.objections {
            ROUNDS.. => None,
            _ => Some(self.ask_reviewer(workspace, reviewer, &verdict).await),
        };
        let warning = match answer {
            Some(Ok(review)) if review.approves() => {
                let said = format!("the reviewer approves: {}", review.summary);
                self.recorder.note(EventKind::Notice, said);
                self.update(|record| record.approved = Some(verdict.commit.clone()))?;
                return Ok(Ok(verdict));
            }
            Some(Ok(review)) => {
                let objection = self.recorder.clean(&objection(&review));
                let may_go_back = self.update(|record| {
                    record.objection = Some(objection.clone());
                    record.budget.objections += 1;
                    record.budget.objections < ROUNDS && record.budget.turns < config.limits.turns
                })?;
                if may_go_back {
                    return Ok(Err(format!(
                        "the reviewer objects: {objection}\n\
                         Fix each finding that is right, and commit. \
                         If one is wrong, say why.\n\n{review}"
                    )));
                }
                self.recorder.note(EventKind::Notice, review.to_string());
                format!("still has findings from its review: {objection}")
            }
            Some(Err(failure)) => {
                format!("is not reviewed: {}", self.recorder.clean(&failure.reason))
            }
            None => format!(
                "still has findings from its review: {}",
                record.objection.unwrap_or_default()
            ),
        };
        verdict.warnings.push(text::one_line(&warning, 400));
        Ok(Ok(verdict))
    }

    async fn ask_reviewer(
        &self,
        workspace: &Workspace<'_>,
        reviewer: &Reviewer,
        verdict: &Verdict,
    ) -> Result<Review, Failure> {
        let (mission, config) = (&workspace.mission, &workspace.mission.config);
        if self.spend_cap_reached()?.is_some() {
            return Err(Failure::new(Status::Quota, mission.spend_reason()));
        }
        let wishes = Wishes {
            agent: Some(reviewer.agent.clone()),
            model: reviewer.model.clone(),
            tier: Some(Tier::Pro),
            ..Wishes::default()
        };
        let choice = Choice::new(&wishes, config, &self.project.env)?;
        let agent = choice.agent(config).map_err(anyhow::Error::from)?;
        let what = format!("the work on the task {}", self.slug);
        let subject = Subject::between(&what, &workspace.git, &verdict.from, &verdict.commit)?;
        let brief = self.project.files.brief(self.slug).read()?;
        let spec = brief.context("the task has no brief")?.spec;
        let mut request =
            subject.request(&Templates::load(&mission.checkout)?, false, "", &spec)?;
        (request.scratch, request.budget_usd) = (self.scratch(), self.project.money_left()?);

        let mut launcher = workspace.launcher()?;
        launcher.fence = reading_fence(config, &agent, &launcher.env, &mission.checkout);
        launcher.env.set("SWARM_TASK", "_reviewer");
        let watcher = |event: &Event| match event {
            Event::Used(usage) => self.record.borrow_mut().usage += *usage,
            event => self.recorder.note_agent(event),
        };
        self.recorder
            .note(EventKind::Checking, format!("a review by {}", agent.name()));
        for warning in subject.warnings() {
            self.recorder.note(EventKind::Notice, warning);
        }
        let asker = Asker::new(&agent, launcher, config.limits.idle, &watcher);
        asker.use_models(&choice.models).await;
        let late = |_| {
            let limit = text::duration(choice.timeout);
            Failure::new(
                Status::Timeout,
                format!("no review after {limit} (delegate.timeout)"),
            )
        };
        let answer = timeout(choice.timeout, review::ask(&asker, &mut request)).await;
        answer
            .map_err(late)??
            .map_err(|refused| review::invalid(&refused.mistake))
    }
}

/// The titles of the findings, in one line.
fn objection(review: &Review) -> String {
    let titles = review.findings.iter().map(|finding| &finding.title);
    match text::list(titles, 3) {
        none if none.is_empty() => text::one_line(&review.summary, 200),
        titles => text::one_line(&titles, 200),
    }
}
