use anyhow::Result;

use super::Context;
use crate::error::describe;
use crate::git::Repo;
use crate::runner;
use crate::state::{Project, Snapshot};
use crate::text;
use crate::view::{advise, json, machine, say, say_json, table};
use crate::workflow::missions::{Listed, Stage, list};

/// Show what each worker is doing, and what to run next
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm status
  swarm status --json | jq '.tasks[] | select(.state == \"failed\")'")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let others = project.other_missions();
    match Snapshot::read_if_any(&project)? {
        snapshot if args.json => show_json(&project, snapshot.as_ref()),
        Some(snapshot) => show(&project, &snapshot)?,
        None => advise(first_step(&project)?),
    }
    if !args.json && !others.is_empty() {
        let others = text::count(others.len(), "other mission");
        say(format!("This repository has {others}. See: swarm missions"));
    }
    Ok(())
}

/// What `swarm` alone says.
pub fn orient(context: &Context) -> Result<()> {
    match Repo::discover(&context.dir, &context.env) {
        Ok(_) => run(context, &Args { json: false })?,
        Err(error) => say(format!(
            "{}\nTo see swarm at work, with no account: swarm demo\n\
             To start a mission, in your project's folder: swarm init \"your mission\"",
            describe(&error).lines().next().unwrap_or_default()
        )),
    }
    say("For all commands: swarm --help");
    Ok(())
}

fn first_step(project: &Project) -> Result<String> {
    let is_planned = |it: &Listed| it.name == *project.files.name() && it.state == Stage::Planned;
    Ok(match list(project)?.into_iter().find(is_planned) {
        Some(Listed { title, .. }) => format!(
            "No mission has been launched here yet. \"{title}\" is planned in .swarm/plan.yaml. To start it: swarm launch"
        ),
        None if project.has_other_missions() => "This mission has no new plan. Start with: swarm init \"your mission\". \
            To see the others and the past ones: swarm missions".into(),
        None => "No mission has been launched here. Start with: swarm init \"your mission\", then: swarm launch".into(),
    })
}

pub fn show_json(project: &Project, snapshot: Option<&Snapshot>) {
    let mut status = json::status(snapshot, session(project).as_deref());
    if let Some(fields) = status.as_object_mut() {
        let disk = snapshot.map(|snapshot| machine::disk_bytes(project, snapshot));
        fields.insert("disk_bytes".into(), disk.into());
    }
    say_json(status);
}

pub fn show(project: &Project, snapshot: &Snapshot) -> Result<()> {
    let session = snapshot.is_running().then(|| session(project)).flatten();
    say(table::status(project, snapshot, session.as_deref())?);
    Ok(())
}

fn session(project: &Project) -> Option<String> {
    runner::tmux(project)?.session()
}
