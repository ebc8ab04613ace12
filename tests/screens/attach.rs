//! `swarm attach`: the session, and a person's turn at a worker's conversation.

use serde_json::json;

use crate::support::Terminal;
use crate::support::{Cli, Model, Sandbox, State, Step, assert_has, task, until};

/// The person types into the real interface, on the worker's conversation and inside its fence.
fn take_over(cli: Cli, leave: &str) {
    let (sb, model) = (Sandbox::new(), Model::start());
    sb.use_cli(cli, &model);
    skip_first_run_questions(&sb);
    sb.config(&format!(
        "agent: {}\ncheck: sh test.sh\nreviewer: false",
        cli.name()
    ));
    sb.plan([task("auth")]);
    let work = "mkdir -p auth; echo $SWARM_TASK > auth/by-hand; git add -A; git commit -qm Hand";
    let trespass = format!("touch {}", sb.path("outside").display());
    sb.write_script(sb.bin().join("paint"), &format!("{work}; {trespass}"));
    // Codex also asks for a title, with the message alone.
    model.when(
        "the person's message",
        |request| {
            request.prompts().contains("paint it green")
                && request.conversation().contains("Reading the spec.")
        },
        [
            Step::shell("paint"),
            Step::say("It is green now."),
            Step::promise("auth"),
        ],
    );
    model.on(
        "",
        [
            Step::shell("true").saying("Reading the spec."),
            Step::hang(),
        ],
    );
    sb.launch();
    until("the agent waits for the model", || {
        model.requests().len() >= 2
    });

    let terminal = sb.terminal("attach auth");
    terminal.shows(&["Reading the spec."]);
    sb.task("auth").is(State::Paused).because("taken over");
    say(&terminal, "paint it green");
    terminal.shows(&["It is green now."]);
    assert_eq!(sb.show("worker/auth", "auth/by-hand"), "auth");
    assert!(!sb.exists("outside"));

    say(&terminal, leave);
    terminal.shows(&["auth carries on.", "exit 0"]);
    sb.wait().ok();
    assert_has(
        &model.requests().pop().unwrap().conversation(),
        "It is green now.",
    );
}

/// Pasted, since Codex takes an Enter right after fast typing for a part of the text.
fn say(terminal: &Terminal, text: &str) {
    terminal.paste(text);
    terminal.shows(&[text]);
    terminal.press(&["Enter"]);
}

/// As for anyone who has used these programs in this repository before.
fn skip_first_run_questions(sb: &Sandbox) {
    let repository = sb.dir.display().to_string();
    let answers = json!({
        "hasCompletedOnboarding": true,
        "hasSeenAutoDefaultNudge": true,
        "hasSeenAutoDefaultNotice": true,
        "customApiKeyResponses": { "approved": ["dummy"] },
        "projects": { &repository: { "hasTrustDialogAccepted": true } },
    });
    sb.write(sb.home().join(".claude.json"), answers.to_string());
    let settings = json!({ "permissions": { "allow": ["Bash"], "defaultMode": "acceptEdits" } });
    sb.write(
        sb.home().join(".claude/settings.json"),
        settings.to_string(),
    );
    let codex = sb.home().join(".codex/config.toml");
    if codex.exists() {
        let trust = format!("[projects.{repository:?}]\ntrust_level = \"trusted\"\n");
        sb.write(&codex, sb.read(&codex) + &trust);
    }
}

#[test]
fn claude_is_taken_over_and_carries_on() {
    take_over(Cli::Claude, "/exit");
}

#[test]
fn opencode_is_taken_over_and_carries_on() {
    take_over(Cli::OpenCode, "/exit");
}

#[test]
fn codex_is_taken_over_and_carries_on() {
    take_over(Cli::Codex, "/quit");
}

#[test]
fn an_agent_without_an_interface_gives_a_shell_and_a_closed_terminal_frees_it() {
    let sb = Sandbox::at_work("auth", "");
    sb.swarm(&["attach", "auth"])
        .exits(2)
        .says("needs a terminal");
    let terminal = sb.terminal("attach auth");
    terminal.shows(&["paused until you leave this shell"]);
    sb.terminal("attach auth")
        .shows(&["taken over already", "exit 1"]);
    terminal.type_line("mkdir auth; echo $SWARM_TASK > auth/by-hand; echo writ''ten");
    terminal.shows(&["written"]);
    assert_eq!(sb.runs("auth"), 1);

    terminal.close();
    sb.wait().ok();
    assert_eq!(sb.show("swarm/staging", "auth/by-hand"), "auth");
}

#[test]
fn without_a_slug_it_shows_this_repositorys_session_from_inside_tmux_too() {
    let sb = Sandbox::new();
    sb.swarm(&["attach"]).exits(1).says("no tmux session");
    sb.tmux(&["new-session", "-d", "-s", "swarm", "sh"]).ok();
    sb.plan([task("auth")]);
    sb.agent("auth", &["echo Hello from auth; hold auth"]);
    sb.launch();
    sb.terminal("attach")
        .shows(&["auth · working", "Hello from auth"]);

    let inside = sb.terminal_running("tmux attach -t =swarm");
    inside.shows(&["[swarm]"]);
    inside.type_line("swarm attach");
    inside.shows(&["Hello from auth"]);
}
