//! Messages as bytes. Each is one line of JSON, followed by a git pack with the commits that it
//! names and the other side lacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::git::{Git, Oid, RefEdit, branch_ref};
use crate::worktree::Repository;

/// Both sides must have the same.
pub const VERSION: u32 = 1;

const LONGEST_LINE: u64 = 256 << 20;
const LARGEST_PACK: u64 = 8 << 30;

/// The site's first message on each connection.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    /// Commits that it has, with all their history.
    pub has: BTreeSet<Oid>,
    /// Those that its mirror has. The opening's commits go there, and can lean on no others.
    pub mirrored: BTreeSet<Oid>,
    /// The digest of the `copy` files that it has.
    pub copies: Option<String>,
    /// Whether it has been given an attempt.
    pub has_started: bool,
    /// What went wrong there since the last greeting.
    pub trouble: Option<String>,
}

/// The content of a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Bytes(pub Vec<u8>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Frame<T> {
    pub message: T,
    /// Where the sender's branches are.
    pub branches: BTreeMap<String, Oid>,
    pack_bytes: u64,
}

impl<T> Frame<T> {
    pub fn has_commits(&self) -> bool {
        self.pack_bytes > 0
    }

    /// Only a site does this. The mission decides for itself which of its refs move.
    pub fn follow_branches(&self, repository: &Repository) -> Result<()> {
        for (branch, tip) in &self.branches {
            if repository.repo.tip(branch)?.as_ref() != Some(tip) {
                let name = branch_ref(branch);
                (repository.git).edit_refs("follow the mission", &[RefEdit::Set(&name, tip)])?;
            }
        }
        Ok(())
    }
}

pub struct Sender<'a, W> {
    pub pipe: W,
    pub repository: &'a Repository,
    /// Commits that the other side is known to have.
    pub known: &'a mut BTreeSet<Oid>,
}

impl<W: AsyncWrite + Unpin> Sender<'_, W> {
    pub async fn send(&mut self, message: impl Serialize) -> Result<()> {
        self.send_with(message, &[], BTreeSet::new()).await
    }

    /// Sends `message` with the tips of `branches`, and with `commits`.
    pub async fn send_with(
        &mut self,
        message: impl Serialize,
        branches: &[&str],
        mut commits: BTreeSet<Oid>,
    ) -> Result<()> {
        let (repo, mut tips) = (&self.repository.repo, BTreeMap::new());
        for &branch in branches {
            tips.extend(repo.base(branch)?.map(|tip| (branch.to_owned(), tip)));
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
        let written = async {
            self.pipe.write_all(&line).await?;
            self.pipe.write_all(&pack).await?;
            self.pipe.flush().await
        };
        Ok(written.await.or(Err(Cut))?)
    }
}

/// A whole frame, for a sender that has no repository.
pub fn without_commits(message: impl Serialize) -> Result<String> {
    let (branches, pack_bytes) = (BTreeMap::new(), 0);
    Ok(serde_json::to_string(&Frame {
        message,
        branches,
        pack_bytes,
    })? + "\n")
}

/// The next frame, once `git` has its commits. A frame that is cut short changes nothing.
pub async fn receive<T: DeserializeOwned>(
    pipe: &mut (impl AsyncBufRead + Unpin),
    git: &Git,
) -> Result<Frame<T>> {
    let (mut line, mut pack) = (Vec::new(), Vec::new());
    let read = pipe.take(LONGEST_LINE).read_until(b'\n', &mut line).await;
    ensure!(read.is_ok() && line.last() == Some(&b'\n'), Cut);
    let frame: Frame<T> = serde_json::from_slice(&line)?;
    ensure!(frame.pack_bytes <= LARGEST_PACK, "the pack is too large");
    let read = pipe.take(frame.pack_bytes).read_to_end(&mut pack).await;
    ensure!(read.is_ok_and(|it| it as u64 == frame.pack_bytes), Cut);
    if !pack.is_empty() {
        git.unpack(pack)?;
    }
    Ok(frame)
}

#[derive(Debug, thiserror::Error)]
#[error("the connection closed")]
pub struct Cut;

/// `None` where `result` says only that the pipe is gone.
pub fn unless_cut<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<Cut>() => Ok(None),
        result => result.map(Some),
    }
}
