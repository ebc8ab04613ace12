use serde_json::{Value, json};
use swarm::plan::{Proposal, Revised, Source};

use crate::plan;

const SEEN: &str = "\
mission: m
questions: [Why?]
secrets: [KEY]
shared: [{path: Cargo.lock, regenerate: make lock}]
notes: Mine.
tasks:
  - {slug: a, goal: A, scope: {create: [a/]}, acceptance: [one, two], new_tests: false}
  - {slug: b, goal: B, scope: {create: [b/]}}
";

fn revise(answer: &Value, now: &str) -> anyhow::Result<(Revised, String)> {
    let [seen, now] = [SEEN, now].map(|text| Source::new("plan.yaml", text));
    let revised = Proposal::from_answer(answer.clone())?.revise(&seen, &now)?;
    let text = revised.edit.apply(&now)?;
    Ok((revised, text))
}

fn a(goal: &str, acceptance: &[&str]) -> Value {
    json!({ "slug": "a", "goal": goal, "scope": { "create": ["./a/"] }, "acceptance": acceptance })
}

#[test]
fn what_an_answer_repeats_or_leaves_empty_stays() {
    let answer = json!({ "tasks": [a("A", &["one", "two"])], "unchanged": ["b"], "secrets": [], "shared": [], "context": "" });
    let (revised, text) = revise(&answer, SEEN).unwrap();
    assert_eq!((revised, text.as_str()), (Revised::default(), SEEN));

    let answer = json!({ "unchanged": ["a", "b"], "questions": [], "secrets": ["URL", "KEY"], "shared": [{ "path": "NEWS.md" }] });
    let expected = (SEEN.replace("questions: [Why?]\n", ""))
        .replace("[KEY]", "[KEY, URL]")
        .replace("lock}]", "lock}, NEWS.md]");
    assert_eq!(revise(&answer, SEEN).unwrap().1, expected);
}

#[test]
fn the_users_edit_wins_where_both_changed_one_thing() {
    let now = (SEEN.replace("goal: A", "goal: My A"))
        .replace("goal: B", "goal: My B")
        .replace("[one, two]", "[two, mine]")
        + "  - {slug: c, goal: C, scope: {create: [c/]}}\n";
    let answer = json!({ "tasks": [a("Its A", &["one", "two", "its"])] });
    let (revised, text) = revise(&answer, &now).unwrap();
    assert_eq!(text, now.replace("[two, mine]", "[two, its, mine]"));
    assert_eq!(revised.overruled, ["a", "b"]);

    let without_a =
        Vec::from_iter(SEEN.lines().filter(|line| !line.contains("slug: a"))).join("\n");
    let answer = json!({ "tasks": [a("Its A", &[])], "unchanged": ["b"] });
    assert_eq!(revise(&answer, &without_a).unwrap().1, without_a);
}

#[test]
fn the_users_list_stands_where_both_changed_one_item() {
    for (users, planners, both, is_overruled) in [
        ("[50, two]", &["20", "two"][..], "[50, two]", true),
        ("[two]", &["20", "two"], "[two]", true),
        ("[50, two]", &["two"], "[50, two]", true),
        ("[fifty, two]", &["one", "its"], "[its, fifty]", false),
    ] {
        let answer = json!({ "tasks": [a("A", planners)], "unchanged": ["b"] });
        let (revised, text) = revise(&answer, &SEEN.replace("[one, two]", users)).unwrap();
        assert_eq!(text, SEEN.replace("[one, two]", both));
        assert_eq!(revised.overruled == ["a"], is_overruled, "{users}");
    }
}

#[test]
fn an_answer_that_names_no_task_or_a_wrong_one_is_refused() {
    for (answer, mistake) in [
        (json!({}), "no task"),
        (json!({ "unchanged": ["a", "x"] }), "names `x`"),
        (json!({ "tasks": [a("A", &[]), a("B", &[])] }), "two tasks"),
    ] {
        let error = revise(&answer, SEEN).unwrap_err().to_string();
        assert!(error.contains(mistake), "{error}");
    }
}

#[test]
fn a_requirement_without_a_task_of_the_plan_is_told() {
    let requirements = "requirements:\n- {text: Met, tasks: [a, b]}\n- GET /: is bare\n- {text: Lost, tasks: 'a, x'}\n";
    assert_eq!(
        plan(&format!("{SEEN}{requirements}"))
            .unwrap()
            .unmet_requirements(),
        [
            "no task sees to \"GET /: is bare\"",
            "\"Lost\" is left to x, which the plan lacks"
        ]
    );
}
