use anyhow::Result;

use super::Context;
use super::signals::clearing_up;
use crate::detect::detect;
use crate::error::Problem;
use crate::qa::{App, AppWorktree, TestTarget};
use crate::state::{Project, Snapshot};
use crate::text;
use crate::view::style::{DIM, paint};
use crate::view::{say, tell, transcript, warn};

/// Serve the staged work, or one task's, for you to try
///
/// Runs `serve` from the config in a worktree of its own, and prints the address. Your checkout is
/// not touched. Ctrl-C stops the app and removes that worktree.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm try        all that is staged or merged
  swarm try auth   what one task has committed so far")]
pub struct Args {
    /// Only this task's work, with what it needs
    slug: Option<String>,
}

pub async fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let snapshot = Snapshot::read(&project)?;
    let (target, name, command) = match &args.slug {
        Some(name) => {
            let slug = &snapshot.mission.plan.find(name)?.slug;
            let target = TestTarget::of_task(&project, &snapshot, slug)?;
            (target, format!("_try-{slug}"), format!("swarm try {slug}"))
        }
        None => {
            let target = TestTarget::of_mission(&project, &snapshot)?;
            (target, "_try".into(), "swarm try".into())
        }
    };
    target.caveat.iter().for_each(|caveat| warn(caveat));
    let resources = project.resources(&name, |event| tell(transcript::summary(event)))?;
    let place = AppWorktree::open(&project, &resources, &command)?;
    let Some(serve) = &place.worktree.revision.config.serve else {
        return Err(nothing_to_serve(&project)?.into());
    };
    let serving = async {
        place.prepare(&target.commit).await?;
        let mut app = App::start(&place.worktree, serve).await?;
        tell(format!(
            "Serving {} at {}. Ctrl-C stops it.",
            target.name,
            target.commit.short()
        ));
        say(&app.url);
        Ok(app
            .exit(|line| tell(paint(DIM, resources.recorder.clean(line))))
            .await)
    };
    match clearing_up(&place, serving).await? {
        None | Some(0) => Ok(()),
        Some(code) => Err(Problem::refused(format!("the app exited with code {code}")).into()),
    }
}

fn nothing_to_serve(project: &Project) -> Result<Problem> {
    let likely = detect(project.checkout()?, "".as_ref(), &|_| false).serve;
    let example = likely.unwrap_or("npm run dev -- --port $SWARM_PORT".into());
    let problem = Problem::invalid("the config does not say how to start the app");
    Ok(problem.hint(format!(
        "add a line like this to .swarm/config.yaml: serve: {}",
        text::one_line(&example, 200)
    )))
}
