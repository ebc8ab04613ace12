//! Takes the files of make, npm and the like apart into their recipes.

use std::collections::BTreeMap;

use regex_automata::meta::Regex;
use serde_json::Value;

use super::manifest::json;

/// Targets, scripts, tasks and variables by name, each with all of its text.
pub type Recipes = BTreeMap<String, String>;

/// Stands for what `make` alone runs.
pub const DEFAULT: &str = ".DEFAULT_GOAL";

/// Targets and variables alike: whatever a line at the margin names, up to the next such line.
pub fn make(text: &str) -> Recipes {
    let (mut recipes, mut names) = (Recipes::new(), Vec::new());
    for line in text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'))
    {
        if !line.starts_with(char::is_whitespace) {
            let (head, _) = line.split_once([':', '=']).unwrap_or_default();
            names = head
                .trim_end_matches(['?', '+'])
                // A justfile marks a quiet recipe so.
                .trim_start_matches('@')
                .split_whitespace()
                .collect();
            if let Some(first) = names
                .first()
                .filter(|name| !name.starts_with('.') && !line.contains('='))
            {
                recipes.entry(DEFAULT.into()).or_insert(first.to_string());
            }
        }
        for name in &names {
            recipes
                .entry(name.to_string())
                .or_default()
                .extend([line, "\n"]);
        }
    }
    recipes
}

/// A script's text takes in those that npm runs before and after it.
pub fn package(text: &str) -> Recipes {
    let package: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let scripts = &package["scripts"];
    let names = scripts
        .as_object()
        .into_iter()
        .flat_map(|scripts| scripts.keys());
    let whole = |name: &str| {
        let parts = ["pre", "", "post"].map(|when| {
            scripts[format!("{when}{name}")]
                .as_str()
                .unwrap_or_default()
        });
        parts.join("\n")
    };
    names.map(|name| (name.clone(), whole(name))).collect()
}

/// One script calls another as `@name`.
pub fn composer(text: &str) -> Recipes {
    let scripts = entries(&json(text)["scripts"]).into_iter();
    scripts
        .map(|(name, text)| (name, text.replace('@', " ")))
        .collect()
}

pub fn deno(text: &str) -> Recipes {
    entries(&json(text)["tasks"])
}

/// A variable is used as `{{.NAME}}`, and the file's `env` reaches every task.
pub fn taskfile(text: &str) -> Recipes {
    let file: Value = serde_saphyr::from_str(text).unwrap_or_default();
    let mut recipes = entries(&file["tasks"]);
    for text in recipes.values_mut() {
        text.push_str(&words_of(&file["env"]));
    }
    let variables = entries(&file["vars"]).into_iter();
    recipes.extend(variables.map(|(name, text)| (format!(".{name}"), text)));
    recipes.insert(DEFAULT.into(), "default".into());
    recipes
}

fn entries(object: &Value) -> Recipes {
    let entries = object.as_object().into_iter().flatten();
    entries
        .map(|(name, value)| (name.clone(), words_of(value)))
        .collect()
}

/// The keys and values, a line each, less the descriptions.
fn words_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(words_of).collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(key, _)| !["desc", "description", "summary"].contains(&key.as_str()))
            .map(|(key, value)| format!("{key}:\n{}", words_of(value)))
            .collect(),
        other => format!("{other}\n"),
    }
}

/// What a line at the margin of a Rakefile defines. A namespace is one recipe.
const RAKE_DEFINITION: &str = r#"^(?:(?:task|multitask|namespace)[ (]+[:"']?|\S+Task\.(?:new|create)[ (]+[:"']?)([a-z_0-9]+)|^([A-Za-z_0-9]+) *="#;

pub fn rakefile(text: &str) -> Recipes {
    let mut recipes = Recipes::from([(DEFAULT.into(), "default".into())]);
    let Ok(definition) = Regex::new(RAKE_DEFINITION) else {
        return recipes;
    };
    let mut name = None;
    for line in text
        .lines()
        .filter(|it| !it.trim().is_empty() && !it.trim_start().starts_with('#'))
    {
        // A task is often inside `begin`, in case its gem is missing.
        let is_runner = line.contains("TestTask.") || line.contains("RSpec::Core::RakeTask.");
        if !line.starts_with(char::is_whitespace) || is_runner && name.is_none() {
            let line = line.trim_start();
            let found = definition.captures_iter(line).next();
            let given = found.and_then(|it| line.get(it.get_group(1).or(it.get_group(2))?.range()));
            let usual = if line.contains("RSpec") {
                "spec"
            } else {
                "test"
            };
            name = given
                .filter(|it| *it != "do")
                .or(is_runner.then_some(usual));
        }
        if let Some(name) = name {
            let words = line.replace([':', ',', '[', ']'], " ");
            recipes
                .entry(name.into())
                .or_default()
                .extend([&words, "\n"]);
        }
    }
    recipes
}
