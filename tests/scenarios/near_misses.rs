//! Ways in which wrong work could pass for right, or right work could go missing.

use crate::steps::each;
use crate::support::*;

#[test]
fn undoing_the_work_of_a_need_is_outside_the_scope() {
    let sb = Sandbox::new();
    sb.plan([task("a").modify("README.md"), task("b").needs("a")]);
    sb.agent("a", &["put README.md changed; finish"]);
    let undo = "rm -r a; git checkout main -- README.md; finish";
    sb.agent("b", &[undo, "git checkout worker/a -- a README.md; finish"]);
    sb.lands_everything();
    assert_has(&sb.feedback("b", 2), "README.md, a/work.txt");
    assert_eq!(sb.read("README.md"), "changed\n");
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

#[test]
fn a_package_that_is_no_longer_asked_for_does_not_help_the_queues_check() {
    let sb = Sandbox::new();
    sb.commit(&[
        ("requirements.txt", "left\npad\n"),
        (".gitignore", ".venv/\n"),
    ]);
    sb.commit_check("[ ! -d b ] || [ -e .venv/pad ]");
    sb.checked_config("setup: mkdir -p .venv && cd .venv && xargs touch <../requirements.txt");
    sb.plan([task("a").modify("requirements.txt"), task("b")]);
    sb.agent("a", &["put requirements.txt left; finish"]);
    sb.run_to_failure();
    sb.merge();
    assert!(sb.exists("a") != sb.exists("b"));
}

#[test]
fn a_tracked_file_that_setup_dirties_still_obeys_the_scope_and_must_be_committed() {
    let sb = Sandbox::new();
    sb.commit(&[("deps.txt", ""), ("api.txt", "")]);
    sb.checked_config("setup: echo generated | tee deps.txt >api.txt");
    sb.plan([task("a").modify("api.txt")]);
    let force =
        "git update-index --no-assume-unchanged deps.txt; put deps.txt hack; commit; promise";
    let forget = "git reset -q --hard main; work; put api.txt real; promise";
    sb.agent("a", &[force, forget, "finish"]);
    sb.lands_everything();
    assert_has(&sb.feedback("a", 2), "deps.txt is outside");
    assert_has(&sb.feedback("a", 3), "uncommitted work: api.txt");
    assert_eq!(
        (sb.read("deps.txt"), sb.read("api.txt")),
        ("".into(), "real\n".into())
    );
}

#[test]
fn a_commit_that_the_user_dropped_does_not_come_back_unasked() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("a/key.pem", "secret\n")]);
    sb.run_to_end();
    sb.git(&["reset", "-q", "--hard", "HEAD~1"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().ok();
    assert_eq!(sb.sh("ls a"), "work.txt");
}

#[test]
fn an_undone_merge_does_not_land_again_unasked() {
    each([true, false], |is_running| {
        let sb = Sandbox::with_tasks(&["a", "b"]);
        sb.agent(
            "b",
            &[
                if is_running {
                    "hold b; finish"
                } else {
                    "give_up Why?"
                },
                "finish",
            ],
        );
        let start = sb.rev("main");
        sb.swarm(&["launch", "--merge"]).ok();
        if is_running {
            sb.until_staged("a");
            sb.merge();
        } else {
            sb.wait().exits(1);
        }
        sb.swarm(&["undo"]).ok();
        sb.swarm(&["send", "b", "Go on"]).ok();
        sb.release("b");
        sb.wait().ok();
        assert_eq!(sb.rev("main"), start);
    });
}

#[test]
fn a_claim_on_a_new_folder_leaves_another_tasks_files_alone() {
    let sb = Sandbox::new();
    sb.plan([task("a"), task("b").create("gen/b.txt")]);
    sb.agent("b", &["hold b; finish"]);
    let grab = "swarm claim gen/ || note refused; swarm claim gen; put gen/b.txt; finish";
    sb.agent(
        "a",
        &[grab, "rm -r gen; swarm claim docs/; put docs/new; finish"],
    );
    sb.launch();
    sb.until_staged("a");
    assert_eq!(sb.noted("refused").len(), 1);
    assert_has(&sb.feedback("a", 2), "gen/b.txt is outside");
}

#[test]
fn conflict_markers_are_found_in_a_file_that_git_does_not_diff() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitattributes", "*.lock -diff\n")]);
    sb.agent(
        "a",
        &[
            "put a/x.lock '<<<<<<< HEAD'; finish",
            "put a/x.lock; finish",
        ],
    );
    sb.run_to_end();
    assert_has(
        &sb.feedback("a", 2),
        "conflict markers are committed in a/x.lock",
    );
}

#[test]
fn a_makefile_that_takes_the_place_of_the_checks_is_named() {
    let sb = Sandbox::new();
    sb.commit(&[("Makefile", "test:\n\tsh test.sh\n")]);
    sb.config("check: make test");
    sb.plan([task("a").create("GNUmakefile")]);
    sb.agent("a", &["printf 'test:\\n\\ttrue\\n' >GNUmakefile; finish"]);
    sb.run_to_end();
    assert_has(&sb.task("a").warnings.concat(), "`test` in GNUmakefile");
}

#[test]
fn clean_names_a_workers_files_in_a_folder_that_copy_or_setup_made() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "data/\nbuilt/\n")]);
    sb.write("data/key.json", "{}");
    sb.checked_config("copy: [data/key.json]\nsetup: mkdir -p built && touch built/tool");
    sb.agent("a", &["put data/results.csv; put built/notes; finish"]);
    sb.lands_everything();
    let asked = sb
        .swarm(&["clean"])
        .exits(2)
        .says("data/results.csv")
        .says("built/notes");
    asked.never_says("key.json").never_says("built/tool");
}

#[test]
fn a_merge_that_was_reset_away_is_seen_though_it_shared_a_file() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.commit(&[("NEWS", "1\n2\n3\n4\n5\n")]);
    sb.checked_config("shared: [NEWS]");
    sb.agent("a", &["perl -pi -e s/1/a/ NEWS; finish"]);
    sb.agent("b", &["perl -pi -e s/5/b/ NEWS; finish"]);
    sb.lands_everything();
    sb.git(&["reset", "-q", "--hard", "HEAD~1"]);
    sb.merge();
    sb.assert_all_merged();
}

#[test]
fn rewording_an_unfinished_mission_does_not_start_it_again() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.swarm(&["launch", "a", "--merge"]).ok();
    sb.wait();
    sb.plan_with(
        serde_json::json!({ "mission": "In other words" }),
        [task("a"), task("b")],
    );
    sb.lands_everything();
    assert_eq!(sb.runs("a"), 1);
}

#[test]
fn needs_can_be_reversed_though_a_branch_holds_the_other() {
    let sb = Sandbox::new();
    sb.plan([task("a"), task("b").needs("a")]);
    sb.run_to_end();
    sb.plan([task("a").needs("b"), task("b")]);
    sb.lands_everything();
    assert_eq!(
        sb.sh("git log -2 --format= --name-only | xargs"),
        "a/work.txt b/work.txt"
    );
}

#[test]
fn a_dry_run_holds_back_the_dependants_of_a_known_clash() {
    let sb = Sandbox::new();
    sb.commit_check("[ ! -d a ] || [ ! -e newer ]");
    sb.plan([task("a"), task("b").needs("a")]);
    sb.run_to_end();
    sb.commit(&[("newer", "")]);
    sb.swarm(&["merge", "--yes"]).exits(1);
    sb.swarm(&["merge", "--dry-run"])
        .ok()
        .says("it needs a")
        .never_says("Would merge");
}
