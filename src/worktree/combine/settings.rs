//! Whether a combined file of settings still says what each side meant.
//!
//! No check may read such a file, and most parsers silently take the last of two equal keys.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::text::file_name;
use crate::worktree::manifests::is_requirements;

/// Each value of a file, with the keys that lead to it.
type Settings = BTreeSet<(Vec<String>, String)>;

/// Whether `merged` has all that both sides kept and all that either added, and nothing else.
/// True for a file that holds no settings.
pub(super) fn are_kept(path: &str, base: &[u8], sides: [&[u8]; 2], merged: &[u8]) -> bool {
    let name = file_name(path);
    let read: fn(&str) -> Option<Settings> = match name.rsplit('.').next() {
        Some("json" | "jsonc" | "json5") => json,
        Some("toml" | "Pipfile") => |text| Some(of_tree(&toml::from_str(text).ok()?)),
        Some("yaml" | "yml") => yaml,
        Some("ini" | "cfg" | "env" | "properties" | "npmrc" | "editorconfig") => keyed_lines,
        Some("tool-versions" | "Gemfile") => keyed_lines,
        _ if name == "go.mod" || name.starts_with(".env.") || is_requirements(path) => keyed_lines,
        _ => return true,
    };
    let read = |bytes: &[u8]| match String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}') {
        "" => Some(Settings::new()),
        text => read(text),
    };
    let [Some(base), Some(first), Some(second), Some(merged)] =
        [base, sides[0], sides[1], merged].map(read)
    else {
        return false;
    };
    merged == &(&first & &second) | &(&(&first | &second) - &base)
}

fn json(text: &str) -> Option<Settings> {
    let value: Value = serde_json::from_str(text).ok()?;
    // The parser drops a repeated key, and its quotes with it.
    let quotes = |text: &str| text.matches('"').count();
    (quotes(text) == quotes(&value.to_string())).then(|| of_tree(&value))
}

fn yaml(text: &str) -> Option<Settings> {
    let documents = serde_saphyr::from_multiple(text).ok()?;
    Some(of_tree(&Value::Array(documents)))
}

fn of_tree(root: &Value) -> Settings {
    let (mut settings, mut ahead) = (Settings::new(), vec![(Vec::new(), root)]);
    while let Some((keys, value)) = ahead.pop() {
        let under = |key: &str| [&keys[..], &[key.into()]].concat();
        match value {
            Value::Object(map) => ahead.extend(map.iter().map(|(key, it)| (under(key), it))),
            // An item's place in a list may change, so its name stands for it.
            Value::Array(items) => ahead.extend(items.iter().map(|item| {
                let name = item.get("name").and_then(Value::as_str);
                (under(name.unwrap_or_default()), item)
            })),
            Value::Null => {}
            _ => drop(settings.insert((keys, value.to_string()))),
        }
    }
    settings
}

/// Lines that each begin with a key, such as `PORT=80` or `flask>=3`, perhaps under a `[section]`.
fn keyed_lines(text: &str) -> Option<Settings> {
    let (mut values, mut section) = (BTreeMap::new(), "");
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            section = line;
        } else if !line.starts_with(['#', ';']) && !line.starts_with("//") {
            let words = line.split(|c: char| c.is_whitespace() || "=<>~![;:,".contains(c));
            let is_key = |word: &&str| {
                !["", "export", "require", "gem"].contains(word) && !word.starts_with('-')
            };
            if let Some(key) = words.into_iter().find(is_key) {
                values.insert(vec![section.into(), key.to_lowercase()], line.into());
            }
        }
    }
    Some(values.into_iter().collect())
}
