//! The step of the gate that looks at what a task's changes hold.

use anyhow::Result;

use super::{LISTED, TaskBranch, harm, stashed, submodules};
use crate::git::{Change, ChangeKind, Oid};

use crate::text::{self, quote};
use crate::worktree::Repository;

/// The warnings for `changes`, which lead from `from` to `commit`, or else the refusal.
pub(super) fn inspect(
    branch: &TaskBranch,
    [from, commit]: [&Oid; 2],
    changes: &[Change],
) -> Result<Result<Vec<String>, String>> {
    let (repository, revision, task) = (branch.repository, branch.revision, branch.task);
    if let Some(refusal) = embedded_repository(repository, commit, changes)? {
        return Ok(Err(refusal));
    }
    let files = repository.git.file_versions(from, commit)?;
    if let Some(refusal) = harm::refusal(repository, revision, task, [from, commit], &files)? {
        return Ok(Err(refusal));
    }
    let marked = text::list(repository.git.new_conflict_markers(from, commit)?, LISTED);
    if !marked.is_empty() {
        return Ok(Err(format!(
            "conflict markers are committed in {marked}\n\
             Resolve each conflict so that both sides' intent survives, and commit."
        )));
    }
    let mut warnings = stashed::warnings(repository, revision, &files)?;
    warnings.extend(submodules::warnings(repository, revision, task, &files)?);
    Ok(Ok(warnings))
}

/// Scaffolding tools run `git init`. Of such a folder, git commits only a pointer that leads nowhere.
fn embedded_repository(
    repository: &Repository,
    commit: &Oid,
    changes: &[Change],
) -> Result<Option<String>> {
    let is_pointer = |path: &&String| repository.repo.is_folder(commit, path) == Some(true);
    let added = changes
        .iter()
        .filter(|change| change.kind == ChangeKind::Added);
    for path in added.map(|change| &change.path).filter(is_pointer) {
        let call = repository.git.call("config -z --list --blob");
        // git fails if the commit has no such file.
        let declared = call.arg(format!("{commit}:.gitmodules")).fields();
        let declares_it = |entry: &String| entry.ends_with(&format!(".path\n{path}"));
        if !declared.unwrap_or_default().iter().any(declares_it) {
            let word = quote(path);
            return Ok(Some(format!(
                "{path} is a git repository of its own, so none of its files are committed\n\
                 To commit them, run: \
                 git rm -qf --cached {word} && rm -rf {word}/.git && git add {word}"
            )));
        }
    }
    Ok(None)
}
