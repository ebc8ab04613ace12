//! Runs the commands of a new config in a worktree, as the first launch will.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::git::Oid;
use crate::model::Revision;
use crate::plan::{Config, Plan};
use crate::process::Ran;
use crate::results::{Results, Runner};
use crate::secrets::CopiedFile;
use crate::state::Project;
use crate::store::{JsonFile, Lock, remove_trees};
use crate::worktree::{
    Caches, Cause, CheckKind, Copies, Evidence, Host, Repository, Resources, Warm, Worktree,
    remove_place_if_unused, write_git_settings,
};

const NAME: &str = "_trial";

#[derive(Debug)]
pub enum Outcome {
    SetupFailed(Ran),
    Red {
        ran: Ran,
        tests: usize,
        failed: usize,
    },
    /// The check exits with 0 all the same.
    HidesFailures {
        tests: usize,
        failed: usize,
    },
    /// `setup` has passed, and there is nothing else to run.
    NoCheck,
    /// `tests` is `None` if swarm cannot tell from the output how many ran.
    Passed {
        tests: Option<usize>,
        took: Duration,
    },
}

impl Outcome {
    /// How many tests were seen to run, and how many of those failed.
    pub fn counts(&self) -> (usize, usize) {
        match *self {
            Self::Red { tests, failed, .. } | Self::HidesFailures { tests, failed } => {
                (tests, failed)
            }
            Self::Passed { tests, .. } => (tests.unwrap_or(0), 0),
            Self::SetupFailed(_) | Self::NoCheck => (0, 0),
        }
    }
}

/// Whoever has one may use the trial's worktree. Its state is apart from any mission's.
pub struct Trial {
    repository: Repository,
    _lock: Lock,
}

/// The trial with one config.
struct Run<'a> {
    repository: &'a Repository,
    revision: Rc<Revision>,
}

impl Host for Run<'_> {
    fn repository(&self) -> &Repository {
        self.repository
    }

    fn revision(&self) -> Result<Rc<Revision>> {
        Ok(self.revision.clone())
    }
}

impl Run<'_> {
    fn resources(&self) -> Resources {
        let recorder = self.repository.recorder(&self.revision, |_| {});
        Resources::new(self.repository, NAME, recorder)
    }
}

impl Trial {
    /// `None` while another process has it.
    pub fn take(project: &Project) -> Result<Option<Self>> {
        let repository = project.for_trial()?;
        let lock = project.folders.lock("trial").try_take()?;
        Ok(lock.map(|_lock| Self { repository, _lock }))
    }

    /// Removes what an `init` that was cut short has left, with its services.
    pub async fn remove_leftovers(project: &Project) -> Result<()> {
        if project.folders.for_trial().mission_dir().exists()
            && let Some(trial) = Self::take(project)?
        {
            trial.clear().await?;
        }
        Ok(())
    }

    /// Runs `setup` and the check on `commit`, with nothing left of an earlier run.
    pub async fn run(&self, config: &Config, commit: &Oid) -> Result<Outcome> {
        self.clear().await?;
        let repository = &self.repository;
        let mut revision = Revision {
            launch: 1,
            plan: Plan::default(),
            config: config.clone(),
            base: repository.repo.current_branch()?.unwrap_or_default(),
            copied: Vec::new(),
            private: crate::fence::private_files(&repository.git, config)?,
            stash: Vec::new(),
            layout: repository.layout("trial".into())?,
        };
        let copies = Copies::find(&repository.git, &revision)?;
        revision.copied = CopiedFile::choose(copies.own_files().map(|(path, _)| path));
        self.stored_revision().write(&revision)?;
        write_git_settings(repository, &revision, &Default::default())?;
        let run = Run {
            repository,
            revision: revision.into(),
        };
        let resources = run.resources();
        let worktree = Worktree::new(&run, &resources)?;

        let started = Instant::now();
        worktree.reset_to_base(commit, Caches::Drop)?;
        // The launch then starts from what is installed and built here.
        if let Some(ran) = worktree.set_up_from(&copies, Warm::Renew).await? {
            return Ok(Outcome::SetupFailed(with_causes(ran, &worktree)));
        }
        let Some(check) = config.check.as_deref() else {
            return Ok(Outcome::NoCheck);
        };
        let limit = worktree.check_time()?;
        let checked = worktree.check(&[check], limit, CheckKind::First).await?;
        worktree.keep_builds(&copies, Warm::Renew, checked.longest)?;
        let runs = worktree.remember(commit, &checked)?;
        let (passed, failed) = runs
            .first()
            .map(|it| totals(&it.results))
            .unwrap_or_default();
        let tests = passed.unwrap_or(0).saturating_add(failed);
        Ok(match checked.failure {
            Some(ran) => Outcome::Red {
                ran: with_causes(ran, &worktree),
                tests,
                failed,
            },
            None if failed > 0 => Outcome::HidesFailures { tests, failed },
            None => Outcome::Passed {
                tests: passed,
                took: started.elapsed(),
            },
        })
    }

    /// Ends all that runs in the worktree, tears it down and removes it.
    pub async fn clear(&self) -> Result<()> {
        let repository = &self.repository;
        if let Some(revision) = self.stored_revision().read()? {
            let run = Run {
                repository,
                revision: revision.into(),
            };
            let resources = run.resources();
            let worktree = Worktree::new(&run, &resources)?;
            worktree.owner().end_all()?;
            Worktree::remove_all(&[&worktree]).await?;
            remove_place_if_unused(&run.revision.layout.worktrees);
        }
        remove_trees(&[&repository.folders.mission_dir()])
    }

    fn stored_revision(&self) -> JsonFile<Revision> {
        JsonFile::new(self.repository.folders.mission_dir().join("revision.json"))
    }
}

/// Ends the output with what the worktree is likely to lack, for the planner and the user.
fn with_causes(mut failed: Ran, worktree: &Worktree) -> Ran {
    let mut causes = worktree.differences_from_checkout(&failed);
    causes.retain(|it| it.evidence != Evidence::Weak && !failed.output.contains(&it.to_string()));
    let causes = worktree.recorder.clean(&Cause::tell(&causes));
    failed.output = format!("{}\n{causes}", failed.output.trim_end());
    failed
}

/// How many tests passed, if the runners say so, and how many failed.
fn totals(results: &Results) -> (Option<usize>, usize) {
    // A JUnit report may be of the same run as the output.
    let [printed, reported] = [false, true].map(|is_report| {
        let tallies = results
            .iter()
            .filter(|(runner, _)| (**runner == Runner::Junit) == is_report);
        tallies.fold((0_usize, 0_usize), |(passed, failed), (_, tally)| {
            (
                passed.saturating_add(tally.passed),
                failed.saturating_add(tally.failed),
            )
        })
    });
    let (passed, failed) = printed.max(reported);
    let is_counted = !results.is_empty() && results.values().all(|tally| !tally.uncounted);
    ((passed > 0 || is_counted).then_some(passed), failed)
}
