//! How agents and commands are started in a worktree: their environment, and their fence.

use anyhow::Result;

use super::{Worktree, environment, git_settings, homes, hooks, warm};
use crate::fence::{self, Role};
use crate::process::Launcher;
use crate::process::fence::Refusals;

impl Worktree<'_> {
    /// How agents run here.
    pub fn launcher(&self) -> Result<Launcher> {
        let mut launcher = self.command_launcher(Role::Work)?;
        if launcher.fence.is_some() {
            let settings = hooks::settings_file(&self.repository.folders);
            git_settings::include(&mut launcher.env, &self.repository.common_dir, &settings);
        }
        Ok(launcher)
    }

    /// The same with a worker's right to commit, which the queue's worktree otherwise lacks.
    pub fn workers_launcher(&self) -> Result<Launcher> {
        let mut launcher = self.launcher()?;
        if let Some(fence) = &mut launcher.fence {
            let paths = fence::git_paths(&self.repository.common_dir, self.path(), true)?;
            fence.writable.extend(paths);
        }
        Ok(launcher)
    }

    /// How an agent runs here that only reads.
    pub fn reading_launcher(&self) -> Result<Launcher> {
        self.command_launcher(Role::Reading)
    }

    /// How commands from the config run here. Some look at `core.hooksPath`, or install hooks, so
    /// they keep the user's where the fence alone guards the user's refs.
    pub(super) fn command_launcher(&self, role: Role) -> Result<Launcher> {
        let (repository, revision) = (self.repository, &self.revision);
        let port = self.resources.ports.first()?;
        let (checkout, path) = (&revision.layout.checkout, self.path());
        let mut env = environment::for_worktree(&repository.env, checkout, path, port);
        git_settings::apply(&mut env, repository);
        if let Some(folder) = repository.exe.parent() {
            env.prepend("PATH", folder);
        }
        let (task, attempt) = self.name.split_once('.').unwrap_or((self.name, ""));
        env.set("SWARM_TASK", task);
        env.set("SWARM_ATTEMPT", attempt);
        // `{{ task }}` tells worktrees apart, and is often part of a database's name.
        let (task, id) = (self.name.replace('.', "_"), repository.unique_id(self.name));
        for (name, value) in revision.config.env_for(&task, port, &id) {
            env.set(name, value);
        }
        self.redirect_installs(&mut env)?;
        warm::ask_for_copies(&mut env, path);
        self.ask_bun_for_copies(&mut env)?;
        if revision.config.fence {
            homes::apply(&mut env, &revision.config, checkout);
        }
        let mut own = vec![path.into()];
        own.extend(self.pass_on_surroundings(&mut env)?);
        own.extend(self.share_the_machine(&mut env));
        if revision.config.fence {
            own.extend(fence::git_paths(
                &repository.common_dir,
                path,
                self.is_tasks(),
            )?);
        }
        let mut launcher = Launcher {
            fence: revision.policy(&repository.env).fence(role, own, &mut env),
            keeper: repository.exe.clone(),
            owner: self.owner(),
            dir: path.into(),
            env,
        };
        launcher.log_refusals(&Refusals::from_now(
            repository.folders.refusals(),
            self.name,
        ));
        Ok(launcher)
    }
}
