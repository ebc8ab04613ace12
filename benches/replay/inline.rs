//! Separates the tests inside a Rust source file from its code.

use std::ops::Range;

use crate::files;
use crate::outline::{block_end, is_word};

pub struct Block {
    /// What finds the same block in another version of the file.
    pub name: String,
    pub lines: Range<usize>,
}

/// The items at the top level that only tests compile, which are mostly modules.
pub fn modules(lines: &[String]) -> Vec<Block> {
    let marks = ["#[cfg(test)]", "#[cfg(all(test", "#[test]"];
    let is_attribute = |line: &str| line.starts_with("#[") && line.trim_end().ends_with(']');
    let mut blocks: Vec<Block> = Vec::new();
    for (start, line) in lines.iter().enumerate() {
        let is_taken = blocks.last().is_some_and(|last| start < last.lines.end);
        if !is_taken
            && marks.iter().any(|mark| line.starts_with(mark))
            && let Some(item) = (start..lines.len()).find(|&at| !is_attribute(&lines[at]))
        {
            blocks.push(Block {
                name: lines[item].clone(),
                lines: start..block_end(lines, item),
            });
        }
    }
    blocks
}

/// The examples in doc comments, each named after the item that it documents.
pub fn doctests(lines: &[String]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut open = None;
    for (index, line) in lines.iter().enumerate() {
        let Some(label) = doc_text(line).and_then(|text| text.strip_prefix("```")) else {
            continue;
        };
        match open.take() {
            None => open = Some((index, label)),
            Some((start, "" | "rust" | "should_panic")) => blocks.push(Block {
                name: documented_item(&lines[index..]),
                lines: start..index + 1,
            }),
            Some(_) => {}
        }
    }
    blocks
}

pub fn doc_text(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let text = line.strip_prefix("///").or(line.strip_prefix("//!"));
    text.map(str::trim)
}

fn documented_item(rest: &[String]) -> String {
    if rest[0].trim_start().starts_with("//!") {
        return "the module".into();
    }
    let mut lines = rest.iter().map(|line| line.trim());
    let item = lines.find(|line| !line.is_empty() && !line.starts_with(['/', '#']));
    let keywords = ["", "pub", "crate", "const", "fn", "struct", "enum", "impl"];
    let mut words = item.unwrap_or_default().split(|c| !is_word(c));
    let name = words.find(|word| !keywords.contains(word));
    format!("the example of {}", name.unwrap_or_default())
}

/// `code`, with the test modules of `tests` in place of its own.
pub fn with_modules_of(code: &str, tests: &str) -> String {
    let (mut lines, unplaced) = swap(code, tests, modules);
    lines.extend(unplaced);
    files::text(&lines)
}

/// `code`, with the test modules and the doctests of `tests` in place of its own.
pub fn with_tests_of(code: &str, tests: &str) -> String {
    // A doctest that has lost its place is left out.
    let (lines, _) = swap(&with_modules_of(code, tests), tests, doctests);
    files::text(&lines)
}

/// Replaces each block by its namesake or by nothing, and also returns the blocks left over.
fn swap(code: &str, tests: &str, find: fn(&[String]) -> Vec<Block>) -> (Vec<String>, Vec<String>) {
    let (code, tests) = (files::lines(code), files::lines(tests));
    let mut offered = find(&tests);
    let mut result = Vec::new();
    let mut copied = 0;
    for block in find(&code) {
        result.extend_from_slice(&code[copied..block.lines.start]);
        copied = block.lines.end;
        if let Some(index) = offered.iter().position(|it| it.name == block.name) {
            result.extend_from_slice(&tests[offered.remove(index).lines]);
        }
    }
    result.extend_from_slice(&code[copied..]);
    let unplaced = offered.into_iter().flat_map(|block| &tests[block.lines]);
    (result, unplaced.cloned().collect())
}

/// The text of all the tests in a file.
pub fn tests_only(text: &str) -> Vec<String> {
    let lines = files::lines(text);
    let blocks = modules(&lines).into_iter().chain(doctests(&lines));
    blocks.map(|it| files::text(&lines[it.lines])).collect()
}
