//! What a supervisor does when its agent's run ends without a reply.

use std::fmt::Write;

use anyhow::Result;
use jiff::Timestamp;

use super::Supervisor;
use super::origin::origin;
use crate::agent::{Obstacle, Outcome, Remedy, Situation, Streak};
use crate::state::{EventKind, Mission, Phase, RateLimit, Snapshot};
use crate::text;

/// The most commits that a new conversation is told of.
const COMMITS_SHOWN: usize = 20;

impl Supervisor<'_> {
    /// The name of the model that `agent` uses here. It is empty for the agent's own default.
    fn model(&self, mission: &Mission, agent: &str) -> Result<String> {
        let model = mission.model_for(self.task(mission)?, agent);
        Ok(model.cloned().unwrap_or_default())
    }

    /// The model has answered a request, so no earlier failure is in a row with the next.
    /// The caller writes the record.
    pub(super) fn note_answer(&self) -> Result<()> {
        let Some(agent) = self.record.borrow().agent.clone() else {
            return Ok(());
        };
        let model = self.model(&*self.project.mission()?, &agent)?;
        let mut record = self.record.borrow_mut();
        record.budget.crashes = 0;
        record.rate_limits.remove(&agent);
        let models = record.answered.entry(agent).or_default();
        models.insert(model, Timestamp::now());
        Ok(())
    }

    /// The task's ending, if `outcome` leaves no other way.
    pub(super) async fn meet_setback(
        &self,
        agent: &str,
        outcome: &Outcome,
    ) -> Result<Option<Phase>> {
        let snapshot = Snapshot::read(self.project)?;
        let (mission, message) = (&snapshot.mission, outcome.message());
        let (earlier, crashes) = {
            let record = self.record.borrow();
            (
                record.rate_limits.get(agent).cloned(),
                record.budget.crashes,
            )
        };
        let mut streak = Streak {
            crashes,
            waits: earlier.as_ref().map_or(0, |limit| limit.strikes),
            failed_at: earlier.as_ref().and_then(|limit| limit.failed_at),
            earlier_crashes: 0,
        };
        let situation = Situation {
            now: Timestamp::now(),
            answered_at: snapshot.answered_at(agent, Some(&self.model(mission, agent)?)),
            may_start_afresh: self.record.borrow().conversations.contains_key(agent),
            has_stand_in: (mission.agents_for(self.task(mission)?)).any(|other| other != agent),
        };
        let remedy = streak.remedy(outcome, &situation);
        let is_crash = streak.crashes > crashes;
        let has_turns = self.update(|record| {
            record.budget.crashes = streak.crashes;
            // Only a crash costs its turn.
            if !is_crash {
                record.turns = record.turns.saturating_sub(1);
                record.budget.turns = record.budget.turns.saturating_sub(1);
            }
            match remedy {
                Remedy::StartAfresh => drop(record.conversations.remove(agent)),
                // The coordinator says when to go on, and with which agent.
                Remedy::Wait(obstacle, until) => {
                    if obstacle == Obstacle::Outage && streak.doubts_the_conversation() {
                        record.conversations.remove(agent);
                    }
                    let limit = RateLimit {
                        since: earlier.map_or(situation.now, |limit| limit.since),
                        strikes: streak.waits,
                        failed_at: streak.failed_at,
                        obstacle,
                        until,
                    };
                    record.pause = Some(limit.describe(agent));
                    record.rate_limits.insert(agent.into(), limit);
                }
                Remedy::Retry(_) | Remedy::GiveUp => {}
            }
            record.budget.turns < mission.config.limits.turns
        })?;
        let crashed = |more| {
            let times = text::count(streak.crashes as usize, "time");
            Phase::Failed(format!(
                "the agent crashed {times} in a row{more}: {message}"
            ))
        };
        let kind = match is_crash {
            true => EventKind::Crashed,
            false => EventKind::Notice,
        };
        match remedy {
            _ if is_crash && !has_turns => {
                return Ok(Some(crashed(", and has no turn left (limits.turns)")));
            }
            Remedy::GiveUp if is_crash => return Ok(Some(crashed(""))),
            Remedy::GiveUp => return Ok(Some(Phase::Failed(message.into()))),
            Remedy::Wait(..) => self.recorder.note(kind, message),
            Remedy::StartAfresh => {
                (self.recorder).note(kind, format!("starting a new conversation: {message}"));
            }
            Remedy::Retry(wait) => {
                let again = format!("starting again in {}: {message}", text::duration(wait));
                self.recorder.note(kind, again);
                tokio::time::sleep(wait).await;
            }
        }
        Ok(None)
    }

    /// Where the work stands, for a conversation that takes the place of another. It quotes no
    /// output of the old one, which may be what the provider rejects.
    pub(super) fn handover(&self) -> Result<String> {
        let (project, snapshot) = (self.project, Snapshot::read(self.project)?);
        let mut text = "You take over this task from an earlier conversation. Its work is in \
            the worktree: see `git status` for what it has not committed.\n"
            .to_owned();
        if let Some(tip) = project.repo.tip(&self.slug.branch())? {
            let from = origin(project, &snapshot, self.slug, &tip)?.from;
            let commits = project.repo.log(&from, &[tip])?;
            for commit in commits.iter().rev().take(COMMITS_SHOWN).rev() {
                let subject = text::one_line(&commit.subject, 200);
                writeln!(text, "- It committed {}: {subject}", commit.id.short())?;
            }
        }
        for assumed in &self.record.borrow().assumptions {
            writeln!(text, "- It assumed: {}", text::one_line(assumed, 300))?;
        }
        Ok(self.recorder.clean(&text) + "\n")
    }
}
