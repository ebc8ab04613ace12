//! What a supervisor does about its letters.

use anyhow::Result;

use super::Supervisor;
use crate::state::{EventKind, Letter, Phase, Record, Recorder};

impl Supervisor<'_> {
    /// Takes in every letter. Returns the ending if one says to stop.
    pub(super) fn read_mail(&self) -> Result<Option<Phase>> {
        let mut ending = None;
        for (file, letter) in self.project.files.inbox(self.slug).read()? {
            self.update(|record| match letter {
                Letter::Message(text) => take_message(record, self.recorder, text),
                Letter::Stop { reason, round } if round >= record.round => {
                    ending = Some(Phase::Stopped(reason))
                }
                Letter::Pause(reason) => record.pause = Some(reason),
                Letter::Resume { agent } => {
                    record.agent = Some(agent);
                    record.pause = None;
                    if matches!(record.phase, Phase::Paused(_)) {
                        record.phase = Phase::Working;
                    }
                    self.resumed.notify_one();
                }
                Letter::Repair { pass, reason } if pass == record.passed.len() => {
                    self.recorder.note(EventKind::Repair, &reason);
                    (record.repair, record.promised) = (Some(reason), false);
                }
                Letter::Stop { .. } | Letter::Repair { .. } | Letter::Dismiss(_) => {}
            })?;
            file.remove()?;
        }
        Ok(ending)
    }

    pub(super) async fn wait_while_paused(&self) -> Result<()> {
        loop {
            let Some(reason) = self.record.borrow().pause.clone() else {
                return Ok(());
            };
            self.recorder.note(EventKind::Paused, &reason);
            self.set_phase(Phase::Paused(reason))?;
            self.resumed.notified().await;
        }
    }
}

pub(super) fn take_message(record: &mut Record, recorder: &Recorder, text: String) {
    recorder.note(EventKind::Message, &text);
    record.messages.push(text);
    // The turn that answers it is not the agent's to pay for.
    record.budget.turns = record.budget.turns.saturating_sub(1);
    record.budget.stuck_turns = 0;
}
