use proptest::prelude::*;
use serde_json::json;
use swarm::plan::{PlanEdit, Proposal, ScopeDraft, SharedDraft, Source, TaskDraft, skeleton};

use crate::draft::{any_text, fix};
use crate::{assert_refused, plan, seeded};

const BLOCK: &str = r#"# c01
mission: m   # c02
x-common: &common
  check: make test # c03
  acceptance: &criteria [old, 'older']
secrets: A, B

tasks: # c04
  # c05
  - slug: a
    Goal: &unused 'Do a'  # c06
    scope:
      create: [a/,   "./a.txt"] # c07
      # c08
      read: src
    acceptance:
      - GET /a: gives 200 # c09
      # c10
      - "Closes #12"
    check: [make, make lint]
    attempts: 2
      # c11

  - <<: *common
    goal: > # c12
      Do b
      # and more
    slug: b
    new-tests: no
    needs:
    scope: {create: b/} # c13
    model: big
  # c14
  - {slug: c, goal: Do c, scope: {create: [c/]}, acceptance: *criteria} # c15
# c16
base: main
"#;

const UNINDENTED: &str = "tasks: &all
- goal: |+
    Do a

  slug: a
  scope:
    create:
    - a/ # c01
    -
-
  slug: b # c02
  goal: Do
    b
  scope: {create: b/}
  check: ~
- check: make # c03
  slug: c
  scope: {create: c/}
  goal: Do c

# c04
mission: m
...
";

const FLOW: &str = "{mission: m, # c01
  tasks: [
    {slug: a, goal: Do a, scope: {create: [a/,]}}, # c02
    {slug: b, # c03
     goal: Do b, acceptance: [
       one, # c04
       two # c05
     ], scope: {create: b/}},
    {slug: c, goal: Do c, scope: {create: c/}}, # c06
  ]}";

fn layouts() -> Vec<String> {
    let task = |slug| json!({ "slug": slug, "goal": "g", "scope": { "create": [format!("{slug}/")] }, "acceptance": ["x", "y"] });
    let json = json!({ "mission": "m", "tasks": [task("a"), task("b"), task("c")] });
    let texts = [
        BLOCK,
        UNINDENTED,
        FLOW,
        &json.to_string(),
        &format!("{json:#}\n"),
    ];
    let variants = |text: &str| {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        [text.into(), text.trim_end().into(), windows]
    };
    texts.into_iter().flat_map(variants).collect()
}

#[track_caller]
fn apply(edit: &PlanEdit, text: &str) -> String {
    let applied = edit.apply(&Source::new("plan.yaml", text));
    applied.unwrap_or_else(|problem| panic!("{problem:?}\n{edit:?}\n{text}"))
}

fn drafts(text: &str) -> Vec<TaskDraft> {
    let plan = plan(text).unwrap_or_else(|problem| panic!("{problem}\n{text}"));
    let mut drafts = Vec::from_iter(plan.tasks.iter().map(TaskDraft::from));
    drafts.sort_by_key(|task| task.slug.clone());
    drafts
}

fn setting(tasks: Vec<TaskDraft>) -> PlanEdit {
    PlanEdit {
        tasks,
        ..PlanEdit::default()
    }
}

#[test]
fn tasks_are_added_and_all_else_stays() {
    let mut texts = layouts();
    texts.retain(|text| !text.contains("{mission"));
    let example = include_str!("../../examples/plan.yaml");
    texts.extend(
        [
            example,
            &skeleton("m"),
            "mission: m\ntasks: []\n",
            r#"{"mission":"m","tasks":[]}"#,
        ]
        .map(String::from),
    );
    for text in texts {
        let extended = apply(&setting(vec![fix()]), &text);
        let mut bytes = extended.bytes();
        let is_kept = |old| bytes.any(|new| new == old);
        assert!(
            text.replace(" []\n", "\n").bytes().all(is_kept),
            "{extended}"
        );
        assert_eq!(plan(&extended).unwrap().tasks[0].goal, fix().goal);
        // Each task now needs the fix, which the file does not have to say.
        assert_eq!(apply(&setting(drafts(&extended)), &extended), extended);
    }
}

#[test]
fn only_what_differs_is_written() {
    let [mut a, mut b, _] = drafts(BLOCK).try_into().unwrap();
    a.goal = "Do all of a".into();
    a.scope.create.push("tests/a.rs".into());
    a.acceptance[1] = "Closes #13".into();
    (b.check, b.model, b.new_tests) = (None, None, None);
    b.needs = vec!["a".into()];
    let d = TaskDraft {
        slug: "d".into(),
        fixes_base: false,
        needs: vec!["b".into()],
        ..fix()
    };
    let edit = PlanEdit {
        tasks: vec![a, b, d],
        remove: vec!["c".into()],
        questions: Some(vec!["Why?".into()]),
        secrets: Some(vec!["A".into(), "B".into()]),
        shared: Some(vec![SharedDraft {
            path: "CHANGELOG.md".into(),
            ..SharedDraft::default()
        }]),
        ..PlanEdit::default()
    };
    insta::assert_snapshot!(apply(&edit, BLOCK));
}

#[test]
fn a_change_that_would_reach_further_is_refused() {
    let text = "mission: m\ntasks:\n- {slug: a, goal: &g g, scope: {create: a}}\n- {slug: b, goal: *g, scope: {create: b}}\n";
    let [a, b] = drafts(text).try_into().unwrap();
    let reworded = |task| {
        setting(vec![TaskDraft {
            goal: "new".into(),
            ..task
        }])
    };
    let removal = PlanEdit {
        remove: vec!["a".into()],
        ..PlanEdit::default()
    };
    for edit in [reworded(a), removal] {
        assert_refused(edit.apply(&Source::new("plan.yaml", text)), &["aliases"]);
    }
    assert_eq!(apply(&reworded(b), text), text.replace("*g", "new"));
    let single = Source::new("plan.yaml", "mission: m\ntasks:\n  slug: a\n");
    assert_refused(
        setting(vec![fix()]).apply(&single),
        &["yourself", "- slug: fix"],
    );
}

#[test]
fn a_stored_edit_keeps_the_agent_and_an_answer_cannot_set_it() {
    let task = TaskDraft {
        agent: Some("codex".into()),
        model: Some("big".into()),
        ..fix()
    };
    let edit = setting(vec![task.clone()]);
    assert_eq!(
        serde_json::from_value::<PlanEdit>(json!(edit)).unwrap(),
        edit
    );
    assert_eq!(TaskDraft::from_answer(json!(task)).unwrap(), fix());
    assert_eq!(
        Proposal::from_answer(json!({ "tasks": [task] }))
            .unwrap()
            .tasks,
        [fix()]
    );
}

/// What becomes of a task: it stays, goes, or takes those values of the draft that the bits choose.
fn any_fate(slug: &'static str) -> impl Strategy<Value = (u8, u8, TaskDraft)> {
    let known = prop::sample::select(vec!["x", "y", "one", "two", "old", "Closes #12"]);
    let criteria =
        prop::collection::vec(prop_oneof![known.prop_map(String::from), any_text()], 0..4);
    let files = move |least| {
        let all = ["/", ".txt", "/[id].ts", "/*.rs"].map(|end| format!("{slug}{end}"));
        prop::sample::subsequence(all.to_vec(), least..3)
    };
    let draft = (
        any_text(),
        criteria,
        prop::option::of(any_text()),
        files(1),
        files(0),
        any::<bool>(),
    );
    let draft = draft.prop_map(
        move |(goal, acceptance, check, modify, create, new_tests)| TaskDraft {
            slug: slug.into(),
            goal,
            scope: ScopeDraft {
                create,
                modify,
                ..ScopeDraft::default()
            },
            acceptance,
            check,
            new_tests: Some(new_tests),
            ..TaskDraft::default()
        },
    );
    (0..4u8, any::<u8>(), draft)
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn any_edit_reads_back_and_loses_no_comment(
        text in prop::sample::select(layouts()),
        fates in ["a", "b", "c"].map(any_fate),
        (_, _, added) in any_fate("d"),
        questions in prop::option::of(prop::collection::vec(any_text(), 0..3)),
    ) {
        let mut edit = PlanEdit { questions, ..PlanEdit::default() };
        let mut expected = Vec::new();
        for (mut task, (fate, bits, new)) in drafts(&text).into_iter().zip(fates) {
            if fate == 0 {
                edit.remove.push(task.slug);
                continue;
            }
            if fate > 1 {
                if bits & 1 > 0 { task.goal = new.goal }
                if bits & 2 > 0 { task.scope = new.scope }
                if bits & 4 > 0 { task.acceptance = new.acceptance }
                if bits & 8 > 0 { task.check = new.check }
                if bits & 16 > 0 { task.new_tests = new.new_tests }
                if bits & 32 > 0 { task.needs = vec!["d".into()] }
                edit.tasks.push(task.clone());
            }
            expected.push(task);
        }
        edit.tasks.push(added.clone());
        expected.push(added);
        let edited = apply(&edit, &text);
        prop_assert_eq!(drafts(&edited), expected, "{}", edited);
        prop_assert_eq!(plan(&edited).unwrap().questions, edit.questions.clone().unwrap_or_default());
        prop_assert_eq!(&apply(&edit, &edited), &edited);
        for mark in (1..20).map(|number| format!("# c{number:02}")).chain(["x-common: &common".into()]) {
            prop_assert_eq!(edited.matches(&mark).count(), text.matches(&mark).count(), "{}", edited);
        }
        let traits = |text: &str| (
            text.starts_with('\u{feff}'),
            text.contains("\r\n"),
            text.contains("\r\n") && text.replace("\r\n", "").contains('\n'),
            serde_json::from_str::<serde_json::Value>(text).is_ok(),
        );
        prop_assert_eq!(traits(&edited), traits(&text), "{}", edited);
    }
}
