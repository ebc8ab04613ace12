//! Several missions in one repository.

use serde_json::json;

use crate::support::*;

/// Writes the plan of the mission `night`, and leaves the usual one as it is.
fn plan_night(sb: &Sandbox, tasks: impl IntoIterator<Item = Task>) {
    let usual = sb.read(".swarm/plan.yaml");
    sb.plan_with(json!({ "mission": "Zebra" }), tasks);
    sb.write(".swarm/plans/night.yaml", sb.read(".swarm/plan.yaml"));
    sb.write(".swarm/plan.yaml", usual);
}

#[test]
fn two_missions_with_the_same_slug_work_at_once_and_land_in_turn() {
    let sb = Sandbox::new();
    sb.plan([task("a")]);
    plan_night(&sb, [task("a")]);
    let work = r#"name=$(git branch --show-current | tr -d /@); swarm claim $name.txt
        note branches $name; hold both; put $name.txt; commit; promise"#;
    sb.agent("a", &[work]);
    sb.does("launch --merge").never_says("Zebra");
    sb.until_held("both");
    sb.does("launch --mission night --merge")
        .says("its task a can write a/")
        .says("swarm wait --mission night");
    until("both are at work", || sb.noted("branches").len() == 2);
    assert_eq!(sb.tmux_sessions(), ["swarm", "swarm-night"]);
    assert_eq!(sb.does("missions").stdout.matches("running").count(), 2);
    sb.release("both");
    sb.wait().ok();
    sb.does("wait --mission night").says("1 merged");
    assert!(sb.has_file("main", "workera.txt") && sb.has_file("main", "workernighta.txt"));

    sb.does("clean --mission night --all --yes")
        .says("swarm undo --mission night");
    assert_eq!(sb.refs("refs/heads/worker/").len(), 1);
    sb.does("report --mission night")
        .says("# Zebra")
        .says("workernighta.txt");
    sb.does("clean --all --yes");
    assert!(!sb.exists("../repo.worktrees"));
    let listed = sb.does("missions --json").json();
    assert_eq!(listed["missions"][1]["state"], "past");
    let id = listed["missions"][1]["id"].as_str().unwrap();
    sb.does(&format!("report --mission {id}"))
        .says(MISSION)
        .says("workera.txt");
}

#[test]
fn missions_share_the_limit_on_workers() {
    let sb = Sandbox::new();
    sb.config("check: sh test.sh\nlimits: { parallel: 1 }");
    sb.plan([task("a")]);
    plan_night(&sb, [task("b")]);
    sb.agent("a", &["hold a; note order a; finish"]);
    sb.agent("b", &["note order b; finish"]);
    sb.launch();
    sb.until_held("a");
    sb.does("launch --mission night")
        .says("waits for a free place");
    sb.release("a");
    sb.does("wait --mission night");
    assert_eq!(sb.noted("order"), ["a", "b"]);
}

#[test]
fn init_plans_a_second_mission_beside_one_that_waits() {
    let sb = Sandbox::new();
    sb.plan([task("a")]);
    sb.run_to_end();
    sb.swarm(&["init", "--no-plan", "More"])
        .exits(1)
        .says("--mission NAME");
    let plan =
        json!({ "tasks": [{ "slug": "b", "goal": "Do it.", "scope": { "create": ["b/"] } }] });
    sb.agent("_planner", &[&reply(plan)]);
    sb.does("init More --mission next")
        .says("swarm launch --mission next");
    assert_has(
        &sb.read(".swarm/plans/next.yaml"),
        "$schema=../schemas/plan.json",
    );
    sb.does("missions").says("planned").says("waiting");
    sb.does("run --mission next --yes");
    assert!(sb.exists(".swarm/plans/next/specs/b.md"));
    assert!(sb.has_file("main", "b/work.txt") && !sb.has_file("main", "a/work.txt"));
    sb.does("undo --mission next");
    assert!(!sb.has_file("main", "b/work.txt"));
    sb.swarm(&["launch", "--mission", "nxt"])
        .exits(2)
        .says("no .swarm/plans/nxt.yaml");
    sb.swarm(&["status", "--mission", "../x"]).exits(2);
}

#[test]
fn work_that_was_squashed_in_and_changed_since_is_merged_unless_it_was_reverted() {
    let sb = Sandbox::new();
    sb.plan([task("a").modify("README.md"), task("b"), task("c")]);
    sb.agent("a", &["put README.md new; finish"]);
    sb.run_to_end();
    sb.sh(
        "for slug in a b; do git merge -q --squash worker/$slug; git commit -qm $slug; done
        git revert --no-edit HEAD; echo later >README.md; git commit -qam Later
        mkdir c; echo another >c/work.txt; git add c; git commit -qm Another",
    );
    let states = Vec::from_iter(sb.status().tasks.iter().map(|it| it.state));
    assert_eq!(states, [State::Merged, State::Done, State::Done]);
    // These are more than a look at the status searches.
    sb.sh("for n in $(seq 101); do git commit -q --allow-empty -m $n; done");
    sb.does("merge a b --yes").says("a is on main already");
    assert_eq!(sb.show("main", "README.md"), "later");
    assert!(sb.has_file("main", "b/work.txt"));
}
