//! `swarm init` and `swarm spec`.

use serde_json::json;

use crate::steps::each;
use crate::support::*;

const PLAN: &str = ".swarm/plan.yaml";
const SPEC: &str = ".swarm/specs/a.md";

/// What a planner does to propose the tasks `a` and `b`, which create these patterns.
fn propose(a: &str, b: &str) -> String {
    let task = |slug, own| json!({ "slug": slug, "goal": "Do it.", "scope": { "create": [own] } });
    let plan = json!({ "tasks": [task("a", a), task("b", b)], "questions": ["Which colour?"] });
    format!("echo '{plan}'")
}

fn with_planner(snippets: &[&str]) -> Sandbox {
    let sb = Sandbox::new();
    sb.checked_config("");
    sb.agent("_planner", snippets);
    sb
}

#[test]
fn init_without_a_plan_detects_the_stack_and_starts_no_agent() {
    let sb = Sandbox::new();
    sb.commit(&[("go.mod", "module example\n")]);
    sb.swarm(&["init", "--no-plan", "Add: accounts"]).ok();
    assert_has(&sb.read(".swarm/config.yaml"), "go test ./...");
    assert_has(&sb.read(PLAN), "Add: accounts");
    assert!(sb.exists(".swarm/AGENT.md"));
    sb.swarm(&["launch"]).exits(2).says("task");
}

#[test]
fn init_looks_past_what_git_ignores() {
    let sb = Sandbox::new();
    sb.commit(&[(".gitignore", "old/\n.env\n"), ("api/go.mod", "")]);
    for ignored in ["old/a/Cargo.toml", "api/old/package.json", "api/.env"] {
        sb.write(ignored, "");
    }
    sb.swarm(&["init", "--no-plan"])
        .ok()
        .says("found Go in api/;");
    assert_has(&sb.read(".swarm/config.yaml"), "copy: [api/.env]");
}

#[test]
fn init_points_editors_at_schemas_that_stay_out_of_git() {
    let sb = Sandbox::new();
    sb.swarm(&["init", "--no-plan"]).ok();
    for name in ["plan", "config"] {
        let pointer = format!("# yaml-language-server: $schema=schemas/{name}.json\n");
        assert!(sb.read(format!(".swarm/{name}.yaml")).starts_with(&pointer));
        let printed = sb.swarm(&["schema", name]).ok().stdout;
        assert_eq!(sb.read(format!(".swarm/schemas/{name}.json")), printed);
    }
    assert_eq!(
        sb.git(&["ls-files", "-o", "--exclude-standard", ".swarm/schemas"]),
        ""
    );
}

#[test]
fn init_writes_the_chosen_agent_into_a_new_config() {
    let sb = Sandbox::new();
    let init = |agent| sb.swarm(&["init", "--no-plan", "--agent", agent]);
    init("codx").exits(2).says("Did you mean `codex`?");
    init("codex").ok();
    assert_has(&sb.read(".swarm/config.yaml"), "\nagent: codex\n");
}

#[test]
fn init_tells_of_tests_that_the_config_does_not_run() {
    let sb = Sandbox::new();
    sb.swarm(&["init", "--no-plan"])
        .ok()
        .never_says("has tests");
    sb.commit(&[("go.mod", "module example\n")]);
    sb.swarm(&["init", "--no-plan"])
        .ok()
        .says("add `check: go test ./...`");
}

#[test]
fn init_makes_a_repository_in_an_empty_folder() {
    let sb = Sandbox::new();
    let folder = tempfile::tempdir().unwrap();
    let init = [
        "-C",
        folder.path().to_str().unwrap(),
        "init",
        "--no-plan",
        "A shop",
    ];
    sb.swarm(&init).exits(2).says("--yes");
    assert!(!folder.path().join(".git").exists());
    sb.swarm(&[&init[..], &["--yes"]].concat()).ok();
    assert!(folder.path().join(".swarm/plan.yaml").exists());
}

#[test]
fn a_plan_that_overlaps_goes_back_to_the_planner() {
    let sb = with_planner(&[&propose("a/", "**"), &propose("a/", "b/")]);
    sb.swarm(&["init", "Build it"]).ok().says("Which colour?");
    assert_has(&sb.prompt("_planner", 1), "Build it");
    assert_has(&sb.prompt("_planner", 2), "overlap");
    sb.lands_everything();
}

#[test]
fn a_planner_that_gives_no_valid_plan_leaves_nothing_behind() {
    let overlap = propose("**", "**");
    each([&overlap, "echo Hello", "exit 3", "put x"], |snippet| {
        let sb = with_planner(&[snippet]);
        sb.swarm(&["init", "Build it"]).exits(1).says("--no-plan");
        assert!(!sb.exists(PLAN) && !sb.exists("x"));
    });
}

#[test]
fn init_reads_the_mission_from_a_file_or_stdin() {
    const PRD: &str = "# Shop\n\n- [ ] Sell \"things\": all of them";
    each(["PRD.md", "-"], |from| {
        let sb = with_planner(&[&propose("a/", "b/")]);
        sb.write("PRD.md", PRD);
        sb.swarm(&["init", "--from", "nope.md"]).exits(2);
        let init = sb.command(SWARM).args(["init", "--from", from]);
        init.stdin(PRD).run().ok();
        sb.run_to_end();
        assert_has(&sb.prompt("a", 1), PRD);
    });
}

#[test]
fn init_overwrites_nothing_of_the_users() {
    let sb = with_planner(&[&propose("a/", "b/")]);
    sb.write(".swarm/AGENT.md", "My notes.");
    sb.tasks(&["mine"]);
    let (config, plan) = (sb.read(".swarm/config.yaml"), sb.read(PLAN));
    sb.swarm(&["init", "Next"]).exits(1).says("plan.yaml");
    sb.run_to_end();
    sb.swarm(&["init", "Next"]).exits(1).says("not finished");
    assert_eq!(sb.read(PLAN), plan);

    sb.merge();
    sb.swarm(&["init", "Next"]).ok().says("last plan");
    assert_eq!(sb.read(".swarm/config.yaml"), config);
    assert_eq!(sb.read(".swarm/AGENT.md"), "My notes.");
    sb.lands_everything();
}

#[test]
fn the_plan_takes_the_notes_the_central_files_and_the_requirements() {
    let task = |slug: &str| json!({ "slug": slug, "goal": "Do it.", "scope": { "create": [slug, "NEWS"] } });
    let proposal = json!({
        "tasks": [task("a"), task("b")],
        "context": "Mind the okapi.",
        "shared": [{ "path": "NEWS", "central": true }],
        "requirements": [
            { "text": "Sell", "tasks": ["a"] },
            { "text": "Ship", "tasks": [] },
            { "text": "Bill", "tasks": ["c"] },
        ],
    });
    let sb = with_planner(&[&format!("echo '{proposal}'")]);
    sb.write(".swarm/AGENT.md", "Mind the zebra.");
    (sb.swarm(&["init", "A shop"]).ok())
        .says("no task sees to \"Ship\"")
        .says("\"Bill\" is left to c")
        .never_says("Sell");
    assert_has(&sb.prompt("_planner", 1), "Mind the zebra.");
    assert_has(&sb.read(PLAN), "shared: [NEWS]");
    assert_has(&sb.read(PLAN), "- text: Ship\n    tasks: []");
    assert_eq!(sb.read(".swarm/AGENT.md"), "Mind the zebra.");
    sb.swarm(&["spec"]).ok().says("Ship");
    let prompt = sb.read(".swarm/prompts/a.md");
    assert_has(&prompt, "Mind the zebra.");
    assert_has(&prompt, "Mind the okapi.");
}

#[test]
fn a_new_config_and_agent_md_take_what_outlasts_the_mission() {
    let sb = Sandbox::new();
    sb.config("");
    sb.set_env("XDG_CONFIG_HOME", sb.home());
    sb.write(
        sb.home().join("swarm/config.yaml"),
        sb.read(".swarm/config.yaml"),
    );
    sb.sh("rm .swarm/config.yaml");
    let proposal = json!({
        "tasks": [{ "slug": "a", "goal": "Do it.", "scope": { "create": ["a/"] } }],
        "context": "Mind the okapi.",
        "shared": [{ "path": "deps.lock" }, { "path": "routes.txt", "central": true }],
    });
    sb.agent("_planner", &[&format!("echo '{proposal}'")]);
    sb.swarm(&["init", "A shop"]).ok();
    for (text, home) in [
        ("okapi", "AGENT.md"),
        ("deps.lock", "config.yaml"),
        ("routes.txt", "plan.yaml"),
    ] {
        assert_eq!(sb.sh(&format!("cd .swarm && grep -l {text} *.*")), home);
    }
}

#[test]
fn a_spec_saved_with_crlf_holds_no_edits() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.swarm(&["spec"]).ok();
    let spec = sb.read(".swarm/specs/a.md");
    sb.write(".swarm/specs/a.md", spec.replace('\n', "\r\n"));
    sb.write(PLAN, sb.read(PLAN).replace("Build a", "Make a"));
    sb.swarm(&["spec"]).ok().never_says("Your edits");
    assert_eq!(
        sb.read(".swarm/specs/a.md"),
        spec.replace("Build a", "Make a")
    );
}

#[test]
fn edits_to_a_spec_survive_changes_to_the_plan_and_reach_the_worker() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.swarm(&["spec"]).ok();
    sb.write(SPEC, sb.read(SPEC) + "\nUse tabs.\n");
    sb.plan([task("a").with("goal", "A newer goal.")]);
    sb.swarm(&["spec", "a"]).ok().says("edits are kept");
    sb.run_to_end();
    let spec = sb.read(SPEC);
    assert_has(&spec, "Use tabs.");
    assert_has(&spec, "A newer goal.");
    assert_has(&sb.prompt("a", 1), spec.trim());
}

#[test]
fn a_template_of_the_users_replaces_the_built_in_one() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write(".swarm/templates/spec.md", "Now: {{ goal }}");
    sb.swarm(&["spec"]).ok();
    assert_eq!(sb.read(SPEC).trim(), "Now: Build the a part.");
    sb.write(".swarm/templates/spec.md", "{{ goal }} {{ nonsense }}");
    sb.swarm(&["spec"]).exits(2).says("nonsense");
    assert_eq!(sb.read(SPEC).trim(), "Now: Build the a part.");
}

#[test]
fn an_overlap_is_refused_until_one_task_needs_the_other_or_the_file_is_shared() {
    let sb = Sandbox::new();
    let (a, b) = (task("a").modify("README.md"), task("b").modify("*.md"));
    sb.plan([a.clone(), b.clone()]);
    for command in ["spec", "launch"] {
        sb.swarm(&[command]).exits(2).says("overlap").says("README");
    }
    assert!(!sb.exists(SPEC) && sb.refs("refs/heads/worker").is_empty());
    sb.plan([a.clone(), b.clone().needs("a")]);
    sb.swarm(&["spec"]).ok();
    sb.plan([a, b]);
    sb.config("shared: [README.md]");
    sb.swarm(&["spec"]).ok();
}
