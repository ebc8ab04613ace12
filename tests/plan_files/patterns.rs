use proptest::prelude::*;
use swarm::plan::{Config, Pattern};

use crate::{assert_refused, config, pattern, plan_with, seeded, tree};

#[test]
fn patterns_mean_what_they_say() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("src", &["src/a", "src/a/b.rs"], &["src", "srcs/a"]),
        ("./src/", &["src/a/b.rs"], &["a/src/b"]),
        ("src//a.rs", &["src/a.rs"], &["src/a.rs/b"]),
        ("lib.d", &["lib.d/a"], &["lib.d"]),
        ("LICENSE", &["LICENSE"], &["LICENSE/a"]),
        ("Makefile", &["Makefile", "Makefile/a"], &["Makefile.am"]),
        (".github", &[".github/ci.yml"], &[".githubx"]),
        ("*.md", &["a.md", ".b.md"], &["docs/a.md"]),
        ("**/*.md", &["a.md", "docs/a/b.md", "a\nb/c.md"], &["a.mdx"]),
        ("src/**.rs", &["src/a.rs", "src/a/b.rs"], &["a.rs"]),
        ("pkg/*/", &["pkg/a/b/c"], &["pkg/a"]),
        (".", &["a", "a/b"], &[]),
        (
            "app/[id]/page.tsx",
            &["app/[id]/page.tsx"],
            &["app/i/page.tsx"],
        ),
        ("app/[id]/*.tsx", &["app/[id]/a.tsx"], &["app/i/a.tsx"]),
        ("src/*.{ts, tsx}", &["src/a.ts", "src/a.tsx"], &["src/a.t"]),
        ("src/{a.rs, b.rs}", &["src/b.rs"], &["src/c.rs"]),
        ("src/{a,b/{c,d}}", &["src/a/x", "src/b/d/x"], &["src/b/x"]),
        ("{{name}}/*", &["{{name}}/a"], &["name/a"]),
        ("what?.md", &["what?.md"], &["whats.md"]),
        (
            "docs/User guide/é*.md",
            &["docs/User guide/été.md"],
            &["docs/User"],
        ),
    ];
    for (text, matched, unmatched) in cases {
        let frozen = serde_json::to_string(&pattern(text)).unwrap();
        let pattern: Pattern = serde_json::from_str(&frozen).unwrap();
        for path in *matched {
            assert!(pattern.matches(path), "{text} misses {path}");
        }
        for path in *unmatched {
            assert!(!pattern.matches(path), "{text} matches {path}");
        }
    }
}

#[test]
fn only_a_spelt_out_file_is_named() {
    assert!(pattern("./src/app.rs").names("src/app.rs"));
    assert!(!pattern("src").names("src/app.rs"));
    assert!(!pattern("src/*.rs").names("src/app.rs"));
    assert_eq!(pattern("src/").literal(), Some("src"));
    assert_eq!(pattern("src/**").literal(), None);
    let odd = Pattern::file("a*{b,c}\\");
    assert!(odd.matches("a*{b,c}\\") && !odd.matches("axb"));
    assert_eq!(odd.overlap(&pattern("a*")).as_deref(), Some("a*{b,c}\\"));
}

#[test]
fn slips_are_refused() {
    for (text, why) in [
        ("../a", "outside the repository"),
        ("{a,..}/b", "outside the repository"),
        ("~/a", "outside the repository"),
        ("/etc/passwd", "absolute"),
        (".git/config", "git's own"),
        ("src\\a.rs", "backslash"),
        ("!src/a.rs", "never"),
        ("a.rs, b.rs", "several"),
        ("a.rs,b.rs", "several"),
        ("*.{ts,js}, docs", "several"),
        ("C:/app/src", "absolute"),
        ("src/ tests/", "several"),
        ("src/a.rs (new)", "remark"),
        ("src/a**b", "inside a name"),
        (&"{a,b}".repeat(100), "32 alternatives"),
        (&"*a".repeat(100), "12 wildcards"),
        (&"a".repeat(2000), "1024 bytes"),
    ] {
        assert_refused(Pattern::parse(text, &tree), &[why]);
    }
}

#[test]
fn an_overlap_comes_with_a_readable_path() {
    for (a, b, path) in [
        ("src/auth/**", "**/*.rs", Some("src/auth/x.rs")),
        ("src/*_test.go", "src/auth*", Some("src/auth_test.go")),
        ("src", "src/a.rs", Some("src/a.rs")),
        ("Makefile", "Make*", Some("Makefile")),
        ("src/*", "src/a/**", None),
        ("**/*.rs", "**/*.ts", None),
        ("a/.?", "a/?.", None),
    ] {
        assert_eq!(
            pattern(a).overlap(&pattern(b)).as_deref(),
            path,
            "{a} and {b}"
        );
    }
}

fn any_pattern() -> impl Strategy<Value = String> {
    let names = vec![
        "a", "b", "ab", "a.b", "*", "*", "**", "**", "a*", "*b", "*.b", "?", "a*b", "*a*", "{a,b}",
        "é", "?*",
    ];
    let names = prop::collection::vec(prop::sample::select(names), 1..4);
    (names, prop::bool::weighted(0.1))
        .prop_map(|(names, slash)| names.join("/") + if slash { "/" } else { "" })
}

fn short_paths() -> Vec<String> {
    let names = ["a", "b", "ab", "a.b", "ba", "é", "z"];
    let mut paths: Vec<String> = names.map(String::from).to_vec();
    for parent in 0..names.len() * (names.len() + 1) {
        paths.extend(names.map(|name| format!("{}/{name}", paths[parent])));
    }
    paths
}

fn is_legal(path: &str) -> bool {
    path.split('/')
        .all(|name| !["", ".", "..", ".git"].contains(&name))
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn overlap_agrees_with_the_matcher(a in any_pattern(), b in any_pattern()) {
        let (a, b) = (pattern(&a), pattern(&b));
        let both = |path: &str| a.matches(path) && b.matches(path);
        prop_assert_eq!(a.overlap(&b).is_some(), b.overlap(&a).is_some());
        match a.overlap(&b) {
            Some(path) => prop_assert!(is_legal(&path) && both(&path), "{path}"),
            None => prop_assert_eq!(short_paths().into_iter().find(|path| both(path)), None),
        }
    }

    #[test]
    fn a_plan_is_refused_exactly_when_two_scopes_allow_one_path(
        a in any_pattern(), b in any_pattern(), never in any_pattern(), shared in any_pattern(),
    ) {
        let config: Config = config(&format!("shared: '{shared}'")).unwrap();
        let result = plan_with(&config, &format!(
            "mission: m\ntasks:\n- {{slug: a, goal: g, scope: {{create: '{a}', never: '{never}'}}}}\n\
             - {{slug: b, goal: g, scope: {{create: '{b}'}}}}"
        ));
        let (a, b, never) = (pattern(&a), pattern(&b), pattern(&never));
        let clashes = |path: &str| a.matches(path) && b.matches(path) && !never.matches(path) && !config.is_shared(path);
        match result {
            Ok(_) => prop_assert_eq!(short_paths().into_iter().find(|path| clashes(path)), None),
            Err(problem) => match problem.message.split_once(" overlap: ") {
                Some((_, rest)) => {
                    let path = rest.lines().next().unwrap().rsplit('`').nth(1).unwrap();
                    prop_assert!(is_legal(path) && clashes(path), "{path}");
                }
                None => {
                    prop_assert!(problem.message.contains("`never` forbids it"), "{problem}");
                    let is_left = |path: &String| a.matches(path) && !never.matches(path);
                    prop_assert!(a.literal().is_some() || !short_paths().iter().any(is_left));
                }
            },
        }
    }
}
