//! Does the installs that `setup` begins with from warm copies, where it can.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::builds::CARGO;
use super::embedded::Inspector;
use super::recipe::Recipe;
use super::steps::{Step, leading_steps};
use super::store::{Warm, WarmCopy};
use crate::model::EventKind;
use crate::process::Ran;
use crate::store::remove_trees;
use crate::text::quote;
use crate::worktree::Worktree;

impl Worktree<'_> {
    /// Runs `setup`. It also returns whether the packages are just those of a fresh clone.
    pub(in crate::worktree) async fn run_setup(
        &self,
        setup: &str,
        warm: Warm,
    ) -> Result<(Ran, bool)> {
        let (steps, mut done, mut is_exact) = (leading_steps(setup), 0, true);
        let mut failure = None;
        while let Some(next @ [step, later @ ..]) = steps.get(done..)
            && warm != Warm::Never
            && failure.is_none()
        {
            if let Some(recipe) = self.recipe(setup, next, warm).await
                && let Some(exactly) = self.install_or_undo(step, &recipe, warm).await
            {
                (done, is_exact) = (done + recipe.steps, is_exact && exactly);
            } else if step.stands_alone() && later.iter().any(|it| self.tool_of(it, warm).is_some())
            {
                let text = setup.get(step.place.clone()).unwrap_or_default();
                let ran = self.shell_in(&step.folder, text).await?;
                (done, failure) = (done + 1, Some(ran).filter(|ran| !ran.passed()));
            } else {
                break;
            }
        }
        // The shell decides what follows a step that has failed.
        let mut rest = setup.to_owned();
        for (index, step) in steps.iter().enumerate().take(done).rev() {
            let has_passed = failure.is_none() || index + 1 < done;
            rest.replace_range(step.place.clone(), &has_passed.to_string());
        }
        let mut ran = self.shell(&rest, self.role_of_setup()?).await?;
        if let Some(first) = failure.filter(|_| !ran.passed()) {
            let output = format!("{}\n{}", first.output.trim_end(), ran.output);
            ran = Ran { output, ..first };
        }
        ran.command = setup.into();
        Ok((ran, is_exact))
    }

    /// Like [`Self::install`]. After an error `setup` does the install, so any failure is its own.
    async fn install_or_undo(&self, step: &Step, recipe: &Recipe, warm: Warm) -> Option<bool> {
        let folder = Path::new(&step.folder);
        let is_its = |copy: &WarmCopy| copy.tool == recipe.tool && copy.folder == folder;
        let fits = |copy: WarmCopy| copy.fits(&recipe.key, warm);
        let had_copy = self
            .warm_store()
            .find(recipe.tool, folder)
            .is_some_and(fits);
        let mut installed = self.install(step, recipe, warm).await;
        // The base replaces a copy that is damaged or out of date.
        if installed.is_err() && had_copy && warm == Warm::Renew {
            drop(self.warm_store().forget(is_its));
            installed = self.install(step, recipe, warm).await;
        }
        installed.unwrap_or_else(|why| {
            self.note_no_copy(&name_of(recipe), &why);
            drop(self.remove_tops(recipe));
            None
        })
    }

    /// For a base that has failed with warm packages and passed without.
    pub fn forget_warm_packages(&self) -> Result<()> {
        self.warm_store().forget(|copy| copy.tool != CARGO)
    }

    /// The tool that `step` begins an install with, if there is or may come a copy for it.
    fn tool_of(&self, step: &Step, warm: Warm) -> Option<&'static str> {
        let tool = match step.words.as_slice() {
            [npm, verb, ..] if npm == "npm" && verb == "ci" => "npm",
            [python, _, venv, ..] if python.starts_with("python") && venv == "venv" => "pip",
            _ => return None,
        };
        let has_copy = || {
            self.warm_store()
                .find(tool, Path::new(&step.folder))
                .is_some()
        };
        (warm == Warm::Renew || has_copy()).then_some(tool)
    }

    async fn recipe(&self, setup: &str, steps: &[Step], warm: Warm) -> Option<Recipe> {
        let step = steps.first()?;
        let recipe = match self.tool_of(step, warm)? {
            _ if !self.is_real_folder(Some(Path::new(&step.folder))) => None,
            "npm" => self.npm_recipe(step).await,
            _ => self.pip_recipe(setup, steps).await,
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
        let fits = |copy: &WarmCopy| copy.fits(&recipe.key, warm);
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
        if let Some(copy) = &copy {
            let is_same = copy.required == installer.required(self.path());
            ensure!(is_same, "the project asks for other packages");
        }
        let is_pinned = copy.is_none_or(|copy| copy.is_pinned);
        Ok(Some(installer.is_rest_exact() && is_pinned))
    }

    fn keep_packages(&self, folder: &Path, recipe: &Recipe) -> Result<()> {
        let (inspector, installer) = (Inspector::new(self)?, &recipe.installer);
        let mut copy = WarmCopy::new(recipe.tool, folder, recipe.key.clone(), &inspector.origin);
        copy.tops = recipe.tops.clone();
        copy.tops.retain(|top| self.path().join(top).exists());
        copy.is_pinned = installer.is_pinned(self.path());
        copy.required = installer.required(self.path());
        let entries = installer.portable_files(&inspector, &copy.tops)?;
        self.store_copy(copy, entries)
    }

    fn remove_tops(&self, recipe: &Recipe) -> Result<()> {
        let tops = Vec::from_iter(recipe.tops.iter().map(|top| self.path().join(top)));
        remove_trees(&Vec::from_iter(tops.iter().map(PathBuf::as_path)))
    }

    /// Runs a `command` that has to succeed in `folder`, and returns what it printed.
    pub(super) async fn run_in(&self, folder: &str, command: &str) -> Result<String> {
        let ran = self.shell_in(folder, command).await?;
        ensure!(ran.passed(), "{}", ran.failure());
        Ok(ran.output)
    }

    async fn shell_in(&self, folder: &str, command: &str) -> Result<Ran> {
        let command = format!("cd {} && {command}", quote(&format!("./{folder}")));
        self.shell(&command, self.role_of_setup()?).await
    }
}

fn name_of(recipe: &Recipe) -> PathBuf {
    recipe.tops.first().cloned().unwrap_or_default()
}
