//! A [`crate::attempt::Link`] as bytes. Each message is one line of JSON, followed by a git pack with the
//! commits that the message names and the other side lacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::attempt::{Answer, Delivery, Report, Request, Start};
use crate::git::Oid;
use crate::plan::Slug;
use crate::worktree::Repository;

/// Both sides must have the same.
pub const VERSION: u32 = 1;

const LONGEST_LINE: u64 = 256 << 20;
const LARGEST_PACK: u64 = 8 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToMission {
    /// Opens each connection. An attempt that has yet to start has no epoch.
    Hello {
        version: u32,
        epoch: Option<u32>,
        has: BTreeSet<Oid>,
    },
    /// The ids grow, so that a report which is sent again is known.
    Report(String, Report),
    Request(u64, Request),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAttempt {
    Start(Box<Start>),
    /// Every task's, for the worker to look up. They come before each assignment.
    Specs(BTreeMap<Slug, String>),
    Orders(Vec<Delivery>),
    Answer(u64, Result<Answer, String>),
    /// The report with this id is stored.
    Received(String),
    /// The attempt may deliver nothing more, for this reason.
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub struct Frame<T> {
    pub message: T,
    /// Where the sender's branches are.
    pub branches: BTreeMap<String, Oid>,
    pack_bytes: u64,
}

pub struct Sender<'a, W> {
    pub pipe: W,
    pub repository: &'a Repository,
    /// Commits that the other side is known to have.
    pub known: BTreeSet<Oid>,
}

impl<W: AsyncWrite + Unpin> Sender<'_, W> {
    /// Sends `message` with the tips of `branches`, and with `commits`.
    pub async fn send(
        &mut self,
        message: impl Serialize,
        branches: &[&str],
        mut commits: BTreeSet<Oid>,
    ) -> Result<()> {
        let (repo, mut tips) = (&self.repository.repo, BTreeMap::new());
        for &branch in branches {
            tips.extend(repo.tip(branch)?.map(|tip| (branch.to_owned(), tip)));
        }
        commits.extend(tips.values().cloned());
        commits.retain(|it| !self.known.contains(it) && repo.has_object(it));
        let known = self.known.iter().filter(|it| repo.has_object(it));
        let pack = match commits.is_empty() {
            true => Vec::new(),
            false => self.repository.git.pack(&commits, known)?,
        };
        self.known.extend(commits);
        let mut line = serde_json::to_vec(&Frame {
            message,
            branches: tips,
            pack_bytes: pack.len().try_into()?,
        })?;
        line.push(b'\n');
        self.pipe.write_all(&line).await?;
        self.pipe.write_all(&pack).await?;
        Ok(self.pipe.flush().await?)
    }
}

/// The next frame, once its commits are in `repository`. A frame that is cut short changes nothing.
pub async fn receive<T: DeserializeOwned>(
    pipe: &mut BufReader<impl AsyncRead + Unpin>,
    repository: &Repository,
) -> Result<Frame<T>> {
    let (mut line, mut pack) = (Vec::new(), Vec::new());
    pipe.take(LONGEST_LINE).read_until(b'\n', &mut line).await?;
    if line.last() != Some(&b'\n') {
        return Err(cut().into());
    }
    let frame: Frame<T> = serde_json::from_slice(&line)?;
    ensure!(frame.pack_bytes <= LARGEST_PACK, "the pack is too large");
    if pipe.take(frame.pack_bytes).read_to_end(&mut pack).await? as u64 != frame.pack_bytes {
        return Err(cut().into());
    }
    if !pack.is_empty() {
        repository.git.unpack(pack)?;
    }
    Ok(frame)
}

fn cut() -> std::io::Error {
    std::io::ErrorKind::ConnectionAborted.into()
}

/// Whether `error` says only that the pipe is gone.
pub fn is_cut(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    let kind = error.downcast_ref().map(std::io::Error::kind);
    matches!(kind, Some(BrokenPipe | ConnectionAborted | ConnectionReset))
}
