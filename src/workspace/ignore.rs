//! Learns the litter from the run on the base, and says which of it git is to ignore.
//!
//! A folder that a task may write in cannot be ignored whole, or the task's files would never be
//! committed. There the litter is named file by file.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Workspace, guard};
use crate::git::{Dirt, DirtKind, Oid, escape_glob};
use crate::plan::{Entry, Pattern};
use crate::state::Ledger;

/// git tries each rule on each file. A folder with more is plainly output, and is ignored whole
/// unless a scope spells it out.
const MOST_NAMED: usize = 2000;

impl Workspace<'_> {
    /// What `setup` and the checks leave behind on the untouched base is no worker's doing.
    pub fn learn_litter(&self, ledger: &mut Ledger, base: &Oid) -> Result<()> {
        if !self.exists()? || self.git.head()? != *base {
            return Ok(());
        }
        let known = ledger.litter.len();
        for Dirt { kind, path, .. } in self.git.dirt_by_folder()? {
            if kind == DirtKind::Changed {
                let contents = self.digest_of(&path).map(|digest| (path.clone(), digest));
                ledger.litter_contents.extend(contents);
            }
            if kind != DirtKind::Ignored {
                ledger.litter.insert(path);
            }
        }
        let mut open = ledger.litter.clone();
        open.retain(|path| {
            path.ends_with('/') && self.is_planned(path)
                || !self.is_cache(path) && !self.scopes_in(path).is_empty()
        });
        if !open.is_empty() {
            // An earlier plan may have had these folders ignored.
            let files = self.git.with_setting("core.excludesFile", "").dirt()?;
            for folder in open {
                let inside = files.iter().filter(|file| file.path.starts_with(&folder));
                if inside.clone().count() <= MOST_NAMED || self.is_planned(&folder) {
                    ledger.litter.extend(inside.map(|file| file.path.clone()));
                }
            }
        }
        match ledger.litter.len() == known {
            true => Ok(()),
            false => self.write_guard(&ledger.litter),
        }
    }

    pub fn write_guard(&self, litter: &BTreeSet<String>) -> Result<()> {
        let is_ignorable = |path: &&String| !path.contains('\n') && !self.is_planned(path);
        let mut rules = Vec::new();
        for path in litter.iter().filter(is_ignorable) {
            let mut from_here = litter.range::<String, _>(path..);
            let has_named_files = from_here.nth(1).is_some_and(|next| next.starts_with(path));
            let (scopes, glob) = (self.scopes_in(path), escape_glob(path));
            if scopes.is_empty() || !has_named_files {
                rules.push(format!("/{glob}"));
                continue;
            }
            // What no scope could match stays ignored, even under a name that the base did not have.
            rules.extend([format!("/{glob}**"), format!("!/{glob}**/")]);
            let names = scopes.into_iter().map(file_names);
            rules.extend(names.map(|names| format!("!/{glob}**/{names}")));
        }
        guard::write(self.project, &self.mission, &rules)
    }

    fn scopes(&self) -> impl Iterator<Item = &Pattern> {
        let tasks = self.mission.plan.tasks.iter();
        tasks.flat_map(|task| task.scope.writable())
    }

    /// Whether a scope spells out this path, or one below it.
    fn is_planned(&self, path: &str) -> bool {
        self.scopes().any(|pattern| {
            pattern.names(path.trim_end_matches('/'))
                || path.ends_with('/') && pattern.to_string().starts_with(path)
        })
    }

    /// The patterns that reach into `path`, if that is a folder.
    fn scopes_in(&self, path: &str) -> Vec<&Pattern> {
        let folder = path
            .ends_with('/')
            .then(|| Pattern::parse(path, &|_: &str| Some(Entry::Folder)));
        let Some(Ok(folder)) = folder else {
            return Vec::new();
        };
        let reaches_in = |pattern: &&Pattern| pattern.overlap(&folder).is_some();
        self.scopes().filter(reaches_in).collect()
    }
}

/// A glob in git's spelling for the names of all files that `pattern` can match.
fn file_names(pattern: &Pattern) -> String {
    let text = pattern.to_string();
    let is_plain = pattern.literal().is_none() && !text.contains(['{', '[', '\\']);
    let last = text.rsplit('/').next();
    last.filter(|last| is_plain && *last != "**")
        .unwrap_or("*")
        .into()
}
