//! mise and direnv trust a config by its path. A worktree's is trusted as far as its twin in the
//! checkout is, through the environment, so that neither tool's list of trusted files is written.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::process::{self, Env};
use crate::store::{JsonFile, is_same_content, paths_in, write_if_changed};
use crate::worktree::Worktree;

/// Each from the folder that it configures. The first that fits a path counts.
const MISE_CONFIGS: [&str; 8] = [
    ".config/mise/config.toml",
    ".config/mise.toml",
    ".mise/config.toml",
    "mise/config.toml",
    "mise.toml",
    ".mise.toml",
    "mise.local.toml",
    ".mise.local.toml",
];
const DIRENV_CONFIG: &str = ".envrc";

const MISE_VARIABLE: &str = "MISE_TRUSTED_CONFIG_PATHS";
const DIRENV_VARIABLE: &str = "DIRENV_CONFIG";

/// Each may cost a run of the tool. Further ones get no trust of their own.
const MOST_CONFIGS: usize = 30;
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// What the user trusts in the checkout, from its root.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Trusted {
    /// mise trusts all at or below each of these.
    mise_paths: Vec<PathBuf>,
    /// In its paranoid mode, mise trusts a file only with its present content.
    mise_contents: Vec<PathBuf>,
    /// The user's own `trusted_config_paths`, which the variable would hide.
    mise_setting: Vec<PathBuf>,
    /// direnv always trusts by content.
    direnv_contents: Vec<PathBuf>,
}

impl Worktree<'_> {
    fn trusted(&self) -> JsonFile<Trusted> {
        JsonFile::new(self.repository.folders.mission_dir().join("trusted.json"))
    }

    pub(super) fn learn_trust(&self, tracked: &[PathBuf]) -> Result<()> {
        let mut trusted = Trusted::default();
        for Config { folder, file } in self.configs_of("direnv", &[DIRENV_CONFIG], tracked) {
            let status = self.ask_in(&folder, "direnv", &["status"]);
            // Versions before 2.33 print the second.
            let allowed = ["Found RC allowed 0", "Found RC allowed true"];
            if status.is_some_and(|it| it.lines().any(|line| allowed.contains(&line))) {
                trusted.direnv_contents.push(file);
            }
        }
        let configs = self.configs_of("mise", &MISE_CONFIGS, tracked);
        if !configs.is_empty() {
            self.learn_trust_of_mise(&configs, &mut trusted);
        }
        match trusted == Trusted::default() {
            true => self.trusted().remove(),
            false => self.trusted().write(&trusted),
        }
    }

    /// The checkout's files with these `names`, the nearest first, if `program` is installed.
    fn configs_of(&self, program: &str, names: &[&str], tracked: &[PathBuf]) -> Vec<Config> {
        let checkout = &self.revision.layout.checkout;
        if self.repository.env.which(program, checkout).is_none() {
            return Vec::new();
        }
        // One at the root may be ignored, and copied.
        let paths = (tracked.iter().map(PathBuf::as_path)).chain(names.iter().map(Path::new));
        let mut found = Vec::from_iter(paths.filter_map(|file| Config::new(file, names)));
        found.retain(|it| checkout.join(&it.file).is_file());
        found.sort_by_cached_key(|it| (it.folder.iter().count(), it.file.clone()));
        found.dedup();
        found.truncate(MOST_CONFIGS);
        found
    }

    fn learn_trust_of_mise(&self, configs: &[Config], trusted: &mut Trusted) {
        let mut answers = BTreeMap::new();
        for Config { folder, .. } in configs {
            if !answers.contains_key(folder) {
                answers.extend(self.trust_shown_in(folder));
            }
        }
        let is_trusted = |config: &Config| {
            let answer = answers.get(&config.file).or(answers.get(&config.folder));
            answer == Some(&true)
        };
        for config in configs.iter().filter(|it| is_trusted(it)) {
            let Config { folder, file } = config;
            let mut below = configs.iter().filter(|it| it.folder.starts_with(folder));
            if answers.contains_key(file) {
                trusted.mise_contents.push(file.clone());
            } else if below.all(is_trusted) {
                trusted.mise_paths.push(folder.clone());
            } else {
                trusted.mise_paths.push(file.clone());
            }
        }
        let arguments = ["settings", "get", "trusted_config_paths"];
        let setting = self.ask_in("".as_ref(), "mise", &arguments);
        trusted.mise_setting =
            (setting.and_then(|it| serde_json::from_str(&it).ok())).unwrap_or_default();
    }

    /// Whether mise trusts `folder` and those above it. In its paranoid mode it answers for files.
    fn trust_shown_in(&self, folder: &Path) -> BTreeMap<PathBuf, bool> {
        let Some(listing) = self.ask_in(folder, "mise", &["trust", "--show"]) else {
            return BTreeMap::new();
        };
        let home = self.repository.env.path("HOME").unwrap_or_default();
        let answers = listing.lines().filter_map(|line| {
            let (path, answer) = line.rsplit_once(": ")?;
            let path = (path.strip_prefix('~'))
                .map_or(path.into(), |rest| home.join(rest.trim_start_matches('/')));
            let real = path.canonicalize().ok()?;
            let inside = real.strip_prefix(&self.revision.layout.checkout).ok()?;
            Some((inside.into(), answer == "trusted"))
        });
        // If mise lists no config here, it holds none back.
        let unlisted = listing.is_empty().then(|| (folder.into(), true));
        answers.chain(unlisted).collect()
    }

    /// What `program` prints in a `folder` of the checkout, unless it fails. These questions run
    /// no config.
    fn ask_in(&self, folder: &Path, program: &str, arguments: &[&str]) -> Option<String> {
        let folder = self.revision.layout.checkout.join(folder);
        let mut command = self.repository.env.command(program, &folder);
        command.args(arguments).env("NO_COLOR", "1");
        let output = process::run(command, &[], ANSWER_TIME).ok()?;
        (output.status.success()).then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    /// What to add to `env`, so that the tools trust this worktree's configs.
    pub fn trust_variables(&self, env: &Env) -> Result<Vec<(&'static str, OsString)>> {
        let (trusted, mut variables) = (self.trusted().read_or_default()?, Vec::new());
        let here = |path: &PathBuf| super::normalized(&self.path().join(path));
        let is_unchanged = |file: &&PathBuf| {
            is_same_content(&here(file), &self.revision.layout.checkout.join(file))
        };
        let unchanged = trusted.mise_contents.iter().filter(is_unchanged);
        let paths = Vec::from_iter(trusted.mise_paths.iter().chain(unchanged).map(here));
        let users = (env.get(MISE_VARIABLE)).map_or(trusted.mise_setting.clone(), |list| {
            std::env::split_paths(list).collect()
        });
        if !paths.is_empty()
            && let Ok(list) = std::env::join_paths(users.iter().chain(&paths))
        {
            variables.push((MISE_VARIABLE, list));
        }
        let unchanged = trusted.direnv_contents.iter().filter(is_unchanged);
        let files = Vec::from_iter(unchanged.map(here));
        if !files.is_empty() {
            let folder = self.repository.folders.task_dir(self.name).join("direnv");
            write_direnv_settings(&files, &folder, env)?;
            variables.push((DIRENV_VARIABLE, folder.into()));
        }
        Ok(variables)
    }
}

/// A tool's config file, and the folder that it configures. Both start at the checkout's root.
#[derive(PartialEq)]
struct Config {
    folder: PathBuf,
    file: PathBuf,
}

impl Config {
    /// `None` unless `file` has one of the `names`.
    fn new(file: &Path, names: &[&str]) -> Option<Self> {
        let bytes = file.as_os_str().as_encoded_bytes();
        // The first test is the quicker, and this is asked of every tracked file.
        let fits = |name: &&&str| bytes.ends_with(name.as_bytes()) && file.ends_with(name);
        let parts = names.iter().find(fits)?.split('/').count();
        Some(Self {
            folder: file.ancestors().nth(parts)?.into(),
            file: file.into(),
        })
    }
}

/// Fills `folder` with the user's own settings for direnv, and puts `files` on the whitelist.
fn write_direnv_settings(files: &[PathBuf], folder: &Path, env: &Env) -> Result<()> {
    const SETTINGS: [&str; 2] = ["direnv.toml", "config.toml"];
    let usual = || Some(env.folder("XDG_CONFIG_HOME", ".config")?.join("direnv"));
    let users = env.path(DIRENV_VARIABLE).or_else(usual).unwrap_or_default();
    let text = (SETTINGS.iter()).find_map(|name| std::fs::read_to_string(users.join(name)).ok());
    let mut settings: toml::Table = text.unwrap_or_default().parse().unwrap_or_default();
    let whitelist = (settings.entry("whitelist")).or_insert(toml::Table::new().into());
    if let Some(whitelist) = whitelist.as_table_mut() {
        let old = whitelist.get("exact").and_then(toml::Value::as_array);
        let mut exact = old.cloned().unwrap_or_default();
        exact.extend(files.iter().map(|it| it.to_string_lossy().as_ref().into()));
        whitelist.insert("exact".into(), exact.into());
    }
    write_if_changed(&folder.join(SETTINGS[0]), &settings.to_string())?;
    // The user's `direnvrc` and `lib` define what an .envrc may call.
    for path in paths_in(&users).unwrap_or_default() {
        let link = folder.join(path.file_name().unwrap_or_default());
        if link.symlink_metadata().is_err() {
            fs_err::os::unix::fs::symlink(path, link)?;
        }
    }
    Ok(())
}
