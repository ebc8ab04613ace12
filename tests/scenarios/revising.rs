//! `swarm plan`.

use serde_json::{Value, json};

use crate::support::*;

const PLAN: &str = ".swarm/plan.yaml";

const WRITTEN: &str = "\
# Mine.
mission: Build the test project
requirements:
  - { text: All of b, tasks: [b] }
tasks:
  - slug: a
    goal: Build the a part.
    scope: { create: [a/] }
    model: small # It is easy.

  - slug: b
    goal: Build the b part.
    scope: { create: [b/] }
";

fn draft(slug: &str, goal: &str) -> Value {
    json!({ "slug": slug, "goal": goal, "scope": { "create": [format!("{slug}/")] } })
}

fn answer(proposal: Value) -> String {
    format!("echo '{proposal}'")
}

#[test]
fn a_revision_keeps_the_users_comments_and_what_they_edit_meanwhile() {
    let sb = Sandbox::new();
    sb.checked_config("");
    sb.write(PLAN, WRITTEN);
    sb.write(".swarm/AGENT.md", "Mind the zebra.");
    let mut a = draft("a", "Build the a part.");
    let overlap = json!({ "unchanged": ["a", "b"], "tasks": [{ "slug": "c", "goal": "C", "scope": { "create": ["**"] } }] });
    a["acceptance"] = json!(["It is quick"]);
    let split = json!({ "tasks": [a, draft("b1", "Half."), draft("b2", "The rest.")] });
    sb.agent(
        "_planner",
        &[&answer(overlap), &format!("hold plan; {}", answer(split))],
    );

    sb.swarm(&["plan", "Split b"])
        .exits(2)
        .says("swarm plan 'Split b' --yes");
    assert_eq!(sb.runs("_planner"), 0);

    let revising = sb.spawn_swarm(&["plan", "--yes", "Split b"]);
    sb.until_held("plan");
    sb.write(PLAN, WRITTEN.replace("Build the a part.", "My own goal."));
    sb.release("plan");
    (revising.wait().ok())
        .says("+  - slug: b1")
        .says("Adds b1, b2. Changes a. Removes b.")
        .says("swarm launch");
    for part in [WRITTEN, "Mind the zebra.", "Split b"] {
        assert_has(&sb.prompt("_planner", 1), part);
    }
    assert_has(&sb.prompt("_planner", 2), "overlap");
    for part in [
        "# Mine.",
        "My own goal.",
        "- It is quick",
        "model: small # It is easy.",
    ] {
        assert_has(&sb.read(PLAN), part);
    }
    let plan = sb.swarm(&["spec", "--json"]).ok().json();
    assert_eq!(plan["requirements"][0]["tasks"], json!(["b1", "b2"]));
    assert!(sb.refs("refs/heads/worker").is_empty());
}

#[test]
fn a_running_swarm_takes_a_revision_in_at_once() {
    let sb = Sandbox::new();
    let slugs = ["merged", "busy", "blocked", "stuck", "stopped"];
    sb.plan(slugs.into_iter().chain(["later"]).map(task));
    sb.agent("busy", &["work; put busy/unsaved.txt; hold busy"]);
    sb.agent("blocked", &["give_up 'The goal is unclear'", "finish"]);
    sb.agent("stuck", &["give_up 'No key'"]);
    sb.agent("stopped", &["work", "hold stopped", "finish"]);
    sb.swarm(&[&["launch"], &slugs[..]].concat()).ok();
    let agent = sb.until_held("busy");
    sb.until_held("stopped");
    sb.swarm(&["stop", "stopped"]).ok();
    sb.until_state("blocked", State::Blocked);
    sb.until_state("stuck", State::Blocked);
    sb.until_staged("merged");
    sb.swarm(&["merge", "--yes", "merged"]).ok();

    let too_late = json!({ "tasks": [draft("merged", "Something else.")] });
    let tasks = ["half", "blocked", "stopped"].map(|slug| draft(slug, "A clear goal."));
    let revision =
        json!({ "tasks": tasks, "unchanged": ["stuck", "later"], "context": "Mind the okapi." });
    sb.agent("_planner", &[&answer(too_late), &answer(revision)]);
    (sb.swarm(&["plan", "--yes", "Start over"]).ok())
        .says("merged is merged, so it stays")
        .says("its work stays on worker/busy")
        .says("goes on with the new plan")
        .never_says("since the launch");
    assert_has(&sb.prompt("_planner", 1), "`busy` is working");
    assert_has(&sb.prompt("_planner", 1), "The goal is unclear");
    assert_has(&sb.prompt("_planner", 2), "merged is merged, so it cannot");
    assert!(!alive(agent));
    assert!(sb.has_file("worker/busy", "busy/work.txt"));
    assert_has(
        &sb.git(&["log", "--all", "--name-only"]),
        "busy/unsaved.txt",
    );

    sb.wait().exits(1);
    let status = sb.status();
    assert!(status.task("half").staged && status.task("blocked").staged);
    assert_has(&sb.prompt("half", 1), "Mind the okapi.");
    assert_eq!(status.task("stopped").state, State::Stopped);
    assert_eq!(
        ["stuck", "stopped", "later"].map(|slug| sb.runs(slug)),
        [1, 2, 0]
    );
    sb.swarm(&["launch", "stopped"]).ok();
    sb.until_staged("stopped");
    assert_has(&sb.prompt("stopped", 3), "I have changed your task");
}

#[test]
fn a_request_to_merge_holds_for_the_new_tasks_and_not_for_the_removed() {
    let sb = Sandbox::with_tasks(&["kept", "staged", "busy"]);
    sb.agent("busy", &["work; hold busy"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.until_held("busy");
    sb.until_staged("staged");
    let revision = json!({ "tasks": [draft("new", "New.")], "unchanged": ["kept", "draft"] });
    let mut bad_check = revision.clone();
    bad_check["tasks"][0]["check"] = json!("no-such-program x");
    sb.agent("_planner", &[&answer(bad_check), &answer(revision)]);
    sb.plan(["kept", "staged", "busy", "draft"].map(task));
    sb.write(PLAN, sb.read(PLAN).replace("Build the kept part", "Keep"));
    sb.checked_config("protect: [vault/]");
    sb.write(".swarm/AGENT.md", "Mind the zebra.");
    (sb.swarm(&["plan", "--yes", "Replace two"]).ok()).says(
        "since the launch, and lands the work at the end:\n  the new task draft\n  `goal` of kept\n  \
         `protect` of .swarm/config.yaml\n  .swarm/AGENT.md\n",
    );
    assert_has(&sb.prompt("_planner", 2), "there is no no-such-program");
    sb.wait().ok();
    let has_landed = |slug| sb.has_file("main", &format!("{slug}/work.txt"));
    assert_eq!(
        ["kept", "new", "staged", "busy"].map(has_landed),
        [true, true, false, false]
    );
    assert!(sb.has_file("worker/staged", "staged/work.txt"));
}
