//! Makes `../lib` lead from a worktree where it leads from the checkout, by a link beside the
//! worktrees. The fence judges a write by where it ends up, so the folder stays read-only.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::normalized;
use super::place::make_place;
use super::relative_paths::relative_paths;
use crate::shell;
use crate::stack::{self, Names};
use crate::store::paths_in;
use crate::worktree::Worktree;
use crate::worktree::manifests::is_requirements;

/// A manifest that lies deeper is a fixture, or names only folders of its own project.
const DEEPEST_MANIFEST: usize = 4;

/// Something outside the checkout that the project names by a relative path.
pub struct Sibling {
    /// The way to it from the root, up to its first name: `../lib` or `../../lib`.
    pub path: PathBuf,
    /// The file or the command that names it.
    pub named_in: String,
    pub real: PathBuf,
    /// Where the same path leads from a worktree.
    pub sought: PathBuf,
}

/// Why swarm makes no link to a sibling.
pub enum Obstacle {
    /// The path leaves the checkout and comes back by the name of its folder.
    LeadsToTheCheckout,
    /// The link would lie among the user's own folders.
    TooFarUp,
    NameOfATask,
}

impl Sibling {
    pub fn is_reached(&self) -> bool {
        let [ours, theirs] = [&self.sought, &self.real].map(|it| it.canonicalize().ok());
        ours == theirs
    }
}

impl Worktree<'_> {
    pub(super) fn link_siblings(&self, tracked: &[PathBuf]) -> Result<()> {
        for sibling in self.siblings(tracked, "") {
            if !sibling.sought.exists() && self.obstacle_to(&sibling).is_none() {
                make_place(&self.revision.layout.worktrees)?;
                // If this fails, the command that needs the link fails too, and names the cause.
                let _ = std::os::unix::fs::symlink(&sibling.real, &sibling.sought);
            }
        }
        Ok(())
    }

    pub fn obstacle_to(&self, sibling: &Sibling) -> Option<Obstacle> {
        let (revision, layout) = (&self.revision, &self.revision.layout);
        let is_tasks = |name: &str| layout.worktree(name) == sibling.sought;
        let real = sibling.real.canonicalize().unwrap_or(sibling.real.clone());
        if layout.checkout.starts_with(&real) {
            Some(Obstacle::LeadsToTheCheckout)
        } else if sibling.sought.parent() != Some(&layout.worktrees) {
            Some(Obstacle::TooFarUp)
        } else if (revision.plan.with_attempts()).any(|task| is_tasks(task.slug.as_str())) {
            Some(Obstacle::NameOfATask)
        } else {
            None
        }
    }

    /// What the manifests among `tracked`, links, the config's commands and a command's `output` name.
    pub fn siblings(&self, tracked: &[PathBuf], output: &str) -> Vec<Sibling> {
        let (revision, checkout) = (&self.revision, &self.revision.layout.checkout);
        let is_manifest = manifest_test();
        let manifests_in = |folder: &Path| {
            let paths = paths_in(folder).unwrap_or_default().into_iter();
            paths.filter(|it| is_manifest(it) && it.is_file())
        };
        let read = |file: PathBuf| Source {
            name: (file.strip_prefix(checkout).unwrap_or(&file).display()).to_string(),
            text: std::fs::read_to_string(&file).unwrap_or_default(),
            folder: file.parent().unwrap_or(checkout).into(),
        };
        let at_the_root = |name: &str, text: &str| Source {
            name: name.into(),
            text: text.into(),
            folder: checkout.clone(),
        };

        // The last is read first, and gives a sibling its `named_in`.
        let mut sources = vec![at_the_root("the output", output)];
        let setup = revision.config.setup.as_deref();
        for command in BTreeSet::from_iter(revision.all_checks().chain(setup)) {
            sources.push(at_the_root("a command", command));
            let scripts = self.scripts_of(command);
            sources.extend(scripts.iter().map(|(name, text)| at_the_root(name, text)));
        }
        let manifests = tracked.iter().filter(|it| is_manifest(it));
        let near = manifests.filter(|it| (2..=DEEPEST_MANIFEST).contains(&it.iter().count()));
        sources.extend(near.map(|path| read(checkout.join(path))));
        sources.extend(self.committed_links());
        // The root may hold ignored ones too, such as a go.work.
        sources.extend(manifests_in(checkout).map(read));

        let (mut siblings, mut seen) = (BTreeMap::new(), HashSet::new());
        while let Some(source) = sources.pop() {
            for target in source.paths_outside(checkout) {
                let way = way_to(&target, checkout);
                let Some(path) = way.filter(|_| seen.insert(target.clone())) else {
                    continue;
                };
                // A sibling may depend on another in turn.
                if !target.starts_with(checkout) {
                    sources.extend(manifests_in(&target).map(read));
                }
                siblings.entry(path.clone()).or_insert(Sibling {
                    real: normalized(&checkout.join(&path)),
                    sought: normalized(&self.path().join(&path)),
                    named_in: source.name.clone(),
                    path,
                });
            }
        }
        // The folder of the worktrees lies beside the checkout too.
        siblings.retain(|_, it| it.real.exists() && it.real != revision.layout.worktrees);
        siblings.into_values().collect()
    }

    /// Each link that git tracks, with its target as the text.
    fn committed_links(&self) -> Vec<Source> {
        let git = self.checkouts_git();
        let entries = git.call("ls-files --stage -z").fields().unwrap_or_default();
        let links = entries.iter().filter_map(|entry| {
            let (_, name) = entry.strip_prefix("120000 ")?.split_once('\t')?;
            let link = self.revision.layout.checkout.join(name);
            Some(Source {
                name: format!("the link {name}"),
                text: link.read_link().ok()?.to_string_lossy().into(),
                folder: link.parent()?.into(),
            })
        });
        links.collect()
    }

    /// The path and the text of each script in the checkout that `command` runs directly.
    pub fn scripts_of(&self, command: &str) -> Vec<(String, String)> {
        let checkout = &self.revision.layout.checkout;
        let runs = shell::invocations(command).into_iter();
        let scripts = runs.filter_map(|run| run.script(|path| checkout.join(path).is_file()));
        let read = |path: String| {
            let text = std::fs::read_to_string(checkout.join(&path)).ok()?;
            Some((path, text))
        };
        scripts.filter_map(read).collect()
    }
}

/// A text that may name siblings.
struct Source {
    name: String,
    text: String,
    /// Where its relative paths start.
    folder: PathBuf,
}

impl Source {
    /// The paths that lead out of the `checkout`.
    fn paths_outside(&self, checkout: &Path) -> Vec<PathBuf> {
        let depth = (self.folder.strip_prefix(checkout)).map_or(0, |inside| inside.iter().count());
        let leaves = |path: &PathBuf| path.iter().take_while(|it| *it == "..").count() > depth;
        let paths = relative_paths(&self.text).into_iter().filter(leaves);
        let paths = paths.map(|path| normalized(&self.folder.join(path)));
        paths.collect()
    }
}

/// Tells by its name whether a file may list dependencies. It is asked of very many paths.
fn manifest_test() -> impl Fn(&Path) -> bool {
    let columns = stack::all().iter();
    let columns = columns.flat_map(|it| [&it.markers, &it.manifests, &it.setup_reads, &it.needs]);
    let (patterns, names): (HashSet<_>, HashSet<_>) =
        (columns.flat_map(Names::iter)).partition(|name| name.contains('*'));
    move |path| {
        let name = path.file_name().and_then(|it| it.to_str()).unwrap_or("");
        names.contains(name)
            || patterns
                .iter()
                .any(|it| name.ends_with(it.trim_start_matches('*')))
            || is_requirements(name)
    }
}

/// From the root of `checkout` up, and one step down towards `target`.
fn way_to(target: &Path, checkout: &Path) -> Option<PathBuf> {
    let mut way = PathBuf::new();
    for above in checkout.ancestors().skip(1) {
        way.push("..");
        if let Ok(inside) = target.strip_prefix(above) {
            return Some(way.join(inside.iter().next()?));
        }
    }
    None
}
