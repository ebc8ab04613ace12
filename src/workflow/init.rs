//! `swarm init`: the config, AGENT.md and the plan of a new mission.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::Reporter;
use super::planner::{self, Question};
use crate::detect::Detected;
use crate::git::{Git, Repo};
use crate::plan::{self, OwnAgent, Pattern, Plan, Proposal, Source};
use crate::process::Env;
use crate::prompt::Templates;
use crate::spec::{
    CONFIG_FILE, CONTEXT_FILE, PLAN_FILE, base_tree, detect_stack, editor, last_plan, load_config,
};
use crate::state::Project;
use crate::store::digest;

/// Writes nothing until there is a plan. With `no_plan`, the plan is a skeleton and no agent runs.
pub async fn write_files(
    project: &Project,
    mission: &str,
    agent: Option<&str>,
    no_plan: bool,
    reporter: &dyn Reporter,
) -> Result<()> {
    let root = project.checkout()?;
    last_plan::require_spent(project)?;
    let tree = base_tree(project, project.repo.resolve("HEAD")?);
    let mut config = load_config(root, &project.env, &tree)?;
    let templates = Templates::load(root)?;
    let mut stack = detect_stack(project, "".as_ref())?;
    if let Some(name) = agent {
        if let Some(common) = OwnAgent::common(name).filter(|_| !config.agents.contains_key(name)) {
            config.agents.insert(name.into(), common);
            stack.agent_setting = OwnAgent::common_setting(name);
        }
        config.choose_agent(config.known_agent(name)?);
        stack.agent = Some(name.into());
    }
    let is_new = !root.join(CONFIG_FILE).exists();
    if is_new {
        report_stack(&stack, reporter);
        config.check = stack.check.clone().or(config.check);
        config.setup = stack.setup.clone().or(config.setup);
        config.shared.extend(stack.shared.clone());
    } else if let (None, None, Some(check)) = (&config.check, &config.merge_check, &stack.check) {
        reporter.warn(&format!(
            "{CONFIG_FILE} has no `check`, but the project has tests. To run them, add `check: {check}`"
        ));
    }

    let (plan, notes) = if no_plan {
        (plan::skeleton(mission), String::new())
    } else {
        let question = Question {
            brief: planner::brief(root, &templates, mission, &stack, &config)?,
            prompt: "Study the repository and propose the plan.",
            fix: "run it again, or write the tasks yourself: swarm init --no-plan \"your mission\"",
            offers_agents: true,
        };
        let validate = |proposal: Proposal| {
            let source = Source::new(PLAN_FILE, proposal.to_yaml(mission));
            Plan::parse(&source, &config, &tree)?;
            Ok(proposal)
        };
        let mut proposal = planner::ask(project, &config, question, validate, reporter).await?;
        if is_new {
            stack.adopt(&proposal);
            config.check = config.check.or(stack.check.clone());
            config.shared.extend(stack.shared.clone());
        }
        // The plan takes what the config and AGENT.md do not, since those are never overwritten.
        proposal.shared.retain(|file| {
            let path = Pattern::parse(&file.path, &tree).ok();
            !(config.shared.iter()).any(|shared| Some(&shared.path) == path.as_ref())
        });
        let notes = match root.join(CONTEXT_FILE).exists() {
            true => String::new(),
            false => std::mem::take(&mut proposal.context),
        };
        (proposal.to_yaml(mission), notes)
    };
    let about = json!({ "stack": stack.names, "check": config.check, "notes": notes.trim() });
    let about = templates.render("AGENT.md", &about)?;
    let plan = editor::pointed(PLAN_FILE, &plan);
    let settings = editor::pointed(CONFIG_FILE, &stack.config_yaml());

    // The planner may have taken minutes.
    last_plan::require_spent(project)?;
    if let Some(archive) = last_plan::set_aside(project)? {
        reporter.note(&format!("the last plan is now in {}", archive.display()));
    }
    editor::write_schemas(root)?;
    for (name, text) in [
        (CONFIG_FILE, &settings),
        (CONTEXT_FILE, &about),
        (PLAN_FILE, &plan),
    ] {
        if !root.join(name).exists() {
            fs_err::write(root.join(name), text)?;
            reporter.note(&format!("wrote {name}"));
        }
    }
    if let (false, Some(setting)) = (is_new, &stack.agent_setting) {
        let name = &config.agent;
        reporter.note(&format!(
            "to have {name} do the tasks too, add `agent: {name}` and `{setting}` to {CONFIG_FILE}"
        ));
    }
    if no_plan {
        project.files.spent_plan().write(&digest(&plan)?)?;
    }
    Ok(())
}

fn report_stack(stack: &Detected, reporter: &dyn Reporter) {
    if !stack.names.is_empty() {
        let check = match &stack.check {
            Some(check) => format!("the check is `{check}`"),
            None => "it has no check yet".into(),
        };
        reporter.note(&format!("found {}; {check}", stack.names.join(", ")));
    }
    stack.notes.iter().for_each(|note| reporter.warn(note));
}

/// The documents in `dir`, if it has no git history and holds nothing else but hidden files.
pub fn documents_of_new_project(dir: &Path, env: &Env) -> Result<Option<Vec<PathBuf>>> {
    let mut documents = Vec::new();
    for entry in fs_err::read_dir(dir)? {
        let (entry, endings) = (entry?, ["md", "txt"].map(|ending| Some(ending.as_ref())));
        if endings.contains(&entry.path().extension()) {
            documents.push(entry.path());
        } else if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            return Ok(None);
        }
    }
    let head = Repo::discover(dir, env).and_then(|repo| repo.resolve("HEAD"));
    Ok(head.ok().flatten().is_none().then_some(documents))
}

/// Makes a repository in `dir` whose first commit holds the `documents`.
pub fn make_repository(dir: &Path, env: &Env, documents: &[PathBuf]) -> Result<()> {
    let git = Git::new(dir, env);
    git.require_identity()?;
    git.call("init -q").run()?;
    git.call("add --").args(documents).run()?;
    let commit = git.call("commit -q --allow-empty -m");
    commit.arg("Start the project").run()
}
