//! Finds room for a test in the scope of a fix, where the scope that it inherits has none.

use std::collections::BTreeMap;

use crate::git::Oid;
use crate::plan::{Config, Pattern, Scope, Slug};
use crate::proof::Role;
use crate::state::Project;
use crate::text;

/// The test files of one commit.
pub struct TestFiles<'a> {
    paths: Vec<String>,
    config: &'a Config,
}

impl<'a> TestFiles<'a> {
    pub fn of(project: &Project, config: &'a Config, commit: &Oid) -> Self {
        let listing = project.git.call("ls-tree -r -z --name-only").arg(commit);
        // git may have pruned a commit that was tested long ago.
        Self::among(listing.fields().unwrap_or_default(), config)
    }

    fn among(mut paths: Vec<String>, config: &'a Config) -> Self {
        // A script such as `test.sh` runs the tests, and is none.
        paths.retain(|path| is_test(path, config) && text::file_name(path) != "test.sh");
        Self { paths, config }
    }

    /// Where the tests nearest to `scope` are. `None` if it may write one of them already.
    pub fn room_for(&self, scope: &Scope) -> Option<String> {
        if self.paths.iter().any(|path| scope.allows(path)) {
            return None;
        }
        let own = Vec::from_iter(scope.writable().map(Pattern::to_string));
        let nearness = |path: &str| {
            let in_common = |other: &String| {
                let folders = path.split('/').zip(other.split('/'));
                folders.take_while(|(one, other)| one == other).count()
            };
            own.iter().map(in_common).max()
        };
        // Of those that are equally near, the one with the most tests.
        let mut rooms = BTreeMap::new();
        for path in &self.paths {
            let (near, count) = rooms.entry(self.room_of(path)).or_insert((None, 0));
            (*near, *count) = (nearness(path).max(*near), *count + 1);
        }
        let best = rooms.into_iter().max_by_key(|(_, rank)| *rank);
        Some(best.map_or("tests/".into(), |(room, _)| room))
    }

    /// One file in `room` that is named after `fix`, in the way that most tests there are named.
    pub fn own_file(&self, room: &str, fix: &Slug) -> String {
        let name = fix.promise_stem().to_ascii_lowercase();
        let mut forms = BTreeMap::new();
        for path in self.paths.iter().filter(|it| self.room_of(it) == room) {
            let extension = || Some((String::new(), format!(".{}", path.rsplit_once('.')?.1)));
            if let Some(form) = name_form(path).or_else(extension) {
                *forms.entry(form).or_insert(0) += 1;
            }
        }
        let folder = if room.ends_with('/') { room } else { "" };
        match forms.into_iter().max_by_key(|(_, count)| *count) {
            Some(((start, end), _)) => format!("{folder}**/{start}{name}{end}"),
            None => format!("{folder}{name}/"),
        }
    }

    /// The folder of tests that holds `path`, or else a pattern for names like its own.
    fn room_of(&self, path: &str) -> String {
        let mut folders = path
            .match_indices('/')
            .filter_map(|(at, _)| path.get(..=at));
        if let Some(folder) = folders.find(|it| is_test(&format!("{it}file"), self.config)) {
            return folder.into();
        }
        match name_form(path) {
            Some((start, end)) if start.is_empty() => {
                format!("**/*{}", end.trim_start_matches(SEPARATORS))
            }
            Some((start, end)) => format!("**/{}*{end}", start.trim_end_matches(SEPARATORS)),
            None => path.into(),
        }
    }
}

const SEPARATORS: [char; 3] = ['_', '-', '.'];

/// The start and the end that mark a file's name as a test's, such as `test_` and `.py`.
fn name_form(path: &str) -> Option<(String, String)> {
    let name = text::file_name(path);
    let lower = name.to_ascii_lowercase();
    let (before, marked) = name.split_at(lower.rfind("test").max(lower.rfind("spec"))?);
    if before.is_empty() {
        let (mark, extension) = (name.split_at(4).0, name.rsplit_once('.')?.1);
        return Some((format!("{mark}_"), format!(".{extension}")));
    }
    let subject = before.trim_end_matches(SEPARATORS);
    let separator = before.strip_prefix(subject)?;
    Some((String::new(), format!("{separator}{marked}")))
}

fn is_test(path: &str, config: &Config) -> bool {
    Role::of(path, &config.tests, false, None) == Role::Test
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_where_the_project_keeps_its_nearest_tests() {
        let config = Config::default();
        let scope = Scope {
            modify: vec![Pattern::parse("api/src/", &|_: &str| None).unwrap()],
            ..Scope::default()
        };
        for (files, expected) in [
            (&["api/src/a.py", "test.sh"][..], Some("tests/")),
            (&["api/src/a.test.ts"], None),
            (
                &["web/tests/a.py", "api/tests/unit/b.py"],
                Some("api/tests/"),
            ),
            (&["api/cmd/a_test.go"], Some("**/*test.go")),
            (&["lib/test_a.py"], Some("**/test*.py")),
        ] {
            let files = TestFiles::among(files.iter().map(|it| it.to_string()).collect(), &config);
            assert_eq!(files.room_for(&scope).as_deref(), expected);
        }
    }

    #[test]
    fn a_file_of_its_own_is_named_like_the_other_tests() {
        let (config, fix) = (Config::default(), "fix-a".parse().unwrap());
        let python = ["tests/__init__.py", "tests/test_a.py", "tests/test_b.py"];
        for (files, room, expected) in [
            (&python[..], "tests/", "tests/**/test_fix_a.py"),
            (&["tests/a.rs"], "tests/", "tests/**/fix_a.rs"),
            (&["cmd/a_test.go"], "**/*test.go", "**/fix_a_test.go"),
            (&["src/a.test.ts"], "**/*test.ts", "**/fix_a.test.ts"),
            (&[], "tests/", "tests/fix_a/"),
        ] {
            let files = TestFiles::among(files.iter().map(|it| it.to_string()).collect(), &config);
            assert_eq!(files.own_file(room, &fix), expected);
        }
    }
}
