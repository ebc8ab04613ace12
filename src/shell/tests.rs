//! Runs rewritten commands in each shell that may be `/bin/sh`.

use proptest::prelude::*;

use super::*;

/// The exit code and the output, on which the shells must agree.
fn run(script: &str) -> (i32, String) {
    let chosen = interpreter(Some("bash"));
    let [sh, bash] = [&["/bin/sh", "-c"][..], &chosen].map(|shell| {
        let folder = tempfile::tempdir().unwrap();
        let mut command = std::process::Command::new(shell[0]);
        command.args(&shell[1..]).arg(script);
        let output = command.current_dir(&folder).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        (output.status.code().unwrap(), text)
    });
    assert_eq!(sh, bash, "{script}");
    sh
}

#[test]
fn a_failure_is_never_hidden() {
    for command in [
        "bad | tee log",
        "bad 2>&1 | tee log | tail -1",
        "true | bad | cat",
        "bad |\n  cat",
        "(echo ok; bad) | grep -q ok",
        "(seq 100000; bad) | head -1",
        "{ bad; echo; } | cat",
        "(bad | cat) | cat",
        "bad | cat && true",
        "bad | tee log || exit $?",
        "if bad | tee log; then :; else exit 3; fi",
        "out=$(bad | cat)",
        "out=\"$(bad | cat)\"\ntrue",
        "f() { bad | tee log; }; f",
        "bad &>log",
        "bad&>>log\ntrue",
        "bad; echo done",
        "bad; true || exit $?",
        "bad; echo \"status $?\"",
        "(bad; echo) && true",
        "(bad; echo) || exit 3",
        "bad; echo \"status $?\" | tee -a log",
        "bad; echo $? | awk 1 || true",
        "bad | awk 1 && echo ok || exit 3",
        "(echo ok; bad) | grep -q ok && echo ok || { echo no; exit 3; }",
        "bad && { echo ok; exit $?; }\ntrue",
        "bad && { [ -e a ] && exit 1; }\ntrue",
        "bad && for a in 1; do break; done\ntrue",
        "bad\ntrue",
        "bad\r\ntrue\r\n",
        "bad && echo ready for tests\ntrue",
        "bad && true # lint\ntrue",
        "bad&&true\n\n# the end\ntrue",
        "bad && # why\n\n  true\ntrue",
        "bad \\\n  && true\ntrue",
        "bad && true\ncat <<END\ndone\nEND\n",
        "cat <<END\nit's (\nEND\nbad && true\ntrue",
        "cat <<-'A' <<B\n\t$(\n\tA\nB\nbad && true\ntrue",
        "sh <<END | cat\nexit 3\nEND\ntrue",
        "sh <<END && true\nexit 3\nEND\ntrue",
        "a=$((1 << 2))\nbad && true\ntrue",
        "[ -d . ] && bad && true\ntrue",
        "command sh -c 'exit 3' && true\ntrue",
        "bad && exit 0\ntrue",
        "for a in bad true; do $a; done",
        "for a in 1 2; do\n  bad && true\n  true\ndone",
        "if true; then bad && true; fi\ntrue",
        "case a in\n  (a|b) bad && true;;\nesac\ntrue",
        "f() {\n  bad\n  true\n}\nf && true",
        "{\n  bad\n  true\n} && true",
        "set +e\nfalse\nset -e\nbad && true\ntrue",
        "(set +e)\nbad && true\ntrue",
    ] {
        let script = format!("bad() {{ return 3; }}; {}", strict_check(command));
        assert_eq!(run(&script).0, 3, "{command}");
    }
    for command in [
        "! true\ntrue",
        "test -e a && test -e b\ntrue",
        "! (echo FAIL; false) | grep -q FAIL",
        "if (echo FAIL; false) | grep -q FAIL; then exit 1; fi",
        "(echo FAIL; false) | grep -q FAIL && exit 1\ntrue",
        "(echo FAIL; false) | grep -q FAIL && exit 1 || true",
        "(echo FAIL; false) | grep -q FAIL && { echo no; exit 1; }\ntrue",
        "(echo FAIL; false) | grep -q FAIL && a=1 || a=0; exit $a",
        "true && (echo no; exit 1)\ntrue",
        "has() { (echo FAIL; false) | grep -q FAIL; }; ! has",
        "echo a | grep b",
        "false; echo $? | grep -qx 0",
    ] {
        assert_eq!(run(&strict_check(command)).0, 1, "{command}");
    }
}

#[test]
fn a_command_that_is_right_runs_as_it_is_written() {
    for command in [
        "yes | head -1",
        "yes | sed 1q",
        "seq 100000 | grep -q 1",
        "echo a | grep b | wc -l",
        "false | cat || true",
        "{ false || true; } | cat",
        "echo a | { read -r a; echo \"$a\" >&2; echo $a; } 2>/dev/null",
        "false; true",
        "false; test $? = 1",
        "false; if [ $? = 1 ]; then echo one; fi",
        "false; status=$?; echo $status",
        "set +e\nfalse\nfalse && true\necho $?",
        "false && true || true\ntrue && true\n! false\n",
        "false && true ||\n  true\ntrue && echo |\n  grep -q ''",
        "[ -e missing ] && false\ntrue",
        "[ -e a ] || [ -e b ] && false && false\ntrue",
        "command -v missing >/dev/null && missing\ntrue",
        "for a in 1 2; do\n  [ $a = 1 ] && echo $a\ndone\ntrue",
        "for a in false true; do $a && break; echo again; done",
        "grep -qs a missing && exit 1\ntrue",
        "grep -qs a missing && { echo found; exit 1; }\ntrue",
        "grep -qs a missing && (echo found && exit 1)\ntrue",
        "for a in false true; do $a && { echo up; break; }; echo again; done\ntrue",
        "false; echo $? | grep -q 1",
        "echo 'a\\tb'",
        "if false && true\nthen false\nelif false; then false\nelse echo c\nfi",
        "if true; then (echo a) fi; { { echo b; } }",
        "until [ $a ] && true; do\n  a=1\ndone",
        "true && case a in\n  a) true && true;;\n  b) ;;\nesac",
        "true && for a in 1\ndo echo for; done",
        "{ false; } || echo fallback; echo done",
        "f() { false; }\nif f; then false; fi\nf || echo no",
        "a='b && c\nd'\necho \"${#a} ${b:-\"x | y\"} `echo a | cat`\" a#b \\; é",
        "a=$(cat <<END\nb && c | d\nEND\n)\necho \"$a\"",
        "cat <<END | tr a b\na; a\nEND\necho $(( (1 + 2) * 3 ))",
        "false &\necho a >f 2>&1; cat <f",
        "# only a comment",
    ] {
        assert_eq!(run(&strict_check(command)), run(command), "{command}");
        assert_eq!(run(command).0, 0, "{command}");
    }
}

#[test]
fn only_a_check_ends_at_a_semicolon() {
    assert_eq!(run(&strict("false; echo on")), (0, "on\n".into()));
    assert_eq!(run(&strict("false | cat")).0, 1);
    assert_eq!(run(&strict("false | sh && echo done")).0, 1);
}

#[test]
fn a_server_that_holds_the_pipe_open_is_not_waited_for() {
    // It ends only when the command after the pipeline has run.
    let command = "mkfifo go; (sh -c 'echo ready; read a <go' &) | grep -q ready; echo >go";
    assert_eq!(run(&strict_check(command)).0, 0);
}

#[test]
fn double_brackets_never_skip_the_tests() {
    let script = strict_check("if [[ -d . ]]; then exit 3; fi");
    for bash in [Some("bash"), None] {
        let shell = interpreter(bash);
        let mut command = std::process::Command::new(shell[0]);
        let output = command.args(&shell[1..]).arg(&script).output().unwrap();
        let is_refused = bash.is_none() && output.stdout.starts_with(b"swarm: `[[` needs bash");
        assert_eq!(output.status.code(), Some(if is_refused { 2 } else { 3 }));
    }
}

#[test]
fn the_forms_of_bash_are_read_too() {
    let command = "function f { a=(1 2); }\n[[ a < b && (c) ]] && cat <(f) <<<x\n\
                   for ((i = 0; i < 2; i++)); do f; done";
    let mut bash = std::process::Command::new("bash");
    let output = bash.args(["-c", &strict_check(command)]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn what_cannot_be_read_does_not_run() {
    for command in ["echo 'a", "if a; then b", "a | | b", &"(".repeat(100_000)] {
        let (code, output) = run(&strict_check(command));
        assert_eq!((code, output.starts_with("swarm: ")), (2, true), "{output}");
    }
}

#[test]
fn the_commands_of_a_list_are_apart_and_each_must_pass() {
    let all = |commands: &[&str]| {
        let commands: Vec<_> = commands.iter().map(|&it| it.to_owned()).collect();
        joined(&commands).unwrap()
    };
    assert_eq!(entries(&all(&["a", "(b) # c"])), [" a ", "\n(b) # c\n"]);
    for other in ["a && b", "(a) || (b)", "(a) && (b) >log", "(a) && (b); c"] {
        assert_eq!(entries(other), [other]);
    }
    let alone = all(&["true # lint", "false; test $? = 1", "false; true"]);
    assert_eq!(run(&strict_check(&alone)).0, 0);
    let (code, output) = run(&strict(&all(&["printf a", "false | sh", "echo done"])));
    assert_eq!((code, failed_entry(&output)), (1, Some(1)));
    let apart = all(&["cd /; a=1 # why", "exit 0", "test $PWD$a != /", "echo end"]);
    assert_eq!(run(&strict_check(&apart)), (0, "end\n".into()));
    for first in ["false", "test -e a", "false; echo", "false\ntrue", "! true"] {
        let script = strict_check(&all(&[first, "false || true"]));
        assert_eq!(run(&script).0, 1, "{first}");
    }
    let programs = invocations(&all(&["cd web && ./a.sh", "./b.sh"]));
    let scripts: Vec<_> = programs.iter().flat_map(|it| it.script(|_| true)).collect();
    assert_eq!(scripts, ["web/a.sh", "b.sh"]);
}

#[test]
fn finds_the_scripts_that_a_command_runs_directly() {
    for (command, scripts) in [
        ("./test.sh", vec!["test.sh"]),
        (
            "CI=1 timeout 60 bash -euo pipefail test.sh 2>&1 | tail",
            vec!["test.sh"],
        ),
        (
            "cd web && node 'run tests.js'; ../ci/lint",
            vec!["web/run tests.js", "ci/lint"],
        ),
        ("bash -ec './a.sh && /bin/sh b.sh'", vec!["a.sh", "b.sh"]),
        (
            "cd ci && sh -c ./lint; sh ./sync all",
            vec!["ci/lint", "ci/sync"],
        ),
        ("sh -e a.sh; perl -pi -e 1 notes.md", vec!["a.sh"]),
        (
            "# Don't skip\nbash \\\n  a.sh; echo \\'; ./b.sh",
            vec!["a.sh", "b.sh"],
        ),
        ("python -m pytest tests/a.py && grep 'x; ./y' src/z", vec![]),
    ] {
        let found: Vec<_> = invocations(command)
            .iter()
            .filter_map(|command| command.script(|path| path.contains(['.', '/'])))
            .collect();
        assert_eq!(found, scripts, "{command}");
    }
}

#[test]
fn names_the_first_program_only_where_it_is_sure() {
    assert_eq!(
        first_program("pytets -q && ruff").as_deref(),
        Some("pytets")
    );
    for unclear in [
        "cd web && npm test",
        "$RUNNER x",
        "A=1 make",
        "(make)",
        "if x; then y; fi",
    ] {
        assert_eq!(first_program(unclear), None, "{unclear}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_it_panic_or_adds_a_line(
        command in r#"(if |then |fi|case |in |esac|for |do |done|<<|\$\(|\[\[ |[aé1= ;&|(){}<>'"`\\#\n!]){0,24}"#
    ) {
        let lines = |text: &str| text.matches('\n').count();
        prop_assert!(lines(&strict_check(&command)) <= lines(&command));
    }
}
