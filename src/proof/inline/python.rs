//! Finds the docstrings of a Python file, and the examples in them.

use super::{Kind, Outline};

const QUOTES: [&str; 2] = ["\"\"\"", "'''"];

pub(super) fn outline(text: &str) -> Outline<'_> {
    let mut outline = Outline::new(text, placeholder);
    let (mut class, mut owner) = (String::new(), Some(String::new()));
    // The quotes that end the open string, where its line begins, and whose docstring it is.
    let mut open: Option<(&str, usize, Option<String>)> = None;
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        let (start, code) = (end, line.trim_start());
        end += line.len();
        if let Some((quotes, start, owner)) = open.take_if(|(quotes, ..)| line.contains(*quotes)) {
            let doc = text.get(start..end).unwrap_or_default();
            if let Some(owner) = owner {
                outline.add(Kind::Doc, "", &owner, start..end, examples(doc, quotes));
            }
        } else if open.is_some() || code.starts_with('#') {
        } else if let Some(quotes) = QUOTES.into_iter().find(|it| line.matches(it).count() == 1) {
            let is_doc = code.trim_start_matches(['r', 'u']).starts_with(quotes);
            open = Some((quotes, start, owner.take().filter(|_| is_doc)));
        } else if let Some((word, name)) = definition(code) {
            if code.len() == line.len() {
                class = if word == "class" {
                    format!("{name}.")
                } else {
                    String::new()
                };
                owner = Some(name.into());
            } else {
                owner = Some(format!("{class}{name}"));
            }
        }
    }
    outline
}

/// The keyword and the name, if the line starts a function or a class.
fn definition(code: &str) -> Option<(&str, &str)> {
    let (word, rest) = code
        .strip_prefix("async ")
        .unwrap_or(code)
        .split_once(' ')?;
    let name = rest.split(['(', ':', '[']).next()?;
    ["def", "class"].contains(&word).then_some((word, name))
}

/// An example runs from its prompt to the next empty line.
fn examples(doc: &str, quotes: &str) -> Vec<String> {
    let mut is_inside = false;
    let lines = doc.lines().map(|line| line.replace(quotes, ""));
    let is_example = |line: &String| {
        is_inside = line.trim_start().starts_with(">>>") || is_inside && !line.trim().is_empty();
        is_inside
    };
    lines.filter(is_example).collect()
}

fn placeholder(doc: &str, number: usize) -> String {
    format!("\ndef example_{number}():\n    {}", doc.trim_start())
}
