//! `swarm status --json`. Scripts depend on these names: add to them, and change none.

use serde_json::{Value, json};

use crate::state::Snapshot;

const VERSION: u32 = 1;

/// `session` is the name of the tmux session, if there is one.
pub fn status(snapshot: Option<&Snapshot>, session: Option<&str>) -> Value {
    let mission = snapshot.map(|snapshot| &snapshot.mission);
    json!({
        "version": VERSION,
        "mission": mission.map(|mission| &mission.plan.mission),
        "base": mission.map(|mission| &mission.base),
        "running": snapshot.is_some_and(Snapshot::is_running),
        "session": session,
        "coordinator_pid": snapshot.and_then(|snapshot| snapshot.coordinator),
        "cost_usd": snapshot.and_then(|snapshot| snapshot.usage().cost_usd),
        "trouble": snapshot.and_then(Snapshot::trouble),
        "tasks": snapshot.map(tasks).unwrap_or_default(),
    })
}

fn tasks(snapshot: &Snapshot) -> Vec<Value> {
    let Snapshot {
        mission, ledger, ..
    } = snapshot;
    let tasks = snapshot.planned().map(|(task, status)| {
        let (slug, record) = (&task.slug, &status.record);
        json!({
            "slug": slug,
            "state": status.state,
            "reason": status.reason,
            "staged": status.staged,
            "branch": slug.branch(),
            "worktree": mission.worktree(slug.as_str()).to_string_lossy(),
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
            "unverified": !mission.verifies(task),
            "flaky": snapshot.is_flaky(status),
            "assumptions": record.assumptions,
        })
    });
    tasks.collect()
}
