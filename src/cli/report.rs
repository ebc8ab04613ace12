use std::path::PathBuf;

use anyhow::Result;

use super::Context;
use crate::secrets::Secrets;
use crate::state::{Files, Project};
use crate::text::quote_path;
use crate::view::progress::Progress;
use crate::view::report::{MissionReport, html, markdown};
use crate::view::{say, tell};
use crate::workflow::Reporter;

/// Tell what needs you, and what each task did
///
/// The Markdown is fit for a pull request. The page adds a timeline, the task graph, the diffs and
/// QA's screenshots, all in one file.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm report
  swarm report --html report.html
  swarm report | gh pr create --title \"Add accounts\" --body-file -")]
pub struct Args {
    /// Write one self-contained page to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let project = past_mission(&project)?.unwrap_or(project);
    let progress = Progress::default();
    progress.glimpse("reading each task's changes");
    let report = MissionReport::gather(&project, secrets(&project)?)?;
    let page = args.html.as_ref().map(|file| context.dir.join(file));
    if let Some(page) = &page {
        fs_err::write(page, html::render(&report, &project.git)?)?;
    }
    drop(progress);
    if let Some(page) = &page {
        tell(format!("wrote {}", quote_path(page)));
    }
    if args.json {
        say(serde_json::to_string_pretty(&report)?);
    } else if page.is_none() {
        say(markdown::render(&report));
    }
    Ok(())
}

/// If the name is that of no launched mission: the last that had it, or the one with that id.
fn past_mission(project: &Project) -> Result<Option<Project>> {
    let Some(name) = project
        .files
        .name()
        .as_str()
        .filter(|_| !project.files.mission().path().exists())
    else {
        return Ok(None);
    };
    let all = project
        .files
        .of_all_missions()
        .into_iter()
        .flat_map(|it| Files(it).past());
    let mut wanted =
        all.filter(|it| it.name().as_str() == Some(name) || it.mission_dir().ends_with(name));
    wanted
        .next_back()
        .map(|files| project.with_files(files))
        .transpose()
}

/// The secrets of this shell, and those of the launch while the swarm runs.
fn secrets(project: &Project) -> Result<Secrets> {
    let (mut secrets, env) = (
        project.secrets()?,
        project.env_of_launch()?.unwrap_or_default(),
    );
    secrets.add_variables(env.iter(), &project.mission()?.declared_secrets());
    Ok(secrets)
}
