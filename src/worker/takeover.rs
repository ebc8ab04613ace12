//! Steps aside while the user talks to the agent in its own interface.

use anyhow::Result;

use super::Supervisor;
use crate::state::{EventKind, Phase};

impl Supervisor<'_> {
    /// The user's lock is freed however they leave, so the task never waits for one who is gone.
    pub(super) async fn work_unless_taken_over(&self) -> Result<Phase> {
        loop {
            tokio::select! {
                biased;
                taken = self.until_taken_over_is(true) => taken?,
                ending = self.work() => return ending,
            }
            self.recorder.note(EventKind::Paused, "you have taken over");
            self.set_phase(Phase::TakenOver)?;
            self.until_taken_over_is(false).await?;
            self.recorder.note(EventKind::Preparing, "carrying on");
            self.update(|record| (record.phase, record.promised) = (Phase::Preparing, false))?;
        }
    }

    async fn until_taken_over_is(&self, wanted: bool) -> Result<()> {
        let lock = self.project.files.takeover_lock(self.slug);
        while lock.holder()?.is_some() != wanted {
            self.woken.notified().await;
        }
        Ok(())
    }
}
