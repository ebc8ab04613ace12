//! A task whose scope is a submodule.

use crate::support::*;

/// A project with the submodule `lib`, and the repository that it is cloned from.
fn with_submodule() -> (Sandbox, Sandbox) {
    let sb = Sandbox::new();
    let remote = sb.new_repo("lib");
    sb.sh("git submodule -q add ../lib; git commit -qm Library");
    (sb, remote)
}

#[test]
fn a_commit_in_a_submodule_is_held_and_then_reaches_the_users_checkout() {
    let (sb, _) = with_submodule();
    sb.config("check: test ! -e a || test -e lib/new");
    sb.plan([task("a").modify("lib/**"), task("b").needs("a")]);
    sb.agent("a", &["(cd lib; put new; commit); finish"]);
    let before = sb.rev("main");
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait();
    assert_has(&sb.task("a").warnings.concat(), "git -C lib push origin");
    assert_eq!((sb.rev("main"), sb.runs("a"), sb.runs("b")), (before, 1, 1));

    sb.merge().ok();
    assert!(sb.exists("lib/new"));
    assert_eq!(sb.git(&["status", "--porcelain", "lib"]), "");
    sb.swarm(&["undo"]).ok();
    assert!(!sb.exists("lib/new"));
    let commit = sb.rev("worker/a:lib");
    sb.swarm(&["clean", "--all", "--yes"]).ok();
    sb.sh(&format!(
        "cd lib; git reflog expire --expire=now --all; git gc -q --prune=now; git show {commit}:new"
    ));
}

#[test]
fn a_move_to_a_published_commit_lands_by_itself() {
    let (sb, remote) = with_submodule();
    let published = remote.commit(&[("new", "")]);
    sb.sh("git -C lib fetch -q");
    sb.config("check: 'true'");
    sb.plan([task("a").modify("lib")]);
    let bump = "(cd lib; git fetch -q; git checkout -q origin/main); commit; promise";
    sb.agent("a", &[bump]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().ok();
    assert_eq!(sb.rev("main:lib"), published);
    assert!(sb.exists("lib/new"));
}

#[test]
fn a_part_of_a_submodule_is_refused_and_an_empty_one_is_named() {
    let (sb, _) = with_submodule();
    for part in ["lib/README.md", "lib/**/*.md"] {
        sb.plan([task("a").modify(part)]);
        let launched = sb.swarm(&["launch"]).exits(2);
        launched.says("inside the submodule lib");
    }
    sb.plan([task("a").read("lib/README.md")]);
    sb.swarm(&["spec"]).ok().never_says("warning");
    sb.sh("git submodule -q deinit lib");
    let checked = sb.swarm(&["spec"]).ok();
    checked.says("git submodule update --init lib");
}
