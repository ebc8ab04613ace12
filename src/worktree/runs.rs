//! Which tests a check ran, and what is remembered of that for each tree.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Checked, Worktree, installed};
use crate::git::{Oid, StatusKind};
use crate::model::Symptom;
use crate::process::{Env, Launcher, Ran, platform};
use crate::results::{Reader, Results, Runner, failing_tests};
use crate::store::{JsonFile, digest};
use crate::{shell, stack, text};

/// A JUnit report lies at most this deep in an ignored folder, and is at most this large.
const REPORT_DEPTH: usize = 4;
const REPORT_BYTES: u64 = 16 << 20;

/// One check command on one tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CheckRun {
    /// How it failed on the first line, and its output below.
    pub failure: Option<String>,
    pub results: Results,
    /// How often in a row it has failed, in this launch.
    pub failures: u32,
    launch: u32,
}

impl CheckRun {
    pub fn of_failed_setup(setup: &Ran) -> Self {
        let failure = Some(format!("setup {}", setup.failure()));
        Self {
            failure,
            ..Self::default()
        }
    }

    pub fn symptom(&self, command: &str) -> Symptom {
        Symptom {
            command: command.into(),
            entry: self.failure.as_deref().and_then(shell::failed_entry),
            tests: failing_tests(&self.results),
        }
    }

    pub fn has_failing_tests(&self) -> bool {
        let mut tallies = self.results.values();
        tallies.any(|tally| tally.failed > 0 || !tally.failing.is_empty())
    }
}

impl Worktree<'_> {
    /// Like [`Self::shell`], and reads the test runner's output as it comes.
    pub(super) async fn run_tests(
        &self,
        mut launcher: Launcher,
        command: &str,
        limit: Duration,
    ) -> Result<(Ran, Results)> {
        let mut reader = Reader::default();
        ask_for_test_names(&mut launcher.env);
        let is_noise = |line: &str| match line.contains('\x1b') {
            true => reader.line(&text::plain(line)),
            false => reader.line(line),
        };
        let script = installed::keeping_the_hook(command, &launcher.env);
        let mut ran = launcher.check(&script, limit, is_noise).await?;
        ran.command = command.into();
        Ok((self.fit_to_show(ran, &launcher), reader.finish()))
    }

    /// Stores the runs of `checked`, which were made here on `commit`, and returns them.
    pub fn remember(&self, commit: &Oid, checked: &Checked) -> Result<Vec<CheckRun>> {
        let mut runs = Vec::new();
        // No report says which command wrote it, so the first one that ran gets them all.
        let mut reports = match checked.results.is_empty() {
            true => Results::new(),
            false => self.junit_reports()?,
        };
        for (command, results) in &checked.results {
            let failure = checked
                .failure
                .as_ref()
                .filter(|ran| ran.command == *command);
            let earlier = self
                .known_run(commit, command)?
                .map_or(0, |run| run.failures);
            let mut run = CheckRun {
                failure: failure.map(Ran::failure),
                failures: failure.map_or(0, |_| earlier + 1),
                results: std::mem::take(&mut reports),
                launch: self.revision.launch,
            };
            run.results.extend(results.clone());
            // The reports name the same tests that Maven has counted.
            if run.results.contains_key(&Runner::Junit) {
                run.results.remove(&Runner::Maven);
            }
            self.run_file(commit, command)?.write(&run)?;
            runs.push(run);
        }
        Ok(runs)
    }

    /// A failure counts only until the next launch, since the user may have mended its cause.
    pub fn known_run(&self, commit: &Oid, command: &str) -> Result<Option<CheckRun>> {
        let run = self.run_file(commit, command)?.read()?;
        Ok(run.filter(|run| run.failure.is_none() || run.launch == self.revision.launch))
    }

    fn run_file(&self, commit: &Oid, command: &str) -> Result<JsonFile<CheckRun>> {
        let (tree, config) = (self.repository.repo.tree_of(commit)?, &self.revision.config);
        let key = serde_json::to_vec(&(tree, command, &config.setup, &config.env))?;
        let folder = self.repository.folders.check_runs();
        Ok(JsonFile::new(folder.join(digest(key)? + ".json")))
    }

    /// Removes the reports that earlier runs of these `commands`' tools have left. Maven and Gradle
    /// keep the report of a test that no longer runs, and write one that is missing anew.
    pub(super) fn remove_old_reports(&self, commands: &[&str]) -> Result<()> {
        let is_run = |reports: &&stack::Reports| {
            (commands.iter()).any(|command| command.contains(&reports.program))
        };
        for reports in stack::all()
            .iter()
            .flat_map(|it| &it.reports)
            .filter(is_run)
        {
            for path in self.xml_files(|kind| kind == StatusKind::Ignored)? {
                let inside = path.strip_prefix(self.path())?;
                let is_own = path.canonicalize().is_ok_and(|real| real == path);
                if is_own && reports.files.matches(&inside.to_string_lossy()) {
                    // A container may have written it as another user.
                    let _ = std::fs::remove_file(path);
                }
            }
        }
        Ok(())
    }

    /// Older reports count too, since some tools write none for tests that are up to date.
    fn junit_reports(&self) -> Result<Results> {
        let mut reader = Reader::default();
        let files = self.xml_files(|kind| kind != StatusKind::Changed)?;
        for text in files.iter().filter_map(|path| report_text(path)) {
            reader.junit(&text);
        }
        Ok(reader.finish())
    }

    fn xml_files(&self, is_wanted: fn(StatusKind) -> bool) -> Result<Vec<PathBuf>> {
        let mut entries = self.git.status_by_folder()?;
        entries.retain(|entry| is_wanted(entry.kind) && !self.is_cache(&entry.path));
        let walks = entries.into_iter().flat_map(|entry| {
            WalkDir::new(self.path().join(entry.exact_path)).max_depth(REPORT_DEPTH)
        });
        let files = walks.flatten().map(|file| file.into_path());
        Ok(files
            .filter(|path| path.extension().is_some_and(|it| it == "xml"))
            .collect())
    }
}

fn report_text(path: &Path) -> Option<String> {
    let about = path.symlink_metadata().ok()?;
    let bytes =
        (about.is_file() && about.len() <= REPORT_BYTES).then(|| std::fs::read(path).ok())??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// pytest and go name the tests that pass only when they are asked to. Neither flag changes which
/// tests run, and the user's own flags come later, so they win.
fn ask_for_test_names(env: &mut Env) {
    // The variable hides what `go env -w` has stored.
    let settings = env
        .path("GOENV")
        .or_else(|| Some(platform::config_folder(env)?.join("go/env")));
    let stored = settings
        .and_then(|path| std::fs::read_to_string(path).ok())
        .unwrap_or_default();
    let stored = stored
        .lines()
        .find_map(|line| line.strip_prefix("GOFLAGS="));
    for (name, flag, usual) in [
        ("PYTEST_ADDOPTS", "-rpfE", None),
        ("GOFLAGS", "-test.v=true", stored),
    ] {
        let own = env.get(name).or(usual).unwrap_or_default();
        env.set(name, format!("{flag} {own}").trim());
    }
}
