//! `swarm commit`.

use crate::support::{Sandbox, State, assert_has, qa_results, task};

fn merged() -> Sandbox {
    let admin = task("admin").needs("auth").check("test -d admin");
    let sb = Sandbox::staged([task("auth"), admin]);
    sb.merge();
    sb
}

fn add_remote(sb: &Sandbox) {
    sb.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git");
    sb.sh("git push -q origin main~2:refs/heads/main");
}

fn pushed(sb: &Sandbox, branch: &str) -> String {
    sb.git(&["-C", "../remote.git", "rev-parse", branch])
}

#[test]
fn the_merges_become_one_commit_with_the_same_tree_and_undo_brings_them_back() {
    let sb = merged();
    let (start, tip) = (sb.rev("main~2"), sb.rev("main"));
    sb.agent("_qa", &[&qa_results(&["PASS", "FAIL"])]);
    sb.swarm(&["test"]).exits(1);
    let message = "\
Build the test project

Tasks:
- auth: Build the auth part.
  A auth/work.txt
- admin: Build the admin part.
  A admin/work.txt
  Check: `test -d admin` passed

Check: `sh test.sh` passed
QA: NEEDS FIXES (1 passed, 1 failed)
  FAIL admin: Build the admin part.

Swarm-Task: auth
Swarm-Task: admin
";
    assert_eq!(sb.swarm(&["commit", "--dry-run"]).ok().stdout, message);
    assert_eq!(
        sb.swarm(&["commit", "--dry-run", "--json"]).json()["message"],
        message
    );
    sb.swarm(&["commit"]).exits(2).says("swarm commit --yes");
    assert_eq!(sb.rev("main"), tip);

    sb.sh("echo staged >README.md && git add README.md && echo unstaged >>README.md");
    let dirt = sb.git(&["status", "--short"]);
    sb.swarm(&["commit", "--yes"]).ok();
    assert_eq!(
        sb.git(&["log", "-1", "--format=%P%n%B"]),
        format!("{start}\n{}", message.trim_end())
    );
    assert_eq!(sb.rev("main^{tree}"), sb.rev(&format!("{tip}^{{tree}}")));
    assert_eq!(sb.git(&["status", "--short"]), dirt);
    sb.task("admin").is(State::Merged);
    sb.swarm(&["commit", "--yes"]).ok().says("already");

    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.rev("main"), tip);
    sb.swarm(&["clean", "--yes"]).ok();
    sb.swarm(&["commit", "--yes"]).ok();
    assert_eq!(sb.rev("main^"), start);
}

#[test]
fn work_that_is_added_later_gets_a_commit_of_its_own() {
    let sb = Sandbox::staged([task("auth")]);
    sb.merge();
    sb.agent("_qa", &[&qa_results(&["FAIL"])]);
    sb.swarm(&["test", "--fix"]).exits(1);
    sb.swarm(&["commit", "--yes"]).ok();
    let first = sb.rev("main");
    sb.agent("fix-auth", &["put auth/work.txt fixed; commit; promise"]);
    sb.swarm(&["run", "--yes"]).ok();
    let second = sb.swarm(&["commit", "--yes"]).ok();
    second
        .says("M auth/work.txt")
        .says("QA: not run on this tree");
    assert_eq!(sb.rev("main^"), first);
}

#[test]
fn it_refuses_what_would_swallow_commits_or_strand_work() {
    let sb = Sandbox::staged([task("auth"), task("admin").needs("auth")]);
    let refuses = |why| {
        let tip = sb.rev("main");
        sb.swarm(&["commit", "--yes"]).exits(1).says(why);
        assert_eq!(sb.rev("main"), tip);
    };
    refuses("swarm merge");
    sb.swarm(&["merge", "auth", "--yes"]).ok();
    sb.commit(&[("mine.txt", "mine")]);
    refuses("commits of yours");
    sb.merge();
    refuses("commits of yours");
}

#[test]
fn a_task_that_builds_on_folded_work_still_lands_as_its_own_changes() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("admin").needs("auth")]);
    sb.run_to_end();
    sb.swarm(&["merge", "auth", "--yes"]).ok();
    sb.swarm(&["commit", "--yes"]).ok();
    sb.merge();
    let files = sb.sh("git log -2 --format= --name-only | xargs");
    assert_eq!(files, "admin/work.txt auth/work.txt");
}

#[test]
fn it_refuses_pushed_merges_and_pushes_only_when_asked() {
    let sb = merged();
    sb.swarm(&["commit", "--push", "--yes"])
        .exits(1)
        .says("no remote");
    add_remote(&sb);
    let start = pushed(&sb, "main");
    sb.git(&["push", "-q", "origin", "main~1:refs/heads/part"]);
    sb.swarm(&["commit", "--yes"])
        .exits(1)
        .says("pushed to origin/part");
    sb.git(&["push", "-q", "origin", ":part"]);

    sb.swarm(&["commit", "--yes"]).ok();
    assert_eq!(pushed(&sb, "main"), start);
    sb.swarm(&["commit", "--push", "--yes"]).ok();
    assert_eq!(pushed(&sb, "main"), sb.rev("main"));
}

#[test]
fn a_pull_request_comes_from_a_branch_of_its_own() {
    let sb = merged();
    add_remote(&sb);
    let start = pushed(&sb, "main");
    sb.hide_programs(&["gh"]);
    sb.swarm(&["commit", "--pr", "--yes"])
        .exits(1)
        .says("gh auth login");
    let gh = "printf '%s\\n' \"$@\" >$NOTES/gh.note; cat >>$NOTES/gh.note";
    sb.write_script(sb.bin().join("gh"), gh);
    sb.swarm(&["commit", "--pr", "--yes", "-m", "It's $(done)"])
        .ok();
    assert_eq!(pushed(&sb, "main"), start);
    assert_eq!(pushed(&sb, "swarm/build-the-test-project"), sb.rev("main"));
    assert_has(
        &sb.noted("gh").join("\n"),
        "--title=It's $(done)\n--head=swarm/build-the-test-project\n--base=main\nMission: Build",
    );
}

#[test]
fn hooks_and_signing_have_their_say() {
    let sb = merged();
    let hook =
        "grep -q '^feat: ' \"$1\" || { echo needs a type; exit 1; }\necho 'Ticket: 7' >>\"$1\"";
    sb.write_script(".git/hooks/commit-msg", hook);
    sb.sh(
        "ssh-keygen -q -t ed25519 -N '' -f ~/key; git config user.signingKey ~/key
           git config gpg.format ssh; git config commit.gpgSign true",
    );
    sb.swarm(&["commit", "--yes"]).exits(1).says("needs a type");
    sb.swarm(&["commit", "--yes", "-m", "feat: accounts"]).ok();
    let commit = sb.git(&["cat-file", "commit", "main"]);
    for part in [
        "SSH SIGNATURE",
        "\n\nfeat: accounts\n\nMission: ",
        "Ticket: 7",
    ] {
        assert_has(&commit, part);
    }
}

#[test]
fn it_refuses_to_leave_a_tag_behind() {
    let sb = merged();
    sb.git(&["tag", "before", "main~2"]);
    sb.git(&["tag", "-a", "-m", "A release", "v1", "main~1"]);
    sb.swarm(&["commit", "--yes"])
        .exits(1)
        .says("tagged as v1,");
    sb.git(&["tag", "-d", "v1"]);
    sb.swarm(&["commit", "--yes"]).ok();
}

#[test]
fn the_message_names_the_checks_that_passed_and_not_those_of_a_later_launch() {
    let sb = merged();
    let message = sb.swarm(&["commit", "--dry-run"]).ok().stdout;
    sb.config("check: echo another");
    let admin = task("admin").needs("auth").check("test -e admin");
    sb.plan([task("auth"), admin]);
    sb.run_to_end();
    assert_eq!(sb.swarm(&["commit", "--dry-run"]).ok().stdout, message);
}
