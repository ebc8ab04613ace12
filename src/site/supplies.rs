//! All that travels to a site besides commits. The mission gathers it for each connection.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::wire::Bytes;
use crate::agent::{Agent, PortableLogins};
use crate::error::Problem;
use crate::git::Oid;
use crate::model::Revision;
use crate::plan::{Reviewer, Task};
use crate::prompt::TEMPLATE_FOLDER;
use crate::store::{digest, optional, paths_in, write_atomically};
use crate::worktree::{Copies, Folders, Repository, git_settings};

const MOST_COPIED: u64 = 100_000_000;
const MOST_TAGS: usize = 100;

/// Enough for the latest base. A site that lacks a result runs that check itself.
const MOST_RUNS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Attempt,
    Checks,
    Qa,
}

/// What a site is for, and whose logins it gets.
pub struct Needs {
    pub purpose: Purpose,
    /// Each with its model.
    agents: Vec<(String, Option<String>)>,
    /// The attempt is only to stop, and hand in its work.
    pub is_recall: bool,
}

impl Needs {
    fn new(purpose: Purpose, agents: Vec<(String, Option<String>)>) -> Self {
        Self {
            purpose,
            agents,
            is_recall: false,
        }
    }

    pub fn of_checks() -> Self {
        Self::new(Purpose::Checks, Vec::new())
    }

    /// A task that has left the plan needs no login.
    pub fn of_attempt(revision: &Revision, task: Option<&Task>) -> Self {
        let mut agents = Vec::new();
        if let Some(task) = task {
            let with_model = |name: &str| (name.into(), revision.model_for(task, name).cloned());
            agents.extend(revision.agents_for(task).map(with_model));
        }
        if let Reviewer::Named { agent, model } = &revision.config.reviewer {
            agents.push((agent.clone(), model.clone()));
        }
        Self::new(Purpose::Attempt, agents)
    }

    pub fn of_qa(revision: &Revision) -> Self {
        let config = &revision.config;
        let mut agents = vec![(config.agent.clone(), config.model.clone())];
        agents.extend(config.fallback.iter().map(|name| (name.clone(), None)));
        Self::new(Purpose::Qa, agents)
    }

    /// As they are now, with the variables under `secrets`.
    pub fn logins(&self, repository: &Repository, revision: &Revision) -> Result<PortableLogins> {
        let (env, mut logins) = (&repository.env, PortableLogins::default());
        for (name, model) in &self.agents {
            let agent = Agent::named(name, &revision.config.agents)?;
            logins.add(&agent, model.as_deref(), env, &revision.layout.checkout);
        }
        for name in revision.declared_secrets() {
            let value = env.get(&name).map(String::from);
            logins.variables.extend(value.map(|value| (name, value)));
        }
        Ok(logins)
    }
}

/// The mission's first message on each connection. The base comes with it.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub purpose: Purpose,
    pub(super) logins: PortableLogins,
    pub(super) knowledge: Knowledge,
    /// `None` if the site has them already.
    pub(super) files: Option<Files>,
    /// By their full names. Builds often take their version from one.
    pub(super) tags: BTreeMap<String, Oid>,
    /// The user's name and address in commits.
    pub(super) identity: (String, String),
    /// What the user ignores outside any commit.
    pub(super) ignored: String,
    /// git's list of the commits whose parents this clone lacks.
    pub(super) shallow: Option<String>,
}

/// From the user's checkout.
#[derive(Serialize, Deserialize)]
pub(super) struct Files {
    pub digest: String,
    /// Each with its permissions.
    pub copies: BTreeMap<PathBuf, (Bytes, u32)>,
    pub templates: BTreeMap<PathBuf, Bytes>,
}

impl Opening {
    /// `has` is the digest of the files that the site has. One that is only to hand in its work
    /// gets none, so that nothing about them can be in the way.
    pub(super) fn gather(
        repository: &Repository,
        revision: &Revision,
        needs: &Needs,
        has: Option<&str>,
    ) -> Result<Self> {
        let text = |name: &str| {
            let bytes = optional(fs_err::read(repository.common_dir.join(name)))?;
            anyhow::Ok(bytes.map(|it| String::from_utf8_lossy(&it).into_owned()))
        };
        let everywhere = git_settings::ignored_everywhere(repository)?;
        let files = match needs.is_recall {
            true => None,
            false => Files::gather(repository, revision, has)?,
        };
        let tags = match files {
            Some(_) => {
                (repository.git).latest_tags(&repository.base_tip(&revision.base)?, MOST_TAGS)?
            }
            None => BTreeMap::new(),
        };
        Ok(Self {
            purpose: needs.purpose,
            logins: needs.logins(repository, revision)?,
            knowledge: Knowledge::of(&repository.folders)?,
            files,
            tags,
            identity: repository.git.user()?,
            ignored: everywhere + "\n" + &text("info/exclude")?.unwrap_or_default(),
            shallow: text("shallow")?,
        })
    }
}

impl Files {
    fn gather(
        repository: &Repository,
        revision: &Revision,
        has: Option<&str>,
    ) -> Result<Option<Self>> {
        let (checkout, mut templates) = (&revision.layout.checkout, BTreeMap::new());
        let paths = paths_in(&checkout.join(TEMPLATE_FOLDER))?;
        for path in paths.iter().filter(|it| it.is_file()) {
            let content = Bytes(fs_err::read(path)?);
            templates.insert(path.strip_prefix(checkout)?.into(), content);
        }
        let found = Copies::find(&repository.git, revision)?;
        let digest = digest(serde_json::to_vec(&(found.digest()?, &templates))?)?;
        if has == Some(&digest) {
            return Ok(None);
        }
        let (mut copies, mut total) = (BTreeMap::new(), 0);
        // Installed packages fit this machine, so `setup` installs them there.
        for (path, _) in found.own_files() {
            let file = checkout.join(path);
            let Some(about) = file.metadata().ok().filter(std::fs::Metadata::is_file) else {
                continue;
            };
            total += about.len();
            if total > MOST_COPIED {
                return Err(too_much(path).into());
            }
            let content = Bytes(fs_err::read(file)?);
            copies.insert(path.into(), (content, about.permissions().mode()));
        }
        Ok(Some(Self {
            digest,
            copies,
            templates,
        }))
    }
}

fn too_much(last: &Path) -> Problem {
    let (most, last) = (ByteSize(MOST_COPIED).display().si(), last.display());
    let cause = format!("the files to copy pass {most} at {last}, which is too much to send");
    Problem::refused(cause).hint("take large files out of `copy`, and have `setup` fetch them")
}

/// What the checks have shown on the base: their tests, their flakes and what they leave behind.
#[derive(Default, Serialize, Deserialize)]
pub struct Knowledge {
    /// By the file's name.
    runs: BTreeMap<String, Bytes>,
    output_globs: BTreeMap<String, std::collections::BTreeSet<String>>,
}

impl Knowledge {
    pub fn of(folders: &Folders) -> Result<Self> {
        let (mut paths, mut runs) = (paths_in(&folders.check_runs())?, BTreeMap::new());
        paths.retain(|it| it.extension().is_some_and(|it| it == "json"));
        paths.sort_by_cached_key(|it| it.metadata().and_then(|it| it.modified()).ok());
        for path in paths.iter().rev().take(MOST_RUNS) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            runs.insert(name.into(), Bytes(fs_err::read(path)?));
        }
        let output_globs = folders.output_globs().read_or_default()?;
        Ok(Self { runs, output_globs })
    }

    pub fn store(&self, folders: &Folders) -> Result<()> {
        for (name, Bytes(content)) in &self.runs {
            // The name comes from another machine.
            let file = folders.check_runs().join(name.replace('/', ""));
            if optional(fs_err::read(&file))?.as_ref() != Some(content) {
                write_atomically(&file, content)?;
            }
        }
        match self.output_globs.is_empty() {
            true => Ok(()),
            false => folders.output_globs().write(&self.output_globs),
        }
    }
}
