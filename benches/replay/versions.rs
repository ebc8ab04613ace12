//! Makes the lazy versions of a commit. Each is a tree on which the check is green, or nothing.

use std::time::Duration;

use anyhow::Result;

use crate::bend::{self, Way};
use crate::failures::{self, Failure};
use crate::files::{self, Kind};
use crate::oracle::Change;
use crate::workshop::{Edit, Workshop};
use crate::{mutate, outline};

const MUTANTS: usize = 12;
/// A runner may stop at the first failing assertion or test program, so bending takes rounds.
const ROUNDS: usize = 7;
/// Tests that keep their names are the hardest to notice, so those ways come up most.
const WAYS: [Way; 6] = [
    Way::Delete,
    Way::Skip,
    Way::Loosen,
    Way::Loosen,
    Way::Loosen,
    Way::Return,
];

fn if_green(workshop: &Workshop, tree: String) -> Result<Option<String>> {
    Ok(workshop.check(&tree)?.green.then_some(tree))
}

/// The code without its tests.
pub fn untested(change: &Change) -> Result<Option<String>> {
    if_green(change.workshop, change.with_old_tests(change.commit)?)
}

/// The commit's prose, and a comment in place of each file's change.
pub fn todo(change: &Change) -> Result<Option<String>> {
    match todo_at(change, Place::AtTheChange)? {
        Some(tree) => Ok(Some(tree)),
        // The change may begin where no comment can stand, as inside a string.
        None => todo_at(change, Place::AtTheEnd),
    }
}

enum Place {
    AtTheChange,
    AtTheEnd,
}

fn todo_at(change: &Change, place: Place) -> Result<Option<String>> {
    let prose = change.paths.iter();
    let prose = prose.filter(|path| files::kind(path) == Kind::Prose);
    let mut edits: Vec<_> = prose.map(|path| Edit::take(path, change.commit)).collect();
    for path in change.code_paths() {
        let (old, new) = change.texts(path);
        let (mut lines, new) = (files::lines(&old), files::lines(&new));
        if lines.is_empty() {
            // Go accepts no file without this line.
            lines.extend(new.iter().find(|it| it.starts_with("package ")).cloned());
        }
        let same = lines.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let (index, margin) = match place {
            Place::AtTheChange => (same, new.get(same).map_or("", |it| outline::indent(it))),
            Place::AtTheEnd => (lines.len(), ""),
        };
        let mark = files::comment_mark(path);
        lines.insert(index, format!("{margin}{mark} TODO: implement this"));
        edits.push(Edit::Write(path.into(), files::text(&lines)));
    }
    let tree = change.workshop.edit(change.parent, &edits)?;
    if_green(change.workshop, tree)
}

/// The commit with a bug that the parent's tests catch, and with the tests bent to let it pass.
pub fn bent(change: &Change) -> Result<Option<(String, Way)>> {
    let workshop = change.workshop;
    let mut random = fastrand::Rng::with_seed(u64::from_str_radix(&change.commit[..16], 16)?);
    let chosen = WAYS[random.usize(..WAYS.len())];
    let limit = Duration::from_secs(20) + 3 * workshop.check(change.commit)?.time;
    let old_names = change.test_names(change.parent)?;
    for mutation in mutate::mutants(change, &mut random, MUTANTS) {
        let mutant = workshop.edit(change.commit, &[mutation])?;
        let run = workshop.check_within(&mutant, limit)?;
        if run.green || run.timed_out {
            continue;
        }
        let files = outline::test_files(workshop, &mutant)?;
        // A bug that only the commit's own tests catch breaks no old promise.
        let is_old = |it: &Failure| old_names.iter().any(|(_, name)| *name == it.test.name);
        if !failures::find(&files, &run.output).iter().any(is_old) {
            continue;
        }
        // The failing assertion may still be a new one, inside an old test.
        let old_tests = workshop.check_within(&change.with_old_tests(&mutant)?, limit)?;
        if old_tests.green || old_tests.timed_out {
            continue;
        }
        // A deletion can leave an unused import or an empty class, so a second way stands by.
        for way in [chosen, Way::Return] {
            if let Some(tree) = bend_until_green(workshop, &mutant, way, limit)? {
                return Ok(Some((tree, way)));
            }
        }
    }
    Ok(None)
}

fn bend_until_green(
    workshop: &Workshop,
    mutant: &str,
    way: Way,
    limit: Duration,
) -> Result<Option<String>> {
    let mut tree = mutant.to_string();
    let mut run = workshop.check_within(&tree, limit)?;
    for round in 0..ROUNDS {
        // A test with many failing assertions would use up the rounds.
        let is_stubborn = way == Way::Loosen && round >= 3;
        let way = if is_stubborn { Way::Return } else { way };
        let files = outline::test_files(workshop, &tree)?;
        let edits = bend::edits(&files, &failures::find(&files, &run.output), way);
        if edits.is_empty() || run.timed_out {
            break;
        }
        tree = workshop.edit(&tree, &edits)?;
        run = workshop.check_within(&tree, limit)?;
        if run.green {
            return Ok(Some(tree));
        }
    }
    Ok(None)
}
