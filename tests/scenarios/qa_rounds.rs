//! Rounds of QA and fixes, with no terminal.

use serde_json::json;

use crate::support::*;

const FIX: &str = "put a/$SWARM_TASK; commit; promise";

fn with_qa(more: &str, criteria: &[&str]) -> Sandbox {
    let sb = Sandbox::new();
    sb.config(&format!("check: sh test.sh\nqa: true\n{more}"));
    sb.plan([task("a").with("acceptance", criteria)]);
    for fix in ["fix-a", "fix-a-2", "fix-a-3"] {
        sb.agent(fix, &[FIX]);
    }
    sb
}

#[test]
fn what_the_plan_left_out_becomes_a_task_with_room_for_a_test_and_only_the_tested_tree_lands() {
    let sb = with_qa("", &["One"]);
    sb.commit(&[("tests/old.txt", "old")]);
    let bug = |kind, expected| json!({ "kind": kind, "task": "a", "expected": expected, "evidence": "I saw it" });
    let first = reply(json!({
        "results": [{ "id": 1, "result": "PASS", "evidence": "I tried it" }],
        "bugs": [bug("missing", "It exports"), bug("unrelated", "The logo is sharp")],
    }));
    let passing = qa_results(&["PASS", "PASS"]);
    let tree = r#"note tree "$(git rev-parse HEAD^{tree})""#;
    sb.agent("_qa", &[&first, &format!("hold qa; {tree}\n{passing}")]);
    sb.agent("fix-a", &[&format!("put tests/new.txt; {FIX}")]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_held("qa");
    sb.swarm(&["status"]).says("QA round 2");
    // The base moves under QA, so that round speaks for nothing.
    sb.commit(&[("mine.txt", "mine")]);
    sb.release("qa");
    sb.wait().ok();

    assert_has(&sb.prompt("_qa", 1), MISSION);
    assert_has(&sb.prompt("_qa", 2), "2. (a) It exports");
    assert_lacks(&sb.prompt("fix-a", 1), "logo");
    assert_eq!(sb.runs("_qa"), 3);
    assert_eq!(sb.noted("tree")[1], sb.rev("main^{tree}"));
    assert!(sb.has_file("main", "tests/new.txt"));
    let report = sb.swarm(&["report"]).ok();
    let report = report.says("QA round 1 did not pass: 1 passed, 1 failed; added fix-a");
    report.says("QA round 2 does not count");
}

#[test]
fn a_fix_waits_for_nothing_that_cannot_land_and_a_held_one_leaves_its_bug_standing() {
    let sb = with_qa("", &["One"]);
    sb.commit(&[("tests/test_old.py", "def test_old():\n    assert True\n")]);
    let blocked = task("fix_b").needs("b").modify("b/**");
    sb.plan([task("a").modify("tests/**"), task("b"), blocked]);
    sb.agent("fix_b", &["give_up 'No key'"]);
    let weakening = format!("rm tests/test_old.py; {FIX}");
    sb.agent("fix-a", &[&weakening, "promise"]);
    let with_a_test = "put b/fix; put tests/test_fix_b_2.py; commit; promise";
    sb.agent("fix-b-2", &[with_a_test]);
    let row = |id, result| json!({ "id": id, "result": result, "evidence": "I tried it" });
    let first = reply(json!({
        "results": [row(1, "PASS"), row(2, "FAIL")],
        "bugs": [{ "kind": "missing", "task": "a", "expected": "It exports", "evidence": "No" }],
    }));
    sb.agent("_qa", &[&first, &qa_results(&["PASS", "PASS", "FAIL"])]);
    let start = sb.rev("main");
    sb.swarm(&["launch", "--merge"]).ok();
    let waited = sb.wait().exits(1);
    waited.says("2 passed, 1 failed, 1 blocked; fix-a is held for your review");

    assert_has(&sb.prompt("_qa", 2), "3. (a) It exports");
    assert_lacks(&sb.prompt("_qa", 2), "- fix-a");
    assert_eq!((sb.rev("main"), sb.status().tasks.len()), (start, 5));
}

#[test]
fn no_fix_follows_for_work_that_was_merged_during_the_round() {
    let sb = with_qa("", &["One"]);
    sb.agent("_qa", &[&format!("hold qa; {}", qa_results(&["FAIL"]))]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_held("qa");
    sb.merge();
    sb.release("qa");
    sb.wait().ok().never_says("fix-a");
    let report = sb.swarm(&["report"]).ok();
    report
        .says("QA round 1 does not count")
        .says("QA says NEEDS FIXES");
}

#[test]
fn the_rounds_end_at_their_limit_or_without_progress_and_nothing_lands() {
    let [none, one, two] = [
        ["FAIL"; 3],
        ["PASS", "FAIL", "FAIL"],
        ["PASS", "PASS", "FAIL"],
    ];
    for (rounds, why) in [
        (
            vec![none, one, two],
            "after 2 rounds of fixes (limits.qa_rounds)",
        ),
        (vec![none, none], "the last fixes mended nothing"),
    ] {
        let sb = with_qa("limits: { qa_rounds: 2 }", &["One", "Two", "Three"]);
        let answers = Vec::from_iter(rounds.iter().map(|it| qa_results(it)));
        sb.agent("_qa", &Vec::from_iter(answers.iter().map(String::as_str)));
        let start = sb.rev("main");
        sb.swarm(&["launch", "--merge"]).ok();
        sb.wait().exits(1).says("QA has not passed").says(why);
        assert_eq!((sb.runs("_qa"), sb.rev("main")), (rounds.len(), start));
        assert_eq!(sb.status().tasks.len(), rounds.len());
        sb.merge().says("QA has not passed");
    }
}

#[test]
fn a_request_for_qa_lasts_and_the_newest_results_for_a_tree_decide() {
    let sb = with_qa("", &["One"]);
    sb.config("check: sh test.sh");
    sb.agent("_qa", &["echo No idea"]);
    for launch in [["launch", "--test"], ["launch", "--merge"]] {
        sb.swarm(&launch).ok();
        sb.wait().exits(1).says("not all could be tried");
    }
    sb.task("a").is(State::Done);

    let test = |result| {
        sb.agent("_qa", &[&qa_results(&[result])]);
        sb.swarm(&["test"]);
    };
    test("PASS");
    sb.wait().ok().says("QA passed");
    sb.swarm(&["launch"]).ok();
    sb.wait().ok();
    test("FAIL");
    sb.wait().exits(1).says("that is what `swarm test` found");
    test("PASS");
    let runs = sb.runs("_qa");
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().ok();
    sb.task("a").is(State::Merged);
    assert_eq!(sb.runs("_qa"), runs);
}

#[test]
fn the_deadline_ends_a_round_and_nothing_lands() {
    let sb = with_qa("", &["One"]);
    sb.agent("_qa", &["hold qa"]);
    sb.swarm(&["launch", "--merge"]).ok();
    let tester = sb.until_held("qa");
    let file = ".git/swarm/mission/mission.json";
    let mut mission: serde_json::Value = serde_json::from_str(&sb.read(file)).unwrap();
    mission["data"]["deadline"] = "2001-01-01T00:00:00Z".into();
    sb.write("../mission.json", mission.to_string());
    sb.sh(&format!("mv ../mission.json {file}"));
    sb.wait().exits(1).says("limits.until");
    assert!(!alive(tester));
    sb.task("a").is(State::Done);
}

#[test]
fn qa_hears_the_users_messages_and_its_pass_is_tied_to_the_base_that_it_saw() {
    let sb = with_qa("", &["One"]);
    let first = "echo 'ASSUMPTION: Round down.'; echo 'ASSUMPTION: Use cents.'; hold a";
    sb.agent("a", &[first, "echo 'ASSUMPTION: Use cents.'; finish"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_held("a");
    until("both are known", || sb.task("a").assumptions.len() == 2);
    sb.swarm(&["send", "a", "Round up"]).ok();
    sb.release("a");
    sb.wait().ok();
    assert_has(&sb.prompt("_qa", 1), "To `a`: Round up");
    let assumed = ["Round down. (assumed before a later message)", "Use cents."];
    assert_eq!(sb.task("a").assumptions, assumed);

    sb.swarm(&["undo"]).ok();
    sb.swarm(&["status"]).says("QA passed").never_says("moved");
    sb.commit(&[("mine.txt", "mine")]);
    sb.swarm(&["status"]).says("QA passed before main moved");
    sb.merge().says("QA has not seen what would land");
}
