//! The stand-in for GitHub answers the real `gh` and the real git.

use serde_json::{Value, json};

use crate::github::{GitHub, HOST, Merge};
use crate::support::{Cmd, Output, Sandbox, assert_has};

fn gh(sb: &Sandbox, method: &str, path: &str) -> Cmd {
    sb.command("gh")
        .args(["api", "--hostname", HOST, "--include", "-X", method, path])
}

fn get(sb: &Sandbox, path: &str) -> Output {
    gh(sb, "GET", &format!("repos/team/app/{path}")).run()
}

fn send(sb: &Sandbox, method: &str, path: &str, input: Value) -> Cmd {
    gh(sb, method, path)
        .args(["--input", "-"])
        .stdin(input.to_string())
}

fn open(sb: &Sandbox, head: &str, base: &str, body: &str) -> Cmd {
    let input = json!({ "title": head, "head": head, "base": base, "body": body });
    send(sb, "POST", "repos/team/app/pulls", input)
}

#[track_caller]
fn body(output: Output) -> Value {
    serde_json::from_str(output.ok().stdout.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn push_branch(sb: &Sandbox, name: &str) -> String {
    sb.git(&["switch", "-qc", name]);
    let sha = sb.commit(&[(name, "work\n")]);
    sb.git(&["push", "-q", "origin", name]);
    sha
}

#[test]
fn a_stack_goes_from_an_issue_through_ci_and_review_to_main() {
    let sb = Sandbox::new();
    let hub = GitHub::start(&sb);
    let issue = hub.issue("Log in", "", &["to do"]);
    let sha = push_branch(&sb, "auth");
    push_branch(&sb, "admin");
    sb.try_sh("git push origin auth:main")
        .refused()
        .says("GH006");
    open(&sb, "auth", "main", "Closes #1.")
        .run()
        .ok()
        .says(" 201 ");
    open(&sb, "auth", "main", "").run().says("already exists");
    open(&sb, "main", "auth", "")
        .run()
        .says("No commits between");
    open(&sb, "admin", "auth", &"x".repeat(65_537))
        .run()
        .says("too long");
    open(&sb, "admin", "auth", "Closes #10.").run().ok();
    get(&sb, "issues?sort=created&direction=asc").says("asc&page=2>; rel=\"next\"");
    assert_eq!(body(get(&sb, "issues?labels=to%20do"))[0]["number"], issue);
    assert_eq!(
        body(get(&sb, "pulls?head=team:auth&state=all"))[0]["number"],
        2
    );
    let events = body(get(&sb, "issues/1/timeline"));
    assert_eq!(events[0]["source"]["issue"]["number"], 2);
    assert!(events[1].is_null());

    hub.run_ci(|files| Err(fs_err::read_to_string(files.join("auth")).unwrap()));
    get(&sb, "commits/auth/check-runs").says("in_progress");
    let run = &body(get(&sb, &format!("commits/{sha}/check-runs")))["check_runs"][0];
    get(&sb, &format!("actions/jobs/{}/logs", run["id"]))
        .ok()
        .says("Z work\n")
        .says("Z ##[error]");
    hub.status(&sha, "lint", "error", "It broke.");
    assert_eq!(body(get(&sb, "commits/auth/status"))["state"], "failure");

    hub.user("ann", "maintain");
    hub.comment(2, "stranger", "Hello.");
    hub.review(2, "ann", "CHANGES_REQUESTED", "Not yet.");
    hub.review_comment(2, "ann", "auth", 1, "Rename it.");
    get(&sb, "issues/2/comments").says("NONE");
    get(&sb, "pulls/2/reviews").says("Not yet.");
    get(&sb, "pulls/2/comments").says("+work");
    assert_eq!(
        body(get(&sb, "collaborators/ann/permission"))["permission"],
        "write"
    );

    let pushed = hub.push_as_someone("auth", "more", "More.\n");
    assert_eq!(body(get(&sb, "pulls/2"))["head"]["sha"], pushed);
    let merged = hub.merge(2, Merge::Squash);
    assert_eq!(body(get(&sb, "pulls/2"))["merge_commit_sha"], merged);
    assert!(!hub.is_issue_open(issue));
    hub.delete_branch("auth");
    assert_eq!(hub.pull_of("admin").unwrap().base, "main");
    hub.merge(3, Merge::Commit);
    assert_eq!(hub.git(&["show", "main:admin"]), "work");
}

#[test]
fn a_pull_request_from_a_fork_meets_refusals_and_faults() {
    let sb = Sandbox::new();
    let hub = GitHub::start(&sb);
    hub.use_a_fork(&sb);
    push_branch(&sb, "auth");
    sb.try_sh("git push upstream auth").refused().says("denied");
    assert_eq!(
        body(gh(&sb, "GET", "repos/me/app").run())["parent"]["full_name"],
        "team/app"
    );
    get(&sb, "collaborators/me/permission").says(" 403 ");
    open(&sb, "auth", "main", "").run().says(" 422 ");

    let hold = hub.hold_next("POST", "pulls");
    let mut opening = open(&sb, "me:auth", "main", "").spawn();
    hold.wait();
    assert!(opening.is_running() && hub.pulls()[0].is_open);
    drop(hold);
    let id = &body(opening.wait())["node_id"];
    let query = "mutation($id: ID!) { convertPullRequestToDraft(input: { pullRequestId: $id }) \
                 { pullRequest { isDraft } } }";
    let mutate = |query: &str| {
        send(
            &sb,
            "POST",
            "graphql",
            json!({ "query": query, "variables": { "id": id } }),
        )
        .run()
        .ok();
        hub.pulls()[0].draft
    };
    assert!(mutate(query));
    assert!(!mutate(&query.replace(
        "convertPullRequestToDraft",
        "markPullRequestReadyForReview"
    )));
    hub.edit_body(1, "Edited.");
    hub.close(1);
    let input = json!({ "state": "open", "title": "Log in" });
    send(&sb, "PATCH", "repos/team/app/pulls/1", input)
        .run()
        .ok()
        .says("Edited.");
    hub.push_as_someone("main", "other", "Other.\n");
    hub.merge(1, Merge::Rebase);
    assert_eq!(hub.git(&["rev-list", "--count", "main"]), "3");

    gh(&sb, "GET", "user")
        .env("GH_TOKEN", "wrong")
        .run()
        .says(" 401 ");
    hub.fail_next(1, 503);
    get(&sb, "pulls/1").says(" 503 ");
    hub.rate_limit(60);
    gh(&sb, "GET", "user")
        .run()
        .says(" 403 ")
        .says("X-Ratelimit-Remaining: 0");
    hub.rate_limit(0);
    assert_eq!(body(gh(&sb, "GET", "user").run())["login"], "me");
    get(&sb, "issues/1").says("pull_request");
    get(&sb, "issues/9").says(" 404 ");
    assert_has(&hub.requests().join("\n"), "PATCH /repos/team/app/pulls/1");
}
