//! A site is a place on another machine that runs one attempt, the queue's checks or QA: a
//! Kubernetes Job, or a folder on an SSH host.
//!
//! The mission always opens the connection, to a site whose name it has stored. So a site needs no
//! inbound port, and one that has been replaced can deliver nothing.

pub mod calls;
mod connection;
mod folder;
mod install;
mod kubernetes;
mod manifest;
mod reach;
mod removal;
mod ssh;
mod supplies;
pub mod wire;

use std::fmt;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use connection::{Connection, HEARTBEAT, READY};
pub use folder::{SiteFolder, SiteHost};
pub use install::{BUILD, CONNECT, SERVE, build};
pub use kubernetes::pin;
pub use reach::{Lost, Opened, Reach, Waits};
pub use removal::{Remains, remove_abandoned};
pub use supplies::{Knowledge, Needs, Opening, Purpose};

use crate::git::{Oid, Saved};
use crate::model::Revision;
use crate::process::Env;
use crate::store::{JsonFile, paths_in};
use crate::worktree::{Folders, Repository};
use kubernetes::Job;

/// The hidden subcommand for a look at a site from outside its own process.
pub const VISIT: &str = "__visit";

/// The site that fails so many times in a row fails its work.
pub const MOST_LOSSES: u32 = 5;

/// It is stored before anything is made, and removed after all is gone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// It is never used again.
    name: String,
    location: Location,
    /// The `swarm` program there, once it has been found or brought.
    program: Option<String>,
    /// A digest of the `runner` that it was made for.
    runner: String,
    has_teardown: bool,
    /// `None` if it is no attempt's.
    keeping: Option<removal::Keeping>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Location {
    Job(Job),
    Host(String),
}

/// Why a site cannot be used at this moment.
enum Obstacle {
    /// It waits for something that will probably come, such as quota.
    Waiting(String),
    /// It waits for something that probably needs the user, such as an image. With the fix.
    Stuck(String, String),
    /// It is gone, with all that it had not delivered.
    Lost(String),
}

impl Site {
    /// `name` is that of the worktree whose work the site does. The holder of its lock writes this.
    pub fn file(folders: &Folders, name: &str) -> JsonFile<Self> {
        JsonFile::new(folders.task_dir(name).join("site.json"))
    }

    /// The mission's sites that are on file, each with the name of its worktree.
    pub fn all(folders: &Folders) -> Result<Vec<(String, Self)>> {
        let mut all = Vec::new();
        for folder in paths_in(&folders.task_dir(""))? {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            all.extend(
                Self::file(folders, &name)
                    .read()?
                    .map(|it| (name.into(), it)),
            );
        }
        Ok(all)
    }

    pub fn may_hold_work(&self) -> bool {
        self.program.is_some()
    }

    /// The worktree of its attempt as it is now. `None` if that cannot be had.
    pub async fn look(&self, repository: &Repository, known: &[Oid]) -> Result<Option<Saved>> {
        let words = ["show"].into_iter().chain(known.iter().map(Oid::as_str));
        let Some(command) = self.visit(&repository.env, &Vec::from_iter(words), false)? else {
            return Ok(None);
        };
        let mut connection = Connection::open(command)?;
        if connection.first_line().await.is_err() {
            return Ok(None);
        }
        let frame = wire::receive(&mut connection.reader, &repository.git).await;
        Ok(wire::unless_cut(frame)?.map(|frame| frame.message))
    }

    /// On a host, this lies below the home folder, where no fence lets anyone write.
    fn root(&self) -> &'static str {
        match self.location {
            Location::Job(_) => manifest::ROOT,
            Location::Host(_) => ".local/share/swarm",
        }
    }

    /// The command that runs `argv` there.
    fn command(&self, env: &Env, argv: &[&str], has_terminal: bool) -> Result<Command> {
        match &self.location {
            Location::Job(job) => job.command(env, argv, has_terminal),
            Location::Host(host) => ssh::command(env, host, argv, has_terminal),
        }
    }

    /// The command that runs [`VISIT`] there. `None` if swarm has not been started there yet.
    pub fn visit(&self, env: &Env, words: &[&str], has_terminal: bool) -> Result<Option<Command>> {
        let folder = SiteFolder::path(self.root().as_ref(), &self.name);
        let folder = folder.to_string_lossy();
        let command = |program: &String| {
            let argv = [&[program, VISIT, &folder], words].concat();
            self.command(env, &argv, has_terminal)
        };
        self.program.as_ref().map(command).transpose()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Job(_) => write!(formatter, "job/{}", self.name),
            Location::Host(host) => formatter.write_str(host),
        }
    }
}

/// How long a site and its mission wait for each other. By default that outlasts a night.
pub fn patience(revision: &Revision) -> Duration {
    let patience = revision.config.limits.task_time.saturating_mul(4);
    patience.clamp(HEARTBEAT * 3, Duration::from_hours(7 * 24))
}
