//! Runs checks, under the one retry rule that the base, the gate and the queue share.

use std::time::Duration;

use anyhow::Result;

use super::{Workspace, fence};
use crate::process::{Launcher, Ran};
use crate::results::Results;
use crate::state::EventKind;
use crate::store::{Lock, LockFile};

const PLACE_POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Checked {
    /// The command that failed, if one did.
    pub failure: Option<Ran>,
    /// That command was `setup`, so no check ran.
    pub setup_failed: bool,
    /// A command failed and then passed.
    pub flaky: bool,
    /// The longest that one command took.
    pub longest: Duration,
    /// Each command that ran, with the tests that its last run printed.
    pub results: Vec<(String, Results)>,
}

impl Workspace<'_> {
    /// How long the checks took on the base.
    pub fn check_took(&self) -> Result<Duration> {
        Ok(self.base_run()?.took)
    }

    /// The limit on one check, `setup` or git hook.
    pub fn check_time(&self) -> Result<Duration> {
        Ok(self.mission.check_time(self.check_took()?))
    }

    /// Runs a command from the config. Its output comes back fit to be stored and shown.
    pub async fn shell(&self, command: &str, limit: Duration) -> Result<Ran> {
        let launcher = self.command_launcher()?;
        let ran = launcher.shell(command, "", limit).await?;
        Ok(self.fit_to_show(ran, &launcher))
    }

    pub(super) fn fit_to_show(&self, mut ran: Ran, launcher: &Launcher) -> Ran {
        ran.output = self.recorder.clean(&ran.output);
        let fence = launcher.fence.as_ref().filter(|_| !ran.passed());
        if let Some(hint) = fence.and_then(|fence| fence::hint(&ran.output, fence)) {
            ran.output = format!("{}\n{hint}", ran.output);
        }
        ran
    }

    /// Runs `commands` in order, up to the first that fails. With `retry`, a command has to fail
    /// twice: one that passes the second time is flaky, and nobody's fault.
    pub async fn check(&self, commands: &[&str], limit: Duration, retry: bool) -> Result<Checked> {
        let mut checked = Checked::default();
        if commands.is_empty() {
            return Ok(checked);
        }
        let _place = self.wait_for_a_place().await?;
        for command in commands {
            self.recorder.note(EventKind::Checking, command);
            let (mut ran, mut results) = self.run_tests(command, limit).await?;
            if retry && !ran.passed() {
                self.recorder.note(
                    EventKind::Checking,
                    format!("{command} (again, in case it is flaky)"),
                );
                self.rewind()?;
                let first = ran;
                (ran, results) = self.run_tests(command, limit).await?;
                if ran.passed() {
                    checked.flaky = true;
                    self.note_flaky(&first);
                }
            }
            checked.results.push((command.to_string(), results));
            checked.longest = checked.longest.max(ran.took);
            if !ran.passed() {
                checked.failure = Some(ran);
                break;
            }
        }
        Ok(checked)
    }

    pub fn note_flaky(&self, failed: &Ran) {
        let text = format!("passed on a second run, after {}", failed.failure());
        self.recorder.note(EventKind::Flaky, text);
    }

    /// One of `limits.checks` locks. Each is only held for checks, which have a time limit.
    async fn wait_for_a_place(&self) -> Result<Option<Lock>> {
        let Some(places) = self.mission.config.limits.checks else {
            return Ok(None);
        };
        let file = |place| self.project.files.lock(&format!("check-{place}"));
        Ok(Some(self.wait_for_one_of(places, file).await?.1))
    }

    /// Takes the first of `count` locks that is free, and returns its number too.
    pub(super) async fn wait_for_one_of(
        &self,
        count: usize,
        file: impl Fn(usize) -> LockFile,
    ) -> Result<(usize, Lock)> {
        let mut waited = false;
        loop {
            for place in 0..count {
                if let Some(lock) = file(place).try_take()? {
                    return Ok((place, lock));
                }
            }
            if !std::mem::replace(&mut waited, true) {
                self.recorder
                    .note(EventKind::Waiting, "waiting for a place to run the check");
            }
            tokio::time::sleep(PLACE_POLL).await;
        }
    }
}
