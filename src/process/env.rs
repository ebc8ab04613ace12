//! An environment as a value. Every program that swarm starts gets exactly one of these.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

/// Not `Debug`: it holds secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Pairs", into = "Pairs")]
pub struct Env(BTreeMap<OsString, OsString>);

/// The stored form, since a name need not be UTF-8 and so cannot be a JSON key.
type Pairs = Vec<(OsString, OsString)>;

impl From<Pairs> for Env {
    fn from(pairs: Pairs) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl From<Env> for Pairs {
    fn from(env: Env) -> Self {
        env.0.into_iter().collect()
    }
}

impl Env {
    /// The value, unless it is unset, empty or not UTF-8.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(OsStr::new(name))?
            .to_str()
            .filter(|v| !v.is_empty())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    /// The folder that `variable` names, or else `usual` below the home folder.
    pub fn folder(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        self.path(variable)
            .or_else(|| Some(self.path("HOME")?.join(usual)))
    }

    /// The variables that are UTF-8.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.iter();
        pairs.filter_map(|(name, value)| name.to_str().zip(value.to_str()))
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn remove_where(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.0
            .retain(|name, _| !name.to_str().is_some_and(&unwanted));
    }

    /// Takes from `other` the variables that describe the terminal.
    pub fn take_terminal_of(&mut self, other: &Self) {
        let is_of_terminal = |name: &str| {
            name.starts_with("TERM")
                || ["COLORTERM", "NO_COLOR", "TMUX", "TMUX_PANE"].contains(&name)
        };
        self.remove_where(is_of_terminal);
        for (name, value) in other.iter().filter(|(name, _)| is_of_terminal(name)) {
            self.set(name, value);
        }
    }

    /// Puts `folder` first in a list of folders, such as `PATH`.
    pub fn prepend(&mut self, name: &str, folder: &Path) {
        let mut path = folder.as_os_str().to_owned();
        if let Some(rest) = self.0.get(OsStr::new(name)).filter(|it| !it.is_empty()) {
            path.push(":");
            path.push(rest);
        }
        self.set(name, path);
    }

    /// Where `program` is, as a shell in `dir` would find it.
    pub fn which(&self, program: &str, dir: &Path) -> Option<PathBuf> {
        which::which_in(program, self.0.get(OsStr::new("PATH")), dir).ok()
    }

    /// Each program of this name on the PATH, in order.
    pub fn which_all(&self, program: &str, dir: &Path) -> impl Iterator<Item = PathBuf> {
        let found = which::which_in_all(program, self.0.get(OsStr::new("PATH")), dir);
        found.into_iter().flatten()
    }

    /// A command that runs in `dir` with this environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>, dir: &Path) -> Command {
        let mut command = Command::new(program);
        // Some programs trust PWD over their real working folder.
        command.env_clear().envs(&self.0).env("PWD", dir);
        command.current_dir(dir);
        command
    }
}
