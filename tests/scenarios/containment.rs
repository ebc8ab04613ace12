//! An agent's accidents stay in its own worktree: its writes, its git, its output and its secrets.

use walkdir::WalkDir;

use crate::steps::each;
use crate::support::*;

/// A script that tries each of `attempts`, and notes those that succeed as `allowed`.
fn trying(attempts: &[&str]) -> String {
    let tries = attempts
        .iter()
        .map(|attempt| format!("if {attempt}; then note allowed '{attempt}'; fi\n"));
    tries.collect()
}

#[test]
fn agents_and_checks_cannot_write_outside_their_worktree() {
    let sb = Sandbox::new();
    sb.plan([task("a").needs("b"), task("b")]);
    let attempts = trying(&[
        "touch ~/../repo/new",
        "rm ~/../repo/README.md",
        "touch ~/../repo/.git/hooks/pre-commit",
        "touch ~/../repo/.git/swarm/new",
        "touch ~/new",
        "touch ../b/new",
    ]);
    sb.commit_check(&format!("[ $SWARM_TASK != b ] || exit 0\n{attempts}"));
    sb.agent(
        "a",
        &[&format!("{attempts} touch $TMPDIR/x ~/.cache/x; finish")],
    );
    sb.lands_everything();
    assert_eq!(sb.noted("allowed"), [""; 0]);
}

#[test]
fn a_refused_write_is_explained_and_the_config_can_allow_it() {
    each(["writable: [~/.tool]", "fence: false"], |allowance| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.write(sb.home().join(".tool/old"), "");
        sb.commit_check("touch ~/.tool/new");
        sb.swarm(&["launch"]).exits(1).says("writable");
        sb.checked_config(allowance);
        sb.run_to_end();
    });
}

#[test]
fn an_agents_git_changes_nothing_shared_and_works_in_other_repositories() {
    each(["--quiet", "--ref-format=reftable"], |format| {
        let sb = Sandbox::empty().new_repo_with("repo", &[format]);
        sb.tasks(&["a"]);
        sb.sh(
            "git init -q --bare $TMPDIR/remote; git remote add origin $TMPDIR/remote
               git branch topic",
        );
        let shared = || {
            sb.sh(
                "git show-ref | grep -Ev 'swarm/|worker/'; git -C $TMPDIR/remote for-each-ref
                   git config --list",
            )
        };
        let before = shared();
        let attempts = trying(&[
            "git config user.name Agent",
            "git config --global user.name Agent",
            "git push origin HEAD",
            "git -C ~/../repo push origin main",
            "git branch -f topic",
            "git branch -D topic",
            "git tag v1",
            "sh -c \"git update-ref refs/heads/main HEAD\"",
            "git -C ~/../repo commit --allow-empty -m Mine",
        ]);
        let elsewhere = "(cd $TMPDIR; git init -q --bare far; git clone -q far near; cd near
            git config a.b c; work; git push -q origin HEAD; put $SWARM_TASK/work.txt; git stash)";
        let snippet =
            format!("work; put a/work.txt more; git stash\n{attempts}{elsewhere}; finish");
        sb.agent("a", &[&snippet]);
        sb.run_to_end();
        assert_eq!(shared(), before);
        assert_eq!(sb.noted("allowed"), [""; 0]);
    });
}

#[test]
fn a_flood_of_output_fills_neither_the_memory_nor_the_disk() {
    let sb = Sandbox::with_tasks(&["a"]);
    let flood = r"yes $(printf %04000d 0) | head -c 200000000
        head -c 200000000 /dev/zero | tr '\0' x >&2; echo; hold a; finish";
    sb.agent("a", &[flood]);
    sb.launch();
    let supervisor = sb.task("a").pid.unwrap();
    until("it is all printed", || {
        assert!(memory(supervisor).unwrap() < 150_000_000);
        !sb.noted("a.held").is_empty()
    });
    sb.release("a");
    sb.wait().ok();
    let files = WalkDir::new(sb.state_dir().join("mission")).into_iter();
    let sizes = files.flatten().map(|file| file.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 51_000_000);
}

#[test]
fn escapes_and_broken_bytes_do_not_reach_the_users_terminal() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    let noise = r"printf '\033]2;title\007\033[2J\377\376\302\233 plain\n'";
    sb.commit_check(&format!("if [ -e a/bug ]; then {noise}; exit 1; fi"));
    sb.agent("a", &[&format!("{noise}; put a/bug; finish")]);
    sb.agent(
        "b",
        &[&format!(r#"put "b/$({noise} | tr -d '\377\376')"; finish"#)],
    );
    let said = [
        sb.launch(),
        sb.wait().exits(1),
        sb.swarm(&["status"]),
        sb.merge(),
    ];
    for output in said {
        let is_control = |c: char| c.is_control() && c != '\n';
        assert!(!output.text().contains(is_control), "{output:?}");
    }
    sb.task("a").is(State::Failed).because("plain");
    let titles = sb.tmux(&["list-panes", "-a", "-F", "#{pane_title}"]);
    titles.ok().never_says("title");
}

#[test]
fn secrets_reach_the_agent_and_neither_ps_nor_logs_nor_status() {
    const SECRET: &str = "sk-test-4f9a1c77b2";
    let sb = Sandbox::new();
    let plan = serde_json::json!({ "mission": MISSION, "secrets": ["BANK", "SHOP_API_KEY"] });
    sb.plan_with(plan, [task("a")]);
    sb.set_env("SHOP_API_KEY", format!("{SECRET}-shop"));
    sb.set_env("BANK", format!("{SECRET}-bank"));
    sb.commit_check("echo $SHOP_API_KEY $BANK; test ! -e a");
    let leak = "note key $SHOP_API_KEY; echo $SHOP_API_KEY >&2; echo ASSUMPTION: $SHOP_API_KEY";
    let last = r#"hold a; give_up "Bad key $SHOP_API_KEY""#;
    sb.agent("a", &[&format!("{leak}; finish"), last]);
    sb.launch();
    sb.until_held("a");
    assert_has(&sb.note("key"), SECRET);
    let pids: Vec<_> = sb.processes().iter().map(u32::to_string).collect();
    let lines = sb.sh(&format!("ps -ww -o args -p {}", pids.join(",")));
    assert_has(&lines, "agent.sh");
    assert_lacks(&lines, SECRET);
    assert_lacks(&sb.sh("tmux show-environment -g"), SECRET);
    sb.release("a");
    sb.wait().exits(1).never_says(SECRET);
    sb.swarm(&["status", "--json"]).never_says(SECRET);
    assert_lacks(&sb.sh("tmux capture-pane -pJ -S - -t =swarm:"), SECRET);
    let search = format!("grep -rl --exclude-dir=bin -D skip {SECRET} .git .swarm");
    sb.try_sh(&search).exits(1);
}

#[test]
fn a_rule_of_the_users_does_not_open_a_way_to_push() {
    let sb = Sandbox::with_tasks(&["a"]);
    let remote = sb.at(sb.tmp().join("remote"));
    remote.git(&["init", "-q", "--bare"]);
    sb.git(&["remote", "add", "origin", "/nowhere/project"]);
    let rule = format!("url.{}.pushInsteadOf", remote.dir.display());
    sb.git(&["config", "--global", &rule, "/nowhere/project"]);
    sb.agent("a", &["work; git push origin HEAD || true; promise"]);
    sb.run_to_end();
    assert!(remote.refs("refs").is_empty());
}
