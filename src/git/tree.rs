//! Reads single files of two commits, and puts a new tree together from such files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Git, Oid, Repo};

/// A larger file is not read as text. Nobody wrote it by hand.
const LARGEST_TEXT: u64 = 4 << 20;

/// A file in a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub path: PathBuf,
    /// In git's spelling, such as `100644`.
    pub mode: String,
    pub id: Oid,
}

impl Entry {
    pub fn is_executable(&self) -> bool {
        self.mode == "100755"
    }

    pub fn is_link(&self) -> bool {
        self.mode == "120000"
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    /// Whether it is neither a link nor a submodule.
    pub fn is_regular(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// One changed file, before and after. The two paths differ if it was renamed.
#[derive(Debug, Clone, Default)]
pub struct FileVersions {
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Git {
    pub fn file_versions(&self, from: &Oid, to: &Oid) -> Result<Vec<FileVersions>> {
        let call = self.call("diff-tree -r -z -M --raw --no-abbrev --ignore-submodules=none");
        let mut fields = call.args([from, to]).paths()?.into_iter();
        let mut files = Vec::new();
        while let Some(header) = fields.next() {
            let header = header.to_string_lossy();
            let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, status] = words.as_slice() else {
                anyhow::bail!("git printed {header:?} where a changed file belongs");
            };
            let old_path = fields.next().context("git left out a path")?;
            let new_path = match status.starts_with('R') {
                true => fields.next().context("git left out a path")?,
                false => old_path.clone(),
            };
            let entry = |path, mode: &str, id| {
                let (mode, id) = (mode.to_owned(), Oid::parse(id)?);
                anyhow::Ok((mode != "000000").then_some(Entry { path, mode, id }))
            };
            files.push(FileVersions {
                old: entry(old_path, old_mode, old_id)?,
                new: entry(new_path, new_mode, new_id)?,
            });
        }
        Ok(files)
    }

    /// Every file and folder of `commit`.
    pub fn paths_of(&self, commit: &Oid) -> Result<Vec<String>> {
        let call = self.call("ls-tree -r -t -z --full-tree --name-only");
        call.arg(commit).fields()
    }

    /// The tree of `commit`, without the files in `removed` and then with those in `added`.
    /// It touches no checkout.
    pub fn edit_tree(&self, commit: &Oid, removed: &[&Path], added: &[Entry]) -> Result<Oid> {
        let scratch = tempfile::tempdir_in(Repo::open(self.dir())?.git_dir()?)?;
        let git = self.with_new_index(&scratch.path().join("index"), commit)?;
        git.edit_index(commit, removed, added)?;
        git.call("write-tree --missing-ok").oid()
    }

    /// The same git with an index of its own at `file`, which holds the tree of `commit`.
    pub fn with_new_index(&self, file: &Path, commit: &Oid) -> Result<Self> {
        let mut git = self.with_variable("GIT_INDEX_FILE", file);
        for setting in ["core.splitIndex", "core.sparseCheckout", "core.fsmonitor"] {
            git = git.with_setting(setting, "false");
        }
        git.call("read-tree").arg(commit).run()?;
        Ok(git)
    }

    /// `commit` is any commit of this repository. It tells how long an id is.
    pub(super) fn edit_index(
        &self,
        commit: &Oid,
        removed: &[&Path],
        added: &[Entry],
    ) -> Result<()> {
        let nothing = "0".repeat(commit.as_str().len());
        let removals = removed.iter().map(|path| (format!("0 {nothing}\t"), *path));
        let additions = added.iter();
        let additions = additions.map(|file| (format!("{} {}\t", file.mode, file.id), &*file.path));
        let mut list = Vec::new();
        for (head, path) in removals.chain(additions) {
            list.extend([head.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
        }
        self.call("update-index -z --index-info").input(list).run()
    }

    pub fn write_blob(&self, text: impl Into<Vec<u8>>) -> Result<Oid> {
        let call = self.call("hash-object -w --no-filters --stdin");
        call.input(text).oid()
    }
}

impl Repo {
    /// `None` for a link, a submodule, and a file that is binary or very large.
    pub fn text_of(&self, file: &Entry) -> Result<Option<String>> {
        if !file.is_regular() || self.size_of(file)? > LARGEST_TEXT {
            return Ok(None);
        }
        let blob = self.raw().find_blob(self.id(&file.id)?)?;
        Ok((!blob.is_binary()).then(|| String::from_utf8_lossy(blob.content()).into_owned()))
    }
}
