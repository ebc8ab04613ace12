//! A site as its own processes see it.
//!
//! ```text
//! bin/          swarm, where it had to be brought
//! cache/ID/     what outlasts a site: a mirror of the base, and warm copies
//! sites/NAME/   a repository that borrows from that mirror, its worktrees, and the outbox
//! private/NAME/ the logins and the socket, which every fence hides
//! ```

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::supplies::{Files, Opening};
use super::wire::{Bytes, Frame};
use crate::agent::PortableLogins;
use crate::git::{Git, INCLUDE_FILE, Oid, RefEdit, Repo, branch_ref, config_value, escape_glob};
use crate::model::{BaseRun, Layout, Revision};
use crate::process::Env;
use crate::store::{
    JsonFile, LockFile, make_private_dir, optional, paths_in, remove_trees, write_atomically,
    write_if_changed,
};
use crate::worktree::{Host, Repository, Resources, Worktree, write_git_settings};

/// On a host, a program or a site that has not been used for this long is removed.
const UNUSED: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SiteFolder {
    pub root: PathBuf,
    pub(super) name: String,
    /// Tells the user's repository from their others.
    pub(super) repository: String,
    /// Other sites share the machine, and its user has a shell profile.
    pub is_host: bool,
    pub patience: Duration,
}

/// The revision and the run on the base, for a worktree on a site that is no attempt's.
pub struct SiteHost {
    pub repository: Repository,
    pub revision: Rc<Revision>,
    pub base_run: Rc<BaseRun>,
}

impl Host for SiteHost {
    fn repository(&self) -> &Repository {
        &self.repository
    }

    fn revision(&self) -> Result<Rc<Revision>> {
        Ok(self.revision.clone())
    }

    fn base_run(&self) -> Result<Rc<BaseRun>> {
        Ok(self.base_run.clone())
    }
}

impl SiteFolder {
    pub(super) fn path(root: &Path, name: &str) -> PathBuf {
        root.join("sites").join(name)
    }

    /// One word that no shell changes.
    pub fn to_argument(&self) -> Result<String> {
        Ok(BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self)?))
    }

    /// Makes the site, unless it is there. `dir` is where its root starts from.
    pub fn from_argument(argument: &str, dir: &Path) -> Result<Self> {
        let mut folder: Self = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(argument)?)?;
        make_private_dir(&dir.join(&folder.root))?;
        folder.root = fs_err::canonicalize(dir.join(&folder.root))?;
        make_private_dir(&folder.private())?;
        if !folder.file("site.json").exists() {
            JsonFile::new(folder.file("site.json")).write(&folder)?;
        }
        Ok(folder)
    }

    /// `None` if the site is gone.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        JsonFile::new(path.join("site.json")).read()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        Self::path(&self.root, &self.name).join(name)
    }

    pub fn private(&self) -> PathBuf {
        self.root.join("private").join(&self.name)
    }

    /// The site's own process holds it.
    pub fn lock(&self) -> LockFile {
        LockFile(self.file("lock"))
    }

    fn cache(&self, name: &str) -> PathBuf {
        self.root.join("cache").join(&self.repository).join(name)
    }

    pub fn mirror(&self, env: &Env) -> Git {
        Git::new(&self.cache("mirror.git"), env)
    }

    /// It is held while the base arrives, so that the base travels to a host only once.
    pub fn mirror_lock(&self) -> LockFile {
        LockFile(self.cache("mirror.lock"))
    }

    fn checkout(&self) -> PathBuf {
        self.file("repository")
    }

    fn stored_env(&self) -> JsonFile<Env> {
        JsonFile::new(self.private().join("env.json"))
    }

    /// Whether it has its logins, and has not been closed since.
    pub fn is_open(&self) -> bool {
        self.stored_env().path().exists()
    }

    fn stored_revision(&self) -> JsonFile<Rc<Revision>> {
        JsonFile::new(self.file("revision.json"))
    }

    /// The digest of the files that have come.
    pub fn copies(&self) -> JsonFile<String> {
        JsonFile::new(self.private().join("copies.json"))
    }

    /// Makes what is missing of the mirror and the repository. `env` is the site's own.
    pub fn make_repository(&self, env: &Env, exe: &Path) -> Result<Repository> {
        let (checkout, mirror) = (self.checkout(), self.cache("mirror.git"));
        if !mirror.join("objects").exists() {
            let _lock = self.mirror_lock().take()?;
            fs_err::create_dir_all(&mirror)?;
            self.mirror(env).call("init -q --bare --template=").run()?;
        }
        let borrowed = checkout.join(".git/objects/info/alternates");
        if !borrowed.exists() {
            fs_err::create_dir_all(&checkout)?;
            // No branch of the mission's may be the one that is checked out.
            let init = "init -q --template= --initial-branch=swarm/none";
            Git::new(&checkout, env).call(init).run()?;
            let include = ["include.path", "swarm-user"];
            Git::new(&checkout, env)
                .call("config")
                .args(include)
                .run()?;
            make_private_dir(&checkout.join(".git/swarm"))?;
            // With one folder of locks, all checks on a host wait in one line.
            let shared = ["warm"].into_iter().chain(self.is_host.then_some("locks"));
            for name in shared {
                let link = checkout.join(".git/swarm").join(name);
                make_private_dir(&self.cache(name))?;
                optional(fs_err::remove_file(&link))?;
                fs_err::os::unix::fs::symlink(self.cache(name), link)?;
            }
            write_if_changed(&borrowed, &format!("{}/objects\n", mirror.display()))?;
        }
        Repository::new(Repo::open(&checkout)?, env.clone(), exe.into())
    }

    /// The repository with the environment that the mission has supplied.
    pub fn repository(&self, exe: &Path) -> Result<Repository> {
        let env = self.stored_env().read()?;
        let env = env.context("the site has not heard from its mission")?;
        Repository::new(Repo::open(&self.checkout())?, env, exe.into())
    }

    /// The tips of the branches in the mirror, and of those in `repository`.
    pub fn known_commits(&self, repository: &Repository) -> Result<[BTreeSet<Oid>; 2]> {
        let tips = |repo: &Repo| {
            let branches = repo.refs_in("refs/heads")?;
            anyhow::Ok(branches.into_iter().map(|(_, tip)| tip).collect())
        };
        let mirror = Repo::open(&self.cache("mirror.git"))?;
        Ok([tips(&mirror)?, tips(&repository.repo)?])
    }

    /// Takes in what has come with `frame`, whose commits are in the mirror.
    pub fn supply(&self, frame: &Frame<Opening>, repository: &Repository) -> Result<()> {
        let (opening, git_dir) = (&frame.message, &repository.common_dir);
        let mirror = self.mirror(&repository.env);
        for folder in [git_dir, mirror.dir()] {
            if let Some(shallow) = &opening.shallow {
                write_if_changed(&folder.join("shallow"), shallow)?;
            }
        }
        if frame.has_commits() {
            for (branch, tip) in &frame.branches {
                // The name of one branch may be the folder of another.
                let name = branch_ref(&crate::store::digest(branch)?);
                mirror.edit_refs("follow the mission", &[RefEdit::Set(&name, tip)])?;
            }
            // This prunes nothing, so the sites that borrow from the mirror stay whole.
            let _ = mirror
                .call("repack -q -d --geometric=2 --no-write-bitmap-index")
                .run();
        }
        frame.follow_branches(repository)?;
        let tags = opening.tags.iter().map(|(name, it)| RefEdit::Set(name, it));
        if !opening.tags.is_empty() {
            (repository.git).edit_refs("follow the mission", &Vec::from_iter(tags))?;
        }
        let (name, email) = &opening.identity;
        let (name, email) = (config_value(name), config_value(email));
        let identity = format!("[user]\nname = {name}\nemail = {email}\n");
        write_if_changed(&git_dir.join("swarm-user"), &identity)?;
        if let (Some(files), Some(base)) = (&opening.files, frame.branches.values().next()) {
            self.fill_checkout(repository, base, files, &opening.ignored)?;
        }
        opening.knowledge.store(&repository.folders)?;
        self.store_logins(&opening.logins, &repository.env)
    }

    /// The checkout stands in for the user's. Of the base it needs only the settings near the top.
    fn fill_checkout(
        &self,
        repository: &Repository,
        base: &Oid,
        files: &Files,
        ignored: &str,
    ) -> Result<()> {
        let (git, checkout) = (&repository.git, self.checkout());
        self.empty_checkout()?;
        let write = |path: &Path, Bytes(content): &Bytes, mode: u32| {
            write_atomically(&checkout.join(path), content)?;
            let permissions = Permissions::from_mode(mode & 0o777);
            anyhow::Ok(fs_err::set_permissions(checkout.join(path), permissions)?)
        };
        git.call("read-tree").arg(base).run()?;
        let mut settings = git.tracked_paths()?;
        settings.retain(|path| match path.iter().count() {
            1 => true,
            depth => depth == 2 && path.as_os_str().as_encoded_bytes().starts_with(b"."),
        });
        git.write_missing(settings.iter())?;
        let mut listed = String::new();
        for (path, (content, mode)) in &files.copies {
            write(path, content, *mode)?;
            writeln!(listed, "/{}", escape_glob(&path.to_string_lossy()))?;
        }
        for (path, content) in &files.templates {
            write(path, content, 0o600)?;
        }
        write(INCLUDE_FILE.as_ref(), &Bytes(listed.clone().into()), 0o600)?;
        let rules = format!("{ignored}\n{listed}");
        write_if_changed(&repository.common_dir.join("info/exclude"), &rules)?;
        self.copies().write(&files.digest)
    }

    fn empty_checkout(&self) -> Result<()> {
        for entry in paths_in(&self.checkout())? {
            match entry.is_dir() && !entry.is_symlink() {
                _ if entry.ends_with(".git") => {}
                true => remove_trees(&[&entry])?,
                false => fs_err::remove_file(entry)?,
            }
        }
        Ok(())
    }

    /// `own` is the site's environment. An agent that is running finds its renewed file.
    pub fn store_logins(&self, logins: &PortableLogins, own: &Env) -> Result<()> {
        let mut env = own.clone();
        for (name, value) in &logins.variables {
            env.set(name, value);
        }
        for (path, text) in &logins.files {
            write_atomically(&self.private().join(path), text.as_bytes())?;
        }
        for (name, path) in &logins.places {
            env.set(name, self.private().join(path));
        }
        self.stored_env().write(&env)
    }

    /// The mission's paths mean nothing here.
    pub fn move_here(&self, revision: &mut Rc<Revision>, exe: &Path) -> Result<()> {
        let moved = Rc::make_mut(revision);
        moved.layout = Layout {
            id: moved.layout.id.clone(),
            name: moved.layout.name.clone(),
            checkout: self.checkout(),
            worktrees: self.file("worktrees"),
            git_hooks: self.checkout().join(".git/hooks"),
            exe: exe.into(),
        };
        (moved.private, moved.config.runner) = (vec![self.root.join("private")], None);
        moved.stash.clear();
        self.stored_revision().write(revision)
    }

    /// Gets the site ready for work on `revision`, which has been moved here.
    pub fn host(&self, exe: &Path, revision: Rc<Revision>, run: Rc<BaseRun>) -> Result<SiteHost> {
        let repository = self.repository(exe)?;
        write_git_settings(&repository, &revision, &run.byproducts)?;
        Ok(SiteHost {
            repository,
            revision,
            base_run: run,
        })
    }

    /// Ends all that runs here, and removes all that is secret. The commits and the outbox stay.
    pub async fn close(&self, exe: &Path) -> Result<()> {
        if let (Some(revision), Ok(repository)) =
            (self.stored_revision().read()?, self.repository(exe))
        {
            let host = SiteHost {
                repository,
                revision,
                base_run: Rc::default(),
            };
            let repository = &host.repository;
            for folder in paths_in(&repository.folders.task_dir(""))? {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                let recorder = repository.recorder(&host.revision, |_| {});
                let resources = Resources::new(repository, &name, recorder);
                let worktree = Worktree::new(&host, &resources)?;
                // The secrets must go, whatever becomes of these.
                let _ = worktree.owner().end_all();
                let _ = worktree.tear_down().await;
            }
        }
        remove_trees(&[&self.private(), &self.file("worktrees")])?;
        self.empty_checkout()
    }

    /// The caller has closed the site.
    pub fn remove(&self) -> Result<()> {
        remove_trees(&[&self.file("")])
    }

    /// Closes the sites whose processes have died unnoticed, as in a restart of the host. Removes
    /// the programs and sites that missions have left here long ago.
    pub async fn remove_unused(&self, exe: &Path) -> Result<()> {
        let age = |folder: &Path| folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        for folder in paths_in(&self.root.join("sites"))? {
            if let Ok(Some(other)) = Self::open(&folder)
                && other.name != self.name
                && age(&other.private()) > Some(other.patience)
                && let Some(_lock) = other.lock().try_take()?
            {
                other.close(exe).await?;
            }
        }
        let all = ["bin", "sites", "private"].map(|it| paths_in(&self.root.join(it)));
        for folder in all.into_iter().flatten().flatten() {
            if exe.starts_with(&folder) || folder.ends_with(&self.name) {
                std::fs::File::open(folder)?.set_modified(std::time::SystemTime::now())?;
            } else if age(&folder) > Some(UNUSED) {
                remove_trees(&[&folder])?;
            }
        }
        Ok(())
    }
}
