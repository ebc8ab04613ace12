//! Accidents of users and agents that must not cost the night.

use crate::steps::each;
use crate::support::*;

#[test]
fn ctrl_s_in_a_pane_holds_nothing_up() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["hold a; seq 5000; finish"]);
    sb.launch();
    sb.until_held("a");
    sb.tmux(&["send-keys", "-t", "=swarm:", "C-s"]).ok();
    sb.release("a");
    sb.wait().ok();
}

#[test]
fn a_stop_during_staging_does_not_undo_a_later_message() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check(r#"[ "$SWARM_TASK" != _queue ] || [ ! -d a ] || hold queue"#);
    sb.launch();
    sb.until_held("queue");
    sb.swarm(&["stop"]).ok();
    sb.release("queue");
    sb.swarm(&["send", "a", "One more thing"]).ok();
    sb.wait().ok();
    assert_has(&sb.prompt("a", 2), "One more thing");
}

#[test]
fn a_message_in_the_last_turn_gets_a_turn_of_its_own() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.checked_config("limits: { turns: 1 }");
    sb.agent("a", &["hold a; finish"]);
    sb.launch();
    sb.until_held("a");
    sb.swarm(&["send", "a", "One more thing"]).ok();
    sb.release("a");
    sb.wait().ok();
}

#[test]
fn a_message_that_starts_nothing_or_lacks_a_secret_says_so() {
    let sb = Sandbox::new();
    let mission = serde_json::json!({ "mission": MISSION, "secrets": ["SHOP_KEY"] });
    sb.plan_with(mission, [task("a"), task("b").needs("a")]);
    sb.agent("a", &["give_up Why?", "finish"]);
    sb.command(SWARM)
        .arg("launch")
        .env("SHOP_KEY", "x")
        .run()
        .ok();
    sb.wait().exits(1);
    sb.swarm(&["send", "b", "Hello"]).ok().says("cannot start");
    sb.swarm(&["send", "a", "Because"]).ok().says("SHOP_KEY");
    sb.wait().ok();
    assert_has(&sb.prompt("b", 1), "Hello");
}

#[test]
fn an_agent_that_damages_its_git_state_gets_it_back_with_its_files() {
    each(
        [
            "rm .git; git init -q",
            "rm .git",
            "git checkout -q --orphan fresh",
        ],
        |accident| {
            let sb = Sandbox::with_tasks(&["a"]);
            sb.config("check: sh test.sh\nfence: false");
            sb.agent(
                "a",
                &[&format!("work; put a/draft; {accident}; promise"), "finish"],
            );
            sb.lands_everything();
            assert_has(&sb.feedback("a", 2), "a/draft");
            assert!(sb.exists("a/draft"));
        },
    );
}

#[test]
fn a_damaged_branch_keeps_neither_status_nor_stop_from_the_others() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.agent("b", &["hold b"]);
    sb.launch();
    sb.until_staged("a");
    let agent = sb.until_held("b");
    sb.write(".git/refs/heads/worker/a", "");
    sb.task("b").is(State::Working);
    sb.swarm(&["stop"]).ok();
    assert!(!alive(agent));
}

#[test]
fn a_new_launch_brings_its_account_to_a_worker_that_is_rate_limited() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent(
        "a",
        &[r#"put a/draft; [ "$ACCOUNT" = new ] || exit 75; finish"#],
    );
    sb.command(SWARM)
        .arg("launch")
        .env("ACCOUNT", "old")
        .run()
        .ok();
    // The third wait is long enough to be sure of launching within it.
    until("it waits for the third time", || {
        sb.runs("a") >= 3 && sb.task("a").state == State::Paused
    });
    assert!(
        sb.refs("refs/swarm")
            .iter()
            .any(|saved| sb.has_file(saved, "a/draft"))
    );
    until("the new account is used", || {
        sb.command(SWARM)
            .arg("launch")
            .env("ACCOUNT", "new")
            .run()
            .ok();
        sb.swarm(&["wait", "--timeout", "3s"]).succeeded()
    });
}

#[test]
fn notify_hears_that_a_landing_failed_and_its_own_failure_shows_no_secret() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.checked_config(r#"notify: cat >>"$NOTES/heard.note"; echo "$CHAT_TOKEN"; exit 1"#);
    sb.set_env("CHAT_TOKEN", "very-secret-token");
    sb.write("a/work.txt", "the user's own");
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait();
    let event: serde_json::Value = serde_json::from_str(&sb.note("heard")).unwrap();
    assert_eq!(
        (&event["succeeded"], &event["merged"]),
        (&false.into(), &false.into())
    );
    assert_has(event["trouble"].as_str().unwrap(), "a/work.txt");
    assert_has(
        &sb.read(sb.state_dir().join("coordinator.log")),
        "[CHAT_TOKEN]",
    );
}

#[test]
fn launch_replaces_a_coordinator_that_dies_during_the_check_on_the_base() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check("! first_time base || hold base");
    let launch = sb.spawn_swarm(&["launch"]);
    sb.until_held("base");
    kill(&[sb.status().coordinator_pid.unwrap()]);
    launch.wait().ok();
    sb.wait().ok();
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
