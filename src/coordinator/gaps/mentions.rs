//! Finds the words in a goal or a mission that may be paths.

use std::collections::BTreeSet;
use std::path::Path;

/// No path is longer, and a pasted document may hold far longer words.
const LONGEST: usize = 300;

const NEGATIONS: [&str; 4] = ["never ", "not ", "n't ", "n’t "];

/// A worker that must not do this to a file has no need of the file.
const FORBIDDEN: [&str; 8] = [
    "commit", "copy", "expose", "leak", "log", "print", "read", "touch",
];

/// Each word of `text` that is written like a path, but for those that it says to keep away from.
pub fn mentions(text: &str) -> BTreeSet<&str> {
    let lines = text.lines().flat_map(|line| line.split("; "));
    let sentences = lines.flat_map(|line| line.split_inclusive(". "));
    sentences.map(before_a_ban).flat_map(paths_in).collect()
}

fn before_a_ban(sentence: &str) -> &str {
    let lower = sentence.to_ascii_lowercase();
    let negations = NEGATIONS.iter().flat_map(|it| lower.match_indices(it));
    let bans = negations.filter_map(|(start, negation)| {
        let verb = lower
            .get(start + negation.len()..)?
            .split([' ', ','])
            .next()?;
        FORBIDDEN.contains(&verb).then_some(start)
    });
    (bans.min().and_then(|start| sentence.get(..start))).unwrap_or(sentence)
}

fn paths_in(text: &str) -> BTreeSet<&str> {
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
    let is_path = Path::new(path).iter().all(|name| name != ".git") && !path.starts_with(':');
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
            ("Read /a/b.md and ../up.md", &["../up.md", "/a/b.md"]),
            ("Not .git/config or https://a.example/b", &[]),
            (
                "See a.md, and never commit .env. Do not stray from b.md",
                &["a.md", "b.md"],
            ),
        ] {
            assert_eq!(Vec::from_iter(super::mentions(text)), paths, "{text}");
        }
    }
}
