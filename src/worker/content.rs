//! The step of the gate that looks at what a task's changes hold.

use anyhow::Result;

use crate::git::{Change, ChangeKind, Oid};
use crate::state::Project;
use crate::text::{self, quote};

/// The most paths that one refusal lists.
const LISTED: usize = 40;

/// Why `changes`, which lead from `from` to `commit`, may never land.
pub(super) fn refusal(
    project: &Project,
    from: &Oid,
    commit: &Oid,
    changes: &[Change],
) -> Result<Option<String>> {
    if let Some(refusal) = embedded_repository(project, commit, changes)? {
        return Ok(Some(refusal));
    }
    let marked = project.git.new_conflict_markers(from, commit)?;
    Ok((!marked.is_empty()).then(|| {
        format!(
            "conflict markers are committed in {}\n\
             Resolve each conflict so that both sides' intent survives, and commit.",
            text::list(marked, LISTED)
        )
    }))
}

/// Scaffolding tools run `git init`. Of such a folder, git commits only a pointer that leads nowhere.
fn embedded_repository(
    project: &Project,
    commit: &Oid,
    changes: &[Change],
) -> Result<Option<String>> {
    let is_pointer = |path: &&String| project.repo.is_folder(commit, path) == Some(true);
    let added = changes
        .iter()
        .filter(|change| change.kind == ChangeKind::Added);
    for path in added.map(|change| &change.path).filter(is_pointer) {
        let declared = project
            .git
            .call("config -z --blob")
            .arg(format!("{commit}:.gitmodules"));
        // It fails if there is no such file.
        let declared = declared.arg("--list").fields().unwrap_or_default();
        if !declared
            .iter()
            .any(|entry| entry.ends_with(&format!(".path\n{path}")))
        {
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
