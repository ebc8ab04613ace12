//! Runs the user's `notify` command, once for each thing that they would want to be woken for.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::own_launcher;
use crate::state::{Project, Snapshot, State};

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct Notifier {
    told: BTreeSet<String>,
    running: JoinSet<()>,
    complain: fn(&anyhow::Error),
}

impl Notifier {
    pub fn new(project: &Project, complain: fn(&anyhow::Error)) -> Result<Self> {
        Ok(Self {
            told: project.files.notified().read_or_default()?,
            running: JoinSet::new(),
            complain,
        })
    }

    pub fn tell_of_failures(&mut self, project: &Project, snapshot: &Snapshot) -> Result<()> {
        let launch = snapshot.mission.launch;
        if let Some(reason) = snapshot
            .base_check()
            .and_then(|check| check.failure.as_ref())
        {
            // It blocks every task, and once is enough.
            return self.tell(
                project,
                format!("{launch} base"),
                || json!({ "event": "base_failed", "reason": reason }),
            );
        }
        for task in snapshot
            .tasks
            .iter()
            .filter(|task| matches!(task.state, State::Blocked | State::Failed))
        {
            let round = snapshot.mission.rounds.get(&task.slug).unwrap_or(&0);
            let key = format!(
                "{round} {} {} {}",
                task.slug, task.state, task.record.starts
            );
            self.tell(
                project,
                key,
                || json!({ "event": task.state, "task": task.slug, "reason": task.reason }),
            )?;
        }
        Ok(())
    }

    /// Returns once every run of the command has ended.
    pub async fn tell_of_the_end(&mut self, project: &Project, snapshot: &Snapshot) -> Result<()> {
        let starts: u32 = snapshot.statuses().map(|task| task.record.starts).sum();
        self.tell(project, format!("{} end {starts}", snapshot.mission.launch), || {
            let tasks = snapshot.tasks.iter().map(|task| {
                json!({ "slug": task.slug, "state": task.state, "staged": task.staged, "reason": task.reason })
            });
            let qa_failure = snapshot.qa_failure();
            json!({
                "event": "ended",
                "succeeded": snapshot.has_succeeded() && snapshot.trouble().is_none() && qa_failure.is_none() && snapshot.pull_problems().is_empty(),
                "qa_failure": qa_failure,
                "merged": snapshot.is_merged(),
                "trouble": snapshot.trouble(),
                "cost_usd": snapshot.usage().cost_usd,
                "tasks": tasks.collect::<Vec<_>>(),
            })
        })?;
        while self.running.join_next().await.is_some() {}
        Ok(())
    }

    fn tell(
        &mut self,
        project: &Project,
        key: String,
        event: impl FnOnce() -> Value,
    ) -> Result<()> {
        let mission = project.mission()?;
        let Some(command) = mission
            .config
            .notify
            .clone()
            .filter(|_| self.told.insert(key))
        else {
            return Ok(());
        };
        let mut event = event();
        event["mission"] = mission.plan.mission.clone().into();
        event["name"] = json!(mission.layout.name);
        let (launcher, complain) = (own_launcher(project), self.complain);
        let secrets = project.secrets()?;
        self.running.spawn(async move {
            match launcher
                .lenient_shell(&command, &format!("{event}\n"), TIME_LIMIT)
                .await
            {
                Ok(ran) if ran.passed() => {}
                Ok(ran) => complain(&anyhow!("notify: {}", secrets.hide(&ran.failure()))),
                Err(error) => complain(&error),
            }
        });
        project.files.notified().write(&self.told)
    }
}
