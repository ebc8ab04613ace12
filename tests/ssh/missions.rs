//! The usual night, and the commands that look at it.

use crate::support::*;

#[test]
fn a_mission_runs_on_two_hosts_and_leaves_only_caches_there() {
    let sb = Sandbox::new();
    let hosts = [sb.host("one"), sb.host("two")];
    sb.commit(&[(".gitignore", ".env\nlocal.txt\n")]);
    sb.commit_check("note checked \"$HOST $SWARM_TASK\"; grep -q copied-271828 .env");
    sb.write(".env", "DATABASE_PASSWORD=copied-271828\n");
    sb.write("local.txt", "not for workers");
    sb.give_secret("GIVEN_TOKEN", "given-314159");
    sb.set_env("OTHER_TOKEN", "other-161803");
    sb.set_env("PLAIN", "setting");
    sb.config(
        "check: sh test.sh\ncopy: [.env]\nqa: true\nteardown: echo $SWARM_TASK >>$NOTES/down.note\n\
         runner: { ssh: [{ host: one, workers: 1 }, { host: two, workers: 1 }] }",
    );
    let last = task("d").needs("a").with("acceptance", ["It works"]);
    sb.plan([task("a"), task("b"), task("c"), last]);
    let seen =
        "note $SWARM_TASK \"$HOST $GIVEN_TOKEN ${OTHER_TOKEN-}${PLAIN-}\"; ! test -e local.txt";
    let peek = "! cat ~/.local/share/swarm/private/*/env.json";
    for slug in ["a", "b", "c"] {
        sb.agent(
            slug,
            &[&format!("{seen}; {peek} || note leak; hold all; finish")],
        );
    }
    let claim =
        "cat a/work.txt .swarm/brief/specs/a.md; swarm claim more.txt; put more.txt; finish";
    sb.agent("d", &[claim]);
    sb.agent("_qa", &["note qa $HOST; pass_all"]);
    sb.swarm(&["doctor"])
        .ok()
        .says("two runs swarm, git and scripted");

    sb.launch();
    until("two tasks run", || sb.noted("all.held").len() == 2);
    until("the third says why it waits", || {
        let status = sb.swarm(&["status"]).ok().stdout;
        status.contains("waits for a free place on one") && status.contains("WHERE")
    });
    sb.release("all");
    sb.wait().ok();
    sb.merge();

    let mut seen = ["a", "b", "c"].map(|slug| sb.note(slug)).to_vec();
    seen.sort();
    seen.dedup();
    assert_eq!(seen, ["one given-314159 ", "two given-314159 "]);
    assert_eq!((sb.note("qa"), sb.noted("leak").len()), ("one".into(), 0));
    let checked = sb.noted("checked");
    assert!(checked.iter().all(|it| !it.starts_with(' ')), "{checked:?}");
    assert!(checked.contains(&"one _queue".into()) && checked.contains(&"two _host-1".into()));
    assert!(sb.noted("down").contains(&"_queue".into()));
    assert!(sb.has_file("main", "more.txt") && sb.has_file("main", "c/work.txt"));
    assert!(!sb.root().join("repo.worktrees/a").exists());
    assert_has(&sb.swarm(&["report"]).ok().stdout, "Ran on");
    for host in &hosts {
        host.assert_tidy();
        assert_eq!(
            host.files_with("given-314159") + &host.files_with("copied-271828"),
            ""
        );
        assert_eq!(
            (host.folders("bin").len(), host.folders("cache").len()),
            (1, 1)
        );
    }
}

#[test]
fn a_second_mission_sends_only_what_the_host_lacks() {
    let sb = Sandbox::new();
    let _host = sb.host("one");
    sb.sh("head -c 3000000 /dev/urandom >large; git add large; git commit -qm Large");
    sb.config("check: sh test.sh\nrunner: { ssh: one }");
    sb.plan([task("a")]);
    sb.run_to_end();
    sb.merge();

    let ssh = sb.read(sb.bin().join("ssh"));
    let counting = ssh.replace(
        "exec ",
        "exec 3<&0; mkfifo $NOTES/$$; tee -a $NOTES/sent <&3 >$NOTES/$$ 2>&- & exec <$NOTES/$$ ",
    );
    sb.write(sb.bin().join("ssh"), counting);
    sb.plan_with(serde_json::json!({ "mission": "Another" }), [task("b")]);
    sb.run_to_end();
    let sent = sb.notes().join("sent").metadata().unwrap().len();
    assert!((1..500_000).contains(&sent), "{sent}");
}

#[test]
fn diff_attach_send_and_stop_reach_the_worktree_on_the_host() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    let unfinished = "work; put a/draft.txt unfinished; echo Thinking hard; hold one";
    sb.agent(
        "a",
        &[unfinished, "hold two", "cat a/draft.txt a/by-hand; finish"],
    );
    sb.launch();
    sb.until_held("one");
    sb.swarm(&["diff", "a"])
        .ok()
        .says("+unfinished")
        .says("a/work.txt");
    until("the pane shows the agent", || {
        sb.pane_text("a").contains("Thinking hard")
    });
    let status = sb.swarm(&["status", "--json"]).ok().json();
    assert_eq!(status["tasks"][0]["site"], "one");

    let terminal = sb.terminal("attach a");
    terminal.shows(&["a is paused until you leave this shell"]);
    sb.task("a").is(State::Paused).because("taken over");
    terminal.type_line("echo $HOST >a/by-hand; exit");
    terminal.shows(&["a carries on.", "exit 0"]);
    let agent = sb.until_held("two");

    sb.swarm(&["stop"]).ok();
    sb.task("a").is(State::Stopped);
    assert!(!alive(agent));
    host.assert_tidy();
    sb.swarm(&["diff", "a"])
        .ok()
        .says("+unfinished")
        .says("+one");
    sb.terminal("attach a")
        .shows(&["the worktree of a on one is gone"]);

    sb.swarm(&["send", "a", "Now finish"]).ok();
    sb.wait().ok();
    assert_has(&sb.prompt("a", 3), "Now finish");
    assert_eq!(sb.show("swarm/staging", "a/by-hand"), "one");
    host.assert_tidy();
}

#[test]
fn a_stop_keeps_what_no_save_holds_and_an_open_merge_goes_on() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    sb.config("check: sh test.sh\nrunner: { ssh: [one] }");
    sb.plan([task("a"), task("b").modify("README.md")]);
    let scatter = "put a/stashed in-stash; git stash -qu; work; git checkout -q --detach HEAD~1
        git init -q a/nested; put a/nested/file; head -c 11000000 /dev/zero >a/large; hold a";
    sb.agent("a", &[scatter, "give_up Enough"]);
    let open = "put README.md mine; commit; hold b";
    let settle = "put README.md both; git commit -qam Merge; note parents \"$(git log -1 --format=%p)\"; promise";
    sb.agent(
        "b",
        &[open, "git merge main || true", "hold merging", settle],
    );
    sb.launch();
    sb.until_held("a");
    sb.until_held("b");
    sb.commit(&[("README.md", "theirs\n")]);
    sb.swarm(&["send", "b", "Merge the base"]).ok();
    let site = host.site("b").at("repository");
    until("the site has it", || site.rev("main") == sb.rev("main"));
    sb.release("b");
    sb.until_held("merging");
    sb.swarm(&["stop"]).ok();
    host.assert_tidy();

    assert!(sb.has_file("worker/a", "a/work.txt"));
    assert_has(&sb.sh("git log -p --glob='refs/swarm/*'"), "+in-stash");
    let kept = sb.sh("tar tf ../repo.worktrees/_kept/*/swarm-a-*.tar");
    assert!(
        kept.contains("a/nested/file") && kept.contains("a/large"),
        "{kept}"
    );
    sb.swarm(&["logs", "a"]).ok().says("That is kept in");
    sb.swarm(&["launch", "b"]).ok();
    sb.until_staged("b");
    assert_has(&sb.note("parents"), " ");
}
