//! The hidden commands that swarm runs on a site.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;

use super::attach;
use crate::git::Oid;
use crate::process::{Env, block_on};
use crate::remote::visit::{self, Visit};
use crate::remote::{self, pipe, remains};
use crate::site::{self, BUILD, CONNECT, SERVE, SiteFolder, VISIT};
use crate::view::say;
use crate::worktree::Worktree;

#[derive(Subcommand)]
pub enum Command {
    #[command(name = BUILD)]
    Build,
    #[command(name = CONNECT)]
    Connect { site: String },
    #[command(name = SERVE)]
    Serve { folder: PathBuf },
    #[command(name = VISIT)]
    Visit {
        folder: PathBuf,
        #[command(subcommand)]
        purpose: Purpose,
    },
}

#[derive(Subcommand)]
pub enum Purpose {
    Show {
        #[arg(value_parser = Oid::parse)]
        known: Vec<Oid>,
    },
    Remains {
        #[arg(value_parser = Oid::parse)]
        known: Vec<Oid>,
    },
    Agent,
    Shell,
    Remove,
}

impl Command {
    pub fn run(self, env: Env) -> Result<()> {
        let exe = std::env::current_exe()?;
        let (folder, purpose) = match self {
            Self::Build => {
                // Without its hook, a program on the site is of no use.
                crate::coordinator::preflight::check_hook(&exe)?;
                say(site::build());
                return Ok(());
            }
            Self::Connect { site } => {
                let folder = SiteFolder::from_argument(&site, &std::env::current_dir()?)?;
                return pipe::connect(&folder, &env, &exe, own_pipes()?);
            }
            Self::Serve { folder } => {
                let folder = SiteFolder::open(&folder)?.context("the site is gone")?;
                return block_on(remote::serve(folder, env, &exe));
            }
            Self::Visit { folder, purpose } => (SiteFolder::open(&folder)?, purpose),
        };
        match purpose {
            Purpose::Remove => folder.map_or(Ok(()), |it| block_on(visit::remove(&it, &exe))),
            Purpose::Show { known } => {
                let visit = Visit::open(folder, &exe)?;
                block_on(visit.show(tokio::io::stdout(), known))?;
                stay_until_read()
            }
            Purpose::Remains { known } => {
                let [_, output, errors] = own_pipes()?;
                pipe::start_heartbeat(errors, None)?;
                block_on(remains::send(folder, (&env, &exe), known, output))?;
                stay_until_read()
            }
            Purpose::Agent | Purpose::Shell => {
                let mut visit = Visit::open(folder, &exe)?;
                visit.host.repository.env.take_terminal_of(&env);
                let worktree = Worktree::new(&visit.host, &visit.resources)?;
                let worker = (&visit.start.assignment.task, &visit.start.record);
                let worker = matches!(purpose, Purpose::Agent).then_some(worker);
                Err(attach::interface(&worktree, worker)?.exec().into())
            }
        }
    }
}

fn own_pipes() -> Result<[File; 3]> {
    Ok([
        File::from(std::io::stdin().as_fd().try_clone_to_owned()?),
        File::from(std::io::stdout().as_fd().try_clone_to_owned()?),
        File::from(std::io::stderr().as_fd().try_clone_to_owned()?),
    ])
}

/// `kubectl exec` may lose the output of a process that exits before it is read.
fn stay_until_read() -> Result<()> {
    Ok(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)?)
}
