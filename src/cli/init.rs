use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::context::confirm;
use super::spec::show_plan;
use crate::agent::Event;
use crate::delegate::planner::Planner;
use crate::error::Problem;
use crate::git::{Git, Repo};
use crate::plan::{self, Source, Stack};
use crate::spec::{
    CONFIG_FILE, CONTEXT_FILE, Inputs, PLAN_FILE, Templates, base_tree, load_config,
};
use crate::state::{Project, Snapshot};
use crate::store::{digest, make_private_dir, optional};
use crate::text::{self, quote_path};
use crate::view::progress::Progress;
use crate::view::{self, say};

/// Set up .swarm/ and have an agent propose the tasks
///
/// Detects the stack and writes the config and AGENT.md, where there are none yet. A read-only
/// agent then studies the repository and writes the plan.
#[derive(clap::Args, Default)]
#[command(after_help = "\
Examples:
  swarm init \"Add accounts and an admin page\"
  swarm init --from PRD.md
  swarm init --no-plan \"Add accounts\"   write the tasks yourself")]
pub struct Args {
    /// What you want done
    pub mission: Option<String>,
    /// Read the mission from a PRD or checklist; - is stdin
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Write a skeleton of a plan, and start no agent
    #[arg(long)]
    pub no_plan: bool,
    /// In an empty folder, make the repository without asking
    #[arg(short, long)]
    pub yes: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = write_files(context, args).await?;
    if args.no_plan {
        say(format!(
            "Write the tasks in {PLAN_FILE}, then: swarm launch"
        ));
    } else {
        show_plan(&Inputs::load(&project)?.plan);
        say(format!(
            "The plan is in {PLAN_FILE}. Read it, then: swarm launch"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Nothing is written until there is a plan.
pub async fn write_files(context: &Context, args: &Args) -> Result<Project> {
    let mission = mission_text(context, args)?;
    offer_repository(context, args)?;
    let project = context.project()?;
    let root = project.checkout()?;
    refuse_to_overwrite(&project)?;
    let tree = base_tree(&project, project.repo.resolve("HEAD")?);
    let mut config = load_config(root, &project.env, &tree)?;
    let templates = Templates::load(root)?;
    let mut stack = plan::detect(root, &|path| project.git.is_ignored(path).unwrap_or(false));
    let is_new = !root.join(CONFIG_FILE).exists();
    if is_new {
        show_stack(&stack);
        config.check = stack.check.clone().or(config.check);
        config.setup = stack.setup.clone().or(config.setup);
        config.shared.extend(stack.shared.clone());
    }

    let (plan, notes) = if args.no_plan {
        (plan::skeleton(&mission), String::new())
    } else {
        let shared: Vec<_> = config
            .shared
            .iter()
            .map(|shared| shared.path.to_string())
            .collect();
        let values = json!({
            "mission": mission,
            "stack": stack.names,
            "check": config.check,
            "setup": config.setup,
            "shared": shared,
        });
        let brief = templates.render("planner.md", &values)?;
        let planner = Planner {
            project: &project,
            config: &config,
            tree: &tree,
            mission: &mission,
            brief,
        };
        let progress = Progress::default();
        progress.step(&format!("{} is studying the repository", config.agent));
        let (proposal, plan) = planner
            .propose(|event| show_activity(&progress, event))
            .await?;
        stack.adopt(&proposal);
        config.check = config.check.or(stack.check.clone().filter(|_| is_new));
        (plan, proposal.context)
    };
    let about = json!({ "stack": stack.names, "check": config.check, "notes": notes.trim() });
    let about = templates.render("AGENT.md", &about)?;

    // The planner may have taken minutes.
    refuse_to_overwrite(&project)?;
    set_old_plan_aside(&project)?;
    fs_err::create_dir_all(root.join(".swarm"))?;
    for (name, text) in [
        (CONFIG_FILE, &stack.config_yaml()),
        (CONTEXT_FILE, &about),
        (PLAN_FILE, &plan),
    ] {
        if !root.join(name).exists() {
            fs_err::write(root.join(name), text)?;
            view::tell(format!("wrote {name}"));
        }
    }
    if args.no_plan {
        project.files.spent_plan().write(&digest(&plan)?)?;
    }
    drop(tree);
    Ok(project)
}

pub fn mission_text(context: &Context, args: &Args) -> Result<String> {
    let mut parts = Vec::from_iter(args.mission.clone());
    if let Some(file) = &args.from {
        let name = file.to_string_lossy();
        let path = if name == "-" {
            "/dev/stdin".into()
        } else {
            context.dir.join(file)
        };
        let source = Source::read(&path, &name)?
            .ok_or_else(|| Problem::invalid(format!("there is no file {name}")))?;
        parts.push(source.text.trim_start_matches('\u{feff}').into());
    }
    match parts.join("\n\n").trim() {
        "" if args.no_plan => Ok("Say here what you want done".into()),
        "" => Err(Problem::invalid("the mission is missing")
            .hint("swarm init \"what you want done\"")
            .into()),
        mission => Ok(mission.into()),
    }
}

/// In a folder that holds nothing but the mission's documents.
fn offer_repository(context: &Context, args: &Args) -> Result<()> {
    let dir = &context.dir;
    let is_document = |path: &Path| {
        path.extension()
            .is_some_and(|end| end == "md" || end == "txt")
    };
    let entries = fs_err::read_dir(dir)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    let (documents, others): (Vec<_>, Vec<_>) = entries.iter().partition(|path| is_document(path));
    let is_hidden = |path: &&PathBuf| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let has_history = Repo::discover(dir, &context.env)
        .is_ok_and(|repo| repo.resolve("HEAD").is_ok_and(|head| head.is_some()));
    let Some(from) = args
        .from
        .as_ref()
        .filter(|_| !has_history && others.iter().all(is_hidden))
    else {
        return Ok(());
    };
    let question = format!(
        "{} has no git history. Make a repository with a first commit there?",
        dir.display()
    );
    if confirm(
        &question,
        args.yes,
        &format!("swarm init --from {}", quote_path(from)),
    )? {
        let git = Git::new(dir, &context.env);
        git.require_identity()?;
        git.call("init -q").run()?;
        git.call("add --").args(documents).run()?;
        git.call("commit -q --allow-empty -m")
            .arg("Start the project")
            .run()?;
        view::tell("made the repository");
    }
    Ok(())
}

fn refuse_to_overwrite(project: &Project) -> Result<()> {
    if project.mission_if_any()?.is_some() {
        let snapshot = Snapshot::read(project)?;
        if !snapshot.is_merged() {
            let mission = text::one_line(snapshot.mission.plan.title(), 60);
            let fix = "finish it (see `swarm status`), or save its work and set it aside: \
                swarm clean --all";
            return Err(
                Problem::refused(format!("the mission \"{mission}\" is not finished"))
                    .hint(fix)
                    .into(),
            );
        }
    }
    let path = project.checkout()?.join(PLAN_FILE);
    match optional(fs_err::read(&path))? {
        Some(plan) if project.files.spent_plan().read()? != Some(digest(&plan)?) => {
            let problem = Problem::refused(format!(
                "{PLAN_FILE} holds a plan that has not been launched"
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

/// Its specs go with it, or their edits would end up in a new task of the same name.
fn set_old_plan_aside(project: &Project) -> Result<()> {
    let (root, time) = (
        project.checkout()?,
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"),
    );
    let archive = project.files.archive(&format!("plan-{time}"));
    let specs = optional(fs_err::read_dir(root.join(".swarm/specs")))?
        .into_iter()
        .flatten();
    let mut old = specs
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    old.push(root.join(PLAN_FILE));
    for path in old.iter().filter(|path| path.is_file()) {
        make_private_dir(&archive)?;
        fs_err::copy(path, archive.join(path.file_name().unwrap_or_default()))?;
        fs_err::remove_file(path)?;
    }
    if archive.exists() {
        view::tell(format!("the last plan is now in {}", archive.display()));
    }
    Ok(())
}

fn show_stack(stack: &Stack) {
    if !stack.names.is_empty() {
        let check = stack
            .check
            .as_ref()
            .map_or("it has no check yet".into(), |check| {
                format!("the check is `{check}`")
            });
        view::tell(text::plain(&format!(
            "found {}; {check}",
            stack.names.join(", ")
        )));
    }
    stack.notes.iter().for_each(|note| view::warn(note));
}

fn show_activity(progress: &Progress, event: &Event) {
    match event {
        Event::Tool { name, detail, .. } => progress.glimpse(&format!("{name} {detail}")),
        Event::Notice(notice) => progress.step(notice),
        _ => {}
    }
}
