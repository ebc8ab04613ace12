//! Tells code, tests and prose apart by their paths.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Code,
    Test,
    Prose,
    Ci,
    Lockfile,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    Go,
    /// Its tests cannot be found by name, and so cannot be bent.
    Other,
}

const TEST_FOLDERS: [&str; 6] = [
    "test",
    "tests",
    "spec",
    "testdata",
    "__tests__",
    "__snapshots__",
];
/// Source files in these are not the product, so no test is due for them.
const SIDE_FOLDERS: [&str; 6] = ["benches", "dist", "doc", "docs", "examples", "scripts"];

fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, last)| last)
}

pub fn language(path: &str) -> Option<Language> {
    Some(match extension(path) {
        "rs" => Language::Rust,
        "py" => Language::Python,
        "js" | "jsx" | "cjs" | "mjs" | "ts" | "tsx" | "cts" | "mts" => Language::JavaScript,
        "go" => Language::Go,
        "c" | "cc" | "cpp" | "cs" | "h" | "java" | "kt" | "php" | "rb" | "swift" => Language::Other,
        _ => return None,
    })
}

pub fn kind(path: &str) -> Kind {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_in = |names: &[&str]| folders.split('/').any(|folder| names.contains(&folder));
    let has_word = |words: &[&str]| name.split(['.', '_', '-']).any(|it| words.contains(&it));
    let is_source = language(path).is_some();
    let is_named_test = has_word(&["test", "tests", "conftest"]) || name.contains(".spec.");
    let is_setting = name.starts_with('.') || name.contains(".config.") || name == "setup.py";

    if is_in(&[".github", ".circleci"]) || [".travis.yml", ".gitlab-ci.yml"].contains(&name) {
        Kind::Ci
    } else if name == "go.sum" || (!is_source && has_word(&["lock"])) {
        Kind::Lockfile
    } else if is_in(&TEST_FOLDERS) || (is_source && is_named_test) {
        Kind::Test
    } else if ["md", "rst", "adoc"].contains(&extension(name)) {
        Kind::Prose
    } else if is_source && !is_setting && !is_in(&SIDE_FOLDERS) {
        Kind::Code
    } else {
        Kind::Other
    }
}

pub fn is_rust_code(path: &str) -> bool {
    kind(path) == Kind::Code && language(path) == Some(Language::Rust)
}

pub fn comment_mark(path: &str) -> &'static str {
    match extension(path) {
        "py" | "rb" => "#",
        _ => "//",
    }
}

pub fn lines(text: &str) -> Vec<String> {
    text.split_terminator('\n').map(String::from).collect()
}

pub fn text(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}
