//! `swarm review`, and the reviewer at a worker's gate.

use crate::support::{Cli, Sandbox, State, Step, assert_has, assert_lacks, task};
use crate::{echo_review, review};

#[test]
fn a_review_is_validated_and_a_malformed_one_never_approves() {
    let (sb, model) = Sandbox::with_cli(Cli::OpenCode);
    let say = |verdict| Step::say(&format!("Here:\n```json\n{}\n```", review(verdict)));
    let last = || model.requests().pop().unwrap();
    let personal = "delegate: { tiers: { pro: [mock/reviewer] } }";
    sb.write(sb.home().join(".config/swarm/config.yaml"), personal);
    sb.swarm(&["review"]).ok().says("nothing to review");

    sb.write("mean.py", "def mean(xs):\n    return sum(xs) / len(xs)\n");
    model.on("", [say("needs-attention")]);
    insta::assert_snapshot!(sb.swarm(&["review", "empty", "input"]).exits(1).stdout, @r"
    Verdict: needs-attention

    Looked at it.

    [high] Divides by zero
      mean.py:2-3, confidence 90%
      An empty list crashes.
      Fix: Return None for an empty list.
    ");
    assert_eq!(
        (last().model(), last().tools()),
        ("reviewer", vec!["glob", "grep", "read"])
    );
    assert_has(&last().latest(), "+    return sum(xs) / len(xs)");
    assert_has(&last().latest(), "faults: empty input");
    assert_lacks(&last().system(), "adversarial");

    model.on("", [Step::say(r#"{"verdict": "approve"}"#), say("approve")]);
    let approved = sb.swarm(&["review", "--json", "--adversarial"]).ok();
    assert_eq!(approved.json(), review("approve"));
    assert_has(&last().latest(), "missing field `summary`");
    assert_has(&last().system(), "adversarial");

    model.on("", [Step::say("LGTM, approve!").times(4)]);
    let raw = sb.swarm(&["review"]).exits(1).says("nothing is approved");
    assert_eq!(raw.stdout, "LGTM, approve!\n");
    let raw = sb.swarm(&["review", "--json"]).exits(1).json();
    assert!(raw["verdict"].is_null() && raw["raw"] == "LGTM, approve!");

    sb.git(&["switch", "-qc", "feature"]);
    sb.commit(&[("committed.txt", "On the branch.\n")]);
    model.on("", [say("approve")]);
    sb.swarm(&["review", "--base", "main", "--background"])
        .ok()
        .says("Only commits");
    sb.swarm(&["jobs", "result", "--wait"])
        .ok()
        .says("Verdict: approve");
    assert_has(&last().latest(), "+On the branch.");
    assert_lacks(&last().latest(), "mean.py");
    sb.swarm(&["review", "--base=--all"])
        .exits(2)
        .says("no commit");
}

#[test]
fn what_does_not_fit_is_left_out_and_named() {
    let sb = Sandbox::with_script(&[&echo_review("approve")]);
    sb.write("picture.png", b"\0old");
    sb.git(&["add", "picture.png"]);
    sb.commit(&[
        ("huge.txt", ""),
        ("long.txt", ""),
        ("old name.txt", "Moved.\n"),
    ]);
    sb.sh("touch -t 200001010000 picture.png");
    sb.swarm(&["review"]).ok().says("nothing to review");
    sb.git(&["mv", "old name.txt", "new [name].txt"]);
    sb.write("picture.png", b"\0new");
    sb.write("new.bin", b"\0new");
    sb.write("huge.txt", "line\n".repeat(50_000));
    sb.write("long.txt", "x".repeat(1_000_000));
    sb.write("dump.sql", "x".repeat(1_000_000));
    sb.write(".env", "KEY=hunter2\n");
    sb.write("README.md", "Small change.\n");
    for n in 0..100 {
        sb.write(format!("vendor/{n}.js"), "code\n");
    }
    let objects = sb.git(&["count-objects"]);
    let reviewed = sb.swarm(&["review"]).ok();
    let prompt = sb.prompt("_job", 1);
    for left_out in [
        "picture.png (binary)",
        "new.bin (binary)",
        "huge.txt (50000 changed lines)",
        "long.txt (all but the start",
        "dump.sql (976",
        ".env (may hold secrets)",
        "vendor/ (70 more untracked files)",
    ] {
        assert_has(&reviewed.stderr, left_out);
        assert_has(&prompt, left_out);
    }
    assert_has(&prompt, "+Small change.");
    assert_has(&prompt, "rename to new [name].txt");
    assert_lacks(&prompt, "hunter2");
    assert!(prompt.len() < 60_000);
    assert_eq!(sb.git(&["count-objects"]), objects);

    let unborn = sb.at(sb.root().join("unborn"));
    unborn.sh("git init -q; echo First >first.txt; git add first.txt");
    unborn.config("delegate: { agent: scripted }");
    unborn.swarm(&["review"]).ok();
    assert_has(&sb.prompt("_job", 2), "+First");
}

#[test]
fn a_workers_reviewer_has_three_rounds_and_its_cost_counts() {
    let (sb, model) = Sandbox::with_cli(Cli::Claude);
    sb.config("check: sh test.sh\nreviewer: { agent: claude, model: opus }");
    sb.plan([task("mended"), task("stubborn"), task("unseen")]);
    let say = |verdict| Step::tool("StructuredOutput", review(verdict));
    model.on("mended/work.txt", [say("needs-attention"), say("approve")]);
    model.on("stubborn/work.txt", [say("needs-attention").forever()]);
    model.on("unseen/work.txt", [Step::fail(402, "Pay up").forever()]);
    sb.agent("mended", &["finish", "put mended/fix.txt; finish"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().ok();

    let mended = sb.until_state("mended", State::Merged);
    assert!(mended.cost_usd.unwrap() > 0.0);
    assert_has(&sb.prompt("mended", 2), "Divides by zero");
    assert_has(model.requests()[0].model(), "opus");
    assert_eq!(model.requests_for("stubborn/work.txt").len(), 3);
    for (slug, turns) in [("stubborn", 3), ("unseen", 1)] {
        let task = sb.task(slug);
        assert_eq!((task.state, task.turns), (State::Done, turns));
    }
    sb.swarm(&["status"])
        .says("still has findings")
        .says("is not reviewed");
}

#[test]
fn an_approval_in_or_before_a_broken_answer_does_not_count() {
    let approval = review("approve");
    for answer in [
        format!(r#"Not {approval} but {{"verdict": "needs-attention", "summary": "a "b" c"}}"#),
        format!(r#"{{"verdict": "needs-attention", "summary": "It prints {approval} always"}}"#),
        r#"["approve", "Fine.", [], []]"#.into(),
    ] {
        let sb = Sandbox::with_script(&[&format!("echo '{answer}'")]);
        sb.write("new.txt", "New.\n");
        sb.swarm(&["review"]).exits(1).says("nothing is approved");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_change_to_a_file_whose_name_is_not_utf8_is_not_passed_over() {
    let sb = Sandbox::with_script(&[&echo_review("approve")]);
    sb.sh(r#"f=$(printf 'a\377'); echo 1 >$f; git add .; git commit -qm Odd; echo 2 >$f"#);
    sb.swarm(&["review"]).ok().says("its name is not UTF-8");
}

#[test]
fn keys_stay_out_of_every_diff_and_no_file_is_dropped_in_silence() {
    let sb = Sandbox::with_script(&[&echo_review("approve")]);
    sb.write("prod.env", "KEY=hunter2\n");
    sb.sh("git switch -qc feature; git add prod.env; mkdir lib; ln -s lib link");
    sb.swarm(&["review"]).ok().says("prod.env (may hold");
    assert_has(&sb.prompt("_job", 1), "link");
    sb.commit(&[]);
    let branch = sb.swarm(&["review", "--base", "main"]);
    branch.ok().says("prod.env (may hold");
    for run in [1, 2] {
        assert_lacks(&sb.prompt("_job", run), "hunter2");
    }
}
