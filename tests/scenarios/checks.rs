//! A green check means a green tree: no retry, flake or cache hides a failure.

use std::time::Duration;

use crate::steps::each;
use crate::support::*;

/// Fails on each `period`th run of all that get here, from the first on.
fn fails_every(period: usize) -> String {
    format!("note runs; [ $(( $(wc -l <$NOTES/runs.note) % {period} )) != 1 ]")
}

fn lands_by_itself(sb: &Sandbox) {
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait();
}

#[test]
fn a_failure_in_any_part_of_a_check_keeps_the_task_out() {
    let checks = [
        "sh test.sh 2>&1 | tee $NOTES/log",
        "|\n  sh test.sh && echo ready for tests\n  cat <<END\n  done\n  END",
        "[cd /, sh test.sh, 'true']",
        "|\n  set -euo pipefail\n  if [[ -f test.sh ]]; then sh test.sh; fi",
    ];
    each(checks, |check| {
        let sb = Sandbox::with_tasks(&["a", "b"]);
        sb.commit_check("test ! -e a");
        sb.config(&format!("check: {check}\nlimits: {{ turns: 1 }}"));
        lands_by_itself(&sb);
        sb.task("a").is(State::Failed).because("sh test.sh");
        sb.task("b").is(State::Merged);
    });
}

#[test]
fn a_tasks_check_that_is_no_shell_command_is_refused_at_launch() {
    let sb = Sandbox::new();
    sb.plan([task("a").check("test -e 'a")]);
    assert!(!sb.swarm(&["launch"]).says("is not closed").succeeded());
}

#[test]
fn a_check_that_passes_only_by_what_its_last_run_left_is_red() {
    let marks = ["out/mark", ".cache/mark", "node_modules/mark", "$DATABASE"];
    each(marks, |mark| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.commit(&[(".gitignore", "out\n.cache\nnode_modules\n")]);
        sb.commit_check(&format!(
            "[ -e a ] || exit 0; [ -e {mark} ] || {{ put {mark}; exit 1; }}"
        ));
        let database = sb.notes().join("db_{{ task }}").display().to_string();
        sb.checked_config(&format!(
            "env: {{ DATABASE: '{database}' }}\nsetup: rm -f $DATABASE\nlimits: {{ turns: 2 }}"
        ));
        sb.run_to_failure();
        assert!(!sb.task("a").staged);
    });
}

#[test]
fn what_a_failed_run_left_in_a_warm_cache_does_not_shift_the_blame() {
    each(["node_modules/mark", "target/tmp/mark"], |mark| {
        let sb = Sandbox::with_tasks(&["a", "b", "c"]);
        sb.commit(&[(".gitignore", "target\nnode_modules\n")]);
        sb.commit_check(&format!(
            "put target/CACHEDIR.TAG; put target/.rustc_info.json
             [ -e a -a -e moved ] || exit 0; [ -e {mark} ] || {{ put {mark}; exit 1; }}"
        ));
        sb.run_to_end();
        sb.commit(&[("moved", "")]);
        sb.swarm(&["merge", "--yes"]);
        assert_eq!(sb.sh("echo ?"), "b c");
    });
}

#[test]
fn a_flake_that_only_the_old_tests_show_holds_the_task() {
    let sb = Sandbox::new();
    sb.plan([task("a").modify("tests/**")]);
    sb.commit(&[(
        "tests/old.sh",
        &format!("[ -e a ] || exit 0; {}", fails_every(2)),
    )]);
    sb.commit_check(". tests/old.sh");
    sb.agent("a", &["put tests/old.sh true; finish"]);
    lands_by_itself(&sb);
    sb.task("a").is(State::Done);
    sb.swarm(&["report"]).says("fail on some runs");
}

#[test]
fn a_base_that_is_red_only_when_cold_is_refused() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", ".cache\n")]);
    sb.commit_check("[ -e .cache/mark ] || { put .cache/mark; exit 1; }");
    sb.swarm(&["launch"]).exits(1).says("red");
    sb.swarm(&["launch"]).exits(1).says("red");
}

#[test]
fn a_retry_at_the_gate_keeps_the_agents_ignored_files() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "out\n")]);
    sb.commit_check(
        "[ $SWARM_TASK = a ] || exit 0; note found \"$(echo out/*)\"; put out/new/file; ! first_time f",
    );
    sb.agent("a", &["put out/mine; finish"]);
    sb.run_to_end();
    assert_eq!(sb.noted("found"), ["out/mine"; 6]);
}

#[test]
fn a_flake_that_comes_with_a_task_holds_that_task_alone() {
    let places = [
        ("true", 2, 1),
        ("true", 5, 1),
        ("[ $SWARM_TASK = _queue ]", 3, 2),
    ];
    each(places, |(place, period, turns)| {
        let sb = Sandbox::with_tasks(&["a", "b", "c"]);
        let flake = fails_every(period);
        sb.commit_check(&format!("if [ -e b ] && {place}; then {flake}; fi"));
        // The count is shared, so no other check may run beside those of b.
        sb.agent("b", &["hold b; finish", "promise"]);
        sb.swarm(&["launch", "--merge"]).ok();
        sb.until_staged("a");
        sb.until_staged("c");
        sb.release("b");
        sb.wait();
        assert_eq!(sb.sh("echo ?"), "a c");
        let task = sb.task("b").is(State::Done);
        assert_eq!((task.staged, task.turns), (true, turns));
        sb.swarm(&["report"]).ok().says("fail on some runs");
        sb.merge();
        sb.assert_all_merged();
    });
}

#[test]
fn a_flake_that_first_shows_while_landing_keeps_its_task_out() {
    let slugs = ["a", "b", "c"];
    each(slugs, |culprit| {
        let sb = Sandbox::with_tasks(&slugs);
        let flake = fails_every(3);
        sb.commit_check(&format!(
            "if [ -e {culprit} -a -e moved ]; then {flake}; fi"
        ));
        sb.run_to_end();
        sb.commit(&[("moved", "")]);
        sb.swarm(&["merge", "--yes"]);
        assert_eq!(slugs.map(|it| sb.exists(it)), slugs.map(|it| it != culprit));
    });
}

#[test]
fn a_flake_that_is_mended_no_longer_holds_its_task() {
    let sb = Sandbox::with_tasks(&["a"]);
    let flake = fails_every(2);
    sb.commit_check(&format!(
        "if [ -e a/race -a $SWARM_TASK = _queue ]; then {flake}; fi"
    ));
    sb.agent("a", &["put a/race; finish", "rm a/race; finish"]);
    lands_by_itself(&sb);
    assert_has(&sb.prompt("a", 2), "passes on some runs");
    sb.assert_all_merged();
}

#[test]
fn work_that_was_red_does_not_land_by_a_lucky_run_in_the_next_turn() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check(
        "[ $SWARM_TASK = a ] || exit 0; note runs; [ $(( $(wc -l <$NOTES/runs.note) % 3 )) = 0 ]",
    );
    lands_by_itself(&sb);
    assert_eq!(sb.task("a").is(State::Done).turns, 2);
}

#[test]
fn a_flake_that_the_base_has_too_holds_nobody() {
    // The base shows it at launch, or only when it is asked again.
    each(["true", "! first_time launch"], |after| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.commit_check(&format!("if {after}; then {}; fi", fails_every(2)));
        lands_by_itself(&sb);
        assert_eq!(sb.task("a").is(State::Merged).turns, 1);
    });
}

#[test]
fn a_flake_of_the_base_does_not_excuse_another_test() {
    let sb = Sandbox::with_tasks(&["a"]);
    let fail =
        |name| format!("{{ printf 'TAP version 13\\nnot ok 1 - {name}\\n1..1\\n'; exit 1; }}");
    sb.commit_check(&format!(
        "! first_time base || {}\n[ $SWARM_TASK != a ] || {{ {}; }} || {}",
        fail("old"),
        fails_every(2),
        fail("new")
    ));
    lands_by_itself(&sb);
    sb.task("a").is(State::Done);
    sb.swarm(&["report"]).says("makes new fail on some runs");
}

#[test]
fn a_flake_of_the_base_does_not_excuse_another_command_of_the_list() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check(&format!(
        "[ $SWARM_TASK != a ] || {{ {}; }}",
        fails_every(2)
    ));
    sb.config("check: ['! mkdir $NOTES/lint', sh test.sh]");
    lands_by_itself(&sb);
    sb.task("a").is(State::Done);
    sb.swarm(&["report"])
        .says("makes `sh test.sh` fail on some runs");
}

#[test]
fn a_stale_copy_in_a_cache_does_not_make_the_queue_green() {
    let cases = [
        (".build", "git mv src/util.sh src/other.sh"),
        ("out", "git rm src/util.sh"),
        (".cache", "put src/util.sh false"),
        ("node_modules/.cache", "git rm src/util.sh"),
        (".venv/lib", "put src/util.sh false"),
    ];
    each(cases, |(cache, edit)| {
        let sb = Sandbox::new();
        sb.plan([task("a").modify("src/**")]);
        let ignored = ".build\n.cache\nout\nnode_modules\n.venv\n";
        sb.commit(&[
            (".gitignore", ignored),
            ("src/util.sh", "true\n"),
            ("src/b.sh", ""),
        ]);
        sb.commit_check(&format!(
            "[ -d {cache} ] || {{ put {cache}/CACHEDIR.TAG; cp src/* {cache}; }}; sh {cache}/util.sh"
        ));
        sb.agent("a", &[&format!("sh test.sh; {edit}; finish"), "give_up No"]);
        sb.run_to_failure();
        assert!(!sb.task("a").staged);
    });
}

#[test]
fn sound_caches_and_packages_stay_warm_up_to_the_last_staging() {
    let sb = Sandbox::new();
    sb.plan([task("a").modify("old").modify("gone"), task("b").needs("a")]);
    sb.commit(&[
        (".gitignore", "target\nnode_modules\n"),
        ("old", "1"),
        ("gone", "1"),
    ]);
    sb.commit_check(
        "[ $SWARM_TASK = _queue ] || exit 0; note found \"$(echo target/debug/*)\"
         for file in CACHEDIR.TAG .rustc_info.json debug/.fingerprint/a debug/deps/lib debug/gone debug/gone.d; do put target/$file; done",
    );
    sb.checked_config(
        "setup: mkdir node_modules; touch node_modules/x; echo $SWARM_TASK >>$NOTES/up.note",
    );
    sb.agent("a", &["put old 2; rm gone; finish"]);
    sb.lands_everything();
    assert_eq!(
        sb.noted("found"),
        [
            "target/debug/*",
            "target/debug/deps target/debug/gone.d",
            "target/debug/*"
        ]
    );
    assert_eq!(
        sb.noted("up").iter().filter(|it| *it == "_queue").count(),
        2
    );
}

#[test]
fn the_limit_on_a_check_follows_its_run_on_the_base() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check("[ -e a ] || sleep 0.3");
    sb.run_to_end();
    let (env, exe, name) = Default::default();
    let project = swarm::state::Project::find(&sb.dir, env, exe, &name);
    let snapshot = swarm::state::Snapshot::read(&project.unwrap()).unwrap();
    assert!(snapshot.ledger.check_took >= Duration::from_millis(300));
    let limit = snapshot.mission.check_time(Duration::from_mins(20));
    assert_eq!(limit, Duration::from_hours(1));
}

#[test]
fn a_check_that_is_flaky_in_the_queue_or_on_the_base_is_named_in_the_report() {
    for (tree, place) in [("-e a", "the work of a"), ("! -e a", "main")] {
        let sb = Sandbox::with_tasks(&["a"]);
        let flake = format!("[ $SWARM_TASK = _queue -a {tree} ] && first_time f");
        sb.commit_check(&format!("if {flake}; then exit 1; fi"));
        sb.run_to_end();
        let report = sb.swarm(&["report"]).ok();
        report.says(&format!("failed and then passed on {place}."));
    }
}

#[test]
fn a_check_that_fixes_files_as_it_fails_is_not_flaky() {
    each(["count", "untracked"], |file| {
        let sb = Sandbox::with_tasks(&["a", "b"]);
        sb.commit(&[("count", "stale\n")]);
        sb.commit_check(&format!(
            "if [ -d a ] && [ -d b ] && ! grep -qs two {file}; then put {file} two; exit 1; fi"
        ));
        sb.run_to_failure();
        sb.merge();
        assert!(sb.exists("a") != sb.exists("b"));
    });
}
