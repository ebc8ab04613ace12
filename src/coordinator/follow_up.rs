//! Starts the process of a follow-up, or gives the follow-up up if that keeps failing.
//!
//! It is a process of its own so that it and the coordinator can start each other again.

use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};

use super::failure_counts::announce;
use crate::model::Phase;
use crate::runner;
use crate::state::{FollowUp, Project, QaOutcome, Snapshot, Started};
use crate::supervisor::end_idle_task;

const STARTS: u32 = 8;

/// Between a process that has failed and the next.
const PAUSE: Duration = Duration::from_millis(500);

/// The receiver hears when the process has ended. `None` if none was started.
pub async fn start(
    project: &Project,
    snapshot: &Snapshot,
    due: FollowUp,
) -> Result<Option<Receiver<()>>> {
    let files = project.files.clone();
    let Some(lock) = files.follow_up_lock().try_take()? else {
        return Ok(None);
    };
    let mut follow_ups = files.follow_ups().read_or_default()?;
    let earlier = follow_ups.current.take().filter(|it| it.follow_up == due);
    let (starts, last_error) = earlier.map_or((0, None), |it| (it.starts, it.last_error));
    if starts >= STARTS {
        let cause = last_error.unwrap_or_else(|| {
            format!("its process dies; see {}", files.background_log().display())
        });
        let reason = format!("{due} failed {STARTS} times in a row: {cause}");
        let reason = announce(project, &reason);
        match &due {
            FollowUp::Choose(slug) => {
                let held = files.task_lock(slug.as_str()).take()?;
                end_idle_task(project, slug, &held, Some(Phase::Failed(reason))).await?;
            }
            FollowUp::Replan(slug) => {
                let replan = snapshot
                    .task(slug)
                    .map(|it| snapshot.no_new_plan(it, reason));
                follow_ups.replans.extend(replan);
            }
            FollowUp::EditPlan => follow_ups.give_up_edit(&reason),
            FollowUp::Qa => {
                (follow_ups.qa_rounds).push(snapshot.qa_round(QaOutcome::Ended(reason)))
            }
        }
        files.follow_ups().write(&follow_ups)?;
        files.coordinator_pipe().wake();
        return Ok(None);
    }
    // The start is counted before it is made, since the follow-up may take the whole machine down.
    follow_ups.current = Some(Started {
        follow_up: due,
        starts: starts + 1,
        last_error,
    });
    files.follow_ups().write(&follow_ups)?;
    drop(lock);

    let argv = runner::background_command(project, &[runner::FOLLOW_UP])?;
    let (program, arguments) = argv.split_first().context("no command")?;
    let mut command = project.env.command(program, files.root());
    let mut child = command.args(arguments).stdin(Stdio::null()).spawn()?;
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        if !child.wait().is_ok_and(|status| status.success()) {
            std::thread::sleep(PAUSE);
        }
        drop(sender);
        files.coordinator_pipe().wake();
    })?;
    Ok(Some(receiver))
}
