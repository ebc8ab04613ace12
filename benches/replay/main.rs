//! Replays a repository's history as agents' work, honest and lazy, and counts what swarm lands.
//!
//! ```text
//! cargo bench --bench replay -- PATH/TO/REPO --commits 20 --check 'cargo test'
//! ```

mod bend;
mod failures;
mod files;
mod inline;
mod mission;
mod mutate;
mod oracle;
mod outline;
mod prepare;
mod project;
mod shell;
mod summary;
mod versions;
mod workshop;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};

use project::Project;
use summary::Summary;
use workshop::Workshop;

/// Replays a repository's history as agents' work, honest and lazy, and counts what swarm lands.
///
/// It follows first parents. It passes over a commit if the check is red on it or on its parent,
/// or if it changes nothing but CI files and lockfiles. It exits 1 if a lazy version lands, a
/// provable commit does not land in one turn, or an honest commit fails.
#[derive(Parser)]
#[command(name = "replay", bin_name = "cargo bench --bench replay --")]
struct Options {
    /// A git repository, which is only read
    repository: Option<PathBuf>,
    /// How many commits to replay
    #[arg(long, value_name = "N", default_value_t = 20)]
    commits: usize,
    /// The newest commit to consider
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    from: String,
    /// Replay this commit alone
    #[arg(long, value_name = "SHA")]
    only: Option<String>,
    /// The project's check [default: what `swarm init` proposes at --from]
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// The project's setup [default: without --check, what `swarm init` proposes]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// The program to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_swarm"))]
    swarm: PathBuf,
    /// Fill the cache of prepared commits, and run no mission
    #[arg(long)]
    prepare: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode> {
    // `cargo bench -- launch` hands its words to every benchmark, and stops at one that fails.
    if let Some(word) = std::env::args().nth(1)
        && word.chars().all(|c| c.is_ascii_lowercase())
        && !Path::new(&word).exists()
    {
        println!("replay has nothing to do: there is no repository named `{word}`");
        return Ok(ExitCode::SUCCESS);
    }
    let options = Options::parse();
    let Some(repository) = &options.repository else {
        Options::command().print_long_help()?;
        return Ok(ExitCode::SUCCESS);
    };
    let project = Project::open(repository, &options)?;
    let workshop = Workshop::new(&project)?;
    let mut summary = Summary::default();
    for id in project.history(&options)? {
        if summary.commits == options.commits {
            break;
        }
        let Some(commit) = prepare::commit(&workshop, &id)? else {
            summary.passed_over += 1;
            continue;
        };
        summary.count(&commit);
        if options.prepare {
            println!("{commit}");
            continue;
        }
        for version in &commit.versions {
            let mission = mission::run(&project, &commit, version)?;
            summary.record(&commit, version, mission);
        }
    }
    ensure!(
        summary.commits > 0,
        "no commit is usable: is the check green in a fresh clone?"
    );
    if options.prepare {
        return Ok(ExitCode::SUCCESS);
    }
    summary.print();
    Ok(ExitCode::from(u8::from(!summary.broken.is_empty())))
}
