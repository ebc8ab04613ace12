use std::fmt::Write;

use swarm::plan::{Plan, Slug, Source};

use crate::{assert_refused, config, pattern, plan, plan_with, refusal};

const EXAMPLE: &str = include_str!("../../examples/plan.yaml");

/// A plan of one task, whose further keys start on line 6.
fn one_task(more: &str) -> String {
    format!(
        "mission: m\ntasks:\n  - slug: a\n    goal: g\n    scope: {{ create: a/ }}\n    {more}\n"
    )
}

/// A task for each `slug, more keys`, one a line from line 3.
fn tasks(tasks: &[&str]) -> String {
    let lines = tasks
        .iter()
        .map(|task| format!("- {{ goal: g, slug: {task} }}\n"));
    format!("mission: m\ntasks:\n{}", lines.collect::<String>())
}

fn slugs<'a>(slugs: impl IntoIterator<Item = &'a Slug>) -> Vec<&'a str> {
    slugs.into_iter().map(Slug::as_str).collect()
}

#[test]
fn the_example_is_read_and_survives_freezing() {
    let plan = plan(EXAMPLE).unwrap();
    assert_eq!(
        slugs(plan.tasks.iter().map(|task| &task.slug)),
        ["auth", "theme", "admin"]
    );
    let auth = plan.find("auth").unwrap();
    assert!(auth.scope.allows("src/auth/login.rs") && !auth.scope.allows("src/db.rs"));
    assert!(auth.scope.forbids("migrations/1.sql"));
    assert_eq!(auth.check.as_deref(), Some("cargo test --test auth"));
    assert_refused(plan.find("atuh"), &["Did you mean `auth`?"]);
    let frozen = serde_json::to_string(&plan).unwrap();
    assert_eq!(serde_json::from_str::<Plan>(&frozen).unwrap(), plan);
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let text = one_task("check: |\n      one\n      two");
    for text in [EXAMPLE, &text] {
        let expected = plan(text).unwrap();
        for variant in [
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            text.replace('\n', "  \n").replace("one  ", "one"),
            format!("---\n{text}---\n"),
            text.replace("mission:", "Mission:"),
            text.trim_end().to_owned(),
        ] {
            assert_eq!(plan(&variant).unwrap(), expected, "{variant:?}");
        }
    }
}

#[test]
fn values_mean_what_they_plainly_say() {
    let text = "\
mission: 2048
base:
x-common: &common
  check: true
  goal: unused
tasks:
  - <<: *common
    slug: 007
    goal: 1.10  # a comment
    scope:
      create: ./src/
      never:
    acceptance:
      - GET /users: gives 200
      - no
      -
  - { slug: b, goal: g, scope: { create: b } }
  - slug: c
    goal: g
    scope: { create: c }
    needs: 007, b
";
    let plan = plan(text).unwrap();
    assert_eq!((plan.mission.as_str(), &plan.base), ("2048", &None));
    let task = plan.find("007").unwrap();
    assert_eq!(task.goal, "1.10");
    assert_eq!(task.check.as_deref(), Some("true"));
    assert_eq!(task.scope.create, [pattern("src")]);
    assert_eq!(task.acceptance, ["GET /users: gives 200", "no"]);
    assert_eq!(slugs(&plan.find("c").unwrap().needs), ["007", "b"]);
}

#[test]
fn needs_come_first_and_include_the_task_that_fixes_the_base() {
    let plan = plan(&tasks(&[
        "c, needs: b, scope: { modify: src }",
        "b, needs: a, scope: { create: b }",
        "a, scope: { modify: src }",
        "d, scope: { create: d }",
        "fix, fixes_base: yes, scope: { modify: . }",
    ]))
    .unwrap();
    assert_eq!(
        slugs(plan.tasks.iter().map(|task| &task.slug)),
        ["fix", "a", "b", "c", "d"]
    );
    let c = plan.find("c").unwrap();
    assert_eq!(slugs(&c.needs), ["b", "fix"]);
    assert_eq!(slugs(&plan.all_needs(&c.slug)), ["a", "b", "fix"]);
}

#[test]
fn an_overlap_names_both_tasks_both_patterns_and_a_path() {
    let text = tasks(&[
        "auth, scope: { create: src/auth/ }",
        "lint, scope: { modify: '**/*.rs' }",
    ]);
    insta::assert_snapshot!(refusal(plan(&text)));
}

#[test]
fn shared_and_never_take_paths_out_of_an_overlap() {
    let lock = tasks(&[
        "a, scope: { modify: Cargo.lock }",
        "b, scope: { modify: Cargo.lock }",
    ]);
    assert_refused(plan(&lock), &["list `Cargo.lock` under `shared:`"]);
    plan_with(&config("shared: '*.lock'").unwrap(), &lock).unwrap();

    let rest = |never| {
        tasks(&[
            "a, scope: { create: src/a/ }",
            &format!("b, scope: {{ modify: src, never: {never} }}"),
        ])
    };
    plan(&rest("src/a")).unwrap();
    plan(&rest("['src/a/*', 'src/a/*/**']")).unwrap();
    assert_refused(plan(&rest("'src/a/*'")), &["both match `src/a/x/x`"]);
    let same = ["a", "b"].map(|it| format!("{{ slug: {it}, goal: g, scope: {{ create: x.rs }} }}"));
    let same = format!("mission: m\ntasks: [{}]", same.join(", "));
    assert_refused(plan(&same), &["overlap: both may write `x.rs`\n"]);
}

#[test]
fn all_mistakes_are_shown_at_once() {
    let text = "\
mission: m
tasks:
  - slug: auth
    gaol: g
    scope: { create: ../auth }
    agent: claud
  - slug: admin
    goal: g
    scope: { create: admin/ }
    needs: [atuh]
";
    insta::assert_snapshot!(refusal(plan(text)));
}

#[test]
fn a_mistake_in_a_task_points_at_its_line_and_says_the_fix() {
    for (more, fix) in [
        ("acceptance: **/*.rs", "Put it in quotes: \"**/*.rs\""),
        ("acceptance: [a, *.rs]", "Put it in quotes: \"*.rs\""),
        ("acceptance: [app/[id]/page.tsx]", "in quotes"),
        ("acceptance: Closes #12 for good", "drops the rest"),
        ("check: echo a: b", "in quotes"),
        ("check: ! grep TODO", "in quotes"),
        ("check: [ -f a ]", "in quotes"),
        ("check: \"grep \\d\"", "single quotes"),
        ("check: npm\u{a0}test", "no-break space"),
        ("depends_on: b", "Did you mean `needs`?"),
        ("modify: b", "belongs under a task's `scope`"),
        ("goal: again", "given twice"),
        ("fixes_base: maybe", "true or false"),
        ("needs: a", "`a` needs `a`"),
    ] {
        for text in [
            one_task(more),
            format!("\u{feff}{}", one_task(more).replace('\n', "\r\n")),
        ] {
            assert_refused(plan(&text), &["plan.yaml:6:", fix]);
        }
    }
    assert_refused(
        plan("mission: m\ntasks:\n\t- slug: a\n"),
        &["plan.yaml:3:", "Indent with spaces"],
    );
}

#[test]
fn slips_from_pasting_are_named() {
    assert_refused(config("shared:\n  - a\n\t- b\n"), &["Indent with spaces"]);
    assert_refused(
        plan(&format!("```yaml\n{EXAMPLE}```\n")),
        &["Markdown fence"],
    );
    assert_refused(
        plan(&EXAMPLE.replace("mission: ", "mission:\u{a0}")),
        &["no-break space"],
    );
    assert_refused(
        config("shared:\n\t- a\n\t- path: b\n"),
        &["Indent with spaces"],
    );
}

#[test]
fn tasks_must_fit_together() {
    let cases: &[(&[&str], &str)] = &[
        (
            &["a, scope: { create: a }", "A, scope: { create: b }"],
            "differ only in case",
        ),
        (
            &["a-b, scope: { create: a }", "a_b, scope: { create: b }"],
            "`a-b` and `a_b`",
        ),
        (
            &[
                "a, needs: b, scope: { create: a }",
                "b, needs: a, scope: { create: b }",
            ],
            "`a` needs `b` needs `a`",
        ),
        (
            &[
                "a, fixes_base: true, scope: { create: a }",
                "b, fixes_base: true, scope: { create: b }",
            ],
            "only one",
        ),
        (&["My task, scope: { create: a }"], "`my-task`"),
        (&["a, scope: { read: a }"], "may write nothing"),
        (&["a, scope: [a]"], "under `create` and `modify`"),
        (
            &["a, scope: { modify: src/app.rs, never: src }"],
            "`never` forbids it",
        ),
        (&["a"], "needs `scope`"),
        (&[], "has no tasks yet"),
    ];
    for (lines, why) in cases {
        assert_refused(plan(&tasks(lines)), &[why]);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for n in 1..12 {
        writeln!(bomb, "a{n}: &a{n} [{}]", format!("*a{}, ", n - 1).repeat(9)).unwrap();
    }
    assert_refused(plan(&bomb), &["too many values"]);
    assert_refused(plan(&"[".repeat(100_000)), &["nested more than 16"]);
    assert_refused(plan(&"- ".repeat(100_000)), &["nested more than 16"]);
    assert_refused(plan(&tasks(&["a"; 1001])), &["limit of 1000"]);

    let names = format!("needs: {}", "a ".repeat(1001));
    assert_refused(plan(&one_task(&names)), &["limit of 1000"]);
    let read = format!("'{}{}', ", "{a,b}".repeat(5), "c".repeat(900)).repeat(100);
    let reader = format!("a, scope: {{ create: a, read: [{read}] }}");
    assert_refused(plan(&tasks(&[&reader])), &["written out", "2.0 MiB"]);
    let create = "'{a,b}{a,b}{a,b}{a,b}{a,b}', ".repeat(313);
    let writer = format!("a, scope: {{ create: [{create}] }}");
    assert_refused(plan(&tasks(&[&writer, &writer])), &["10000 patterns"]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.yaml");
    assert_eq!(Source::read(&path, "plan.yaml").unwrap(), None);
    std::fs::File::create(&path)
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let error = Source::read(&path, "plan.yaml").unwrap_err();
    assert_eq!(
        error.to_string(),
        "plan.yaml is larger than the limit of 2.0 MiB"
    );
}

#[test]
fn a_chain_of_the_most_tasks_allowed_is_ordered() {
    let lines: Vec<_> = (0..1000)
        .map(|n| format!("t{n}, needs: t{}, scope: {{ create: a }}", n + 1))
        .collect();
    let text =
        tasks(&lines.iter().map(String::as_str).collect::<Vec<_>>()).replace("needs: t1000,", "");
    assert_eq!(plan(&text).unwrap().tasks[0].slug.as_str(), "t999");
}

#[test]
fn one_overlap_is_found_among_two_thousand_patterns() {
    let mut text = "mission: m\ntasks:\n".to_owned();
    for n in 0..200 {
        writeln!(
            text,
            "- {{ slug: t{n}, goal: g, scope: {{ create: ['**/*.a{n}', '**/*.b{n}', '**/t{n}/*.rs', \
             'src/**/t{n}_*.ts', 'src/**/*_t{n}.go', 'web/t{n}/**/*.css', 'lib/t{n}.py', \
             '**/t{n}.{{c,h}}', 'db/*_t{n}_x.sql', 'docs/**/t{n}/**'] }} }}"
        )
        .unwrap();
    }
    let config = config("shared: docs/").unwrap();
    assert_eq!(plan_with(&config, &text).unwrap().tasks.len(), 200);
    let text = text.replace("lib/t199.py", "lib/t7/mod.rs");
    assert_refused(plan_with(&config, &text), &["`t7` and `t199` overlap"]);
}

#[test]
fn every_pair_of_many_tasks_may_overlap_in_what_is_shared() {
    let mut text = "mission: m\ntasks:\n".to_owned();
    for n in 0..200 {
        writeln!(
            text,
            "- {{ slug: t{n}, goal: g, scope: {{ never: '**/old{n}*', \
             create: [src/t{n}/, Cargo.lock, 'docs/**/*t{n}*.md', 'notes/**/t{n}/**'] }} }}"
        )
        .unwrap();
    }
    let config = config("shared: ['*.lock', 'docs/**/*.md', '**/notes/**']").unwrap();
    assert_eq!(plan_with(&config, &text).unwrap().tasks.len(), 200);
    let text = text
        .replace("src/t7/", "docs/a/")
        .replace("src/t199/", "docs/*/b");
    assert_refused(
        plan_with(&config, &text),
        &["`t7` and `t199`", "`docs/a/b`"],
    );
}
