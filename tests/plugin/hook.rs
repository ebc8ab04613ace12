//! The line at the start of a Claude Code session.

use std::path::Path;

use crate::support::{SWARM, Sandbox, Step, assert_has, task};

fn line(sb: &Sandbox, plugin: &Path) -> Option<String> {
    let hook = sb.command("sh").arg(plugin.join("hooks/session-start.sh"));
    let output = hook.env("CLAUDE_PLUGIN_ROOT", plugin).run().ok();
    let line = || output.json()["systemMessage"].as_str().unwrap().to_owned();
    (!output.text().is_empty()).then(line)
}

#[test]
fn it_speaks_only_of_a_running_swarm_or_waiting_work() {
    let sb = Sandbox::new();
    let (model, plugin) = (sb.with_claude(), sb.copy_of_plugin());
    assert_eq!(line(&sb.at(sb.tmp()), &plugin), None);
    assert_eq!(line(&sb, &plugin), None);

    sb.plan([task("auth")]);
    sb.agent("auth", &["hold auth; finish"]);
    sb.launch();
    assert_has(&line(&sb, &plugin).unwrap(), "1 working");
    sb.set_env("SWARM_TASK", "auth");
    assert_eq!(line(&sb, &plugin), None);
    sb.unset_env("SWARM_TASK");

    sb.release("auth");
    sb.wait().ok();
    model.on("", [Step::say("Hello.")]);
    sb.command("claude")
        .args(["-p", "Hi", "--plugin-dir"])
        .arg(&plugin)
        .run()
        .ok();
    assert_has(&model.requests()[0].body.to_string(), "See /swarm-merge");
    sb.merge();
    assert_eq!(line(&sb, &plugin), None);
}

#[test]
fn it_gives_the_command_for_a_program_that_is_missing_or_of_another_release() {
    let sb = Sandbox::new();
    let plugin = sb.root().join("it's \"here\"");
    std::fs::rename(sb.copy_of_plugin(), &plugin).unwrap();
    sb.hide_programs(&["swarm"]);
    let missing = line(&sb, &plugin).unwrap();
    let path = missing
        .split_once("cargo install --locked --path ")
        .unwrap()
        .1;
    assert_eq!(Path::new(&sb.sh(&format!("printf %s {path}"))), plugin);

    sb.link_program("swarm", SWARM);
    for (version, fix) in [
        ("0.0.9", "claude plugin update"),
        ("10.0.0", "cargo install"),
    ] {
        sb.write(
            plugin.join(".claude-plugin/plugin.json"),
            format!(r#"{{"version":"{version}"}}"#),
        );
        assert_has(&line(&sb, &plugin).unwrap(), fix);
    }
}
