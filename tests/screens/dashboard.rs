//! `swarm watch`, in a terminal of 80 by 24.

use std::time::Duration;

use crate::assert_screen;
use crate::support::{
    Cli, Model, Sandbox, State, Step, assert_has, assert_lacks, stays, task, until,
};

#[test]
fn the_morning_after() {
    let sb = Sandbox::after_a_night();
    sb.swarm(&["watch"]).exits(2).says("needs a terminal");
    let terminal = sb.terminal("watch");
    let counted = [
        "billing   blocked     1     1",
        "search    failed      1     0",
    ];
    assert_screen("dashboard", &terminal.shows(&counted));
    assert_has(&terminal.screen_in_colour(), "38;5;1m");

    terminal.press(&["d"]);
    assert_screen("dashboard_diff", &terminal.shows(&["billing/draft.html"]));
    terminal.press(&["?"]);
    assert_screen("dashboard_help", &terminal.shows(&["Any key closes"]));
    terminal.press(&["Space", "d", "n"]);
    terminal.shows(&["▸ search", "Thinking it over."]);
    terminal.press(&["m"]);
    terminal.shows(&["search is not done"]);

    for size in ["1", "5", "9"] {
        terminal.resize(size, size);
        terminal.press(&["s", "h", "i", "C-c"]);
    }
    terminal.resize("80", "24");
    terminal.press(&["g", "m"]);
    terminal.shows(&["Merge 1 task into main?"]);
    terminal.type_line("y");
    terminal.shows(&["Merged 1 task", "Press Enter"]);
    terminal.press(&["Enter"]);
    terminal.shows(&["auth      merged"]);
    terminal.press(&["q"]);
    terminal.shows(&["exit 0"]);

    let plain = sb.terminal_running("NO_COLOR=1 swarm watch");
    plain.shows(&["NEEDS YOU"]);
    assert_lacks(&plain.screen_in_colour(), "38;5");
}

#[test]
fn keys_stop_resume_message_and_take_over() {
    let sb = Sandbox::new();
    sb.config("");
    sb.plan([task("auth")]);
    let draft = "put auth/draft; echo Drafting; hold first";
    sb.agent("auth", &[draft, "hold second", "hold third; finish"]);
    sb.launch();
    let terminal = sb.terminal("watch");
    terminal.shows(&["Nothing needs you", "working     1     1", "Drafting"]);

    terminal.press(&["x", "n", "x"]);
    terminal.shows(&["Stop auth?"]);
    sb.task("auth").is(State::Working);
    terminal.press(&["y"]);
    terminal.shows(&["NEEDS YOU", "auth is stopped"]);
    terminal.press(&["r"]);
    sb.until_held("second");

    // Outside a prompt, these would be the keys that stop it and quit.
    terminal.paste("xyq");
    terminal.press(&["s"]);
    terminal.paste("--use argon2\nxyq");
    terminal.shows(&["to auth: --use argon2↵xyq"]);
    terminal.press(&["Enter"]);
    terminal.shows(&["✉ message: --use argon2"]);

    // Neither key does anything without a yes.
    terminal.press(&["R"]);
    terminal.shows(&["with fresh limits? [y/N]"]);
    terminal.press(&["n", "a"]);
    terminal.shows(&["Take over from auth?"]);
    sb.task("auth").is(State::Working);
    terminal.press(&["y"]);
    terminal.shows(&["paused until you leave"]);
    terminal.type_line("exit");
    terminal.shows(&["Press Enter"]);
    terminal.press(&["Enter"]);
    sb.release("third");
    terminal.shows(&["READY", "staged · unverified"]);
    assert_has(&sb.prompt("auth", 3), "xyq");
}

#[test]
fn two_hundred_tasks_scroll_and_filter_and_nothing_is_drawn_at_rest() {
    let sb = Sandbox::new();
    sb.plan((0..200).map(|number| task(&format!("part-{number:03}")).with("goal", "A part.")));
    sb.agent("part-150", &["give_up 'No key.'"]);
    sb.swarm(&["launch", "part-150"]).ok();
    sb.wait().exits(1);
    let terminal = sb.terminal("watch");
    assert_screen(
        "dashboard_large",
        &terminal.shows(&["▸ part-150  blocked     1     0"]),
    );
    terminal.press(&["G"]);
    terminal.shows(&["▸ part-199", "-200 of 200"]);
    terminal.press(&["/", "b", "l", "o", "Enter"]);
    assert_lacks(
        &terminal.shows(&["▸ part-150", "/blo", "s send"]),
        "part-149",
    );

    let output = sb.tmp().join("drawn");
    sb.write(&output, "");
    let copy = format!("cat > {}", output.display());
    sb.tmux(&["-L", "user", "pipe-pane", &copy]).ok();
    stays("nothing is drawn", Duration::from_millis(2500), || {
        sb.read(&output).is_empty()
    });
    terminal.press(&["?"]);
    until("the key is answered", || !sb.read(&output).is_empty());
}

#[test]
fn the_sessions_window_resumes_with_the_launchs_keys() {
    let sb = Sandbox::new();
    sb.give_secret("SHOP_API_KEY", "a-secret-of-the-launch");
    sb.plan([task("auth")]);
    sb.agent(
        "auth",
        &[
            "hold auth; give_up Stuck",
            "note key \"$SHOP_API_KEY\"; finish",
        ],
    );
    sb.launch();
    sb.unset_env("SHOP_API_KEY");
    let terminal = sb.terminal("attach");
    terminal.shows(&["0:dashboard", "1:auth*"]);
    terminal.press(&["C-b", "0"]);
    terminal.shows(&["Nothing needs you"]);
    sb.release("auth");
    terminal.shows(&["auth is blocked", "not running"]);
    terminal.press(&["r"]);
    assert_eq!(sb.note("key"), "a-secret-of-the-launch");
}

#[test]
fn a_refused_message_is_not_lost_and_a_cleaned_mission_ends_the_dashboard() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    sb.agent("auth", &["finish", "put auth/more; finish"]);
    sb.run_to_end();
    let terminal = sb.terminal("watch");
    terminal.shows(&["READY"]);
    terminal.press(&["s", "Also add a logout"]);
    terminal.shows(&["to auth: Also add a logout"]);
    sb.merge();
    terminal.press(&["Enter"]);
    terminal.shows(&["(s edits it) auth is merged"]);
    sb.swarm(&["undo"]).ok();
    terminal.shows(&["auth  done"]);
    terminal.press(&["s", "Enter"]);
    terminal.shows(&["✉ message: Also add a logout"]);

    sb.wait().ok();
    sb.swarm(&["clean", "--all", "--yes"]).ok();
    terminal.shows(&["cleaned away", "exit 0"]);
}

#[test]
fn git_is_not_asked_about_silent_workers() {
    let sb = Sandbox::new();
    sb.plan([task("chosen"), task("silent")]);
    sb.agent("chosen", &["hold chosen"]);
    sb.agent("silent", &["put silent/a; echo Hush.; hold silent"]);
    sb.launch();
    sb.until_held("chosen");
    let transcript = || sb.swarm(&["logs", "silent"]).stdout;
    until("it has spoken", || transcript().contains("Hush."));
    let terminal = sb.terminal("watch");
    let counted = "silent  working     1     1";
    terminal.shows(&[counted]);
    sb.write(sb.root().join("repo.worktrees/silent/silent/b"), "b");
    stays("it is not counted again", Duration::from_secs(5), || {
        terminal.screen().contains(counted)
    });
    terminal.press(&["j"]);
    terminal.shows(&["silent  working     1     2"]);
}

#[test]
fn a_subscriptions_windows_are_shown_here_and_in_the_reports_page() {
    let (sb, model) = (Sandbox::new(), Model::start());
    sb.use_cli(Cli::Codex, &model);
    sb.config("agent: codex\nlimits: { turns: 1 }");
    sb.plan([task("auth")]);
    let reset = jiff::Timestamp::now().as_second() + 300_000;
    let step = Step::say("Not yet.")
        .header("x-codex-primary-used-percent", 42)
        .header("x-codex-primary-window-minutes", 10_080)
        .header("x-codex-primary-reset-at", reset);
    model.on("", [step]);
    sb.run_to_failure();
    let line = "codex: 7-day 42% used, resets ";
    sb.terminal("watch").shows(&[line, "▸ auth", "s send"]);
    sb.swarm(&["report", "--html", "page.html"]).ok();
    assert_has(&sb.read("page.html"), line);
}

#[test]
fn a_key_and_an_answer_to_merge_each_drop_a_task() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("shop"), task("mail")]);
    sb.run_to_end();
    let terminal = sb.terminal("watch");
    terminal.shows(&["3 done"]);
    terminal.press(&["X"]);
    terminal.shows(&["Drop auth?"]);
    terminal.type_line("y");
    terminal.shows(&["Press Enter"]);

    let terminal = sb.terminal("merge");
    terminal.shows(&["Merge 2 tasks into main? [y/N/drop SLUG]"]);
    terminal.type_line("drop shop");
    terminal.shows(&["Drop shop?"]);
    terminal.type_line("y");
    terminal.shows(&["Merge 1 task into main?"]);
    terminal.type_line("y");
    terminal.shows(&["exit 0"]);
    assert_eq!(sb.files("main"), ["README.md", "mail/work.txt", "test.sh"]);
}
