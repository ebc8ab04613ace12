//! What the plan counts on, and a worktree will not have.

mod checkout;
mod files;
mod mentions;
mod named;
mod nearest;
mod scopes;
mod specs;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::named::Named;
use crate::git::{Oid, PathStatus};
use crate::model::Revision;
use crate::plan::{Pattern, Task};
use crate::state::Project;
use crate::text;

/// The most paths that one warning lists.
const LISTED: usize = 10;

/// The warnings for `tasks`, or a refusal if one of them cannot succeed. `dirt` is the checkout's.
pub fn find(
    project: &Project,
    revision: &Revision,
    tasks: &[&Task],
    dirt: &[PathStatus],
) -> Result<Vec<String>> {
    let named = Named::find(project, revision, tasks)?;
    let search = Search {
        base: project.base_tip(&revision.base)?,
        mentioned: named.inside.iter().map(String::as_str).collect(),
        project,
        revision,
        tasks,
        dirt,
    };
    search.refuse_paths_in_submodules()?;
    let mut warnings = Vec::from_iter(search.behind_the_remote());
    warnings.extend(search.uncommitted());
    warnings.extend(named.outside_the_repository());
    warnings.extend(specs::without_a_task(project, &revision.plan)?);
    let (absent, ignored) = search.absent_and_ignored()?;
    warnings.extend(search.not_copied(&ignored)?);
    warnings.extend(search.on_other_branches(&absent)?);
    warnings.extend(search.empty_submodules());
    warnings.extend(search.outside_the_sparse_checkout());
    warnings.extend(search.faults_of_scopes(&ignored)?);
    Ok(warnings.iter().map(|it| text::plain(it)).collect())
}

fn is_within(path: &str, top: &str) -> bool {
    Path::new(path).starts_with(top)
}

struct Search<'a> {
    project: &'a Project,
    revision: &'a Revision,
    tasks: &'a [&'a Task],
    dirt: &'a [PathStatus],
    base: Oid,
    /// What looks like a path in the mission, the notes, the goals, the criteria and the specs.
    mentioned: BTreeSet<&'a str>,
}

impl<'a> Search<'a> {
    fn on_disk(&self, path: &str) -> PathBuf {
        self.revision.layout.checkout.join(path)
    }

    fn is_on_base(&self, path: &str) -> bool {
        self.project.repo.is_folder(&self.base, path).is_some()
    }

    fn is_submodule(&self, path: &str) -> bool {
        self.project.repo.is_submodule(&self.base, path)
    }

    fn is_uncommitted(&self, path: &str) -> bool {
        self.dirt.iter().any(|dirt| is_within(&dirt.path, path))
    }

    /// The submodule that `path` lies below.
    fn submodule_above<'p>(&self, path: &'p str) -> Option<&'p str> {
        let mut folders = path.match_indices('/').filter_map(|(at, _)| path.get(..at));
        folders.find(|folder| self.is_submodule(folder))
    }

    fn patterns(&self) -> impl Iterator<Item = &'a Pattern> {
        let scopes = self.tasks.iter().map(|task| &task.scope);
        scopes.flat_map(|scope| scope.writable().chain(&scope.read))
    }

    fn needs_of(&self, task: &Task) -> impl Iterator<Item = &'a Task> {
        let (plan, needs) = (
            &self.revision.plan,
            self.revision.plan.all_needs(&task.slug),
        );
        (plan.tasks.iter()).filter(move |other| needs.contains(&other.slug))
    }

    fn behind_the_remote(&self) -> Option<String> {
        let base = &self.revision.base;
        let (remote, commits) = self.project.repo.behind_its_remote(base)?;
        Some(format!(
            "{base} is {} behind {remote}, and workers start from {base} as it is here. To have \
             them build on the latest, pull it first",
            text::count(commits, "commit")
        ))
    }
}
