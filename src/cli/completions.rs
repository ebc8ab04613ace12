//! The shell asks `swarm` itself at each Tab, so completions know the slugs and never go stale.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::{Arg, CommandFactory};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};

use super::{Cli, Context};
use crate::spec::Inputs;
use crate::text;
use crate::view::say;

/// Set by the shell's script when it asks.
const VARIABLE: &str = "SWARM_COMPLETE";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  echo 'source <(swarm completions bash)' >> ~/.bashrc
  echo 'source <(swarm completions zsh)' >> ~/.zshrc
  echo 'swarm completions fish | source' > ~/.config/fish/completions/swarm.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> Result<()> {
    let (shells, name) = (Shells::builtins(), args.shell.to_string());
    let shell = shells.completer(&name);
    let shell = shell.with_context(|| format!("there are no completions for {name}"))?;
    let mut script = Vec::new();
    shell.write_registration(VARIABLE, "swarm", "swarm", "swarm", &mut script)?;
    say(String::from_utf8_lossy(&script).trim_end());
    Ok(())
}

/// If a shell is asking, answers it and exits.
pub fn answer_the_shell() {
    let command = || Cli::command().mut_subcommands(|command| command.mut_args(with_slugs));
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

/// Completes any argument that the help shows as SLUG.
fn with_slugs(argument: Arg) -> Arg {
    let names = argument.get_value_names().unwrap_or_default();
    match names.iter().any(|name| name == "SLUG") {
        true => argument.add(ArgValueCandidates::new(|| slugs().unwrap_or_default())),
        false => argument,
    }
}

/// The slugs of the launched mission and of the plan file, each with its goal.
fn slugs() -> Result<Vec<CompletionCandidate>> {
    let folder = std::env::args_os().skip_while(|word| word != "-C").nth(1);
    let name = std::env::args()
        .skip_while(|word| word != "--mission")
        .nth(1);
    let mission = crate::plan::MissionName(name.and_then(|it| it.parse().ok()));
    let project = Context::new(folder.map(PathBuf::from).as_deref(), mission)?.project()?;
    let mission = project.mission_if_any()?;
    let mut tasks = mission
        .map(|mission| mission.plan.tasks.clone())
        .unwrap_or_default();
    for task in Inputs::load(&project)
        .into_iter()
        .flat_map(|inputs| inputs.plan.tasks)
    {
        if tasks.iter().all(|known| known.slug != task.slug) {
            tasks.push(task);
        }
    }
    let candidates = tasks.iter().map(|task| {
        let goal = text::one_line(&task.goal, 60);
        CompletionCandidate::new(task.slug.as_str()).help(Some(goal.into()))
    });
    Ok(candidates.collect())
}
