//! The one way in which swarm runs the git program.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::Oid;
use crate::error::Problem;
use crate::process::{self, Env};
use crate::store::open_folders;
use crate::text;

/// Long enough to check out the largest repositories, with their downloads.
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// What `git rev-parse --local-env-vars` lists, less the variables that carry settings.
const REPOSITORY_VARIABLES: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Leaves it to the working folder which repository git works on.
pub fn forget_repository(env: &mut Env) {
    env.remove_where(|name| REPOSITORY_VARIABLES.contains(&name));
}

/// The git program, at the top of one checkout.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    env: Env,
    limit: Duration,
    settings: Vec<String>,
    /// The worktree that swarm made, where it may change permissions.
    own: Option<PathBuf>,
}

impl Git {
    pub fn new(dir: &Path, env: &Env) -> Self {
        let mut env = env.clone();
        forget_repository(&mut env);
        // `git status` must never take the index lock from someone who is working.
        env.set("GIT_OPTIONAL_LOCKS", "0");
        env.set("GIT_TERMINAL_PROMPT", "0");
        env.set("GIT_EDITOR", "true");
        Self {
            dir: dir.into(),
            env,
            limit: TIME_LIMIT,
            settings: Vec::new(),
            own: None,
        }
    }

    /// For a worktree that swarm made, as opposed to a checkout of the user's.
    pub fn in_own_worktree(dir: &Path, env: &Env) -> Self {
        let own = Some(dir.into());
        Self {
            own,
            ..Self::new(dir, env)
        }
    }

    pub(super) fn is_own(&self) -> bool {
        (self.own.as_ref()).is_some_and(|own| self.dir.starts_with(own))
    }

    /// Runs a command, and again if a closed folder in swarm's own worktree was in its way.
    /// git may only warn of such a folder, and succeed without it.
    pub(super) fn with_access<'a>(&self, call: impl Fn() -> Call<'a>) -> Result<Vec<u8>> {
        let first = call();
        let (name, output) = (first.name, first.output()?);
        if !output.stderr.is_empty() && self.is_own() && open_folders(&self.dir) {
            return call().bytes();
        }
        stdout_or_failure(name, output)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The same git in another checkout.
    pub fn at(&self, dir: &Path) -> Self {
        let dir = dir.into();
        Self {
            dir,
            ..self.clone()
        }
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }

    pub fn with_limit(&self, limit: Duration) -> Self {
        Self {
            limit,
            ..self.clone()
        }
    }

    /// With `-c key=value` on every command.
    pub fn with_setting(&self, key: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.settings.extend(["-c".into(), format!("{key}={value}")]);
        git
    }

    pub fn with_variable(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.env.set(name, value.as_ref());
        git
    }

    /// Starts a command line. `words` is split at spaces, so it never holds outside text.
    pub fn call(&self, words: &'static str) -> Call<'_> {
        let mut command = self.env.command("git", &self.dir);
        // A checkout that lost its `.git` must not be mistaken for a repository around it.
        command.env(
            "GIT_CEILING_DIRECTORIES",
            self.dir.parent().unwrap_or(&self.dir),
        );
        command.args(&self.settings).args(words.split(' '));
        Call {
            git: self,
            name: words.split(' ').next().unwrap_or_default(),
            command,
            input: Vec::new(),
        }
    }

    /// Major and minor.
    pub fn version(&self) -> Result<(u32, u32)> {
        static VERSION: OnceLock<(u32, u32)> = OnceLock::new();
        if let Some(&version) = VERSION.get() {
            return Ok(version);
        }
        let line = self.call("version").text()?;
        let mut numbers = line.split([' ', '.']).filter_map(|word| word.parse().ok());
        let version = numbers.next().zip(numbers.next());
        let version = version.with_context(|| format!("cannot read {line:?}"))?;
        Ok(*VERSION.get_or_init(|| version))
    }

    /// Where git keeps `name` for this checkout, such as `index` or `hooks`.
    pub fn git_path(&self, name: &str) -> Result<PathBuf> {
        let call = self.call("rev-parse --path-format=absolute --git-path");
        Ok(call.arg(name).text()?.into())
    }

    /// The settings whose keys match `pattern`, in the order in which git reads them.
    pub fn settings(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        let output = self.call("config -z --get-regexp").arg(pattern).output()?;
        let output = String::from_utf8_lossy(&output.stdout);
        let entries = output.split_terminator('\0');
        let entries = entries.map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Ok(entries
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }
}

/// One git command.
#[must_use]
pub struct Call<'a> {
    git: &'a Git,
    name: &'static str,
    command: Command,
    input: Vec<u8>,
}

impl Call<'_> {
    /// Sets the name by which errors refer to the command.
    pub(super) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Runs the command. An exit status other than 0 is no error here.
    pub fn output(self) -> Result<Output> {
        let Self { git, name, .. } = self;
        process::run(self.command, &self.input, git.limit).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => {
                let limit = text::duration(git.limit);
                Problem::refused(format!("`git {name}` timed out after {limit}"))
                    .hint(
                        "a git hook or commit signing may be waiting for input; \
                        make it work unattended",
                    )
                    .into()
            }
            ErrorKind::NotFound if git.dir.exists() => Problem::refused("git is not installed")
                .hint("install git 2.39 or newer")
                .into(),
            _ => anyhow!(error).context(format!("cannot run git in {}", git.dir.display())),
        })
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        stdout_or_failure(self.name, self.output()?)
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn succeeds(self) -> Result<bool> {
        Ok(self.output()?.status.success())
    }

    /// The command's output without the last newline.
    pub fn text(self) -> Result<String> {
        let bytes = self.bytes()?;
        let text = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    pub fn oid(self) -> Result<Oid> {
        Oid::parse(&self.text()?)
    }

    /// The output of a command that prints one id on each line.
    pub fn oids(self) -> Result<Vec<Oid>> {
        self.text()?.lines().map(Oid::parse).collect()
    }

    /// The output of a command that was given `-z`.
    pub fn fields(self) -> Result<Vec<String>> {
        Ok(self
            .text()?
            .split_terminator('\0')
            .map(Into::into)
            .collect())
    }

    /// Like [`Self::fields`], for names that must match the disk byte for byte.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(split_paths(&self.bytes()?))
    }
}

pub(super) fn split_paths(bytes: &[u8]) -> Vec<PathBuf> {
    let names = bytes
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

fn stdout_or_failure(name: &str, output: Output) -> Result<Vec<u8>> {
    anyhow::ensure!(output.status.success(), failure(name, &output));
    Ok(output.stdout)
}

pub fn failure(name: &str, output: &Output) -> anyhow::Error {
    let said = match output.stderr.is_empty() {
        true => String::from_utf8_lossy(&output.stdout),
        false => String::from_utf8_lossy(&output.stderr),
    };
    let said = text::plain(&text::head(said.trim(), 4000));
    anyhow!("`git {name}` failed: {said}")
}
