//! The user goes on working while the swarm runs: on the plan, on the base and on its branches.

use crate::steps::each;
use crate::support::*;

#[test]
fn edits_to_the_plan_and_the_config_count_only_from_the_next_launch() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["hold a; put extra; finish"]);
    sb.launch();
    sb.until_held("a");
    sb.plan([task("a").create("extra")]);
    sb.release("a");
    sb.wait().exits(1);
    sb.task("a").is(State::Failed).because("extra");
    sb.lands_everything();
}

#[test]
fn a_done_task_is_judged_again_when_its_scope_narrows() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["put a/secret; finish", "rm a/secret; finish"]);
    sb.run_to_end();
    sb.plan([task("a").never("a/secret")]);
    sb.lands_everything();
    assert!(!sb.exists("a/secret"));
}

#[test]
fn done_work_must_pass_a_check_that_was_added_since() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["finish", "put a/more; finish"]);
    sb.run_to_end();
    sb.plan([task("a").check("test -e a/more")]);
    sb.lands_everything();
    assert!(sb.exists("a/more"));
}

#[test]
fn a_task_that_leaves_the_plan_keeps_its_work_and_does_not_land() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.run_to_end();
    sb.tasks(&["a"]);
    sb.launch().says("worker/b");
    sb.wait().ok();
    sb.merge();
    sb.swarm(&["clean"]).ok();
    assert!(!sb.exists("b") && sb.has_file("worker/b", "b/work.txt"));
}

#[test]
fn dependants_follow_a_need_that_went_back_to_work_or_whose_merge_was_undone() {
    let sb = Sandbox::new();
    let b = task("b").needs("a");
    sb.plan([task("a"), b.clone()]);
    sb.agent("a", &["finish", "hold a; put a/new; finish"]);
    sb.run_to_end();
    sb.swarm(&["merge", "a", "--yes"]).ok();
    sb.swarm(&["undo"]).ok();
    sb.plan([task("a").with("goal", "Something new."), b]);
    sb.launch();
    sb.until_held("a");
    assert!(!sb.task("b").staged);
    sb.swarm(&["merge", "--yes"]).exits(1).says("needs a");
    sb.release("a");
    sb.wait().ok();
    assert!(sb.has_file("worker/b", "a/new"));
    assert_eq!(sb.runs("b"), 1);
}

#[test]
fn work_lands_on_a_base_that_moved_on_or_was_amended_meanwhile() {
    each(["-m More", "--amend --no-edit"], |how| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.commit(&[("notes", "")]);
        sb.agent("a", &["hold a; finish"]);
        sb.launch();
        sb.until_held("a");
        sb.sh(&format!("echo mine >README.md; git commit -qa {how}"));
        sb.release("a");
        sb.wait().ok();
        sb.merge();
        sb.assert_all_merged();
        assert_eq!((sb.read("README.md").as_str(), sb.runs("a")), ("mine\n", 1));
    });
}

#[test]
fn a_commit_that_the_user_dropped_from_the_base_does_not_come_back() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("mistake", "")]);
    sb.run_to_end();
    sb.git(&["reset", "--hard", "HEAD~"]);
    sb.merge();
    sb.assert_all_merged();
    assert!(!sb.exists("mistake"));
}

#[test]
fn a_branch_that_the_user_merged_by_hand_counts_as_merged() {
    each(["worker/a", "swarm/staging"], |branch| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.run_to_end();
        sb.git(&["merge", branch]);
        sb.task("a").is(State::Merged);
        sb.swarm(&["clean"]).ok();
        assert_eq!(sb.refs("refs/heads"), ["refs/heads/main"]);
    });
}

#[test]
fn a_merge_that_the_user_reset_away_is_not_called_merged() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.lands_everything();
    sb.git(&["reset", "--hard", "HEAD~"]);
    sb.task("a").is(State::Done);
    sb.swarm(&["clean"]).ok();
    sb.merge();
    sb.assert_all_merged();
}

#[test]
fn a_merge_that_the_user_squashed_stays_merged() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.lands_everything();
    sb.sh("git reset --soft HEAD~; git commit -qm Squashed");
    sb.assert_all_merged();
}

#[test]
fn the_user_may_try_out_the_staging_branch_meanwhile() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.agent("b", &["hold b; finish"]);
    sb.launch();
    sb.until_staged("a");
    sb.sh("git switch swarm/staging; echo mine >README.md");
    sb.release("b");
    sb.wait().ok();
    assert!(sb.exists("b/work.txt"));
    assert_eq!(sb.read("README.md"), "mine\n");
}
