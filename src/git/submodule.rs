//! Gives a worktree the submodules that the user's checkout has, and brings its commits in them
//! back, without the network.

use std::path::Path;

use anyhow::Result;

use super::{FileVersions, Git, Oid, Repo};

/// A worktree's submodule is cloned from the user's. A fetch in it should bring what the user has
/// fetched, and not their own branches.
const FETCHED_BRANCHES: &str = "+refs/remotes/origin/*:refs/remotes/origin/*";

impl Repo {
    pub fn is_submodule(&self, commit: &Oid, path: &str) -> bool {
        (self.entry(commit, Path::new(path))).is_some_and(|entry| entry.is_submodule())
    }
}

impl Git {
    /// The name and path of each submodule that `.gitmodules` lists.
    pub fn submodules(&self) -> Result<Vec<(String, String)>> {
        if !self.dir().join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let paths = self.with_variable("GIT_CONFIG", ".gitmodules");
        let paths = paths.settings(r"^submodule\..*\.path$")?.into_iter();
        let named = paths.filter_map(|(key, path)| {
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
            Some((name.to_owned(), path))
        });
        Ok(named.collect())
    }

    /// Checks out each submodule that is checked out in `source`, cloning it from there.
    pub fn update_submodules(&self, source: &Path) -> Result<()> {
        for (name, path) in self.submodules()? {
            let (ours, theirs) = (self.dir().join(&path), source.join(&path));
            if !theirs.join(".git").exists() || !ours.is_dir() {
                continue;
            }
            // Given for this command alone: `--init` would write to the user's config.
            let git = self
                .with_setting("protocol.file.allow", "always")
                .with_setting(&format!("submodule.{name}.url"), &theirs.to_string_lossy())
                .with_setting(&format!("submodule.{name}.active"), "true");
            let (inner, is_new) = (self.at(&ours), !ours.join(".git").exists());
            let call = git.call("submodule -q update --checkout --");
            call.arg(format!(":(literal){path}")).run()?;
            if is_new && ours.join(".git").exists() {
                let call = inner.call("config remote.origin.fetch");
                call.arg(FETCHED_BRANCHES).run()?;
            }
            inner.update_submodules(&theirs)?;
        }
        Ok(())
    }

    /// Makes each submodule as clean as [`Self::force_checkout`] and [`Self::sweep`] make the rest.
    pub fn reset_submodules(&self) -> Result<()> {
        for (_, path) in self.submodules()? {
            let inner = self.at(&self.dir().join(path));
            if inner.dir().join(".git").exists() {
                inner.discard_changes()?;
                inner.sweep(&[])?;
                inner.reset_submodules()?;
            }
        }
        Ok(())
    }

    /// Saves the work in each submodule under `refs/swarm/` of its twin in `home`, since a
    /// worktree's submodules go when it goes.
    pub fn save_submodules(&self, home: &Path) -> Result<()> {
        for (_, path) in self.submodules()? {
            let (inner, twin) = (self.at(&self.dir().join(&path)), self.at(&home.join(&path)));
            if !inner.dir().join(".git").exists() || !twin.dir().join(".git").exists() {
                continue;
            }
            let commit: Oid = inner.save("Work in a submodule")?.commit;
            let is_checked_out = twin.head().is_ok_and(|head| head == commit);
            if !is_checked_out && !twin.is_kept_by("refs", &commit)? {
                let twin = twin.with_setting("protocol.file.allow", "always");
                let fetch = "fetch -q --no-tags --no-write-fetch-head --no-recurse-submodules";
                let call = twin.call(fetch).arg(inner.dir());
                call.arg(format!("{commit}:refs/swarm/saved/{commit}"))
                    .run()?;
            }
            inner.save_submodules(twin.dir())?;
        }
        Ok(())
    }

    /// Whether a remote of this repository has `commit`, as far as the last fetch tells.
    pub fn is_published(&self, commit: &Oid) -> Result<bool> {
        self.is_kept_by("refs/remotes", commit)
    }

    /// Whether a ref in `folder` has `commit` in its history.
    fn is_kept_by(&self, folder: &str, commit: &Oid) -> Result<bool> {
        // git fails, and prints no ref, if it lacks the commit.
        let call = self.call("for-each-ref --count=1 --contains").arg(commit);
        Ok(!call.arg(folder).output()?.stdout.is_empty())
    }

    /// Has the submodules follow a move of this checkout, which git leaves to the user. One that
    /// was at another commit than `from` says, or has changes in the way, stays as it is.
    pub(super) fn move_submodules(&self, from: &Oid, to: &Oid) -> Result<()> {
        if !self.dir().join(".gitmodules").is_file() {
            return Ok(());
        }
        for FileVersions { old, new } in self.file_versions(from, to)? {
            let Some((old, new)) = old.zip(new.filter(|new| new.is_submodule())) else {
                continue;
            };
            let inner = self.at(&self.dir().join(&new.path));
            let checkout = "checkout -q --detach --no-overwrite-ignore --no-recurse-submodules";
            if inner.head().is_ok_and(|head| head == old.id)
                && inner.call(checkout).arg(&new.id).succeeds()?
            {
                inner.move_submodules(&old.id, &new.id)?;
            }
        }
        Ok(())
    }
}
