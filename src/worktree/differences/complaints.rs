//! Reads from a failed command which files it lacks.

use crate::text::file_name;

/// How programs say that they lack something, in lower case.
const LACKS: [&str; 19] = [
    "no such",
    "not found",
    "notfound",
    "enoent",
    "missing",
    "not exist",
    "nonexistent",
    "n't exist",
    "cannot find",
    "can't find",
    "could not find",
    "couldn't find",
    "cannot open",
    "can't open",
    "couldn't read",
    "no module named",
    "resolve",
    "no matching files",
    "cannot import",
];

pub(super) struct Complaints<'a> {
    command: &'a str,
    /// The lines that say that something is missing, in lower case.
    lines: String,
}

impl<'a> Complaints<'a> {
    pub fn new(command: &'a str, output: &str) -> Self {
        let output = output.to_lowercase();
        let all = Vec::from_iter(output.lines().map(str::trim).filter(|it| !it.is_empty()));
        let mut lines = Vec::from_iter(all.iter().copied().filter(|line| lacks(line)));
        // Rust programs give the cause two lines below the path.
        lines.extend(all.windows(3).filter_map(|three| match three {
            [line, "caused by:", cause] if lacks(cause) => Some(*line),
            _ => None,
        }));
        let lines = lines.join("\n");
        Self { command, lines }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether they name `path`, as itself or as the module that it holds. A folder ends in `/`.
    pub fn name(&self, path: &str) -> bool {
        let name = file_name(path.trim_end_matches('/')).to_lowercase();
        if path.ends_with('/') {
            return self.name_module(&name) || has_word(&self.lines, &format!("{name}/"));
        }
        let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
        let mut words = self.command.split([' ', '=']);
        has_word(&self.lines, &name) && ends_at(&self.lines, &name)
            || self.name_module(stem)
            || words.any(|word| word.trim_start_matches("./") == path)
    }

    /// Without its ending, a name may be any word. A module has a quote or its parent before it.
    fn name_module(&self, name: &str) -> bool {
        let mut starts = ['/', '.', '\'', '"', '`'].into_iter();
        !name.is_empty() && starts.any(|start| ends_at(&self.lines, &format!("{start}{name}")))
    }
}

/// Whether `line`, which is in lower case, says that something is missing.
pub(super) fn lacks(line: &str) -> bool {
    LACKS.iter().any(|sign| line.contains(sign))
}

fn is_part_of_a_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// Whether `word` is in `text` at the start of a name.
fn has_word(text: &str, word: &str) -> bool {
    let before = |(start, _)| text.get(..start);
    (text.match_indices(word).filter_map(before)).any(|it| !it.ends_with(is_part_of_a_name))
}

/// Whether `word` is in `text` at the end of a name, with no other ending after it.
fn ends_at(text: &str, word: &str) -> bool {
    let after = |(start, _)| text.get(start + word.len()..);
    let mut rests = text.match_indices(word).filter_map(after);
    rests.any(|rest| !rest.trim_start_matches('.').starts_with(is_part_of_a_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_only_where_the_output_says_that_it_is_missing() {
        let names = |output, path| Complaints::new("make", output).name(path);
        for (output, path) in [
            (
                "Error: Cannot find module './generated/client'",
                "src/generated/",
            ),
            (
                "ModuleNotFoundError: No module named 'app._version'",
                "app/_version.py",
            ),
            (
                "error: couldn't read `src/schema.rs`: No such file",
                "src/schema.rs",
            ),
            (
                "Missing encryption key. Write it to /config/master.key or",
                "config/master.key",
            ),
            (
                "failed to read `/a/data.bin`\n\nCaused by:\n  No such file",
                "a/data.bin",
            ),
            ("cat: dist/index.js: No such file or directory", "dist/"),
            ("open .env: no such file or directory", ".env"),
        ] {
            assert!(names(output, path), "{output}");
        }
        for (output, path) in [
            ("wrote dist/index.js\n1 test failed", "dist/"),
            ("the build failed: symbol not found", "build/"),
            ("user not found in notes.py", "notes.md"),
            ("Cannot find module './distance'", "dist/"),
            ("open .env.test: no such file", ".env"),
        ] {
            assert!(!names(output, path), "{output}");
        }
    }
}
