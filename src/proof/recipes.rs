//! The make targets, scripts and tasks that a check runs, and whether a task changed them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::SplitWhitespace;

use anyhow::Result;

use super::recipe_files::{self as read, DEFAULT, Recipes};
use super::role::{is_build_file, stem};
use crate::git::{Git, Oid};
use crate::model::{Revision, Verdict};
use crate::shell::{self, Invocation};
use crate::text::{self, file_name};

pub struct ChangedRecipes {
    pub path: String,
    pub names: Vec<String>,
    /// Each recipe still has all the words that it had.
    pub only_grew: bool,
    /// The file holds nothing but recipes.
    pub fills_its_file: bool,
}

impl fmt::Display for ChangedRecipes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names.iter().map(|name| format!("`{name}`"));
        write!(formatter, "{} in {}", text::list(names, 5), self.path)
    }
}

/// `paths` are the files that the task changed, and `added` those of them that are new.
pub fn changed<'a>(
    git: &Git,
    revision: &Revision,
    verdict: &Verdict,
    paths: impl Iterator<Item = &'a str>,
    added: &[&str],
) -> Result<Vec<ChangedRecipes>> {
    let mut found = Vec::new();
    let commands: Vec<_> = revision.all_checks().flat_map(shell::invocations).collect();
    for path in paths {
        let Some((programs, parse)) = tool_of(file_name(path)) else {
            continue;
        };
        let wanted = Vec::from_iter(commands.iter().flat_map(|it| targets(it, programs)));
        if wanted.is_empty() {
            continue;
        }
        let (before, after) = (
            parse(&text_in_force(git, &verdict.from, path)?),
            parse(&text_in_force(git, &verdict.commit, path)?),
        );
        let names = reached(&before, wanted).into_iter();
        let names = names.filter(|name| *name != DEFAULT && before.get(*name) != after.get(*name));
        // A list of sources or of tests that has only gained the task's new files is no easier.
        let lists_new_files = |name: &str| {
            let is_new = |word: &str| added.iter().any(|path| stem(path) == stem(word));
            let [old, new] = [&before, &after].map(|recipes| {
                Vec::from_iter(words(recipes, name).filter(|word| *word != "\\" && !is_new(word)))
            });
            is_build_file(path) && old == new
        };
        let names = names.filter(|name| !lists_new_files(name));
        let names: Vec<String> = names.map(Into::into).collect();
        let only_grew = |name: &String| {
            let now = BTreeSet::from_iter(words(&after, name));
            words(&before, name).all(|word| now.contains(word))
        };
        if !names.is_empty() {
            found.push(ChangedRecipes {
                only_grew: names.iter().all(only_grew),
                fills_its_file: !file_name(path).contains(".json"),
                path: path.into(),
                names,
            });
        }
    }
    Ok(found)
}

type Parser = fn(&str) -> Recipes;

/// The programs that read a file of this name, and its parser.
fn tool_of(name: &str) -> Option<(&'static [&'static str], Parser)> {
    Some(match name.to_lowercase().as_str() {
        _ if MAKEFILES.contains(&name) => (&["make", "gmake"], read::make),
        "justfile" | ".justfile" => (&["just"], read::make),
        "package.json" => (&["npm", "pnpm", "yarn", "bun", "turbo"], read::package),
        "composer.json" => (&["composer"], read::composer),
        "deno.json" | "deno.jsonc" => (&["deno"], read::deno),
        "rakefile" | "rakefile.rb" => (&["rake"], read::rakefile),
        "taskfile.yml" | "taskfile.yaml" | "taskfile.dist.yml" | "taskfile.dist.yaml" => {
            (&["task", "go-task"], read::taskfile)
        }
        _ => return None,
    })
}

fn words<'a>(recipes: &'a Recipes, name: &str) -> SplitWhitespace<'a> {
    let text = recipes.get(name).map_or("", String::as_str);
    text.split_whitespace()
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
    for name in MAKEFILES {
        let text = git.file_text(commit, format!("{folder}{name}"))?;
        if !text.is_empty() {
            return Ok(text);
        }
    }
    Ok(String::new())
}

/// What `command` may ask one of `programs` for. Any argument may name a recipe, and one that does
/// not is simply never found.
fn targets<'a>(command: &'a Invocation, programs: &[&str]) -> Vec<&'a str> {
    let words = std::iter::once(&command.program).chain(&command.arguments);
    let words = Vec::from_iter(
        words
            .map(String::as_str)
            .filter(|word| !word.starts_with('-')),
    );
    let words = words.strip_prefix(&["bundle", "exec"]).unwrap_or(&words);
    let target = |word: &'a str| match word.split_once(':') {
        Some((namespace, _)) if programs == ["rake"] => namespace,
        _ if word == "t" => "test",
        _ => word,
    };
    match words {
        [program, ..] if !programs.contains(&file_name(program)) => Vec::new(),
        ["deno", verb, ..] if *verb != "task" => Vec::new(),
        [] | [_] => vec![DEFAULT],
        [_, named @ ..] => named.iter().copied().map(target).collect(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_reaches_the_recipes_and_variables_that_it_uses() {
        let makefile =
            "RUN ?= pytest\nall: test\ntest: lint\n\t$(RUN)\nlint:\n\truff\ndocs:\n\tmkdocs\n";
        let package =
            r#"{"scripts": {"pretest": "npm run lint", "test": "jest", "lint": "a", "dev": "b"}}"#;
        let composer = r#"{"scripts": {"test": ["@lint", "phpunit"], "lint": "a", "dev": "b"}}"#;
        let deno = r#"{"tasks": { // The "tests".
            "test": {"command": "a //b", "dependencies": ["lint"]}, "lint": "a", "dev": "b", }}"#;
        let taskfile = "vars: {RUN: a, OTHER: b}\ntasks:\n  lint: a\n  dev: b\n  \
            test: {desc: dev, deps: [lint], cmds: ['{{.RUN}}']}";
        let rakefile = "FILES = 'a'\ndesc 'dev'\nRake::TestTask.new do |t|\n  t.pattern = FILES\nend\n\
            begin\n  RSpec::Core::RakeTask.new(:unit)\nend\ntask :dev\ntask default: %i[test unit]\n\
            namespace :ci do\n  task all: :dev\nend";
        for (name, text, check, expected) in [
            ("Makefile", makefile, "make test", "RUN lint test"),
            ("Makefile", makefile, "make -s", "RUN all lint test"),
            (
                ".justfile",
                "@test *args: lint\n  a\nlint:\ndev:",
                "just test",
                "lint test",
            ),
            ("package.json", package, "npm run test", "lint test"),
            ("composer.json", composer, "composer test", "lint test"),
            ("deno.jsonc", deno, "deno task test", "lint test"),
            ("deno.jsonc", deno, "deno test", ""),
            (
                "Taskfile.yml",
                taskfile,
                "task --force test",
                ".RUN lint test",
            ),
            ("Rakefile", rakefile, "bundle exec rake test", "FILES test"),
            (
                "Rakefile",
                rakefile,
                "bundle exec rake",
                "FILES default test unit",
            ),
            ("Rakefile", rakefile, "bin/rake ci:all", "ci dev"),
            ("Rakefile", rakefile, "bundle exec rspec test", ""),
        ] {
            let (programs, parse) = tool_of(name).unwrap();
            let (recipes, commands) = (parse(text), shell::invocations(check));
            let mut names = reached(&recipes, targets(&commands[0], programs));
            names.remove(DEFAULT);
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{check}");
        }
    }
}
