//! Turns a checkout's uncommitted and untracked files into a commit, and back.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkout::prefixed;
use super::{Git, Oid, Repo};
use crate::store::optional;

/// A checkout as it was. The caller puts `commit` under a ref, which keeps all of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub head: Oid,
    /// All files that are not ignored. It is `head` itself if nothing was uncommitted.
    pub commit: Oid,
    /// The tree that was staged, if there was a whole one.
    pub staged: Option<Oid>,
    /// Untracked repositories, which a commit cannot hold.
    pub left_out: Vec<String>,
}

impl Git {
    /// Changes neither the files, the index nor any ref.
    pub fn save(&self, message: &str) -> Result<Saved> {
        let mut dirt = self.dirt()?;
        let head = self.head()?;
        let mut saved = Saved {
            commit: head.clone(),
            head,
            staged: None,
            left_out: Vec::new(),
        };
        if dirt.is_empty() {
            return Ok(saved);
        }
        dirt.retain(|dirt| dirt.path.ends_with('/'));
        saved.left_out = dirt.iter().map(|inner| inner.path.clone()).collect();

        let git_dir = Repo::open(self.dir())?.git_dir()?;
        let scratch = tempfile::tempdir_in(&git_dir)?;
        let (index, copy) = (git_dir.join("index"), scratch.path().join("index"));
        if let Some(about) = optional(fs_err::metadata(&index))? {
            fs_err::copy(&index, &copy)?;
            // git reads again any file that is as new as the index, so its time matters.
            std::fs::File::open(&copy)?.set_modified(about.modified()?)?;
        }
        let git = self.with_variable("GIT_INDEX_FILE", &copy);
        let git = git.with_setting("core.safecrlf", "false");
        saved.staged = git.call("write-tree").oid().ok();
        let skipped = (dirt.iter()).map(|inner| prefixed(":(exclude,literal)", &inner.exact_path));
        git.call("add --all --sparse -- .").args(skipped).run()?;
        let tree = git.call("write-tree").oid()?;

        let mut parents = vec![saved.head.clone()];
        let committed = Repo::open(self.dir())?.tree_of(&saved.head)?;
        if let Some(staged) = saved
            .staged
            .as_ref()
            .filter(|&s| *s != tree && *s != committed)
        {
            parents.push(self.private_commit(staged, &[&saved.head], "Staged changes")?);
        }
        saved.commit = self.private_commit(&tree, &parents.iter().collect::<Vec<_>>(), message)?;
        Ok(saved)
    }

    /// Brings back the files and the index, in a checkout that has none of its own to lose.
    pub fn restore(&self, saved: &Saved) -> Result<()> {
        if self.head()? != saved.head {
            self.force_checkout(&saved.head)?;
        }
        self.call("read-tree --reset -u").arg(&saved.commit).run()?;
        let staged = saved.staged.as_ref().unwrap_or(&saved.head);
        self.call("read-tree --reset").arg(staged).run()
    }
}
