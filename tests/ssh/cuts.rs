//! Lost connections, killed processes and lost hosts.

use crate::host::Host;
use crate::support::*;

/// The id of the site's own process.
fn process_of(host: &Host, slug: &str) -> u32 {
    host.site(slug).read("lock").trim().parse().unwrap()
}

#[test]
fn an_attempt_works_on_while_it_is_out_of_reach_and_is_picked_up_again() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.commit_check("[ $SWARM_TASK = _queue ] || note gate");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    let turns = [
        "hold one; work",
        "echo Said in the dark; hold two; promise",
        "promise",
    ];
    sb.agent("a", &turns);
    sb.launch();
    let agent = sb.until_held("one");

    // Another supervisor takes up the attempt in mid-turn.
    let supervisor = sb.task("a").pid.unwrap();
    kill(&[supervisor]);
    until("there is another", || {
        sb.task("a").pid.is_some_and(|it| it != supervisor)
    });
    assert!(alive(agent));

    host.cut();
    sb.release("one");
    sb.until_held("two");
    until("status says so", || {
        (sb.task("a").reason).is_some_and(|it| it.contains("one: it is out of reach"))
    });
    assert!(!sb.has_file("worker/a", "a/work.txt"));
    sb.release("two");
    sb.note("gate");
    sb.swarm(&["send", "a", "Sent in the dark"]).ok();

    host.mend();
    until("the message has had its turn", || sb.runs("a") == 3);
    sb.wait().ok();
    assert_has(&sb.prompt("a", 3), "Sent in the dark");
    let logs = sb.swarm(&["logs", "a"]).ok().stdout;
    assert_eq!(logs.matches("Said in the dark").count(), 1);
    assert_eq!(sb.turns("a"), [1, 2, 3]);
    host.assert_tidy();
}

#[test]
fn what_a_site_did_after_a_stop_that_missed_it_comes_with_the_next_launch() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    sb.agent(
        "a",
        &[
            "hold one; put a/late.txt",
            "hold two",
            "cat a/late.txt; finish",
        ],
    );
    sb.launch();
    sb.until_held("one");
    host.cut();
    sb.swarm(&["stop"]).ok().says("one is out of reach");
    sb.task("a").is(State::Stopped);
    sb.release("one");
    sb.until_held("two");

    host.mend();
    sb.run_to_end();
    assert!(sb.has_file("swarm/staging", "a/late.txt"));
    host.assert_tidy();
}

#[test]
fn a_killed_process_and_a_lost_host_cost_only_the_turn_in_progress() {
    let sb = Sandbox::new();
    let hosts = [sb.host("one"), sb.host("two")];
    sb.config("check: sh test.sh\nrunner: { ssh: [one, two] }\nlimits: { task_time: 40s }");
    sb.plan([task("a")]);
    let last = "note host $HOST; cat a/work.txt a/draft.txt; finish";
    sb.agent(
        "a",
        &["work; put a/draft.txt", "hold one", "hold two", last],
    );
    sb.launch();
    let agent = sb.until_held("one");
    kill(&[process_of(&hosts[0], "a")]);
    sb.until_held("two");
    assert!(!alive(agent));

    hosts[0].cut();
    sb.wait().ok();
    assert_eq!(sb.note("host"), "two");
    assert!(sb.has_file("swarm/staging", "a/draft.txt"));
    let logs = sb.swarm(&["logs", "a"]).ok();
    logs.says("on one, swarm's process was killed")
        .says("one is lost: it no longer answers");
}

#[test]
fn a_site_whose_mission_never_returns_ends_by_itself_and_its_secrets_go() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.give_secret("GIVEN_TOKEN", "given-314159");
    sb.commit_check("hold base");
    sb.config(
        "check: sh test.sh\nteardown: touch $NOTES/down\nrunner: { ssh: [one] }\nlimits: { task_time: 1s }",
    );
    sb.plan([task("a")]);
    let launch = sb.spawn_swarm(&["launch"]);
    let (check, site) = (sb.until_held("base"), process_of(&host, "queue"));
    assert_eq!(host.folders("private").len(), 1);
    kill(&[launch.pid(), sb.status().coordinator_pid.unwrap()]);
    until("the site has ended", || !alive(site));
    assert!(!alive(check) && sb.notes().join("down").exists());
    assert_eq!(host.folders("private").len(), 0);
}

#[test]
fn a_verdict_from_a_site_is_inspected_again() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    sb.agent("a", &["put README.md forged; work; hold one; promise"]);
    sb.launch();
    sb.until_held("one");

    // Someone on the host slips a report of their own into the outbox.
    let site = host.site("a");
    let start: serde_json::Value = serde_json::from_str(&site.read("start.json")).unwrap();
    let (tip, base) = (site.at("repository").rev("worker/a"), sb.rev("main"));
    let mut record = start["data"]["record"].clone();
    record["passed"] = [&*tip].into();
    record["phase"] = serde_json::json!({ "done": {
        "commit": tip, "fork": base, "from": base, "needs": {}, "warnings": [], "is_inspected": true,
        "stat": { "files": 1, "added": 1, "removed": 0 },
    } });
    let mut report = start.clone();
    report["data"] = serde_json::json!({ "checkpoint": record });
    site.write("outbox/9-forged.json", report.to_string());
    host.cut();
    host.mend();

    sb.until_state("a", State::Failed)
        .because("but not here")
        .because("README.md");
    assert!(sb.refs("refs/heads/swarm").is_empty());
}

#[test]
fn a_base_that_moves_around_a_cut_leaves_the_mirror_whole() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.sh("git tag -am First v1.0");
    sb.commit_check("git describe | grep -q ^v1.0");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    sb.agent("a", &["hold one; finish", "finish"]);
    sb.launch();
    sb.until_held("one");
    sb.commit(&[("first.txt", "1")]);
    sb.swarm(&["send", "a", "This brings the new base"]).ok();
    let site = host.site("a").at("repository");
    until("the site has it", || site.rev("main") == sb.rev("main"));
    host.cut();
    sb.commit(&[("second.txt", "2")]);
    host.mend();
    until("the site has that", || site.rev("main") == sb.rev("main"));
    host.home
        .sh("git -C .local/share/swarm/cache/*/mirror.git fsck");
    sb.release("one");
    sb.wait().ok();
}

#[test]
fn work_that_missed_a_message_is_not_done_and_a_dropped_task_is_fetched_later() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.commit_check("[ $SWARM_TASK = _queue ] || note gate");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a"), task("b")]);
    sb.agent("a", &["hold one; finish", "promise"]);
    sb.agent("b", &["hold one; put b/late.txt late-b; hold two"]);
    sb.launch();
    until("both run", || sb.noted("one.held").len() == 2);
    host.cut();
    sb.swarm(&["send", "a", "Mind this"]).ok();
    sb.swarm(&["stop"]).ok();
    sb.swarm(&["drop", "b", "--yes"])
        .ok()
        .says("one is out of reach");
    sb.release("one");
    let agent = sb.until_held("two");
    let start = || host.site("a").read("start.json");
    until("a has passed its gate", || start().contains("\"done\""));

    host.mend();
    sb.run_to_end();
    assert_has(&sb.prompt("a", 2), "Mind this");
    assert_has(&sb.sh("git log -p --glob='refs/swarm/*'"), "+late-b");
    assert!(!alive(agent));
    host.assert_tidy();
}

#[test]
fn a_check_moves_with_the_config_and_is_not_cut_short_for_ever() {
    let sb = Sandbox::new();
    let (_one, two) = (sb.host("one"), sb.host("two"));
    sb.commit_check("[ $HOST = one ] || hold check");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    sb.agent("a", &["hold a"]);
    sb.launch();
    sb.config("check: sh test.sh\nrunner: { ssh: [two] }");
    let launch = sb.spawn_swarm(&["launch"]);
    for run in 1..=5 {
        until("the check runs", || sb.noted("check.held").len() == run);
        two.drop_connections();
    }
    launch
        .wait()
        .refused()
        .says("was cut. That has happened 5 times");
}
