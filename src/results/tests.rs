use super::*;

fn read(output: &str) -> Results {
    let mut reader = Reader::default();
    for line in output.split('\n') {
        reader.line(line);
    }
    reader.finish()
}

/// Checks the counts and each `name = key`, bare and behind each kind of prefix.
#[track_caller]
fn check(
    output: &str,
    runner: Runner,
    counts: [usize; 3],
    passing: &[&str],
    failing: &[&str],
) -> Tally {
    let mut results = read(output);
    for prefix in ["packages/db test: ", "@app/db:test: "] {
        let lines = output.lines().map(|line| format!("{prefix}{line}\r\n"));
        assert_eq!(read(&lines.collect::<String>()), results);
    }
    assert_eq!(results.keys().collect::<Vec<_>>(), [&runner]);
    let tally = results.remove(&runner).unwrap();
    let show = |test: &Test| format!("{} = {}", test.name, test.key);
    assert_eq!([tally.passed, tally.failed, tally.skipped], counts);
    assert_eq!(tally.passing.iter().map(show).collect::<Vec<_>>(), passing);
    assert_eq!(tally.failing.iter().map(show).collect::<Vec<_>>(), failing);
    tally
}

#[test]
fn libtest_sums_its_binaries() {
    let output = "running 3 tests
test t::bad ... FAILED
test t::boom - should panic ... hi
ok
test t::ign ... ignored, slow
test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.05s
running 2 tests
test src/lib.rs - f (line 4) - compile ... ok
test src/lib.rs - (line 1) ... ok
test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.05s";
    let passing = [
        "t::boom = boom",
        "src/lib.rs - f = f",
        "src/lib.rs = src/lib.rs",
    ];
    assert!(
        check(
            output,
            Runner::Libtest,
            [3, 1, 1],
            &passing,
            &["t::bad = bad"]
        )
        .names_all()
    );
}

#[test]
fn nextest_counts_a_failure_once() {
    let output = "    Starting 2 tests across 2 binaries (1 test skipped)
        FAIL [   0.061s] (1/2) r t::bad
    running 1 test
    test t::bad ... FAILED
        PASS [   0.005s] (2/2) r::i noisy
     Summary [   0.069s] 2 tests run: 1 passed, 1 failed, 1 skipped
        FAIL [   0.061s] (1/2) r t::bad";
    check(
        output,
        Runner::Libtest,
        [1, 1, 1],
        &["r::i noisy = noisy"],
        &["r t::bad = bad"],
    );
}

#[test]
fn pytest_names_a_test_once() {
    let output = "===== test session starts =====
t.py::test_xf XFAIL          [ 33%]
t.py::C::test_p[a - b] FAILED [ 66%]
t.py::C::test_p[c::d] PASSED [100%]
===== short test summary info =====
PASSED t.py::C::test_p[c::d]
FAILED t.py::C::test_p[a - b] - AssertionError: assert 'a - b' != 'a...
ERROR b.py
===== 1 failed, 1 passed, 7 deselected, 1 xfailed, 1 error in 0.01s =====";
    let failing = ["b.py = b.py", "t.py::C::test_p[a - b] = test_p"];
    check(
        output,
        Runner::Pytest,
        [1, 2, 1],
        &["t.py::C::test_p[c::d] = test_p"],
        &failing,
    );
}

#[test]
fn pytest_dots_name_only_files() {
    let output = "=== test session starts ===
a.py .s [ 66%]
b.py s [100%]
=== 1 passed, 2 skipped in 0.01s ===";
    let tally = check(output, Runner::Pytest, [1, 0, 2], &[], &[]);
    assert!(!tally.names_all());
    assert_eq!(Vec::from_iter(tally.files), ["a.py"]);
}

#[test]
fn unittest_subtests_do_not_hide_a_pass() {
    let output = "test_doc (u.T.test_doc)
Says a thing. ... ok
test_xf (u.T.test_xf) ... expected failure
FAIL: test_sub (u.T.test_sub) (i=1)
FAIL: test_sub (u.T.test_sub) (i=2)
Ran 3 tests in 0.001s

FAILED (failures=2, expected failures=1)";
    check(
        output,
        Runner::Unittest,
        [1, 2, 1],
        &["u.T.test_doc = test_doc"],
        &["u.T.test_sub = test_sub"],
    );
}

#[test]
fn node_suites_are_not_tests_in_either_reporter() {
    let tap = "TAP version 13
# Subtest: outer
    # Subtest: good
    ok 1 - good
    # Subtest: bad
    not ok 2 - bad
    1..2
not ok 1 - outer
  ---
  type: 'suite'
  ...
1..1
# pass 1
# fail 1
# duration_ms 637.9";
    let spec = "▶ outer
  ✔ good (1.7ms)
  ✖ bad (0.2ms)
✖ outer (404.5ms)
ℹ suites 1
ℹ pass 1
ℹ fail 1
ℹ duration_ms 555.1
test at n/a.test.js:1:153
✖ bad (0.2ms)";
    for output in [tap, spec] {
        check(
            output,
            Runner::Node,
            [1, 1, 0],
            &["outer > good = good"],
            &["outer > bad = bad"],
        );
    }
}

#[test]
fn tap_comments_are_titles_only_for_tape() {
    let tape = "TAP version 13\n# adds\nok 1 should be truthy\n# SKIP sk\n1..1\n# pass  1";
    check(
        tape,
        Runner::Tap,
        [1, 0, 1],
        &["adds > should be truthy = adds"],
        &[],
    );
    let bats = "1..3\nnot ok 1 bad\n# (in test file a.bats, line 2)\nok 2 good\nok 3 sk # skip why";
    check(
        bats,
        Runner::Tap,
        [1, 1, 1],
        &["good = good"],
        &["bad = bad"],
    );
    check("ok 1 - name", Runner::Tap, [1, 0, 0], &["name = name"], &[]);
}

#[test]
fn an_empty_tap_plan_is_a_run_of_no_tests() {
    for output in ["1..0", "TAP version 13\n1..0 # SKIP no database"] {
        check(output, Runner::Tap, [0, 0, 0], &[], &[]);
    }
    assert_eq!(read("1..0.5 is the range"), Results::new());
}

#[test]
fn jest_names_a_suite_that_fails_to_load() {
    let output = "FAIL a.test.js
  outer
    ✓ good (1 ms)
    ✕ bad (1 ms)
  ● outer › bad
FAIL c.test.js
  ● Test suite failed to run
Tests:       1 failed, 1 todo, 1 passed, 3 total";
    let failing = ["a.test.js > outer > bad = bad", "c.test.js = c.test.js"];
    check(
        output,
        Runner::Jest,
        [1, 2, 1],
        &["a.test.js > outer > good = good"],
        &failing,
    );
}

#[test]
fn vitest_names_only_some_passes() {
    let output = " ❯ a.test.js (3 tests | 1 failed | 1 skipped) 410ms
   ✓ outer > slow  401ms
   × outer > bad 5ms
 ✓ b.test.js (1 test) 1ms
 FAIL  c.test.js [ c.test.js ]
 FAIL  a.test.js > outer > bad
 Test Files  2 failed | 1 passed (3)
      Tests  1 failed | 2 passed | 1 skipped (4)";
    let failing = ["a.test.js > outer > bad = bad", "c.test.js = c.test.js"];
    let tally = check(
        output,
        Runner::Vitest,
        [2, 2, 1],
        &["a.test.js > outer > slow = slow"],
        &failing,
    );
    assert!(!tally.names_all());
    assert_eq!(Vec::from_iter(tally.files), ["a.test.js", "b.test.js"]);
}

#[test]
fn mocha_names_failures_from_its_tree() {
    let output = "  outer
    ✔ slow (400ms)
    - skipped
    1) bad
  1 passing (408ms)
  1 pending
  1 failing
  1) outer
       bad:";
    check(
        output,
        Runner::Mocha,
        [1, 1, 1],
        &["outer > slow = slow"],
        &["outer > bad = bad"],
    );
}

#[test]
fn go_names_tests_by_package() {
    let output = "=== RUN   TestX
--- FAIL: TestX (0.00s)
    --- PASS: TestX/one (0.00s)
FAIL\tx/a\t0.002s
FAIL\tx/c [build failed]";
    let json = r#"{"Time":"","Action":"pass","Package":"x/a","Test":"TestX/one"}
{"Time":"","Action":"fail","Package":"x/a","Test":"TestX"}
{"Time":"","Action":"fail","Package":"x/a"}
{"Time":"","Action":"fail","Package":"x/c"}"#;
    let failing = ["x/a TestX = TestX", "x/c = x/c"];
    for output in [output, json] {
        assert!(
            check(
                output,
                Runner::Go,
                [1, 2, 0],
                &["x/a TestX/one = TestX"],
                &failing
            )
            .names_all()
        );
    }
    assert!(!check("ok  \tx/b\t(cached)", Runner::Go, [1, 0, 0], &[], &[]).names_all());
    assert!(!read("--- FAIL: TestD (0.00s)\nFAIL\tx/d\t0.004s")[&Runner::Go].names_all());
}

#[test]
fn junit_reads_the_same_from_a_file_and_from_output() {
    let xml = r#"<?xml version="1.0"?><testsuites><testsuite>
<testcase classname="a" name="p[1&amp;2]"/><testcase name="s"><skipped/></testcase>
<testcase name="bad"><failure>no</failure></testcase></testsuite></testsuites>"#;
    let tally = check(
        xml,
        Runner::Junit,
        [1, 1, 1],
        &["a > p[1&2] = p"],
        &["bad = bad"],
    );
    let mut reader = Reader::default();
    for text in [
        xml,
        "<html><testcase/></html>",
        "<testsuite><testcase/>",
        "text",
    ] {
        reader.junit(text);
    }
    assert_eq!(reader.finish(), [(Runner::Junit, tally)].into());
}

/// A runner, its output, its counts, and each `name = key` that passes and that fails.
type Sample = (
    Runner,
    &'static str,
    [usize; 3],
    &'static [&'static str],
    &'static [&'static str],
);

#[rustfmt::skip]
const SAMPLES: &[Sample] = &[
    (Runner::Rspec, "3 examples, 1 failure, 1 pending\nrspec ./spec/a_spec.rb:3 # is bad", [1, 1, 1], &[], &["is bad = is bad"]),
    (Runner::Rspec, "0 examples, 0 failures, 1 error occurred outside of examples", [0, 1, 0], &[], &[]),
    (Runner::Minitest, "  1) Failure:\nT#test_b [t.rb:4]:\n  2) Error:\nT#test_d:\n  3) Skipped:\nT#test_c [t.rb:5]:
4 runs, 2 assertions, 1 failures, 1 errors, 1 skips", [1, 2, 1], &[], &["T#test_b = test_b", "T#test_d = test_d"]),
    (Runner::TestUnit, "Failure: test_b(T): <false> is not true.
4 tests, 2 assertions, 1 failures, 0 errors, 1 pendings, 1 omissions, 0 notifications", [1, 1, 2], &[], &["test_b(T) = test_b"]),
    (Runner::Php, "1) A\\T::testB with data set #0 (1)\nThere was 1 risky test:\n1) A\\T::testE
Tests: 5, Assertions: 2, Failures: 1, Skipped: 1, Incomplete: 1, Risky: 1.", [2, 1, 2], &[], &["A\\T::testB = testB"]),
    (Runner::Php, "OK (1 test, 1 assertion)\nOK (2 tests, 3 assertions)", [3, 0, 0], &[], &[]),
    (Runner::Php, "  ✓ adds\n  Tests:    1 failed, 2 warnings, 1 todo, 3 passed (9 assertions)", [5, 1, 1], &[], &[]),
    (Runner::Php, r#"{"tool":"pest","result":"passed","tests":9,"passed":7,"duration_ms":4,"skipped":2}"#, [7, 0, 2], &[], &[]),
    (Runner::ExUnit, "  1) test is bad (T)\n2 doctests, 4 tests, 1 failure, 1 excluded, 1 skipped", [3, 1, 2], &[], &["is bad (T) = is bad"]),
    (Runner::ExUnit, "1 property, 3 tests, 0 failures, 1 skipped (5 excluded)", [3, 0, 1], &[], &[]),
    (Runner::ExUnit, "Result: 4/6 passed (1/1 doctest, 3/5 tests), 1 skipped\nFailed: 2 tests", [4, 2, 1], &[], &[]),
    (Runner::Ctest, "1/4 Test #1: good .....   Passed    0.01 sec\n2/4 Test #2: bad ......***Failed    0.00 sec
3/4 Test #3: off ......***Not Run (Disabled)   0.00 sec\n4/4 Test #4: a.b ......Subprocess aborted***Exception:   0.00 sec
33% tests passed, 2 tests failed out of 3", [1, 2, 1], &["good = good"], &["bad = bad", "a.b = a.b"]),
    (Runner::Deno, "is bad ... FAILED (0ms)\nFAILED | 2 passed (1 step) | 1 failed | 1 ignored (54ms)", [3, 1, 1], &[], &["is bad = is bad"]),
    (Runner::Bun, "bun test v1.3.11 (af24e281)\n(pass) g > adds [0.06ms]\n(fail) g > bad\n(fail) g > bad\n 1 pass\n 1 todo\n 1 fail
Ran 3 tests across 1 file. [70.00ms]", [1, 1, 1], &["g > adds = adds"], &["g > bad = bad"]),
    (Runner::Dotnet, "  Failed A.T.Bad(x: 1.5) [< 1 ms]
Failed!  - Failed:     1, Passed:    15, Skipped:     2, Total:    18, Duration: 3 s - A.dll (net8.0)", [15, 1, 2], &[], &["A.T.Bad(x: 1.5) = Bad"]),
    (Runner::Dotnet, "Test run summary: Failed!\n  total: 9\n  failed: 1\n  succeeded: 6\n  skipped: 2", [6, 1, 2], &[], &[]),
    (Runner::Xctest, "Test Case '-[A.T testA]' passed (0.010 seconds).\nTest Case 'T.testB' failed (0.1 seconds)
\t Executed 2 tests, with 3 failures (0 unexpected) in 0.1 (0.1) seconds
\t Executed 2 tests, with 3 failures (0 unexpected) in 0.1 (0.1) seconds", [1, 1, 0], &["-[A.T testA] = testA"], &["T.testB = testB"]),
    (Runner::SwiftTesting, "✔ Test adds(x:) with 3 test cases passed after 0.1 seconds.\n➜ Test later() skipped.
✘ Test \"Is bad\" failed after 0.1 seconds with 1 issue.\n✘ Test run with 3 tests in 1 suite failed after 0.1 seconds with 1 issue.",
        [1, 1, 1], &["adds(x:) = adds"], &["\"Is bad\" = \"Is bad\""]),
    (Runner::Prove, "Test Summary Report\nt/a.t (Wstat: 256 (exited 1) Tests: 2 Failed: 1)\nFiles=2, Tests=5,  0 wallclock secs", [4, 1, 0], &[], &[]),
    (Runner::Maven, "[INFO] No tests to run.\n[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.1 s - in T
[ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 1", [2, 1, 1], &[], &[]),
    (Runner::Maven, "[INFO] No tests to run.", [0; 3], &[], &[]),
    (Runner::Ctest, "No tests were found!!!", [0; 3], &[], &[]),
    (Runner::Php, "No tests executed!", [0; 3], &[], &[]),
    (Runner::ExUnit, "There are no tests to run", [0; 3], &[], &[]),
];

#[test]
fn the_runners_of_the_table_are_read() {
    for &(runner, output, counts, passing, failing) in SAMPLES {
        check(output, runner, counts, passing, failing);
    }
}

#[test]
fn other_programs_add_nothing() {
    let output = "ok    trim: hello
ok 200 from the server
✓ 30 modules transformed.
✖ 3 problems (3 errors, 0 warnings)
FAIL Required test coverage of 90% not reached.
ERROR: failed (again)
Found 2 errors in 1 file
  skipped: 2
 3 pass
Result: 2 passed, 1 warning
12 files inspected, 1 failure
error: could not compile `r` (lib test) due to 1 previous error";
    assert_eq!(read(output), Results::new());
}

#[test]
fn only_the_lines_that_swarm_turns_on_are_hidden() {
    let mut reader = Reader::default();
    let lines = [
        ("=== RUN   TestX", true),
        ("    --- PASS: TestX/one (0.00s)", true),
        ("--- FAIL: TestX (0.00s)", false),
        ("=== short test summary info ===", false),
        ("PASSED t.py::f", true),
        ("FAILED t.py::g - no", false),
    ];
    assert_eq!(lines.map(|(line, _)| (line, reader.line(line))), lines);
}

#[test]
fn names_are_capped_but_a_late_failure_is_kept() {
    let output = "ok 1 - good\n".repeat(MAX_NAMES + 1) + "not ok 2 - bad";
    let tally = &read(&output)[&Runner::Tap];
    assert_eq!(
        (tally.passed, tally.passing.len()),
        (MAX_NAMES + 1, MAX_NAMES - 1)
    );
    assert_eq!(tally.failing, [Test::new("bad", "bad")]);
}

/// The samples are the outputs in the tests above.
#[test]
fn damaged_output_causes_no_panic_and_reads_alike_with_either_line_end() {
    let tests = include_str!("tests.rs").split("#[test]");
    let samples =
        Vec::from_iter(tests.map(|it| it.replace("output = \"", "\n").replace("\\t", "\t")));
    for output in crate::fuzz::damaged(&samples) {
        assert_eq!(
            read(&output),
            read(&output.replace('\n', "\r\n")),
            "{output}"
        );
        Reader::default().junit(&output);
    }
}
