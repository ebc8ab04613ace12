//! What `--json` prints for `status`, `spec` and `merge --dry-run`. Scripts depend on these
//! names: add to them, and change none.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::Verdict;
use crate::plan::{MissionName, Pattern, Plan, Slug, Task};
use crate::state::{Pull, Snapshot, TaskStatus};
use crate::workflow::merge::MergeResult;

const VERSION: u32 = 1;

/// `session` is the name of the tmux session, if there is one.
pub fn status(snapshot: Option<&Snapshot>, session: Option<&str>) -> Value {
    let mission = snapshot.map(|snapshot| &snapshot.mission);
    json!({
        "version": VERSION,
        "mission": mission.map(|mission| &mission.plan.mission),
        "name": mission.map(|mission| &mission.layout.name),
        "base": mission.map(|mission| &mission.base),
        "running": snapshot.is_some_and(Snapshot::is_running),
        "session": session,
        "coordinator_pid": snapshot.and_then(|snapshot| snapshot.coordinator),
        "cost_usd": snapshot.and_then(|snapshot| snapshot.usage().cost_usd),
        "quota": snapshot.map(super::quota::json).unwrap_or_default(),
        "trouble": snapshot.and_then(|it| it.trouble().or(it.ledger.pulls.trouble.as_deref())),
        "follow_up": snapshot.and_then(Snapshot::follow_up).map(ToString::to_string),
        "qa_failure": snapshot.and_then(Snapshot::qa_failure),
        "tasks": snapshot.map(tasks).unwrap_or_default(),
    })
}

fn tasks(snapshot: &Snapshot) -> Vec<Value> {
    let tasks = snapshot.planned();
    tasks
        .map(|(it, status)| task(snapshot, it, status))
        .collect()
}

fn task(snapshot: &Snapshot, task: &Task, status: &TaskStatus) -> Value {
    let Snapshot {
        mission, ledger, ..
    } = snapshot;
    let (slug, record) = (&task.slug, &status.record);
    let attempts = task.attempts.iter().zip(&status.attempts);
    let attempts = attempts.map(|(attempt, status)| self::task(snapshot, attempt, status));
    json!({
        "slug": slug,
        "state": status.state,
        "reason": status.reason,
        "staged": status.staged,
        "branch": mission.layout.branch(slug),
        "worktree": mission.layout.worktree(slug.as_str()).to_string_lossy(),
        "site": record.site,
        "commit": ledger.merged.get(slug).or(record.verdict().map(|verdict| &verdict.commit)),
        "pid": status.pid,
        "turns": record.turns,
        "cost_usd": record.usage.cost_usd,
        "input_tokens": record.usage.input_tokens,
        "output_tokens": record.usage.output_tokens,
        "seconds": record.worked.as_secs(),
        "agent": record.agent,
        "needs": status.needs,
        "warnings": status.warnings(),
        "held": status.is_held(),
        "unverified": !mission.verifies(task),
        "flaky": snapshot.is_flaky(status),
        "assumptions": record.assumptions,
        "model": record.agent.as_ref().and_then(|agent| mission.model_for(task, agent)),
        "pull_request": ledger.pulls.of(slug).map(pull_request),
        "attempts": attempts.collect::<Value>(),
    })
}

fn pull_request(pull: &Pull) -> Value {
    json!({
        "number": pull.number(),
        "url": pull.opened.as_ref().map(|(_, address)| address),
        "branch": pull.branch,
        "state": pull.opened.as_ref().map(|_| pull.state),
        "draft": pull.is_draft,
        "checks": pull.checks,
        "problem": pull.problem,
    })
}

/// `edited` are the tasks whose specs hold edits of the user's.
pub fn plan(name: &MissionName, plan: &Plan, edited: &[Slug]) -> Value {
    let texts =
        |patterns: &[Pattern]| -> Value { patterns.iter().map(Pattern::to_string).collect() };
    let tasks = plan.tasks.iter().map(|task| {
        let scope = &task.scope;
        json!({
            "slug": task.slug,
            "goal": task.goal,
            "needs": task.needs,
            "scope": {
                "create": texts(&scope.create),
                "modify": texts(&scope.modify),
                "read": texts(&scope.read),
                "never": texts(&scope.never),
            },
            "acceptance": task.acceptance,
            "check": task.check,
            "new_tests": task.new_tests,
            "attempts": task.attempts.len().max(1),
            "spec": name.spec_file(&task.slug),
            "edited": edited.contains(&task.slug),
        })
    });
    json!({
        "version": VERSION,
        "mission": plan.mission,
        "questions": plan.questions,
        "secrets": plan.secrets,
        "notes": plan.notes,
        "requirements": plan.requirements,
        "tasks": tasks.collect::<Value>(),
    })
}

pub fn merge_preview(
    snapshot: &Snapshot,
    verdicts: &BTreeMap<Slug, Verdict>,
    result: &MergeResult,
) -> Value {
    let mission = &snapshot.mission;
    let tasks = mission.plan.tasks.iter().filter_map(|task| {
        let verdict = verdicts.get(&task.slug)?;
        Some(json!({
            "slug": task.slug,
            "commit": verdict.commit,
            "changes": verdict.stat,
            "warnings": verdict.warnings,
            "unverified": !mission.verifies(task),
        }))
    });

    json!({
        "version": VERSION,
        "base": mission.base,
        "order": result.landed,
        "tasks": tasks.collect::<Value>(),
        "left_out": result.refused,
    })
}
