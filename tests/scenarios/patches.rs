//! Only a task's own changes land, whatever else its branch holds.

use crate::queue::with_each_git;
use crate::steps::each;
use crate::support::*;

impl Sandbox {
    /// The commits of `revision` that add or remove `text`.
    fn commits_with(&self, text: &str, revision: &str) -> String {
        self.git(&["log", "--oneline", "-S", text, revision])
    }

    /// `a` is staged first. `b` conflicts with it, and repairs that by merging the staged work.
    fn repair_b_on_a(&self) {
        self.checked_config("shared: [README.md]");
        let repair = "git merge --no-edit swarm/staging || true; put README.md $SWARM_TASK; finish";
        self.agent("a", &["put README.md a; finish", repair]);
        self.agent("b", &["hold b; put README.md b; finish", repair]);
        self.stage_a_before_b();
        self.wait().ok();
    }
}

#[test]
fn what_the_agent_took_back_stays_under_the_saved_refs_alone() {
    with_each_git(|sb| {
        sb.agent("a", &["put a/oops DRAFT; commit; rm a/oops; finish"]);
        sb.lands_everything();
        sb.swarm(&["clean"]).ok();
        assert_eq!(sb.commits_with("DRAFT", "main"), "");
        assert_ne!(sb.commits_with("DRAFT", "--glob=refs/swarm"), "");
    });
}

#[test]
fn what_the_user_scrubs_from_the_base_stays_out_however_the_branch_got_it() {
    let rewrites = [
        "git reset -q --hard HEAD~",
        "git rm -q a/creds; git commit -q --amend --allow-empty -m Clean",
        "git switch -q --orphan new; git checkout -q main -- README.md test.sh
         git commit -qm Fresh; git branch -M main",
    ];
    each(rewrites, |rewrite| {
        each(["at the start", "by a merge"], |how| {
            let sb = Sandbox::with_tasks(&["a"]);
            sb.agent(
                "a",
                &["work; hold before; git merge --no-edit main; hold after; promise"],
            );
            if how == "by a merge" {
                sb.launch();
                sb.until_held("before");
            }
            let leak = sb.commit(&[("a/creds", "PLANTED")]);
            sb.swarm(&["launch", "--merge"]).ok();
            sb.release("before");
            sb.until_held("after");
            let record = sb.state_dir().join("mission/tasks/a/record.json");
            until("swarm has seen it", || sb.read(&record).contains(&leak));
            sb.sh(&format!("{rewrite}; git reflog expire --expire=now --all"));
            sb.release("after");
            sb.wait().ok();
            sb.assert_all_merged();
            assert_eq!(sb.commits_with("PLANTED", "main"), "");
        });
    });
}

#[test]
fn work_that_leans_on_a_scrubbed_commit_is_repaired_without_it() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check("[ ! -e a/uses ] || [ -e helper ]");
    sb.commit(&[("helper", "")]);
    sb.agent(
        "a",
        &[
            "put a/uses; finish",
            "note saw \"$(echo h*)\"; rm a/uses; finish",
        ],
    );
    sb.run_to_end();
    sb.git(&["reset", "-q", "--hard", "HEAD~"]);
    sb.lands_everything();
    assert_eq!(sb.noted("saw"), ["h*"]);
    assert!(!sb.exists("helper"));
}

#[test]
fn upstream_commits_on_the_branch_neither_land_nor_are_reverted() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("theirs", ""), ("a/theirs", "")]);
    sb.sh(
        "git init -q --bare -b main ../remote; git remote add origin ../remote
         git push -qu origin main; git reset -q --hard HEAD~",
    );
    sb.agent("a", &["git merge --ff-only origin/main; finish"]);
    sb.lands_everything();
    assert_eq!(sb.sh("git show --format= --name-only"), "a/work.txt");
    sb.git(&["pull", "-q", "--no-rebase", "--no-edit"]);
    assert!(sb.exists("theirs") && sb.exists("a/theirs"));
}

#[test]
fn a_tasks_own_commits_stay_its_own_wherever_they_are_copied_to() {
    let copies = [
        "git merge -q worker/a; git reset -q --hard HEAD~",
        "git branch backup worker/a; git tag kept worker/a",
        "git remote add origin ../nowhere; git update-ref refs/remotes/origin/main worker/a",
    ];
    each(copies, |copy| {
        let sb = Sandbox::with_tasks(&["a"]);
        let first = "put a/first; git add a; git commit -m First --trailer Swarm-Task:b";
        sb.agent("a", &[&format!("{first}; hold a; finish")]);
        sb.launch();
        sb.until_held("a");
        sb.sh(copy);
        sb.release("a");
        sb.wait().ok();
        sb.merge();
        assert_eq!(sb.sh("ls a | xargs"), "first work.txt");
    });
}

#[test]
fn a_worker_that_merges_its_own_staged_work_loses_none_of_it() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    let again = "git merge --no-edit $(cat $NOTES/staged); put a/more; commit; promise";
    sb.agent("a", &["finish", again]);
    sb.run_to_end();
    sb.write(sb.notes().join("staged"), sb.rev("swarm/staging"));
    sb.swarm(&["send", "a", "More"]).ok();
    sb.wait().ok();
    sb.swarm(&["merge", "a", "--yes"]).ok();
    assert_eq!(sb.sh("echo ?/*"), "a/more a/work.txt");
}

#[test]
fn a_repair_does_not_tie_a_task_to_one_that_leaves_the_plan() {
    with_each_git(|sb| {
        sb.repair_b_on_a();
        sb.tasks(&["b"]);
        sb.lands_everything();
        assert_eq!(sb.sh("echo ? && cat README.md"), "b\nb");
        assert_has(&sb.feedback("b", 3), "conflicts in README.md");
    });
}

#[test]
fn a_task_that_is_wanted_without_another_is_repaired_to_go_first() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.repair_b_on_a();
    let alone = ["merge", "b", "--yes"];
    sb.swarm(&alone)
        .exits(1)
        .says("README.md")
        .says("swarm launch");
    sb.run_to_end();
    sb.swarm(&alone).ok();
    assert_eq!(sb.sh("echo ? && cat README.md"), "b\nb");
    sb.merge();
    sb.assert_all_merged();
}

#[test]
fn a_held_task_does_not_keep_back_one_that_was_repaired_on_top_of_it() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.checked_config("shared: [README.md]");
    let repair = "git merge --no-edit swarm/staging || true; put README.md $SWARM_TASK; finish";
    sb.agent(
        "a",
        &[
            "put README.md a; put a/untested.py; finish",
            "promise",
            repair,
        ],
    );
    sb.agent("b", &["hold b; put README.md b; finish", repair]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_staged("a");
    sb.release("b");
    sb.wait();
    sb.task("b").is(State::Merged);
    assert!(sb.task("a").is(State::Done).staged && !sb.exists("a"));
}

#[test]
fn a_dependant_edits_its_needs_files_and_follows_their_change_without_a_conflict() {
    with_each_git(|sb| {
        sb.plan([task("a"), task("b").needs("a").modify("a/lines"), task("c")]);
        sb.agent(
            "a",
            &[
                "work; seq 9 >a/lines; finish",
                "sed -i.bak s/1/one/ a/lines; rm a/*.bak; finish",
            ],
        );
        sb.agent("b", &["echo ten >>a/lines; finish"]);
        sb.run_to_end();
        sb.commit(&[("newer", "")]);
        sb.swarm(&["send", "a", "Spell it"]).ok();
        sb.wait().ok();
        sb.merge();
        assert_eq!(sb.sh("xargs <a/lines"), "one 2 3 4 5 6 7 8 9 ten");
        assert_eq!(sb.runs("b"), 1);
    });
}

#[test]
fn a_task_starts_on_needs_of_which_one_was_repaired_against_the_other() {
    let sb = Sandbox::new();
    sb.plan([task("c").needs("a").needs("b"), task("b"), task("a")]);
    sb.agent("c", &["note saw $(cat README.md); finish"]);
    sb.repair_b_on_a();
    assert_eq!((sb.noted("saw"), sb.runs("c")), (vec!["b".into()], 1));
}

#[test]
fn work_that_the_user_landed_with_git_is_not_landed_again() {
    let ways = [
        "git merge -q swarm/staging",
        "git merge -q --squash worker/a; git commit -qm Mine",
        "git commit -q --allow-empty -m Mine; git cherry-pick swarm/staging",
    ];
    each(ways, |way| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.run_to_end();
        sb.sh(way);
        let mine = sb.rev("main");
        sb.merge();
        sb.assert_all_merged();
        assert_eq!(sb.rev("main"), mine);
    });
}

#[test]
fn a_landed_task_that_the_user_reverts_stays_merged_and_one_that_is_reset_away_does_not() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.lands_everything();
    sb.git(&["revert", "--no-edit", "HEAD"]);
    sb.task("a").is(State::Merged);
    sb.git(&["reset", "-q", "--hard", "HEAD~2"]);
    sb.task("a").is(State::Done);
}

#[test]
fn a_rebase_does_not_make_a_scrubbed_commit_the_tasks_own() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("a/creds", "PLANTED"), ("feature", "")]);
    sb.agent("a", &["work; hold a; git rebase main; promise"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_held("a");
    sb.sh("git rm -q a/creds; git commit -q --amend -m Clean");
    sb.release("a");
    sb.wait().ok();
    sb.assert_all_merged();
    assert_eq!(sb.commits_with("PLANTED", "main"), "");
}

#[test]
fn a_dependant_may_rebase_squash_or_start_again() {
    let ways = [
        "git rebase main",
        "git reset --soft $(git merge-base main HEAD); commit",
        "git reset --hard main; work",
    ];
    each(ways, |way| {
        let sb = Sandbox::new();
        sb.plan([task("a"), task("b").needs("a")]);
        sb.agent("b", &[&format!("work; hold b; {way}; promise")]);
        sb.launch();
        sb.until_held("b");
        sb.commit(&[("newer", "")]);
        sb.release("b");
        sb.wait().ok();
        sb.merge();
        let files = sb.sh("git log -2 --format= --name-only | xargs");
        assert_eq!((files.as_str(), sb.runs("b")), ("b/work.txt a/work.txt", 1));
    });
}

#[test]
fn a_rebased_commit_stays_the_tasks_own_though_the_user_tried_it_on_the_base() {
    let sb = Sandbox::with_tasks(&["a"]);
    let work = "work; hold old; git rebase main; hold new; put a/second; commit; promise";
    sb.agent("a", &[work]);
    sb.launch();
    sb.until_held("old");
    sb.commit(&[("newer", "")]);
    sb.release("old");
    sb.until_held("new");
    sb.sh("git merge -q worker/a; git reset -q --hard HEAD~");
    sb.release("new");
    sb.wait().ok();
    sb.merge();
    assert_eq!(sb.sh("echo a/*"), "a/second a/work.txt");
}

#[test]
fn a_branch_may_hold_two_states_of_another_task() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.agent("a", &["put a/file one; finish", "put a/file two; finish"]);
    let merge = "git merge --no-edit -X theirs swarm/staging";
    sb.agent(
        "b",
        &[&format!(
            "work; hold b; {merge}; hold again; {merge}; promise"
        )],
    );
    sb.stage_a_before_b();
    sb.until_held("again");
    sb.swarm(&["send", "a", "Change it"]).ok();
    until("it is staged anew", || {
        sb.show("swarm/staging", "a/file") == "two"
    });
    sb.release("again");
    sb.wait().ok();
    assert_eq!(sb.runs("b"), 1);
}

#[test]
fn a_follow_up_builds_on_the_state_that_the_user_took_meanwhile() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["put a/debug; finish", "hold a; rm a/debug; finish"]);
    sb.run_to_end();
    sb.swarm(&["send", "a", "Remove debug"]).ok();
    sb.until_held("a");
    sb.git(&["merge", "-q", "swarm/staging"]);
    sb.release("a");
    sb.wait().ok();
    sb.merge();
    assert_eq!(sb.sh("echo a/*"), "a/work.txt");
}

#[test]
fn a_later_edit_does_not_hide_whether_a_task_is_on_the_base() {
    let ways = [
        ("git reset -q --hard HEAD~", State::Done),
        ("git commit -q --amend -m Mine", State::Merged),
    ];
    each(ways, |(way, state)| {
        let sb = Sandbox::new();
        sb.commit(&[("lines", "1\n2\n3\n4\n")]);
        sb.plan([task("a").modify("lines")]);
        sb.agent("a", &["echo 5 >>lines; commit; promise"]);
        sb.run_to_end();
        sb.merge();
        sb.sh(&format!(
            "{way}; perl -pi -e 's/1/one/' lines; git commit -qam Edit"
        ));
        sb.task("a").is(state);
    });
}

#[test]
fn a_task_that_is_stopped_while_the_landing_is_checked_does_not_land() {
    let sb = Sandbox::with_tasks(&["a", "b", "c"]);
    sb.commit_check("if [ -e b -a -e c -a ! -e a ]; then hold landing; fi");
    sb.agent("b", &["hold b; finish"]);
    sb.agent("c", &["hold b; finish"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_staged("a");
    sb.swarm(&["stop", "a"]).ok();
    sb.release("b");
    sb.until_held("landing");
    sb.swarm(&["stop", "b"]).ok();
    sb.release("landing");
    sb.wait();
    assert_eq!(sb.sh("echo ?"), "c");
}
