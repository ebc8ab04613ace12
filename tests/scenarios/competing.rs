//! Competing attempts at one task.

use serde_json::json;

use crate::support::*;

fn lines(count: usize) -> String {
    format!("seq {count} > lines; mkdir -p a; mv lines a/; finish")
}

#[test]
fn without_a_reviewer_the_smallest_proven_patch_wins_and_the_user_can_land_another() {
    let sb = Sandbox::new();
    sb.commit_check("test ! -e a/red");
    sb.config("check: sh test.sh\nlimits: { turns: 1, parallel: 2 }");
    let attempts = json!([{ "model": "red" }, { "model": "long" }, { "model": "short" }]);
    sb.plan([task("a").with("attempts", attempts), task("b").needs("a")]);
    sb.agent("a.1", &["put a/red; commit; promise"]);
    sb.agent(
        "a.2",
        &[&format!(r#"note by "$SWARM_MODEL $PWD"; {}"#, lines(9))],
    );
    sb.agent("a.3", &[&lines(2)]);
    sb.run_to_end();
    assert!(sb.note("by").starts_with("long ") && sb.note("by").ends_with("/a.2"));
    assert_eq!(sb.show("worker/b", "a/lines").lines().count(), 2);
    let states = Vec::from_iter(sb.task("a").attempts.iter().map(|it| it.state));
    assert_eq!(states, [State::Failed, State::Done, State::Done]);
    let report = sb.swarm(&["report"]).ok();
    report
        .says("scripted (long)")
        .says("swarm chose a.3. It is the smallest patch");
    sb.swarm(&["diff", "a.1"]).ok().says("a/red");
    sb.swarm(&["send", "a.2", "More"])
        .refused()
        .says("swarm send a");

    sb.swarm(&["merge", "a.1", "--yes"])
        .refused()
        .says("has not passed");
    sb.swarm(&["merge", "a.2", "--yes"]).ok();
    assert_eq!(sb.show("main", "a/lines").lines().count(), 9);
    assert_has(&sb.git(&["log", "-1", "main"]), "Swarm-Task: a");
    sb.task("b").because("its need a changed");
    sb.swarm(&["merge", "a.3", "--yes"])
        .refused()
        .says("swarm undo");
    sb.run_to_end();
    sb.merge();
    assert_eq!(sb.show("main", "a/lines").lines().count(), 9);
    assert_eq!(["a.1", "a.2", "a.3", "b"].map(|it| sb.runs(it)), [1; 4]);

    sb.swarm(&["clean", "--yes"]).ok();
    assert_eq!(sb.refs("refs/heads/worker"), [""; 0]);
    assert_ne!(sb.git(&["log", "--all", "--oneline", "--", "a/red"]), "");
}

#[test]
fn a_reviewer_who_is_not_told_the_authors_chooses_and_the_winner_repairs() {
    let sb = Sandbox::new();
    sb.config("check: sh test.sh\nreviewer: scripted");
    let attempts = json!([{ "model": "okapi" }, { "model": "zebra" }]);
    sb.plan([task("a").with("attempts", attempts)]);
    sb.agent("a.1", &[&lines(2)]);
    sb.agent("a.2", &[&lines(9)]);
    let approval = reply(json!({
        "verdict": "approve", "summary": "Fine.", "findings": [], "next_steps": [],
        "criteria": [{ "number": 1, "met": true, "evidence": "I read it" }],
        "old_tests_change_is_asked_for": false, "no_test_is_due": true,
    }));
    let choosing = r#"note choice "$PROMPT"
        winner=$(awk '/^# Attempt/ { label = $3 } /^\+9$/ { print label }' "$PROMPT")
        echo "{\"winner\": \"$winner\", \"reasons\": \"It counts further.\"}""#;
    let reviewer =
        format!("if grep -q '^# Attempt' $PROMPT; then\n{choosing}\nelse\n{approval}\nfi");
    sb.agent("_reviewer", &[&reviewer]);
    sb.run_to_end();
    assert_eq!(sb.show("swarm/staging", "a/lines").lines().count(), 9);
    let prompt = sb.read(sb.note("choice"));
    for author in ["okapi", "zebra", "a.1", "a.2"] {
        assert_lacks(&prompt, author);
    }
    let report = sb.swarm(&["report"]).ok();
    report.says("scripted chose a.2. It counts further.");

    sb.agent("a", &[r#"note model "$SWARM_MODEL"; put a/more; finish"#]);
    sb.swarm(&["send", "a", "Add more"]).ok();
    sb.wait().ok();
    assert_eq!(sb.note("model"), "zebra");
    let outdated = sb.swarm(&["merge", "a.1", "--yes"]).refused();
    outdated.says("you have changed a since a.1 passed");
    assert_eq!(sb.show("swarm/staging", "a/lines").lines().count(), 9);
}

#[test]
fn a_stop_and_a_message_reach_every_attempt_and_no_attempt_moves_another() {
    let sb = Sandbox::new();
    sb.plan([task("a").with("attempts", 2)]);
    let meddle = "put a/x; commit; git branch -f worker/a HEAD || note refused; hold a.1";
    sb.agent("a.1", &[meddle, "finish"]);
    sb.agent("a.2", &["hold a.2", "finish"]);
    sb.launch();
    sb.until_held("a.1");
    sb.until_held("a.2");
    sb.task("a").is(State::Working).because("compete");
    assert_eq!(sb.noted("refused").len(), 1);
    sb.swarm(&["stop", "a"]).ok();
    sb.wait().exits(1);
    sb.task("a").is(State::Stopped);
    sb.swarm(&["send", "a", "Mind the okapi"]).ok();
    sb.wait().ok();
    assert_has(&sb.prompt("a.1", 2), "okapi");
    assert_has(&sb.prompt("a.2", 2), "okapi");
    assert_eq!(sb.runs("a"), 0);
}

#[test]
fn if_no_attempt_passes_the_task_fails_or_is_rescued() {
    let sb = Sandbox::new();
    sb.config("check: sh test.sh\nlimits: { turns: 1 }");
    sb.plan([task("a").with("attempts", 2), task("b").needs("a")]);
    sb.agent("a.1", &["work"]);
    sb.agent("a.2", &["work"]);
    sb.run_to_failure();
    sb.task("a")
        .is(State::Failed)
        .because("none of its 2 attempts passed");
    sb.task("b").is(State::Blocked);

    sb.config("check: sh test.sh\nrescue: true\nlimits: { turns: 1 }");
    sb.run_to_end();
    assert_eq!(["a.1", "a.2", "a"].map(|it| sb.runs(it)), [2, 2, 1]);
    assert_has(&sb.prompt("a", 1), "On worker/a.2");
}

#[test]
fn a_stopped_attempt_does_not_keep_a_rescue_away_but_a_question_does() {
    let sb = Sandbox::new();
    sb.config("check: sh test.sh\nrescue: true\nlimits: { turns: 1 }");
    sb.plan(["a", "b"].map(|slug| task(slug).with("attempts", 2)));
    sb.agent("a.1", &["work"]);
    sb.agent("a.2", &["hold a.2"]);
    sb.agent("b.1", &["work"]);
    sb.agent("b.2", &["give_up 'FOR THE USER: which database?'"]);
    sb.launch();
    sb.until_held("a.2");
    sb.swarm(&["stop", "a.2"]).ok();
    sb.wait().exits(1);
    assert!(sb.task("a").staged);
    sb.task("b").is(State::Blocked).because("which database?");
    assert_eq!(sb.runs("b"), 0);
}

#[test]
fn an_attempt_that_a_later_plan_forbids_does_not_land() {
    let sb = Sandbox::new();
    sb.plan([task("a").with("attempts", 2)]);
    sb.agent("a.2", &["put a/legacy; finish"]);
    sb.run_to_end();
    sb.plan([task("a").with("attempts", 2).never("a/legacy")]);
    sb.run_to_end();
    let refusal = sb.swarm(&["merge", "a.2", "--yes"]).refused();
    refusal.says("no longer passes the gate").says("a/legacy");
}
