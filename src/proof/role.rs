//! What a file is to the proof: a test, a setting of the test runner, code, or none of these.

use crate::plan::Pattern;
use crate::stack::any_names;
use crate::text::file_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A test, or a helper, fixture or snapshot of tests.
    Test,
    /// The whole file tells a runner which tests to run, and how.
    Settings,
    Code,
    /// Prose, styles, data and config, which need no test.
    Other,
}

const TEST_FOLDERS: &[&str] = &[
    "test",
    "tests",
    "testdata",
    "test_data",
    "test-data",
    "testsuite",
    "unittests",
    "e2e",
];

/// Inside the sources, a folder of these names is more often part of the program.
const OUTER_TEST_FOLDERS: &[&str] = &["spec", "specs", "t", "fixtures", "test-d"];
/// Anywhere, these hold what tests expect, as long as that is no program.
const EXPECTATION_FOLDERS: &[&str] = &["fixtures", "golden", "goldens", "snapshots", "expected"];

/// The languages whose tests have names such as `ParserTest` and folders such as `commonTest`.
const CLASS_EXTENSIONS: &[&str] = &[
    "java", "kt", "scala", "groovy", "cs", "fs", "vb", "swift", "m", "mm", "php", "hs", "elm",
    "cpp", "cc",
];

const SOURCE_FOLDERS: &[&str] = &["src", "lib", "app", "pkg", "internal", "cmd"];

const TEST_EXTENSIONS: &[&str] = &["snap", "golden", "feature", "bats", "t"];

/// An extension that is not listed means code, so that an unknown language needs its tests too.
const OTHER_EXTENSIONS: &[&str] = &[
    // Prose.
    "md",
    "markdown",
    "mdx",
    "rst",
    "txt",
    "adoc",
    "asciidoc",
    "org",
    "tex",
    "bib",
    "rtf",
    "pod",
    "rdoc",
    "1",
    "5",
    "man",
    "cff",
    "license",
    "po",
    "pot",
    "ftl",
    "xlf",
    "strings",
    // Styles and pictures.
    "css",
    "scss",
    "sass",
    "less",
    "styl",
    "svg",
    "dot",
    "mmd",
    "drawio",
    // Data.
    "json",
    "jsonc",
    "json5",
    "jsonl",
    "ndjson",
    "geojson",
    "csv",
    "tsv",
    "xml",
    "xsd",
    "dat",
    "log",
    "map",
    "pem",
    "crt",
    "typed",
    // Config.
    "yaml",
    "yml",
    "toml",
    "ini",
    "cfg",
    "conf",
    "config",
    "properties",
    "env",
    "example",
    "sample",
    "lock",
    "sum",
    "mod",
    "work",
    "in",
    "plist",
    "webmanifest",
    "csproj",
    "fsproj",
    "vbproj",
    "sln",
    "slnx",
    "resolved",
    "props",
    "gradle",
    "gemspec",
    "nix",
    "dockerfile",
];

impl Role {
    /// `patterns` are the config's `tests`. `text` is `None` for a file that is no text.
    pub fn of(path: &str, patterns: &[Pattern], is_executable: bool, text: Option<&str>) -> Self {
        if any_names(path, |it| &it.test_settings) {
            Self::Settings
        } else if has_test_name(path) || patterns.iter().any(|pattern| pattern.matches(path)) {
            Self::Test
        } else if text.is_some_and(|text| is_program(path, is_executable, text)) {
            Self::Code
        } else {
            Self::Other
        }
    }
}

/// In lower case. A name such as `.gitignore` has none.
pub fn extension(path: &str) -> Option<String> {
    let (_, extension) = file_name(path).trim_start_matches('.').rsplit_once('.')?;
    Some(extension.to_ascii_lowercase())
}

/// The name of a file without its extension.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// Whether such a file lists the sources and the tests one by one.
pub fn is_build_file(path: &str) -> bool {
    let names = ["makefile", "gnumakefile", "cmakelists"];
    names.contains(&stem(path).to_lowercase().as_str())
}

/// Whether a file is written in a programming language, and is no tool's config.
pub fn is_program(path: &str, is_executable: bool, text: &str) -> bool {
    let name = file_name(path);
    let is_config = any_names(path, |it| &it.config_programs)
        || name.starts_with('.')
        || name.starts_with("Dockerfile")
        || name.contains(".config.") && !path.split('/').any(|it| SOURCE_FOLDERS.contains(&it))
        || name == "conf.py" && path.starts_with("doc");
    match extension(path).as_deref() {
        _ if is_config => false,
        None => is_executable || text.starts_with("#!"),
        Some("html" | "htm") => text.contains("<script"),
        Some(extension) => !OTHER_EXTENSIONS.contains(&extension),
    }
}

fn has_test_name(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let extension = extension(name).unwrap_or_default();
    let stem = stem(name);
    let is_program = !OTHER_EXTENSIONS.contains(&extension.as_str());
    let is_class = CLASS_EXTENSIONS.contains(&extension.as_str()) && !path.contains("src/main/");
    let mut is_in_sources = false;
    for folder in folders.split('/') {
        let lower = folder.to_ascii_lowercase();
        if TEST_FOLDERS.contains(&lower.as_str())
            || OUTER_TEST_FOLDERS.contains(&folder) && !is_in_sources
            || EXPECTATION_FOLDERS.contains(&folder) && !is_program
            || folder.ends_with("Test") && (is_class || !is_program)
            || [".Tests", "Tests", "_tests", "-tests"]
                .iter()
                .any(|end| folder.ends_with(end))
        {
            return true;
        }
        is_in_sources |= SOURCE_FOLDERS.contains(&folder);
    }
    // Go knows a test by one name alone.
    let is_stacks = any_names(path, |it| &it.tests);
    if is_stacks || extension == "go" {
        return is_stacks;
    }
    let is_marked = |word: &str| {
        stem.split('.').skip(1).any(|part| part == word)
            || stem
                .strip_suffix(word)
                .is_some_and(|rest| rest.ends_with(['_', '-']))
    };
    TEST_EXTENSIONS.contains(&extension.as_str())
        || ["test", "tests", "test-d", "tst", "cy", "unittest"]
            .into_iter()
            .any(is_marked)
        || ["test_", "test-", "tests_"]
            .iter()
            .any(|start| stem.starts_with(start))
        || ["test", "tests"].contains(&stem)
        || is_program && is_marked("spec")
        || is_class
            && ["Test", "Tests", "Spec", "IT"]
                .iter()
                .any(|end| stem.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_each_role_by_the_usual_names() {
        let tests = "tests/a.rs a_test.go src/a.spec.ts src/__tests__/a.js test_a.py FooTest.java \
            spec/a_spec.rb src/tests.rs test.js a/testdata/in.json App.Tests/A.cs a.test-d.ts \
            src/snapshots/a.snap internal/p/fixtures/a.txt src/commonTest/kotlin/A.kt";
        let settings = "conftest.py tests/conftest.py web/vitest.config.ts .cargo/config.toml";
        let code = "src/latest.rs contest/a.py src/spec/mod.rs test_util.go a.zig schema.sql \
            src/app.config.ts src/OpenApiSpec.js src/abTest/a.js src/main/java/ApiSpec.java \
            src/fixtures/load.py";
        let other = "README README.md a.css data/a.json openapi-spec.yaml go.mod .gitignore \
            eslint.config.js docs/conf.py index.html Makefile";
        for (paths, role) in [
            (tests, Role::Test),
            (settings, Role::Settings),
            (code, Role::Code),
            (other, Role::Other),
        ] {
            for path in paths.split_whitespace() {
                assert_eq!(Role::of(path, &[], false, Some("")), role, "{path}");
            }
        }
    }

    #[test]
    fn the_content_decides_where_the_name_does_not() {
        let role = |path, is_executable, text| Role::of(path, &[], is_executable, text);
        assert_eq!(role("bin/tool", false, Some("#!/bin/sh")), Role::Code);
        assert_eq!(role("bin/tool", true, Some("")), Role::Code);
        assert_eq!(role("a.html", false, Some("<script>")), Role::Code);
        assert_eq!(role("logo.png", false, None), Role::Other);
    }
}
