//! A worker moves its own branch and no other, and the user's git hooks run as they always do.

use crate::support::*;

#[test]
fn an_agent_moves_no_other_branch_under_worker() {
    for format in ["--quiet", "--ref-format=reftable"] {
        let sb = Sandbox::empty().new_repo_with("repo", &[format]);
        sb.git(&["branch", "worker/mine"]);
        sb.plan([task("a").needs("b"), task("b")]);
        sb.agent("b", &["finish; note b $(git rev-parse HEAD)"]);
        let script = "work
            for branch in worker/b worker/mine; do
              git update-ref refs/heads/$branch HEAD || note refused
              git update-ref -d refs/heads/$branch || note refused
            done
            git branch -f worker/mine || note refused
            git switch -q worker/mine; git commit --allow-empty -m Oops || note refused
            git switch -q worker/a
            git commit -q --amend -m Better; git rebase -qf worker/b; git reset -q --hard HEAD~; finish";
        sb.agent("a", &[script]);
        sb.run_to_end();
        assert_eq!((sb.noted("refused").len(), sb.runs("a")), (6, 1));
        assert_eq!(sb.rev("worker/b"), sb.note("b"));
        assert_eq!(sb.rev("worker/mine"), sb.rev("main"));
    }
}

#[test]
fn an_agent_can_finish_or_abort_a_rebase_a_cherry_pick_and_a_revert() {
    for is_systems_git in [false, true] {
        let sb = Sandbox::new();
        if is_systems_git {
            sb.use_system_git();
        }
        sb.plan([task("a")]);
        let script = r#"idle() { git status | grep -i 'currently' >>$NOTES/busy.note || true; }
            put a/x 1; commit; put a/x 2; commit; git rebase -qf main; idle
            git cherry-pick HEAD~ || git cherry-pick --abort; idle
            git revert HEAD~ || { put a/x 3; git add a; git revert --continue; }; idle; finish"#;
        sb.agent("a", &[script, "give_up Stuck"]);
        sb.run_to_end();
        assert_eq!(sb.noted("busy"), [""; 0]);
    }
}

#[test]
fn the_users_hooks_run_for_an_agents_commit() {
    for (folder, is_set) in [(".git/hooks", false), (".githooks", true)] {
        let sb = Sandbox::new();
        let hook = |name: &str, body| sb.write_script(format!("{folder}/{name}"), body);
        hook("commit-msg", r#"echo "By $(cd "${0%/*}"; pwd)" >>"$1""#);
        hook(
            "reference-transaction",
            "grep worker/a >>$NOTES/refs.note || true",
        );
        if is_set {
            sb.sh("git add .githooks; git commit -qm Hooks; git config core.hooksPath .githooks");
        }
        sb.plan([task("a")]);
        sb.run_to_end();
        let owner = if is_set { sb.worktree("a") } else { sb.clone() };
        let message = sb.git(&["log", "-1", "--format=%B", "worker/a"]);
        assert_has(&message, &format!("By {}", owner.path(folder).display()));
        assert_has(&sb.noted("refs").concat(), &sb.rev("worker/a"));
    }
}

#[test]
fn a_submodule_does_not_get_the_hooks_of_the_project() {
    let sb = Sandbox::new();
    sb.new_repo("library");
    sb.sh("git submodule add -q ../library library; git commit -qm Library");
    sb.write_script(".git/hooks/pre-commit", "test ! -e in-library");
    sb.plan([task("a")]);
    let inside = "(cd library; put in-library; commit; git reset -q --hard HEAD~); finish";
    sb.agent("a", &[inside]);
    sb.run_to_end();
    assert_eq!(sb.runs("a"), 1);
}

#[test]
fn a_repository_is_no_submodule_for_having_a_part_of_ones_name() {
    let sb = Sandbox::new();
    sb.new_repo("library");
    sb.sh("git submodule add -q ../library library; git commit -qm Library");
    sb.plan([task("a").create("lib")]);
    let scaffold = "git init -q lib; (cd lib; work); finish";
    sb.agent("a", &[scaffold, "rm -rf lib; finish"]);
    sb.run_to_end();
    assert_has(&sb.prompt("a", 2), "lib is a git repository of its own");
}

#[test]
fn a_hook_finds_its_parts_where_git_says_that_hooks_are() {
    let sb = Sandbox::new();
    let run_parts = r#"for part in "$(git rev-parse --git-path hooks)"/parts/*; do "$part"; done"#;
    sb.write_script(".git/hooks/pre-commit", run_parts);
    sb.write_script(
        ".git/hooks/parts/lint",
        "echo $SWARM_TASK >>$NOTES/lint.note",
    );
    sb.plan([task("a")]);
    sb.run_to_end();
    assert!(sb.noted("lint").contains(&"a".into()));
}

#[test]
fn setup_and_checks_see_the_users_own_hooks_path() {
    let sb = Sandbox::new();
    sb.git(&["config", "core.hooksPath", ".githooks"]);
    let is_set = "test $(git config core.hooksPath) = .githooks";
    sb.config(&format!("setup: {is_set}\ncheck: {is_set}"));
    sb.plan([task("a")]);
    sb.run_to_end();
}

#[test]
fn with_reftable_too_a_check_moves_no_branch_of_the_users() {
    let sb = Sandbox::empty().new_repo_with("repo", &["--ref-format=reftable"]);
    sb.config("check: git branch -f mine || true");
    sb.plan([task("a")]);
    sb.run_to_end();
    assert_eq!(sb.git(&["branch", "--list", "mine"]), "");
}

#[test]
fn a_hook_that_is_installed_after_the_launch_runs() {
    let sb = Sandbox::new();
    sb.plan([task("a")]);
    sb.agent("a", &["hold a; finish"]);
    sb.launch();
    sb.write_script(
        ".git/hooks/pre-commit",
        "echo $SWARM_TASK >>$NOTES/lint.note",
    );
    sb.release("a");
    sb.wait().ok();
    assert!(sb.noted("lint").contains(&"a".into()));
}

#[test]
fn a_task_starts_though_a_killed_git_has_left_the_lock_on_all_refs() {
    let sb = Sandbox::empty().new_repo_with("repo", &["--ref-format=reftable"]);
    let lock = sb.path(".git/reftable/tables.list.lock");
    // The check on the base is the last thing to run before the first task.
    sb.config(&format!(
        "fence: false\ncheck: if mkdir $NOTES/once; then touch -t 202001010000 {}; fi",
        lock.display()
    ));
    sb.plan([task("a")]);
    sb.run_to_end();
}

#[test]
fn lint_staged_fixes_an_agents_commit_without_the_stash() {
    let sb = Sandbox::empty().new_repo("a \"b\" $c");
    sb.link_program("lint-staged", tool("lint-staged"));
    sb.commit(&[(".lintstagedrc", r#"{ "*.txt": "perl -pi -e s/a/tidy/" }"#)]);
    sb.write_script(".git/hooks/pre-commit", "lint-staged");
    sb.plan([task("a")]);
    sb.run_to_end();
    assert_eq!(sb.git(&["show", "worker/a:a/work.txt"]), "tidy");
    assert_eq!(sb.git(&["stash", "list"]), "");
}
