//! The project's files that the build script or the macros of a Cargo dependency may read.
//!
//! Cargo compiles such a dependency again only if it has declared the file, and not all do.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::plan::Pattern;
use crate::shell::path_from;
use crate::store::digest;
use crate::text::file_name;
use crate::worktree::manifests::is_prose;
use crate::worktree::{Copied, Worktree, is_at_or_in};

/// Of a larger file that git does not track, only the length counts.
const MOST_READ: u64 = 1_000_000;

/// These hold tests, or the settings of tools that have no part in a build.
const UNREAD_FOLDERS: &str = ".github .swarm __tests__ benches fixtures snapshots test test-data \
    test_data testdata tests testsuite";

/// What tests expect, and the languages that no build script compiles.
const UNREAD_EXTENSIONS: &str = "gitignore snap stderr stdout \
    cjs cs css go html java js jsx kt mjs php py rb scss svelte swift ts tsx vue";

struct Readable<'a> {
    /// The folder of the Cargo workspace. All paths start at the top of the worktree.
    workspace: &'a Path,
    /// The files and folders that `[env]` names.
    named: Vec<PathBuf>,
    tests: &'a [Pattern],
}

impl Readable<'_> {
    fn contains(&self, path: &Path) -> bool {
        let text = path.to_string_lossy();
        let name = file_name(&text);
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        let is_rust = extension == "rs" || ["Cargo.toml", "Cargo.lock"].contains(&name);
        let mut named = self.named.iter().filter(|it| path.starts_with(it));
        // A variable for the whole workspace tells nothing of the files that are read.
        if (named.clone()).any(|it| it == path || !is_rust && !self.workspace.starts_with(it)) {
            return true;
        }
        let is_among = |list: &str, word: &str| list.split(' ').any(|it| it == word);
        let inside = path.strip_prefix(self.workspace);
        let folders = inside.clone().unwrap_or(path).to_string_lossy();
        let is_unread = is_rust
            || is_prose(&text)
            || extension == "txt" && name != "CMakeLists.txt"
            || is_among(UNREAD_EXTENSIONS, extension)
            || folders.split('/').any(|it| is_among(UNREAD_FOLDERS, it))
            || self.tests.iter().any(|pattern| pattern.matches(&text));
        !is_unread && (inside.is_ok() || named.next().is_some())
    }
}

/// The paths that `[env]` names in the text of the Cargo `config` for `folder`.
fn named_paths(folder: &Path, config: &str) -> Vec<PathBuf> {
    let table = config.parse::<toml::Table>().unwrap_or_default();
    let variables = table.get("env").and_then(toml::Value::as_table);
    let path = |variable: &toml::Value| {
        variable.get("relative")?.as_bool().filter(|it| *it)?;
        path_from(&folder.to_string_lossy(), variable.get("value")?.as_str()?)
    };
    let paths = variables.into_iter().flat_map(toml::Table::values);
    paths.filter_map(path).map(PathBuf::from).collect()
}

impl Worktree<'_> {
    /// A digest of such files of the `workspace`, as they are committed or copied.
    pub(super) fn readable_digest(&self, workspace: &Path) -> Result<String> {
        let (readable, mut listing) = (self.readable(workspace), Vec::new());
        for entry in self.git.call("ls-files --stage -z").fields()? {
            let (_, path) = entry.split_once('\t').unwrap_or_default();
            if readable.contains(Path::new(path)) {
                listing.push(entry);
            }
        }
        let mut add = |root: &Path, path: &Path| {
            let file = root.join(path);
            if let Some(about) = file.metadata().ok().filter(|about| about.is_file()) {
                let bytes = (about.len() <= MOST_READ).then(|| std::fs::read(file).ok());
                let content = bytes.flatten().and_then(|bytes| digest(bytes).ok());
                listing.push(format!("{path:?} {} {content:?}", about.len()));
            }
        };
        // `setup` may have made a file that a variable names.
        for path in &readable.named {
            add(self.path(), path);
        }
        // The original counts, since `setup` may fit each copy to its worktree.
        for path in Copied::of(self.path()).paths() {
            if readable.contains(path) && self.path().join(path).exists() {
                add(&self.revision.layout.checkout, path);
            }
        }
        digest(listing.join("\0"))
    }

    /// Whether someone has changed such a file and not committed it, as the agent of a job does.
    pub(super) fn has_readable_edits(&self, workspace: &Path) -> Result<bool> {
        let (readable, made) = (self.readable(workspace), self.made_by_setup()?);
        Ok(self.own_changes()?.iter().any(|it| {
            readable.contains(&it.exact_path) && !made.iter().any(|top| is_at_or_in(&it.path, top))
        }))
    }

    fn readable<'a>(&'a self, workspace: &'a Path) -> Readable<'a> {
        let mut named = Vec::new();
        for folder in workspace.ancestors() {
            for name in [".cargo/config", ".cargo/config.toml"] {
                let config = std::fs::read_to_string(self.path().join(folder).join(name));
                named.extend(named_paths(folder, &config.unwrap_or_default()));
            }
        }
        Readable {
            workspace,
            named,
            tests: &self.revision.config.tests,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_tests_and_prose_count_only_where_a_variable_names_them() {
        let config = "[env]
            ROOT = { value = '', relative = true }
            FILE = { value = 'conf.txt', relative = true }
            FOLDER = { value = '../tests/board/', relative = true }
            WORD = 'README.md'";
        let workspace = Path::new("app");
        let readable = Readable {
            workspace,
            named: named_paths(workspace, config),
            tests: &[],
        };
        let read = "app/conf.txt tests/board/pins.py app/memory.x app/include/config.h \
            app/CMakeLists.txt app/.env app/vendored app/src/settings.toml";
        for path in read.split(' ') {
            assert!(readable.contains(Path::new(path)), "{path}");
        }
        let unread = "app/src/lib.rs app/Cargo.lock app/b/Cargo.toml app/README.md app/NEWS \
            app/tests/in.json app/src/a.snap app/web/a.ts app/.swarm/plan.yaml other/config.h \
            tests/board/a.rs";
        for path in unread.split(' ') {
            assert!(!readable.contains(Path::new(path)), "{path}");
        }
    }
}
