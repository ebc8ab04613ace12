//! `swarm clean` and `swarm undo`: nothing is lost.

use crate::steps::each;
use crate::support::*;

#[test]
fn undo_brings_back_branches_and_uncommitted_and_untracked_files() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.git(&["config", "status.showUntrackedFiles", "no"]);
    let mess = "work; put a/staged; git add a; put a/work.txt more; put a/new; rm README.md";
    sb.agent(
        "a",
        &[&format!("{mess}; hold a"), "git restore README.md; finish"],
    );
    sb.launch();
    sb.until_held("a");
    sb.until_staged("b");
    let worktree = sb.worktree("a");
    let state = || (sb.git(&["branch", "-v"]), worktree.checkout_state());
    let before = state();

    sb.swarm(&["clean", "--all"]).exits(2).says("--yes");
    sb.task("a").is(State::Working);
    sb.swarm(&["clean", "--all", "--yes"])
        .ok()
        .says("refs/swarm/");
    assert_eq!(sb.refs("refs/heads"), ["refs/heads/main"]);
    assert!(!worktree.dir.exists());
    sb.until_nothing_runs();
    sb.sh("git reflog expire --expire=now --all; git gc -q --prune=now");

    sb.swarm(&["undo"]).ok();
    assert_eq!(state(), before);
    sb.lands_everything();
    assert!(sb.exists("a/new"));
}

#[test]
fn clean_removes_only_what_is_merged() {
    let sb = Sandbox::with_tasks(&["a", "b", "c"]);
    sb.run_to_end();
    sb.swarm(&["merge", "a", "b", "--yes"]).ok();
    sb.worktree("b").write("b/late.txt", "After the merge.");
    sb.swarm(&["clean"]).ok().says("Keeping b");
    let left = sb.refs("refs/heads/worker");
    assert_eq!(left, ["refs/heads/worker/b", "refs/heads/worker/c"]);
    assert!(sb.worktree("b").exists("b/late.txt"));
}

#[test]
fn ignored_files_are_named_with_their_size_before_they_go() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "*.db\n.env\n")]);
    sb.write(".env", "A=1");
    sb.checked_config("copy: [.env]\nsetup: touch seed.db");
    sb.agent("a", &["head -c 5000 /dev/zero >results.db; finish"]);
    sb.lands_everything();
    let said = sb.swarm(&["clean"]).exits(2).says("results.db (5.0 kB)");
    said.never_says("seed.db").never_says(".env");
    assert!(sb.worktree("a").exists("results.db"));
    sb.swarm(&["clean", "--yes"]).ok();
}

#[test]
fn clean_refuses_what_it_cannot_save() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.run_to_end();
    let worktree = sb.worktree("a");
    worktree.sh("git init -q inner; touch inner/precious");
    sb.swarm(&["clean", "--all", "--yes"])
        .exits(1)
        .says("inner");
    assert!(worktree.exists("inner/precious"));
}

#[test]
fn undo_steps_back_through_a_clean_and_a_merge() {
    let sb = Sandbox::with_tasks(&["a"]);
    let start = sb.rev("main");
    sb.swarm(&["undo"]).exits(1).says("nothing to undo");
    sb.lands_everything();
    sb.swarm(&["clean"]).ok();
    sb.swarm(&["undo"]).ok();
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.rev("main"), start);
    sb.swarm(&["undo"]).exits(1).says("nothing to undo");

    sb.merge();
    let mine = sb.commit(&[("mine.txt", "")]);
    sb.swarm(&["undo"]).exits(1).says("git revert");
    assert_eq!(sb.rev("main"), mine);
}

#[test]
fn after_setting_a_mission_aside_the_same_plan_starts_afresh() {
    each(["finish", "work; give_up No"], |first| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.agent("a", &[first, "test ! -e a; finish"]);
        sb.launch();
        sb.wait();
        sb.swarm(&["clean", "--all", "--yes"]).ok();
        assert!(sb.status().tasks.is_empty());
        sb.lands_everything();
    });
}

#[test]
fn caches_are_named_apart_and_need_no_yes() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "target\n")]);
    sb.agent("a", &["put target/CACHEDIR.TAG; finish"]);
    sb.lands_everything();
    let said = sb.swarm(&["clean"]).ok();
    said.says("caches, deleted too: target/")
        .never_says("for good");
}

#[test]
#[cfg(target_os = "linux")]
fn a_new_mission_sets_aside_an_ignored_file_whose_name_is_not_utf8() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "*.db\n")]);
    sb.agent("a", &[r#"put "$(printf 'caf\351.db')" precious; finish"#]);
    sb.lands_everything();
    sb.plan_with(serde_json::json!({ "mission": "Another" }), [task("b")]);
    sb.run_to_end();
    assert_eq!(sb.sh("cat ../repo.worktrees/_kept/*/a/*.db"), "precious");
}
