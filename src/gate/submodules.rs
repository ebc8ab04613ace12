//! Holds a task that points a submodule at a commit which a fresh clone could not fetch.

use anyhow::Result;

use crate::git::{FileVersions, Oid};
use crate::model::Revision;
use crate::plan::Task;
use crate::text;
use crate::worktree::Repository;

pub(super) fn warnings(
    repository: &Repository,
    revision: &Revision,
    task: &Task,
    files: &[FileVersions],
) -> Result<Vec<String>> {
    let layout = &revision.layout;
    let mut warnings = Vec::new();
    for FileVersions { old, new } in files {
        let is_same = |id: &Oid| old.as_ref().is_some_and(|old| old.id == *id);
        let Some(new) = (new.as_ref()).filter(|new| new.is_submodule() && !is_same(&new.id)) else {
            continue;
        };
        // Only the worktree has a submodule that the task added, or checked out by itself.
        let clones = [layout.checkout.clone(), layout.worktree(task.slug.as_str())];
        let mut clones = clones.iter().map(|top| top.join(&new.path));
        let is_published = match clones.find(|clone| clone.join(".git").exists()) {
            Some(clone) => repository.git.at(&clone).is_published(&new.id)?,
            None => false,
        };
        if !is_published {
            let (path, id) = (new.path.to_string_lossy(), new.id.short());
            warnings.push(text::plain(&format!(
                "points the submodule {path} at {id}, which its remote lacked at your last fetch. \
                 No clone can check that out until you push it: \
                 git -C {} push origin {id}:refs/heads/{}",
                text::quote(&path),
                task.slug
            )));
        }
    }
    Ok(warnings)
}
