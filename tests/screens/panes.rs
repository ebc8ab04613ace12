//! The workers' panes.

use crate::assert_screen;
use crate::support::{Sandbox, State, assert_has, task, until};

fn until_titled(sb: &Sandbox, slug: &str, title: &str) {
    until(&format!("the title is {title}"), || {
        sb.pane(slug, "#{pane_title}") == title
    });
}

#[test]
fn a_typed_line_reaches_the_worker_and_the_last_screen_stays() {
    let sb = Sandbox::at_work("auth", "echo Thinking.");
    until_titled(&sb, "auth", "auth · working");
    until("the pane shows it", || {
        sb.pane_text("auth").contains("Thinking.")
    });
    let pane = sb.pane("auth", "#{pane_id}");
    let stray = ["send-keys", "-t", &pane, "C-d", "C-\\", "C-z", "C-u"];
    sb.tmux(&stray).ok();
    sb.tmux(&["send-keys", "-t", &pane, "use $(argon2)", "Enter"])
        .ok();
    until("it is taken", || sb.pane_text("auth").contains("✉"));
    sb.release("auth");
    sb.wait().ok();
    assert_has(&sb.prompt("auth", 2), "use $(argon2)");
    until("the supervisor has gone", || {
        sb.pane("auth", "#{pane_dead}") == "1"
    });
    until_titled(&sb, "auth", "auth · done · staged");
    assert_screen("pane", sb.pane_text("auth").trim_end());
}

#[test]
fn a_new_supervisor_shows_what_came_before_and_ctrl_c_stops_it() {
    let sb = Sandbox::new();
    sb.set_env("NO_COLOR", "1");
    sb.plan([task("auth")]);
    sb.agent(
        "auth",
        &["give_up 'Which hash?'", "echo Going on.; hold auth"],
    );
    sb.run_to_failure();
    until_titled(&sb, "auth", "auth · blocked");
    sb.swarm(&["send", "auth", "argon2"])
        .ok()
        .says("back to work");
    until("it goes on", || sb.pane_text("auth").contains("Going on."));
    assert_has(&sb.pane_text("auth"), "blocked: Which hash?");

    sb.tmux(&["send-keys", "-t", &sb.pane("auth", "#{pane_id}"), "C-c"])
        .ok();
    sb.until_state("auth", State::Stopped);
    until_titled(&sb, "auth", "auth · stopped");
    assert_has(&sb.pane_text("auth"), "■ stopped by Ctrl-C");
}

#[test]
fn windows_are_named_after_their_tasks_whatever_the_users_tmux_settings() {
    let sb = Sandbox::new();
    sb.write(
        sb.home().join(".tmux.conf"),
        "set -g base-index 1\nset -g remain-on-exit on\n",
    );
    sb.plan(["a", "b", "c", "d", "e"].map(task));
    sb.run_to_end();
    let windows = sb.tmux(&[
        "list-windows",
        "-t",
        "=swarm",
        "-F",
        "#I:#W #{window_active}",
    ]);
    assert_eq!(windows.stdout, "1:dashboard 0\n2:a+3 1\n3:e 0\n");
}

#[test]
fn a_line_that_the_terminal_has_cut_is_refused() {
    let sb = Sandbox::at_work("auth", "");
    let (pane, line) = (sb.pane("auth", "#{pane_id}"), "x".repeat(5000));
    sb.tmux(&["send-keys", "-t", &pane, &line, "Enter"]).ok();
    until("it says so", || {
        sb.pane_text("auth").contains("was not sent")
    });
}

#[test]
fn a_tmux_that_has_stopped_reading_holds_no_worker_up() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    let flood = "hold auth; seq -f %0200g 5000; work; promise";
    sb.agent("auth", &[flood]);
    sb.commit_check("[ ! -e auth ] || note checked");
    sb.launch();
    sb.until_held("auth");
    let server = sb.tmux(&["display", "-p", "#{pid}"]).ok().stdout;
    sb.sh(&format!("kill -STOP {server}"));
    sb.release("auth");
    sb.note("checked");
    sb.sh(&format!("kill -CONT {server}"));
    sb.wait().ok();
}
