//! `swarm init --from`, with the task lists of other tools and with folders.

use serde_json::{Value, json};

use crate::steps::each;
use crate::support::*;

const CHECKLIST: &str = "\
# Tasks: Labels

- [X] T001 Make the project
- [ ] T002 [P] Store labels
  in a table of their own
- [ ] T003 Filter by label
- [ ] T004 Deploy it
";

/// The planner gives the items `second` and `first` to the tasks `b` and `a`, in that order.
fn with_planner(first: &str, second: &str) -> Sandbox {
    let sb = Sandbox::new();
    sb.checked_config("");
    let task = |slug| json!({ "slug": slug, "goal": "Do it.", "scope": { "create": [format!("{slug}/")] } });
    let item = |id, slug| json!({ "text": id, "tasks": [slug] });
    let plan = json!({
        "title": "Labels",
        "summary": "Notes get labels.",
        "tasks": [task("b"), task("a")],
        "requirements": [item(second, "b"), item(first, "a")],
    });
    sb.agent("_planner", &[&reply(plan)]);
    sb
}

fn plan(sb: &Sandbox) -> Value {
    serde_saphyr::from_str(&sb.read(".swarm/plan.yaml")).unwrap()
}

#[test]
fn each_worker_gets_its_own_open_items_in_the_lists_order() {
    let sb = with_planner("T002", "T003");
    let spec = ("specs/002/spec.md", "The spec");
    sb.commit(&[("specs/002/tasks.md", CHECKLIST), spec]);
    sb.swarm(&["init", "--from", "specs/002"])
        .ok()
        .says("3 open items")
        .says("no task sees to \"T004 Deploy it\"");
    let asked = sb.prompt("_planner", 1);
    assert_has(&asked, "`specs/002/tasks.md`");
    assert_has(&asked, "specs/002/spec.md");
    assert_lacks(&asked, "Make the project");
    assert_eq!(plan(&sb)["tasks"][0]["slug"], "a");

    sb.lands_everything();
    let told = sb.prompt("a", 1);
    assert_has(&told, "Notes get labels.");
    assert_has(&told, "T002 [P] Store labels");
    assert_has(&told, "in a table of their own");
    assert_lacks(&told, "Filter by label");
    assert_eq!(
        sb.show("HEAD", "specs/002/tasks.md").trim(),
        CHECKLIST.trim()
    );
}

#[test]
fn a_large_json_list_reaches_no_prompt_whole() {
    let item = |id: usize| {
        let status = ["pending", "done"][id % 2];
        let details = format!("detail-{id}. ") + &"word ".repeat(1600);
        json!({ "id": id, "title": format!("Item {id}"), "status": status, "details": details })
    };
    let list = json!({ "master": { "constraints": "Keep the schema", "tasks": Vec::from_iter((0..180).map(item)) } });
    let sb = with_planner("2", "4");
    sb.commit(&[("tasks.json", &format!("{list:#}"))]);
    sb.swarm(&["init", "--from", "tasks.json"]).ok();
    assert!(sb.prompt("_planner", 1).len() < 120_000);
    assert_has(&sb.prompt("_planner", 1), "Keep the schema");
    sb.run_to_end();
    let told = sb.prompt("a", 1);
    assert!(told.len() < 30_000);
    assert_has(&told, "detail-2.");
    assert_lacks(&told, "detail-4.");
    assert!(sb.swarm(&["report"]).ok().stdout.starts_with("# Labels\n"));
}

#[test]
fn a_list_gives_the_same_plan_however_it_was_saved() {
    let windows = format!("\u{feff}{}", CHECKLIST.replace('\n', "\r\n"));
    let old_mac = CHECKLIST.replace('\n', "\r");
    let [clean, saved @ ..] = [CHECKLIST, &windows, &old_mac].map(|text| {
        let sb = with_planner("T002", "T003");
        sb.write("tasks.md", text);
        sb.swarm(&["init", "--from", "tasks.md"]).ok();
        (plan(&sb), sb.read(".swarm/specs/a.md"))
    });
    assert_eq!(saved, [clean.clone(), clean]);
}

#[test]
fn a_document_with_a_few_boxes_stays_the_mission() {
    let sb = Sandbox::new();
    sb.checked_config("");
    for boxes in ["", "- [ ] Approved by marketing\n"] {
        let prose = "# Export\n\nNever include the password column.\n\n## Sign-off\n";
        let text = format!("{prose}- [x] Approved by legal\n{boxes}");
        sb.write("PRD.md", &text);
        sb.swarm(&["init", "--no-plan", "--from", "PRD.md"]).ok();
        assert_has(&sb.read(".swarm/plan.yaml"), "Never include the password");
    }
}

#[test]
fn the_text_of_an_item_is_searched_for_files_and_missed_after_a_renaming() {
    let sb = with_planner("T1", "T2");
    sb.commit(&[("tasks.md", "- [ ] T1 One\n  See notes.md\n- [ ] T2 Two\n")]);
    sb.write("notes.md", "");
    let init = sb.swarm(&["init", "--from", "tasks.md"]).ok();
    init.says("uncommitted in your checkout: notes.md. ");
    let renamed = sb.read(".swarm/plan.yaml").replace("slug: a", "slug: one");
    sb.write(".swarm/plan.yaml", &renamed);
    let spec = sb.swarm(&["spec"]).ok();
    spec.says("no worker gets the text that was added to .swarm/specs/a.md,");
}

#[test]
fn a_list_that_cannot_be_planned_is_refused_before_the_planner_runs() {
    let several = [("s/1/tasks.md", CHECKLIST), ("s/2/tasks.md", CHECKLIST)];
    let cases: [(&[_], _, _); 5] = [
        (
            &[("t.yaml", "tasks:\n  - id: 1\n   title: x")],
            "t.yaml",
            "is not valid YAML",
        ),
        (&[("t.md", "- [x] T1 Done")], "t.md", "has no open item"),
        (
            &[("t.json", "{ \"tasks\": [")],
            "t.json",
            "is not valid JSON",
        ),
        (&[("s/logo.png", "")], "s", "holds no Markdown"),
        (&several, "s", "s/1/tasks.md"),
    ];
    each(cases, |(files, from, cause)| {
        let sb = with_planner("T002", "T003");
        sb.commit(files);
        sb.swarm(&["init", "--from", from]).exits(2).says(cause);
        assert_eq!(sb.runs("_planner"), 0);
    });
}

#[test]
fn run_carries_on_with_the_plan_that_it_made_of_a_list() {
    let sb = with_planner("T002", "T003");
    sb.commit(&[("tasks.md", CHECKLIST)]);
    sb.swarm(&["run", "--from", "tasks.md"]).says("--yes");
    sb.swarm(&["run", "--from", "tasks.md", "--yes"])
        .ok()
        .says("carrying on");
    assert_eq!(sb.runs("_planner"), 1);
    sb.assert_all_merged();
}
