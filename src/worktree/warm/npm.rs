//! `npm ci`. The copy holds the packages as they are unpacked, which depends only on the lockfile.
//! Install scripts can read the project, so each worktree runs them itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use walkdir::WalkDir;

use super::embedded::{Inspector, OwnPath};
use super::recipe::{Installer, Recipe};
use super::steps::Step;
use super::store::Entry;
use crate::store::digest;
use crate::text::quote;
use crate::worktree::Worktree;

const MODULES: &str = "node_modules";
const NO_SCRIPTS: &str = "--ignore-scripts";

/// The options that change nothing about which scripts run, or where packages go.
const OPTIONS: [&str; 9] = [
    NO_SCRIPTS,
    "--include=dev",
    "--legacy-peer-deps",
    "--no-audit",
    "--no-fund",
    "--no-progress",
    "--prefer-offline",
    "--quiet",
    "--silent",
];

/// The project's scripts that `npm ci` runs last, in order.
const SCRIPTS: [&str; 7] = [
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lockfile {
    lockfile_version: u32,
    packages: BTreeMap<String, Package>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    resolved: Option<String>,
    integrity: Option<String>,
    link: bool,
    has_install_script: bool,
    bin: Option<IgnoredAny>,
    scripts: BTreeMap<String, IgnoredAny>,
}

struct Npm {
    folder: PathBuf,
    /// The paths of the packages that have install scripts.
    scripted: Vec<String>,
    /// What to pass to `npm run` for the project's own.
    own_scripts: Vec<&'static str>,
}

impl Worktree<'_> {
    /// `None` for any install that a copy might not do justice to.
    pub(super) async fn npm_recipe(&self, step: &Step) -> Option<Recipe> {
        let (verb, options) = step.words.get(1..)?.split_first()?;
        let (folder, here) = (PathBuf::from(&step.folder), self.real_path().ok()?);
        let root = Path::new(&here).join(&folder);
        let read = |path: &str| std::fs::read(root.join(path)).ok();
        let is_known = verb == "ci" && options.iter().all(|it| OPTIONS.contains(&it.as_str()));
        let text = read("package-lock.json").filter(|_| is_known)?;
        let lockfile: Lockfile = serde_json::from_slice(&text).ok()?;
        if !matches!(lockfile.lockfile_version, 2 | 3) || read("npm-shrinkwrap.json").is_some() {
            return None;
        }

        let mut inputs = vec![digest(text).ok()?];
        let mut tops = vec![folder.join(MODULES)];
        let mut npm = Npm {
            folder: folder.clone(),
            scripted: Vec::new(),
            own_scripts: Vec::new(),
        };
        for (path, package) in &lockfile.packages {
            let source = package.resolved.as_deref().unwrap_or("https:");
            if path.starts_with('/') || path.split('/').any(|part| part == "..") {
                return None;
            } else if !path.split('/').any(|part| part == MODULES) {
                let scripts = own_scripts(&root.join(path))?;
                match path.as_str() {
                    "" => npm.own_scripts = scripts,
                    // npm links a member's programs only if their files are there.
                    _ if package.bin.is_some() || !scripts.is_empty() => return None,
                    _ => tops.push(folder.join(path).join(MODULES)),
                }
            } else if let Some(archive) = source.strip_prefix("file:") {
                inputs.push(digest(read(archive)?).ok()?);
            } else if !package.link && !is_fixed_download(package) {
                return None;
            }
            if package.has_install_script && path.contains(MODULES) {
                npm.scripted.push(path.clone());
            }
        }
        // A new member of the workspace changes no file that the lockfile names.
        let manifests = (self.git).call("ls-files -z --cached --others --exclude-standard --");
        for path in BTreeSet::from_iter(manifests.arg(":(glob)**/package.json").paths().ok()?) {
            let text = std::fs::read(self.path().join(&path)).unwrap_or_default();
            inputs.extend([path.to_string_lossy().into(), digest(text).ok()?]);
        }

        // This names the versions of npm and Node too. Output that was cut has another start.
        let ask = "npm config list 2>/dev/null && echo \"$NODE_ENV\"";
        let settings = self.run_in(&step.folder, ask).await.ok()?;
        let has = |line: &str| settings.lines().any(|it| it.starts_with(line));
        let prefix = format!(
            "; npm local prefix = {}",
            root.components().as_path().display()
        );
        if !settings.starts_with(';') || !settings.lines().any(|line| line == prefix) {
            return None;
        }
        if has("ignore-scripts = true") || options.iter().any(|it| it == NO_SCRIPTS) {
            (npm.scripted, npm.own_scripts) = Default::default();
        }
        inputs.push(settings.replace(&here, ""));
        Some(Recipe {
            tool: "npm",
            steps: 1,
            key: digest(serde_json::to_vec(&(&step.words, inputs)).ok()?).ok()?,
            tops,
            install: format!("{} {NO_SCRIPTS}", step.words.join(" ")),
            installer: Box::new(npm),
        })
    }
}

/// npm builds a package from git while it fetches it. No address means the registry.
fn is_fixed_download(package: &Package) -> bool {
    let address = package.resolved.as_ref();
    address.is_none_or(|it| it.starts_with("http") && package.integrity.is_some())
}

/// The scripts to name to `npm run`, which runs the `pre` and `post` of each by itself. `None` if
/// the install does something in `folder` that `npm run` cannot.
fn own_scripts(folder: &Path) -> Option<Vec<&'static str>> {
    let manifest = std::fs::read(folder.join("package.json")).ok()?;
    let scripts = serde_json::from_slice::<Package>(&manifest).ok()?.scripts;
    let has = |name: &str| scripts.contains_key(name);
    let comes_with_another = |name: &str| {
        let main = name.strip_prefix("pre").or(name.strip_prefix("post"));
        main.is_some_and(|main| SCRIPTS.contains(&main) && has(main))
    };
    let names = SCRIPTS.into_iter();
    let names = names.filter(|name| has(name) && !comes_with_another(name));
    let is_special = has("dependencies") || folder.join("binding.gyp").exists();
    (!is_special).then(|| names.collect())
}

impl Installer for Npm {
    fn portable_files(&self, inspector: &Inspector, tops: &[PathBuf]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in tops.iter().flat_map(|it| WalkDir::new(inspector.whole(it))) {
            let whole = entry?.into_path();
            let path = whole.strip_prefix(&inspector.origin)?;
            entries.push(inspector.entry(path, OwnPath::Forbidden)?);
        }
        Ok(entries)
    }

    fn is_pinned(&self, _: &Path) -> bool {
        true
    }

    fn rest(&self, worktree: &Path, _: bool) -> Option<String> {
        // A package for another platform is in the lockfile, and not installed.
        let is_there = |path: &&String| worktree.join(&self.folder).join(path).exists();
        let paths = self.scripted.iter().filter(is_there);
        let paths = Vec::from_iter(paths.map(|path| quote(&format!("./{path}")).to_string()));
        let rebuild = (!paths.is_empty()).then(|| format!("npm rebuild {}", paths.join(" ")));
        let own = self.own_scripts.iter().map(|it| format!("npm run {it}"));
        let commands = Vec::from_iter(rebuild.into_iter().chain(own));
        (!commands.is_empty()).then(|| commands.join(" && "))
    }

    fn is_rest_exact(&self) -> bool {
        self.scripted.is_empty() && self.own_scripts.is_empty()
    }
}
