//! Work that passes alone must also pass together before it is staged.

use crate::steps::each;
use crate::support::*;

impl Sandbox {
    /// Launches, and lets `b`, which stands at `hold b`, go on once `a` is staged.
    #[track_caller]
    pub fn stage_a_before_b(&self) {
        self.launch();
        self.until_staged("a");
        self.release("b");
    }
}

/// Runs `body` with the newest git and with the system's, which merges in another way.
pub fn with_each_git(body: impl Fn(Sandbox)) {
    each(["newest git", "system git"], |git| {
        let sb = Sandbox::with_tasks(&["a", "b"]);
        if git == "system git" {
            sb.use_system_git();
        }
        body(sb);
    });
}

#[test]
fn of_two_tasks_that_break_each_other_the_later_goes_back_with_the_output() {
    let sb = Sandbox::with_tasks(&["a", "b", "c"]);
    sb.commit_check("if [ -e a/work.txt -a -e b/old ]; then echo b calls old; exit 1; fi");
    let repair = "hold repair; git merge swarm/staging; rm b/old; finish";
    sb.agent("b", &["hold b; put b/old; finish", repair]);
    sb.stage_a_before_b();
    sb.until_held("repair");
    assert_has(&sb.prompt("b", 2), "b calls old");
    sb.until_staged("c");
    sb.merge();
    assert!(sb.exists("a") && sb.exists("c") && !sb.exists("b"));

    sb.release("repair");
    sb.wait().ok();
    sb.merge();
    sb.assert_all_merged();
    sb.sh("sh test.sh");
}

#[test]
fn a_worker_that_will_not_repair_runs_into_its_limits_and_the_others_land() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.commit_check("test ! -e a -o ! -e b");
    sb.agent("b", &["hold b; finish"]);
    sb.stage_a_before_b();
    sb.wait().exits(1);
    sb.task("b").is(State::Failed).because("test.sh");
    sb.merge();
    assert!(sb.exists("a") && !sb.exists("b"));
}

#[test]
fn a_conflict_in_a_shared_file_goes_back_to_the_later_worker() {
    with_each_git(|sb| {
        sb.checked_config("shared: [README.md]");
        sb.agent("a", &["put README.md A; finish"]);
        let repair = "hold repair; git merge swarm/staging || put README.md AB; finish";
        sb.agent("b", &["hold b; put README.md B; finish", repair]);
        sb.stage_a_before_b();
        sb.until_held("repair");
        assert_has(&sb.prompt("b", 2), "conflicts in README.md");
        assert_eq!(sb.sh("find .git -name MERGE_HEAD"), "");
        assert_eq!(sb.show("swarm/staging", "README.md"), "A");
        sb.release("repair");
        sb.wait().ok();

        sb.merge();
        sb.assert_all_merged();
        assert_eq!(sb.read("README.md"), "AB\n");
    });
}

#[test]
fn regenerate_settles_a_conflict_without_the_worker() {
    with_each_git(|sb| {
        sb.commit(&[("index", "\n")]);
        sb.checked_config("shared: [{ path: index, regenerate: 'ls -d ? >index' }]");
        for slug in ["a", "b"] {
            sb.agent(slug, &["work; ls -d ? >index; finish"]);
        }
        sb.lands_everything();
        assert_eq!(sb.read("index"), "a\nb\n");
        assert_eq!((sb.runs("a"), sb.runs("b")), (1, 1));
    });
}

#[test]
fn a_regenerate_that_fails_sends_the_conflict_to_the_worker() {
    with_each_git(|sb| {
        sb.checked_config("shared: [{ path: index, regenerate: 'false' }]");
        sb.agent("a", &["put index A; finish"]);
        sb.agent("b", &["hold b; put index B; finish", "give_up No"]);
        sb.stage_a_before_b();
        sb.wait().exits(1);
        assert_has(&sb.prompt("b", 2), "conflicts in index");
        assert_eq!(sb.show("swarm/staging", "index"), "A");
    });
}

#[test]
fn two_tasks_that_each_add_a_dependency_are_checked_with_both_installed() {
    let sb = Sandbox::new();
    let needs = |slug| task(slug).check(&format!("grep {slug} node_modules/installed"));
    sb.plan([needs("a"), needs("b")]);
    sb.commit(&[
        ("requirements.txt", "1\n2\n3\n4\n"),
        (".gitignore", "node_modules\n"),
    ]);
    sb.checked_config(
        "shared: [requirements.txt]\nsetup: mkdir -p node_modules; cat req* >node_modules/installed",
    );
    sb.agent(
        "a",
        &[r"printf 'a\n1\n2\n3\n4\n' >requirements.txt; finish"],
    );
    sb.agent("b", &["echo b >>requirements.txt; finish"]);
    sb.lands_everything();
    assert_eq!((sb.runs("a"), sb.runs("b")), (1, 1));
}

#[test]
fn a_check_that_passes_only_through_an_ignored_file_is_caught() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "*.local\n")]);
    sb.commit_check("[ ! -e a ] || cat a/data.*");
    sb.agent(
        "a",
        &["put a/data.local; finish", "hold a; put a/data.txt; finish"],
    );
    sb.launch();
    sb.until_held("a");
    assert!(!sb.task("a").staged);
    assert_has(&sb.prompt("a", 2), "a/data");
    assert_has(&sb.prompt("a", 2), "ignored");
    sb.release("a");
    sb.wait().ok();
}

#[test]
fn output_that_an_earlier_tree_left_in_the_queue_does_not_turn_a_broken_one_green() {
    let sb = Sandbox::new();
    sb.plan([task("a").modify("source")]);
    sb.commit(&[(".gitignore", "built\n"), ("source", "")]);
    sb.commit_check("cp source built || true; test -e built");
    sb.agent("a", &["sh test.sh; rm source; finish", "give_up No"]);
    sb.run_to_failure();
    assert!(!sb.task("a").staged);
}

#[test]
fn workers_get_the_quick_check_and_the_queue_the_full_one_which_merge_does_not_repeat() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.commit_check("note quick $SWARM_TASK");
    sb.checked_config("merge_check: echo $SWARM_TASK >>$NOTES/full.note");
    sb.run_to_end();
    let full = sb.noted("full");
    assert!(!full.is_empty() && full.iter().all(|who| who == "_queue"));
    assert!(sb.noted("quick").contains(&"a".into()));
    sb.merge();
    assert_eq!(sb.noted("full"), full);
}

#[test]
fn no_more_checks_run_at_once_than_the_limit() {
    let sb = Sandbox::with_tasks(&["a", "b", "c"]);
    sb.commit_check("mkdir $NOTES/busy || note overlap; sleep 0.2; rmdir $NOTES/busy");
    sb.checked_config("limits: { checks: 1 }");
    sb.run_to_end();
    assert_eq!(sb.noted("overlap").len(), 0);
}

#[test]
fn a_flaky_test_is_tried_again_at_no_cost_in_turns() {
    let places = [
        ("[ ! -e a ]", false),
        ("[ $SWARM_TASK = a ]", true),
        ("[ $SWARM_TASK = _queue -a -e a ]", true),
    ];
    each(places, |(place, is_the_tasks)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.commit_check(&format!("if {place} && first_time f; then exit 1; fi"));
        sb.run_to_end();
        assert!(sb.notes().join("f.once").exists());
        let task = sb.task("a");
        assert_eq!((task.turns, task.flaky), (1, is_the_tasks));
    });
}

#[test]
fn a_task_starts_on_the_work_of_its_needs_and_on_no_other() {
    let sb = Sandbox::new();
    sb.plan([
        task("a"),
        task("b"),
        task("c"),
        task("d").needs("a").needs("b"),
    ]);
    sb.agent("a", &["hold a; finish"]);
    sb.agent("d", &["note saw \"$(echo ?)\"; finish"]);
    sb.launch();
    sb.until_staged("c");
    sb.task("d").is(State::Pending).because("waits for a");
    sb.release("a");
    sb.wait().ok();
    assert_eq!(sb.noted("saw"), ["a b"]);
    sb.swarm(&["merge", "d", "--yes"]).ok();
    assert_eq!(sb.sh("echo ?"), "a b d");
}

#[test]
fn a_need_that_does_not_succeed_blocks_its_dependants_alone() {
    each(["give_up No", "echo Hm", "hold a"], |snippet| {
        let sb = Sandbox::new();
        sb.plan([
            task("a"),
            task("b").needs("a"),
            task("c").needs("b"),
            task("d"),
        ]);
        sb.agent("a", &[snippet]);
        sb.launch();
        if snippet == "hold a" {
            sb.swarm(&["stop", "a"]).ok();
        }
        sb.wait().exits(1);
        sb.task("b").is(State::Blocked).because("needs a");
        sb.task("c").is(State::Blocked).because("needs b");
        assert!(sb.task("d").staged && sb.runs("b") == 0);
    });
}

#[test]
fn dependants_are_checked_again_when_a_need_changes() {
    let sb = Sandbox::new();
    sb.plan([
        task("a"),
        task("b").needs("a").check("test ! -e a/new -o -e b/new"),
    ]);
    sb.agent("b", &["finish", "put b/new; finish"]);
    sb.run_to_end();
    sb.worktree("a").commit(&[("a/new", "")]);
    assert!(!sb.task("a").staged && !sb.task("b").staged);
    sb.lands_everything();
    assert!(sb.exists("a/new") && sb.exists("b/new"));
    assert_eq!((sb.runs("a"), sb.runs("b")), (1, 2));
}

#[test]
fn tasks_that_all_conflict_in_one_file_are_repaired_once_each() {
    let slugs = ["a", "b", "c", "d", "e"];
    let sb = Sandbox::with_tasks(&slugs);
    sb.commit(&[("list", "end\n")]);
    sb.checked_config("shared: [list]");
    // Each rewrites the last line, since lines that are only added would not conflict.
    let add = r#"put list "$(sed '$d' list; echo $SWARM_TASK; echo end $SWARM_TASK)"; finish"#;
    let repair = "hold repair; git merge swarm/staging || git checkout --theirs list";
    slugs
        .iter()
        .for_each(|slug| sb.agent(slug, &[add, &format!("{repair}; {add}")]));
    sb.launch();
    until("all but the first and one repair wait", || {
        sb.status()
            .tasks
            .iter()
            .filter(|task| task.state == State::Conflict)
            .count()
            == 3
            && sb.noted("repair.held").len() == 1
            && slugs.iter().all(|slug| sb.runs(slug) > 0)
    });
    sb.release("repair");
    sb.wait().ok();
    sb.merge();
    assert_eq!(sb.read("list").lines().count(), 5 + 1);
    assert_eq!(slugs.map(|slug| sb.runs(slug)).iter().sum::<usize>(), 5 + 4);
}
