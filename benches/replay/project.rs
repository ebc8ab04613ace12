//! The repository to replay, its commands and its cache.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Options;
use crate::shell::{self, git};

/// Raise this when the oracle or the lazy versions change, so that they are made again.
const CACHE_FORMAT: u32 = 1;

pub struct Project {
    pub swarm: PathBuf,
    /// What goes into `.swarm/config.yaml`.
    pub config: Value,
    pub check: String,
    pub setup: Option<String>,
    /// A bare repository with the history and the lazy versions, and a record of each commit.
    pub cache: PathBuf,
    newest: String,
}

impl Project {
    pub fn open(repository: &Path, options: &Options) -> Result<Self> {
        let find = |path: &Path| {
            let found = path.canonicalize();
            found.with_context(|| format!("cannot find {}", path.display()))
        };
        let (repository, swarm) = (find(repository)?, find(&options.swarm)?);
        let source = repository.to_string_lossy();
        let resolve = |name: &str| {
            let commit = format!("{name}^{{commit}}");
            git(&repository, &["rev-parse", "--verify", &commit])
        };
        let from = resolve(&options.from)?;
        let newest = resolve(options.only.as_ref().unwrap_or(&from))?;

        let mut config = match &options.check {
            Some(check) => json!({ "check": check }),
            None => proposed_config(&swarm, &source, &from)?,
        };
        if let Some(setup) = &options.setup {
            config["setup"] = json!(setup);
        }
        let text = |key: &str| config[key].as_str().map(String::from);
        let check = text("check").context("`swarm init` finds no check: give --check")?;
        let setup = text("setup");

        let mut key = DefaultHasher::new();
        (CACHE_FORMAT, &repository, &check, &setup).hash(&mut key);
        let name = format!("replay/{:016x}", key.finish());
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(cache.join("prepared"))?;
        git(&cache, &["init", "--bare"])?;
        fetch(&cache, &source, &newest)?;
        Ok(Self {
            swarm,
            config,
            check,
            setup,
            cache,
            newest,
        })
    }

    /// The commits to consider, newest first.
    pub fn history(&self, options: &Options) -> Result<Vec<String>> {
        if options.only.is_some() {
            return Ok(vec![self.newest.clone()]);
        }
        let list = git(&self.cache, &["rev-list", "--first-parent", &self.newest])?;
        Ok(list.lines().map(String::from).collect())
    }
}

/// Brings a commit and its history into a repository, under a ref that keeps it there.
pub fn fetch(into: &Path, source: &str, commit: &str) -> Result<()> {
    let refspec = format!("{commit}:refs/replay/{commit}");
    let fetch = ["fetch", "--no-tags", "--update-shallow", source, &refspec];
    git(into, &fetch).map(drop)
}

/// Makes `scratch/repo`, which holds `commit` and has `main` checked out at `base`.
pub fn scratch_clone(scratch: &Path, source: &str, commit: &str, base: &str) -> Result<PathBuf> {
    git(scratch, &["init", "--initial-branch=main", "repo"])?;
    let repo = scratch.join("repo");
    fetch(&repo, source, commit)?;
    git(&repo, &["reset", "--hard", base])?;
    Ok(repo)
}

/// swarm in a scratch clone, with a tmux server and personal settings of its own.
pub fn swarm_in(scratch: &Path, swarm: &Path) -> Command {
    let mut command = shell::command(swarm, &scratch.join("repo"));
    command.env("TMUX_TMPDIR", scratch);
    command.env("XDG_CONFIG_HOME", scratch.join("config"));
    command
}

fn proposed_config(swarm: &Path, source: &str, commit: &str) -> Result<Value> {
    let scratch = tempfile::tempdir()?;
    let repo = scratch_clone(scratch.path(), source, commit, commit)?;
    shell::stdout(swarm_in(scratch.path(), swarm).args(["init", "--no-plan", "x"]))?;
    let text = fs::read_to_string(repo.join(".swarm/config.yaml"))?;
    Ok(serde_saphyr::from_str(&text)?)
}
