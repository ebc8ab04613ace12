//! Finds room for a test in the scope of a fix, where the scope that it inherits has none.

use std::collections::BTreeMap;

use crate::git::Oid;
use crate::plan::{Config, Pattern, Scope};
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

    /// The folder of tests that holds `path`, or else a pattern for names like its own.
    fn room_of(&self, path: &str) -> String {
        let mut folders = path
            .match_indices('/')
            .filter_map(|(at, _)| path.get(..=at));
        if let Some(folder) = folders.find(|it| is_test(&format!("{it}file"), self.config)) {
            return folder.into();
        }
        let name = text::file_name(path);
        let lower = name.to_ascii_lowercase();
        let mark = lower.rfind("test").max(lower.rfind("spec"));
        match (mark.map(|at| name.split_at(at)), name.rsplit_once('.')) {
            (Some(("", _)), Some((_, extension))) => {
                format!("**/{}*.{extension}", name.split_at(4).0)
            }
            (Some((_, end)), _) => format!("**/*{end}"),
            (None, _) => path.into(),
        }
    }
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
}
