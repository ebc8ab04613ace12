//! `swarm init` tries a new config's commands, and has the planner correct them.

use serde_json::{Value, json};

use crate::steps::each;
use crate::support::*;

const CONFIG: &str = ".swarm/config.yaml";
const TWO_PASS: &str = "printf 'TAP version 13\\nok 1 - a\\nok 2 - b\\n1..2\\n'";
const ONE_PASSES: &str = "printf 'TAP version 13\\nok 1 - a\\n1..1\\n'";
const ONE_FAILS: &str = "printf 'TAP version 13\\nok 1 - a\\nnot ok 2 - b\\n1..2\\n'; exit 1";

/// A project whose `make test` runs `script`. The planner proposes a plan, then these corrections.
fn project(script: &str, corrections: &[Value]) -> Sandbox {
    let sb = Sandbox::new();
    sb.commit(&[("Makefile", "test:\n\t@sh run.sh\n"), ("run.sh", script)]);
    sb.use_agent(&sb.scripted_agent_command());
    plans(&sb, json!({}), corrections);
    sb
}

fn plans(sb: &Sandbox, mut plan: Value, corrections: &[Value]) {
    plan["tasks"] = json!([{ "slug": "a", "goal": "Do it.", "scope": { "create": ["a/"] } }]);
    let replies = Vec::from_iter([plan].iter().chain(corrections).cloned().map(reply));
    sb.agent("_planner", &Vec::from_iter(replies.iter().map(|it| &**it)));
}

fn init(sb: &Sandbox) -> Output {
    let output = sb.swarm(&["init", "Build it"]).ok();
    assert_no_trial_is_left(sb);
    output
}

fn assert_no_trial_is_left(sb: &Sandbox) {
    assert_lacks(&sb.git(&["worktree", "list"]), "_trial");
    assert!(!sb.state_dir().join("trial").exists());
}

#[test]
fn commands_that_work_are_shown_with_the_number_of_tests() {
    let sb = project(&format!("touch litter; {TWO_PASS}"), &[]);
    sb.commit(&[("src/a.c", "")]);
    init(&sb.at("src"))
        .says("check  make test")
        .says("2 tests passed in a fresh worktree")
        .never_says("warning");
    assert_eq!(sb.runs("_planner"), 1);
    assert_has(&sb.prompt("_planner", 1), "CI workflow");
    assert_has(&sb.prompt("_planner", 1), "in the folder `src/`");
    assert!(!sb.exists("litter"));
}

#[test]
fn the_planner_corrects_the_guess_from_what_it_reads() {
    let sb = project("exit 1", &[]);
    sb.commit(&[("ci.sh", TWO_PASS)]);
    plans(&sb, json!({ "check": "sh ci.sh" }), &[]);
    init(&sb).says("2 tests passed").never_says("warning");
    assert_has(&sb.read(CONFIG), "\ncheck: sh ci.sh\n");
}

#[test]
fn a_first_answer_that_leaves_tests_out_is_a_warning() {
    let sb = project(ONE_FAILS, &[]);
    sb.commit(&[("few.sh", ONE_PASSES)]);
    plans(&sb, json!({ "check": "sh few.sh" }), &[]);
    init(&sb)
        .says("warning: the check leaves tests out")
        .says("it runs 1 test, but `make test` runs 2, of which 1 failed");
}

#[test]
fn a_failure_goes_back_to_the_planner_and_its_correction_is_kept() {
    let script = format!("[ -e deps ] || {{ echo no deps here; exit 1; }}; {TWO_PASS}");
    let tries = [
        json!({ "setup": "false" }),
        json!({ "setup": "touch deps" }),
    ];
    let sb = project(&script, &tries);
    sb.commit(&[(".gitignore", "deps\n")]);
    init(&sb).says("setup  touch deps").says("2 tests passed");
    assert_has(&sb.prompt("_planner", 2), "no deps here");
    assert_has(&sb.prompt("_planner", 3), "setup does not work");
    assert_has(&sb.read(CONFIG), "\nsetup: touch deps\n");
    sb.launch();
}

#[test]
fn a_correction_that_passes_by_running_fewer_tests_is_not_kept() {
    let diagnosis = json!({ "diagnosis": "Test b is broken." });
    let tries = [json!({ "check": "sh few.sh" }), diagnosis];
    let sb = project(ONE_FAILS, &tries);
    sb.commit(&[("few.sh", ONE_PASSES)]);
    init(&sb)
        .says("an earlier try ran more")
        .says("warning: the check is red in a fresh worktree: 1 of 2 tests failed")
        .says("The planner says: Test b is broken.");
    assert_has(&sb.read(CONFIG), "\ncheck: make test\n");
}

#[test]
fn the_planner_has_three_corrections_and_one_that_tests_nothing_is_not_kept() {
    let tries = ["true", "exit 2", "exit 3", "exit 4"].map(|check| json!({ "check": check }));
    let sb = project("echo syntax error; exit 1", &tries);
    init(&sb)
        .says("warning: the check is red")
        .says("syntax error");
    assert_has(&sb.read(CONFIG), "\ncheck: make test\n");
    assert_eq!(sb.runs("_planner"), 4);
}

#[test]
fn a_check_that_proves_nothing_is_a_warning() {
    let cases = [
        (
            "echo 'test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out'",
            "passes, but it ran no test",
        ),
        ("true", "passes, but its output shows no test that ran"),
        (
            ONE_FAILS.trim_end_matches("; exit 1"),
            "exits with 0, although 1 of 2 tests failed",
        ),
    ];
    each(cases, |(script, warning)| {
        let sb = project(script, &[]);
        let init = sb.swarm(&["init", "--no-plan"]).ok();
        init.says(&format!("warning: the check {warning}"));
        assert_eq!(sb.runs("_planner"), 0);
    });
}

#[test]
fn a_failure_names_the_ignored_file_that_the_worktree_lacks() {
    let sb = project("cat config/master.key", &[]);
    sb.commit(&[(".gitignore", "master.key\n.env\n"), ("config/app.yml", "")]);
    sb.write(".env", "A=1");
    sb.write("config/master.key", "0123456789abcdef");
    sb.swarm(&["init", "--no-plan"])
        .ok()
        .says("warning: the check is red")
        .says("each worktree gets a copy of .env, which")
        .says("master.key to `copy`");
}

#[test]
fn no_check_and_an_ignored_config_are_warnings() {
    let sb = Sandbox::new();
    sb.commit(&[(".gitignore", ".*\n!.gitignore\n")]);
    sb.swarm(&["init", "--no-plan"])
        .ok()
        .says("warning: the project has no check")
        .says("warning: git ignores .swarm/config.yaml");
}

#[test]
fn a_config_that_exists_is_neither_tried_nor_corrected() {
    let sb = project("exit 1", &[]);
    sb.config("check: make test");
    plans(&sb, json!({ "check": "true" }), &[]);
    let before = sb.read(CONFIG);
    init(&sb).never_says("fresh worktree");
    assert_eq!(sb.read(CONFIG), before);
}

#[test]
fn an_init_that_is_killed_in_its_trial_leaves_nothing_after_the_next_command() {
    let sb = project("", &[]);
    let script = format!(
        ". '{0}/verbs.sh'; NOTES='{0}'; hold trial",
        sb.notes().display()
    );
    sb.commit(&[("run.sh", &script)]);
    let init = sb.spawn_swarm(&["init", "--no-plan"]);
    let check = sb.until_held("trial");
    kill(&[init.pid()]);
    init.wait();
    sb.swarm(&["init", "--no-plan"]).ok();
    assert_no_trial_is_left(&sb);
    until("the check has ended", || !alive(check));
}
