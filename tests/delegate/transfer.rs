//! From a real Claude Code transcript to a session that OpenCode goes on with.

use crate::support::{Cli, Sandbox, Step, assert_has, assert_lacks};

#[test]
fn a_conversation_moves_to_opencode_without_a_model_request() {
    let (sb, model) = Sandbox::with_claude();
    sb.use_cli(Cli::OpenCode, &model);
    sb.swarm(&["transfer"])
        .exits(2)
        .says("no Claude Code transcript");
    sb.swarm(&["transfer", "README.md"])
        .exits(2)
        .says("holds no Claude Code conversation");

    sb.set_env("DEPLOY_TOKEN", "hunter2hunter2");
    model.on(
        "",
        [Step::shell("cat README.md"), Step::say("The word is plum.")],
    );
    sb.claude(&["Remember the word, and hunter2hunter2."]);
    model.on("", [Step::say("Transferred.")]);
    sb.claude(&["/swarm-transfer", "--continue"]);
    assert_has(&model.requests()[2].latest(), "opencode --session ses_");
    assert_eq!(model.requests().len(), 3);

    model.on("", [Step::say("Plum.")]);
    assert_eq!(sb.delegate(&["-c", "Which word?"]).ok().stdout, "Plum.\n");
    let conversation = model.requests()[3].conversation();
    let parts = [
        "Remember the word",
        "cat README.md",
        "A project.",
        "is plum.",
        "Which word?",
    ];
    let places = parts.map(|part| conversation.find(part).expect(part));
    assert!(places.is_sorted(), "{conversation}");
    assert_lacks(&conversation, "hunter2");
}

#[test]
fn a_long_transcript_keeps_its_start_and_its_end() {
    use swarm::agent::transcript::{Role, read};
    let line = |n: usize| {
        let role = ["user", "assistant"][n % 2];
        let content = format!("Message {n}. {}", "x".repeat(10_000));
        format!(
            "{}\n",
            serde_json::json!({ "type": role, "message": { "content": content } })
        )
    };
    let sb = Sandbox::empty();
    sb.write(
        "long.jsonl",
        (0..100).map(line).collect::<String>() + "{\"torn",
    );
    let transcript = read(&sb.path("long.jsonl")).unwrap();
    let (first, last) = (&transcript.messages[0], transcript.messages.last().unwrap());
    assert_eq!((first.role, transcript.left_out), (Role::User, 70));
    assert!(first.text.starts_with("Message 0.") && last.text.starts_with("Message 99."));
}
