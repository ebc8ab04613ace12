//! The steps of the gate that ask whether green work is done: the worker's account, and the proof.

use std::fmt::Write;

use anyhow::Result;

use super::Supervisor;
use super::evidence::{Evidence, Reason};
use super::gate::Outcome;
use crate::proof::{Concern, Proof, Topic};
use crate::spec::reply::Account;
use crate::state::{Phase, Verdict};
use crate::store::JsonFile;
use crate::text::{self, Tail};
use crate::workspace::Workspace;

/// Enough of a check's output to show why a test fails, and to leave room for the advice.
const OUTPUT_BYTES: usize = 3000;

const ON_OLD_TESTS: &str = "The tests that were there before you are promises to the user. If \
    your code broke one, fix the code and restore the test. If the task itself asks for this \
    change, keep it, and open your reply with the reason, quoting the part of the task that asks.";

const ON_NEW_TESTS: &str = "No test fails without your changes to the code, so nothing shows \
    that they work. Finish whatever is missing, and add a test that fails without it and that a \
    check runs. If no test is possible, open your reply with the reason.";

impl Supervisor<'_> {
    pub(super) fn evidence(&self) -> JsonFile<Evidence> {
        Evidence::file(&self.project.files, self.slug)
    }

    /// `reply` is what the worker said before its promise.
    pub(super) fn note_account(&self, reply: &str) -> Result<()> {
        let mission = self.project.mission()?;
        let mut account = Account::read(reply, self.task(&mission)?.criteria());
        if let Some(subject) = &account.subject {
            let is_safe = self.project.secrets()?.secret_in(subject)?.is_none();
            self.record.borrow_mut().subject = is_safe.then(|| text::one_line(subject, 200));
        }
        account = self.cleaned(&account)?;
        self.evidence().update(|evidence| {
            // A reply to a repair may speak of the repair alone.
            let mut earlier = std::mem::take(&mut evidence.account.criteria);
            earlier.retain(|answer| account.answer_for(&answer.criterion).is_none());
            account.criteria.extend(earlier);
            if matches!(evidence.reason, Reason::Asked(_)) {
                evidence.reason = Reason::Given(account.summary.clone());
            }
            (evidence.account, evidence.proof) = (account, None);
        })
    }

    /// The refusal, if the worker itself says that a criterion is not met.
    pub(super) fn unmet_criteria(&self, criteria: &[String]) -> Result<Option<String>> {
        let account = self.evidence().read_or_default()?.account;
        let unmet = criteria.iter().zip(1..).filter(|(criterion, _)| {
            let answer = account.answer_for(&self.recorder.clean(criterion));
            answer.is_some_and(|answer| !answer.met)
        });
        let unmet = unmet
            .map(|(criterion, number)| format!("{number} ({})", text::one_line(criterion, 200)));
        let unmet = text::list(unmet, 10);
        Ok((!unmet.is_empty()).then(|| {
            format!(
                "by its own account, the work does not meet criterion {unmet}\n\
                 Finish it, and say so with `CRITERION <number>: MET - <what shows it>`. If that \
                 cannot be done, say why and declare yourself blocked."
            )
        }))
    }

    /// For work whose checks have passed. It goes back once for each concern, and is then held.
    pub(super) async fn prove(
        &self,
        workspace: &Workspace<'_>,
        verdict: Verdict,
    ) -> Result<Outcome> {
        if self.has_unread_messages() {
            return Ok(Outcome::MessageFirst);
        }
        let is_flaky =
            self.record.borrow().flaky || self.project.files.ledger().read_or_default()?.flaky_base;
        let task = self.task(&workspace.mission)?;
        let proof = self.cleaned(&Proof::gather(workspace, task, &verdict, is_flaky).await?)?;
        self.record.borrow_mut().flaky |= proof.flaky && !is_flaky;
        let (concerns, may_go_back) = (proof.concerns(), self.has_a_turn_left()?);
        let mut evidence = self.evidence().read_or_default()?;
        evidence.proof = Some(proof);
        let is_new = |concern: &&Concern| {
            concern
                .subjects
                .iter()
                .any(|it| !evidence.asked_about.contains(it))
        };
        let new: Vec<_> = concerns.iter().filter(is_new).collect();
        let goes_back = may_go_back && !new.is_empty();
        if goes_back {
            let subjects = new.iter().flat_map(|concern| concern.subjects.clone());
            evidence.asked_about.extend(subjects);
            evidence.reason = Reason::Asked(verdict.commit.clone());
        }
        self.evidence().write(&evidence)?;
        match goes_back {
            true => Ok(Outcome::Refused(refusal(&new)?)),
            false => self.review(workspace, verdict, &concerns, evidence).await,
        }
    }

    /// A worker that fails to answer a concern leaves the work as it was: green, and maybe right.
    /// So that work is held, in the place of the `ending`.
    pub(super) async fn held_if_unanswered(&self, ending: Phase) -> Result<Phase> {
        let reason = self.evidence().read_or_default()?.reason;
        let (Phase::Failed(_), Reason::Asked(commit)) = (&ending, reason) else {
            return Ok(ending);
        };
        if self.project.repo.tip(&self.slug.branch())? != Some(commit) {
            return Ok(ending);
        }
        Ok(match self.gate().await? {
            Outcome::Passed(verdict) => Phase::Done(verdict),
            Outcome::Refused(_) | Outcome::MessageFirst => ending,
        })
    }

    /// `value` with each of its texts as it may be stored and shown.
    pub(super) fn cleaned<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        value: &T,
    ) -> Result<T> {
        let mut json = serde_json::to_value(value)?;
        let mut pending = vec![&mut json];
        while let Some(part) = pending.pop() {
            match part {
                serde_json::Value::String(text) => *text = self.recorder.clean(text),
                serde_json::Value::Array(items) => pending.extend(items),
                serde_json::Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        Ok(serde_json::from_value(json)?)
    }
}

fn refusal(concerns: &[&Concern]) -> Result<String> {
    let warnings: Vec<_> = concerns.iter().map(|it| it.warning.as_str()).collect();
    let mut refusal = format!("the work {}\n", warnings.join("; it "));
    for (topic, advice) in [
        (Topic::OldTests, ON_OLD_TESTS),
        (Topic::NewTests, ON_NEW_TESTS),
    ] {
        if concerns.iter().any(|concern| concern.topic == topic) {
            writeln!(refusal, "{advice}")?;
        }
    }
    refusal += "What you keep as it is goes to the user with your reason.";
    for output in concerns
        .iter()
        .filter_map(|concern| concern.output.as_ref())
    {
        let mut tail = Tail::new(OUTPUT_BYTES);
        tail.push(output);
        write!(refusal, "\n\nThe old tests on your code:\n{}", tail.text())?;
    }
    Ok(refusal)
}
