//! Keeps the rules of docs/architecture.md, and the links of the manual, true.

use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The path and the text of each file at or below `place` that has this extension.
fn files(place: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(Path::new(ROOT).join(place))
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|own| own == extension));
    let files: Vec<_> = paths
        .map(|path| (path.clone(), fs_err::read_to_string(path).unwrap()))
        .collect();
    assert!(!files.is_empty(), "no .{extension} file in {place}");
    files
}

/// The entries of the table of modules, such as `git/` and `text.rs`, in reading order.
fn layers() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    let (_, table) = page.split_once("| `src/` | Holds |").unwrap();
    let rows = table.lines().skip(2).take_while(|row| row.starts_with('|'));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split(','))
        .map(|entry| entry.trim().trim_matches('`'))
        .collect()
}

fn module_of(layer: &str) -> &str {
    layer.trim_end_matches('/').trim_end_matches(".rs")
}

/// Each line of a layer's code that is no comment, with its place.
fn code_of(layer: &str) -> Vec<(String, String)> {
    let mut code = Vec::new();
    for (path, text) in files(&format!("src/{layer}"), "rs") {
        for (index, line) in text.lines().enumerate() {
            if !line.trim_start().starts_with("//") {
                code.push((format!("{}:{}", path.display(), index + 1), line.into()));
            }
        }
    }
    code
}

/// The top modules that a line names, as `crate::a::B` or `crate::{a, b}`.
fn imports(line: &str) -> impl Iterator<Item = &str> {
    let paths = line.split("crate::").skip(1);
    paths
        .flat_map(|path| match path.strip_prefix('{') {
            Some(group) => group.split(',').map(str::trim).collect(),
            None => vec![path],
        })
        .flat_map(|path| path.split(|c: char| !c.is_alphanumeric()).next())
}

#[test]
fn the_table_lists_every_module() {
    let declared = include_str!("../../src/lib.rs").lines();
    let declared: Vec<_> = declared
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    let mut listed: Vec<_> = layers().into_iter().map(module_of).collect();
    listed.sort();
    assert_eq!(listed, declared);
}

#[test]
fn imports_point_down_the_table() {
    let found = imports("use crate::{qa, text::list}; crate::git::Oid");
    assert_eq!(found.collect::<Vec<_>>(), ["qa", "text", "git"]);

    let layers = layers();
    for (depth, layer) in layers.iter().enumerate() {
        for (place, line) in code_of(layer) {
            for module in imports(&line) {
                let is_below = layers[depth..].iter().any(|it| module_of(it) == module);
                assert!(is_below, "{place} imports `{module}`, which is above it");
            }
        }
    }
}

#[test]
fn only_the_top_prints_prompts_or_reads_the_environment() {
    let calls = [
        "print!",
        "println!",
        "dbg!",
        "anstream::std",
        "indicatif",
        "io::stdin",
        "io::stdout",
        "io::stderr",
        "env::var",
        "env::args",
        "env::current_dir",
        "env::home_dir",
        "env::temp_dir",
        "which::which(",
    ];
    let is_core = |layer: &&str| !matches!(*layer, "cli/" | "view/");
    for (place, line) in layers().into_iter().filter(is_core).flat_map(code_of) {
        for call in calls {
            assert!(!line.contains(call), "{place} uses `{call}`");
        }
    }
}

#[test]
fn one_file_holds_what_differs_between_systems() {
    for (path, text) in files("src", "rs") {
        let is_allowed = path.ends_with("process/platform.rs");
        assert_eq!(text.contains("target_os"), is_allowed, "{path:?}");
    }
}

#[test]
fn every_relative_link_leads_to_a_file() {
    let mut links = 0;
    for place in ["README.md", "docs", "examples"] {
        for (page, text) in files(place, "md") {
            for rest in text.split("](").skip(1) {
                let target = rest.split([')', '#']).next().unwrap();
                if !target.contains("://") {
                    let file = page.parent().unwrap().join(target);
                    assert!(file.exists(), "{page:?} links to {target}");
                    links += 1;
                }
            }
        }
    }
    assert!(links > 20);
}
