//! Chooses among a task's competing attempts, once all of them have ended.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Interruption, Run, winner};
use crate::agent::{self, Agent, Models, RunRequest};
use crate::model::{EventKind, Verdict};
use crate::plan::{Reviewer, Slug, Task, strict_object};
use crate::prompt::Templates;
use crate::review::Subject;
use crate::state::{Awaits, Choice, State, TaskStatus};
use crate::text;

/// For the diffs of all attempts together.
const DIFF_BYTES: usize = 240_000;

/// An attempt that has passed the gate.
type Candidate<'a> = (&'a Slug, &'a Verdict);

#[derive(Deserialize)]
struct Answer {
    winner: String,
    reasons: String,
}

impl Run<'_> {
    pub(super) async fn choose(&self, slug: &Slug) -> Result<()> {
        let due = self.snapshot.worker(slug);
        let Some((task, status)) = due.filter(|(_, it)| it.awaits == Some(Awaits::Choice)) else {
            return self.finish(|_| {});
        };
        let choice = match candidates(status).as_slice() {
            [] => None,
            [(only, _)] => Some(by_swarm(only, reason_for_the_only(status).into())),
            several => match self
                .unless_interrupted(self.ask_reviewer(task, several))
                .await?
            {
                Err(Interruption::Stopped) => return Ok(()),
                Err(Interruption::Late(why)) => smallest(several, Some(why)),
                Ok(asked) => asked?.map_or_else(|why| smallest(several, why), Some),
            },
        };
        if let Some(Choice {
            winner, reasons, ..
        }) = &choice
        {
            (self.recorder).note(EventKind::Notice, format!("{winner} wins: {reasons}"));
        }
        winner::settle(self.project, status, choice)?;
        self.finish(|_| {})
    }

    /// The inner error is why the reviewer made no choice, or `None` if there is no reviewer.
    async fn ask_reviewer(
        &self,
        task: &Task,
        candidates: &[Candidate<'_>],
    ) -> Result<Result<Choice, Option<String>>> {
        let mission = &self.snapshot.mission;
        let Some(reviewer) = self.reviewer(task)? else {
            return Ok(Err(None));
        };
        let doing = format!("{} compares the attempts at {}", reviewer.agent, task.slug);
        self.recorder.note(EventKind::Checking, doing);
        let launcher = self.launcher("_reviewer", &mission.layout.checkout)?;
        let agent = reviewer.agent(&mission.config)?;
        let models = reviewer.models.candidates(&agent, &launcher, None).await;
        let labelled = Vec::from_iter(('A'..).map(String::from).zip(candidates));
        let request = self.request(task, &labelled)?;
        let validate = |answer: Value| {
            let Answer { winner, reasons } = serde_json::from_value(answer)?;
            let named = labelled.iter().find(|(label, _)| label == winner.trim());
            let (_, (winner, _)) = named.context("`winner` must be the letter of an attempt")?;
            anyhow::ensure!(!reasons.trim().is_empty(), "`reasons` is empty");
            let key = labelled
                .iter()
                .map(|(label, (slug, _))| format!("{label} is {slug}"));
            let reasons = self.recorder.clean(reasons.trim());
            Ok(Choice {
                winner: (*winner).clone(),
                by: reviewer.agent.clone(),
                reasons: format!("{reasons} ({})", text::list(key, usize::MAX)),
            })
        };
        let answer = self.ask(models, launcher, (request, "choice"), validate);
        Ok(answer.await?.map_err(Some))
    }

    /// As for the gate: the one that the config names, or else an agent of the task's that can review.
    fn reviewer(&self, task: &Task) -> Result<Option<agent::Choice>> {
        let mission = &self.snapshot.mission;
        let config = &mission.config;
        let named =
            |agent, model| agent::Choice::of_reviewer(agent, model, config, &self.project.env);
        let mut own = task.with_attempts().filter_map(|task| {
            let name = mission.agents_for(task).next()?;
            let can_review = Agent::named(name, &config.agents).is_ok_and(|it| it.can_review());
            can_review.then(|| (name, mission.model_for(task, name)))
        });
        Ok(match (&config.reviewer, own.next()) {
            (Reviewer::Named { agent, model }, _) => Some(named(agent, model.as_ref())?),
            (Reviewer::SameAgent, Some((agent, model))) => Some(agent::Choice {
                models: Models::Named(Vec::from_iter(model.cloned())),
                ..named(agent, None)?
            }),
            (Reviewer::SameAgent, None) | (Reviewer::Off, _) => None,
        })
    }

    /// It shows each patch and nothing else of an attempt, since even a worker's wording may give it away.
    fn request(&self, task: &Task, labelled: &[(String, &Candidate)]) -> Result<RunRequest> {
        let (project, mission) = (self.project, &self.snapshot.mission);
        let mut attempts = Vec::new();
        for (label, (_, verdict)) in labelled {
            let subject = Subject::between("", &project.git, &verdict.from, &verdict.commit)?;
            attempts.push(json!({
                "label": label,
                "stat": verdict.stat.to_string(),
                "warnings": verdict.warnings,
                "diff": subject.diff_within(DIFF_BYTES / labelled.len()),
            }));
        }
        let brief = project.files.brief(&task.slug).read()?.unwrap_or_default();
        let values = json!({
            "mission": mission.plan.mission,
            "spec": brief.spec.trim_end(),
            "context": brief.context.trim(),
            "attempts": attempts,
        });
        let labels = Vec::from_iter(labelled.iter().map(|(label, _)| label));
        Ok(RunRequest {
            brief: Templates::load(&mission.layout.checkout)?.render("choose.md", &values)?,
            prompt: "Compare the attempts, and choose one.".into(),
            schema: Some(strict_object(json!({
                "reasons": { "type": "string", "description": "What decides it, in a few sentences." },
                "winner": { "type": "string", "enum": labels },
            }))),
            ..RunRequest::default()
        })
    }
}

/// The attempts that have passed, in an order that says nothing of who made them. One that is held
/// counts only if all are.
fn candidates(task: &TaskStatus) -> Vec<Candidate<'_>> {
    let done = task.attempts.iter().filter(|it| it.state == State::Done);
    let mut passed = Vec::from_iter(done.filter_map(|it| Some((&it.slug, it.record.verdict()?))));
    if passed.iter().any(|(_, it)| it.warnings.is_empty()) {
        passed.retain(|(_, it)| it.warnings.is_empty());
    }
    passed.sort_by_key(|(_, verdict)| verdict.commit.as_str());
    passed
}

fn reason_for_the_only(task: &TaskStatus) -> &'static str {
    match task
        .attempts
        .iter()
        .filter(|it| it.state == State::Done)
        .count()
    {
        1 => "It is the only one that passed the gate.",
        _ => "It is the only one that is proven: the others that passed are held.",
    }
}

/// `failure` is why a reviewer made no choice.
fn smallest(candidates: &[Candidate], failure: Option<String>) -> Option<Choice> {
    let size = |(slug, Verdict { stat, .. }): &&Candidate| {
        (stat.added + stat.removed, stat.files, (*slug).clone())
    };
    let (winner, _) = candidates.iter().min_by_key(size)?;
    let why = match failure {
        Some(why) => format!("the reviewer made no choice: {}", text::one_line(&why, 300)),
        None => "there is no reviewer.".into(),
    };
    Some(by_swarm(
        winner,
        format!("It is the smallest patch, and {why}"),
    ))
}

fn by_swarm(winner: &Slug, reasons: String) -> Choice {
    Choice {
        winner: winner.clone(),
        by: "swarm".into(),
        reasons,
    }
}
