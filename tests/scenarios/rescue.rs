//! A stuck task gets a fresh attempt, and then a new plan.

use serde_json::{Value, json};

use crate::support::*;

const RED: &str = "put $SWARM_TASK/work.txt BAD; commit; promise";

fn with_rescue(more: &str) -> Sandbox {
    let sb = Sandbox::new();
    sb.commit_check("if grep -rs BAD --include=work.txt .; then exit 1; fi");
    sb.config(&format!("check: sh test.sh\nrescue: true\n{more}"));
    sb
}

fn draft(slug: &str, criteria: &[&str]) -> Value {
    let scope = json!({ "create": [format!("{slug}/**")] });
    json!({ "slug": slug, "goal": format!("Build {slug}."), "scope": scope, "acceptance": criteria })
}

fn new_plan(tasks: &[Value]) -> String {
    reply(json!({ "reason": "It was too large.", "tasks": tasks }))
}

#[test]
fn the_stronger_model_hears_why_the_first_failed_and_may_start_clean() {
    let sb = with_rescue("escalate: { model: strong }\nnotify: cat >> $NOTES/told.note");
    sb.plan([task("a"), task("b").needs("a")]);
    let weak = format!("put a/litter; echo I was sure.; {RED}");
    let clean = r#"note model "$SWARM_MODEL"
        eval "$(grep -o 'git reset --hard [0-9a-f]* && git clean -fd' "$PROMPT")"; finish"#;
    sb.agent("a", &[&weak, &weak, &weak, clean]);
    sb.run_to_end();
    sb.merge();

    let prompt = sb.prompt("a", 4);
    assert_has(&prompt, "refused 3 times in a row for the same cause");
    assert_has(&prompt, "a/work.txt:BAD");
    assert_has(&prompt, "I was sure.");
    assert_eq!(sb.note("model"), "strong");
    assert!(!sb.has_file("main", "a/litter") && sb.has_file("main", "b/work.txt"));
    assert_ne!(sb.git(&["log", "--all", "--oneline", "--", "a/litter"]), "");
    assert_lacks(&sb.noted("told").concat(), r#""event":"failed""#);
    let report = sb.swarm(&["report"]).ok();
    report.says("a fresh attempt, by scripted (strong)");
}

#[test]
fn a_split_task_hands_on_its_criteria_and_dependants_and_takes_in_nothing_unlaunched() {
    let sb = with_rescue("limits: { turns: 1, until: '06:00' }");
    let plan = "mission: Build it\ntasks:\n  # My own words.\n  - slug: a\n    goal: All of a.\n    \
        scope: { create: [a/] }\n    acceptance: [One, Two]\n  - slug: b\n    goal: Then b.\n    \
        needs: [a]\n    scope: { create: [b/] }\n";
    sb.write(".swarm/plan.yaml", plan);
    sb.agent("a", &[RED]);
    let softened = new_plan(&[draft("a1", &["One"]), draft("a2", &["Mostly two"])]);
    let split = new_plan(&[draft("a1", &["One"]), draft("a2", &["Two"])]);
    sb.agent("_planner", &[&softened, &format!("hold planner\n{split}")]);
    sb.agent("b", &["test -e a1/work.txt; test -e a2/work.txt; finish"]);
    sb.swarm(&["spec"]).ok();
    sb.sh("echo 'Paint it teal.' >>.swarm/specs/a.md; echo 'Then rest.' >>.swarm/specs/b.md");
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_held("planner");
    sb.sh("echo 'A mere draft.' | tee -a .swarm/AGENT.md >>.swarm/specs/b.md");
    sb.task("a").is(State::Pending).because("new plan");
    let deadline = || {
        let stored = sb.read(".git/swarm/mission/mission.json");
        serde_json::from_str::<Value>(&stored).unwrap()["data"]["deadline"].clone()
    };
    let launched = deadline();
    let later = "  - { slug: later, goal: Not yet., scope: { create: [later/] } }\n";
    sb.write(".swarm/plan.yaml", format!("{plan}{later}"));
    sb.release("planner");
    sb.wait().ok();

    assert_has(&sb.prompt("_planner", 1), "a/work.txt:BAD");
    assert_has(&sb.prompt("_planner", 2), "This one is missing: Two");
    for reader in ["_planner", "a1", "a2"] {
        assert_has(&sb.prompt(reader, 1), "Paint it teal.");
    }
    assert_has(&sb.prompt("b", 1), "Then rest.");
    assert_lacks(&(sb.prompt("a1", 1) + &sb.prompt("b", 1)), "A mere draft.");
    let tasks = sb.status().tasks;
    let slugs = Vec::from_iter(tasks.iter().map(|task| task.slug.as_str()));
    assert_eq!(slugs, ["a1", "a2", "b"]);
    assert!(tasks.iter().all(|task| task.state == State::Merged));
    assert_eq!((sb.runs("a"), deadline()), (2, launched));
    assert_eq!(sb.show("worker/a", "a/work.txt").trim(), "BAD");
    let written = sb.read(".swarm/plan.yaml");
    for part in ["# My own words.", "slug: a2", "slug: later"] {
        assert_has(&written, part);
    }
    let report = sb.swarm(&["report"]).ok();
    report
        .says("a was stuck; replaced by a1, a2. It was too large.")
        .says("worker/a");
    sb.swarm(&["logs", "a"]).ok().says("BAD");
}

#[test]
fn the_parts_of_a_task_land_together_and_each_needs_a_test() {
    let sb = with_rescue("limits: { turns: 1 }");
    sb.plan([task("a").with("acceptance", "One"), task("b")]);
    sb.agent("a", &["give_up 'Too large.'"]);
    sb.agent("rest", &["give_up 'FOR THE USER: which one?'"]);
    let mut first = draft("first", &["It compiles"]);
    first["new_tests"] = false.into();
    let only_another = new_plan(&[draft("b", &["More"])]);
    sb.agent(
        "_planner",
        &[&only_another, &new_plan(&[first, draft("rest", &["One"])])],
    );
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().exits(1);
    assert_has(&sb.prompt("_planner", 2), "other tasks stay as they are");
    assert_lacks(&sb.prompt("first", 1), "needs no new test");
    sb.task("b").is(State::Merged);
    assert!(sb.task("first").is(State::Done).staged);
    sb.swarm(&["report"]).ok().says("first is only a part of a");

    // On a base that has moved, the queue refuses one part, and so takes none.
    sb.agent("rest", &["finish"]);
    sb.run_to_end();
    sb.commit(&[("rest/work.txt", "mine")]);
    sb.swarm(&["merge", "--yes"]).exits(1).says("it needs rest");
    assert!(!sb.has_file("main", "first/work.txt"));
}

#[test]
fn a_task_blocked_on_its_spec_starts_at_the_planner_and_one_that_needs_the_user_is_left() {
    let sb = with_rescue("");
    sb.plan(["narrow", "key", "choice"].map(task));
    sb.agent(
        "narrow",
        &[
            "give_up 'CACHE_KEY is in lib/, outside my scope.'",
            "put lib/x; finish",
        ],
    );
    sb.agent("key", &["give_up 'STRIPE_SECRET_KEY is not set.'"]);
    sb.agent("choice", &["give_up 'FOR THE USER: blue or green?'"]);
    let mut wider = draft("narrow", &["Build the narrow part."]);
    wider["scope"]["modify"] = json!(["lib/"]);
    sb.agent("_planner", &[&new_plan(&[wider])]);
    sb.run_to_failure();
    assert!(sb.task("narrow").staged);
    sb.task("key").is(State::Blocked);
    sb.task("choice").is(State::Blocked);
    let runs = ["narrow", "key", "choice", "_planner"].map(|it| sb.runs(it));
    assert_eq!(runs, [2, 1, 1, 1]);
}

#[test]
fn rescue_ends_when_the_planner_gives_up_or_has_had_its_turns() {
    let sb = with_rescue("limits: { turns: 1 }");
    sb.plan([task("a"), task("b")]);
    sb.agent("a", &[RED]);
    sb.agent("b", &["give_up 'It contradicts itself.'"]);
    let again = r#"echo "{\"tasks\": [{\"slug\": \"a\", \"goal\": \"Try $RUN\",
        \"acceptance\": [\"Build the a part.\"], \"scope\": {\"create\": [\"a/**\"]}}]}""#;
    let give_up = reply(json!({ "reason": "Say which of the two holds.", "tasks": [] }));
    let planner = format!("if grep -q 'task `a` is' $PROMPT; then\n{again}\nelse\n{give_up}\nfi");
    sb.agent("_planner", &[&planner]);
    sb.run_to_failure();
    let a = sb.task("a").is(State::Failed);
    a.because("limits.turns").because("planned anew 4 times");
    let b = sb.task("b").is(State::Blocked);
    b.because("the planner gives up: Say which of the two holds.");
    assert_eq!((sb.runs("a"), sb.runs("b"), sb.runs("_planner")), (6, 1, 5));
}

#[test]
fn a_killed_planner_is_started_again_and_a_stop_ends_it() {
    let sb = with_rescue("");
    sb.plan([task("a")]);
    sb.agent("a", &["give_up 'Unclear.'"]);
    sb.agent("_planner", &["hold planner"]);
    sb.launch();
    let first = sb.until_held("planner");
    let coordinator = sb.status().coordinator_pid;
    kill(&[coordinator.unwrap()]);
    until("another coordinator runs", || {
        sb.status()
            .coordinator_pid
            .is_some_and(|it| Some(it) != coordinator)
    });
    let lock = sb.read(".git/swarm/locks/task-_follow-up");
    kill(&[lock.trim().parse().unwrap()]);
    until("another planner runs", || sb.runs("_planner") == 2);
    assert!(!alive(first));
    sb.swarm(&["stop", "a"]).ok();
    sb.wait().exits(1);
    sb.swarm(&["stop"]).ok();
    sb.task("a").is(State::Stopped);
    until("no process is left", || sb.processes().is_empty());
}

#[test]
fn no_rescue_goes_past_the_spend_cap_or_the_time_of_the_task() {
    let sb = with_rescue("limits: { spend: 1, turns: 1, task_time: 2s, parallel: 1 }");
    sb.plan([task("slow"), task("dear")]);
    sb.agent("slow", &["hold slow"]);
    sb.agent("dear", &[&format!("hold dear; {RED}")]);
    sb.launch();
    sb.until_held("dear");
    // A scripted agent reports no cost of its own.
    let spent = r#"{ "version": 1, "data": { "cost_usd": 1.5 } }"#;
    sb.write(".git/swarm/mission/qa/usage.json", spent);
    sb.release("dear");
    sb.wait().exits(1);
    sb.task("slow").is(State::Failed).because("task_time");
    assert_eq!(
        ["slow", "dear", "_planner"].map(|it| sb.runs(it)),
        [1, 1, 0]
    );
}
