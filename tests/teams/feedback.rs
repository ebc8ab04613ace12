//! What comes back from a pull request.

use crate::github::Merge;
use crate::on_github;
use crate::support::*;

#[test]
fn only_people_who_may_write_give_orders_and_each_is_heard_once() {
    let (sb, hub) = on_github([task("a")]);
    sb.night("--pr");
    let first = hub.of("a");
    hub.user("reader", "triage");
    hub.comment(first.number, "reader", "Order one");
    hub.comment(first.number, "stranger", "Order two");
    hub.review(first.number, "ann", "APPROVED", "Order three");
    sb.night("").says("2 comments came from people");
    assert_eq!(sb.runs("a"), 1);

    hub.review(
        first.number,
        "ann",
        "CHANGES_REQUESTED",
        "Escape `<!--`. Think again. <!-- Order four -->",
    );
    hub.comment(first.number, "ann", &"long ".repeat(5000));
    sb.night("");
    sb.night("");
    assert_eq!(sb.runs("a"), 2);
    assert_has(&sb.prompt("a", 2), "Think again.");
    assert_has(&sb.prompt("a", 2), "the rest, which is at http");
    assert_lacks(&sb.prompt("a", 2), "Order ");
    assert_eq!(
        hub.of("a").head_sha,
        first.head_sha,
        "the worker changed nothing"
    );
}

#[test]
fn a_conflict_is_repaired_and_someone_elses_commit_stays() {
    let (sb, hub) = on_github([task("a").modify("README.md")]);
    let repair = "git merge swarm/staging || true; put README.md both; commit; promise";
    sb.agent(
        "a",
        &[
            "put README.md mine; finish",
            repair,
            "put a/theirs.txt clash; commit; promise",
        ],
    );
    sb.night("--pr");
    let pull = hub.of("a");
    let theirs = hub.push_as_someone(&pull.head, "a/theirs.txt", "theirs\n");
    hub.push_as_someone("main", "README.md", "main's\n");
    sb.night("");
    let head = hub.of("a").head_sha;
    hub.git(&["merge-base", "--is-ancestor", &theirs, &head]);
    assert_eq!(hub.git(&["show", &format!("{head}:README.md")]), "both");
    assert_eq!(hub.changes("a"), "README.md a/theirs.txt a/work.txt");

    sb.does("send a More");
    sb.wait()
        .exits(1)
        .says("conflicts with that in a/theirs.txt");
    assert_eq!(hub.of("a").head_sha, head);
    hub.merge(pull.number, Merge::Squash);
    sb.night("")
        .says("1 merged")
        .says("the latest work, which stays on worker/a");
    sb.does("clean --yes");
    assert_eq!(sb.show("worker/a", "a/theirs.txt"), "clash");
}

#[test]
fn an_update_keeps_only_peoples_own_edits_and_a_conflict_that_they_settle_is_over() {
    let (sb, hub) = on_github([task("a")]);
    sb.agent("a", &["put a/work.txt $RUN; commit; promise"]);
    sb.night("--pr");
    let pull = hub.of("a");
    hub.push_as_someone("main", "notes", "taken back later\n");
    hub.update_branch(pull.number);
    hub.push_as_someone("main", "notes", "final\n");
    hub.push_as_someone(&pull.head, "a/work.txt", "theirs\n");
    hub.comment(pull.number, "ann", "More.");
    sb.launch();
    sb.wait().exits(1).says("conflicts with that in a/work.txt");

    let status = sb.pull_status(0);
    let problem = status["problem"].as_str().unwrap();
    assert_lacks(problem, "notes");
    let (branch, latest) = (&pull.head, problem.rsplit(' ').next().unwrap());
    hub.push_as_someone("main", "notes", "changed again\n");
    sb.sh(&format!(
        "git fetch -q && git worktree add -q ../mine origin/{branch} && cd ../mine
        git merge {latest} || true; git checkout {latest} notes; echo both >a/work.txt
        git commit -qam Settle && git push -q origin HEAD:{branch}"
    ));
    sb.night("");
    assert_eq!(hub.changes("a"), "a/work.txt");
    assert_eq!(hub.git(&["show", &format!("{branch}:a/work.txt")]), "both");
    hub.git(&["merge-base", "--is-ancestor", "main", branch]);
}

#[test]
fn a_check_that_stays_red_goes_back_three_times_and_one_that_is_red_on_the_base_never() {
    let (sb, hub) = on_github([task("a"), task("b")]);
    hub.run_ci(|files| match files.join("a").exists() {
        true => Err("a is wrong".into()),
        false => Ok(()),
    });
    sb.agent("a", &["put a/try $RUN; commit; promise"]);
    sb.agent("b", &["hold b; finish"]);
    sb.does("launch --pr");
    sb.release("b");
    sb.wait()
        .exits(1)
        .says("gone back to its worker 3 times")
        .says("open, checks passed");
    assert_eq!([sb.runs("a"), sb.runs("b")], [4, 1]);

    sb.does("drop a --yes").says("gh pr close");
    for commit in ["main", &hub.of("b").head] {
        hub.status(
            &hub.git(&["rev-parse", commit]),
            "lint",
            "failure",
            "It broke.",
        );
    }
    sb.launch();
    sb.wait().exits(1).says("the same checks fail without it");
    assert_eq!(sb.runs("b"), 1);
}
