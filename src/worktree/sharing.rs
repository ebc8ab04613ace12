//! Has the jobs of a worktree share the machine: with the user, and with the other worktrees.

use std::path::PathBuf;

use super::Worktree;
use crate::model::QUEUE;
use crate::process::{Env, jobserver, keeper};
use crate::store::{digest, make_private_dir, write_script};
use crate::text::quote_path;

impl Worktree<'_> {
    /// Returns the folder that builds then have to write to.
    pub(super) fn share_the_machine(&self, env: &mut Env) -> Option<PathBuf> {
        // All other work waits for the queue, and so may the user.
        let priority = match self.name {
            QUEUE => keeper::USUAL_PRIORITY,
            _ => keeper::LOW_PRIORITY,
        };
        env.set(keeper::PRIORITY, priority);
        env.which("cargo", self.path())?;
        // Without the pool, each build only runs as it would by itself.
        self.share_build_jobs(env).ok()
    }

    fn share_build_jobs(&self, env: &mut Env) -> anyhow::Result<PathBuf> {
        let (exe, folder) = (&self.repository.exe, self.repository.folders.mission_dir());
        let (version, folder) = (digest(quote_path(exe))?, folder.join("build-jobs"));
        let (script, pool) = (folder.join(format!("{version:.8}")), folder.join("pool"));
        // The `PATH` could not hold such a folder.
        std::env::join_paths([&script])?;
        if !script.join("cargo").exists() {
            make_private_dir(&pool)?;
            let [exe, folders @ ..] = [exe, &script, &pool].map(|path| quote_path(path));
            let (command, folders) = (jobserver::SUBCOMMAND, folders.join(" "));
            let body = format!("exec {exe} {command} {folders} -- \"$@\"");
            write_script(&script.join("cargo"), &body)?;
        }
        env.prepend("PATH", &script);
        Ok(pool)
    }
}
