//! Compares what the runner printed before and after a task, for old tests that stopped passing.

use std::collections::{BTreeMap, BTreeSet};

use super::declared::Comparison;
use crate::results::{Results, Tally, Test};
use crate::text;

/// The old tests that no longer run or are skipped: by name where the runner prints names, and
/// else by their number. `is_deleted` takes a test file's path as a runner prints it.
///
/// The three runs are of the old tests on the code that the task started from, the old tests on the
/// task's code, and the task's tests on the task's code.
pub fn lost_tests(
    [before, crossed, after]: [&Results; 3],
    tests: &Comparison,
    is_deleted: impl Fn(&str) -> bool,
) -> Vec<String> {
    let (mut lost, nothing) = (Vec::new(), Tally::default());
    for (runner, before) in before {
        let after = after.get(runner).unwrap_or(&nothing);
        if before.names_all() && (after.names_all() || after.passed == 0) {
            lost.extend(by_name(before, crossed.get(runner), after, tests));
            continue;
        }
        let prints_files = !after.files.is_empty();
        let files = before.files.difference(&after.files);
        let files = files.filter(|file| prints_files && !is_deleted(file));
        let files: Vec<_> = files.cloned().collect();
        match files.is_empty() {
            true => lost.extend(by_number(before, after, tests)),
            false => lost.extend(files),
        }
    }
    lost.sort();
    lost.dedup();
    lost
}

fn by_name(
    before: &Tally,
    crossed: Option<&Tally>,
    after: &Tally,
    tests: &Comparison,
) -> Vec<String> {
    let (mut wanted, found) = (by_key(&before.passing), by_key(&after.passing));
    // A name that differs between two runs of the same tests holds a time, a path or the like.
    if let Some(crossed) = crossed.filter(|it| it.names_all() && it.passed == before.passed) {
        let stable = by_key(&crossed.passing);
        wanted.retain(|key, _| stable.contains_key(key));
    }
    let renamed = tests
        .changed
        .iter()
        .map(|(old, new)| (old.name.as_str(), new.name.as_str()));
    let renamed: BTreeMap<_, _> = renamed.filter(|(old, new)| old != new).collect();
    // The removed tests are reported elsewhere, with their files.
    let removed: BTreeSet<_> = tests
        .removed
        .iter()
        .map(|test| test.name.as_str())
        .collect();
    let names: BTreeSet<_> = after.passing.iter().map(|test| &test.name).collect();
    let mut lost = Vec::new();
    for (key, old) in wanted.into_iter().filter(|(key, _)| !removed.contains(key)) {
        let keys = [&key].into_iter().chain(renamed.get(key));
        let count: usize = keys.filter_map(|key| found.get(key)).map(Vec::len).sum();
        let (gone, namesakes): (Vec<&Test>, Vec<_>) =
            old.iter().partition(|test| !names.contains(&test.name));
        let missing = gone
            .into_iter()
            .chain(namesakes)
            .take(old.len().saturating_sub(count));
        lost.extend(missing.map(|test| test.name.clone()));
    }
    lost
}

fn by_key(tests: &[Test]) -> BTreeMap<&str, Vec<&Test>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for test in tests {
        groups.entry(test.key.as_str()).or_default().push(test);
    }
    groups
}

fn by_number(before: &Tally, after: &Tally, tests: &Comparison) -> Vec<String> {
    let fewer = before
        .passed
        .saturating_sub(after.passed + tests.removed.len());
    let more_skipped = after.skipped.saturating_sub(before.skipped);
    let switched_off = tests
        .changed
        .iter()
        .filter(|(old, new)| new.signs_of_skipping() > old.signs_of_skipping());
    let named: Vec<_> = switched_off.map(|(_, new)| new.label()).collect();
    // A new test may be skipped from the start, on this system for instance.
    let new_skipped = tests
        .added
        .iter()
        .filter(|it| it.mentions_skipping())
        .count();
    match fewer.max(more_skipped.saturating_sub(new_skipped)) {
        _ if !named.is_empty() && fewer + more_skipped > 0 => named,
        0 => Vec::new(),
        count => vec![format!(
            "{} that the runner does not name",
            text::count(count, "test")
        )],
    }
}

#[cfg(test)]
mod tests {
    use super::super::declared::declared_in;
    use super::*;
    use crate::results::Runner;

    fn named(names: &str) -> Results {
        let test = |name: &str| Test {
            name: name.into(),
            key: name.rsplit(':').next().unwrap().into(),
        };
        let passing: Vec<_> = names.split(' ').map(test).collect();
        let tally = Tally {
            passed: passing.len(),
            passing,
            ..Tally::default()
        };
        [(Runner::Libtest, tally)].into()
    }

    fn counted(passed: usize, skipped: usize) -> Results {
        [(
            Runner::Unittest,
            Tally {
                passed,
                skipped,
                ..Tally::default()
            },
        )]
        .into()
    }

    fn lost(runs: [&Results; 3], old: &str, new: &str) -> Vec<String> {
        let [old, new] = [old, new].map(|text| declared_in("f", text.lines()));
        lost_tests(runs, &Comparison::of(old, new), |_| false)
    }

    #[test]
    fn a_new_test_does_not_make_up_for_a_lost_one() {
        let before = named("a:x b:x a:y");
        assert_eq!(
            lost([&before, &before, &named("a:x a:y a:z")], "", ""),
            ["b:x"]
        );
        assert_eq!(lost([&before, &before, &Results::new()], "", "").len(), 3);
    }

    #[test]
    fn a_test_may_move_be_renamed_or_have_a_name_that_varies() {
        let (before, crossed) = (named("a:x test_y at-10:01"), named("a:x test_y at-10:02"));
        let after = named("b:x test_z at-10:03");
        let (old, new) = ("def test_y():\n  a", "def test_z():\n  a");
        assert_eq!(lost([&before, &crossed, &after], old, new), [""; 0]);
    }

    #[test]
    fn a_linters_comment_does_not_hide_that_a_test_is_switched_off() {
        let test = |start: &str| format!("{start}, () => {{\n  // deno-lint-ignore x\n}})\n");
        let old = test("Deno.test('a'");
        let new = test("Deno.test.ignore('a'") + &test("Deno.test('b'");
        let runs = [&counted(1, 0), &counted(1, 0), &counted(1, 1)];
        assert_eq!(lost(runs, &old, &new), ["a (f)"]);
    }

    #[test]
    fn totals_tell_an_old_test_that_is_skipped_from_a_new_one() {
        let (before, old) = (counted(1, 0), "def test_a():\n  a\n");
        let runs = [&before, &before, &counted(1, 1)];
        let new = format!("@skip\n{old}def test_b():\n  b");
        assert_eq!(lost(runs, old, &new), ["test_a (f)"]);
        let new = format!("{old}@skipIf(x)\ndef test_b():\n  b");
        assert_eq!(lost(runs, old, &new), [""; 0]);
        assert_eq!(
            lost(runs, old, old),
            ["1 test that the runner does not name"]
        );
    }
}
