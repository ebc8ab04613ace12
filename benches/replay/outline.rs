//! Finds the tests in a file by its layout. That is enough for formatted code, and whatever is
//! built on it is checked by running it.

use std::ops::Range;

use anyhow::Result;

use crate::files::{self, Kind, Language};
use crate::inline;
use crate::workshop::Workshop;

pub struct Test {
    pub name: String,
    /// The Python class that holds it, which is part of its full name.
    pub class: String,
    /// The line that names it, or that opens a doctest.
    pub header: usize,
    /// All its lines, from the first attribute or decorator.
    pub lines: Range<usize>,
    pub is_doctest: bool,
}

pub struct TestFile {
    pub path: String,
    pub language: Language,
    pub lines: Vec<String>,
    pub tests: Vec<Test>,
}

/// Each file of a tree that may hold tests, with those tests.
pub fn test_files(workshop: &Workshop, tree: &str) -> Result<Vec<TestFile>> {
    let mut paths = workshop.paths(tree)?;
    paths.retain(|path| files::kind(path) == Kind::Test || files::is_rust_code(path));
    let read = |path: String| {
        let language = files::language(&path)?;
        let lines = files::lines(&workshop.read(tree, &path)?);
        Some(TestFile {
            tests: tests(language, &lines),
            path,
            language,
            lines,
        })
    };
    Ok(paths.into_iter().filter_map(read).collect())
}

fn tests(language: Language, lines: &[String]) -> Vec<Test> {
    let mut tests = Vec::new();
    let mut class = "";
    for (header, line) in lines.iter().enumerate() {
        class = line.strip_prefix("class ").map_or(class, first_word);
        let is_attribute = |line: &&String| {
            line.trim_start().starts_with("#[") || line.trim_start().starts_with('@')
        };
        let attributes = lines[..header].iter().rev().take_while(is_attribute);
        let start = header - attributes.count();
        if let Some(name) = test_name(language, line.trim(), &lines[start..header]) {
            tests.push(Test {
                name: name.into(),
                class: if indent(line).is_empty() { "" } else { class }.into(),
                header,
                lines: start..block_end(lines, header),
                is_doctest: false,
            });
        }
    }
    if language == Language::Rust {
        tests.extend(inline::doctests(lines).into_iter().map(|block| Test {
            name: block.name,
            class: String::new(),
            header: block.lines.start,
            lines: block.lines,
            is_doctest: true,
        }));
    }
    tests
}

fn test_name<'a>(language: Language, line: &'a str, attributes: &[String]) -> Option<&'a str> {
    let after = |word| {
        Some(first_word(
            line.trim_start_matches("async ").strip_prefix(word)?,
        ))
    };
    match language {
        Language::Rust => after("fn ").filter(|_| attributes.iter().any(|it| it.contains("test]"))),
        Language::Python => after("def ").filter(|name| name.starts_with("test")),
        Language::Go => after("func ").filter(|name| {
            let kinds = ["Test", "Example", "Fuzz"];
            kinds.iter().any(|kind| name.starts_with(kind))
        }),
        Language::JavaScript => {
            let (callee, arguments) = line.split_once('(')?;
            let is_test = ["test", "it", "describe"].contains(&callee.trim_end_matches(".each"));
            // A regular expression has a method `test` too, but that takes no function.
            let is_subtest = callee.ends_with("t.test") && line.ends_with('{');
            let name = arguments.rsplit_once(", ").map_or(arguments, |it| it.0);
            let is_call = !callee.contains(' ') && (is_test || is_subtest);
            is_call.then(|| name.trim_matches(['"', '\'', '`']))
        }
        Language::Other => None,
    }
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn first_word(text: &str) -> &str {
    text.split(|c| !is_word(c)).next().unwrap_or_default()
}

pub fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The line after the statement or definition that starts at `start`.
pub fn block_end(lines: &[String], start: usize) -> usize {
    let depth = indent(&lines[start]).len();
    // Between braces, a string of several lines may be indented less than its block.
    let in_braces = lines[start].trim_end().ends_with('{');
    let mut end = start + 1;
    for (index, line) in lines.iter().enumerate().skip(end) {
        let (own_depth, line) = (indent(line).len(), line.trim());
        if line.is_empty() {
            continue;
        }
        if own_depth == depth && line.starts_with(['}', ')', ']']) {
            if !line.ends_with(['{', '(', '[', ':']) {
                return index + 1;
            }
        } else if own_depth <= depth && !in_braces && line != "{" {
            break;
        }
        end = index + 1;
    }
    end
}
