//! `swarm missions`: those that are launched, those that are only planned, and past ones.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::error::describe;
use crate::plan::{MissionName, Source};
use crate::state::{Files, Project, Snapshot, State};
use crate::store::{digest, paths_in};
use crate::text;
use crate::worktree::Folders;

/// Its fields are those of `--json`.
#[derive(Serialize)]
pub struct Listed {
    pub name: MissionName,
    pub id: Option<String>,
    pub state: Stage,
    pub title: String,
    pub base: Option<String>,
    pub started: Option<Timestamp>,
    /// How many are in each state.
    pub tasks: BTreeMap<State, usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Running,
    /// It has ended, and not all is merged.
    Waiting,
    Merged,
    Planned,
    Unreadable,
    Past,
}

pub fn list(project: &Project) -> Result<Vec<Listed>> {
    let mut listed = Vec::new();
    for files in project.files.of_all_missions().into_iter().map(Files) {
        let past = files.past().into_iter().map(|it| (it, true));
        let current = files.mission().path().exists().then_some((files, false));
        listed.extend(
            past.chain(current)
                .map(|(files, is_past)| launched(project, files, is_past)),
        );
    }
    let root = project.checkout()?;
    let plans = paths_in(&root.join(MissionName::PLANS)).unwrap_or_default();
    let names = plans.iter().filter_map(|it| {
        it.file_name()?
            .to_str()?
            .strip_suffix(".yaml")?
            .parse()
            .ok()
    });
    for name in names.map(Some).chain([None]).map(MissionName) {
        let files = Files(Folders::of(&project.common_dir, name.clone()));
        let Ok(Some(plan)) = Source::read(&root.join(name.plan_file()), &name.plan_file()) else {
            continue;
        };
        let is_open = |it: &Listed| it.name == name && it.state < Stage::Merged;
        if !listed.iter().any(is_open) && files.spent_plan().read()? != Some(digest(&plan.text)?) {
            listed.push(without_tasks(
                name,
                Stage::Planned,
                &plan.mission().unwrap_or_default(),
            ));
        }
    }
    listed.sort_by_key(|it| (it.state, std::cmp::Reverse(it.started)));
    Ok(listed)
}

/// One damaged mission must not hide the others.
fn launched(project: &Project, files: Files, is_past: bool) -> Listed {
    let name = files.name().clone();
    let snapshot = match project.with_files(files).and_then(|it| Snapshot::read(&it)) {
        Ok(snapshot) => snapshot,
        Err(error) => return without_tasks(name, Stage::Unreadable, &describe(&error)),
    };
    let (mission, mut tasks) = (&snapshot.mission, BTreeMap::new());
    for task in &snapshot.tasks {
        *tasks.entry(task.state).or_default() += 1;
    }
    let state = match () {
        () if is_past => Stage::Past,
        () if snapshot.is_running() => Stage::Running,
        () if snapshot.is_merged() => Stage::Merged,
        () => Stage::Waiting,
    };
    Listed {
        id: Some(mission.layout.id.clone()),
        base: Some(mission.base.clone()),
        started: Some(mission.started),
        tasks,
        ..without_tasks(name, state, mission.plan.title())
    }
}

fn without_tasks(name: MissionName, state: Stage, title: &str) -> Listed {
    Listed {
        name,
        id: None,
        state,
        title: text::one_line(
            title
                .trim_start_matches("# ")
                .lines()
                .next()
                .unwrap_or_default(),
            200,
        ),
        base: None,
        started: None,
        tasks: BTreeMap::new(),
    }
}
