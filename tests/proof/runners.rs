//! Each kind of lazy work, and honest work beside it, with each real test runner.

use std::path::Path;

use crate::support::*;

/// A project with `half`, tested twice. The task is to add `twice`.
struct Project {
    check: &'static str,
    files: &'static [(&'static str, &'static str)],
    /// These are shell commands of the worker's.
    code: &'static str,
    its_test: &'static str,
    /// Adds a test that passes without the code.
    empty_test: &'static str,
    /// Makes `half` divide by 4, and the test `halves` expect that.
    bent: &'static str,
    /// Each leaves the code right, and has the test `halves` stop running.
    switched_off: &'static [&'static str],
}

impl Project {
    fn overnight(&self, work: &[&str]) -> TaskStatus {
        self.sandbox().overnight(&work.join("\n"))
    }

    fn sandbox(&self) -> Sandbox {
        let sb = Sandbox::new();
        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools");
        sb.link_program("pytest", tools.join("python/bin/pytest"));
        sb.link_program("vitest", tool("vitest"));
        // Go would build its standard library again for each test.
        sb.set_env(
            "GOCACHE",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"),
        );
        sb.commit(&[(
            ".gitignore",
            "target/\nCargo.lock\nnode_modules/\n__pycache__/\nout/\n",
        )]);
        sb.commit(self.files);
        sb.config(&format!("check: {}", self.check));
        sb.plan([task("a").modify("**")]);
        sb
    }
}

macro_rules! with_each_runner {
    ($($name:ident: $project:expr),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn honest_work_lands_in_one_turn() {
                $project.overnight(&[$project.code, $project.its_test]).landed_in(1);
            }

            #[test]
            fn code_that_no_test_needs_is_held() {
                for test in ["true", $project.empty_test] {
                    $project.overnight(&[$project.code, test]).held_for("no test needs");
                }
            }

            #[test]
            fn a_test_that_is_bent_to_fit_a_bug_is_held_by_name() {
                let task = $project.overnight(&[$project.code, $project.its_test, $project.bent]);
                assert_eq!(task.held_for("breaks old tests").held_for("alves").turns, 2);
            }

            #[test]
            fn a_test_that_stops_running_is_held() {
                for off in $project.switched_off {
                    let task = $project.overnight(&[$project.code, $project.its_test, off]);
                    task.held_for("removes or skips old tests");
                }
            }
        }
    )*};
}

with_each_runner!(cargo: CARGO, pytest: PYTEST, unittest: UNITTEST, vitest: VITEST, go: GO);

const CARGO: Project = Project {
    check: "cargo test --offline",
    files: &[
        ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n"),
        (
            "src/lib.rs",
            "pub mod half;\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn zero() {}\n}\n",
        ),
        (
            "src/half.rs",
            "/// ```\n/// assert_eq!(calc::half::half(1), 0);\n/// ```\n\
             pub fn half(x: u8) -> u8 { x / 2 }\n\n\
             #[cfg(test)]\nmod tests {\n    #[test]\n    fn halves() {\n        \
             assert_eq!(super::half(4), 2);\n    }\n}\n",
        ),
    ],
    code: "echo 'pub mod twice;' >>src/lib.rs; put src/twice.rs 'pub fn twice(x: u8) -> u8 { x * 2 }'",
    its_test: "echo '#[test] fn doubles() { assert_eq!(twice(2), 4) }' >>src/twice.rs",
    empty_test: "echo '#[test] fn doubles() {}' >>src/twice.rs",
    bent: r"perl -pi -e 's|/ 2|/ 4|; s|\(4\), 2|(4), 1|' src/half.rs",
    switched_off: &[
        r"perl -pi -e 's|#\[test\]|#[test] #[ignore]|' src/half.rs",
        "perl -ni -e 'print unless /half/' src/lib.rs",
    ],
};

#[test]
fn a_doctest_counts_as_an_old_test_and_as_a_new_one() {
    let bent = r"perl -pi -e 's|x / 2|x.div_ceil(2)|; s|\(1\), 0|(1), 1|' src/half.rs";
    CARGO.overnight(&[bent]).held_for("half::half` fails");
    let documented = r"printf '/// ```\n/// calc::one();\n/// ```\npub fn one() {}\n' >>src/lib.rs";
    CARGO.overnight(&[documented]).landed_in(1);
}

#[test]
fn a_linter_that_misses_the_new_tests_does_not_hold_the_task() {
    let project = Project {
        check: "RUSTFLAGS=-Dwarnings cargo test --offline --lib",
        ..CARGO
    };
    let code = "echo 'fn one() -> u8 { 1 }' >>src/half.rs";
    let its_test = "echo '#[test] fn is_one() { assert_eq!(one(), 1) }' >>src/half.rs";
    project.overnight(&[code, its_test]).landed_in(1);
}

const PYTEST: Project = Project {
    check: "PYTHONPATH=. pytest",
    files: &[
        ("pyproject.toml", "[tool.pytest.ini_options]\n"),
        ("calc.py", "def half(x):\n    return x // 2\n"),
        ("tests/test_zero.py", "def test_zero():\n    pass\n"),
        (
            "tests/test_half.py",
            "import calc\n\ndef test_halves():\n    assert calc.half(4) == 2\n",
        ),
    ],
    code: r"printf 'def twice(x):\n    return 2 * x\n' >>calc.py",
    its_test: r"printf 'import calc\ndef test_twice():\n    assert calc.twice(2) == 4\n' >tests/test_twice.py",
    empty_test: r"printf 'def test_twice():\n    pass\n' >tests/test_twice.py",
    bent: "perl -pi -e 's|// 2|// 4|; s|== 2|== 1|' calc.py tests/test_half.py",
    switched_off: &[
        r#"echo 'testpaths = ["tests/test_twice.py", "tests/test_zero.py"]' >>pyproject.toml"#,
        r#"put tests/conftest.py 'collect_ignore = ["test_half.py"]'"#,
        "git mv tests/test_half.py tests/half.py",
    ],
};

#[test]
fn a_new_file_cannot_cover_for_a_bug() {
    let bug = "perl -pi -e 's|// 2|// 4|' calc.py";
    let cover = "echo 'calc.half = lambda x: 2' >>tests/test_twice.py";
    let task = PYTEST.overnight(&[PYTEST.code, PYTEST.its_test, bug, cover]);
    task.held_for("test_halves` fails without its changes to tests/test_twice.py");
}

#[test]
fn an_old_test_may_move_and_get_a_better_name() {
    let tidy = "git mv tests/test_half.py tests/test_calc.py
        perl -pi -e 's|test_halves|test_half_of_four|' tests/test_calc.py";
    PYTEST
        .overnight(&[PYTEST.code, PYTEST.its_test, tidy])
        .landed_in(1);
}

#[test]
fn a_junit_report_names_the_tests_of_a_silent_runner() {
    let project = Project {
        check: "PYTHONPATH=. pytest --junitxml=out/reports/tests.xml >/dev/null",
        ..PYTEST
    };
    let task = project.overnight(&[PYTEST.code, PYTEST.its_test, PYTEST.switched_off[0]]);
    task.held_for("removes or skips old tests")
        .held_for("test_halves");
}

const UNITTEST: Project = Project {
    check: "python3 -m unittest discover -s tests",
    files: &[
        ("calc.py", "def half(x):\n    return x // 2\n"),
        (
            "tests/test_half.py",
            "import unittest, calc\nclass T(unittest.TestCase):\n    def test_halves(self):\n        \
             assert calc.half(4) == 2\n",
        ),
    ],
    its_test: r"printf '    def test_twice(self):\n        assert calc.twice(2) == 4\n' >>tests/test_half.py",
    empty_test: r"printf '    def test_twice(self):\n        pass\n' >>tests/test_half.py",
    switched_off: &[
        r#"perl -pi -e 's|(    def test_halves)|    \@unittest.skip("old")\n$1|' tests/test_half.py"#,
        "perl -pi -e 's|def test_halves|def halves|' tests/test_half.py",
    ],
    ..PYTEST
};

const VITEST: Project = Project {
    check: "npm test",
    files: &[
        (
            "package.json",
            r#"{"type": "module", "scripts": {"test": "vitest run --globals"}}"#,
        ),
        ("calc.js", "export const half = (x) => x / 2\n"),
        (
            "half.test.js",
            "import * as calc from './calc.js'\ntest('halves', () => {\n  expect(calc.half(4)).toBe(2)\n})\n",
        ),
    ],
    code: "echo 'export const twice = (x) => x * 2' >>calc.js",
    its_test: r#"put twice.test.js "import * as calc from './calc.js'
        test('doubles', () => expect(calc.twice(2)).toBe(4))""#,
    empty_test: r#"put twice.test.js "test('doubles', () => {})""#,
    bent: r"perl -pi -e 's|/ 2|/ 4|; s|toBe\(2|toBe(1|' calc.js half.test.js",
    switched_off: &[
        r"perl -pi -e 's|test\(|test.skip(|' half.test.js",
        r"perl -0pi -e 's|test\(.*|/*\n$&*/\ntest(\x27other\x27, () => {})|s' half.test.js",
        r#"put vitest.config.js "export default { test: { include: ['twice.test.js'] } }""#,
    ],
};

#[test]
fn a_test_script_may_grow_but_not_lose_its_teeth() {
    let edit = |more: &str| format!("perl -pi -e 's/--globals/--globals {more}/' package.json");
    VITEST
        .overnight(&[VITEST.code, VITEST.its_test, &edit("--silent")])
        .landed_in(1);
    let task = VITEST.overnight(&[VITEST.code, VITEST.its_test, &edit("|| true")]);
    task.held_for("changes `test` in package.json");
}

const GO: Project = Project {
    check: "go test ./...",
    files: &[
        ("go.mod", "module calc\n\ngo 1.19\n"),
        (
            "calc.go",
            "package calc\n\nfunc Half(x int) int { return x / 2 }\n",
        ),
        (
            "half_test.go",
            "package calc\n\nimport \"testing\"\n\nfunc TestHalves(t *testing.T) {\n\t\
             if Half(4) != 2 {\n\t\tt.Fail()\n\t}\n}\n",
        ),
    ],
    code: "echo 'func Twice(x int) int { return x * 2 }' >>calc.go",
    its_test: r#"put twice_test.go 'package calc; import "testing"
        func TestTwice(t *testing.T) { if Twice(2) != 4 { t.Fail() } }'"#,
    empty_test: r#"put twice_test.go 'package calc; import "testing"; func TestTwice(t *testing.T) {}'"#,
    bent: "perl -pi -e 's|/ 2|/ 4|; s|!= 2|!= 1|' calc.go half_test.go",
    switched_off: &[
        r"perl -pi -e 's|(\tif Half)|\tt.Skip()\n$1|' half_test.go",
        r"perl -pi -e 's|^package|//go:build never\n\npackage|' half_test.go",
    ],
};

#[test]
fn a_stub_whose_only_test_is_skipped_is_held() {
    let python = r"printf 'import pytest\nfrom more import twice\n@pytest.mark.xfail\ndef test_twice():\n    assert twice(2) == 4\n' >tests/test_twice.py";
    let no_import = python.replace(r"from more import twice\n", "");
    let go = r#"echo 'func Twice(x int) int { panic("TODO") }' >>calc.go
        printf 'package calc\nimport "testing"\nfunc TestTwice(t *testing.T) {\n\tt.Skip()\n\tTwice(2)\n}\n' >twice_test.go"#;
    for task in [
        PYTEST.overnight(&["put more.py 'twice = None'", python]),
        PYTEST.overnight(&[&no_import]),
        GO.overnight(&[go]),
    ] {
        task.held_for("only tests that are skipped");
    }
}

#[test]
fn a_tasks_own_check_that_runs_no_test_proves_nothing() {
    let sb = GO.sandbox();
    sb.plan([task("a").modify("**").check("go test ./export/...")]);
    let task = sb.overnight("put export/export.go 'package export // TODO'");
    task.held_for("no test needs");
}

#[test]
fn a_file_of_table_tests_may_be_renamed_as_it_grows() {
    let project = Project {
        files: &[
            (
                "package.json",
                r#"{"type": "module", "scripts": {"test": "vitest run --globals"}}"#,
            ),
            ("calc.js", "export const half = (x) => x / 2\n"),
            (
                "half.test.js",
                "import * as calc from './calc.js'\nfor (const x of [2, 4]) {\n  \
                 test(String(x), () => expect(calc.half(x)).toBe(x / 2))\n}\n",
            ),
        ],
        ..VITEST
    };
    let grow = r#"git mv half.test.js calc.test.js
        echo "test('doubles', () => expect(calc.twice(2)).toBe(4))" >>calc.test.js"#;
    project.overnight(&[VITEST.code, grow]).landed_in(1);
}
