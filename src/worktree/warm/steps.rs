//! Finds the plain commands that `setup` begins with, in the folders that they run in.

use std::ops::Range;

use crate::shell::path_from;
use crate::text::file_name;

/// How the commands begin that change only files. Any other may change the shell, as `export`
/// does, or start a server that a later step needs.
const SELF_CONTAINED: &str = "bun install,bundle install,cargo build,cargo fetch,composer install,\
    corepack enable,cp,echo,git clean,git submodule,go mod,ln,mkdir,npm ci,npm install,pip install,\
    pnpm i,pnpm install,poetry install,python -m pip,python -m venv,rustup,touch,uv pip,uv sync,\
    uv venv,yarn install";

/// A command whose words the shell passes on as they are written.
#[derive(Debug, PartialEq)]
pub(super) struct Step {
    /// Where it is in `setup`.
    pub place: Range<usize>,
    /// From the top of the worktree.
    pub folder: String,
    pub words: Vec<String>,
}

impl Step {
    /// Whether the step does the same in a shell of its own.
    pub fn stands_alone(&self) -> bool {
        let Some((program, arguments)) = self.words.split_first() else {
            return false;
        };
        let name = file_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let line = format!("{name} {} ", arguments.join(" "));
        let mut starts = SELF_CONTAINED.split(',');
        !program.contains('=') && starts.any(|it| line.starts_with(&format!("{it} ")))
    }
}

/// The steps that are sure to run, in order, for as long as each succeeds. The list ends at the
/// first command that is not plain.
pub(super) fn leading_steps(setup: &str) -> Vec<Step> {
    let (mut steps, mut folder, mut outer) = (Vec::new(), String::new(), Vec::new());
    let mut start = 0;
    while let Some(rest) = setup.get(start..) {
        let (text, after) = rest.split_at(
            rest.find([';', '&', '|', '(', ')', '\n'])
                .unwrap_or(rest.len()),
        );
        let mut operators = ["&&", "\n", ";", "(", ")"].into_iter();
        let operator = operators.find(|it| after.starts_with(it));
        let Some(words) = plain_words(text).filter(|_| operator.is_some() || after.is_empty())
        else {
            break;
        };
        match (words.as_slice(), operator) {
            ([], _) => {}
            // This defines a function.
            (_, Some("(")) => break,
            ([cd, to], _) if cd == "cd" => match path_from(&folder, to) {
                Some(inner) => folder = inner,
                None => break,
            },
            _ => steps.push(Step {
                place: start + (text.len() - text.trim_start().len())
                    ..start + text.trim_end().len(),
                folder: folder.clone(),
                words,
            }),
        }
        match operator {
            Some("(") => outer.push(folder.clone()),
            Some(")") => folder = outer.pop().unwrap_or_default(),
            _ => {}
        }
        start += text.len() + operator.map_or(1, str::len);
    }
    steps
}

/// `None` if the shell would expand something. A redirection counts as a word.
fn plain_words(text: &str) -> Option<Vec<String>> {
    let is_plain = |c: char| c.is_alphanumeric() || " \t-_./=,:+>".contains(c);
    let mut unquoted = text.split('\'').step_by(2);
    let is_plain = unquoted.all(|part| part.chars().all(is_plain));
    shlex::split(text).filter(|_| is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_may_change_the_shell_or_leave_a_server_does_not_stand_alone() {
        let stands_alone = |setup| leading_steps(setup)[0].stands_alone();
        for setup in [
            "pnpm install --offline",
            ".venv/bin/python3.12 -m pip install a",
        ] {
            assert!(stands_alone(setup), "{setup}");
        }
        for setup in [
            "export A=1",
            "A=/bin/cp",
            ". ./env",
            "pnpm run db",
            "if cp a b",
            "cpio",
        ] {
            assert!(!stands_alone(setup), "{setup}");
        }
    }

    #[test]
    fn only_plain_commands_that_are_sure_to_run_are_steps() {
        for (setup, expected) in [
            ("npm ci", &[":npm ci"][..]),
            ("npm ci && createdb \"$DB\" && a", &[":npm ci"]),
            ("(cd ./web && npm ci) && b", &["web:npm ci", ":b"]),
            ("( a ) && ( cd 'x y'; b )\nc", &[":a", "x y:b", ":c"]),
            ("pip install 'pip>=25.1'", &[":pip install 'pip>=25.1'"]),
            ("npm ci || npm install", &[]),
            ("npm ci | tee log", &[]),
            ("npm ci &", &[]),
            ("npm ci $FLAGS", &[]),
            ("# npm ci", &[]),
            ("cd .. && npm ci", &[]),
            ("f() { npm ci; }", &[]),
            ("echo 'a; npm ci'", &[]),
        ] {
            let shown = |step: &Step| format!("{}:{}", step.folder, &setup[step.place.clone()]);
            let found = Vec::from_iter(leading_steps(setup).iter().map(shown));
            assert_eq!(found, expected, "{setup}");
        }
    }
}
