//! The record of jobs, and ending them.

use crate::support::{Sandbox, alive, assert_has, kill, until};

#[test]
fn twenty_jobs_at_once_lose_nothing() {
    // The scripted agent's own count of runs is not made for a crowd.
    let sb = Sandbox::new();
    let agent = sb.notes().join("last-line.sh");
    sb.write_script(&agent, ". $NOTES/verbs.sh; hold all; tail -n 1");
    sb.config(&format!(
        "agents: {{ echo: {{ command: [{agent:?}] }} }}\ndelegate: {{ agent: echo }}"
    ));
    let start = |n| sb.spawn_swarm(&["delegate", "--background", &format!("Task {n}")]);
    let starting: Vec<_> = (0..20).map(start).collect();
    let ids: Vec<_> = starting
        .into_iter()
        .map(|job| job.wait().ok().stdout)
        .collect();
    assert_eq!(
        sb.swarm(&["jobs"]).ok().stdout.matches("running").count(),
        20
    );
    sb.swarm(&["jobs", "result"])
        .exits(124)
        .says("still running");
    sb.swarm(&["jobs", "cancel"]).exits(2).says("several jobs");
    sb.release("all");
    for (n, id) in ids.iter().enumerate() {
        let result = sb.swarm(&["jobs", "result", "--wait", &id[..6]]).ok();
        assert_eq!(result.stdout, format!("Task {n}\n"));
    }
    assert_eq!(sb.jobs().len(), 20);
}

#[test]
fn a_job_ends_with_all_that_it_started_and_is_never_shown_running_afterwards() {
    let sb = Sandbox::with_script(&["echo Working; hold a", "hold b", "hold c"]);
    sb.swarm(&["jobs"]).ok().says("no jobs");
    sb.swarm(&["jobs", "result", "abc"]).exits(2).says("no job");
    let watch = sb.spawn_swarm(&["jobs", "watch"]);
    let sees = |line: String| until(&line, || watch.so_far().stdout.contains(&line));

    let id = sb.delegate_in_background(&["First"]);
    let agent = sb.until_held("a");
    sees(format!("{id} ── ask with scripted: First\n{id} Working\n"));
    sb.swarm(&["jobs", "cancel", "--all"])
        .ok()
        .says("Cancelled");
    assert!(!alive(agent));
    sees(format!("{id} ✗ cancelled"));
    sb.swarm(&["jobs", "cancel", &id])
        .ok()
        .says("already ended");
    sb.swarm(&["jobs", "result"]).exits(2).says("cancelled");

    let id = sb.delegate_in_background(&["Second"]);
    let agent = sb.until_held("b");
    kill(&[sb.holder(&format!("jobs/{id}/lock")).unwrap()]);
    sb.until_job(&id, "died");
    until("the agent is gone", || !alive(agent));

    let foreground = sb.spawn_swarm(&["delegate", "Third"]);
    let agent = sb.until_held("c");
    sb.sh(&format!("kill -INT {}", foreground.pid()));
    foreground.wait().exits(2).says("interrupted");
    assert!(!alive(agent));
    assert_has(&sb.swarm(&["jobs"]).ok().stdout, "ask   died");
}
