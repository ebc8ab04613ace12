//! A worker has a stash of its own, and the user's stays out of its work.

use crate::support::*;

/// With a task `a` that may change README.md, of which the user has stashed a draft.
fn with_stash(flags: &[&str], config: &str) -> Sandbox {
    let sb = Sandbox::empty().new_repo_with("a \"b\" $c", flags);
    sb.config(&format!("check: sh test.sh\n{config}"));
    sb.plan([task("a").modify("README.md")]);
    sb.sh("echo my-draft >>README.md; git stash -q");
    sb
}

#[track_caller]
fn leaves_the_stash_alone(sb: &Sandbox, script: &str) {
    let before = sb.git(&["stash", "list"]);
    sb.agent(
        "a",
        &[&format!("set -e\n{script}\nfinish"), "give_up Failed"],
    );
    sb.run_to_end();
    assert_eq!(sb.git(&["stash", "list"]), before);
    assert_lacks(&sb.show("worker/a", "README.md"), "my-draft");
}

const STASHING: &str = r#"work; test -z "$(git stash list)"
    for verb in pop apply drop; do if git stash $verb; then exit 1; fi; done
    if git checkout 'stash@{0}' -- README.md; then exit 1; fi
    git stash clear
    put a/work.txt first; git stash
    put a/work.txt second; put a/new; git -C a stash push -u -m 'with "new" $x' -- new work.txt
    test -z "$(git status --porcelain)"; test $(git stash list | wc -l) = 2
    test $(git show 'stash@{1}:a/work.txt') = first
    git commit --allow-empty -m 'Explain the stash'
    (cd a; git stash pop); test -e a/new; test $(cat a/work.txt) = second
    git checkout -q a; git stash apply; test $(cat a/work.txt) = first"#;

#[test]
fn an_agent_stashes_as_usual_and_never_sees_the_users_stash() {
    for (flag, config) in [
        ("--quiet", ""),
        ("--quiet", "fence: false"),
        ("--ref-format=reftable", ""),
        ("--object-format=sha256", ""),
    ] {
        leaves_the_stash_alone(&with_stash(&[flag], config), STASHING);
    }
}

#[test]
fn so_it_does_with_the_systems_git_and_a_split_index() {
    let sb = with_stash(&[], "");
    sb.use_system_git();
    sb.git(&["config", "core.splitIndex", "true"]);
    leaves_the_stash_alone(&sb, STASHING);
}

#[test]
fn a_hook_or_a_check_that_stashes_does_not_take_the_users_entry() {
    for config in ["", "fence: false"] {
        let sb = with_stash(&[], config);
        sb.commit_check("git stash -q; git stash pop -q || true");
        sb.write_script(".git/hooks/pre-commit", "git stash pop -q; git add -A");
        leaves_the_stash_alone(&sb, "work");
        sb.merge();
        assert_lacks(&sb.read("README.md"), "my-draft");
    }
}

#[test]
fn a_workers_entry_outlasts_the_users_gc() {
    let sb = with_stash(&[], "");
    let script = "work; put a/kept; git stash -u; put a/later; git stash -u; hold a
        git stash pop; git stash pop; finish";
    sb.agent("a", &[script]);
    sb.launch();
    sb.until_held("a");
    sb.git(&["gc", "-q", "--prune=now"]);
    sb.release("a");
    sb.wait().ok();
    assert!(sb.has_file("worker/a", "a/kept") && sb.has_file("worker/a", "a/later"));
}

#[test]
fn work_that_got_the_users_stash_by_another_git_is_held() {
    for config in ["", "fence: false"] {
        let sb = with_stash(&[], config);
        let (start, entry) = (sb.rev("main"), sb.rev("stash"));
        let script = "work; /usr/bin/git stash pop || true; echo more >>README.md; finish";
        sb.agent("a", &[script]);
        sb.swarm(&["launch", "--merge"]).ok();
        sb.wait();
        assert_eq!(sb.rev("main"), start);
        let warning = format!("you had stashed (git stash show -p {})", &entry[..8]);
        sb.swarm(&["report"]).ok().says(&warning);
        sb.swarm(&["logs", "a"]).ok().never_says("`writable`");
    }
}
