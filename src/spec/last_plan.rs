//! Makes room for a new plan without losing the last one.

use std::path::PathBuf;

use anyhow::Result;

use crate::error::Problem;
use crate::state::{Project, Snapshot};
use crate::store::{digest, make_private_dir, optional};
use crate::text::{self, quote_path};

/// Only a skeleton, or the plan of a mission that is merged, may be replaced.
pub fn require_spent(project: &Project) -> Result<()> {
    if let Some(last) = Snapshot::read_if_any(project)?.filter(|last| !last.is_merged()) {
        let mission = text::one_line(last.mission.plan.title(), 60);
        let cause = format!("the mission \"{mission}\" is not finished");
        let fix = "finish it (see `swarm status`), start another beside it with --mission NAME, or save \
            its work and set it aside: swarm clean --all";
        return Err(Problem::refused(cause).hint(fix).into());
    }
    let path = project.checkout()?.join(project.plan_file());
    match optional(fs_err::read(&path))? {
        Some(plan) if project.files.spent_plan().read()? != Some(digest(&plan)?) => {
            let problem = Problem::refused(format!(
                "{} holds a plan that has not been launched",
                project.plan_file()
            ));
            Err(problem
                .hint(format!(
                    "swarm launch, or set it aside: mv {0} {0}.old",
                    quote_path(&path)
                ))
                .into())
        }
        _ => Ok(()),
    }
}

/// Archives the plan, if there is one, and returns the folder. Its specs go with it, or their edits
/// would end up in a new task of the same name.
pub fn set_aside(project: &Project) -> Result<Option<PathBuf>> {
    let (root, time) = (
        project.checkout()?,
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"),
    );
    let archive = project.files.archive(&format!("plan-{time}"));
    let specs = optional(fs_err::read_dir(
        root.join(project.files.name().folder()).join("specs"),
    ))?
    .into_iter()
    .flatten();
    let mut old = specs
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    old.push(root.join(project.plan_file()));
    for path in old.iter().filter(|path| path.is_file()) {
        make_private_dir(&archive)?;
        fs_err::copy(path, archive.join(path.file_name().unwrap_or_default()))?;
        fs_err::remove_file(path)?;
    }
    Ok(archive.exists().then_some(archive))
}
