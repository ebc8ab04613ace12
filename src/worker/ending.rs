//! How a task ends: its processes go, its work is saved, and the reason is recorded.

use anyhow::Result;

use super::mail::take_message;
use super::{Supervisor, TICK};
use crate::plan::Slug;
use crate::state::{EventKind, Letter, Phase, Project, Record};
use crate::store::Lock;
use crate::workspace::{Site, Workspace, disk_usage};

impl Supervisor<'_> {
    pub(super) async fn end(&self, ending: Phase) -> Result<()> {
        let workspace = self.workspace()?;
        let mut record = self.record.take();
        let is_done = matches!(ending, Phase::Done(_));
        conclude(&workspace, self.slug, &mut record, ending)?;
        self.project.rouse_coordinator()?;
        workspace.tear_down().await?;

        record.disk_bytes = disk_usage(workspace.path());
        self.project.files.record(self.slug).write(&record)?;
        if is_done {
            self.await_the_queue().await
        } else {
            Ok(())
        }
    }

    /// A done task's supervisor stays until the queue has seen its work. Otherwise nobody might be
    /// left to restart a coordinator that dies during the check.
    async fn await_the_queue(&self) -> Result<()> {
        let inbox = self.project.files.inbox(self.slug);
        let mut bell = inbox.bell.listen();
        while !self.project.mission()?.stopped {
            for (file, letter) in inbox.read()? {
                match letter {
                    // These are for the next supervisor.
                    Letter::Message(_) | Letter::Repair { .. } => return Ok(()),
                    Letter::Pause(_) | Letter::Resume { .. } => file.remove()?,
                    Letter::Stop { .. } => return file.remove(),
                    Letter::Dismiss(news) => {
                        match news {
                            Some(why_not) => self.recorder.note(EventKind::Notice, why_not),
                            None => self
                                .recorder
                                .note(EventKind::Staged, "it passes together with the other work"),
                        }
                        return file.remove();
                    }
                }
            }
            bell.wait(TICK).await;
            self.keep_coordinator_alive()?;
        }
        Ok(())
    }
}

/// Does for a task without a supervisor what its supervisor would have done at the end.
/// With no `ending`, it only tidies up.
pub async fn end_idle_task(
    project: &Project,
    slug: &Slug,
    _held: &Lock,
    ending: Option<Phase>,
) -> Result<()> {
    let site = Site::new(project, slug.as_str(), |_| {})?;
    let workspace = Workspace::new(project, &site)?;
    let mut record = project.files.record(slug).read_or_default()?;
    // They were meant for a supervisor that is gone, and would mislead the next.
    for (file, letter) in project.files.inbox(slug).read()? {
        if !matches!(letter, Letter::Message(_) | Letter::Repair { .. }) {
            file.remove()?;
        }
    }
    if let Some(ending) = ending {
        record.round = workspace
            .mission
            .rounds
            .get(slug)
            .copied()
            .unwrap_or_default();
        conclude(&workspace, slug, &mut record, ending)?;
    }
    workspace.tear_down().await
}

fn conclude(
    workspace: &Workspace,
    slug: &Slug,
    record: &mut Record,
    mut ending: Phase,
) -> Result<()> {
    let (files, recorder) = (&workspace.project.files, workspace.recorder);
    let mut letters = Vec::new();
    if let Phase::Done(verdict) = &ending {
        record.passed.push(verdict.commit.clone());
        record.forks.push(verdict.fork.clone());
        record.forks.dedup();
        (record.repair, record.fence_hint) = (None, None);
    } else if record.owns_branch {
        // The worktree stays either way, so a failure here loses nothing.
        match workspace
            .take_over(&slug.branch())
            .and_then(|()| workspace.save_turn())
        {
            Ok(saved) => record.saved = saved.or(record.saved.take()),
            Err(error) => recorder.note(
                EventKind::Notice,
                format!("cannot save the worktree: {error:#}"),
            ),
        }
    }
    if matches!(ending, Phase::Failed(_) | Phase::Stopped(_)) {
        // A message that was sent before this ending waits for the next launch. Left in the inbox,
        // it would start the task again.
        letters = files.inbox(slug).read()?;
        for (_, letter) in &letters {
            if let Letter::Message(text) = letter {
                take_message(record, recorder, text.clone());
            }
        }
    }
    if let (Phase::Failed(why) | Phase::Blocked(why), Some(hint)) =
        (&mut ending, &record.fence_hint)
    {
        why.extend(["\n", hint]);
    }
    let (kind, text) = match &mut ending {
        Phase::Done(verdict) => (
            EventKind::Done,
            &mut format!("at {}: {}", verdict.commit.short(), verdict.stat),
        ),
        Phase::Blocked(why) => (EventKind::Blocked, why),
        Phase::Failed(why) => (EventKind::Failed, why),
        Phase::Stopped(why) => (EventKind::Stopped, why),
        phase => anyhow::bail!("{phase:?} is no ending"),
    };
    *text = recorder.clean(text);
    recorder.note(kind, text);
    record.phase = ending;
    files.record(slug).write(record)?;
    letters.iter().try_for_each(|(file, _)| file.remove())
}
