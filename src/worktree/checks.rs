//! Runs checks, each in its turn, and says when the machine may be why one failed.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::places::Place;
use super::{Warm, Worktree};
use crate::fence::{self, Role};
use crate::model::{EventKind, QUEUE, Symptom};
use crate::process::{Launcher, OUT_OF_MEMORY, Ran, keeper, memory_kills};
use crate::results::{Results, failing_tests};
use crate::shell::failed_entry;
use crate::store::{Lock, LockFile};
use crate::text;

const PLACE_POLL: Duration = Duration::from_millis(100);

/// A shorter wait is not worth a line in the log.
const NOTABLE_WAIT: Duration = Duration::from_millis(500);

/// The clock that stamps files may be behind by this much.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// The command that failed, if one did.
    pub failure: Option<Ran>,
    /// That command was `setup`, so no check ran.
    pub setup_failed: bool,
    /// The checks ran with a cache, a package or a `setup` of an earlier run.
    pub is_warm: bool,
    /// The failed command was killed, or the system killed some process while it ran.
    pub was_killed: bool,
    /// Other checks ran beside the failed one.
    pub had_company: bool,
    /// How long the run waited for its place.
    pub waited: Duration,
    /// The longest that one command took.
    pub longest: Duration,
    /// Each command that ran, with the tests that its last run printed.
    pub results: Vec<(String, Results)>,
}

impl Checked {
    pub fn of_failed_setup(mut setup: Ran) -> Self {
        setup.command.insert_str(0, "setup: ");
        Self {
            failure: Some(setup),
            setup_failed: true,
            ..Self::default()
        }
    }

    /// `None` if all passed.
    pub fn symptom(&self) -> Option<Symptom> {
        let failure = self.failure.as_ref()?;
        let (command, entry) = (failure.command.clone(), failed_entry(&failure.output));
        let runs = self.results.iter().filter(|(ran, _)| *ran == command);
        let tests = runs.flat_map(|(_, it)| failing_tests(it)).collect();
        Some(Symptom {
            command,
            entry,
            tests,
        })
    }
}

/// Whether a run repeats one that failed. Such a run has the machine to itself, and does
/// not give way to other programs, so that nobody is blamed for the load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckKind {
    First,
    Retry,
}

impl Worktree<'_> {
    /// How long the checks took on the base.
    pub fn check_took(&self) -> Result<Duration> {
        Ok(self.base_run()?.took)
    }

    /// The limit on one check, `setup` or git hook.
    pub fn check_time(&self) -> Result<Duration> {
        Ok(self.revision.check_time(self.check_took()?))
    }

    /// Runs a part of `setup`, or a `regenerate`. If it is killed, it runs once more, alone. Its output comes
    /// back fit to be stored and shown.
    pub async fn shell(&self, command: &str, role: Role) -> Result<Ran> {
        let limit = self.check_time()?;
        let (launcher, kills) = (self.command_launcher(role)?, memory_kills());
        let mut ran = launcher.shell(command, "", limit).await?;
        if !ran.passed() && self.name_the_cause(&mut ran, kills, 0) {
            let (_place, kills) = (
                self.take_place(CheckKind::Retry, limit).await?,
                memory_kills(),
            );
            ran = launcher.shell(command, "", limit).await?;
            if !ran.passed() {
                self.name_the_cause(&mut ran, kills, 0);
            }
        }
        self.store_size();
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

    /// Runs `commands` in order, up to the first that fails.
    pub async fn check(
        &self,
        commands: &[&str],
        limit: Duration,
        run: CheckKind,
    ) -> Result<Checked> {
        let mut checked = Checked::default();
        if commands.is_empty() {
            return Ok(checked);
        }
        // No warm copy may be the reason that someone is blamed.
        self.drop_stale_builds(match run {
            CheckKind::First => Warm::Any,
            CheckKind::Retry => Warm::Never,
        })?;
        let arrived = Instant::now();
        let count = commands.len().try_into().unwrap_or(u32::MAX);
        let place = self.take_place(run, limit.saturating_mul(count)).await?;
        checked.waited = arrived.elapsed();
        let set_aside = self.set_edited_crates_aside()?;
        let (started, kills) = (Instant::now(), memory_kills());
        // Set beforehand, since a run that is killed leaves as much behind as one that fails.
        self.set_has_failed(true)?;
        self.remove_old_reports(commands)?;
        for command in commands {
            let why = match run {
                CheckKind::First => "",
                CheckKind::Retry => " (again, in case it is flaky)",
            };
            self.recorder
                .note(EventKind::Checking, format!("{command}{why}"));
            let mut launcher = self.command_launcher(Role::Work)?;
            if run == CheckKind::Retry {
                launcher.env.set(keeper::PRIORITY, keeper::USUAL_PRIORITY);
            }
            let (ran, results) = self.run_tests(launcher, command, limit).await?;
            checked.results.push((command.to_string(), results));
            checked.longest = checked.longest.max(ran.took);
            if !ran.passed() {
                checked.failure = Some(ran);
                break;
            }
        }
        let has_hung = matches!(checked.failure, Some(Ran { code: None, .. }));
        let company = place.leave((!has_hung).then(|| started.elapsed()))?;
        match &mut checked.failure {
            Some(ran) => {
                ran.output
                    .extend(set_aside.iter().map(|it| format!("\n{it}")));
                checked.was_killed = self.name_the_cause(ran, kills, company);
                checked.had_company = company > 0;
            }
            None => self.set_has_failed(false)?,
        }
        self.store_size();
        Ok(checked)
    }

    /// Logs what may have made `ran` fail besides its own work, and returns whether it was killed.
    /// `kills` is the system's count from before it began.
    fn name_the_cause(&self, ran: &mut Ran, kills: Option<u64>, company: usize) -> bool {
        let is_out_of_memory = memory_kills() > kills;
        let mut causes = Vec::new();
        if is_out_of_memory {
            ran.output += &format!("\nWhile this ran, {OUT_OF_MEMORY}.");
            causes.push(OUT_OF_MEMORY.into());
        }
        if company > 0 {
            causes.push(format!("{} ran", text::count(company, "other check")));
        }
        let was_killed = is_out_of_memory || ran.was_killed();
        if was_killed || company > 0 {
            let mut note: String = ran.failure().lines().take(1).collect();
            if !causes.is_empty() {
                note += &format!(", while {}", causes.join(" and "));
            }
            self.recorder.note(EventKind::Notice, note);
        }
        was_killed
    }

    async fn take_place(&self, run: CheckKind, time: Duration) -> Result<Place<'_>> {
        // The queue goes first, and then the tasks that are nearest to done.
        let rank = match self.host.record_of(self.name)? {
            _ if self.name == QUEUE => 0,
            Some(record) if record.passed.is_empty() => 2 + u8::from(record.refusals == 0),
            _ => 1,
        };
        let (folders, id) = (
            &self.repository.folders,
            self.repository.unique_id(self.name),
        );
        let place = Place::join(folders, id, rank, run == CheckKind::Retry, time)?;
        let (limit, usual) = (self.revision.config.limits.checks, self.check_took()?);
        self.wait_for(|| Ok(place.try_start(limit, usual)?.then_some(())))
            .await?;
        Ok(place)
    }

    /// Tells the next reset whether a run failed. A task's worktree is never reset.
    fn set_has_failed(&self, has_failed: bool) -> Result<()> {
        if self.is_tasks() {
            return Ok(());
        }
        self.progress().update(|progress| {
            let began = Some(SystemTime::now() - FILE_CLOCK_LAG).max(progress.set_up_at);
            progress.failed_run = began.filter(|_| has_failed);
        })
    }

    /// Takes the first of `count` locks that is free, and returns its number too.
    pub(super) async fn wait_for_one_of(
        &self,
        count: usize,
        file: impl Fn(usize) -> LockFile,
    ) -> Result<(usize, Lock)> {
        self.wait_for(|| {
            for place in 0..count {
                if let Some(lock) = file(place).try_take()? {
                    return Ok(Some((place, lock)));
                }
            }
            Ok(None)
        })
        .await
    }

    /// Asks until there is an answer. The task's clock stands still meanwhile.
    async fn wait_for<T>(&self, ask: impl Fn() -> Result<Option<T>>) -> Result<T> {
        let (started, mut is_noted) = (Instant::now(), false);
        loop {
            let answer = ask()?;
            self.host.set_waiting(answer.is_none());
            if let Some(answer) = answer {
                return Ok(answer);
            }
            if started.elapsed() > NOTABLE_WAIT && !std::mem::replace(&mut is_noted, true) {
                self.recorder
                    .note(EventKind::Waiting, "waiting for a place to run the check");
            }
            // Behind a quick check, the wait is short too.
            tokio::time::sleep((started.elapsed() / 4).clamp(PLACE_POLL / 20, PLACE_POLL)).await;
        }
    }
}
