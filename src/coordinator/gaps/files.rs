//! Named files that the base lacks: they are uncommitted, ignored, or on another branch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{LISTED, Search, is_within};
use crate::git::Oid;
use crate::plan::Pattern;
use crate::text;
use crate::worktree::{Copies, is_cache};

/// Where builds leave their results. A goal that names a file there asks for it to be built.
const OUTPUT_FOLDERS: [&str; 7] = ["bin", "build", "coverage", "dist", "logs", "out", "tmp"];

/// More branches than this would take too long to search.
const SEARCHED_BRANCHES: usize = 100;

impl<'a> Search<'a> {
    /// The paths that a worker is told to read, or that it finds in its prompt.
    fn wanted(&self) -> BTreeSet<&'a str> {
        let read = self.tasks.iter().flat_map(|task| &task.scope.read);
        let read = read.flat_map(Pattern::roots).map(|root| root.path);
        let all = read.chain(self.mentioned.iter().copied());
        all.filter(|path| !is_within(path, ".swarm")).collect()
    }

    pub(super) fn uncommitted(&self) -> Option<String> {
        // A folder on the base, such as `src/`, is named too often for all below it to count.
        let is_mentioned = |path: &str| {
            let folders = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
            let mut folders = folders.filter(|folder| self.mentioned.contains(folder));
            self.mentioned.contains(path) || folders.any(|folder| !self.is_on_base(folder))
        };
        let is_named = |path: &&String| {
            let is_run = self.revision.all_checks().any(|it| it.contains(*path));
            !path.starts_with(".swarm/")
                && (is_run || is_mentioned(path) || self.patterns().any(|it| it.matches(path)))
        };
        let named = self.dirt.iter().map(|dirt| &dirt.path).filter(is_named);
        let named = text::list(named, LISTED);
        (!named.is_empty()).then(|| {
            format!(
                "the plan names files that are uncommitted in your checkout: {named}. Workers \
                 start from {} and do not see those changes",
                self.revision.base
            )
        })
    }

    /// Of the named paths that the base lacks: the wanted ones that git does not ignore, and all
    /// that it does.
    pub(super) fn absent_and_ignored(&self) -> Result<(Vec<&'a str>, BTreeSet<String>)> {
        let is_absent =
            |path: &&str| !self.is_on_base(path) && self.submodule_above(path).is_none();
        let mut wanted = Vec::from_iter(self.wanted().into_iter().filter(is_absent));
        let present = wanted.iter().filter(|path| self.on_disk(path).exists());
        let roots = self.patterns().flat_map(Pattern::roots);
        // Only by the slash can git tell that a path which does not exist is a folder.
        let roots = (roots.filter(|root| is_absent(&root.path)))
            .map(|root| format!("{}{}", root.path, if root.is_folder { "/" } else { "" }));
        // git gives up at the first path that leads through a link.
        let is_behind_a_link = |path: &String| {
            let mut folders = path.match_indices('/').filter_map(|(at, _)| path.get(..at));
            folders.any(|folder| self.on_disk(folder).is_symlink())
        };
        let asked = present.map(|path| path.to_string()).chain(roots);
        let asked = Vec::from_iter(asked.filter(|it| !is_behind_a_link(it)).map(PathBuf::from));
        let ignored = match asked.is_empty() {
            true => Vec::new(),
            false => self.project.git.only_ignored(&asked)?,
        };
        let ignored = ignored.iter().map(|path| path.to_string_lossy());
        let ignored = BTreeSet::from_iter(ignored.map(|it| it.trim_end_matches('/').to_owned()));
        wanted.retain(|path| !ignored.contains(*path));
        Ok((wanted, ignored))
    }

    pub(super) fn not_copied(&self, ignored: &BTreeSet<String>) -> Result<Option<String>> {
        let checkout = &self.revision.layout.checkout;
        let is_made_there = |path: &str| {
            let is_output = path.split('/').any(|name| OUTPUT_FOLDERS.contains(&name));
            let slash = if self.on_disk(path).is_dir() { "/" } else { "" };
            is_output || path.ends_with(".log") || is_cache(checkout, &format!("{path}{slash}"))
        };
        let mut lacking = self.wanted();
        lacking.retain(|path| {
            ignored.contains(*path) && self.on_disk(path).exists() && !is_made_there(path)
        });
        if !lacking.is_empty() {
            let copies = Copies::find(&self.project.git, self.revision)?;
            lacking.retain(|path| !copies.covers(path));
        }
        Ok((!lacking.is_empty()).then(|| {
            format!(
                "the plan names files that git ignores, so no worktree gets them: {}. List those \
                 that a worker needs under `copy` in .swarm/config.yaml",
                text::list(lacking, LISTED)
            )
        }))
    }

    /// `absent` are not on the base. Those that no task is to write may be on the wrong branch.
    pub(super) fn on_other_branches(&self, absent: &[&str]) -> Result<Option<String>> {
        let is_written = |path: &str| {
            let tasks = self.revision.plan.tasks.iter();
            let mut writers = tasks.filter(|task| !task.fixes_base);
            writers.any(|task| task.scope.allows(path)) || self.revision.config.is_shared(path)
        };
        let is_sought = |path: &&&str| {
            self.mentioned.contains(**path) && !is_written(path) && !self.is_uncommitted(path)
        };
        let sought = absent.iter().filter(is_sought).take(10 * LISTED);
        let sought = Vec::from_iter(sought.copied());
        let found = self.branches_with(&sought)?.into_iter();
        let found = text::list(found.map(|(path, on)| format!("{path} (on {on})")), LISTED);
        Ok((!found.is_empty()).then(|| {
            format!(
                "the plan names files that are only on another branch: {found}. Workers start \
                 from {}",
                self.revision.base
            )
        }))
    }

    /// Each of `paths` that a branch of the user's has, with that branch. The current one is first.
    pub(super) fn branches_with<'p>(&self, paths: &[&'p str]) -> Result<Vec<(&'p str, String)>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let repo = &self.project.repo;
        let branches = repo.current_branch()?.into_iter().chain(repo.branches()?);
        let branches =
            branches.filter(|it| !it.starts_with("worker/") && !it.starts_with("swarm/"));
        let tips = branches.filter_map(|branch| Some((repo.tip(&branch).ok()??, branch)));
        let tips = Vec::from_iter(tips.take(SEARCHED_BRANCHES));
        let branch_with = |path: &str| {
            // An old branch still has what the base has deleted or renamed since.
            let has_added_it = |tip: &Oid| {
                let fork = || repo.merge_base(tip, &self.base).ok().flatten();
                repo.is_folder(tip, path).is_some()
                    && fork().is_none_or(|fork| repo.is_folder(&fork, path).is_none())
            };
            Some(tips.iter().find(|(tip, _)| has_added_it(tip))?.1.clone())
        };
        let found = paths.iter().filter_map(|it| Some((*it, branch_with(it)?)));
        Ok(found.collect())
    }
}
