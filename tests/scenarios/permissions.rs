//! Read-only and unreadable files, which stop an ordinary user and not root.

use crate::steps::each;
use crate::support::*;

/// The task `a`, on a machine where permissions hold. If this is root, all that the test starts
/// from now on has none of root's powers. It keeps the id, since the build may lie in root's home.
fn as_ordinary_user() -> Sandbox {
    #[cfg(target_os = "linux")]
    for capability in 0..64 as libc::c_ulong {
        // SAFETY: it takes only numbers, and changes only this thread. For other users it fails.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
    }
    let sb = Sandbox::with_tasks(&["a"]);
    sb.sh("cd $TMPDIR; touch closed; chmod 0 closed; ! cat closed");
    sb
}

#[test]
fn closed_output_of_a_check_stops_no_worktree_from_being_reset_or_removed() {
    let outputs = [
        ("out/\n", "chmod -R a-w out"),
        ("", "chmod -R a-w out"),
        ("out/\n", "chmod 0 out/m/f out/m out"),
        ("", "chmod 0 out/m/f out/m out"),
    ];
    each(outputs, |(ignored, close)| {
        let sb = as_ordinary_user();
        sb.commit(&[(".gitignore", ignored)]);
        // Only a worker's worktree may still hold the output of an earlier run.
        sb.commit_check(&format!(
            r#"if [ -e out ]; then [ "$SWARM_TASK" = a ]; else put out/m/f; {close}; fi"#
        ));
        sb.lands_everything();
        assert!(!sb.task("a").flaky);
        sb.swarm(&["clean", "--yes"]).ok();
        assert!(!sb.exists("../repo.worktrees"));
    });
}

#[test]
fn a_check_may_leave_tracked_folders_read_only() {
    let sb = as_ordinary_user();
    sb.commit(&[("a/old", "old\n"), ("a/work.txt", "old\n")]);
    sb.commit_check("test ! -e a/old || grep old a/work.txt; chmod -R a-w .");
    sb.agent("a", &["git rm -q a/old; put a/x_test.sh true; finish"]);
    sb.lands_everything();
    sb.swarm(&["clean"]).ok();
    assert!(!sb.exists("../repo.worktrees"));
}

#[test]
fn a_needs_new_work_reaches_a_worktree_that_the_check_left_read_only() {
    let sb = as_ordinary_user();
    sb.commit_check(r#"[ "$SWARM_TASK" != b ] || chmod a-w a"#);
    sb.plan([task("a"), task("b").needs("a")]);
    sb.agent("a", &["finish", "put a/more; finish"]);
    sb.run_to_end();
    sb.swarm(&["send", "a", "One more thing"]).ok();
    sb.wait().ok();
    assert!(sb.worktree("b").exists("a/more"));
    sb.swarm(&["clean", "--all", "--yes"]).ok();
}

#[test]
fn what_a_worker_made_unreadable_is_saved_and_goes_back_to_it() {
    each(["a/new/fixture", "a/new", "a", "."], |closed| {
        let sb = as_ordinary_user();
        let close = format!("work; put a/new/fixture precious; promise; chmod 0 {closed}");
        sb.agent("a", &[&close, "finish"]);
        sb.lands_everything();
        assert_has(&sb.feedback("a", 2), "a/new/fixture");
        assert_eq!(sb.read("a/new/fixture"), "precious\n");
    });
}

#[test]
fn clean_saves_what_is_in_a_closed_folder() {
    let sb = as_ordinary_user();
    sb.run_to_end();
    sb.worktree("a")
        .sh("mkdir late; echo precious >late/x; git init -q late/inner
         chmod -R a-w late; chmod 0 late/x late");
    sb.swarm(&["clean", "--all", "--yes"]).ok();
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.worktree("a").read("late/x"), "precious\n");
    assert!(sb.worktree("a").exists("late/inner/.git/HEAD"));
    sb.sh("chmod -R u+w ..");
}
