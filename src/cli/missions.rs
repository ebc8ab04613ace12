use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::text;
use crate::view::style::{BOLD, DIM, PLAIN};
use crate::view::{say, say_json, table, terminal_width};
use crate::workflow::missions::{Listed, Stage, list};

/// List this repository's missions, past ones too
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm missions
  swarm report --mission 20270105-220000-ab12   the report of a past one")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let missions = list(&context.project()?)?;
    if args.json {
        say_json(json!({ "version": 1, "missions": missions }));
    } else if missions.is_empty() {
        say("There is no mission here. Start with: swarm init \"your mission\"");
    } else {
        let titles = ["--mission", "STATE", "TASKS", "BASE", "STARTED", "MISSION"];
        let mut rows = vec![titles.map(|title| (DIM, title.to_owned()))];
        rows.extend(missions.iter().map(|it| {
            let [name, state, tasks, base, started, title] = cells(it);
            [
                (BOLD, name),
                (PLAIN, state),
                (PLAIN, tasks),
                (PLAIN, base),
                (PLAIN, started),
                (PLAIN, title),
            ]
        }));
        say(table::aligned(&rows, terminal_width().unwrap_or(160)));
    }
    Ok(())
}

fn cells(mission: &Listed) -> [String; 6] {
    let selector = match mission.state {
        Stage::Past => mission.id.as_deref(),
        _ => mission.name.as_str(),
    };
    let counts = (mission.tasks.iter()).map(|(state, count)| format!("{count} {state}"));
    [
        selector.unwrap_or("(none)").into(),
        format!("{:?}", mission.state).to_lowercase(),
        text::list(counts, usize::MAX),
        mission.base.clone().unwrap_or_default(),
        mission.started.map(text::clock).unwrap_or_default(),
        mission.title.clone(),
    ]
}
