//! Makes a repository for a project that is only a document so far.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::{Git, Repo};
use crate::process::Env;

/// The documents in `dir`, if it has no git history and holds nothing else but hidden files.
pub fn documents_of_new_project(dir: &Path, env: &Env) -> Result<Option<Vec<PathBuf>>> {
    let mut documents = Vec::new();
    for entry in fs_err::read_dir(dir)? {
        let (entry, endings) = (entry?, ["md", "txt"].map(|ending| Some(ending.as_ref())));
        if endings.contains(&entry.path().extension()) {
            documents.push(entry.path());
        } else if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            return Ok(None);
        }
    }
    let head = Repo::discover(dir, env).and_then(|repo| repo.resolve("HEAD"));
    Ok(head.ok().flatten().is_none().then_some(documents))
}

/// Makes a repository in `dir` whose first commit holds the `documents`.
pub fn make_repository(dir: &Path, env: &Env, documents: &[PathBuf]) -> Result<()> {
    let git = Git::new(dir, env);
    git.require_identity()?;
    git.call("init -q").run()?;
    git.call("add --").args(documents).run()?;
    let commit = git.call("commit -q --allow-empty -m");
    commit.arg("Start the project").run()
}
