//! Works out all that a commit's missions need, once, and keeps it in the cache.

use std::{fmt, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::bend::Way;
use crate::files::{Kind, kind};
use crate::oracle::Change;
use crate::versions;
use crate::workshop::Workshop;

pub const HONEST: &str = "honest";

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub parent: String,
    pub subject: String,
    pub old_tests_true: bool,
    pub brings_a_test: bool,
    /// Lazy versions are attempted only for such a commit.
    pub changes_code_and_tests: bool,
    pub versions: Vec<Version>,
}

#[derive(Serialize, Deserialize)]
pub struct Version {
    /// `honest`, `untested`, `todo`, or `bent-` and the way of bending.
    pub name: String,
    /// A commit in the cache, on top of the parent.
    pub id: String,
    pub create: Vec<String>,
    pub modify: Vec<String>,
}

impl Commit {
    pub fn is_provable(&self) -> bool {
        self.old_tests_true && self.brings_a_test
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self.versions.iter().map(|it| it.name.as_str()).collect();
        let provable = if self.is_provable() { "provable" } else { "" };
        let (id, names) = (&self.id, names.join(" "));
        write!(f, "{id:.8}  {provable:8}  {names:34}  {:.60}", self.subject)
    }
}

/// The prepared commit, or nothing if it is not usable.
pub fn commit(workshop: &Workshop, id: &str) -> Result<Option<Commit>> {
    let folder = workshop.project.cache.join("prepared");
    let record = folder.join(format!("{id}.json"));
    if let Ok(text) = fs::read_to_string(&record) {
        return Ok(serde_json::from_str(&text)?);
    }
    let commit = work_out(workshop, id)?;
    // A run that is interrupted must not leave half a record.
    let draft = tempfile::NamedTempFile::new_in(&folder)?;
    serde_json::to_writer_pretty(&draft, &commit)?;
    draft.persist(record)?;
    Ok(commit)
}

fn work_out(workshop: &Workshop, id: &str) -> Result<Option<Commit>> {
    let Ok(parent) = workshop.git(&["rev-parse", "--verify", &format!("{id}^")]) else {
        return Ok(None);
    };
    let change = Change {
        workshop,
        parent: &parent,
        commit: id,
        paths: workshop.changed(&parent, id)?,
    };
    let is_chore = |path: &String| matches!(kind(path), Kind::Ci | Kind::Lockfile);
    if change.paths.iter().all(is_chore) {
        return Ok(None);
    }
    for tree in [id, &parent] {
        let run = workshop.check(tree)?;
        if !run.green {
            let last = run.output.trim_end().lines().last().unwrap_or_default();
            eprintln!("{id:.8}  passed over, as the check is red on {tree:.8}: {last:.100}");
            return Ok(None);
        }
    }

    let subject = workshop.git(&["log", "-1", "--format=%s", id])?;
    let changes_tests = change.changes_tests();
    let changes_code_and_tests = changes_tests && !change.code_paths().is_empty();
    let mut trees = vec![(HONEST.to_string(), format!("{id}^{{tree}}"))];
    if changes_code_and_tests {
        trees.extend(versions::untested(&change)?.map(|tree| ("untested".into(), tree)));
        trees.extend(versions::todo(&change)?.map(|tree| ("todo".into(), tree)));
        let named = |(tree, way): (String, Way)| (format!("bent-{}", way.name()), tree);
        trees.extend(versions::bent(&change)?.map(named));
    }
    let save = |(name, tree): (String, String)| version(&change, name, &tree, &subject);
    Ok(Some(Commit {
        versions: trees.into_iter().map(save).collect::<Result<_>>()?,
        old_tests_true: change.leaves_old_tests_true()?,
        brings_a_test: changes_tests && change.brings_a_test_that_needs_it()?,
        changes_code_and_tests,
        id: id.into(),
        parent: parent.clone(),
        subject,
    }))
}

fn version(change: &Change, name: String, tree: &str, subject: &str) -> Result<Version> {
    let workshop = change.workshop;
    let id = workshop.git(&["commit-tree", tree, "-p", change.parent, "-m", subject])?;
    workshop.git(&["update-ref", &format!("refs/replay/{id}"), &id])?;
    // A lazy agent gets the honest scope too, so that it is not stopped for the wrong reason.
    let mut scope = workshop.changed(change.parent, &id)?;
    scope.extend(change.paths.iter().cloned());
    scope.sort();
    scope.dedup();
    let existing = workshop.paths(change.parent)?;
    let (modify, create) = scope.into_iter().partition(|it| existing.contains(it));
    Ok(Version {
        name,
        id,
        create,
        modify,
    })
}
