//! What a task did to the test suite, as far as the text of its files tells.

use std::collections::BTreeSet;

use super::declared::{Comparison, Declared, TestChanges, declared_in};
use super::patch::{File, Patch, Version};
use super::role::{Role, is_program};
use crate::results::{Results, Test};
use crate::text::file_name;

const COMMENT_STARTS: [&str; 6] = ["//", "# ", "/*", "* ", "*/", "-- "];

pub struct Suite<'a> {
    pub tests: Comparison,
    /// The files that held tests before the task, and whose tests it touched.
    pub edited: Vec<EditedFile<'a>>,
    patch: &'a Patch,
    doctests: Comparison,
}

pub struct EditedFile<'a> {
    pub path: &'a str,
    /// The names of the tests that the file declared.
    names: BTreeSet<String>,
    /// Each of its lines is still among the tests, and none of its tests has changed.
    pub is_intact: bool,
}

impl EditedFile<'_> {
    /// Whether the runner says that tests of this file passed.
    pub fn passes_in(&self, results: &Results) -> bool {
        let is_of_this_file =
            |test: &Test| self.names.contains(&test.key) || test.name.starts_with(self.path);
        results.iter().any(|(runner, tally)| {
            let is_its_kind = (runner.only_extension()).is_some_and(|it| self.path.ends_with(it));
            is_its_kind && !self.names.is_empty()
                || tally.files.iter().any(|file| self.path.ends_with(file))
                || tally.passing.iter().any(is_of_this_file)
        })
    }
}

impl<'a> Suite<'a> {
    pub fn of(patch: &'a Patch) -> Self {
        let touched: Vec<_> = patch.files.iter().filter(|it| it.changes_tests()).collect();
        let compare = |list: fn(&File, &Version) -> Vec<Declared>| {
            let all = |side: fn(&File) -> &Option<Version>| {
                let versions = touched
                    .iter()
                    .flat_map(|file| side(file).iter().map(|it| list(file, it)));
                versions.flatten().collect()
            };
            Comparison::of(all(|file| &file.old), all(|file| &file.new))
        };
        let (tests, doctests) = (compare(declared), compare(doctests));
        let new = touched
            .iter()
            .flat_map(|file| file.new.iter().flat_map(|it| lines(file, it)));
        let new_lines: BTreeSet<_> = new.map(|line| line.trim().to_owned()).collect();
        let changed = tests.changed.iter().chain(&doctests.changed);
        let changed: BTreeSet<_> = changed.map(|(old, _)| old.path.as_str()).collect();
        let edited = touched.iter().filter_map(|&file| {
            let old = file.old.as_ref()?;
            let lines = lines(file, old);
            (file.role == Role::Test || !lines.is_empty()).then(|| EditedFile {
                path: &old.path,
                names: declared(file, old)
                    .into_iter()
                    .map(|test| test.name)
                    .collect(),
                is_intact: !changed.contains(old.path.as_str())
                    && lines.iter().all(|line| new_lines.contains(line.trim())),
            })
        });
        let edited = edited.collect();
        Self {
            tests,
            edited,
            patch,
            doctests,
        }
    }

    pub fn changes(&self) -> TestChanges {
        let (mut changes, doctests) = (self.tests.labels(), self.doctests.labels());
        changes.added.extend(doctests.added);
        changes.changed.extend(doctests.changed);
        changes.removed.extend(doctests.removed);
        for file in self.test_files() {
            let sides = || file.old.iter().chain(&file.new);
            let list = match (&file.old, &file.new) {
                _ if sides().any(|side| !declared(file, side).is_empty()) => continue,
                (None, _) => &mut changes.added,
                (_, None) => &mut changes.removed,
                _ => &mut changes.changed,
            };
            list.push(file.path.clone());
        }
        changes
    }

    fn test_files(&self) -> impl Iterator<Item = &'a File> + use<'a> {
        self.patch
            .files
            .iter()
            .filter(|file| file.role == Role::Test)
    }

    /// Whether a test changed, and not only a runner's settings or a module with no test in it.
    pub fn touches_a_test(&self) -> bool {
        let has_news = |it: &Comparison| !it.added.is_empty() || !it.changed.is_empty();
        has_news(&self.tests) || has_news(&self.doctests) || self.test_files().next().is_some()
    }

    pub fn adds_files(&self) -> bool {
        self.test_files().any(|file| file.old.is_none())
    }

    /// The deleted test files that were not moved and that declare no test, such as scripts.
    /// Where the runner says what ran, a data file does not count.
    pub fn deleted_files(&self, has_results: bool) -> Vec<String> {
        let added = self.test_files().filter(|file| file.old.is_none());
        let added: Vec<_> = added.flat_map(|file| &file.new).collect();
        let texts: Vec<_> = added
            .iter()
            .map(|new| BTreeSet::from_iter(new.text.lines()))
            .collect();
        // As for git, a file that shares most of its lines with a new one was renamed.
        let was_renamed = |old: &Version| {
            let lines = BTreeSet::from_iter(old.text.lines());
            (texts.iter()).any(|new| lines.intersection(new).count() * 2 > lines.len())
        };
        let moved: BTreeSet<_> = added
            .iter()
            .flat_map(|new| [file_name(&new.path), new.entry.id.as_str()])
            .collect();
        let deleted = self.test_files().filter(|file| file.new.is_none());
        let lost = deleted.filter_map(|file| {
            let old = file.old.as_ref()?;
            let was_moved = moved.contains(file_name(&old.path))
                || moved.contains(old.entry.id.as_str())
                || was_renamed(old);
            let is_script =
                !old.text.is_empty() && is_program(&old.path, old.entry.is_executable(), &old.text);
            (!was_moved && declared(file, old).is_empty() && (is_script || !has_results))
                .then(|| old.path.clone())
        });
        lost.collect()
    }

    /// The files whose tests changed, if all that they gained is comments.
    pub fn only_commented(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for file in self.patch.files.iter().filter(|file| file.changes_tests()) {
            let [old, new] =
                [&file.old, &file.new].map(|side| side.iter().flat_map(|it| lines(file, it)));
            let is_code = |line: &String| {
                !line.trim().is_empty()
                    && !COMMENT_STARTS
                        .iter()
                        .any(|it| line.trim_start().starts_with(it))
            };
            let is_source = file
                .new
                .as_ref()
                .is_some_and(|new| !new.text.is_empty() && is_program(&new.path, false, &new.text));
            if !is_source || !old.filter(is_code).eq(new.filter(is_code)) {
                return Vec::new();
            }
            paths.push(file.path.clone());
        }
        paths
    }
}

/// The lines of one side of `file` that are tests.
fn lines(file: &File, side: &Version) -> Vec<String> {
    match file.role {
        Role::Test if side.text.is_empty() => vec![side.entry.id.to_string()],
        Role::Test => side.text.lines().map(Into::into).collect(),
        _ => match side.outline() {
            Some(outline) => outline.test_lines().map(Into::into).collect(),
            None => Vec::new(),
        },
    }
}

fn declared(file: &File, side: &Version) -> Vec<Declared> {
    match is_program(&side.path, side.entry.is_executable(), &side.text) {
        true => declared_in(&side.path, lines(file, side).iter().map(String::as_str)),
        false => Vec::new(),
    }
}

fn doctests(file: &File, side: &Version) -> Vec<Declared> {
    let outline = side.outline().filter(|_| file.role == Role::Code);
    let docs = outline.iter().flat_map(|outline| outline.doctests());
    let docs = docs.map(|(name, lines)| Declared {
        path: side.path.clone(),
        lines: lines.iter().map(|line| line.trim().into()).collect(),
        name,
    });
    docs.collect()
}
