//! `swarm run`.

use serde_json::json;

use crate::support::{SWARM, Sandbox, State, qa_results, task, until};

fn with_planner() -> Sandbox {
    let sb = Sandbox::new();
    sb.config("check: sh test.sh");
    let auth = json!({ "slug": "auth", "goal": "Log in.", "scope": { "create": ["auth/"] } });
    sb.agent(
        "_planner",
        &[&format!("echo '{}'", json!({ "tasks": [auth] }))],
    );
    sb
}

#[test]
fn it_shows_the_plan_asks_and_carries_on_after_ctrl_c() {
    let sb = with_planner();
    sb.agent("auth", &["hold auth; finish"]);
    let asked = sb.swarm(&["run", "Add accounts"]).exits(2);
    asked.says("Log in.").says("swarm run --yes");
    assert_eq!(sb.runs("auth"), 0);

    let run = sb.spawn_swarm(&["run", "Add accounts", "--yes"]);
    sb.until_held("auth");
    sb.interrupt(&run);
    run.wait().exits(130).says("still running");
    sb.task("auth").is(State::Working);

    sb.release("auth");
    let again = sb.command(SWARM).args(["run", "--from", "-", "--yes"]);
    again.stdin("Add accounts\n").run().ok();
    assert!(sb.has_file("main", "auth/work.txt"));
    assert_eq!((sb.runs("_planner"), sb.runs("auth")), (1, 1));
}

#[test]
fn a_failed_task_and_one_with_warnings_stay_and_the_rest_lands() {
    let sb = Sandbox::new();
    sb.commit(&[("tests/test_old.py", "def test_old():\n    assert True\n")]);
    sb.plan([
        task("auth"),
        task("admin"),
        task("loose").modify("tests/**"),
    ]);
    sb.agent("admin", &["give_up 'no design'"]);
    sb.agent("loose", &["rm tests/test_old.py; finish", "promise"]);
    sb.swarm(&["run", "--yes"]).exits(1).says("no design");
    sb.task("auth").is(State::Merged);
    sb.task("loose").is(State::Done);
}

#[test]
fn with_test_it_fixes_and_merges_only_what_then_passes() {
    for (second, code) in [("PASS", 0), ("FAIL", 1)] {
        let sb = with_planner();
        sb.agent("_qa", &[&qa_results(&["FAIL"]), &qa_results(&[second])]);
        sb.agent("fix-auth", &["put auth/fix; commit; promise"]);
        sb.swarm(&["run", "Add accounts", "--test", "--yes"])
            .exits(code);
        assert_eq!((sb.runs("_qa"), sb.status().tasks.len()), (2, 2));
        assert!(sb.has_file("swarm/staging", "auth/fix"));
        assert_eq!(sb.has_file("main", "auth/fix"), code == 0);
    }
}

#[test]
fn after_a_stop_nothing_is_tested_or_merged() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("admin")]);
    sb.agent("admin", &["hold admin; finish"]);
    sb.agent("_qa", &[&qa_results(&["PASS"])]);
    let run = sb.spawn_swarm(&["run", "--test", "--yes"]);
    sb.until_held("admin");
    until("auth is staged", || sb.task("auth").staged);
    sb.swarm(&["stop"]).ok();
    run.wait().exits(1).says("was stopped");
    assert_eq!(sb.runs("_qa"), 0);
    assert!(!sb.has_file("main", "auth/work.txt"));
}

#[test]
fn the_round_of_fixes_grants_no_new_spend_cap() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    sb.config("check: sh test.sh\nlimits: { spend: 1 }");
    sb.agent("_qa", &[&format!("hold qa; {}", qa_results(&["FAIL"]))]);
    let run = sb.spawn_swarm(&["run", "--test", "--yes"]);
    sb.until_held("qa");
    // A scripted agent reports no cost of its own.
    sb.write(
        ".git/swarm/mission/qa/usage.json",
        r#"{ "version": 1, "data": { "cost_usd": 1.5 } }"#,
    );
    sb.release("qa");
    run.wait().exits(1).says("reached (limits.spend)");
    assert_eq!(sb.runs("fix-auth"), 0);
}

#[test]
fn qa_and_its_fixes_leave_out_the_work_that_is_not_to_land() {
    let sb = Sandbox::new();
    sb.commit(&[("tests/test_old.py", "def test_old():\n    assert True\n")]);
    sb.plan([task("auth"), task("loose").modify("tests/**")]);
    sb.agent("loose", &["rm tests/test_old.py; finish", "promise"]);
    sb.agent("fix-auth", &["put auth/fix; commit; promise"]);
    let passing = format!(
        r#"note tree "$(git rev-parse HEAD^{{tree}})"; {}"#,
        qa_results(&["PASS"])
    );
    sb.agent("_qa", &[&qa_results(&["FAIL"]), &passing]);
    let output = sb.swarm(&["run", "--test", "--yes"]).exits(1);
    output.says("loose is left for your own `swarm merge`");
    assert_eq!(sb.note("tree"), sb.rev("main^{tree}"));
    assert!(sb.has_file("main", "auth/fix"));
    sb.task("loose").is(State::Done);
}

#[test]
fn nothing_lands_if_the_app_goes_down_during_qa() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    sb.serve_app();
    let crash = r#"kill -9 "$(tail -n 1 $NOTES/app.note)""#;
    sb.agent("_qa", &[&format!("{crash}; {}", qa_results(&["PASS"]))]);
    let start = sb.rev("main");
    let run = sb.swarm(&["run", "--test", "--yes"]).exits(1);
    run.says("no pass counts").says("nothing was merged");
    assert_eq!(sb.rev("main"), start);
}

#[test]
fn the_round_of_fixes_renews_no_deadline_and_no_task_that_has_ended() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("admin")]);
    sb.config("check: sh test.sh\nlimits: { until: '06:00' }");
    sb.agent("admin", &["give_up 'No key'"]);
    sb.agent("fix-auth", &["put auth/fix; commit; promise"]);
    sb.agent("_qa", &[&format!("hold qa; {}", qa_results(&["FAIL"]))]);
    let run = sb.spawn_swarm(&["run", "--test", "--yes"]);
    sb.until_held("qa");
    let file = ".git/swarm/mission/mission.json";
    let mut mission: serde_json::Value = serde_json::from_str(&sb.read(file)).unwrap();
    mission["data"]["deadline"] = "2999-01-01T00:00:00Z".into();
    sb.write(file, mission.to_string());
    sb.release("qa");
    run.wait().exits(1);
    assert_eq!((sb.runs("fix-auth"), sb.runs("admin")), (1, 1));
    assert!(sb.read(file).contains("2999-01-01T00:00:00Z"));
}

#[test]
fn a_fix_does_not_wait_for_other_files_and_qa_is_not_repeated_without_one() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("admin").needs("auth")]);
    sb.agent("admin", &["give_up 'No key'"]);
    sb.agent("fix-auth", &["give_up 'It cannot be done'"]);
    sb.agent("_qa", &[&qa_results(&["FAIL"])]);
    let run = sb.swarm(&["run", "--test", "--yes"]).exits(1);
    run.says("It cannot be done")
        .says("added fix-auth, which cannot land");
    assert_eq!(sb.runs("_qa"), 1);
}
