//! What the parts of a command are there for: to ask, to jump or to print.

use super::syntax::{Command, Part, Pipeline, Statement};

/// A line that starts with one of these and `&&` only asks whether the rest is to run.
const CONDITIONS: [&str; 6] = ["[", "[[", "command", "test", "type", "which"];

const SEARCHES: [&str; 4] = ["egrep", "fgrep", "grep", "rg"];

impl Statement<'_> {
    pub fn has_fallback_from(&self, index: usize) -> bool {
        self.pipelines.iter().skip(index).any(|it| it.is_fallback)
    }

    /// How many pipelines at its start only decide whether the rest runs.
    pub fn questions(&self) -> usize {
        let Some((last, before)) = self.pipelines.split_last() else {
            return 0;
        };
        if last.is_jump() && !last.is_fallback {
            return before.len();
        }
        let conditions = self.pipelines.iter().take_while(|it| it.is_condition());
        // Conditions with nothing after them are assertions.
        conditions.count() % self.pipelines.len()
    }

    /// As in `a && b || exit 1`.
    pub fn falls_back_to_failing(&self) -> bool {
        let last = self.pipelines.last().filter(|it| it.is_fallback);
        last.is_some_and(|last| match last.ending() {
            ["exit" | "return", code @ ..] => code != ["0"],
            words => words == ["false"],
        })
    }

    /// An `if`, a loop or the like, whose own statements pass their failures on.
    pub fn is_block(&self) -> bool {
        let [pipeline] = self.pipelines.as_slice() else {
            return false;
        };
        let has_body = |it: &Command| it.parts.iter().any(|(part, _)| *part == Part::Body);
        !pipeline.is_negated && matches!(pipeline.commands.as_slice(), [only] if has_body(only))
    }

    /// `Some(true)` for `set -e`, and `Some(false)` for `set +e`.
    pub fn sets_errexit(&self) -> Option<bool> {
        let ["set", options @ ..] = self.pipelines.first()?.words() else {
            return None;
        };
        let is_errexit = |option: &&&str| {
            option.starts_with(['-', '+'])
                && (option.contains('e') || option.ends_with('o') && options.contains(&"errexit"))
        };
        Some(options.iter().find(is_errexit)?.starts_with('-'))
    }
}

impl Pipeline<'_> {
    fn words(&self) -> &[&str] {
        self.commands.first().map_or(&[], |first| &first.words)
    }

    fn runs(&self, programs: &[&str]) -> bool {
        self.commands.iter().all(|it| it.runs(programs))
    }

    /// The words of the command that it is sure to end with, also in a block.
    fn ending(&self) -> &[&str] {
        let [command] = self.commands.as_slice() else {
            return &[];
        };
        let block = command.group.and(command.parts.first());
        let last = block.and_then(|(_, list)| list.last());
        match last.and_then(|statement| statement.pipelines.split_last()) {
            None => &command.words,
            Some((last, before)) if before.iter().all(Self::only_prints) && !last.is_fallback => {
                last.ending()
            }
            Some(_) => &[],
        }
    }

    /// Whether it leaves a loop, or fails on purpose.
    pub fn is_jump(&self) -> bool {
        match self.ending() {
            ["break" | "continue", ..] => true,
            ["exit" | "return", code] => code.parse().is_ok_and(|code: u8| code != 0),
            _ => false,
        }
    }

    pub fn only_prints(&self) -> bool {
        matches!(self.words(), ["echo" | "printf", ..])
            && !self.commands.iter().any(Command::is_search)
    }

    fn is_condition(&self) -> bool {
        let runs_its_argument = matches!(self.words(), ["command", it, ..] if !it.starts_with('-'));
        self.runs(&CONDITIONS) && !runs_its_argument
    }
}

impl Command<'_> {
    pub fn runs(&self, programs: &[&str]) -> bool {
        let program = self.words.first().and_then(|it| it.rsplit('/').next());
        program.is_some_and(|program| programs.contains(&program))
    }

    pub fn is_search(&self) -> bool {
        self.runs(&SEARCHES)
    }

    pub fn follows_a_log(&self) -> bool {
        let has = |words: &[&str]| self.words.iter().any(|word| words.contains(word));
        has(&["tail", "logs", "journalctl"]) && has(&["-f", "-F", "--follow"])
    }
}
