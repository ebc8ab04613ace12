//! Removes a site, once the mission has what its attempt's reports did not hold.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncBufReadExt;

use super::connection::{Connection, output};
use super::wire::{self, Cut};
use super::{Location, Site};
use crate::git::{Oid, RefEdit};
use crate::process::Env;
use crate::store::{JsonFile, paths_in};
use crate::worktree::{Folders, Repository};

/// It allows for a `teardown`.
const REMOVAL_TIME: Duration = Duration::from_mins(5);

/// A site that has not answered for this long is given up. Each try costs the user a wait.
const LAST_TRY: Duration = Duration::from_hours(7 * 24);

/// Where an attempt's remains go. It is stored with the site, which may outlast its mission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Keeping {
    /// The folder of refs.
    pub refs: String,
    pub archive: PathBuf,
}

/// What an attempt has left on its site. An archive of the `files` follows this message.
#[derive(Default, Serialize, Deserialize)]
pub struct Remains {
    /// Of the task's branch, which the worktree may have left.
    pub tip: Option<Oid>,
    /// Every save, and what only a reflog or the stash knows.
    pub commits: BTreeSet<Oid>,
    /// What git cannot hold, such as large files and nested repositories.
    pub files: Vec<PathBuf>,
    pub archive_bytes: u64,
}

impl Site {
    pub fn archive(&self) -> Option<&Path> {
        Some(&self.keeping.as_ref()?.archive)
    }

    /// Ends the attempt, and keeps its remains here. The mission has the commits `known`.
    pub async fn fetch_remains(&self, repository: &Repository, known: &[Oid]) -> Result<Remains> {
        let words = ["remains"].into_iter().chain(known.iter().map(Oid::as_str));
        let command = self.visit(&repository.env, &Vec::from_iter(words), false)?;
        let (Some(command), Some(keeping)) = (command, &self.keeping) else {
            return Ok(Remains::default());
        };
        let mut connection = Connection::open(command)?;
        connection.first_line().await.map_err(|why| anyhow!(why))?;
        let reader = &mut connection.reader;
        let remains: Remains = wire::receive(reader, &repository.git).await?.message;
        for commit in remains.commits.iter().chain(&remains.tip) {
            let name = format!("{}/{}", keeping.refs, commit.short());
            if repository.repo.resolve(&name)?.is_none() {
                (repository.git).edit_refs("save work", &[RefEdit::Set(&name, commit)])?;
            }
        }
        if let (mut left @ 1.., Some(folder)) = (remains.archive_bytes, keeping.archive.parent()) {
            fs_err::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            while left > 0 {
                let chunk = reader.fill_buf().await?;
                ensure!(!chunk.is_empty(), Cut);
                let count = file.write(chunk)?;
                reader.consume(count);
                left = left.saturating_sub(count as u64);
            }
            file.as_file().sync_all()?;
            file.persist(&keeping.archive)?;
        }
        Ok(remains)
    }

    /// The inner error says why it could not be reached.
    pub(super) async fn remove(&self, env: &Env) -> Result<Result<(), String>> {
        let mut removed = Ok(());
        if matches!(self.location, Location::Host(_)) || self.has_teardown {
            let limit = REMOVAL_TIME / if self.has_teardown { 1 } else { 5 };
            if let Some(command) = self.visit(env, &["remove"], false)? {
                removed = output(command, b"", limit).await?.map(drop);
            }
        }
        match &self.location {
            Location::Job(job) => job.delete(env, &self.name).await,
            Location::Host(_) => Ok(removed),
        }
    }

    pub(super) async fn empty_and_remove(&self, repository: &Repository) -> Result<()> {
        let known = Vec::from_iter(repository.repo.resolve("HEAD")?);
        let fetched = self.fetch_remains(repository, &known).await;
        match &self.location {
            Location::Job(job) if job.is_running(&repository.env).await? => drop(fetched?),
            Location::Job(_) => {}
            Location::Host(_) => drop(fetched?),
        }
        (self.remove(&repository.env).await?).map_err(|why| anyhow!(why))
    }

    /// Those that are waiting for [`remove_abandoned`].
    pub fn abandoned(folders: &Folders) -> Result<Vec<Self>> {
        let files = abandoned_files(folders)?;
        Ok(files.iter().filter_map(|it| it.read().ok()?).collect())
    }

    /// Leaves it to [`remove_abandoned`].
    pub fn put_off_removal(&self, folders: &Folders) -> Result<()> {
        JsonFile::new(abandoned(folders).join(format!("{}.json", self.name))).write(self)
    }
}

/// It belongs to the repository, since a mission's own folder goes with `clean --all`.
fn abandoned(folders: &Folders) -> PathBuf {
    folders.root().join("abandoned-sites")
}

fn abandoned_files(folders: &Folders) -> Result<Vec<JsonFile<Site>>> {
    let mut paths = paths_in(&abandoned(folders))?;
    paths.retain(|it| it.extension().is_some_and(|it| it == "json"));
    Ok(paths.into_iter().map(JsonFile::new).collect())
}

/// Tries again to remove the sites that were out of reach.
pub async fn remove_abandoned(repository: &Repository) -> Result<()> {
    let remove = async |file: JsonFile<Site>| {
        let Some(site) = file.read()? else {
            return Ok(());
        };
        let is_gone = site.empty_and_remove(repository).await.is_ok();
        let age = file.path().metadata().and_then(|it| it.modified());
        match is_gone || age.is_ok_and(|it| it.elapsed().is_ok_and(|age| age > LAST_TRY)) {
            true => file.remove(),
            false => Ok(()),
        }
    };
    let files = abandoned_files(&repository.folders)?;
    try_join_all(files.into_iter().map(&remove)).await.map(drop)
}
