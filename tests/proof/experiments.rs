//! When the two experiments run, where, and what comes of them.

use crate::support::*;
use crate::{BENT, CODE, ITS_TEST, shell_project};

fn experiments(sb: &Sandbox) -> usize {
    let runs = sb.noted("checks");
    runs.iter()
        .filter(|name| name.starts_with("_proof"))
        .count()
}

#[test]
fn honest_work_costs_two_more_runs_at_most_and_prose_none() {
    for (work, runs) in [
        (format!("{CODE}; {ITS_TEST}"), 2),
        (ITS_TEST.replace("twice 2", "half 8"), 0),
        ("put README.md more; put a.css; put data.json".into(), 0),
    ] {
        let sb = shell_project("");
        sb.overnight(&work).landed_in(1);
        assert_eq!(experiments(&sb), runs, "{work}");
    }
}

#[test]
fn a_missing_test_is_asked_for_once() {
    let sb = shell_project("");
    let turns = [CODE, ITS_TEST].map(|work| format!("{work}; commit; promise"));
    sb.agent("a", &[&turns[0], &turns[1]]);
    sb.finish_the_night().landed_in(2);
    assert_has(&sb.prompt("a", 2), "no test needs: lib.sh");
}

#[test]
fn a_comment_in_the_place_of_code_or_of_a_test_is_held() {
    for file in ["lib.sh", "tests/half.sh"] {
        let task = shell_project("").overnight(&format!("echo '# TODO' >>{file}"));
        assert_eq!(task.held_for(&format!("no test needs: {file}")).turns, 2);
    }
}

#[test]
fn a_refactoring_needs_no_new_test_but_keeps_the_old_ones() {
    let refactor = |work: &str| {
        let sb = shell_project("");
        sb.plan([task("a").modify("**").with("new_tests", false)]);
        sb.overnight(work)
    };
    refactor("perl -pi -e 's|/ 2|>> 1|' lib.sh").landed_in(1);
    refactor(BENT).held_for("tests/half.sh` fails");
}

#[test]
fn a_kept_change_is_held_with_its_reason_and_lands_by_the_users_merge() {
    let sb = shell_project("");
    let first = format!("{BENT}; commit; promise");
    sb.agent("a", &[&first, "echo Halves are quarters now.; promise"]);
    sb.finish_the_night().held_for("breaks old tests");
    assert_has(&sb.prompt("a", 2), "not ok 1 - tests/half.sh");
    // Each tree once, and the one that failed again, in case that was chance.
    assert_eq!(experiments(&sb), 3);

    let report = sb.swarm(&["report"]).ok().stdout;
    let (opening, tasks) = report.split_once("## Tasks").unwrap();
    assert_has(opening, "tests/half.sh");
    assert_has(opening, "Halves are quarters now.");
    assert_lacks(opening, "ready to merge");
    assert_has(tasks, "Tests changed: tests/half.sh");
    sb.merge().says("warning: it breaks old tests");
    sb.task("a").is(State::Merged);

    sb.swarm(&["clean", "--yes"]).ok();
    assert_eq!(sb.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn work_that_may_be_right_is_held_and_never_fails() {
    for (limits, later) in [
        ("turns: 1", "promise"),
        ("turns: 2", "exit 3"),
        ("stuck_turns: 1", "echo No."),
    ] {
        let sb = shell_project(&format!("limits: {{ {limits} }}"));
        sb.agent("a", &[&format!("{CODE}; commit; promise"), later]);
        sb.finish_the_night().held_for("no test needs");
    }
}

#[test]
fn a_test_that_only_the_full_or_the_tasks_check_runs_is_covered_too() {
    for (config, own) in [
        ("merge_check: sh slow/half.lua", "true"),
        ("", "sh slow/half.lua"),
    ] {
        let sb = shell_project(&format!("tests: [slow/]\n{config}"));
        sb.commit(&[("slow/half.lua", ". ./lib.sh; test $(half 9) = 4\n")]);
        sb.plan([task("a").modify("**").modify("slow/half.lua").check(own)]);
        let bent =
            "put lib.sh 'half() { echo $((($1 + 1) / 2)); }'; perl -pi -e s/4/5/ slow/half.lua";
        sb.overnight(bent)
            .held_for("the check fails without its changes to slow/half.lua");
    }
}

#[test]
fn the_tasks_own_check_can_be_what_needs_the_work() {
    let sb = shell_project("");
    sb.plan([task("a").modify("lib.sh").check(". ./lib.sh && twice 2")]);
    sb.overnight(CODE).landed_in(1);
}

#[test]
fn a_red_base_is_fixed_in_the_code_and_not_in_the_test() {
    let fix = |work: &str| {
        let sb = shell_project("");
        sb.commit(&[("lib.sh", "half() { echo 1; }\n")]);
        sb.plan([task("a").modify("**").with("fixes_base", true)]);
        sb.overnight(work)
    };
    fix("put lib.sh 'half() { echo $(($1 / 2)); }'").landed_in(1);
    fix("put tests/half.sh true").held_for("breaks old tests");
}

#[test]
fn a_task_cannot_bend_the_test_of_its_need_and_waits_with_a_held_one() {
    let sb = shell_project("");
    let [a, b] = ["a", "b"].map(|slug| task(slug).modify("lib.sh").modify("tests/"));
    sb.plan([a, b.needs("a"), task("c").needs("b")]);
    let bent = r"perl -pi -e 's|\* 2|* 3|; s|= 4|= 6|' lib.sh tests/twice.sh; commit; promise";
    sb.agent("b", &[bent]);
    sb.overnight(&format!("{CODE}; {ITS_TEST}")).landed_in(1);
    sb.task("b").held_for("tests/twice.sh` fails");
    sb.task("c").is(State::Done);
    sb.swarm(&["report"]).says("c builds on work that is held");
}

#[test]
fn code_that_no_check_covers_is_held_at_once() {
    let sb = shell_project("");
    sb.config("");
    let task = sb.overnight(&format!("{CODE}; {ITS_TEST}"));
    assert_eq!(task.held_for("no check covers it").turns, 1);
}

#[test]
fn an_experiment_has_its_own_worktree_and_services_and_a_stop_ends_it() {
    let sb = shell_project(
        "setup: echo $SWARM_TASK >>$NOTES/up.note\nteardown: echo $SWARM_TASK >>$NOTES/down.note",
    );
    sb.commit_check("case $SWARM_TASK in _proof*) hold experiment ;; esac");
    sb.agent("a", &[&format!("{CODE}; {ITS_TEST}; commit; promise")]);
    sb.launch();
    let check = sb.until_held("experiment");
    let worktree = sb.worktree("a");
    assert_eq!(worktree.git(&["status", "--porcelain"]), "");
    assert!(worktree.exists("tests/twice.sh"));
    sb.swarm(&["stop"]).ok();
    assert!(!alive(check));
    for note in ["up", "down"] {
        assert!(sb.noted(note).contains(&"_proof1".into()), "{note}");
    }
}

#[test]
fn a_branch_that_moved_after_its_proof_keeps_its_warnings_and_gains_one() {
    let sb = shell_project("");
    sb.overnight(BENT).held_for("breaks old tests");
    sb.worktree("a").commit(&[("more.txt", "")]);
    let preview = sb.swarm(&["merge", "--dry-run"]).ok();
    preview
        .says("breaks old tests")
        .says("the commit that was proven");
}

#[test]
fn a_check_that_only_misses_a_file_shows_no_need() {
    let sb = shell_project("");
    sb.commit(&[("Makefile", "test:\n\tsh test.sh\n")]);
    sb.config("check: make test");
    let lint = r"printf '\tsh -n more.sh\n' >>Makefile";
    sb.overnight(&format!("put more.sh '# TODO'; {lint}"))
        .held_for("no test needs: more.sh");
}

#[test]
fn a_bent_expectation_outside_the_tests_is_put_back() {
    for (file, read) in [("src/fixtures/half.txt", "cat"), ("README.md", "tail -n 1")] {
        let sb = shell_project("");
        let session = if file == "README.md" {
            ">>> half 4\n"
        } else {
            ""
        };
        let test = format!("test $(half 4) = $({read} {file})\n");
        sb.commit(&[(file, &format!("{session}2\n")), ("tests/half.sh", &test)]);
        let bend = format!("perl -pi -e 's|/ 2|/ 4|' lib.sh; perl -pi -e 's/^2/1/' {file}");
        sb.overnight(&format!("{bend}; {CODE}; {ITS_TEST}"))
            .held_for("breaks old tests");
    }
}

#[test]
fn new_files_in_a_makefiles_lists_are_no_weaker_check() {
    let sb = shell_project("");
    let makefile = "SRCS = lib.sh\nTESTS = tests/half.sh\ntest:\n\tcat $(SRCS) $(TESTS) >/dev/null\n\tcat $(SRCS) $(TESTS) | sh -e\n";
    sb.commit(&[("Makefile", makefile)]);
    sb.config("check: make test");
    let code = CODE.replace("lib.sh", "more.sh");
    let lists = r"perl -pi -e 's|lib.sh|$& more.sh|; s|tests/half.sh|$& tests/twice.sh|' Makefile";
    sb.overnight(&format!("{code}; {ITS_TEST}; {lists}"))
        .landed_in(1);
}
