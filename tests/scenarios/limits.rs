//! Nothing runs for ever: crashes, hangs, rate limits, and the limits of the whole mission.

use std::time::Duration;

use crate::steps::{each, until_gone};
use crate::support::*;

const HANG: &str = "sleep 600 & note hung $!; note hung $$; wait";

#[test]
fn an_agent_that_crashes_is_started_again_with_its_work() {
    each(["exit 3", "kill -9 $$"], |crash| {
        let sb = Sandbox::with_tasks(&["a"]);
        let locked = "touch $(git rev-parse --git-path index.lock)";
        sb.agent("a", &[&format!("put a/draft; {locked}; {crash}"), "finish"]);
        sb.lands_everything();
        assert!(sb.exists("a/draft"));
        assert_eq!(sb.turns("a"), [1, 2]);
    });
}

#[test]
fn the_fifth_crash_in_a_row_fails_the_task_with_its_last_output() {
    let sb = Sandbox::with_tasks(&["a"]);
    let crash = "note times $(date +%s); work; echo segfault $RUN >&2; exit 1";
    sb.agent("a", &[crash]);
    sb.run_to_failure();
    sb.task("a").is(State::Failed).because("segfault 5");
    let times = sb.noted_pids("times");
    assert!(times[4] - times[0] >= 1 + 2 + 4 + 8, "{times:?}");
    assert!(sb.has_file("worker/a", "a/work.txt"));
}

#[test]
fn an_agent_that_hangs_is_ended_with_its_children_and_tried_again() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.checked_config("limits: { idle: 2s }");
    sb.agent("a", &[&format!("trap '' TERM; {HANG}"), "finish"]);
    sb.run_to_end();
    until_gone(&sb.noted_pids("hung"));
}

#[test]
fn a_check_that_hangs_is_ended_with_its_children_and_tried_again() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check(&format!("if [ -e a/loop ]; then {HANG}; fi"));
    sb.checked_config("limits: { check_time: 2s }");
    sb.agent("a", &["put a/loop; finish", "rm a/loop; finish"]);
    sb.run_to_end();
    assert_has(&sb.feedback("a", 2), "timed out");
    until_gone(&sb.noted_pids("hung"));
}

#[test]
fn a_task_that_never_finishes_fails_at_its_limit_and_launch_gives_it_fresh_ones() {
    let cases = [
        ("turns: 2", "put a/$RUN", "limits.turns"),
        ("stuck_turns: 2", "true", "limits.stuck_turns"),
        ("task_time: 3s", "hold a", "limits.task_time"),
    ];
    each(cases, |(limit, dawdle, reason)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.checked_config(&format!("limits: {{ {limit} }}"));
        sb.agent("a", &[&format!("put a/draft; {dawdle}")]);
        sb.run_to_failure();
        sb.task("a").is(State::Failed).because(reason);
        sb.agent("a", &["finish"]);
        // Only a limit on time could run out again, on a busy machine.
        sb.checked_config("limits: { turns: 2, stuck_turns: 2 }");
        sb.lands_everything();
        assert!(sb.exists("a/draft"));
    });
}

#[test]
fn a_rate_limit_pauses_every_worker_on_that_agent_and_costs_no_turn() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.checked_config("limits: { turns: 2 }");
    let limited = "[ -e $NOTES/quota.released ] || exit 75; finish";
    sb.agent("a", &[&format!("hold a; {limited}")]);
    sb.agent("b", &["hold b; work", limited]);
    sb.launch();
    sb.until_held("b");
    sb.release("a");
    sb.until_state("a", State::Paused).because("until");
    sb.task("b").is(State::Working);
    sb.release("b");
    sb.until_state("b", State::Paused).because("rate limit");
    sb.release("quota");
    sb.wait().ok();
    assert_eq!((sb.task("a").turns, sb.task("b").turns), (1, 2));
}

#[test]
fn the_task_clock_stands_still_during_a_rate_limit() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.checked_config("limits: { task_time: 6s }");
    // These back off for 1, 2 and 4 seconds.
    sb.agent("a", &["exit 75", "exit 75", "exit 75", "finish"]);
    sb.run_to_end();
    assert_eq!(sb.turns("a"), [1, 1, 1, 1]);
}

#[test]
fn after_a_pause_the_task_nearest_to_done_goes_first() {
    let sb = Sandbox::with_tasks(&["far", "near"]);
    sb.agent("far", &["hold far", "note order far; finish"]);
    sb.agent("near", &["promise", "hold near", "note order near; finish"]);
    sb.launch();
    sb.until_held("far");
    sb.until_held("near");
    sb.swarm(&["stop"]).ok();
    sb.checked_config("limits: { parallel: 1 }");
    sb.run_to_end();
    assert_eq!(sb.noted("order"), ["near", "far"]);
}

#[test]
fn the_fallback_takes_over_from_an_agent_that_is_out_of_quota() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.checked_config(
        "agent: spent\nfallback: [scripted]\nagents: { spent: { command: [sh, -c, exit 75] } }",
    );
    sb.lands_everything();
    assert_eq!(sb.turns("a"), [1]);
}

#[test]
fn talk_of_rate_limits_pauses_nothing() {
    let sb = Sandbox::with_tasks(&["a"]);
    let talk = "echo 'API Error: 429 usage limit reached, rate_limit_error' | tee /dev/stderr";
    let snippets = ["true", "exit 1", "finish"].map(|then| format!("{talk}; {then}"));
    sb.agent("a", &snippets.each_ref().map(String::as_str));
    sb.run_to_end();
    assert_eq!(sb.turns("a"), [1, 2, 3]);
}

#[test]
fn an_agent_that_cannot_run_is_refused_at_once_with_the_fix() {
    let cases = [
        ("agent: claude", "install"),
        (
            "agent: x\nagents: { x: { command: [/no/agent] } }",
            "/no/agent",
        ),
        ("agent: clod", "clod"),
    ];
    each(cases, |(config, said)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.hide_programs(&["claude"]);
        sb.checked_config(config);
        sb.swarm(&["launch"]).refused().says(said);
        assert!(sb.refs("refs/heads/worker").is_empty());
    });
}

#[test]
fn the_deadline_stops_the_swarm_in_good_order_and_launch_resumes() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["put a/draft; hold a", "finish"]);
    sb.launch();
    let agent = sb.until_held("a");
    let soon = jiff::Timestamp::now() + Duration::from_secs(6);
    sb.checked_config(&format!("limits: {{ until: '{}' }}", soon.strftime("%T")));
    sb.run_to_failure();
    sb.task("a").is(State::Stopped).because("limits.until");
    until_gone(&[agent]);
    sb.lands_everything();
    assert!(sb.exists("a/draft"));
}

#[test]
fn a_full_disk_holds_the_work_until_there_is_room() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.checked_config("limits: { free_disk: 900TB }");
    sb.launch().says("disk");
    sb.until_state("a", State::Paused).because("disk");
    assert_eq!(sb.runs("a"), 0);
    sb.checked_config("");
    sb.lands_everything();
}

#[test]
fn notify_hears_once_of_each_failure_and_of_the_end() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.checked_config("notify: cat >>$NOTES/events.note; false");
    sb.agent("b", &["give_up 'No $(key)'"]);
    sb.run_to_failure();
    let parse = |line: &String| serde_json::from_str(line).unwrap();
    let mut events: Vec<serde_json::Value> = sb.noted("events").iter().map(parse).collect();
    events.sort_by_key(|event| event["event"].to_string());
    let [blocked, ended] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!(blocked["task"], "b");
    assert_eq!(blocked["reason"], "No $(key)");
    assert_eq!(ended["succeeded"], false);
}

#[test]
fn a_disk_that_fills_up_pauses_a_worker_when_its_turn_ends() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent(
        "a",
        &["hold a; put a/$RUN; sleep 0.2; [ ! -e $NOTES/room.released ] || finish"],
    );
    sb.launch();
    sb.until_held("a");
    sb.checked_config("limits: { free_disk: 900TB }");
    sb.launch();
    sb.release("a");
    sb.until_state("a", State::Paused).because("disk");
    sb.release("room");
    sb.checked_config("");
    sb.lands_everything();
}

#[test]
fn an_agent_may_be_silent_for_as_long_as_the_check_takes() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check("[ -e a ] || sleep 4");
    sb.checked_config("limits: { idle: 1s }");
    sb.agent("a", &["sleep 1.5; finish"]);
    sb.run_to_end();
    assert_eq!(sb.runs("a"), 1);
}

/// In a machine's sleep the time of day goes on, and the clock that measures durations does not.
/// libfaketime gives every process of the swarm just that. macOS lets no library into `sh`.
#[cfg(target_os = "linux")]
#[test]
fn a_laptop_that_slept_for_nine_hours_costs_no_task_its_time() {
    let sb = Sandbox::with_tasks(&["in-a-turn", "in-a-check"]);
    sb.commit_check("if [ -e in-a-check ]; then hold check; fi");
    sb.agent("in-a-turn", &["hold agent; note time $(date +%s); finish"]);
    let clock = sb.tmp().join("clock");
    sb.write(&clock, "+0");
    sb.set_env("LD_PRELOAD", sb.sh("faketime -m now printenv LD_PRELOAD"));
    sb.set_env("FAKETIME_TIMESTAMP_FILE", &clock);
    sb.set_env("FAKETIME_NO_CACHE", "1");
    sb.set_env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    sb.launch();
    sb.until_held("agent");
    sb.until_held("check");

    let evening: u64 = sb.sh("date +%s").parse().unwrap();
    sb.sh("cd $TMPDIR; echo +9h >clock.new && mv clock.new clock");
    // Each supervisor looks at its clocks once a second.
    std::thread::sleep(Duration::from_millis(2500));
    sb.task("in-a-turn").is(State::Working);
    sb.release("agent");
    sb.release("check");
    sb.wait().ok();
    assert!(sb.note("time").parse::<u64>().unwrap() >= evening + 9 * 3600);
    assert_eq!(sb.turns("in-a-turn"), [1]);
    assert_eq!(sb.turns("in-a-check"), [1]);
    let status: serde_json::Value =
        serde_json::from_str(&sb.swarm(&["status", "--json"]).stdout).unwrap();
    assert!(status["tasks"][0]["seconds"].as_u64().unwrap() < 3600);
}

#[test]
fn a_new_launch_brings_its_account_to_a_worker_that_is_rate_limited() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent(
        "a",
        &[r#"put a/draft; [ "$ACCOUNT" = new ] || exit 75; finish"#],
    );
    sb.command(SWARM)
        .arg("launch")
        .env("ACCOUNT", "old")
        .run()
        .ok();
    // The third wait is long enough to be sure of launching within it.
    until("it waits for the third time", || {
        sb.runs("a") >= 3 && sb.task("a").state == State::Paused
    });
    assert!(
        sb.refs("refs/swarm")
            .iter()
            .any(|saved| sb.has_file(saved, "a/draft"))
    );
    until("the new account is used", || {
        sb.command(SWARM)
            .arg("launch")
            .env("ACCOUNT", "new")
            .run()
            .ok();
        sb.swarm(&["wait", "--timeout", "3s"]).succeeded()
    });
}
