//! What the mission can do on a site without its process: look at the worktree, or remove the site.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::attempt::Start;
use crate::attempt::remote::RemoteAttempt;
use crate::git::Oid;
use crate::site::wire::Sender;
use crate::site::{READY, SiteFolder, SiteHost};
use crate::store::Lock;
use crate::worktree::{Resources, Worktree, look_at};

/// The attempt of a site, as another process sees it.
pub struct Visit {
    pub host: SiteHost,
    pub start: Start,
    pub resources: Resources,
}

impl Visit {
    pub fn open(folder: Option<SiteFolder>, exe: &Path) -> Result<Self> {
        let folder = folder.context("the attempt has just ended")?;
        let start = RemoteAttempt::stored_start(&folder).read()?;
        let start = start.context("the attempt has not started yet")?;
        let host = SiteHost {
            repository: folder.repository(exe)?,
            revision: start.assignment.revision.clone(),
            base_run: start.assignment.base_run.clone(),
        };
        let recorder = host.repository.recorder(&host.revision, |_| {});
        let name = start.assignment.task.slug.as_str();
        Ok(Self {
            resources: Resources::new(&host.repository, name, recorder),
            host,
            start,
        })
    }

    /// Sends the worktree as it is now. The mission has the commits `known`.
    pub async fn show(&self, mut pipe: impl AsyncWrite + Unpin, known: Vec<Oid>) -> Result<()> {
        let saved = look_at(&Worktree::new(&self.host, &self.resources)?.onlookers_git())?;
        pipe.write_all(READY.as_bytes()).await?;
        let mut sender = Sender {
            pipe,
            repository: &self.host.repository,
            known: &mut known.into_iter().collect(),
        };
        let commits = BTreeSet::from([saved.commit.clone()]);
        sender.send_with(saved, &[], commits).await
    }
}

/// Ends the site's own process, and keeps another from starting.
pub(super) fn seize(folder: &SiteFolder) -> Result<Option<Lock>> {
    let holder = folder.lock().holder()?;
    if let Some(holder) = holder.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // It may have exited this very moment.
        let _ = kill_process(holder, Signal::KILL);
    }
    folder.lock().take_within(Duration::from_secs(30))
}

pub async fn remove(folder: &SiteFolder, exe: &Path) -> Result<()> {
    let _lock = seize(folder)?;
    folder.close(exe).await?;
    folder.remove()
}
