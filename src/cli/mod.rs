//! The command line: a file for each subcommand. With `view`, the only code that prints, prompts
//! or reads the environment.

mod attach;
mod background;
mod claim;
mod clean;
mod commit;
mod completions;
mod context;
mod delegating;
mod demo;
mod diff;
mod doctor;
mod drop;
mod help;
mod init;
mod install;
mod launch;
mod logs;
mod man;
mod merge;
mod missions;
mod plan;
mod pull_requests;
mod report;
mod run;
mod schema;
mod send;
mod session_start;
mod signals;
mod site;
mod slash;
mod spec;
mod status;
mod stop;
mod test;
mod r#try;
mod undo;
mod wait;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Kind, Problem};
use crate::plan::{MissionName, Slug};
use crate::process::block_on;
use crate::view;
use context::Context;

/// Runs many coding agents in parallel, each on its own branch, worktree and tmux pane, and merges
/// only tested work.
#[derive(Parser)]
#[command(
    name = "swarm",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  swarm                            see where things stand, and what to do next
  swarm demo                       see it work, with no account
  swarm init \"Add user accounts\"   plan a mission
  swarm launch --merge             start it, and land the work at the end

For more on one command: swarm COMMAND --help
Exit codes: 0 fine, 1 the work failed or was refused, 2 bad usage, plan or config."
)]
struct Cli {
    /// Run as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The mission of .swarm/plans/NAME.yaml, in place of that of .swarm/plan.yaml
    #[arg(
        id = "mission_name",
        long = "mission",
        global = true,
        value_name = "NAME"
    )]
    name: Option<Slug>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Plan(plan::Args),
    Spec(spec::Args),
    Launch(launch::Args),
    Status(status::Args),
    Missions(missions::Args),
    Wait(wait::Args),
    Merge(merge::Args),
    Stop(stop::Args),
    Drop(drop::Args),
    Clean(clean::Args),
    Undo(undo::Args),
    Run(run::Args),
    Test(test::Args),
    Try(r#try::Args),
    Commit(commit::Args),
    Watch(watch::Args),
    Logs(logs::Args),
    Diff(diff::Args),
    Send(send::Args),
    Attach(attach::Args),
    Report(report::Args),
    Completions(completions::Args),
    Man(man::Args),
    Schema(schema::Args),
    Claim(claim::Args),
    #[command(flatten)]
    Delegating(delegating::Command),
    Demo(demo::Args),
    Doctor(doctor::Args),
    Install(install::Args),
    #[command(name = "__session-start", hide = true)]
    SessionStart(session_start::Args),
    #[command(name = slash::NAME, hide = true)]
    Slash(slash::Args),
}

pub fn main() -> ExitCode {
    let ran = match background::Command::if_called() {
        Some(command) => command.run(),
        None => {
            completions::answer_the_shell();
            let matches = help::with_groups(Cli::command()).try_get_matches();
            let parsed = matches.and_then(|mut it| Cli::from_arg_matches_mut(&mut it));
            parsed.map_or_else(|error| Ok(refuse_usage(&error)), run)
        }
    };
    ran.unwrap_or_else(|error| {
        view::complain(&error);
        let kind = Problem::within(&error).map_or(Kind::Refused, |problem| problem.kind);
        ExitCode::from(kind as u8)
    })
}

/// clap reports `--help` and `--version` as errors too.
fn refuse_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    let lenient = Cli::command().ignore_errors(true).try_get_matches();
    match lenient.as_ref().map(clap::ArgMatches::subcommand_name) {
        _ if !error.use_stderr() => ExitCode::SUCCESS,
        // For `delegate`, exit code 2 means that the job failed.
        Ok(Some("delegate")) => ExitCode::from(1),
        _ => ExitCode::from(Kind::Invalid as u8),
    }
}

fn run(
    Cli {
        folder,
        name,
        command,
    }: Cli,
) -> Result<ExitCode> {
    let context = &Context::new(folder.as_deref(), MissionName(name))?;
    let Some(command) = command else {
        return done(status::orient(context));
    };
    // The process of a background job has nobody to tell about other jobs.
    let is_job = matches!(
        command,
        Command::Delegating(delegating::Command::Job { .. })
    );
    let has_wound_up = !is_job && context.recover_jobs(matches!(command, Command::Clean(_)));
    match command {
        Command::Init(args) => block_on(init::run(context, &args)),
        Command::Plan(args) => block_on(plan::run(context, &args)),
        Command::Spec(args) => done(spec::run(context, &args)),
        Command::Launch(args) => done(block_on(launch::run(context, &args))),
        Command::Status(args) => done(status::run(context, &args)),
        Command::Missions(args) => done(missions::run(context, &args)),
        Command::Wait(args) => wait::run(context, &args),
        Command::Merge(args) => block_on(merge::run(context, &args)),
        Command::Stop(args) => done(block_on(stop::run(context, &args))),
        Command::Drop(args) => block_on(drop::run(context, &args)),
        Command::Clean(args) => block_on(clean::run(context, &args)),
        Command::Undo(args) => done(undo::run(context, &args, has_wound_up)),
        Command::Run(args) => block_on(run::run(context, &args)),
        Command::Test(args) => block_on(test::run(context, &args)),
        Command::Try(args) => done(block_on(r#try::run(context, &args))),
        Command::Commit(args) => commit::run(context, &args),
        Command::Watch(args) => done(watch::run(context, &args)),
        Command::Logs(args) => done(logs::run(context, &args)),
        Command::Diff(args) => done(diff::run(context, &args)),
        Command::Send(args) => done(send::run(context, &args)),
        Command::Attach(args) => done(attach::run(context, &args)),
        Command::Report(args) => done(report::run(context, &args)),
        Command::Man(args) => done(man::run(context, &args)),
        Command::Schema(args) => done(schema::run(context, &args)),
        Command::Claim(args) => done(claim::run(context, &args)),
        Command::Demo(args) => block_on(demo::run(context, &args)),
        Command::Install(args) => install::run(context, &args),
        Command::Completions(args) => done(completions::run(&args)),
        Command::Delegating(command) => delegating::run(context, command),
        Command::Doctor(_) => Ok(doctor::run(context)),
        Command::SessionStart(args) => Ok(session_start::run(context, &args)),
        Command::Slash(args) => done(slash::run(context, args)),
    }
}

/// For a command that fails only with an error.
fn done(result: Result<()>) -> Result<ExitCode> {
    result.map(|()| ExitCode::SUCCESS)
}

/// 0 if the work `succeeded`, and else 1.
fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
