//! Starts the coordinator, the supervisors and the dashboard: in tmux panes, or as detached
//! processes where there is no tmux.

mod tmux;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use tmux::{STARTS_AT_ONCE, Tmux};

use crate::error::Problem;
use crate::process::start_detached;
use crate::secrets::Secrets;
use crate::state::Project;

/// The hidden subcommands of the background processes.
pub const COORDINATE: &str = "__coordinate";
pub const FOLLOW_UP: &str = "__follow-up";
pub const SUPERVISE: &str = "__supervise";

const START_TIME: Duration = Duration::from_secs(60);

/// `None` if tmux is not installed.
pub fn tmux(project: &Project) -> Option<Tmux> {
    // A server that swarm starts keeps this environment for sessions of the user's.
    let mission = project.mission().ok();
    let declared = mission.map(|mission| mission.declared_secrets());
    let secrets = Secrets::within(&project.env, &declared.unwrap_or_default());
    let mut env = project.env.clone();
    env.remove_where(|name| secrets.has(name) || name.starts_with("CLAUDE"));
    crate::git::forget_repository(&mut env);
    Tmux::find(&env, &project.id)
}

/// The command line of a background process.
pub fn background_command(project: &Project, words: &[&str]) -> Result<Vec<String>> {
    let text = |path: &Path| {
        let problem = || {
            Problem::refused(format!("the path {} is not UTF-8", path.display()))
                .hint("rename that folder")
        };
        path.to_str().map(String::from).ok_or_else(problem)
    };
    let mut argv = vec![text(&project.mission()?.layout.exe)?];
    argv.extend(words.iter().map(|&word| word.into()));
    argv.push(text(&project.common_dir)?);
    argv.extend(project.files.name().arguments());
    Ok(argv)
}

/// The command line of the dashboard in the tmux session.
pub fn dashboard_command(project: &Project) -> Result<Vec<String>> {
    background_command(project, &["watch", "--session-of"])
}

/// Wakes the coordinator, and starts one if there is none and the swarm is not stopped.
pub fn wake_coordinator(project: &Project) -> Result<()> {
    if project.files.coordinator_lock().holder()?.is_some() {
        project.files.coordinator_pipe().wake();
    } else if !project.mission()?.stopped {
        let argv = background_command(project, &[COORDINATE])?;
        start_detached(&argv, &project.env, &project.files.background_log())?;
    }
    Ok(())
}

/// Returns once a coordinator has the news. The caller holds the command lock, so that
/// coordinator cannot exit without having looked.
pub fn ensure_coordinator(project: &Project) -> Result<()> {
    wake_coordinator(project)?;
    let started = Instant::now();
    while project.files.coordinator_lock().holder()?.is_none() {
        let log = project.files.background_log();
        anyhow::ensure!(
            started.elapsed() < START_TIME,
            "the coordinator did not start; see {}",
            log.display()
        );
        std::thread::sleep(Duration::from_millis(1).max(started.elapsed() / 10));
    }
    Ok(())
}
