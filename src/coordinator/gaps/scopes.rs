//! Entries of a scope that do not exist, or in which nothing could be committed.

use std::collections::BTreeSet;

use anyhow::Result;

use super::nearest::nearest;
use super::{Search, is_within};
use crate::plan::{Pattern, Root, Task};
use crate::text;
use crate::worktree::is_cache;

/// The most entries that are explained one by one.
const EXPLAINED: usize = 20;

/// An entry under `modify` or `read` that is not there when its task starts.
struct Missing<'a> {
    task: &'a Task,
    verb: &'static str,
    root: Root<'a>,
}

impl<'a> Search<'a> {
    /// `ignored` are the named paths that the base lacks and git ignores.
    pub(super) fn faults_of_scopes(&self, ignored: &BTreeSet<String>) -> Result<Vec<String>> {
        let tasks = self.tasks.iter();
        let mut warnings = Vec::from_iter(tasks.filter_map(|it| self.ignored_scope(it, ignored)));
        let missing = self.missing(ignored);
        if missing.is_empty() {
            return Ok(warnings);
        }
        let known = self.project.git.paths_of(&self.base)?;
        let paths = Vec::from_iter(missing.iter().map(|it| it.root.path));
        let elsewhere = self.branches_with(&paths)?;
        let explained = missing.iter().filter_map(|missing| {
            let branch = elsewhere.iter().find(|it| it.0 == missing.root.path);
            self.explain(missing, branch.map(|it| it.1.as_str()), &known)
        });
        warnings.extend(explained.take(EXPLAINED));
        Ok(warnings)
    }

    fn ignored_scope(&self, task: &Task, ignored: &BTreeSet<String>) -> Option<String> {
        let may_unignore = |task: &Task| task.scope.allows(".gitignore") && !task.fixes_base;
        if may_unignore(task) || self.needs_of(task).any(may_unignore) {
            return None;
        }
        // An alternative that git does not ignore leaves the worker a choice.
        let is_ignored = |pattern: &&Pattern| {
            let mut roots = pattern.roots().peekable();
            roots.peek().is_some() && roots.all(|root| ignored.contains(root.path))
        };
        let closed = text::list(task.scope.writable().filter(is_ignored), super::LISTED);
        (!closed.is_empty()).then(|| {
            format!(
                "{} is to write {closed}, which git ignores, so that work would not be committed",
                task.slug
            )
        })
    }

    fn missing(&self, ignored: &BTreeSet<String>) -> Vec<Missing<'a>> {
        let mut missing = Vec::new();
        for &task in self.tasks {
            for (verb, patterns) in [("modify", &task.scope.modify), ("read", &task.scope.read)] {
                // An ignored path that is there, or is to be written, has a warning of its own.
                let is_explained = |path: &str| {
                    ignored.contains(path) && (verb == "modify" || self.on_disk(path).exists())
                };
                let is_there = |root: Root| {
                    let mut makers = self.needs_of(task).chain([task]);
                    self.is_on_base(root.path)
                        || is_explained(root.path)
                        || self.is_uncommitted(root.path)
                        || self.submodule_above(root.path).is_some()
                        || is_within(root.path, ".swarm")
                        || is_cache(&self.revision.layout.checkout, root.path)
                        || makers.any(|maker| reaches(&maker.scope.create, root))
                };
                // Of `app.{js,ts}`, one is enough.
                let absent = patterns.iter().filter(|it| !it.roots().any(is_there));
                let roots = absent.filter_map(|pattern| pattern.roots().next());
                missing.extend(roots.map(|root| Missing { task, verb, root }));
            }
        }
        missing
    }

    /// `None` if the entry is more likely meant than mistaken.
    fn explain(&self, missing: &Missing, branch: Option<&str>, known: &[String]) -> Option<String> {
        let &Missing { task, verb, root } = missing;
        let tasks = self.revision.plan.tasks.iter();
        let mut creators = tasks.filter(|other| reaches(&other.scope.create, root));
        let may_write = |need: &Task| !need.fixes_base && reaches(&need.scope.modify, root);
        let is_file = !root.is_folder && text::file_name(root.path).contains('.');
        let advice = if let Some(creator) = creators.next() {
            format!(". {} creates it, so put that under `needs`", creator.slug)
        } else if let Some(meant) = nearest(root.path, known).filter(|_| branch.is_none()) {
            format!(". Did you mean {meant}?")
        } else if self.needs_of(task).any(may_write) || verb == "modify" && !is_file {
            // A new folder under `modify` is common, and does no harm.
            return None;
        } else if let Some(branch) = branch {
            format!(". It is on {branch}")
        } else if verb == "modify" {
            ". If it is new, list it under `create`".into()
        } else {
            String::new()
        };
        Some(format!(
            "{} is to {verb} {}, which is not on {}{advice}",
            task.slug, root.path, self.revision.base
        ))
    }
}

/// Whether any of `patterns` matches `root`, or something below it.
fn reaches(patterns: &[Pattern], root: Root) -> bool {
    patterns.iter().any(|pattern| {
        pattern.matches(root.path)
            || pattern.roots().any(|own| is_within(own.path, root.path))
            || root.is_folder && pattern.matches(&format!("{}/any", root.path))
    })
}
