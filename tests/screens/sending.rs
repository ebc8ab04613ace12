//! `swarm send`: a message is never dropped.

use crate::support::{Cli, Model, SWARM, Sandbox, Step, assert_has, task, until};

#[test]
fn claude_gets_a_message_in_the_middle_of_its_turn() {
    let (sb, model) = (Sandbox::new(), Model::start());
    sb.use_cli(Cli::Claude, &model);
    sb.config("agent: claude\ncheck: sh test.sh\nlimits: { spend: 5 }");
    sb.plan([task("auth")]);
    let verbs = |script: &str| Step::shell(&format!(". \"$NOTES/verbs.sh\"; {script}"));
    let file = sb.root().join("repo.worktrees/auth/auth/hash.txt");
    let write = serde_json::json!({ "file_path": file, "content": "argon2\n" });
    let steps = [
        verbs("hold auth").tokens(300_000, 100),
        Step::tool("Write", write).saying("Switching the hash."),
        verbs("commit"),
        Step::promise("auth"),
    ];
    model.on("", steps);
    sb.launch();
    sb.until_held("auth");
    sb.swarm(&["send", "auth", "Use", "argon2"]).ok();
    until("the supervisor has it", || {
        sb.swarm(&["logs", "auth"]).stdout.contains("✉")
    });
    sb.release("auth");
    sb.wait().ok();

    assert_has(&model.requests()[1].latest(), "Use argon2");
    assert_eq!(sb.task("auth").turns, 1);
    let transcript = sb.swarm(&["logs", "auth"]).ok().stdout;
    assert_has(
        &transcript,
        "Switching the hash.\n→ Write auth/hash.txt\n  + argon2\n",
    );
    sb.terminal("watch").shows(&[" of $5.00 █", "░", "COST"]);
}

#[test]
fn a_message_puts_a_done_task_back_to_work_but_not_a_merged_one() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    sb.agent("auth", &["finish", "put auth/more; finish"]);
    sb.run_to_end();
    sb.swarm(&["send", "auth", " "]).exits(2);
    sb.swarm(&["send", "aut", "hello"]).exits(2).says("auth");
    let send = sb.command(SWARM).args(["send", "auth", "-"]);
    send.stdin("Add more.\nPlease.\n")
        .run()
        .ok()
        .says("back to work");
    sb.wait().ok();
    assert_has(&sb.prompt("auth", 2), "Add more.");
    sb.merge();
    assert!(sb.has_file("main", "auth/more"));
    sb.swarm(&["send", "auth", "late"])
        .exits(1)
        .says("is merged");
}
