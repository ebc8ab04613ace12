use proptest::prelude::*;
use serde_json::{Value, json};
use swarm::plan::{Proposal, ScopeDraft, TaskDraft, proposal_schema, skeleton};

use crate::{assert_refused, plan, seeded};

pub fn fix() -> TaskDraft {
    TaskDraft {
        slug: "fix".into(),
        goal: "Make the check pass:\n\n  it fails".into(),
        scope: ScopeDraft {
            modify: vec!["**".into()],
            ..ScopeDraft::default()
        },
        fixes_base: true,
        new_tests: Some(false),
        ..TaskDraft::default()
    }
}

#[test]
fn a_proposal_becomes_a_readable_plan() {
    let proposal = Proposal::from_answer(json!({
        "tasks": [
            { "slug": "auth", "goal": "Log in: safely", "check": "! grep -r TODO src", "needs": null,
              "scope": { "create": ["app/[id]/page.tsx", "**/*.auth.ts"], "read": ["src/"] },
              "acceptance": ["Closes #12", "Gives 401"] },
            { "slug": "admin", "goal": "One.\nTwo.", "needs": ["auth"], "check": "", "scope": { "modify": ["src"] } },
        ],
        "questions": ["Which provider?"], "secrets": ["API_KEY"], "context": "Use tabs.\nAlways.", "check": null,
        "shared": [{ "path": "CHANGELOG.md", "central": true }, { "path": "Cargo.lock", "regenerate": "cargo fetch" }],
        "requirements": [{ "text": "Log in", "tasks": ["auth", "admin"] }, { "text": "Buy a domain", "tasks": [] }],
    }))
    .unwrap();
    let text = proposal.to_yaml("Add accounts");
    insta::assert_snapshot!(text);
    let plan = plan(&text).unwrap();
    assert!(plan.tasks[0].scope.allows("app/[id]/page.tsx"));
    assert_eq!(
        (plan.questions, plan.secrets),
        (proposal.questions.unwrap(), proposal.secrets)
    );
}

#[test]
fn the_proposal_schema_is_strict_and_names_every_field() {
    fn compare(schema: &Value, sample: &Value) {
        if let Some(fields) = sample.as_object() {
            let optional = [
                "new_tests",
                "requirements",
                "unchanged",
                "central",
                "title",
                "summary",
            ];
            let required = fields.keys().filter(|it| !optional.contains(&it.as_str()));
            assert_eq!(schema["required"], json!(required.collect::<Vec<_>>()));
            assert_eq!(schema["additionalProperties"], false);
            fields
                .iter()
                .for_each(|(name, field)| compare(&schema["properties"][name], field));
        } else if let Some(item) = sample.get(0) {
            compare(&schema["items"], item);
        } else if sample.is_null() {
            assert_eq!(schema["type"], json!(["string", "null"]));
        }
    }
    compare(
        &proposal_schema(),
        &json!(Proposal {
            tasks: vec![fix()],
            shared: vec![Default::default()],
            requirements: vec![Default::default()],
            questions: Some(Vec::new()),
            ..Proposal::default()
        }),
    );
}

#[test]
fn the_skeleton_asks_for_tasks_and_its_sample_is_valid() {
    for mission in ["Add accounts", ""] {
        assert_refused(plan(&skeleton(mission)), &["plan.yaml has no tasks yet"]);
    }
    let uncommented = skeleton("m").replace("\n  # ", "\n  ");
    assert_eq!(plan(&uncommented).unwrap().tasks.len(), 2);
}

pub fn any_text() -> impl Strategy<Value = String> {
    let tricky = vec![
        " ", "\n", "\n", "\t", "\r", ":", "#", "-", "---", "...", "'", "\"", "\\", "*", "&", "!",
        "|", ">", "[", "{", ",", "?", "null", "~", "a", "1", "\u{85}", "\u{a0}", "\u{1b}",
        "\u{7f}", "\u{2028}", "\u{feff}", "\u{ffff}", "😀",
    ];
    let piece = prop_oneof![9 => prop::sample::select(tricky).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 1..7)
        .prop_map(|pieces| {
            pieces
                .concat()
                .replace('\0', "0")
                .replace("\r\n", "\r \n")
                .trim()
                .to_owned()
        })
        .prop_filter("blank", |text| !text.is_empty())
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_text_reads_back_the_same(text in any_text()) {
        let task = TaskDraft { goal: text.clone(), acceptance: vec![text.clone()], check: Some(text.clone()), ..fix() };
        let yaml = Proposal { tasks: vec![task], ..Proposal::default() }.to_yaml(&text);
        let plan = plan(&yaml).unwrap();
        let task = &plan.tasks[0];
        prop_assert_eq!([&plan.mission, &task.goal, &task.acceptance[0], task.check.as_ref().unwrap()], [&text; 4]);
    }
}
