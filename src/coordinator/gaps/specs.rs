//! The text that the user, or `init --from`, has added to the specs.

use std::collections::HashSet;

use anyhow::Result;

use super::LISTED;
use crate::plan::{Plan, Slug};
use crate::state::Project;
use crate::store::paths_in;
use crate::text;

/// The lines of the task's spec that do not come from the plan.
pub fn added_text(project: &Project, slug: &Slug) -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let spec = (project.checkout()).map_or(String::new(), |it| {
        read(it.join(project.files.name().spec_file(slug)))
    });
    let rendered = read(project.files.rendered_spec(slug));
    let rendered = HashSet::<&str>::from_iter(rendered.lines());
    let added = spec
        .lines()
        .filter(|it| !it.trim().is_empty() && !rendered.contains(it));
    Vec::from_iter(added).join("\n")
}

/// A task that is renamed or taken out leaves its spec behind.
pub fn without_a_task(project: &Project, plan: &Plan) -> Result<Option<String>> {
    let files = paths_in(&project.checkout()?.join(".swarm/specs")).unwrap_or_default();
    let slugs = files
        .iter()
        .filter_map(|it| it.file_stem()?.to_str()?.parse::<Slug>().ok());
    let mut left = Vec::from_iter(slugs.filter(|slug| {
        plan.task(slug).is_none()
            && project.files.rendered_spec(slug).exists()
            && !added_text(project, slug).is_empty()
    }));
    if !left.is_empty() {
        let merged = project.files.ledger().read_or_default()?.merged;
        left.retain(|slug| !merged.contains_key(slug));
        left.sort();
    }
    Ok((!left.is_empty()).then(|| {
        format!(
            "no worker gets the text that was added to {}, since the plan has no such task. If you \
             renamed the task, move that text to its new spec. Then delete the old one",
            text::list(
                left.iter().map(|it| project.files.name().spec_file(it)),
                LISTED
            )
        )
    }))
}
