//! What commits say of themselves, and where refs have been.

use anyhow::Result;

use super::{Oid, Repo, branch_ref};

pub struct Commit {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub subject: String,
    pub author: String,
    pub email: String,
    /// The key and the value of each trailer.
    pub trailers: Vec<(String, String)>,
}

impl Commit {
    pub fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }

    pub fn trailer(&self, key: &str) -> Option<&str> {
        let mut trailers = self.trailers.iter();
        let found = trailers.rfind(|(name, _)| name.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value.as_str())
    }
}

/// The lines such as `Signed-off-by: …` that end `message`.
pub fn trailers(message: &str) -> Vec<(String, String)> {
    let found = git2::message_trailers_strs(message);
    let found = found.iter().flat_map(git2::MessageTrailersStrs::iter);
    found
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

impl Repo {
    pub fn message_of(&self, id: &Oid) -> Result<String> {
        let commit = self.raw().find_commit(self.id(id)?)?;
        Ok(String::from_utf8_lossy(commit.message_bytes()).into_owned())
    }

    pub fn commit(&self, id: &Oid) -> Result<Commit> {
        let commit = self.raw().find_commit(self.id(id)?)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (message, author) = (text(commit.message_bytes()), commit.author());
        Ok(Commit {
            id: id.clone(),
            parents: commit.parent_ids().map(Into::into).collect(),
            subject: message.lines().next().unwrap_or_default().into(),
            author: text(author.name_bytes()),
            email: text(author.email_bytes()),
            trailers: trailers(&message),
        })
    }

    /// The commits in any of `tips` that are not in `base`, oldest first.
    pub fn log(&self, base: &Oid, tips: &[Oid]) -> Result<Vec<Commit>> {
        let ids = self.commits_since(base, tips)?;
        ids.iter().map(|id| self.commit(id)).collect()
    }

    /// Each commit that the ref has been moved to, with git's note of why. git may keep no log.
    pub fn reflog(&self, name: &str) -> Vec<(Oid, String)> {
        let log = self.raw().reflog(name);
        let entries = log.iter().flat_map(git2::Reflog::iter);
        let entries = entries.map(|entry| {
            let why = String::from_utf8_lossy(entry.message_bytes().unwrap_or_default());
            (entry.id_new().into(), why.into_owned())
        });
        entries.collect()
    }

    /// What remotes have of `branch`: the ref that it tracks, and those of its own name.
    pub fn upstreams(&self, branch: &str) -> Result<Vec<(String, Oid)>> {
        let mut names = Vec::new();
        for remote in self.raw().remotes()?.iter_bytes() {
            let remote = String::from_utf8_lossy(remote);
            names.push(format!("refs/remotes/{remote}/{branch}"));
        }
        // The lookup fails if the branch tracks nothing.
        if let Ok(name) = self.raw().branch_upstream_name(&branch_ref(branch)) {
            names.push(String::from_utf8_lossy(&name).into_owned());
        }
        let mut upstreams = Vec::new();
        for name in names {
            upstreams.extend(self.resolve(&name)?.map(|tip| (name, tip)));
        }
        Ok(upstreams)
    }
}
