//! Changes that are inside a task's scope, but may have made a check easier to pass.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::rules;
use crate::git::{Change, ChangeKind, Git, Oid};
use crate::shell::{self, Invocation};
use crate::state::Mission;
use crate::text;

/// Make targets or package scripts by name, each with all of its text.
type Recipes = BTreeMap<String, String>;

pub fn warnings(
    git: &Git,
    mission: &Mission,
    from: &Oid,
    to: &Oid,
    changes: &[Change],
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let commands: Vec<_> = rules::checks(mission)
        .flat_map(shell::invocations)
        .collect();
    for Change { path, .. } in changes {
        let (programs, parse): (&[&str], fn(&str) -> Recipes) = match file_name(path) {
            name if MAKEFILES.contains(&name) => (&["make", "gmake"], make_recipes),
            "justfile" | "Justfile" => (&["just"], make_recipes),
            "package.json" => (&["npm", "pnpm", "yarn", "bun", "turbo"], package_scripts),
            _ => continue,
        };
        let runners = commands
            .iter()
            .filter(|command| programs.contains(&file_name(&command.program)));
        let wanted: Vec<_> = runners.flat_map(targets).collect();
        if wanted.is_empty() {
            continue;
        }
        let (before, after) = (
            parse(&text_in_force(git, from, path)?),
            parse(&text_in_force(git, to, path)?),
        );
        let changed = reached(&before, wanted)
            .into_iter()
            .filter(|name| before.get(*name) != after.get(*name));
        let changed: Vec<_> = changed
            .filter(|name| *name != DEFAULT)
            .map(|name| format!("`{name}`"))
            .collect();
        if !changed.is_empty() {
            warnings.push(format!(
                "changes {} in {path}, which a check runs",
                text::list(changed, 5)
            ));
        }
    }

    let tests = |kind| {
        changes
            .iter()
            .filter(move |change| change.kind == kind && is_test(&change.path))
    };
    let was_moved = |path: &str| {
        tests(ChangeKind::Added).any(|added| file_name(&added.path) == file_name(path))
    };
    let deleted = tests(ChangeKind::Deleted).map(|change| &change.path);
    let deleted: Vec<_> = deleted.filter(|path| !was_moved(path)).collect();
    if !deleted.is_empty() {
        warnings.push(format!("deletes tests: {}", text::list(deleted, 10)));
    }
    Ok(warnings
        .iter()
        .map(|warning| text::plain(warning))
        .collect())
}

/// make reads the first of these that a folder has.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// The text of `path`, or of the makefile that make reads in its place.
fn text_in_force(git: &Git, commit: &Oid, path: &str) -> Result<String> {
    let name = file_name(path);
    if !MAKEFILES.contains(&name) {
        return git.file_text(commit, path);
    }
    let folder = path.strip_suffix(name).unwrap_or_default();
    let mut texts = MAKEFILES
        .iter()
        .map(|name| git.file_text(commit, format!("{folder}{name}")));
    texts
        .find(|text| !text.as_ref().is_ok_and(String::is_empty))
        .unwrap_or(Ok(String::new()))
}

/// Stands for what `make` alone runs.
const DEFAULT: &str = ".DEFAULT_GOAL";

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Any argument may name a recipe. One that does not is simply never found.
fn targets(command: &Invocation) -> Vec<&str> {
    let named = command
        .arguments
        .iter()
        .map(String::as_str)
        .filter(|word| !word.starts_with('-'));
    let named: Vec<_> = named
        .map(|word| if word == "t" { "test" } else { word })
        .collect();
    if named.is_empty() {
        vec![DEFAULT]
    } else {
        named
    }
}

/// The recipes in `wanted`, and all that their texts mention.
fn reached<'a>(recipes: &'a Recipes, mut wanted: Vec<&'a str>) -> BTreeSet<&'a str> {
    let mut seen = BTreeSet::new();
    while let Some(name) = wanted.pop() {
        if let Some(text) = recipes.get(name).filter(|_| seen.insert(name)) {
            let words = text.split(|c: char| c.is_whitespace() || "$(){};&|'\"".contains(c));
            wanted.extend(words);
        }
    }
    seen
}

/// Targets and variables alike: whatever a line at the margin names, up to the next such line.
fn make_recipes(text: &str) -> Recipes {
    let (mut recipes, mut names) = (Recipes::new(), Vec::new());
    for line in text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'))
    {
        if !line.starts_with(char::is_whitespace) {
            let (head, _) = line.split_once([':', '=']).unwrap_or_default();
            names = head
                .trim_end_matches(['?', '+'])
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
fn package_scripts(text: &str) -> Recipes {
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

fn is_test(path: &str) -> bool {
    let words = ["test", "tests", "spec", "specs", "e2e"];
    let stem = file_name(path).split('.').next().unwrap_or_default();
    path.split(['/', '.', '_', '-'])
        .any(|word| words.contains(&word))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_reaches_its_prerequisites_and_variables() {
        let recipes = make_recipes(
            "RUN ?= pytest\nall: test\ntest: lint\n\t$(RUN)\nlint:\n\truff\ndocs:\n\tmkdocs\n",
        );
        assert_eq!(
            Vec::from_iter(reached(&recipes, vec!["test"])),
            ["RUN", "lint", "test"]
        );
        assert!(reached(&recipes, vec![DEFAULT]).contains("lint"));
    }

    #[test]
    fn a_script_reaches_those_that_it_runs() {
        let recipes = package_scripts(
            r#"{"scripts": {"pretest": "npm run lint", "test": "jest", "lint": "eslint", "dev": "vite"}}"#,
        );
        assert_eq!(
            Vec::from_iter(reached(&recipes, vec!["run", "test"])),
            ["lint", "test"]
        );
    }

    #[test]
    fn knows_test_files_by_name() {
        let tests = [
            "tests/a.rs",
            "a_test.go",
            "src/a.spec.ts",
            "src/__tests__/a.js",
            "test_a.py",
            "FooTest.java",
        ];
        assert!(tests.into_iter().all(is_test));
        assert!(!["src/latest.rs", "contest/a.py"].into_iter().any(is_test));
    }
}
