//! Repositories of every shape, with the user's own git settings.

use crate::steps::each;
use crate::support::*;

/// Clones `<root>/repo` to `<root>/clone`.
fn clone(origin: &Sandbox, flags: &str) -> Sandbox {
    origin.git(&["config", "uploadpack.allowFilter", "true"]);
    origin.sh(&format!("git clone -q {flags} \"file://$PWD\" ../clone"));
    origin.at(origin.root().join("clone"))
}

/// A task, and one that needs it, go all the way. `check` must hold in every worktree.
#[track_caller]
fn assert_works(sb: &Sandbox, check: &str) {
    sb.sh(check);
    sb.config(&serde_json::json!({ "check": check }).to_string());
    sb.plan([task("a"), task("b").needs("a")]);
    sb.lands_everything();
    assert_eq!(sb.runs("a"), sb.runs("b"));
    assert_eq!(sb.task("a").turns, 1);
    sb.swarm(&["clean"]).ok();
    assert_eq!(sb.sh("git status --porcelain -- . ':!.swarm'"), "");
}

#[test]
fn workers_start_from_the_local_base_whatever_its_name_and_its_remote() {
    let origin = Sandbox::new();
    origin.git(&["branch", "-m", "trunk"]);
    let (sb, pushed) = (clone(&origin, ""), origin.rev("trunk"));
    sb.commit(&[("unpushed", "")]);
    assert_works(&sb, "test -e unpushed");
    assert_eq!(sb.status().base.as_deref(), Some("trunk"));
    assert_eq!(origin.git(&["show-ref", "-s"]), pushed);
}

#[test]
fn the_plan_may_name_a_base_that_is_not_checked_out() {
    let sb = Sandbox::new();
    sb.git(&["branch", "release"]);
    let mine = sb.commit(&[("newer", "")]);
    let plan = serde_json::json!({ "mission": MISSION, "base": "release" });
    sb.plan_with(plan, [task("a").check("test ! -e newer")]);
    sb.run_to_end();
    sb.merge();
    assert!(sb.has_file("release", "a/work.txt"));
    assert_eq!(sb.rev("main"), mine);
}

#[test]
fn a_branch_that_is_in_the_way_is_kept_and_the_offered_fix_works() {
    let names = ["worker/a", "worker", "worker/a/x", "swarm", "swarm/staging"];
    each(names, |name| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.git(&["branch", name]);
        let tip = sb.rev(name);
        sb.commit(&[("newer", "")]);
        let refusal = sb.swarm(&["launch"]).exits(1).says("in the way");
        sb.swarm(&["clean", "--all", "--yes"]).ok();
        assert_eq!(sb.rev(name), tip);
        sb.sh(&refusal.stderr[refusal.stderr.find("git branch").unwrap()..]);
        sb.lands_everything();
    });
}

#[test]
fn a_folder_that_is_in_the_way_is_kept() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write("../repo.worktrees/a/precious", "");
    sb.swarm(&["launch"]).exits(1).says("in the way");
    assert!(sb.exists("../repo.worktrees/a/precious"));
}

#[test]
fn a_worktree_has_the_submodules() {
    let sb = Sandbox::new();
    sb.new_repo("inner");
    sb.new_repo("library")
        .sh("git submodule -q add ../inner; git commit -qm Add");
    sb.sh("git submodule -q add ../library; git submodule -q update --init --recursive");
    sb.commit(&[]);
    assert_works(&sb, "ls library/README.md library/inner/README.md");
}

#[test]
fn a_worktree_has_lfs_files_and_can_add_more() {
    let sb = Sandbox::new();
    sb.sh("git lfs install; git lfs track '*.bin' work.txt; git add .gitattributes");
    sb.commit(&[("big.bin", "content\n")]);
    assert_works(&sb, "grep -x content big.bin");
    assert_has(&sb.show("main", "a/work.txt"), "git-lfs");
    assert_eq!(sb.read("a/work.txt"), "a\n");
}

#[test]
fn filters_and_line_endings_apply() {
    let sb = Sandbox::new();
    sb.git(&["config", "filter.caps.smudge", "tr a-z A-Z"]);
    sb.git(&["config", "filter.caps.clean", "tr A-Z a-z"]);
    sb.commit(&[
        (".gitattributes", "*.caps filter=caps\n*.bat eol=crlf\n"),
        ("x.caps", "LOUD\n"),
        ("x.bat", "dos\r\n"),
    ]);
    assert_works(&sb, "grep LOUD x.caps && test $(wc -c <x.bat) = 5");
}

#[test]
fn sparse_partial_and_shallow_clones_work() {
    let cases = [
        ("--depth 1", "test -e far/away"),
        ("--filter=blob:none", "test -e far/away"),
        ("--filter=tree:0", "test -e far/away"),
        ("--filter=blob:none --sparse", "test ! -e far"),
    ];
    each(cases, |(flags, check)| {
        let origin = Sandbox::new();
        origin.commit(&[("far/away", "")]);
        let sb = clone(&origin, flags);
        if flags.contains("sparse") {
            sb.git(&["sparse-checkout", "set", "--sparse-index", "a", "b"]);
        }
        assert_works(&sb, check);
        assert!(sb.has_file("main", "far/away"));
    });
}

#[test]
fn a_linked_worktree_works_as_the_checkout_of_a_bare_repository_or_another() {
    each(["--bare", ""], |flags| {
        let main = clone(&Sandbox::new(), flags);
        main.git(&["worktree", "add", "-b", "topic", "../topic"]);
        assert_works(&main.at(main.root().join("topic")), "true");
        assert!(!main.has_file("main", "a/work.txt"));
    });
}

#[test]
fn other_storage_formats_work() {
    let flags = [
        "--ref-format=reftable",
        "--object-format=sha256",
        "--separate-git-dir=../elsewhere",
    ];
    each(flags, |flag| {
        assert_works(&Sandbox::empty().new_repo_with("repo", &[flag]), "true");
    });
}

#[test]
fn a_submodule_works_as_the_project() {
    let sb = Sandbox::new();
    sb.new_repo("library");
    sb.sh("git submodule -q add ../library");
    assert_works(&sb.at("library"), "true");
}

#[test]
fn a_copy_of_the_repository_leaves_the_originals_worktrees_alone() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["work; put a/draft; give_up No", "finish"]);
    sb.run_to_failure();
    sb.sh("cp -a ../repo ../copy");
    let copy = sb.at(sb.root().join("copy"));
    for command in [&["clean", "--all", "--yes"][..], &["launch"]] {
        copy.swarm(command).exits(1).says("is a copy");
    }
    sb.lands_everything();
    assert!(sb.exists("a/draft"));
}

#[test]
fn clean_works_after_the_repository_was_renamed() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.run_to_end();
    sb.sh("mv ../repo ../renamed");
    let sb = sb.at(sb.root().join("renamed"));
    sb.merge();
    sb.swarm(&["clean"]).ok();
    assert_eq!(sb.refs("refs/heads"), ["refs/heads/main"]);
}

#[test]
fn the_systems_git_goes_all_the_way() {
    let sb = Sandbox::new();
    sb.use_system_git();
    assert_works(&sb, "true");
}

#[test]
fn the_users_hooks_run_for_commits_and_merges() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write_script("hooks/commit-msg", r#"printf '\nHooked: yes\n' >>"$1""#);
    sb.sh("git config core.hooksPath hooks; git add hooks");
    sb.commit(&[]);
    sb.lands_everything();
    for commit in ["main", "worker/a"] {
        assert_has(&sb.git(&["log", "-1", commit]), "Hooked: yes");
    }
}

#[test]
fn a_merge_driver_settles_what_would_conflict() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.commit(&[(".gitattributes", "list merge=sorted\n"), ("list", "")]);
    sb.git(&["config", "merge.sorted.driver", "sort -o %A %A %B"]);
    sb.checked_config("shared: [list]");
    for slug in ["a", "b"] {
        sb.agent(slug, &["put list $SWARM_TASK; finish"]);
    }
    sb.lands_everything();
    assert_eq!(sb.read("list"), "a\nb\n");
}

#[test]
fn an_edit_follows_a_folder_that_the_base_renamed() {
    let sb = Sandbox::new();
    sb.commit(&[("old/file", "1\n2\n3\n")]);
    sb.plan([task("a").modify("old/**")]);
    sb.agent("a", &["echo 4 >>old/file; finish"]);
    sb.run_to_end();
    sb.sh("git mv old new; git commit -qm Rename");
    sb.merge();
    assert_eq!(sb.read("new/file"), "1\n2\n3\n4\n");
}

#[test]
fn a_mission_goes_on_after_the_repository_was_renamed() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["work; put a/draft; give_up No", "finish"]);
    sb.run_to_failure();
    sb.sh("mv ../repo ../renamed");
    let sb = sb.at(sb.root().join("renamed"));
    sb.lands_everything();
    assert!(sb.exists("a/draft"));
}

#[test]
fn signing_or_a_hook_that_waits_for_input_runs_into_a_limit_and_the_work_is_kept() {
    let cases = [
        "cp ../bin/wait .git/hooks/pre-commit",
        "cp ../bin/wait .git/hooks/commit-msg",
        "git config gpg.program wait; git config commit.gpgSign true",
    ];
    each(cases, |install| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.write_script("../bin/wait", "echo $$ >>$NOTES/wait.note; exec sleep 600");
        sb.checked_config("limits: { check_time: 3s }");
        sb.run_to_end();
        let mine = sb.commit(&[("newer", "")]);
        sb.sh(install);
        let refusal = sb.swarm(&["merge", "--yes"]).exits(1);
        refusal.says("timed out").says("waiting for input");
        crate::steps::until_gone(&sb.noted_pids("wait"));
        assert_eq!(sb.rev("main"), mine);
        sb.task("a").is(State::Done);
    });
}

#[test]
fn signing_or_a_hook_that_would_keep_every_worker_waiting_is_found_at_launch() {
    let cases = [
        ("cp ../bin/wait .git/hooks/post-checkout", "post-checkout"),
        (
            "git config gpg.program wait; git config commit.gpgSign true",
            "signing",
        ),
    ];
    each(cases, |(install, cause)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.write_script("../bin/wait", "exec sleep 600");
        sb.checked_config("limits: { check_time: 2s }");
        sb.sh(install);
        sb.swarm(&["launch"]).exits(1).says("timed out").says(cause);
        assert_eq!(sb.runs("a"), 0);
    });
}
