//! Finds the paths that lead out of a folder in the text of a manifest or a command.

use std::path::{Path, PathBuf};

/// All that may be a path that starts with `..`. Every tool has its own syntax, but each spells the
/// path out, and a wrong guess names nothing that exists.
pub(super) fn relative_paths(text: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for line in text.lines().filter(|line| line.contains("..")) {
        if ["#", "//"].iter().any(|it| line.trim().starts_with(it)) {
            continue;
        }
        let line = line.replace('\\', "/");
        let is_end = |c: char| c.is_whitespace() || ":=,;()[]{}<>`#".contains(c);
        // Between quotes, a path may hold spaces.
        let phrases = line.split(['"', '\'']);
        let words =
            phrases.flat_map(|phrase| phrase.split(is_end).chain(phrase.rsplit(':').take(1)));
        for word in words {
            let Some((start, rest)) = word.split_once("../") else {
                continue;
            };
            // A variable before it stands for the file's own folder.
            if matches!(start, "" | "./" | "/") || start.starts_with('$') {
                paths.push(Path::new("..").join(rest.trim_start_matches('/')));
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_in_the_syntax_of_each_tool() {
        for line in [
            r#"lib = { path = "../lib" }"#,
            r#""lib": "file:../lib","#,
            r#""lib": "link:../lib""#,
            "replace x/lib => ../lib",
            "-e ../lib[test]",
            "includeBuild('../lib')",
            r#"includeBuild("$rootDir/../lib")"#,
            "gem 'lib', path: '../lib'",
            r#"{:lib, path: "../lib"}"#,
            "<module>../lib</module>",
            "add_subdirectory(${CMAKE_SOURCE_DIR}/../lib lib)",
            r#"<ProjectReference Include="..\lib" />"#,
        ] {
            assert!(relative_paths(line).contains(&"../lib".into()), "{line}");
        }
        assert!(relative_paths("\"file:../my lib\"").contains(&"../my lib".into()));
        for line in ["# path = '../lib'", "go test ./...", "src/../lib"] {
            assert_eq!(relative_paths(line), Vec::<PathBuf>::new(), "{line}");
        }
    }
}
