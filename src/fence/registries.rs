//! The package registries: the usual ones, those that the user's tools are set to use, and the
//! logins for them.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use serde::Deserialize;

use super::{Policy, all_places, mentions, places, settings_in, stored_environments};
use crate::process::fence::{Host, is_in_any, real_path, real_paths};
use crate::process::{Env, Fence};
use crate::store::write_if_changed;

const GENERAL_LOGINS: [&str; 4] = [
    ".netrc",
    "$NETRC",
    ".git-credentials",
    ".config/git/credentials",
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    tool: Vec<Tool>,
}

/// registries.toml says what each field means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tool {
    hosts: Vec<Host>,
    variables: Vec<String>,
    own_files: Vec<String>,
    project_files: Vec<String>,
    within: Option<String>,
    is_for_setup: bool,
    logins: Vec<String>,
    login_variables: Vec<String>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("registries.toml")).unwrap_or_default());

pub(super) struct Registries {
    pub hosts: Vec<Host>,
    /// The settings that were read, which may name the variables of a login.
    text: String,
}

impl Registries {
    /// With `installs`, it also takes in what the user's `setup` names.
    pub fn of(policy: &Policy, env: &Env, installs: bool) -> Self {
        let (mut hosts, mut text) = (Vec::new(), String::new());
        for tool in TABLE.tool.iter().filter(|it| installs || !it.is_for_setup) {
            let own = tool.own_files.iter().flat_map(|it| places(it, env));
            let files = own.chain(tool.project_files.iter().map(|it| policy.checkout.join(it)));
            let settings = Vec::from_iter(files.map(|it| settings_in(&it))).join("\n");
            hosts.extend(tool.hosts.iter().cloned());
            hosts.extend(tool.named_in(&settings));
            text += &settings;
        }
        let addresses = env.iter().filter(|(name, _)| is_address(name));
        hosts.extend(addresses.flat_map(|(_, value)| hosts_in(value)));
        if installs {
            let setup = setup_and_its_scripts(policy);
            hosts.extend(hosts_in(&setup));
            text += &setup;
        }
        hosts.sort();
        hosts.dedup();
        Self { hosts, text }
    }

    /// Whether an install may need the variable of this name.
    pub fn needs(&self, name: &str) -> bool {
        let mut patterns = TABLE.tool.iter().flat_map(|it| &it.login_variables);
        patterns.any(|it| matches(it, name)) || mentions(&self.text, name)
    }

    /// Whether a tool puts the variable of this name into its settings.
    pub fn substitute(&self, name: &str) -> bool {
        self.text.contains(&format!("${{{name}}}"))
    }

    /// The files with logins that an install may need. One that serves for forges too counts only
    /// if it names a host that packages come from.
    pub fn logins_in_use(&self, env: &Env) -> Vec<PathBuf> {
        let general = all_places(&GENERAL_LOGINS, env);
        let is_in_use = |file: &PathBuf| {
            let text = settings_in(file);
            let mut words = text.split(|c: char| c.is_whitespace() || "@/:".contains(c));
            words.any(|word| self.hosts.iter().any(|host| host.matches(word)))
        };
        let mut files = logins(env);
        files.retain(|file| !general.contains(file) || is_in_use(file));
        files
    }
}

impl Tool {
    fn named_in(&self, settings: &str) -> Vec<Host> {
        if !settings.contains("://") {
            return Vec::new();
        }
        // Whoever may reach a proxy may reach anything.
        let counts = |line: &&str| {
            let key = line.split("://").next().unwrap_or(line).trim_start();
            !key.starts_with(['#', ';'])
                && !key.to_lowercase().replace("goproxy", "").contains("proxy")
        };
        let settings = Vec::from_iter(settings.lines().filter(counts)).join("\n");
        let Some(within) = &self.within else {
            return hosts_in(&settings);
        };
        let parts = Regex::new(within).map(|it| Vec::from_iter(it.find_iter(&settings)));
        let parts = parts
            .into_iter()
            .flatten()
            .filter_map(|it| settings.get(it.range()));
        parts.flat_map(hosts_in).collect()
    }
}

fn setup_and_its_scripts(
    Policy {
        config, checkout, ..
    }: &Policy,
) -> String {
    let regenerate = config.shared.iter().map(|it| &it.regenerate);
    let commands = [&config.setup, &config.teardown]
        .into_iter()
        .chain(regenerate);
    let commands = Vec::from_iter(commands.flatten().map(String::as_str)).join("\n");
    let words = commands.split(|c: char| c.is_whitespace() || "'\"();&|".contains(c));
    let scripts = words.map(|word| settings_in(&checkout.join(word)));
    let scripts = scripts
        .filter(|it| !it.starts_with('{'))
        .collect::<Vec<_>>();
    format!("{commands}\n{}", scripts.join("\n"))
}

fn hosts_in(text: &str) -> Vec<Host> {
    let is_end = |c: char| c.is_whitespace() || "/'\"<>,|;)\\".contains(c);
    let rests = text.split("://").skip(1);
    rests
        .flat_map(|rest| rest.split(is_end).next()?.parse().ok())
        .collect()
}

/// `pattern` may have one `*`.
fn matches(pattern: &str, name: &str) -> bool {
    let name = name.to_uppercase();
    match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    }
}

/// Whether the variable of this name says where a registry is. A tool that lacked it would ask the
/// public registry for a private package.
pub(super) fn is_address(name: &str) -> bool {
    (TABLE.tool.iter().flat_map(|it| &it.variables)).any(|it| matches(it, name))
}

/// The files that hold logins for packages.
pub(super) fn logins(env: &Env) -> Vec<PathBuf> {
    let entries = TABLE.tool.iter().flat_map(|it| &it.logins);
    let files = entries.flat_map(|it| places(it, env));
    let npm = npm_settings(env)
        .into_iter()
        .filter(|it| settings_in(it).lines().any(is_npm_login));
    files
        .chain(npm)
        .chain(all_places(&GENERAL_LOGINS, env))
        .collect()
}

fn npm_settings(env: &Env) -> Vec<PathBuf> {
    all_places(
        &["$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", ".npmrc"],
        env,
    )
}

fn is_npm_login(line: &str) -> bool {
    let (key, value) = line.split_once('=').unwrap_or_default();
    (key.contains("_auth") || key.contains("_password")) && !value.trim().starts_with("${")
}

/// If the fence hides npm's settings for the login in them, npm gets a copy without it.
pub(super) fn give_npm_its_settings(policy: &Policy, fence: &Fence, env: &mut Env) {
    let file = npm_settings(env).into_iter().next();
    let is_hidden = |file: &PathBuf| {
        fence.hidden.contains(file) && !is_in_any(&real_path(file), &real_paths(&fence.readable))
    };
    let Some(settings) = file.filter(is_hidden).map(|it| settings_in(&it)) else {
        return;
    };
    let kept = Vec::from_iter(settings.lines().filter(|it| !is_npm_login(it))).join("\n");
    let copy = stored_environments(policy.users_env).with_file_name("npmrc");
    if write_if_changed(&copy, &kept).is_ok() {
        env.remove("npm_config_userconfig");
        env.set("NPM_CONFIG_USERCONFIG", copy);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Config;

    #[test]
    fn the_table_is_valid() {
        let table: Table = toml::from_str(include_str!("registries.toml")).unwrap();
        for pattern in table.tool.iter().flat_map(|it| &it.within) {
            Regex::new(pattern).unwrap();
        }
    }

    #[test]
    fn only_the_registries_in_a_tools_settings_are_added() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            (
                ".npmrc",
                "@co:registry=https://npm.yes/\nhttps-proxy=http://proxy.no\n# https://old.no",
            ),
            (
                ".cargo/config.toml",
                "[registries.co]\nindex = \"sparse+https://cargo.yes/i/\"",
            ),
            (
                "pyproject.toml",
                "[project.urls]\nSource = 'https://forge.no'\n[[tool.uv.index]]\nname = 'a'\nurl = 'https://uv.yes'",
            ),
            (
                "pom.xml",
                "<url>https://site.no</url><repository><url>https://maven.yes/a</url></repository>",
            ),
            (
                "Gemfile",
                "source 'https://gems.yes'\ngem 'a', git: 'https://git.setup/a'",
            ),
        ];
        fs_err::create_dir(folder.path().join(".cargo")).unwrap();
        for (name, text) in files {
            fs_err::write(folder.path().join(name), text).unwrap();
        }
        let mut env = Env::default();
        env.set("GOPROXY", "https://me:pw@go.yes,direct");
        let config = Config::default();
        let (declared, private) = Default::default();
        let policy = Policy {
            config: &config,
            checkout: folder.path(),
            users_env: &env,
            declared,
            private,
        };
        let own = |installs| {
            let hosts = Registries::of(&policy, &env, installs).hosts;
            let is_own = |it: &String| {
                [".yes", ".no", ".setup"]
                    .iter()
                    .any(|end| it.ends_with(end))
            };
            Vec::from_iter(hosts.iter().map(Host::to_string).filter(is_own)).join(" ")
        };
        assert_eq!(
            own(false),
            "cargo.yes gems.yes go.yes maven.yes npm.yes uv.yes"
        );
        assert!(own(true).contains("git.setup"));
    }
}
