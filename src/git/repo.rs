//! Questions about refs and commits, answered without starting a program.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};
use git2::{ErrorCode, Repository, RepositoryOpenFlags};

use super::Oid;
use crate::error::Problem;
use crate::process::Env;

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub struct Repo(Repository);

impl Repo {
    /// The repository that `dir` is in.
    pub fn discover(dir: &Path, env: &Env) -> Result<Self> {
        configure_library();
        let ceilings = env
            .get("GIT_CEILING_DIRECTORIES")
            .into_iter()
            .flat_map(|list| list.split(':'));
        // `Repository::discover` loses the checkout if its git folder is kept elsewhere.
        match Repository::open_ext(dir, RepositoryOpenFlags::CROSS_FS, ceilings) {
            Ok(repository) => Ok(Self(repository)),
            Err(error) if error.code() == ErrorCode::NotFound => {
                let dir = dir.display();
                let problem = Problem::refused(format!("{dir} is not in a git repository"));
                Err(problem
                    .hint("git init && git add -A && git commit -m Start")
                    .into())
            }
            Err(error) => anyhow::bail!("cannot open the repository: {}", error.message()),
        }
    }

    /// The repository whose checkout or git folder is exactly `dir`.
    pub fn open(dir: &Path) -> Result<Self> {
        configure_library();
        let context = || format!("cannot open {}", dir.display());
        Repository::open(dir).map(Self).with_context(context)
    }

    /// The git folder that all worktrees share.
    pub fn common_dir(&self) -> Result<PathBuf> {
        Ok(fs_err::canonicalize(self.0.commondir())?)
    }

    /// The git folder of this worktree alone.
    pub fn git_dir(&self) -> Result<PathBuf> {
        Ok(fs_err::canonicalize(self.0.path())?)
    }

    /// The top of the checkout. A bare repository has none.
    pub fn checkout(&self) -> Result<Option<PathBuf>> {
        Ok(self.0.workdir().map(fs_err::canonicalize).transpose()?)
    }

    /// The branch that is checked out, even if it has no commit yet.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let head = self.0.find_reference("HEAD")?;
        let name = head.symbolic_target_bytes().map(String::from_utf8_lossy);
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(Into::into)))
    }

    pub(super) fn raw(&self) -> &Repository {
        &self.0
    }

    /// What the ref with this full name points at.
    pub fn resolve(&self, name: &str) -> Result<Option<Oid>> {
        match self.0.refname_to_id(name) {
            Ok(id) => Ok(Some(id.into())),
            Err(e) if matches!(e.code(), ErrorCode::NotFound | ErrorCode::InvalidSpec) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {name}")),
        }
    }

    pub fn tip(&self, branch: &str) -> Result<Option<Oid>> {
        self.resolve(&branch_ref(branch))
    }

    /// The tip of a mission's base, which is a local branch or else one such as `origin/main`.
    pub fn base(&self, name: &str) -> Result<Option<Oid>> {
        match self.tip(name)? {
            None => self.resolve(&format!("refs/remotes/{name}")),
            local => Ok(local),
        }
    }

    pub fn branches(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for reference in self.0.references_glob("refs/heads/*")? {
            let name = String::from_utf8_lossy(reference?.name_bytes()).into_owned();
            names.extend(name.strip_prefix("refs/heads/").map(Into::into));
        }
        Ok(names)
    }

    /// The remote-tracking branch of `branch`, and how many of its commits `branch` lacks.
    pub fn behind_its_remote(&self, branch: &str) -> Option<(String, usize)> {
        let upstream = self.0.branch_upstream_name(&branch_ref(branch)).ok();
        let upstream = upstream.map_or_else(
            || format!("refs/remotes/origin/{branch}"),
            |name| String::from_utf8_lossy(&name).into_owned(),
        );
        let [ours, theirs] = [&branch_ref(branch), &upstream].map(|it| self.0.refname_to_id(it));
        let (_, behind) = self.0.graph_ahead_behind(ours.ok()?, theirs.ok()?).ok()?;
        let name = upstream.strip_prefix("refs/remotes/")?;
        (behind > 0).then(|| (name.into(), behind))
    }

    pub(super) fn id(&self, id: &Oid) -> Result<git2::Oid> {
        Ok(git2::Oid::from_str_ext(
            id.as_str(),
            self.0.object_format(),
        )?)
    }

    /// `id` is a commit or a tree.
    pub(super) fn tree(&self, id: &Oid) -> Result<git2::Tree<'_>> {
        Ok(self.0.find_object(self.id(id)?, None)?.peel_to_tree()?)
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        Ok(self.0.find_commit(self.id(commit)?)?.tree_id().into())
    }

    pub fn parents(&self, commit: &Oid) -> Result<Vec<Oid>> {
        let commit = self.0.find_commit(self.id(commit)?)?;
        Ok(commit.parent_ids().map(Into::into).collect())
    }

    /// Whether `path` is a folder in `commit`, if it is there at all.
    pub fn is_folder(&self, commit: &Oid, path: &str) -> Option<bool> {
        let entry = self.tree(commit).ok()?.get_path(Path::new(path)).ok()?;
        Some(entry.kind() != Some(git2::ObjectType::Blob))
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        match self.0.merge_base(self.id(one)?, self.id(other)?) {
            Ok(id) => Ok(Some(id.into())),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether `commit` is `tip` or in its history.
    pub fn holds(&self, tip: &Oid, commit: &Oid) -> Result<bool> {
        Ok(tip == commit || self.merge_base(tip, commit)?.as_ref() == Some(commit))
    }

    /// Those of `commits` that `tip` holds, found in one walk.
    pub fn held_among<'a>(
        &self,
        tip: &Oid,
        commits: impl Iterator<Item = &'a Oid>,
    ) -> Result<HashSet<Oid>> {
        let (mut walk, mut held) = (self.0.revwalk()?, HashSet::new());
        // A commit that git has pruned is in no history.
        for commit in commits.filter(|commit| self.id(commit).is_ok_and(|id| walk.push(id).is_ok()))
        {
            held.insert(commit.clone());
        }
        walk.hide(self.id(tip)?)?;
        for outside in walk {
            held.remove(&outside?.into());
        }
        Ok(held)
    }

    /// The commits in any of `tips` that are not in `base`, each after its parents.
    pub fn commits_since(&self, base: &Oid, tips: &[Oid]) -> Result<Vec<Oid>> {
        let mut walk = self.0.revwalk()?;
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
        for tip in tips {
            walk.push(self.id(tip)?)?;
        }
        walk.hide(self.id(base)?)?;
        walk.map(|id| Ok(id?.into())).collect()
    }

    /// `tip` and its first parents, at most `most` and none from the first that `is_known`.
    pub fn line_back_from(
        &self,
        tip: &Oid,
        most: usize,
        is_known: impl Fn(&Oid) -> bool,
    ) -> Result<Vec<Oid>> {
        let (mut line, mut next) = (Vec::new(), Some(tip.clone()));
        while let Some(commit) = next.filter(|it| line.len() < most && !is_known(it)) {
            next = self.parents(&commit)?.into_iter().next();
            line.push(commit);
        }
        Ok(line)
    }

    /// Those of `commits` that no other holds, in their order. None of them is older than `fork`.
    pub fn independent(&self, fork: &Oid, mut commits: Vec<Oid>) -> Result<Vec<Oid>> {
        let mut parents = Vec::new();
        for commit in &commits {
            parents.extend(self.parents(commit)?);
        }
        let mut seen: HashSet<Oid> = self.commits_since(fork, &parents)?.into_iter().collect();
        commits.retain(|commit| seen.insert(commit.clone()));
        Ok(commits)
    }
}

/// The library's settings are global, and must be made before it opens a repository.
fn configure_library() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // git does not hash each object that it reads either.
        // SAFETY: as below.
        unsafe { git2::opts::strict_hash_verification(false) };
        // By default the library keeps every commit that it reads, so memory would grow all night.
        // SAFETY: as below.
        let _ = unsafe { git2::opts::set_cache_max_size(4 << 20) };
        // The library refuses these extensions by default. Neither changes how commits are read.
        // SAFETY: no repository is opened before this has run.
        let _ = unsafe { git2::opts::set_extensions(&["partialclone", "compatobjectformat"]) };
    });
}
