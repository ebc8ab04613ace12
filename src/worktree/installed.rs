//! Where the project is installed outside the worktree, as by `pip install -e` or `npm link`, this
//! has the worktree's files found in the place of the checkout's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use percent_encoding::percent_decode_str;

use super::Worktree;
use super::links::links_within;
use crate::fence::Role;
use crate::process::Env;
use crate::store::write_atomically;

const SITECUSTOMIZE: &str = include_str!("sitecustomize.py");

/// The variable that names the folder of `sitecustomize.py`, where that is in use.
const PYTHON_HOOK: &str = "SWARM_PYTHON_HOOK";

/// With one of these, the project may be installed in an environment that only a script names.
const PYTHON_PROJECTS: [&str; 2] = ["pyproject.toml", "setup.py"];

/// These folders are not searched: they are large, and hold no link to a project.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

impl Worktree<'_> {
    pub(super) fn redirect_installs(&self, env: &mut Env) -> Result<()> {
        // A script that a task has deleted must not be found in the checkout.
        let is_sources = |folder: &PathBuf| {
            let inside = self.in_another_checkout(folder);
            inside.is_some_and(|inside| self.is_source(inside))
        };
        let path = folders(env, "PATH");
        if path.iter().any(is_sources) {
            let rest = path.into_iter().filter(|it| !is_sources(it));
            env.set("PATH", std::env::join_paths(rest)?);
        }
        let sites = self.python_sites(env);
        for (name, depth, more) in [
            ("PATH", 1, None),
            ("NODE_PATH", 2, None),
            ("PYTHONPATH", 1, Some(&sites)),
        ] {
            let mut searched = folders(env, name);
            searched.extend(more.into_iter().flatten().cloned());
            if let Some(folder) = self.stand_in_for_links(name, &searched, depth)? {
                env.prepend(name, &folder);
            }
        }
        for sources in self.copied_into_python(env) {
            env.prepend("PYTHONPATH", &sources);
        }
        let is_python = |name: &&str| self.path().join(name).exists();
        if PYTHON_PROJECTS.iter().any(is_python) || self.editable_among(&sites).is_some() {
            let folder = self.repository.folders.root().join("python");
            let file = folder.join("sitecustomize.py");
            if std::fs::read_to_string(&file).ok().as_deref() != Some(SITECUSTOMIZE) {
                write_atomically(&file, SITECUSTOMIZE.as_bytes())?;
            }
            env.prepend("PYTHONPATH", &folder);
            env.set(PYTHON_HOOK, folder);
            env.set("SWARM_PYTHON_FROM", &self.revision.layout.checkout);
            env.set("SWARM_PYTHON_TO", self.path());
        }
        Ok(())
    }

    /// A file by which a Python of this environment would import another checkout's sources.
    pub fn editable_install(&self) -> Result<Option<PathBuf>> {
        let env = self.command_launcher(Role::Work)?.env;
        Ok(self.editable_among(&self.python_sites(&env)))
    }

    /// A folder to search before `searched`. For each link in those that leads to another
    /// checkout, it has one of the same name that leads to this worktree.
    fn stand_in_for_links(
        &self,
        name: &str,
        searched: &[PathBuf],
        depth: usize,
    ) -> Result<Option<PathBuf>> {
        let stand_in = self.repository.folders.task_dir(self.name).join(name);
        let is_outside = |folder: &&PathBuf| {
            folder.is_absolute()
                && !folder.starts_with(self.path())
                && !SYSTEM_FOLDERS.iter().any(|it| *folder == Path::new(it))
        };
        let mut is_needed = false;
        for folder in searched.iter().filter(is_outside) {
            // With the slash, a folder that is itself a link is entered.
            for (link, target) in links_within(&folder.join(""), depth) {
                let is_own = |inside: &&Path| {
                    !self.holds_packages(&inside.to_string_lossy()) && target != self.repository.exe
                };
                let inside = self.in_another_checkout(&target).filter(is_own);
                let (Some(inside), Ok(name)) = (inside, link.strip_prefix(folder)) else {
                    continue;
                };
                let (link, twin) = (stand_in.join(name), self.path().join(inside));
                if !link.is_symlink() {
                    fs_err::create_dir_all(link.parent().unwrap_or(&stand_in))?;
                    fs_err::os::unix::fs::symlink(twin, link)?;
                }
                is_needed = true;
            }
        }
        Ok(is_needed.then_some(stand_in))
    }

    /// The package folders of the Pythons that a check is likely to start.
    fn python_sites(&self, env: &Env) -> BTreeSet<PathBuf> {
        let home = env.path("HOME").unwrap_or_default();
        let mut prefixes = vec![home.join(".local")];
        prefixes.extend([".venv", "venv"].map(|name| self.path().join(name)));
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].map(|name| env.path(name));
        prefixes.extend(active.into_iter().flatten());
        let path = folders(env, "PATH");
        prefixes.extend(path.iter().filter_map(|it| Some(it.parent()?.into())));
        let words = self
            .revision
            .all_checks()
            .flat_map(|it| it.split([' ', '\n', '"', '\'']));
        for (prefix, _) in words.filter_map(|word| word.split_once("/bin/")) {
            let below_home = prefix.strip_prefix("~/").or(prefix.strip_prefix("$HOME/"));
            prefixes.push(below_home.map_or(self.path().join(prefix), |it| home.join(it)));
        }
        prefixes.iter().flat_map(|it| sites_of(it)).collect()
    }

    fn editable_among(&self, sites: &BTreeSet<PathBuf>) -> Option<PathBuf> {
        let leads_away = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_pointer = name.ends_with(".pth") || name.contains("editable");
            let text = is_pointer.then(|| std::fs::read_to_string(file).ok());
            text.flatten().is_some_and(|text| {
                let paths = text.split(['\n', '\r', '"', '\'']).map(Path::new);
                let mut paths = paths
                    .filter(|it| it.is_absolute())
                    .flat_map(Path::canonicalize);
                paths.any(|real| self.in_another_checkout(&real).is_some())
            })
        };
        sites.iter().flat_map(|it| entries(it)).find(leads_away)
    }

    /// The worktree's sources for each package that `pip install .` has copied from the checkout
    /// into the Python on `PATH`.
    fn copied_into_python(&self, env: &Env) -> Vec<PathBuf> {
        let python = env.which("python3", self.path());
        let prefix = python.as_deref().and_then(|it| it.parent()?.parent());
        let sites = prefix.into_iter().flat_map(sites_of);
        let sources = |package: PathBuf| {
            let origin = std::fs::read(package.join("direct_url.json")).ok()?;
            let origin: serde_json::Value = serde_json::from_slice(&origin).ok()?;
            let is_copy = origin.get("dir_info")?.get("editable") != Some(&true.into());
            let folder = origin.get("url")?.as_str()?.strip_prefix("file://")?;
            let folder = PathBuf::from(&*percent_decode_str(folder).decode_utf8().ok()?);
            let twin = self.path().join(self.in_another_checkout(&folder)?);
            let src = Some(twin.join("src")).filter(|src| src.is_dir());
            is_copy.then(|| src.unwrap_or(twin))
        };
        sites
            .flat_map(|it| entries(&it))
            .filter_map(sources)
            .collect()
    }
}

/// `command`, with the redirection kept wherever it sets `PYTHONPATH` itself.
pub(super) fn keeping_the_hook(command: &str, env: &Env) -> String {
    match env.get(PYTHON_HOOK) {
        Some(_) => command.replace("PYTHONPATH=", &format!("PYTHONPATH=\"${PYTHON_HOOK}\":")),
        None => command.into(),
    }
}

fn sites_of(prefix: &Path) -> Vec<PathBuf> {
    let is_python = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"python")
    };
    let pythons = entries(&prefix.join("lib")).filter(is_python);
    let sites = pythons.flat_map(|it| ["site-packages", "dist-packages"].map(|name| it.join(name)));
    sites.filter(|site| site.is_dir()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn folders(env: &Env, name: &str) -> Vec<PathBuf> {
    env.get(name)
        .into_iter()
        .flat_map(std::env::split_paths)
        .collect()
}
