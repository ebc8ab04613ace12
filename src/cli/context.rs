//! What every command starts from: its folder, its environment and its user.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::error::Problem;
use crate::plan::MissionName;
use crate::process::Env;
use crate::state::Project;

#[derive(Clone)]
pub struct Context {
    pub dir: PathBuf,
    pub env: Env,
    pub exe: PathBuf,
    pub mission: MissionName,
}

impl Context {
    pub fn new(folder: Option<&Path>, mission: MissionName) -> Result<Self> {
        let dir = fs_err::canonicalize(folder.unwrap_or(Path::new(".")));
        Ok(Self {
            mission,
            dir: dir.map_err(|error| Problem::invalid(error.to_string()))?,
            env: std::env::vars_os().collect::<Vec<_>>().into(),
            // Through any link, since `swarm-hook` lies beside the real file.
            exe: std::env::current_exe()
                .and_then(fs_err::canonicalize)
                .context("cannot find swarm's own program")?,
        })
    }

    pub fn project(&self) -> Result<Project> {
        let project = Project::find(&self.dir, self.env.clone(), self.exe.clone(), &self.mission)?;
        crate::view::advise_on(project.files.name().clone());
        Ok(project)
    }
}

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks a yes-or-no question, unless the user said `yes` up front. Nothing waits for a person who
/// is not there: without a terminal, the error names `command` with `--yes`.
pub fn confirm(question: &str, yes: bool, command: &str) -> Result<bool> {
    if yes {
        return Ok(true);
    }
    Ok(is_yes(&ask(question, "y/N", command)?))
}

/// Returns what the user types, of the `choices` or not.
pub fn ask(question: &str, choices: &str, command: &str) -> Result<String> {
    require_terminal(question, command)?;
    write!(anstream::stderr(), "{question} [{choices}] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

pub fn is_yes(answer: &str) -> bool {
    matches!(answer.to_lowercase().as_str(), "y" | "yes")
}

/// For a command that would do costly work before it gets to [`confirm`].
pub fn require_terminal(question: &str, command: &str) -> Result<()> {
    if has_terminal() {
        return Ok(());
    }
    let problem = Problem::invalid(format!("there is no terminal to ask at: {question}"));
    Err(problem.hint(format!("{command} --yes")).into())
}
