//! Finds the words in a goal or a mission that may be paths.

use std::collections::BTreeSet;
use std::path::{Component, Path};

/// No path is longer, and a pasted document may hold far longer words.
const LONGEST: usize = 300;

/// Each word of `text` that is written like a path from the repository's root.
pub fn mentions(text: &str) -> BTreeSet<&str> {
    // Between these, a name may hold spaces and brackets, or be a plain word.
    let quoted = ['`', '"'].into_iter().flat_map(|mark| {
        let spans = text
            .lines()
            .flat_map(move |it| it.split(mark).skip(1).step_by(2));
        spans.filter_map(as_path)
    });
    let words = text.split(|c: char| c.is_whitespace() || "`\"'“”‘’()[]<>{},;*|=".contains(c));
    let words = words.filter_map(|word| {
        // As in `@notes.md`, `app.rs:12` and `guide.md#setup`.
        let word = word.trim_start_matches('@').split([':', '#']).next()?;
        let word = word.trim_end_matches(['.', '!', '?']);
        // A plain word is prose, unless it is spelled like `TODO` or `Makefile`.
        let is_name = word.len() > 2 && !word.contains(char::is_lowercase)
            || word.ends_with("file") && word.starts_with(char::is_uppercase);
        as_path(word).filter(|_| word.contains(['/', '.']) || is_name)
    });
    quoted.chain(words).collect()
}

fn as_path(word: &str) -> Option<&str> {
    let path = word.trim_start_matches("./").trim_end_matches('/');
    let is_name = |part| matches!(part, Component::Normal(name) if name != ".git");
    let is_path = Path::new(path).components().all(is_name) && !path.starts_with(':');
    (is_path && (1..LONGEST).contains(&path.len())).then_some(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_are_found_in_prose() {
        for (text, paths) in [
            ("Build what SPEC.md describes.", &["SPEC.md"][..]),
            ("Follow ./docs/a.md. Then stop!", &["docs/a.md"]),
            (
                "See [the plan](a/plan.md#why), @b.md",
                &["a/plan.md", "b.md"],
            ),
            ("Fix **src/app.rs:12** and notes/", &["notes", "src/app.rs"]),
            ("Read `my notes` and the TODO", &["TODO", "my notes"]),
            ("A build of the Makefile's test", &["Makefile"]),
            (
                "Not /etc/hosts, ../up.md, .git/config or https://a.example/b",
                &[],
            ),
        ] {
            assert_eq!(Vec::from_iter(super::mentions(text)), paths, "{text}");
        }
    }
}
