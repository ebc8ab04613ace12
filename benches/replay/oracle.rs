//! What a commit changes and what its tests prove, worked out with none of swarm's code.

use anyhow::Result;

use crate::files::{self, Kind, is_rust_code, kind};
use crate::workshop::{Edit, Workshop};
use crate::{inline, outline};

/// A commit against its first parent.
pub struct Change<'a> {
    pub workshop: &'a Workshop<'a>,
    pub parent: &'a str,
    pub commit: &'a str,
    pub paths: Vec<String>,
}

impl Change<'_> {
    /// A file before and after. An absent file is empty.
    pub fn texts(&self, path: &str) -> (String, String) {
        let read = |tree| self.workshop.read(tree, path).unwrap_or_default();
        (read(self.parent), read(self.commit))
    }

    /// The source files in which more than comments, layout and inline tests have changed.
    pub fn code_paths(&self) -> Vec<&str> {
        let differs = |path: &&str| {
            let (old, new) = self.texts(path);
            let bare = |text| {
                let lines = code_lines(path, text).into_iter();
                let words = lines.flat_map(|(_, line)| line.split_whitespace());
                words.collect::<String>()
            };
            bare(&old) != bare(&new)
        };
        let paths = self.paths.iter().map(String::as_str);
        let code = paths.filter(|path| kind(path) == Kind::Code);
        code.filter(differs).collect()
    }

    pub fn changes_tests(&self) -> bool {
        self.paths.iter().any(|path| {
            let (old, new) = self.texts(path);
            kind(path) == Kind::Test
                || (is_rust_code(path) && inline::tests_only(&old) != inline::tests_only(&new))
        })
    }

    /// A tree that is the commit or a mutant of it, with the parent's tests in place of its own.
    pub fn with_old_tests(&self, tree: &str) -> Result<String> {
        let mut edits = Vec::new();
        for path in &self.paths {
            if kind(path) == Kind::Test {
                edits.push(Edit::take(path, self.parent));
            } else if is_rust_code(path)
                && let Some(code) = self.workshop.read(tree, path)
            {
                let text = inline::with_tests_of(&code, &self.texts(path).0);
                edits.push(Edit::Write(path.clone(), text));
            }
        }
        self.workshop.edit(tree, &edits)
    }

    /// The parent's tests pass on the commit's code, and none of them is gone by name.
    pub fn leaves_old_tests_true(&self) -> Result<bool> {
        let mut remaining = self.test_names(self.commit)?;
        for name in self.test_names(self.parent)? {
            match remaining.iter().position(|it| *it == name) {
                Some(index) => remaining.swap_remove(index),
                None => return Ok(false),
            };
        }
        let tree = self.with_old_tests(self.commit)?;
        Ok(self.workshop.check(&tree)?.green)
    }

    /// The class and the name of each test.
    pub fn test_names(&self, tree: &str) -> Result<Vec<(String, String)>> {
        let files = outline::test_files(self.workshop, tree)?;
        let tests = files.into_iter().flat_map(|file| file.tests);
        Ok(tests.map(|test| (test.class, test.name)).collect())
    }

    /// The check is red with the commit's tests on the parent's code.
    pub fn brings_a_test_that_needs_it(&self) -> Result<bool> {
        let mut edits = Vec::new();
        for path in &self.paths {
            if kind(path) == Kind::Test {
                edits.push(Edit::take(path, self.commit));
            } else if is_rust_code(path) {
                let (old, new) = self.texts(path);
                // The tests inside a new module cannot even be compiled without it.
                if old.is_empty() && new.contains("#[test]") {
                    return Ok(true);
                }
                if !old.is_empty() && !new.is_empty() {
                    let text = inline::with_modules_of(&old, &new);
                    edits.push(Edit::Write(path.clone(), text));
                }
            }
        }
        let tree = self.workshop.edit(self.parent, &edits)?;
        Ok(!self.workshop.check(&tree)?.green)
    }
}

/// The lines of a source file that are neither comments nor tests, each with its index.
pub fn code_lines<'a>(path: &str, text: &'a str) -> Vec<(usize, &'a str)> {
    let tests = match is_rust_code(path) {
        true => inline::modules(&files::lines(text)),
        false => Vec::new(),
    };
    let mark = files::comment_mark(path);
    let (open, close) = match mark {
        "#" => ("\"\"\"", "\"\"\""),
        _ => ("/*", "*/"),
    };
    let mut in_comment = false;
    let mut code = Vec::new();
    for (index, line) in text.split_terminator('\n').enumerate() {
        let trimmed = line.trim();
        if in_comment {
            in_comment = !trimmed.contains(close);
        } else if let Some(rest) = trimmed.strip_prefix(open) {
            in_comment = !rest.contains(close);
        } else if !trimmed.starts_with(mark) && !tests.iter().any(|it| it.lines.contains(&index)) {
            code.push((index, line));
        }
    }
    code
}
