//! How the coordinator, the supervisors and the dashboard of a project are started.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Project;
use crate::error::Problem;
use crate::runner::{self, Tmux};
use crate::secrets::Secrets;

/// The hidden subcommands of the background processes.
pub const COORDINATE: &str = "__coordinate";
pub const SUPERVISE: &str = "__supervise";

const START_TIME: Duration = Duration::from_secs(60);

impl Project {
    /// `None` if tmux is not installed.
    pub fn tmux(&self) -> Option<Tmux> {
        // A server that swarm starts keeps this environment for sessions of the user's.
        let mission = self.mission().ok();
        let declared = mission.map(|mission| mission.declared_secrets());
        let secrets = Secrets::within(&self.env, &declared.unwrap_or_default());
        let mut env = self.env.clone();
        env.remove_where(|name| secrets.has(name) || name.starts_with("CLAUDE"));
        crate::git::forget_repository(&mut env);
        Tmux::find(&env, &self.id)
    }

    /// The command line of a background process.
    pub fn background_command(&self, words: &[&str]) -> Result<Vec<String>> {
        let text = |path: &Path| {
            let problem = || {
                Problem::refused(format!("the path {} is not UTF-8", path.display()))
                    .hint("rename that folder")
            };
            path.to_str().map(String::from).ok_or_else(problem)
        };
        let mut argv = vec![text(&self.mission()?.exe)?];
        argv.extend(words.iter().map(|&word| word.into()));
        argv.push(text(&self.common_dir)?);
        Ok(argv)
    }

    /// The command line of the dashboard in the tmux session.
    pub fn dashboard_command(&self) -> Result<Vec<String>> {
        self.background_command(&["watch", "--session-of"])
    }

    /// Wakes the coordinator, and starts one if there is none and the swarm is not stopped.
    pub fn rouse_coordinator(&self) -> Result<()> {
        if self.files.coordinator_lock().holder()?.is_some() {
            self.files.coordinator_bell().ring();
        } else if !self.mission()?.stopped {
            let argv = self.background_command(&[COORDINATE])?;
            runner::start_detached(&argv, &self.env, &self.files.background_log())?;
        }
        Ok(())
    }

    /// Returns once a coordinator has the news. The caller holds the command lock, so that
    /// coordinator cannot exit without having looked.
    pub fn ensure_coordinator(&self) -> Result<()> {
        self.rouse_coordinator()?;
        let started = Instant::now();
        while self.files.coordinator_lock().holder()?.is_none() {
            let log = self.files.background_log();
            anyhow::ensure!(
                started.elapsed() < START_TIME,
                "the coordinator did not start; see {}",
                log.display()
            );
            std::thread::sleep(Duration::from_millis(1).max(started.elapsed() / 10));
        }
        Ok(())
    }
}
