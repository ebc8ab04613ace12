//! Reads from a red check's output which tests failed, and at which lines.

use crate::files::Language;
use crate::outline::{Test, TestFile, first_word, is_word};

pub struct Failure<'a> {
    pub file: &'a TestFile,
    pub test: &'a Test,
    /// The lines of the test that the output points at.
    pub lines: Vec<usize>,
}

pub fn find<'a>(files: &'a [TestFile], output: &str) -> Vec<Failure<'a>> {
    let is_verdict = |line: &&str| line.contains("FAIL") || line.starts_with("ERROR");
    let verdicts: Vec<_> = output.lines().filter(is_verdict).collect();
    let places = places(output);
    let mut failures = Vec::new();
    for file in files {
        let is_here = |path: &str| {
            let (own, path) = (format!("/{}", file.path), format!("/{path}"));
            own.ends_with(&path) || path.ends_with(&own)
        };
        let places: Vec<_> = places.iter().filter(|place| is_here(&place.0)).collect();
        for test in &file.tests {
            let is_own = |line: &usize| {
                let innermost = file.tests.iter().rfind(|it| it.lines.contains(line));
                innermost.is_some_and(|it| it.header == test.header)
            };
            let mut lines: Vec<_> = places.iter().map(|it| it.1).filter(is_own).collect();
            lines.sort();
            lines.dedup();
            let failed = if test.is_doctest {
                let place = format!("(line {})", test.header + 1);
                let names_it = |line: &&str| line.contains(&file.path) && line.contains(&place);
                verdicts.iter().any(names_it)
            } else if file.language == Language::JavaScript {
                // These names are often computed, so only the line tells.
                !lines.is_empty()
            } else {
                let mut words = verdicts.iter().flat_map(|it| it.split(|c| !is_word(c)));
                words.any(|word| word == test.name)
            };
            if failed {
                failures.push(Failure { file, test, lines });
            }
        }
    }
    // Of several tests with one name, those that the output points at are the ones that failed.
    let located = failures.iter().filter(|it| !it.lines.is_empty());
    let located: Vec<_> = located.map(|it| it.test.name.clone()).collect();
    failures.retain(|it| !it.lines.is_empty() || !located.contains(&it.test.name));
    failures
}

/// Each `path:line` in the output, with the line counted from 0.
fn places(output: &str) -> Vec<(String, usize)> {
    // Python's tracebacks have a form of their own, and rustc's arrows point at mere warnings.
    let output = output.replace("\", line ", ":");
    let lines = output.lines().filter(|line| !line.contains("-->"));
    let words = lines.flat_map(|line| line.split([' ', '\t', '(', '"']));
    let place = |word: &str| {
        let (path, rest) = word.trim_start_matches("file://").split_once(':')?;
        let line = first_word(rest).parse::<usize>().ok()?.checked_sub(1)?;
        Some((path.into(), line))
    };
    words.filter_map(place).collect()
}
