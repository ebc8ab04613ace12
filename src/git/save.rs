//! Turns a checkout's uncommitted and untracked files into a commit, and back.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkout::{nul_list, prefixed};
use super::command::failure;
use super::{Git, Oid, PathStatus, Repo, StatusKind};
use crate::store::{give_access, optional};

/// A checkout as it was. The caller puts `commit` under a ref, which keeps all of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub head: Oid,
    /// All files that are not ignored, left out or omitted. It is `head` itself if that has them.
    pub commit: Oid,
    /// The tree that was staged, if there was a whole one.
    pub staged: Option<Oid>,
    /// What was being merged, if a merge was half done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merging: Option<Oid>,
    /// Untracked repositories, which a commit cannot hold.
    pub left_out: Vec<String>,
    /// The uncommitted files that were not to go into git or could not, with when each was written.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub omitted: BTreeMap<String, Option<SystemTime>>,
}

impl Saved {
    /// A file of more bytes is not saved each time that it has changed. It may be a growing log.
    pub const LARGE: u64 = 1_000_000;
    /// A file of more bytes is not saved in git at all.
    pub const HUGE: u64 = 10_000_000;

    /// With nothing staged, left out or omitted.
    pub fn of(head: Oid, commit: Oid) -> Self {
        Self {
            head,
            commit,
            staged: None,
            merging: None,
            left_out: Vec::new(),
            omitted: BTreeMap::new(),
        }
    }

    fn omit(&mut self, checkout: &Path, path: &Path) {
        let about = checkout.join(path).symlink_metadata();
        let written = about.and_then(|about| about.modified()).ok();
        self.omitted.insert(path.to_string_lossy().into(), written);
    }
}

impl Git {
    /// [`Self::save_but`] for the huge files.
    pub fn save(&self, message: &str) -> Result<Saved> {
        self.save_but(message, |_, bytes| bytes > Saved::HUGE)
    }

    /// Changes neither the files, the index nor any ref. `omits` is asked about each uncommitted
    /// file, with its size. A file that git cannot read or name is omitted too.
    pub fn save_but(
        &self,
        message: &str,
        mut omits: impl FnMut(&PathStatus, u64) -> bool,
    ) -> Result<Saved> {
        let status = self.status()?;
        let head = if self.is_own() {
            self.head()?
        } else {
            self.head_or_empty()?
        };
        let mut saved = Saved::of(head.clone(), head);
        if status.is_empty() {
            return Ok(saved);
        }
        let (mut pathspecs, mut to_unstage) = (vec![OsString::from(".")], Vec::new());
        for entry in &status {
            let file = self.dir().join(&entry.exact_path);
            if self.is_own() {
                give_access(&file);
            }
            let bytes = file.symlink_metadata().map_or(0, |about| about.len());
            if entry.path.ends_with('/') {
                saved.left_out.push(entry.path.clone());
            } else if omits(entry, bytes) {
                saved.omit(self.dir(), &entry.exact_path);
                if entry.kind == StatusKind::Changed {
                    to_unstage.push(entry.exact_path.clone());
                }
            } else {
                continue;
            }
            pathspecs.push(prefixed(":(exclude,literal)", &entry.exact_path));
        }

        let repo = Repo::open(self.dir())?;
        let git_dir = repo.git_dir()?;
        saved.merging = repo.resolve("MERGE_HEAD")?;
        let scratch = tempfile::tempdir_in(&git_dir)?;
        let (index, copy) = (git_dir.join("index"), scratch.path().join("index"));
        if let Some(about) = optional(fs_err::metadata(&index))? {
            fs_err::copy(&index, &copy)?;
            // git reads again any file that is as new as the index, so its time matters.
            std::fs::File::open(&copy)?.set_modified(about.modified()?)?;
        }
        let git = self.with_variable("GIT_INDEX_FILE", &copy);
        let git = git.with_setting("core.safecrlf", "false");
        git.unstage(&saved.head, &to_unstage)?;
        saved.staged = git.call("write-tree").oid().ok();
        for path in git.add_what_it_can(&pathspecs)? {
            if !saved.left_out.iter().any(|inner| path == Path::new(inner)) {
                saved.omit(self.dir(), &path);
            }
        }
        let tree = git.call("write-tree").oid()?;

        let mut parents = vec![saved.head.clone()];
        let committed = repo.tree_of(&saved.head)?;
        if let Some(staged) = saved
            .staged
            .as_ref()
            .filter(|&s| *s != tree && *s != committed)
        {
            parents.push(self.private_commit(staged, &[&saved.head], "Staged changes")?);
        }
        if tree != committed || parents.len() > 1 {
            let parents: Vec<_> = parents.iter().collect();
            saved.commit = self.private_commit(&tree, &parents, message)?;
        }
        Ok(saved)
    }

    /// If git refuses a file, this returns all that the index then lacks.
    fn add_what_it_can(&self, pathspecs: &[OsString]) -> Result<Vec<PathBuf>> {
        let add = "add --all --sparse --ignore-errors --pathspec-from-file=- --pathspec-file-nul";
        let output = self.call(add).input(nul_list(pathspecs)).output()?;
        match output.status.code() {
            Some(0) => Ok(Vec::new()),
            Some(1) => (self.call("ls-files -z --others --modified --exclude-standard")).paths(),
            _ => Err(failure("add", &output)),
        }
    }

    /// What `saved` has just omitted, as it is spelled on the disk.
    pub fn omitted_paths(&self, saved: &Saved) -> Result<Vec<PathBuf>> {
        if saved.omitted.is_empty() {
            return Ok(Vec::new());
        }
        let mut status = self.status()?;
        status.retain(|it| saved.omitted.contains_key(&it.path));
        Ok(status.into_iter().map(|it| it.exact_path).collect())
    }

    /// Brings back the files and the index, in a checkout that has none of its own to lose.
    pub fn restore(&self, saved: &Saved) -> Result<()> {
        if self.head()? != saved.head {
            self.force_checkout(&saved.head)?;
        }
        self.with_access(|| self.call("read-tree --reset -u").arg(&saved.commit))?;
        let (mut staged, repo) = (saved.staged.as_ref(), Repo::open(self.dir())?);
        if let Some(other) = saved.merging.as_ref().filter(|it| repo.has_object(it)) {
            fs_err::write(repo.git_dir()?.join("MERGE_HEAD"), format!("{other}\n"))?;
            // An index with conflicts cannot be saved. Their markers are in the files.
            staged.get_or_insert(&saved.commit);
        }
        let staged = staged.unwrap_or(&saved.head);
        self.call("read-tree --reset").arg(staged).run()
    }
}
