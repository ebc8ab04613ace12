//! Does the installs that `setup` begins with from warm copies, where it can.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::builds::CARGO;
use super::embedded::Inspector;
use super::recipe::Recipe;
use super::steps::{Step, leading_steps};
use super::store::{Warm, WarmCopy};
use crate::model::EventKind;
use crate::store::remove_trees;
use crate::text::quote;
use crate::worktree::Worktree;

/// What is left to do of `setup`.
pub struct Remainder {
    /// `setup`, with `true` in the place of each step that is done.
    pub command: String,
    /// The steps that are done gave just what they give in a fresh clone.
    pub is_exact: bool,
}

impl Worktree<'_> {
    pub(in crate::worktree) async fn install_warm(&self, setup: &str, warm: Warm) -> Remainder {
        let (steps, mut done, mut is_exact) = (leading_steps(setup), 0, true);
        while let Some(next @ [step, ..]) = steps.get(done..).filter(|_| warm != Warm::Never)
            && let Some(recipe) = self.recipe(setup, next, warm).await
        {
            match self.install(step, &recipe, warm).await {
                Ok(Some(exactly)) => (done, is_exact) = (done + recipe.steps, is_exact && exactly),
                Ok(None) => break,
                // `setup` itself then does the install, so any failure is its own.
                Err(why) => {
                    self.note_no_copy(&name_of(&recipe), &why);
                    drop(self.remove_tops(&recipe));
                    if warm == Warm::Renew {
                        drop(self.warm_store().forget(|it| it.tool == recipe.tool));
                    }
                    break;
                }
            }
        }
        let mut command = setup.to_owned();
        for step in steps.iter().take(done).rev() {
            command.replace_range(step.place.clone(), "true");
        }
        Remainder { command, is_exact }
    }

    /// For a base that has failed with warm packages and passed without.
    pub fn forget_warm_packages(&self) -> Result<()> {
        self.warm_store().forget(|copy| copy.tool != CARGO)
    }

    async fn recipe(&self, setup: &str, steps: &[Step], warm: Warm) -> Option<Recipe> {
        let folder = Path::new(&steps.first()?.folder);
        // Asking a tool for its version and settings takes time.
        let is_useful =
            |tool| warm == Warm::Renew || self.warm_store().find(tool, folder).is_some();
        let recipe = match steps.first()?.words.first()?.as_str() {
            _ if !self.is_real_folder(Some(folder)) => None,
            "npm" if is_useful("npm") => self.npm_recipe(steps.first()?).await,
            program if program.starts_with("python") && is_useful("pip") => {
                self.pip_recipe(setup, steps).await
            }
            _ => None,
        }?;
        // A folder that git does not ignore could hold the project's own files.
        let tracked = self.git.call("ls-files -z --").args(&recipe.tops).paths();
        let is_safe = |top: &PathBuf| {
            self.is_real_folder(top.parent()) && !self.path().join(top).is_symlink()
        };
        (tracked.ok()?.is_empty() && recipe.tops.iter().all(is_safe)).then_some(recipe)
    }

    /// Returns whether the result is exact, or `None` if the install is left to `setup`.
    async fn install(&self, step: &Step, recipe: &Recipe, warm: Warm) -> Result<Option<bool>> {
        let (installer, folder) = (&recipe.installer, Path::new(&step.folder));
        let fits = |copy: &WarmCopy| copy.fits(&recipe.key, &self.revision.layout.id, warm);
        let copy = self.warm_store().find(recipe.tool, folder).filter(fits);
        if copy.is_none() && warm != Warm::Renew
            || warm == Warm::Exact && !installer.is_rest_exact()
        {
            return Ok(None);
        }
        self.remove_tops(recipe)?;
        match &copy {
            Some(copy) => {
                let text = format!("{} comes from the warm copy", name_of(recipe).display());
                self.recorder.note(EventKind::Preparing, text);
                self.place_copy(copy)?;
            }
            None => {
                self.run_in(&step.folder, &recipe.install).await?;
                if let Err(why) = self.keep_packages(folder, recipe) {
                    self.note_no_copy(&name_of(recipe), &why);
                }
            }
        }
        if let Some(rest) = installer.rest(self.path(), copy.is_some()) {
            self.run_in(&step.folder, &rest).await?;
        }
        let is_unpinned_copy = copy.is_some_and(|copy| copy.only_for.is_some());
        Ok(Some(installer.is_rest_exact() && !is_unpinned_copy))
    }

    fn keep_packages(&self, folder: &Path, recipe: &Recipe) -> Result<()> {
        let (inspector, installer) = (Inspector::new(self)?, &recipe.installer);
        let mut copy = WarmCopy::new(recipe.tool, folder, recipe.key.clone(), &inspector.origin);
        copy.tops = recipe.tops.clone();
        copy.tops.retain(|top| self.path().join(top).exists());
        if !installer.is_pinned(self.path()) {
            copy.only_for = Some(self.revision.layout.id.clone());
        }
        let entries = installer.portable_files(&inspector, &copy.tops)?;
        self.store_copy(copy, entries)
    }

    fn remove_tops(&self, recipe: &Recipe) -> Result<()> {
        let tops = Vec::from_iter(recipe.tops.iter().map(|top| self.path().join(top)));
        remove_trees(&Vec::from_iter(tops.iter().map(PathBuf::as_path)))
    }

    /// Runs a `command` that has to succeed in `folder`, and returns what it printed.
    pub(super) async fn run_in(&self, folder: &str, command: &str) -> Result<String> {
        let command = format!("cd {} && {command}", quote(&format!("./{folder}")));
        let ran = self.shell(&command, self.check_time()?).await?;
        ensure!(ran.passed(), "{}", ran.failure());
        Ok(ran.output)
    }
}

fn name_of(recipe: &Recipe) -> PathBuf {
    recipe.tops.first().cloned().unwrap_or_default()
}
