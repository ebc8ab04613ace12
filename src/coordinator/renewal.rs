//! Keeps a stored login fresh while workers use it on sites, which cannot renew it themselves.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::probes;
use crate::agent::{Agent, QuotaRules};
use crate::state::{Project, Snapshot};

/// Claude Code renews its login when it starts within five minutes of the end.
const MARGIN: Duration = Duration::from_mins(4);

const BETWEEN_LOOKS: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(super) struct Renewal {
    next_look: Option<Instant>,
    probe: Option<JoinHandle<()>>,
}

impl Renewal {
    /// Has the agent ask for one word here, since it renews its login on the way.
    pub fn tend(&mut self, project: &Project, snapshot: &Snapshot) -> Result<()> {
        let (mission, agent) = (&snapshot.mission, Agent::Claude);
        let is_busy = self.probe.as_ref().is_some_and(|it| !it.is_finished());
        if mission.config.runner.is_none() || is_busy || self.next_look > Some(Instant::now()) {
            return Ok(());
        }
        self.next_look = Some(Instant::now() + BETWEEN_LOOKS);
        let latest = Timestamp::now().checked_add(MARGIN)?;
        let is_due = (agent.login_expires(&project.env)).is_some_and(|end| end < latest);
        if is_due && mission.agents_in_use().contains(agent.name()) {
            let launcher = probes::launcher(project, mission)?;
            let rules = QuotaRules::of_mission(&mission.config.limits);
            let model =
                (mission.config.model.clone()).filter(|_| mission.config.agent == agent.name());
            self.next_look = Some(Instant::now() + BETWEEN_TRIES);
            self.probe = Some(tokio::task::spawn_blocking(move || {
                // A worker whose login then fails waits, as for any outage.
                let _ = crate::process::block_on(agent.probe(&launcher, model.as_deref(), rules));
            }));
        }
        Ok(())
    }
}
