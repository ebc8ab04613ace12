//! Finds where the paths lead that the plan and the specs name.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::LISTED;
use super::mentions::mentions;
use super::specs::added_text;
use crate::model::Revision;
use crate::plan::Task;
use crate::state::Project;
use crate::text;
use crate::worktree::normalized;

#[derive(Default)]
pub struct Named {
    /// From the top of the checkout. They need not exist.
    pub inside: BTreeSet<String>,
    /// The relative paths that lead to something outside the checkout, as they are written.
    outside: BTreeSet<String>,
}

impl Named {
    pub fn find(project: &Project, revision: &Revision, tasks: &[&Task]) -> Result<Self> {
        let (plan, checkout) = (&revision.plan, &revision.layout.checkout);
        let added = Vec::from_iter(tasks.iter().map(|task| added_text(project, &task.slug)));
        let texts =
            (tasks.iter()).flat_map(|task| [&task.goal].into_iter().chain(&task.acceptance));
        let texts = texts.chain([&plan.mission, &plan.notes]).chain(&added);
        let started_in = checkout.join(project.files.planned_in().read_or_default()?);

        let mut named = Self::default();
        for word in BTreeSet::from_iter(texts.flat_map(|text| mentions(text))) {
            let [from_the_top, from_the_user] =
                [checkout, &started_in].map(|start| normalized(&start.join(word)));
            let from_the_user = Some(from_the_user).filter(|path| path.exists());
            let paths = [Some(from_the_top), from_the_user].into_iter().flatten();
            let (inside, outside): (Vec<_>, Vec<_>) = (paths
                .filter(|it| !checkout.starts_with(it)))
            .partition(|it| it.starts_with(checkout));
            // An absolute path leads to the same file from a worktree.
            if inside.is_empty()
                && Path::new(word).is_relative()
                && outside.iter().any(|it| it.exists())
            {
                named.outside.insert(word.into());
            }
            let inside = inside
                .iter()
                .filter_map(|it| it.strip_prefix(checkout).ok()?.to_str());
            named.inside.extend(inside.map(String::from));
        }
        Ok(named)
    }

    pub fn outside_the_repository(&self) -> Option<String> {
        (!self.outside.is_empty()).then(|| {
            format!(
                "the plan names files outside the repository: {}. A worktree lies elsewhere, and \
                 may not reach them. Commit a copy, or write the absolute path",
                text::list(&self.outside, LISTED)
            )
        })
    }
}
