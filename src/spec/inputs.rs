//! Reads the config and the plan from the user's checkout, and settles the base.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::detect::{Detected, detect};
use crate::error::Problem;
use crate::git::{Oid, StatusKind};
use crate::plan::{Config, MissionName, PathKind, Plan, PlanEdit, Source, TaskDraft, Tree};
use crate::process::Env;
use crate::state::{Project, Snapshot, TaskStatus};
use crate::store::{digest, rewrite};

pub const CONFIG_FILE: &str = ".swarm/config.yaml";
pub const CONTEXT_FILE: &str = ".swarm/AGENT.md";

/// The config and the plan, checked but not launched yet.
pub struct Inputs {
    pub name: MissionName,
    pub config: Config,
    pub plan: Plan,
    pub base: String,
    /// The digest of the plan file's text.
    pub digest: String,
}

impl Inputs {
    pub fn load(project: &Project) -> Result<Self> {
        Self::with_plan(project, &plan_source(project)?)
    }

    /// Refuses if the plan file has changed since it was read.
    pub fn require_unchanged(&self, project: &Project) -> Result<()> {
        let source = Source::read(
            &project.checkout()?.join(project.plan_file()),
            &project.plan_file(),
        )?;
        let now = source.map(|source| digest(source.text)).transpose()?;
        let problem = Problem::refused(format!("{} has just changed", project.plan_file()));
        anyhow::ensure!(
            now.as_ref() == Some(&self.digest),
            problem.hint("run the same command again")
        );
        Ok(())
    }

    /// Appends `tasks` to the plan file, unless that would make the plan invalid.
    pub fn add_tasks(project: &Project, tasks: &[TaskDraft]) -> Result<Self> {
        let edit = PlanEdit {
            tasks: tasks.to_vec(),
            ..PlanEdit::default()
        };
        Self::edit(project, &edit)
    }

    /// Changes the plan file, unless that would make the plan invalid.
    pub fn edit(project: &Project, edit: &PlanEdit) -> Result<Self> {
        let plan = Source::new(project.plan_file(), edit.apply(&plan_source(project)?)?);
        let inputs = Self::with_plan(project, &plan)?;
        rewrite(
            &project.checkout()?.join(project.plan_file()),
            plan.text.as_bytes(),
        )?;
        Ok(inputs)
    }

    /// The inputs as they would be if the plan file held `source`.
    pub fn with_plan(project: &Project, source: &Source) -> Result<Self> {
        let root = project.checkout()?;
        let parse = |commit: Option<Oid>| -> Result<(Config, Plan)> {
            let tree = base_tree(project, commit);
            let mut config = load_config(root, &project.env, &tree)?;
            let plan = Plan::parse(source, &config, &tree)?;
            config.shared.extend(plan.shared.iter().cloned());
            Ok((config, plan))
        };
        // What a pattern means depends on the base's files, and the plan names the base.
        let head = project.repo.resolve("HEAD")?;
        let (config, plan) = parse(head.clone())?;
        let base = base_of(project, &plan)?;
        let tip = Some(project.base_tip(&base)?);
        let (config, plan) = if tip == head {
            (config, plan)
        } else {
            parse(tip)?
        };
        let digest = digest(&source.text)?;
        Ok(Self {
            name: project.files.name().clone(),
            config,
            plan,
            base,
            digest,
        })
    }
}

/// The plan file as it is now.
pub fn plan_source(project: &Project) -> Result<Source> {
    let source = Source::read(
        &project.checkout()?.join(project.plan_file()),
        &project.plan_file(),
    )?;
    let missing = || {
        Problem::invalid(format!("there is no {}", project.plan_file()))
            .hint("swarm init \"your mission\"")
    };
    Ok(source.ok_or_else(missing)?)
}

fn base_of(project: &Project, plan: &Plan) -> Result<String> {
    if project.repo.resolve("HEAD")?.is_none() && project.repo.branches()?.is_empty() {
        let problem = Problem::refused(
            "this repository has no commits yet, so there is nothing to start from",
        );
        return Err(problem
            .hint("git add -A && git commit --allow-empty -m Start")
            .into());
    }
    if let Some(base) = &plan.base {
        // Pull requests that are under way keep the mission on the remote's branch of that name.
        if let Some(earlier) = project
            .mission_if_any()?
            .filter(|it| it.is_base_remote && it.base.ends_with(&format!("/{base}")))
        {
            let snapshot = Snapshot::read(project)?;
            if snapshot.is_running() || snapshot.open_pulls().next().is_some() {
                return Ok(earlier.base.clone());
            }
        }
        if project.repo.base(base)?.is_none() {
            let problem = Problem::invalid(format!(
                "{}: the base {base} is not a branch",
                project.plan_file()
            ));
            return Err(problem
                .hint("name one of these as `base`: git branch --all")
                .into());
        }
        return Ok(base.clone());
    }
    if let Some(earlier) = project.mission_if_any()? {
        let is_the_same =
            earlier.plan.mission == plan.mission && project.repo.base(&earlier.base)?.is_some();
        if is_the_same
            || Snapshot::read(project)?
                .tasks
                .iter()
                .any(TaskStatus::has_unmerged_work)
        {
            return Ok(earlier.base.clone());
        }
    }
    let detached = || {
        Problem::refused("HEAD is detached, so there is no branch to merge into").hint(format!(
            "git switch -c work, or name a `base` in {}",
            project.plan_file()
        ))
    };
    Ok(project.repo.current_branch()?.ok_or_else(detached)?)
}

/// The files of `commit`, and besides them the untracked ones in the user's checkout.
pub fn base_tree(project: &Project, commit: Option<Oid>) -> impl Tree {
    move |path: &str| {
        let tracked = commit.as_ref().and_then(|commit| {
            let is_folder = project.repo.is_folder(commit, path)?;
            Some(match is_folder && project.repo.is_submodule(commit, path) {
                true => PathKind::Submodule,
                false => entry(is_folder),
            })
        });
        tracked.or_else(|| entry_on_disk(project.git.dir(), path))
    }
}

pub fn entry_on_disk(root: &Path, path: &str) -> Option<PathKind> {
    Some(entry(root.join(path).symlink_metadata().ok()?.is_dir()))
}

fn entry(is_folder: bool) -> PathKind {
    match is_folder {
        true => PathKind::Folder,
        false => PathKind::File,
    }
}

/// What the user's checkout is built with, or the package at `started_in` from its top.
pub fn detect_stack(project: &Project, started_in: &Path) -> Result<Detected> {
    let root = project.checkout()?;
    // git is asked once, since a large project has too many folders to ask about each.
    let mut ignored = project.git.status_by_folder()?;
    ignored.retain(|dirt| dirt.kind == StatusKind::Ignored);
    let ignored: HashSet<PathBuf> = ignored.into_iter().map(|dirt| dirt.exact_path).collect();
    let is_ignored = |path: &str| match root.join(path).exists() {
        true => Path::new(path)
            .ancestors()
            .any(|path| ignored.contains(path)),
        false => project.git.is_ignored(path).unwrap_or(false),
    };
    Ok(detect(root, started_in, &is_ignored))
}

/// The personal config, and on top of it that of the project at `root`.
pub fn load_config(root: &Path, env: &Env, tree: &dyn Tree) -> Result<Config> {
    config_with(
        root,
        env,
        tree,
        Source::read(&root.join(CONFIG_FILE), CONFIG_FILE)?,
    )
}

/// The same, with `own` in the place of the project's file.
pub fn config_with(root: &Path, env: &Env, tree: &dyn Tree, own: Option<Source>) -> Result<Config> {
    let folder = env.folder("XDG_CONFIG_HOME", ".config");
    let personal: Option<PathBuf> = folder.map(|folder| folder.join("swarm/config.yaml"));
    let mut layers = Vec::new();
    if let Some(path) = personal {
        layers.extend(Source::read(&path, &path.to_string_lossy())?);
    }
    layers.extend(own);
    let mut config = Config::parse(&layers, tree)?;
    for program in config
        .agents
        .values_mut()
        .filter_map(|agent| agent.argv_mut().first_mut())
    {
        // Run the user's copy of the program: it may be untracked, and no worker can rewrite it.
        let path = match program.strip_prefix("~/").zip(env.path("HOME")) {
            Some((rest, home)) => home.join(rest),
            None if program.contains('/') => root.join(&program),
            None => continue,
        };
        *program = path.to_string_lossy().into_owned();
    }
    Ok(config)
}
