//! A folder of the user's checkout, seen as a fresh worktree would hold it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use crate::stack::{self, Names, Stack};
use crate::text::quote;

/// Enough for any manifest. A longer file is judged by its start.
const MAX_READ: u64 = 1 << 20;
const MAX_ENTRIES_WALKED: usize = 200_000;
/// How many folders down a project is looked for, and how many of those count as near.
const PROJECT_DEPTH: usize = 4;
const NEAR_DEPTH: usize = 2;
const NEVER_ENTERED: &[&str] = &[
    "node_modules",
    "target",
    "vendor",
    "third_party",
    "venv",
    "dist",
    "build",
];
/// A manifest in these is a sample, not a part of the project.
const SAMPLES: &[&str] = &[
    "bench",
    "benches",
    "benchmarks",
    "doc",
    "docs",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "samples",
    "templates",
    "testdata",
];
const TEST_FOLDERS: &[&str] = &["test", "tests"];

#[derive(Clone)]
pub(super) struct Folder<'a> {
    root: &'a Path,
    is_ignored: &'a dyn Fn(&str) -> bool,
    /// Empty, or ends in `/`.
    prefix: String,
}

impl<'a> Folder<'a> {
    pub fn root(root: &'a Path, is_ignored: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            root,
            is_ignored,
            prefix: String::new(),
        }
    }

    /// The path from the repository root.
    pub fn path_of(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn contains(&self, other: &Folder) -> bool {
        other.prefix.starts_with(&self.prefix)
    }

    /// The path from here to a folder below, without a `/` at its end.
    pub fn way_to<'b>(&self, below: &'b Folder) -> Option<&'b str> {
        below.prefix.strip_prefix(&self.prefix)?.strip_suffix('/')
    }

    pub fn is_far_above(&self, below: &Folder) -> bool {
        (self.way_to(below)).is_some_and(|way| way.split('/').count() > NEAR_DEPTH)
    }

    /// This folder and each on the way down `path`.
    pub fn way_down(&self, path: &Path) -> Vec<Folder<'a>> {
        let mut way = vec![self.clone()];
        let mut prefix = self.prefix.clone();
        for name in path {
            prefix.extend([&*name.to_string_lossy(), "/"]);
            let prefix = prefix.clone();
            way.push(Folder { prefix, ..*self });
        }
        way
    }

    pub fn ignores(&self, name: &str) -> bool {
        (self.is_ignored)(&self.path_of(name))
    }

    pub fn exists(&self, name: &str) -> bool {
        self.root.join(self.path_of(name)).is_file()
    }

    /// Whether a worktree will hold this file.
    pub fn has(&self, name: &str) -> bool {
        self.exists(name) && !self.ignores(name)
    }

    pub fn has_folder(&self, name: &str) -> bool {
        self.root.join(self.path_of(name)).is_dir() && !self.ignores(&format!("{name}/"))
    }

    /// The first of these files that a worktree will hold.
    pub fn find(&self, names: &Names) -> Option<String> {
        names.iter().find_map(|name| self.find_one(name))
    }

    pub fn find_all(&self, names: &Names) -> Vec<String> {
        names
            .iter()
            .flat_map(|name| self.files_like(name))
            .collect()
    }

    pub fn find_one(&self, name: &str) -> Option<String> {
        self.files_like(name).into_iter().next()
    }

    /// The largest comes first, which among solutions is the one that lists the most projects.
    fn files_like(&self, name: &str) -> Vec<String> {
        if !name.contains('*') {
            return Vec::from_iter(self.has(name).then(|| name.into()));
        }
        let entries = std::fs::read_dir(self.root.join(&self.prefix));
        let entries = entries.into_iter().flatten().flatten();
        let files = entries.filter_map(|it| it.file_name().into_string().ok());
        let mut files = Vec::from_iter(files.filter(|it| Names::fits(name, it) && self.has(it)));
        files.sort_by_cached_key(|it| (Reverse(self.read(it).len()), it.clone()));
        files
    }

    /// The file's text, or nothing if it cannot be read: a guess is all that depends on it.
    pub fn read(&self, name: &str) -> String {
        let mut bytes = Vec::new();
        if self.exists(name) {
            let file = std::fs::File::open(self.root.join(self.path_of(name)));
            file.and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes))
                .ok();
        }
        String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned()
    }

    /// The file's tables, or null if it is not TOML.
    pub fn toml(&self, name: &str) -> serde_json::Value {
        toml::from_str(&self.read(name)).unwrap_or_default()
    }

    /// The command as it is run from the repository root.
    pub fn run_here(&self, command: &str) -> String {
        Folder::root(self.root, self.is_ignored).run_in(self, command)
    }

    /// The command for a folder below, as it is run from this one.
    pub fn run_in(&self, below: &Folder, command: &str) -> String {
        match self.way_to(below) {
            // `./` keeps a name from being read as an option, or looked up in CDPATH.
            Some(folder) => format!("(cd ./{} && {command})", quote(folder)),
            None => command.to_owned(),
        }
    }

    /// This folder and those below it where a project may start, each before its own subfolders.
    pub fn project_folders(&self) -> Vec<Folder<'a>> {
        self.folders_without(&[SAMPLES, TEST_FOLDERS].concat())
    }

    /// The same, for the projects of one stack.
    pub fn folders_for(&self, stack: &Stack) -> Vec<Folder<'a>> {
        match stack.has_test_projects {
            true => self.folders_without(SAMPLES),
            false => self.project_folders(),
        }
    }

    fn folders_without(&self, skipped: &[&str]) -> Vec<Folder<'a>> {
        let near = self
            .walk(NEAR_DEPTH, skipped)
            .filter(|path| path.ends_with('/'));
        let markers = (self.walk(PROJECT_DEPTH + 1, skipped))
            .filter(|path| !path.ends_with('/') && stack::any_names(path, |it| &it.markers));
        let marked = markers.filter_map(|path| Some(format!("{}/", path.rsplit_once('/')?.0)));
        let paths = BTreeSet::from_iter(near.chain(marked).chain([String::new()]));
        let folder = |path: String| Folder {
            prefix: self.path_of(&path),
            ..*self
        };
        paths.into_iter().map(folder).collect()
    }

    /// Whether some file below has a name that `wanted` accepts.
    pub fn holds(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.walk(6, &[])
            .any(|path| path.rsplit('/').next().is_some_and(&wanted) && !self.ignores(&path))
    }

    /// Paths relative to this folder. A folder's ends in `/`.
    fn walk(&self, depth: usize, skipped: &[&str]) -> impl Iterator<Item = String> {
        let start = self.root.join(&self.prefix);
        let walk = WalkDir::new(&start)
            .min_depth(1)
            .max_depth(depth)
            .sort_by_file_name();
        let mut entries = walk.into_iter();
        let next = move || loop {
            let Ok(entry) = entries.next()? else { continue };
            let path = entry.path().strip_prefix(&start).ok()?.to_string_lossy();
            if !entry.file_type().is_dir() {
                return Some(path.into_owned());
            }
            let name = entry.file_name().to_string_lossy();
            let path = format!("{path}/");
            let is_foreign = name.starts_with('.')
                || NEVER_ENTERED.contains(&&*name)
                || skipped.contains(&&*name.to_lowercase());
            // A submodule's files are not in a fresh worktree.
            if !is_foreign && !self.ignores(&path) && !entry.path().join(".git").exists() {
                return Some(path);
            }
            entries.skip_current_dir();
        };
        std::iter::from_fn(next).take(MAX_ENTRIES_WALKED)
    }
}
