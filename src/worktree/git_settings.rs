//! Settings for the git that agents and checks run: no pushes, no upkeep, no byproducts in commits.
//!
//! They arrive through the environment and apply to this repository alone, so the user's own
//! settings stay as they are and a test's temporary repository works as usual.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::environment::OWN_CARGO_FOLDER;
use super::{Folders, Repository, hooks, stash};
use crate::git::{add_setting, config_value, escape_glob};
use crate::model::Revision;
use crate::process::Env;
use crate::store::{optional, write_atomically};

/// git looks for a helper of this name, and its complaint tells the agent why.
const NO_PUSH: &str = "swarm-workers-cannot-push::";

/// What tools leave behind in any project, whether it ignores them or not.
const USUAL_BYPRODUCTS: &str =
    "__pycache__/\n.pytest_cache/\n*.egg-info/\nnode_modules/\n.DS_Store\n";

pub fn ignore_file(files: &Folders) -> PathBuf {
    files.git_settings_dir().join("ignore")
}

fn settings_file(files: &Folders) -> PathBuf {
    files.git_settings_dir().join("config")
}

/// Has every git that runs with `env` in this repository read the settings, and use a stash
/// of its own.
pub fn apply(env: &mut Env, repository: &Repository) {
    let settings = settings_file(&repository.folders);
    include(env, &repository.common_dir, &settings);
    env.prepend("PATH", &stash::folder(&repository.folders));
}

/// Has every git that runs with `env` read the file `settings`, in this repository alone.
pub fn include(env: &mut Env, common_dir: &Path, settings: &Path) {
    let common_dir = escape_glob(&common_dir.to_string_lossy());
    for git_dirs in [format!("{common_dir}/"), common_dir] {
        add_setting(env, &format!("includeIf.gitdir:{git_dirs}.path"), settings);
    }
}

/// `byproducts` are ignore rules, which apply besides what the user ignores everywhere.
pub(super) fn write(
    repository: &Repository,
    revision: &Revision,
    byproducts: &[String],
) -> Result<()> {
    let settings = repository
        .git
        .settings(r"^(remote\..*\.(push)?url|core\.excludesfile|filter\.lfs\..*)$")?;
    let values = |end: &'static str| {
        settings
            .iter()
            .filter(move |(key, _)| key.ends_with(end))
            .map(|(_, value)| value)
    };

    // The last rule that matches wins, and some rules for byproducts make exceptions.
    let users = users_ignores(values(".excludesfile").next_back(), &repository.env)?;
    let byproducts = byproducts.join("\n");
    let rules = format!("{byproducts}\n{users}\n{USUAL_BYPRODUCTS}/{OWN_CARGO_FOLDER}/\n");
    let ignore = ignore_file(&repository.folders);
    write_atomically(&ignore, rules.as_bytes())?;

    // `git gc` and rerere would write outside the fence, and complain at every commit.
    let mut config =
        String::from("[gc]\nauto = 0\n[maintenance]\nauto = false\n[rerere]\nenabled = false\n");
    writeln!(config, "[url \"{NO_PUSH}\"]\npushInsteadOf = \"\"")?;
    // git applies only the plain rule to a `pushurl`.
    for url in values(".pushurl") {
        writeln!(config, "insteadOf = {}", config_value(url))?;
    }
    // A longer `pushInsteadOf` of the user's wins over ours, but none applies to a `pushurl`.
    let remotes = settings
        .iter()
        .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
    for remote in remotes {
        writeln!(
            config,
            "[remote {}]\npushurl = {NO_PUSH}",
            config_value(remote)
        )?;
    }
    writeln!(config, "[core]\nexcludesFile = {}", config_value(ignore))?;
    stash::write(repository)?;
    if revision.config.fence {
        hooks::write(repository, revision)?;
        if hooks::guard_all_refs(repository) {
            let hooks = config_value(hooks::settings_file(&repository.folders));
            writeln!(config, "[include]\npath = {hooks}")?;
        }
    }
    if settings
        .iter()
        .any(|(key, _)| key.starts_with("filter.lfs."))
        && revision.layout.checkout.join(".gitattributes").exists()
    {
        // The fence can only open a folder that is there.
        fs_err::create_dir_all(repository.common_dir.join("lfs"))?;
    }
    write_atomically(&settings_file(&repository.folders), config.as_bytes())
}

/// The rules that the user has for all of their repositories.
pub fn ignored_everywhere(repository: &Repository) -> Result<String> {
    let setting = repository.git.settings(r"^core\.excludesfile$")?.pop();
    users_ignores(setting.as_ref().map(|(_, file)| file), &repository.env)
}

fn users_ignores(setting: Option<&String>, env: &Env) -> Result<String> {
    let home = env.path("HOME").unwrap_or_default();
    let file = match setting {
        Some(path) => home.join(path.strip_prefix("~/").unwrap_or(path)),
        None => (env.folder("XDG_CONFIG_HOME", ".config").unwrap_or_default()).join("git/ignore"),
    };
    let bytes = optional(fs_err::read(file))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
