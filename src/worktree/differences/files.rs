//! The files that the checkout has, and a worktree lacks or has in another version.

use std::path::Path;

use anyhow::Result;

use super::complaints::Complaints;
use super::{Cause, Evidence};
use crate::git::{PathStatus, Repo, StatusKind};
use crate::secrets::is_dotenv;
use crate::stack::any_names;
use crate::text::{self, quote};
use crate::worktree::Worktree;
use crate::worktree::caches::{holds_packages, is_cache};

const LISTED: usize = 3;

/// A variable with a shorter name may be in any output by chance.
const SHORTEST_VARIABLE: usize = 5;

impl Worktree<'_> {
    pub(super) fn differences_in_files(&self, command: &str, output: &str) -> Result<Vec<Cause>> {
        let (git, base) = (self.checkouts_git(), &self.revision.base);
        // The folders above the files say nothing of what is missing.
        let output = output.replace(&*self.path().to_string_lossy(), "");
        let complaints = Complaints::new(command, &output);
        let mut status = git.status_by_folder()?;
        status.retain(|it| !it.path.starts_with(".swarm/"));

        let mut causes = Vec::new();
        for (_, path) in git.submodules()? {
            let evidence = Evidence::named_if(complaints.name(&format!("{path}/")), Evidence::Weak);
            if !git.dir().join(&path).join(".git").exists() {
                let text = format!(
                    "The submodule {path} is not checked out, so worktrees lack it too: run \
                     `git submodule update --init --recursive -- {}`.",
                    quote(&path)
                );
                causes.push(Cause::new(evidence, text));
            } else if let Some(place) = status.iter().position(|it| it.path == path) {
                status.remove(place);
                let text = format!(
                    "Your submodule {path} is not as {base} has it: commit in it, and then commit \
                     {path} itself."
                );
                causes.push(Cause::new(evidence, text));
            }
        }

        let is_lacking = |entry: &PathStatus| !self.path().join(&entry.exact_path).exists();
        let is_setup = self.revision.config.setup.as_deref() == Some(command);
        let (mut needed, mut other) = (Vec::new(), Vec::new());
        for entry in &status {
            let path = &entry.path;
            match entry.kind {
                StatusKind::Ignored if !is_lacking(entry) => {}
                // A failed `setup` has not had the chance to install them.
                StatusKind::Ignored if is_setup && holds_packages(git.dir(), path) => {}
                StatusKind::Ignored => causes.extend(self.ignored(path, &complaints, &output)),
                _ if is_lacking(entry) && complaints.name(path) => needed.push(path),
                _ => other.push(path),
            }
        }
        // Those that the output mentions come first.
        other.sort_by_cached_key(|path| !output.contains(*path));
        for (evidence, paths) in [(Evidence::Named, needed), (Evidence::Weak, other)] {
            if !paths.is_empty() {
                let paths = text::list(paths, LISTED);
                let text =
                    format!("You have not committed {paths}: commit what the command needs.");
                causes.push(Cause::new(evidence, text));
            }
        }

        let repo = Repo::open(git.dir())?;
        if repo.resolve("HEAD")? != repo.tip(base)? {
            let text = format!(
                "Your checkout is at another commit than {base}: set `base` in .swarm/plan.yaml to \
                 the branch that you mean."
            );
            causes.push(Cause::new(Evidence::Weak, text));
        }
        Ok(causes)
    }

    /// `None` for the many ignored files that no command needs.
    fn ignored(&self, path: &str, complaints: &Complaints, output: &str) -> Option<Cause> {
        let checkout = &self.revision.layout.checkout;
        let (is_named, copy) = (
            complaints.name(path),
            format!("add {path} to `copy` in .swarm/config.yaml"),
        );
        let copy_a_secret = format!("if workers may see what it holds, {copy}");
        let (evidence, fix) = if holds_packages(checkout, path) {
            let is_usual = self.revision.config.setup.is_none() && !complaints.is_empty();
            let fix = "have `setup` in .swarm/config.yaml install the packages".into();
            match is_usual {
                true => (Evidence::Usual, fix),
                false => (Evidence::Weak, fix),
            }
        } else if any_names(path, |it| &it.needs) {
            (Evidence::named_if(is_named, Evidence::Usual), copy)
        } else if any_names(path, |it| &it.private) {
            let unnamed = Evidence::usual_unless_tests_fail(output);
            (Evidence::named_if(is_named, unnamed), copy_a_secret)
        } else if is_dotenv(Path::new(path)) {
            let is_named = is_named || names_a_variable(output, &checkout.join(path));
            (Evidence::named_if(is_named, Evidence::Weak), copy_a_secret)
        } else if is_named && !is_cache(checkout, path) {
            (Evidence::Named, format!("have `setup` make it, or {copy}"))
        } else {
            return None;
        };
        let text = format!("Worktrees lack {path}, which git ignores: {fix}.");
        Some(Cause::new(evidence, text))
    }
}

/// Whether `output` has the name of a variable that the file `dotenv` sets.
fn names_a_variable(output: &str, dotenv: &Path) -> bool {
    // A password manager may serve the file through a pipe, and a read of that would wait.
    let text = dotenv.is_file().then(|| std::fs::read_to_string(dotenv));
    let text = text.and_then(Result::ok).unwrap_or_default();
    let settings = text.lines().filter_map(|line| line.split_once('='));
    let mut names = settings.map(|(name, _)| name.trim_start_matches("export ").trim());
    names.any(|name| name.len() >= SHORTEST_VARIABLE && output.contains(name))
}
