//! Finds room for a test in the scope of a fix, where the scope that it inherits has none.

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
        paths.retain(|path| is_test(path, config));
        Self { paths, config }
    }

    /// Where the tests nearest to `scope` are. `None` if it may write one of them already.
    pub fn room_for(&self, scope: &Scope) -> Option<String> {
        if self.paths.iter().any(|path| scope.allows(path)) {
            return None;
        }
        let own = Vec::from_iter(scope.writable().map(Pattern::to_string));
        let nearness = |path: &&String| {
            let in_common = |other: &String| {
                let folders = path.split('/').zip(other.split('/'));
                folders.take_while(|(one, other)| one == other).count()
            };
            (
                own.iter().map(in_common).max(),
                std::cmp::Reverse(path.matches('/').count()),
            )
        };
        let Some(nearest) = self.paths.iter().max_by_key(nearness) else {
            return Some("tests/".into());
        };
        let mut folders = nearest
            .match_indices('/')
            .filter_map(|(at, _)| nearest.get(..=at));
        if let Some(folder) = folders.find(|it| is_test(&format!("{it}file"), self.config)) {
            return Some(folder.into());
        }
        // The tests lie beside the code, and are known by their names.
        let name = text::file_name(nearest);
        let lower = name.to_ascii_lowercase();
        Some(match lower.rfind("test").max(lower.rfind("spec")) {
            Some(0) => format!("**/{}*.{}", name.get(..4)?, name.rsplit('.').next()?),
            Some(at) => format!("**/*{}", name.get(at..)?),
            None => nearest.clone(),
        })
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
            (&["api/src/a.py"][..], Some("tests/")),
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
