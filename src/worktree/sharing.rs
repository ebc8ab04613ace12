//! Has the jobs of a worktree share the machine: with the user, and with the other worktrees.

use super::Worktree;
use crate::model::QUEUE;
use crate::process::{Launcher, jobserver, keeper};
use crate::store::{digest, make_private_dir, write_script};
use crate::text::quote_path;

impl Worktree<'_> {
    pub(super) fn share_the_machine(&self, launcher: &mut Launcher) {
        // All other work waits for the queue, and so may the user.
        let priority = match self.name {
            QUEUE => keeper::USUAL_PRIORITY,
            _ => keeper::LOW_PRIORITY,
        };
        launcher.env.set(keeper::PRIORITY, priority);
        if launcher.env.which("cargo", &launcher.dir).is_some() {
            // Without the pool, each build only runs as it would by itself.
            let _ = self.share_build_jobs(launcher);
        }
    }

    fn share_build_jobs(&self, launcher: &mut Launcher) -> anyhow::Result<()> {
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
        launcher.env.prepend("PATH", &script);
        if let Some(fence) = &mut launcher.fence {
            fence.writable.push(pool);
        }
        Ok(())
    }
}
