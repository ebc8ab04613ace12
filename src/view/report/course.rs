//! What the swarm did about setbacks: competing attempts, rescues and rounds of QA.

use jiff::Timestamp;
use serde::Serialize;

use crate::attempt::account_of;
use crate::plan::{Slug, Task};
use crate::state::{Choice, QaOutcome, Snapshot, State, TaskStatus};
use crate::text;
use crate::view::table;

/// One row of the comparison of a task's competing attempts.
#[derive(Serialize)]
pub struct AttemptReport {
    pub slug: Slug,
    /// The agent, with its model if one was named.
    pub worker: String,
    /// Such as "chosen", or why it failed.
    pub outcome: String,
    /// Empty unless it passed the gate.
    pub stat: String,
    pub turns: u32,
    pub time: String,
    pub cost: String,
}

/// One thing that the swarm decided by itself.
#[derive(Serialize)]
pub struct Decision {
    pub at: Timestamp,
    pub clock: String,
    pub what: String,
    /// What led to it.
    pub causes: Vec<String>,
}

pub fn attempts(snapshot: &Snapshot, task: &Task, status: &TaskStatus) -> Vec<AttemptReport> {
    let winner = snapshot
        .follow_ups
        .choices
        .get(&task.slug)
        .map(|it| &it.winner);
    let begun = task.attempts.iter().zip(&status.attempts);
    let begun = begun.filter(|(_, status)| status.record.starts > 0);
    let report = |(attempt, status): (&Task, &TaskStatus)| {
        let record = &status.record;
        let reason = status.reason.as_deref().unwrap_or_default();
        let outcome = match (status.state, status.warnings().first()) {
            _ if winner == Some(&attempt.slug) => "chosen".into(),
            (State::Done, Some(warning)) => format!("held: it {warning}"),
            (State::Done, None) => "passed".into(),
            (state, _) => format!("{state}: {}", reason.lines().next().unwrap_or_default()),
        };
        AttemptReport {
            slug: attempt.slug.clone(),
            worker: text::one_line(
                &snapshot
                    .mission
                    .describe_worker(attempt, record.agent_name()),
                80,
            ),
            outcome: text::one_line(&outcome, 200),
            stat: record
                .verdict()
                .map(|it| it.stat.to_string())
                .unwrap_or_default(),
            turns: record.turns,
            time: text::duration(record.worked),
            cost: table::cost(record.usage).unwrap_or_default(),
        }
    };
    begun.map(report).collect()
}

/// Such as "claude chose auth.2. It handles an empty name."
pub fn choice(
    Choice {
        winner,
        by,
        reasons,
    }: &Choice,
) -> String {
    text::plain(&format!("{by} chose {winner}. {reasons}"))
}

/// The attempts that came before the task's present one.
pub fn earlier_attempts(status: &TaskStatus) -> Vec<String> {
    let record = &status.record;
    let is_last_present = record.is_at_a_dead_end && status.awaits.is_none();
    let earlier = record
        .dead_ends
        .len()
        .saturating_sub(is_last_present.into());
    record
        .dead_ends
        .iter()
        .take(earlier)
        .map(account_of)
        .collect()
}

/// The new plans and the rounds of QA, oldest first.
pub fn decisions(snapshot: &Snapshot) -> Vec<Decision> {
    let decision = |at, what: String, causes: Vec<String>| Decision {
        clock: text::clock(at),
        what: text::plain(&what),
        causes: causes.iter().map(|it| text::one_line(it, 300)).collect(),
        at,
    };
    let replans = snapshot.follow_ups.replans.iter().map(|replan| {
        let dead_ends = replan.dead_ends.iter().rev().take(2).rev();
        let what = format!("{} was stuck; {}", replan.slug, replan.account);
        let is_replaced =
            snapshot.mission.dropped.contains(&replan.slug) && !replan.added.is_empty();
        let kept = is_replaced.then(|| {
            format!(
                "Its work stays on {}",
                snapshot.mission.layout.branch(&replan.slug)
            )
        });
        decision(
            replan.at,
            what,
            dead_ends.map(account_of).chain(kept).collect(),
        )
    });
    let rounds = (1..)
        .zip(&snapshot.follow_ups.qa_rounds)
        .map(|(number, round): (usize, _)| {
            let failures = round.failures.iter();
            let failures =
                failures.map(|(task, criterion)| format!("Failed for {task}: {criterion}"));
            let verdict = match round.outcome {
                QaOutcome::Passed(_) => "passed",
                QaOutcome::Discarded => "does not count",
                _ => "did not pass",
            };
            decision(
                round.at,
                format!("QA round {number} {verdict}: {round}"),
                failures.collect(),
            )
        });
    let mut decisions = Vec::from_iter(replans.chain(rounds));
    decisions.sort_by_key(|decision| decision.at);
    decisions
}
