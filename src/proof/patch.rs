//! A task's changes, taken apart into code and tests, and the two trees that cross them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::inline::Outline;
use super::manifest::with_old_settings;
use super::recipes::{self, ChangedRecipes};
use super::role::{Role, extension, is_build_file, stem};
use crate::git::{Entry, FileVersions, Oid};
use crate::model::{Revision, Verdict};
use crate::plan::Task;
use crate::shell;
use crate::worktree::Repository;

/// One side of a changed file.
pub struct Version {
    pub entry: Entry,
    pub path: String,
    pub role: Role,
    /// Empty for a file that is no text.
    pub text: String,
}

/// Both sides have the same role. Only a source file keeps both sides when it is renamed.
pub struct File {
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub role: Role,
    /// The new side's path, if there is one.
    pub path: String,
}

pub struct Patch {
    pub files: Vec<File>,
    pub recipes: Vec<ChangedRecipes>,
}

/// What turns the task's own tree into another.
#[derive(Default)]
pub struct Edits<'a> {
    removed: Vec<&'a Path>,
    /// Each file, with its text if that is not the entry's own.
    added: Vec<(&'a Entry, Option<String>)>,
}

impl Version {
    pub fn outline(&self) -> Option<Outline<'_>> {
        Outline::of(&self.path, &self.text)
    }
}

impl File {
    fn new(old: Option<Version>, new: Option<Version>) -> Option<Self> {
        let latest = new.as_ref().or(old.as_ref())?;
        let (role, path) = (latest.role, latest.path.clone());
        Some(Self {
            old,
            new,
            role,
            path,
        })
    }

    /// Both sides of a source file that can hold tests. A side that is missing is empty.
    pub fn outlines(&self) -> Option<(Outline<'_>, Outline<'_>)> {
        let [old, new] = [&self.old, &self.new].map(|side| match side {
            Some(version) => version.outline(),
            None => Outline::of(&self.path, ""),
        });
        old.zip(new).filter(|_| self.role == Role::Code)
    }

    /// The new side of a source file with the old side's tests, if its tests have changed.
    fn with_old_inline_tests(&self) -> Option<String> {
        let (old, new) = self.outlines()?;
        (!old.test_lines().eq(new.test_lines())).then(|| new.with_old_tests(&old))
    }

    pub fn changes_tests(&self) -> bool {
        self.role == Role::Test || self.with_old_inline_tests().is_some()
    }

    /// Whether prose has lost a line of a Python session, which doctest may run.
    fn rewrites_examples(&self) -> bool {
        let (Role::Other, Some(old), Some(new)) = (self.role, &self.old, &self.new) else {
            return false;
        };
        let kept: BTreeSet<_> = new.text.lines().collect();
        let mut is_in_session = false;
        old.text.lines().any(|line| {
            let code = line.trim();
            is_in_session = code.starts_with(">>> ") || is_in_session && !code.is_empty();
            is_in_session && !kept.contains(line)
        })
    }

    /// A changed comment counts as code, or a TODO in the place of the work would need no test.
    pub fn changes_code(&self) -> bool {
        let filled = |line: &&str| !line.trim().is_empty();
        let (Some(old), Some(mixed)) = (&self.old, self.with_old_inline_tests()) else {
            return self.role == Role::Code;
        };
        !old.text
            .lines()
            .filter(filled)
            .eq(mixed.lines().filter(filled))
    }
}

impl Patch {
    pub fn read(
        repository: &Repository,
        revision: &Revision,
        task: &Task,
        verdict: &Verdict,
    ) -> Result<Self> {
        let version = |entry: Entry| {
            let path = entry.path.to_string_lossy().into_owned();
            let (text, tests) = (repository.repo.text_of(&entry)?, &revision.config.tests);
            let role = Role::of(&path, tests, entry.is_executable(), text.as_deref());
            let text = text.unwrap_or_default();
            anyhow::Ok(Version {
                entry,
                path,
                role,
                text,
            })
        };
        let mut files = Vec::new();
        for FileVersions { old, new } in repository
            .git
            .file_versions(&verdict.from, &verdict.commit)?
        {
            let (old, new) = (old.map(version).transpose()?, new.map(version).transpose()?);
            let is_one_file = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
                let is_moved_code =
                    old.role == Role::Code && extension(&old.path) == extension(&new.path);
                old.role == new.role && (old.path == new.path || is_moved_code)
            });
            match is_one_file {
                true => files.extend(File::new(old, new)),
                false => files.extend(File::new(old, None).into_iter().chain(File::new(None, new))),
            }
        }
        mark_check_scripts(&mut files, revision, task);
        for file in files.iter_mut().filter(|it| it.rewrites_examples()) {
            file.role = Role::Test;
        }
        let changed = files.iter().map(|file| file.path.as_str());
        let added = files.iter().filter(|file| file.old.is_none());
        let added: Vec<_> = added.map(|file| file.path.as_str()).collect();
        let recipes = recipes::changed(&repository.git, revision, verdict, changed, &added)?;
        for file in &mut files {
            if recipes
                .iter()
                .any(|it| it.path == file.path && it.fills_its_file)
            {
                file.role = Role::Settings;
            }
        }
        Ok(Self { files, recipes })
    }

    pub fn changes_tests(&self) -> bool {
        self.files.iter().any(File::changes_tests)
    }

    pub fn changes_settings(&self) -> bool {
        let is_setting =
            |file: &File| file.role == Role::Settings || self.with_old_settings(file).is_some();
        self.files.iter().any(is_setting)
    }

    fn with_old_settings(&self, file: &File) -> Option<String> {
        let old = file.old.as_ref().map_or("", |old| &old.text);
        let changed = self.recipes.iter().find(|it| it.path == file.path);
        let scripts = changed.map_or(&[][..], |it| &it.names);
        with_old_settings(&file.path, old, &file.new.as_ref()?.text, scripts)
    }

    /// Whether a build file that stays as the task has it names `path`, and would fail without it.
    fn is_built(&self, path: &str) -> bool {
        let staying = self.files.iter().filter(|file| file.role != Role::Settings);
        let mut lists = staying
            .filter(|it| is_build_file(&it.path))
            .flat_map(|it| &it.new);
        lists.any(|list| list.text.contains(stem(path)))
    }

    /// Puts the tests and the runner's settings back as they were, and keeps all else.
    pub fn old_tests_on_new_code(&self) -> Edits<'_> {
        let mut edits = Edits::default();
        for file in &self.files {
            if file.role == Role::Test && file.old.is_none() && self.is_built(&file.path) {
                continue;
            } else if matches!(file.role, Role::Test | Role::Settings) {
                edits.revert(file, None);
            } else if let Some(new) = &file.new
                && let Some(text) = file
                    .with_old_inline_tests()
                    .or_else(|| self.with_old_settings(file))
            {
                edits.added.push((&new.entry, Some(text)));
            }
        }
        edits
    }

    /// Puts the code back as it was, and keeps all else, since new tests may need new data.
    pub fn new_tests_on_old_code(&self) -> Edits<'_> {
        let mut edits = Edits::default();
        for file in self.files.iter().filter(|file| file.role == Role::Code) {
            let outlines = file.outlines().filter(|_| file.new.is_some());
            let mut text = outlines.map(|(old, new)| old.with_new_tests(&new));
            edits.revert(file, text.take_if(|_| file.old.is_some()));
            // A new Rust file stays, if only empty, since its `mod` line stays for its tests' sake.
            let is_declared = file.path.ends_with(".rs");
            let has_new_path = file.old.as_ref().is_none_or(|old| old.path != file.path);
            let text = text.unwrap_or_default();
            if let Some(new) = &file.new
                && has_new_path
                && (is_declared || !text.is_empty())
            {
                edits.added.push((&new.entry, Some(text)));
            }
        }
        edits
    }
}

/// The script that the project's check runs is a setting. A new script that the task's own check
/// runs is its test, unless that script is all the code that there is.
fn mark_check_scripts(files: &mut [File], revision: &Revision, task: &Task) {
    let scripts = |checks: Vec<&str>| -> Vec<String> {
        let commands = checks.into_iter().flat_map(shell::invocations);
        let is_changed = |path: &str| files.iter().any(|file| file.path == path);
        commands.filter_map(|it| it.script(is_changed)).collect()
    };
    let general = scripts(revision.config.general_checks());
    let own = scripts(Vec::from_iter(task.check.as_deref()));
    let is_other_code = |file: &File| file.role == Role::Code && !own.contains(&file.path);
    let has_other_code = files.iter().any(is_other_code);
    for file in files.iter_mut().filter(|file| file.role == Role::Code) {
        if general.contains(&file.path) {
            file.role = Role::Settings;
        } else if own.contains(&file.path) && file.old.is_none() && has_other_code {
            file.role = Role::Test;
        }
    }
}

impl<'a> Edits<'a> {
    /// Brings back the old side of `file`, with `text` in the place of its own if that is given.
    fn revert(&mut self, file: &'a File, text: Option<String>) {
        self.removed
            .extend(file.new.iter().map(|new| &*new.entry.path));
        self.added
            .extend(file.old.as_ref().map(|old| (&old.entry, text)));
    }

    /// The files that differ from the task's, those that it did not add first.
    pub fn paths(&self) -> Vec<String> {
        let added = self.added.iter().map(|(entry, _)| &*entry.path);
        let mut seen = BTreeSet::new();
        let paths = added
            .chain(self.removed.iter().copied())
            .filter(|path| seen.insert(*path));
        paths.map(|path| path.to_string_lossy().into()).collect()
    }

    /// A commit on top of the task's, which no branch holds. It is the task's own commit, or the
    /// one that the task started from, if it has the same files.
    pub fn commit(self, repository: &Repository, verdict: &Verdict, subject: &str) -> Result<Oid> {
        let (git, repo) = (&repository.git, &repository.repo);
        if self.removed.is_empty() && self.added.is_empty() {
            return Ok(verdict.commit.clone());
        }
        let mut added = Vec::new();
        for (entry, text) in self.added {
            let mut entry = entry.clone();
            if let Some(text) = text {
                entry.id = git.write_blob(text)?;
            }
            added.push(entry);
        }
        let tree = git.edit_tree(&verdict.commit, &self.removed, &added)?;
        for known in [&verdict.commit, &verdict.from] {
            if repo.tree_of(known)? == tree {
                return Ok(known.clone());
            }
        }
        git.private_commit(&tree, &[&verdict.commit], subject)
    }
}
