//! `setup` and `teardown`, and when each has to run.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Copies, Progress, SetUp, Workspace};
use crate::git::{DirtKind, Oid};
use crate::process::Ran;
use crate::state::EventKind;

/// Where `setup` installs packages. Some tools never remove one that is no longer asked for.
pub(super) const PACKAGES: &[&str] = &["node_modules", ".venv", "venv", ".tox"];

/// Caches whose tools know when they are out of date.
const CACHES: &[&str] = &[
    ".gradle",
    ".turbo",
    ".cache",
    ".yarn",
    ".pnpm-store",
    ".build",
];

/// Files that say what `setup` installs, besides the `shared` ones.
const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "package.json",
    "npm-shrinkwrap.json",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "go.mod",
    "go.sum",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "mix.exs",
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caches {
    Keep,
    Drop,
}

/// The system stamps files by a coarser clock.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

const TEARDOWN_TIME: Duration = Duration::from_secs(120);

fn holds_packages(path: &str) -> bool {
    path.split('/').any(|part| PACKAGES.contains(&part))
}

fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.contains(&name)
        || [".lock", ".lockb", "-lock.json", "-lock.yaml"]
            .iter()
            .any(|end| name.ends_with(end))
        || path.contains("requirements") && name.ends_with(".txt")
}

/// `setup` may fill a database from these.
fn is_schema(path: &str) -> bool {
    let ends = [".sql", ".prisma", "schema.rb"];
    let folders = ["migrations", "migrate", "migration", "alembic"];
    ends.iter().any(|end| path.ends_with(end))
        || path.split('/').any(|part| folders.contains(&part))
}

/// Whether `path` is a cache: by its name, or by the tag that Cargo and others put in theirs.
pub fn is_cache(checkout: &Path, path: &str) -> bool {
    holds_packages(path)
        || path
            .split('/')
            .any(|part| CACHES.contains(&part) || part.ends_with(".egg-info"))
        || checkout.join(path).join("CACHEDIR.TAG").exists()
}

impl Workspace<'_> {
    pub fn is_cache(&self, path: &str) -> bool {
        is_cache(self.path(), path)
    }

    /// The files and folders that `setup` has made or changed.
    pub fn made_by_setup(&self) -> Result<BTreeSet<String>> {
        Ok(self.progress().read_or_default()?.made_by_setup)
    }

    /// Tells whether a file was last changed while `setup` ran.
    pub fn is_untouched_since_setup(&self) -> Result<impl Fn(&Path) -> bool> {
        let Progress {
            set_up_at: ended,
            between_setups,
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
                .filter(|written| !between_setups.iter().any(|gap| gap.contains(written)))
                .zip(ended)
                .is_some_and(|(written, ended)| written <= ended)
        })
    }

    /// Applies `copy`, and runs `setup` unless its last run still holds. Returns a failed run.
    pub async fn set_up(&self, copies: &Copies) -> Result<Option<Ran>> {
        copies.copy_to(self.path())?;
        let config = &self.mission.config;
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
        progress.update(|progress| {
            (progress.set_up, progress.has_run_setup) = (None, true);
            let ended = progress.set_up_at.unwrap_or(SystemTime::UNIX_EPOCH);
            let now = SystemTime::now() - FILE_CLOCK_LAG;
            progress.between_setups.push(ended..now);
            progress.packages_of = Some(commit.clone());
            progress.needs_teardown = config.teardown.is_some();
        })?;
        self.recorder
            .note(EventKind::Preparing, format!("setup: {command}"));
        let before = self.git.dirt_by_folder()?;
        let ran = self.shell(command, self.check_time()?).await?;
        if !ran.passed() {
            return Ok(Some(ran));
        }
        let made = self.git.dirt_by_folder()?;
        let set_up = SetUp {
            has_output: made.iter().any(|dirt| {
                dirt.kind == DirtKind::Changed
                    || !(self.is_cache(&dirt.path) || copies.covers(&dirt.path))
            }),
            command: command.clone(),
            commit,
        };
        let made = made.into_iter().filter(|dirt| !before.contains(dirt));
        progress.update(|progress| {
            (progress.set_up, progress.set_up_at) = (Some(set_up), Some(SystemTime::now()));
            progress.made_by_setup.extend(made.map(|dirt| dirt.path));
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
        Ok(match (&self.mission.config.setup, &known.set_up) {
            (None, _) => false,
            (Some(command), Some(last)) if last.command == *command => {
                self.changes_what_is_installed(&last.commit, &self.git.head()?, command)
            }
            (Some(_), _) => true,
        })
    }

    fn changes_what_is_installed(&self, from: &Oid, to: &Oid, command: &str) -> bool {
        let matters = |path: &str| {
            is_manifest(path)
                || is_schema(path)
                || self.mission.config.is_shared(path)
                || command.contains(path)
        };
        self.differs_in(from, to, matters)
    }

    fn differs_in(&self, from: &Oid, to: &Oid, matters: impl Fn(&str) -> bool) -> bool {
        // An error means that git has pruned the earlier commit.
        from != to
            && (self.git.changes(from, to)).map_or(true, |all| all.iter().any(|c| matters(&c.path)))
    }

    /// Makes this a checkout of `commit` in which nothing is left of earlier trees but caches.
    /// Output that another tree left could turn a broken one green.
    pub fn reset_to(&self, commit: &Oid, caches: Caches) -> Result<()> {
        if !self.exists()? {
            return self.create(None, commit);
        }
        let Progress {
            set_up,
            packages_of,
            ..
        } = self.progress().read_or_default()?;
        let has_other_packages =
            packages_of.is_some_and(|last| self.differs_in(&last, commit, is_manifest));
        if set_up
            .is_some_and(|set_up| set_up.has_output || has_other_packages || caches == Caches::Drop)
        {
            self.progress().update(|progress| progress.set_up = None)?;
        }
        self.git
            .with_limit(self.check_time()?)
            .force_checkout(commit)?;
        let is_kept = |path: &String| {
            caches == Caches::Keep
                && self.is_cache(path)
                && !(has_other_packages && holds_packages(path))
        };
        let leftovers = self.git.dirt_by_folder()?.into_iter().map(|dirt| dirt.path);
        let (kept, unwanted): (Vec<_>, Vec<_>) = leftovers.partition(is_kept);
        if !unwanted.is_empty() && self.git.sweep(&kept).is_err() {
            // Another user may own some of it, such as a container's output.
            return self.create(None, commit);
        }
        self.git.reset_submodules()?;
        self.git.update_submodules(&self.mission.checkout)
    }

    /// Runs `teardown` if the worktree has been used since it last ran.
    pub async fn tear_down(&self) -> Result<()> {
        let progress = self.progress();
        if !progress
            .read()?
            .is_some_and(|progress| progress.needs_teardown)
        {
            return Ok(());
        }
        progress.update(|progress| progress.set_up = None)?;
        if let Some(command) = &self.mission.config.teardown {
            self.recorder
                .note(EventKind::Notice, format!("teardown: {command}"));
            let mut launcher = self.command_launcher()?;
            if !self.path().exists() {
                launcher.dir = self.project.git.dir().into();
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
