//! Asks a read-only agent one question, within the mission's limits on money, quota and time.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::Run;
use crate::agent::{
    Agent, AgentModel, Allowance, Asker, Event, LONGEST_WAIT, LastAnswer, NoReply, Observer,
    Patience, QuotaRules, Refused, RunRequest, Session,
};
use crate::model::FOLLOW_UP;
use crate::process::Launcher;
use crate::state::Meter;
use crate::worktree::Ports;
use crate::worktree::environment::agent_env;

/// How often an answer may go back to the agent.
const TRIES: u32 = 4;

impl Run<'_> {
    /// `role` is the agent's `SWARM_TASK`. The config's `env` may hold the login.
    pub(super) fn launcher(&self, role: &str, dir: &Path) -> Result<Launcher> {
        let (project, mission) = (self.project, &self.snapshot.mission);
        let mut env = agent_env(&project.env, role);
        let (port, id) = (Ports::new(FOLLOW_UP).first()?, project.unique_id(role));
        for (name, value) in mission.config.env_for(role, port, &id) {
            env.set(name, value);
        }
        let owner = project.owner(FOLLOW_UP);
        // A run that was killed may have left its agent.
        owner.end_all()?;
        Ok(Launcher {
            keeper: project.exe.clone(),
            fence: mission.policy(&project.env).for_reading(&mut env),
            dir: dir.into(),
            owner,
            env,
        })
    }

    /// The first answer that `validate` accepts, or why there is none. `noun` names the answer.
    pub(super) async fn ask<T>(
        &self,
        (first, stand_ins): (AgentModel, Vec<AgentModel>),
        launcher: Launcher,
        (mut request, noun): (RunRequest, &str),
        validate: impl Fn(Value) -> Result<T>,
    ) -> Result<Result<T, String>> {
        let (limits, answered) = (
            &self.snapshot.mission.config.limits,
            &self.snapshot.answered,
        );
        let stand_ins = stand_ins.into_iter().map(|it| it.knowing(answered));
        let patience = Patience::Until(Timestamp::now().checked_add(LONGEST_WAIT)?);
        let session = Session::new(first.knowing(answered), stand_ins.collect(), patience);
        let asker = Asker::new(session, launcher, limits.idle, self)
            .within(limits.task_time)
            .under(QuotaRules::of_mission(limits));
        request.known_quotas = self.project.known_quotas()?;
        request.scratch = self.project.files.task_dir(FOLLOW_UP).join("scratch");
        let asking = asker.insist(&mut request, noun, TRIES, |answer, _| validate(answer));
        let why = match asking.await {
            Ok(Ok(accepted)) => return Ok(Ok(accepted)),
            Ok(Err(Refused { mistake, .. })) => {
                format!("its last of {TRIES} tries was refused: {mistake}")
            }
            Err(NoReply::Error(error)) => return Err(error),
            Err(no_reply) => no_reply.reason(Some("limits.task_time")),
        };
        Ok(Err(self.recorder.clean(&why)))
    }
}

impl Observer for Run<'_> {
    fn take(&self, event: &Event) -> Result<()> {
        let project = self.project;
        self.recorder.note_agent(event);
        match event {
            // It is stored at once, so that a run that is ended still counts.
            Event::Used(usage) => project.files.follow_ups().update(|it| it.usage += *usage),
            Event::Quota(quota) => project.note_quota(&*project.mission()?, quota),
            _ => Ok(()),
        }
    }

    fn allowance(&self) -> Result<Allowance> {
        Meter::new(self.project).allowance()
    }

    fn was_answered(&self, agent: &Agent, model: &str) -> Result<()> {
        let (at, is_of_probe) = (Timestamp::now(), false);
        let answer = LastAnswer { at, is_of_probe };
        (self.project).note_answer(agent.name().into(), model.into(), answer)
    }
}
