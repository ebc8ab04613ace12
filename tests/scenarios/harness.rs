//! The harness itself: other tests mean something only if it is sealed and the real CLIs accept
//! the scripted model.

use crate::support::*;

#[test]
fn a_sandbox_sees_neither_our_environment_nor_our_repository() {
    let sb = Sandbox::empty();
    assert_lacks(&sb.sh("env"), "CARGO_MANIFEST_DIR");
    sb.try_sh("git rev-parse --git-dir").exits(128);
    sb.hide_programs(&["tmux"]);
    assert_eq!(sb.sh("command -v tmux || git config user.name"), "Test");
}

#[test]
fn a_sandbox_ends_its_tmux_server_and_its_strays() {
    let sb = Sandbox::empty();
    sb.tmux(&["new-session", "-d", "sleep 600"]).ok();
    let started = ["tmux display -p '#{pid}'", "sleep 600 & echo $!"];
    let pids = started.map(|script| sb.sh(script).parse().unwrap());
    assert!(pids.into_iter().all(alive));
    drop(sb);
    until("they are gone", || !pids.into_iter().any(alive));
}

fn follows_the_script(cli: Cli, args: &str) {
    let sb = Sandbox::new();
    let model = Model::start();
    model.on(
        "JOB-1",
        [
            Step::fail(500, "Try again").header("retry-after", 0),
            Step::shell("echo $((6 * 7))-answer | tee out.txt").saying("Working it out."),
            Step::say("All finished."),
        ],
    );
    sb.use_cli(cli, &model);
    sb.command(cli.name())
        .args(args.split(' '))
        .stdin("Do JOB-1")
        .run()
        .ok()
        .says("All finished.");

    assert_eq!(sb.read("out.txt"), "42-answer\n");
    let requests = model.requests();
    assert_eq!(requests.len(), 3);
    assert_has(&requests[2].latest(), "42-answer");
    assert_lacks(&requests[2].latest(), "JOB-1");
    assert_lacks(&requests[2].prompts(), "42-answer");
    assert_has(&requests[2].conversation(), "Working it out.");
}

#[test]
fn claude_follows_the_scripted_model() {
    follows_the_script(
        Cli::Claude,
        "-p --permission-mode dontAsk --allowedTools Bash",
    );
}

#[test]
fn opencode_follows_the_scripted_model() {
    follows_the_script(Cli::OpenCode, "run --pure --format json");
}

#[test]
fn codex_follows_the_scripted_model() {
    follows_the_script(Cli::Codex, "exec --json -s danger-full-access -");
}
