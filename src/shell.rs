//! A rough reading of shell commands: enough to tell which programs and scripts a check runs, and
//! where its lines end.

/// Words that only lead up to the real program.
const WRAPPERS: [&str; 13] = [
    "!", "{", "do", "elif", "else", "env", "exec", "if", "nice", "then", "time", "timeout", "while",
];

/// Programs whose first argument is a script.
const INTERPRETERS: [&str; 8] = [
    "bun", "deno", "node", "perl", "php", "python", "python3", "ruby",
];
const SHELLS: [&str; 5] = [".", "bash", "dash", "sh", "source"];

const OPERATORS: &str = ";&|()\n";

const BUILT_INS: [&str; 19] = [
    ".", ":", "[", "[[", "case", "cd", "command", "eval", "exit", "export", "for", "read", "set",
    "source", "trap", "ulimit", "umask", "unset", "until",
];

/// One program with its arguments.
#[derive(Debug, PartialEq)]
pub struct Invocation {
    /// Where the `cd` commands before it lead, from the repository's root.
    pub folder: String,
    pub program: String,
    pub arguments: Vec<String>,
}

impl Invocation {
    /// The file that it runs directly, as in `./test.sh` or `bash -o pipefail test.sh`.
    pub fn script(&self, is_file: impl Fn(&str) -> bool) -> Option<String> {
        let existing = |word: &String| path_from(&self.folder, word).filter(|path| is_file(path));
        let name = self.program.rsplit('/').next()?;
        if !INTERPRETERS.contains(&name) && !SHELLS.contains(&name) {
            return existing(&self.program).filter(|_| self.program.contains('/'));
        }
        // After these comes a module or the program itself, so a file among the rest is data.
        let is_inline = |word: &str| ["-m", "-c", "-e"].contains(&word) && !SHELLS.contains(&name);
        let arguments = self.arguments.iter();
        arguments
            .take_while(|word| !is_inline(word))
            .find_map(existing)
    }
}

pub fn invocations(command: &str) -> Vec<Invocation> {
    invocations_in(String::new(), command)
}

fn invocations_in(mut folder: String, command: &str) -> Vec<Invocation> {
    let mut found = Vec::new();
    for part in split(command, OPERATORS) {
        let is_lead_in = |word: &String| {
            WRAPPERS.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let mut words = shlex::split(part)
            .into_iter()
            .flatten()
            .filter(|word| !word.is_empty())
            .skip_while(is_lead_in);
        let Some(program) = words.next() else {
            continue;
        };
        let arguments: Vec<_> = words.collect();
        match (program.as_str(), arguments.as_slice()) {
            ("cd", [to]) => folder = path_from(&folder, to).unwrap_or_default(),
            ("sh" | "bash", [flag, inner, ..]) if flag.starts_with('-') && flag.ends_with('c') => {
                found.extend(invocations_in(folder.clone(), inner))
            }
            _ => found.push(Invocation {
                folder: folder.clone(),
                program,
                arguments,
            }),
        }
    }
    found
}

/// The program that `command` starts with, if that is plain to see.
pub fn first_program(command: &str) -> Option<String> {
    let word = shlex::split(split(command, OPERATORS).next()?)?
        .into_iter()
        .next()?;
    let is_plain = word
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./+".contains(c));
    let is_syntax = WRAPPERS.contains(&word.as_str()) || BUILT_INS.contains(&word.as_str());
    (is_plain && !is_syntax).then_some(word)
}

/// Has a command of several lines end at the first that fails. Otherwise only the last would
/// decide whether a check passes.
pub fn strict(command: &str) -> String {
    if !command.trim().contains('\n') {
        return command.into();
    }
    let mut script = String::from("set -e; ");
    // The lines of a here-document are no commands.
    if command.contains("<<") {
        return script + command;
    }
    let mut words = Vec::new();
    for line in split(command, "\n") {
        script.extend([line, "\n"]);
        words.extend(shlex::split(line).unwrap_or_default());
        let goes_on = |last: &String| last.ends_with("&&") || last.ends_with('|');
        if !words.last().is_some_and(goes_on) && may_fail_unnoticed(&std::mem::take(&mut words)) {
            // On the next line, so that the shell's errors still name the right one.
            script.push_str("(exit $?); ");
        }
    }
    script
}

/// `set -e` overlooks `! a`, and `a` in `a && b`. That is as meant where `a` is a condition.
fn may_fail_unnoticed(line: &[String]) -> bool {
    let starts_with = |words: &[&str]| line.first().is_some_and(|first| words.contains(&&**first));
    let is_block = |word: &String| {
        ["case", "else", "for", "until"].contains(&word.as_str()) || word.ends_with(";;")
    };
    (starts_with(&["!"]) || line.iter().any(|word| word.contains("&&")))
        && !starts_with(&["[", "[[", "command", "test", "type", "which"])
        && !line.iter().any(is_block)
}

/// Cuts at the `operators` that are not quoted, escaped or in a comment.
fn split<'a>(command: &'a str, operators: &'a str) -> impl Iterator<Item = &'a str> {
    // What ends the quote or the comment that is open.
    let (mut closer, mut is_escaped, mut last) = (None, false, ' ');
    command.split(move |c| {
        let starts_a_word = std::mem::replace(&mut last, c).is_whitespace();
        if std::mem::take(&mut is_escaped) {
            return false;
        }
        match (closer, c) {
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => closer = Some(c),
            (None, '#') if starts_a_word => closer = Some('\n'),
            (Some(end), _) if end == c => closer = None,
            _ => {}
        }
        closer.is_none() && operators.contains(c)
    })
}

/// `path` as seen from the repository's root. `None` if it leads outside.
pub fn path_from(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strict_command_fails_with_any_of_its_lines() {
        for (command, code) in [
            ("false; true", 0),
            ("false\ntrue", 1),
            ("(exit 3) && true # lint\ntrue", 3),
            ("false&&true\n\n# the end\ntrue", 1),
            ("false && # why\n\n  true\ntrue", 1),
            ("false \\\n  && true\ntrue", 1),
            ("! true\ntrue", 1),
            ("for a in 1 2; do\n  false && true\n  true\ndone", 1),
            ("false && true || true\ntrue && true\n! false\n", 0),
            ("false && true ||\n  true\ntrue && echo |\n  grep -q ''", 0),
            ("[ -e missing ] && false\ntrue", 0),
            ("if false && true\nthen false\nfi", 0),
            ("if true && true; then\n  true && true\nfi", 0),
            ("until [ $a ] && true; do\n  a=1\ndone", 0),
            ("true && case a in\n  a) true && true;;\n  b) ;;\nesac", 0),
            ("true && for a in 1\ndo true; done", 0),
            ("true && {\n  true && true\n}", 0),
            ("a='b && c\nd'\ntest ${#a} = 8", 0),
            ("a=$(cat <<END\nb && c\nEND\n)\ntest ${#a} = 6", 0),
        ] {
            let mut shell = std::process::Command::new("/bin/sh");
            let status = shell.args(["-c", &strict(command)]).status().unwrap();
            assert_eq!(status.code(), Some(code), "{command}");
        }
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
}
