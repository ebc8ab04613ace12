//! Ends a task that has no attempt.

use anyhow::Result;

use crate::attempt::{Order, conclude};
use crate::model::{EventKind, Phase};
use crate::plan::Slug;
use crate::state::Project;
use crate::store::Lock;
use crate::worktree::Worktree;

/// Does what an attempt would have done at its end. With no `ending`, it only tidies up.
pub async fn end_idle_task(
    project: &Project,
    slug: &Slug,
    _held: &Lock,
    ending: Option<Phase>,
) -> Result<()> {
    let resources = project.resources(slug.as_str(), |_| {})?;
    let worktree = Worktree::new(project, &resources)?;
    let (inbox, file) = (project.files.inbox(slug), project.files.record(slug));
    let mut orders = inbox.read()?;
    if let Some(ending) = ending {
        let mut record = file.read_or_default()?;
        record.round = (project.mission()?.rounds.get(slug).copied()).unwrap_or_default();
        // A message waits in the record for the next launch. In the inbox it would start the task.
        for (_, order) in &orders {
            if let Order::Message(text) = order {
                resources.recorder.note(EventKind::Message, text);
                record.take_message(text.clone());
            }
        }
        conclude(
            &worktree,
            &worktree.revision.layout.branch(slug),
            &mut record,
            ending,
        )?;
        file.write(&record)?;
    } else {
        // The others were meant for an attempt that is gone, and would mislead the next.
        orders.retain(|(_, order)| !order.outlasts_an_attempt());
    }
    orders.iter().try_for_each(|(id, _)| inbox.remove(id))?;
    worktree.tear_down().await
}
