//! `setup` and `teardown`, and when each has to run.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::manifests::{is_manifest, is_named_in, is_schema, may_list_packages};
use super::warm::{Warm, builds_with_cargo};
use super::{Copied, Copies, Progress, SetUp, Worktree, caches};
use crate::fence::Role;
use crate::git::{Oid, PathStatus, StatusKind};
use crate::model::EventKind;
use crate::process::Ran;

/// The system stamps files by a coarser clock.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

const TEARDOWN_TIME: Duration = Duration::from_secs(120);

impl Worktree<'_> {
    /// The files and folders that `setup` has made or changed.
    pub fn made_by_setup(&self) -> Result<BTreeSet<String>> {
        Ok(self.progress().read_or_default()?.made_by_setup)
    }

    /// Tells whether a file has only ever been changed while `setup` ran.
    pub fn is_untouched_since_setup(&self) -> Result<impl Fn(&Path) -> bool> {
        let Progress {
            set_up_at: ended,
            between_setups,
            touched,
            ..
        } = self.progress().read_or_default()?;
        // Unlike the time of the last write, no `tar` or `mv` carries this one over.
        let written = |path: &Path| {
            let about = self.path().join(path).symlink_metadata().ok()?;
            let (seconds, nanos) = (about.ctime().try_into(), about.ctime_nsec().try_into());
            SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds.ok()?, nanos.ok()?))
        };
        Ok(move |path: &Path| {
            written(path)
                .filter(|_| !touched.contains(&*path.to_string_lossy()))
                .filter(|written| !between_setups.iter().any(|gap| gap.contains(written)))
                .zip(ended)
                .is_some_and(|(written, ended)| written <= ended)
        })
    }

    /// The ignored files of `setup` and `copy` that someone else has written. A file's times tell
    /// only of its last change, so they would not show that once `setup` has touched it again.
    pub(super) fn touched_files(
        &self,
        status: &[PathStatus],
        copies: &Copies,
    ) -> Result<Vec<String>> {
        if !self.holds_work() {
            return Ok(Vec::new());
        }
        let (made, is_untouched) = (self.made_by_setup()?, self.is_untouched_since_setup()?);
        let tops = status.iter().filter(|PathStatus { kind, path, .. }| {
            *kind == StatusKind::Ignored
                && !self.is_cache(path)
                && (made.contains(path) || copies.covers(path))
        });
        let entries = tops.flat_map(|top| {
            let walk = WalkDir::new(self.path().join(&top.exact_path)).follow_root_links(false);
            let is_cache = |entry: &DirEntry| self.is_cache(&entry.file_name().to_string_lossy());
            walk.into_iter().filter_entry(move |entry| !is_cache(entry))
        });
        let files = entries.flatten().filter(|it| !it.file_type().is_dir());
        let files = files.filter_map(|it| Some(it.path().strip_prefix(self.path()).ok()?.into()));
        let (copied, checkout) = (Copied::of(self.path()), &self.revision.layout.checkout);
        let touched = files.chain(copies.named().cloned()).filter(|file| {
            !is_untouched(file) && (!copies.contains(file) || copied.is_edited(file, checkout))
        });
        Ok(touched.map(|file| file.to_string_lossy().into()).collect())
    }

    /// Whether there is a new folder with no file in it, which `status` does not show.
    fn has_empty_folder(&self, status: &[PathStatus]) -> Result<bool> {
        let is_shown = |new: &String| status.iter().any(|it| it.path.starts_with(new));
        Ok(!self.git.untracked_by_folder()?.iter().all(is_shown))
    }

    /// Applies `copy`, and runs `setup` unless its last run still holds. Returns a failed run.
    pub async fn set_up(&self, copies: &Copies) -> Result<Option<Ran>> {
        self.set_up_from(copies, Warm::Any).await
    }

    /// Like [`Self::set_up`], with a choice of the warm copies.
    pub async fn set_up_from(&self, copies: &Copies, warm: Warm) -> Result<Option<Ran>> {
        let failure = self.copy_and_run_setup(copies, warm).await?;
        if failure.is_none() {
            self.add_warm_builds(warm);
        }
        Ok(failure)
    }

    /// Whether the packages may not be those that a fresh clone would get.
    pub fn has_inexact_packages(&self) -> Result<bool> {
        let set_up = self.progress().read_or_default()?.set_up;
        Ok(set_up.is_some_and(|set_up| set_up.is_inexact))
    }

    async fn copy_and_run_setup(&self, copies: &Copies, warm: Warm) -> Result<Option<Ran>> {
        if copies.copy_to(self.path())? && !self.is_tasks() {
            let failure = self.redirect_links(&self.git.status_by_folder()?, "copy")?;
            if failure.is_some() {
                return Ok(failure);
            }
        }
        self.drop_stale_builds(warm)?;
        let config = &self.revision.config;
        let progress = self.progress();
        let known = progress.read_or_default()?;
        if config.teardown.is_some() && !known.needs_teardown {
            progress.update(|progress| progress.needs_teardown = true)?;
        }
        let Some(command) = &config.setup else {
            return Ok(None);
        };
        if !self.is_setup_due(&known)? {
            return Ok(None);
        }
        let commit = self.git.head()?;
        if known.needs_teardown && known.has_run_setup {
            // `setup` may count on a fresh start, to create a database for instance.
            self.tear_down().await?;
        }
        let before = self.git.status_by_folder()?;
        let touched = self.touched_files(&before, copies)?;
        progress.update(|progress| {
            (progress.set_up, progress.has_run_setup) = (None, true);
            progress.touched.extend(touched);
            let ended = progress.set_up_at.unwrap_or(SystemTime::UNIX_EPOCH);
            let now = SystemTime::now() - FILE_CLOCK_LAG;
            progress.between_setups.push(ended..now);
            progress.packages_of = Some(commit.clone());
            progress.needs_teardown = config.teardown.is_some();
        })?;
        self.recorder
            .note(EventKind::Preparing, format!("setup: {command}"));
        if builds_with_cargo(command) {
            self.add_warm_builds(warm);
        }
        let (ran, is_exact) = self.run_setup(command, warm).await?;
        if !ran.passed() {
            return Ok(Some(ran));
        }
        let made = self.git.status_by_folder()?;
        if let Some(failure) = self.redirect_links(&made, command)? {
            return Ok(Some(failure));
        }
        let packages = made.iter().filter(|it| self.holds_packages(&it.path));
        let inner = packages.map(|it| format!("{}{}", it.path, caches::INNER));
        let inner: Vec<_> = inner.filter(|it| self.path().join(it).is_dir()).collect();
        let set_up = SetUp {
            has_output: made.iter().any(|it| {
                it.kind == StatusKind::Changed
                    || !(self.is_cache(&it.path) || copies.covers(&it.path))
            }) || !self.holds_work() && self.has_empty_folder(&made)?,
            is_inexact: !is_exact,
            command: command.clone(),
            commit,
        };
        let made = made.into_iter().filter(|it| !before.contains(it));
        progress.update(|progress| {
            (progress.set_up, progress.set_up_at) = (Some(set_up), Some(SystemTime::now()));
            progress
                .made_by_setup
                .extend(made.map(|it| it.path).chain(inner));
        })?;
        Ok(None)
    }

    /// For a worktree that has had its copies. Listing them again may take seconds, so that is
    /// only done if `setup` has to run.
    pub async fn set_up_if_due(&self) -> Result<Option<Ran>> {
        match self.is_setup_due(&self.progress().read_or_default()?)? {
            true => self.set_up(self.copies()?).await,
            false => Ok(None),
        }
    }

    fn is_setup_due(&self, known: &Progress) -> Result<bool> {
        let config = &self.revision.config;
        let Some(command) = &config.setup else {
            return Ok(false);
        };
        let matters = |path: &str| self.is_input_of(command, path);
        Ok(match &known.set_up {
            Some(last) if last.command == *command => {
                self.differs_in(&last.commit, &self.git.head()?, matters)
            }
            _ => true,
        })
    }

    fn is_input_of(&self, command: &str, path: &str) -> bool {
        is_manifest(path)
            || is_schema(path)
            || is_named_in(command, path)
            || self.revision.config.is_shared(path) && may_list_packages(path)
    }

    /// Whether an agent may have had a hand in what `setup` and `teardown` run.
    pub(super) fn role_of_setup(&self) -> Result<Role> {
        let (config, known) = (&self.revision.config, self.progress().read_or_default()?);
        if !config.fence || !self.path().exists() {
            return Ok(Role::Setup);
        }
        let commands = || config.setup.iter().chain(&config.teardown);
        let matters = |path: &str| commands().any(|command| self.is_input_of(command, path));
        let is_users_own = || -> Result<bool> {
            let (repo, head) = (&self.repository.repo, self.git.head()?);
            // The worktree of a job or of `init` is only ever reset to the user's own work.
            let (users, has_agent) = match self.revision.plan.tasks.is_empty() {
                true => (known.caches_of, known.set_up_at.is_some()),
                false => {
                    let base = self.repository.base_tip(&self.revision.base)?;
                    (
                        repo.merge_base(&base, &head)?,
                        known.set_up_at.is_some() && self.holds_work(),
                    )
                }
            };
            let edited = has_agent
                .then(|| self.changes_unless(|_| false))
                .transpose()?;
            Ok(
                users.is_some_and(|users| !self.differs_in(&users, &head, matters))
                    && !edited.iter().flatten().any(|it| matters(&it.path)),
            )
        };
        // A worktree that git cannot read must still be torn down.
        Ok(match is_users_own() {
            Ok(true) => Role::Setup,
            _ => Role::ChangedSetup,
        })
    }

    pub(super) fn differs_in(&self, from: &Oid, to: &Oid, matters: impl Fn(&str) -> bool) -> bool {
        // An error means that git has pruned the earlier commit.
        from != to
            && (self.git.changes(from, to)).map_or(true, |all| all.iter().any(|c| matters(&c.path)))
    }

    /// Runs `teardown` if the worktree has been used since it last ran.
    pub async fn tear_down(&self) -> Result<()> {
        let progress = self.progress();
        if !progress.read_or_default()?.needs_teardown {
            return Ok(());
        }
        progress.update(|progress| progress.set_up = None)?;
        if let Some(command) = &self.revision.config.teardown {
            self.recorder
                .note(EventKind::Notice, format!("teardown: {command}"));
            let mut launcher = self.command_launcher(self.role_of_setup()?)?;
            if !self.path().exists() {
                launcher.dir = self.repository.git.dir().into();
            }
            let ran = launcher.lenient_shell(command, "", TEARDOWN_TIME).await?;
            if !ran.passed() {
                self.recorder
                    .note(EventKind::Notice, format!("teardown {}", ran.failure()));
            }
        }
        progress
            .update(|progress| (progress.needs_teardown, progress.has_run_setup) = (false, false))
    }
}
