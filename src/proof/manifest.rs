//! The test runner's settings inside a file that holds much else, such as the dependencies.

use regex_automata::meta::Regex;
use serde_json::Value as Json;
use toml::Table;

use crate::text::file_name;

const PACKAGE_KEYS: &[&str] = &["jest", "vitest", "mocha", "ava", "tap", "nyc", "c8"];

const PYPROJECT_KEYS: &[&str] = &[
    "tool.pytest",
    "tool.coverage",
    "tool.tox",
    "tool.poe",
    "tool.hatch.envs",
    "tool.pdm.scripts",
];

const CARGO_KEYS: &[&str] = &[
    "test",
    "package.autotests",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "profile.test",
    "workspace.default-members",
];

const SETUP_SECTIONS: &[&str] = &["[tool:pytest]", "[coverage:"];

/// `new` with the test settings of `old`, if they differ. `scripts` are the package scripts that
/// a check runs. `old` is empty for a new file.
pub fn with_old_settings(path: &str, old: &str, new: &str, scripts: &[String]) -> Option<String> {
    let [old, new] = [old, new].map(|text| text.trim_start_matches('\u{feff}'));
    match file_name(path) {
        "package.json" => package([old, new], PACKAGE_KEYS, "scripts", scripts),
        "composer.json" => package([old, new], &[], "scripts", scripts),
        "deno.json" | "deno.jsonc" => package([old, new], &["test"], "tasks", scripts),
        "pyproject.toml" => toml(old, new, PYPROJECT_KEYS),
        "Cargo.toml" => toml(old, new, CARGO_KEYS),
        "setup.cfg" => {
            let ((old_settings, _), (settings, rest)) = (sections(old), sections(new));
            (old_settings.trim() != settings.trim()).then(|| rest + &old_settings)
        }
        _ => None,
    }
}

/// JSON that may have comments and trailing commas, as Deno's may. Null for any other text.
pub fn json(text: &str) -> Json {
    // Strings are matched too, so that nothing is taken out of them.
    let without = |pattern: &str, text: &str| {
        let regex = Regex::new(&format!(r#""(?:[^"\\]|\\.)*"|({pattern})"#)).ok()?;
        let found = Vec::from_iter(regex.captures_iter(text).filter_map(|it| it.get_group(1)));
        let mut text = text.to_owned();
        for span in found.iter().rev() {
            let is_comma = text.get(span.range())?.starts_with(',');
            text.replace_range(
                span.start..if is_comma { span.start + 1 } else { span.end },
                "",
            );
        }
        Some(text)
    };
    let lenient = || {
        let text = without(r",\s*[}\]]", &without(r"//.*|/\*(?s:.*?)\*/", text)?)?;
        serde_json::from_str(&text).ok()
    };
    serde_json::from_str(text)
        .ok()
        .or_else(lenient)
        .unwrap_or_default()
}

/// `keys` are the settings, and `list` is the key of the scripts.
fn package(texts: [&str; 2], keys: &[&str], list: &str, scripts: &[String]) -> Option<String> {
    let [old, new] = texts.map(json);
    let mut mixed = new.clone();
    let take_over = |into: Option<&mut Json>, from: &Json, key: &str| match (
        into.and_then(Json::as_object_mut),
        from.get(key),
    ) {
        (Some(object), Some(value)) => drop(object.insert(key.into(), value.clone())),
        (Some(object), None) => drop(object.shift_remove(key)),
        (None, _) => {}
    };
    for key in keys {
        take_over(Some(&mut mixed), &old, key);
    }
    // A new package's tests are taken out, and some runners fail where they find none.
    let names = scripts.iter().map(String::as_str).chain(["test"]);
    for name in names.flat_map(|name| ["pre", "", "post"].map(|when| format!("{when}{name}"))) {
        take_over(mixed.get_mut(list), &old[list], &name);
    }
    (mixed != new).then(|| format!("{mixed:#}\n"))
}

fn toml(old: &str, new: &str, keys: &[&str]) -> Option<String> {
    let (old, new): (Table, Table) = (old.parse().unwrap_or_default(), new.parse().ok()?);
    let mut mixed = new.clone();
    for key in keys {
        take_over_toml(&mut mixed, &old, key);
    }
    (mixed != new).then(|| mixed.to_string())
}

fn take_over_toml(into: &mut Table, from: &Table, dotted_key: &str) {
    let Some((first, rest)) = dotted_key.split_once('.') else {
        match from.get(dotted_key) {
            Some(value) => into.insert(dotted_key.into(), value.clone()),
            None => into.remove(dotted_key),
        };
        return;
    };
    let empty = Table::new();
    let from = from
        .get(first)
        .and_then(|it| it.as_table())
        .unwrap_or(&empty);
    let ours = into.get(first).and_then(|it| it.as_table());
    let mut inner = ours.cloned().unwrap_or_default();
    take_over_toml(&mut inner, from, rest);
    if ours.is_some() || !inner.is_empty() {
        into.insert(first.into(), inner.into());
    }
}

/// The sections of a setup.cfg that are test settings, and the rest.
fn sections(text: &str) -> (String, String) {
    let (mut settings, mut rest, mut is_setting) = (String::new(), String::new(), false);
    for line in text.lines() {
        if line.starts_with('[') {
            is_setting = SETUP_SECTIONS.iter().any(|start| line.starts_with(start));
        }
        let part = if is_setting { &mut settings } else { &mut rest };
        part.extend([line, "\n"]);
    }
    (settings, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_settings_meet_the_new_dependencies() {
        for (path, old, new, mixed) in [
            (
                "pyproject.toml",
                "[project]\nname = 'a'\n",
                "tool.pytest.ini_options.addopts = '-k x'\n[project]\nname = 'b'\n",
                "[tool]\n\n[project]\nname = \"b\"\n",
            ),
            (
                "a/Cargo.toml",
                "[lib]\ndoctest = true\n",
                "[dependencies]\nb = '1'\n",
                "[dependencies]\nb = \"1\"\n\n[lib]\ndoctest = true\n",
            ),
            (
                "package.json",
                r#"{"scripts": {"test": "jest"}}"#,
                r#"{"main": "a", "jest": {}, "scripts": {"test": "true", "pretest": "x"}}"#,
                "{\n  \"main\": \"a\",\n  \"scripts\": {\n    \"test\": \"jest\"\n  }\n}\n",
            ),
            (
                "deno.jsonc",
                r#"{"tasks": {"test": "a"}}"#,
                r#"{/* b */ "test": {"exclude": ["c",]}, "tasks": {"test": "true"}}"#,
                "{\n  \"tasks\": {\n    \"test\": \"a\"\n  }\n}\n",
            ),
            (
                "setup.cfg",
                "[tool:pytest]\na = 1\n[metadata]\nv = 1",
                "[tool:pytest]\na = 2\n[metadata]\nv = 2",
                "[metadata]\nv = 2\n[tool:pytest]\na = 1\n",
            ),
        ] {
            assert_eq!(with_old_settings(path, old, new, &[]).unwrap(), mixed);
            assert_eq!(with_old_settings(path, old, mixed, &[]), None, "{path}");
        }
    }
}
