//! The differences that `git status` does not list: executable bits, empty folders, and changes that
//! git was told to overlook.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::complaints::Complaints;
use super::{Cause, Evidence};
use crate::store::is_same_content;
use crate::text::{file_name, quote};
use crate::worktree::Worktree;

impl Worktree<'_> {
    pub(super) fn unlisted_differences(&self, command: &str, output: &str) -> Result<Vec<Cause>> {
        let git = self.checkouts_git();
        let denials = output
            .lines()
            .filter(|it| it.to_lowercase().contains("permission denied") || it.contains("EACCES"));
        let denials = String::from_iter(denials);
        let usual = Evidence::usual_unless_tests_fail(output);
        let mut causes = Vec::new();
        for entry in git.call("ls-files -v -z").fields()? {
            let Some((tag, path)) = entry.split_once(' ') else {
                continue;
            };
            let (theirs, ours) = (git.dir().join(path), self.path().join(path));
            if denials.contains(file_name(path))
                && (is_executable(&theirs), is_executable(&ours)) == (Some(true), Some(false))
            {
                let text = format!(
                    "{path} is executable only in your checkout: run \
                     `git update-index --chmod=+x -- {}`, and commit.",
                    quote(path)
                );
                causes.push(Cause::new(Evidence::Named, text));
            }
            let flag = match tag {
                "S" | "s" => "skip-worktree",
                "h" => "assume-unchanged",
                _ => continue,
            };
            if theirs.is_file() && ours.is_file() && !is_same_content(&theirs, &ours) {
                let text = format!(
                    "Worktrees lack your changes to {path}, which is marked {flag}: commit what \
                     the command needs, or have `setup` write it."
                );
                let is_named = command.contains(path) || output.contains(path);
                causes.push(Cause::new(Evidence::named_if(is_named, usual), text));
            }
        }
        causes.extend(self.empty_folders(command, output)?);
        Ok(causes)
    }

    /// Only those that the output misses, since most checkouts have some that nothing needs.
    fn empty_folders(&self, command: &str, output: &str) -> Result<Vec<Cause>> {
        let git = self.checkouts_git();
        let output = output.replace(&*self.path().to_string_lossy(), "");
        let complaints = Complaints::new(command, &output);
        let mut folders = git.untracked_by_folder()?;
        folders.retain(|it| {
            it.ends_with('/') && complaints.name(it) && !self.path().join(it).exists()
        });
        if !folders.is_empty() {
            let status = git.status()?;
            folders.retain(|folder| !status.iter().any(|it| it.path.starts_with(folder)));
        }
        let cause = |folder: &String| {
            let text = format!(
                "Worktrees lack {folder}, since git keeps no empty folder: commit a file in it, or \
                 add `mkdir -p {}` to `setup`.",
                quote(folder)
            );
            Cause::new(Evidence::Named, text)
        };
        Ok(folders.iter().map(cause).collect())
    }
}

/// `None` if `path` is no file.
fn is_executable(path: &Path) -> Option<bool> {
    let about = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some(about.permissions().mode() & 0o100 != 0)
}
