//! Ends a task that has no attempt.

use std::rc::Rc;

use anyhow::Result;

use super::Supervisor;
use crate::attempt::{Order, conclude};
use crate::model::{EventKind, Phase};
use crate::plan::Slug;
use crate::site::Site;
use crate::state::Project;
use crate::store::Lock;
use crate::worktree::Worktree;

/// Does what an attempt would have done at its end. With no `ending`, it only tidies up.
pub async fn end_idle_task(
    project: &Project,
    slug: &Slug,
    _held: &Lock,
    mut ending: Option<Phase>,
) -> Result<()> {
    if Site::file(&project.folders, slug.as_str()).path().exists() {
        let own = Rc::new(project.with_files(project.files.clone())?);
        let supervisor = Supervisor::new(&own, slug, |_| {})?;
        let earlier = supervisor.record.borrow().clone();
        let passes = earlier.passed.len();
        supervisor.recall().await?;
        if supervisor.record.borrow().phase.is_under_way() && !earlier.phase.is_under_way() {
            // The connection was cut again, and old reports must not put the task back to work.
            ending.get_or_insert(earlier.phase);
        }
        // The attempt may have passed its gate while nobody listened.
        ending.take_if(|_| supervisor.record.borrow().passed.len() > passes);
    }
    let resources = project.resources(slug.as_str(), |_| {})?;
    end(project, slug, ending)?;
    Worktree::new(project, &resources)?.tear_down().await
}

impl Supervisor {
    /// For an attempt that cannot record its own ending. One that it has just delivered stands.
    pub(super) fn end_here(&self, ending: Phase) -> Result<()> {
        let is_due = self.record.borrow().phase.is_under_way();
        end(&self.project, &self.slug, is_due.then_some(ending))
    }
}

fn end(project: &Project, slug: &Slug, ending: Option<Phase>) -> Result<()> {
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
        record.delay = None;
        file.write(&record)?;
    } else {
        // The others were meant for an attempt that is gone, and would mislead the next.
        orders.retain(|(_, order)| !order.outlasts_an_attempt());
    }
    orders.iter().try_for_each(|(id, _)| inbox.remove(id))
}
