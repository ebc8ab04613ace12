//! Both ways of installing, and `swarm doctor`.

use crate::support::{Sandbox, Step, assert_has, task};

#[test]
fn the_plugin_validates_and_installs_from_its_own_marketplace() {
    let sb = Sandbox::new();
    let (model, plugin) = (sb.with_claude(), sb.copy_of_plugin());
    let claude = |words: &str| sb.command("claude").args(words.split(' '));
    for manifest in ["plugin.json", "marketplace.json"] {
        let manifest = plugin.join(".claude-plugin").join(manifest);
        claude("plugin validate --strict").arg(manifest).run().ok();
    }
    claude("plugin marketplace add").arg(&plugin).run().ok();
    claude("plugin install swarm@swarm").run().ok();
    sb.swarm(&["doctor"]).ok().says("✓ plugin");
    sb.sh(swarm::install::plugin::UPDATE);

    model.on("", [Step::say("Nothing runs.")]);
    claude("-p /swarm-status").run().ok();
    assert_has(
        &model.requests()[0].prompts(),
        "No mission has been launched here",
    );
}

#[test]
fn install_previews_backs_up_verifies_and_restores() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    let (model, home) = (sb.with_claude(), sb.at(sb.home().join(".claude")));
    home.write("commands/commit.md", "my own");
    home.write("dotfiles/stop.md", "linked");
    home.sh("ln -s ../dotfiles/stop.md commands/swarm-stop.md");

    let preview = sb.swarm(&["install"]).exits(2);
    preview
        .says("replace  commands/commit.md")
        .says("swarm install --yes");
    sb.swarm(&["install", "--check"]).exits(1);
    assert!(!home.exists("swarm"));

    sb.swarm(&["install", "--yes"]).ok();
    sb.swarm(&["install"]).ok().says("up to date");
    for folder in ["agents", "commands", "skills"] {
        let shipped = format!("{}/{folder}", crate::REPOSITORY);
        home.command("diff")
            .args(["-r", &shipped, folder])
            .run()
            .ok();
    }
    assert_eq!(home.read("dotfiles/stop.md"), "linked");
    model.on("", [Step::say("Nothing runs.")]);
    sb.command("claude")
        .args(["-p", "/swarm-status"])
        .run()
        .ok();
    assert_has(
        &model.requests()[0].prompts(),
        "No mission has been launched here",
    );
    sb.command("claude").args(["-p", "/commit"]).run().ok();
    assert_has(&model.requests()[1].prompts(), "the `commit-msg` skill");

    home.write("commands/swarm-spec.md", "edited");
    sb.swarm(&["install", "--check"])
        .ok()
        .says("as you edited it");
    home.sh("rm commands/swarm-init.md");
    sb.swarm(&["install", "--check"])
        .exits(1)
        .says("swarm-init.md");

    sb.swarm(&["install", "--uninstall", "--yes"]).ok();
    assert_eq!(home.sh("ls commands"), "commit.md\nswarm-stop.md");
    assert_eq!(home.read("commands/commit.md"), "my own");
    assert_eq!(
        home.sh("readlink commands/swarm-stop.md"),
        "../dotfiles/stop.md"
    );
    assert_eq!(
        home.sh("cat swarm/edited/*/commands/swarm-spec.md"),
        "edited"
    );
    assert!(!home.exists("skills/commit-msg") && sb.exists(".swarm/plan.yaml"));
}

#[test]
fn doctor_names_each_problem_with_its_fix() {
    let sb = Sandbox::new();
    sb.hide_programs(&["claude", "opencode", "codex", "tmux"]);
    sb.plan([task("auth")]);
    let fine = sb.swarm(&["doctor"]).ok().says("✓ plan      1 task");
    fine.says("- tmux").says("npm install -g opencode-ai");

    sb.config("agent: claude\nlimits: { free_disk: 900000GB }");
    sb.link_program("claude", crate::support::tool("claude"));
    sb.git(&["config", "--global", "--unset", "user.email"]);
    let sick = sb.swarm(&["doctor"]).exits(1).says("3 problems");
    sick.says("✗ git")
        .says("user.email")
        .says("✗ claude")
        .says("login")
        .says("✗ disk");

    sb.write(".swarm/config.yaml", "chek: make");
    sb.swarm(&["doctor"]).exits(1).says("✗ config").says("chek");
}
