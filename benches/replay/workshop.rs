//! A scratch checkout, in which versions of a commit are put together and checked.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use crate::files::{Kind, kind};
use crate::project::Project;
use crate::shell::{self, Run, git};

const CHECK_LIMIT: Duration = Duration::from_secs(20 * 60);

pub enum Edit {
    Write(String, String),
    /// Makes a path what it is in another tree, where it may be absent.
    Take {
        path: String,
        from: String,
    },
}

impl Edit {
    pub fn take(path: &str, from: &str) -> Self {
        let (path, from) = (path.into(), from.into());
        Self::Take { path, from }
    }
}

pub struct Workshop<'a> {
    pub project: &'a Project,
    scratch: TempDir,
    /// Neighbouring commits, the oracle and the lazy versions often ask about the same tree.
    runs: RefCell<HashMap<String, Run>>,
    /// The manifests and settings that `setup` last ran on.
    set_up_for: RefCell<Option<Vec<String>>>,
}

impl<'a> Workshop<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        git(scratch.path(), &["init", "repo"])?;
        let objects = project.cache.join("objects");
        let alternates = scratch.path().join("repo/.git/objects/info/alternates");
        fs::write(alternates, objects.to_string_lossy().as_bytes())?;
        Ok(Self {
            project,
            scratch,
            runs: RefCell::default(),
            set_up_for: RefCell::default(),
        })
    }

    /// Runs git in the cache, with an index that no other run shares.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        Ok(self.git_exactly(arguments)?.trim_end().into())
    }

    fn git_exactly(&self, arguments: &[&str]) -> Result<String> {
        let mut git = shell::command("git", self.scratch.path());
        git.env("GIT_DIR", &self.project.cache)
            .env("GIT_WORK_TREE", self.scratch.path())
            .env("GIT_INDEX_FILE", self.scratch.path().join("index"))
            .env("GIT_LITERAL_PATHSPECS", "1");
        shell::stdout(git.args(arguments))
    }

    fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let list = self.git_exactly(arguments)?;
        Ok(list.split_terminator('\0').map(String::from).collect())
    }

    pub fn paths(&self, tree: &str) -> Result<Vec<String>> {
        self.list(&["ls-tree", "-r", "-z", "--name-only", tree])
    }

    pub fn changed(&self, old: &str, new: &str) -> Result<Vec<String>> {
        self.list(&["diff-tree", "-r", "-z", "--name-only", old, new])
    }

    pub fn read(&self, tree: &str, path: &str) -> Option<String> {
        let object = format!("{tree}:{path}");
        self.git_exactly(&["cat-file", "blob", &object]).ok()
    }

    /// The tree that results from these edits to another.
    pub fn edit(&self, tree: &str, edits: &[Edit]) -> Result<String> {
        self.git(&["read-tree", tree])?;
        for edit in edits {
            match edit {
                Edit::Take { path, from } => self.git(&["reset", "-q", from, "--", path])?,
                Edit::Write(path, text) => {
                    fs::write(self.scratch.path().join("blob"), text)?;
                    let blob = self.git(&["hash-object", "-w", "--no-filters", "blob"])?;
                    let entry = self.git(&["ls-files", "--stage", "--", path])?;
                    let mode = entry.get(..6).unwrap_or("100644");
                    self.git(&["update-index", "--add", "--cacheinfo", mode, &blob, path])?
                }
            };
        }
        self.git(&["write-tree"])
    }

    pub fn check(&self, tree: &str) -> Result<Run> {
        self.check_within(tree, CHECK_LIMIT)
    }

    pub fn check_within(&self, tree: &str, limit: Duration) -> Result<Run> {
        let tree = self.git(&["rev-parse", &format!("{tree}^{{tree}}")])?;
        if let Some(run) = self.runs.borrow().get(&tree) {
            return Ok(run.clone());
        }
        // Untracked files stay, so that builds are incremental.
        let repo = self.scratch.path().join("repo");
        git(&repo, &["read-tree", "--reset", "-u", &tree])?;
        let run = match self.set_up(&repo, &tree)? {
            Some(failure) => failure,
            None => shell::script(&repo, &self.project.check, limit)?,
        };
        self.runs.borrow_mut().insert(tree, run.clone());
        Ok(run)
    }

    /// Runs `setup` if it is due, and returns that run if it fails.
    fn set_up(&self, repo: &Path, tree: &str) -> Result<Option<Run>> {
        let Some(setup) = &self.project.setup else {
            return Ok(None);
        };
        let mut inputs = self.list(&["ls-tree", "-r", "-z", tree])?;
        inputs.retain(|entry| {
            let path = entry.split_once('\t').map_or("", |(_, path)| path);
            matches!(kind(path), Kind::Lockfile | Kind::Other)
        });
        if self.set_up_for.borrow().as_ref() == Some(&inputs) {
            return Ok(None);
        }
        let run = shell::script(repo, setup, CHECK_LIMIT)?;
        self.set_up_for.replace(run.green.then_some(inputs));
        Ok((!run.green).then_some(run))
    }
}
