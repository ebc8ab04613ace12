//! `swarm doctor`: what would keep a swarm from running here.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use crate::agent::Agent;
use crate::coordinator::preflight::{check_fence, check_git, check_hook};
use crate::error::Problem;
use crate::fence::Policy;
use crate::git::Git;
use crate::install::{ClaudeFolder, plugin};
use crate::merge::examine_site;
use crate::model::Revision;
use crate::plan::{
    BUILT_IN_AGENTS, COMMON_ACP_AGENTS, Config, MissionName, OwnAgent, Plan, Runner,
};
use crate::process::{Env, Launcher, Owner, block_on};
use crate::prompt::Templates;
use crate::qa::Browser;
use crate::runner::Tmux;
use crate::site::calls::Caller;
use crate::site::{Needs, Reach, SiteHost};
use crate::spec::{CONFIG_FILE, Inputs, base_tree, load_config};
use crate::state::Project;
use crate::store::free_bytes;
use crate::text;
use crate::worktree::{Resources, Worktree};

const OLDEST_TMUX: (u32, u32) = (3, 2);

/// It allows for the pull of an image.
const SITE_TIME: Duration = Duration::from_mins(3);

/// Is given the name of each thing that was examined, and what was found.
type Findings<'a> = &'a mut dyn FnMut(&str, Importance, Result<String>);

#[derive(Clone, Copy, PartialEq)]
pub enum Importance {
    Required,
    Optional,
}

fn required_if(is_needed: bool) -> Importance {
    if is_needed {
        Importance::Required
    } else {
        Importance::Optional
    }
}

/// Reports each finding as it comes, since an agent may take seconds to answer.
pub fn examine(dir: &Path, env: &Env, exe: &Path, name: &MissionName, report: Findings) {
    let project = Project::find(dir, env.clone(), exe.into(), name).ok();
    let root = project.as_ref().and_then(|project| project.checkout().ok());
    let root = root.unwrap_or(dir);
    let version = check_hook(exe).map(|()| plugin::VERSION.into());
    report("swarm", Importance::Required, version);
    report("git", Importance::Required, git(&Git::new(root, env)));
    report("tmux", Importance::Optional, tmux(env));

    let (config, plan) = settings(report, env, project.as_ref(), root);
    let tasks = plan.iter().flat_map(|plan| plan.with_attempts());
    let mut used = BTreeSet::from([&config.agent]);
    used.extend(tasks.flat_map(|task| &task.agent).chain(&config.fallback));
    used.extend(config.reviewer.named_agent());
    used.extend(config.escalation_agent());
    let own = config.agents.keys().map(String::as_str);
    let own = own.filter(|name| !BUILT_IN_AGENTS.contains(name));
    for name in BUILT_IN_AGENTS.into_iter().chain(own) {
        let is_used = used.iter().any(|used| *used == name);
        let importance = required_if(is_used && config.runner.is_none());
        report(name, importance, agent(name, &config, env, exe, root));
    }
    for (name, _) in COMMON_ACP_AGENTS {
        let is_unused = !config.agents.contains_key(name) && env.which(name, root).is_some();
        if let Some(setting) = OwnAgent::common_setting(name).filter(|_| is_unused) {
            let about = format!("installed; to use it, add `{setting}` to the config");
            report(name, Importance::Optional, Ok(about));
        }
    }
    let fence = match config.fence {
        true => check_fence().map(|()| {
            "agents write only to their own worktrees, and your secrets are hidden".into()
        }),
        false => Err(
            Problem::refused("it is off, so agents have all your rights")
                .hint("take `fence: false` out of the config")
                .into(),
        ),
    };
    report("fence", required_if(config.fence), fence);
    let policy = Policy::of_checkout(&config, root, env);
    for shortfall in policy.sample().iter().flat_map(|it| policy.shortfalls(it)) {
        report(
            "fence",
            Importance::Optional,
            Err(Problem::refused(shortfall).into()),
        );
    }
    if config.serve.is_some() {
        let browser =
            Browser::find(env, root, config.fence).map(|found| found.program.display().to_string());
        report("browser", Importance::Optional, browser.map_err(Into::into));
    }
    if let Some(project) = &project {
        runner(report, project, &config, plan.unwrap_or_default());
    }
    report("plugin", Importance::Optional, commands(env));
    report("disk", Importance::Required, disk(root, &config));
}

/// The config, or the defaults if it is wrong, and the plan if there is a valid one.
fn settings(
    report: Findings,
    env: &Env,
    project: Option<&Project>,
    root: &Path,
) -> (Config, Option<Plan>) {
    let head = project.and_then(|project| project.repo.resolve("HEAD").ok().flatten());
    let loaded = match project {
        Some(project) => load_config(root, env, &base_tree(project, head)),
        None => load_config(root, env, &|_: &str| None),
    };
    let config = match Templates::load(root).and(loaded) {
        Ok(config) => config,
        Err(error) => {
            report("config", Importance::Required, Err(error));
            return (Config::default(), None);
        }
    };
    let about = match &config.check {
        Some(check) => Ok(format!("the check is `{}`", text::one_line(check, 100))),
        None if project.is_none() => Ok("this is no repository, so the defaults hold".into()),
        None if !root.join(CONFIG_FILE).exists() => Ok("none yet: `swarm init` writes it".into()),
        None => Err(
            Problem::refused("it has no check, so work would be merged untested")
                .hint(format!("add `check: <your test command>` to {CONFIG_FILE}"))
                .into(),
        ),
    };
    report("config", Importance::Optional, about);
    let Some(project) = project.filter(|it| root.join(it.plan_file()).exists()) else {
        return (config, None);
    };
    let plan = Inputs::load(project).map(|inputs| inputs.plan);
    let valid = plan.as_ref().ok().cloned();
    let about = plan.map(|plan| text::count(plan.tasks.len(), "task"));
    report("plan", Importance::Required, about);
    (config, valid)
}

/// Makes a site in the cluster or on each host, as a launch would, and removes it again.
fn runner(report: Findings, project: &Project, config: &Config, plan: Plan) {
    let places = match &config.runner {
        None => return,
        Some(Runner::Kubernetes(cluster)) => vec![&cluster.image],
        Some(Runner::Ssh(hosts)) => hosts.iter().map(|it| &it.host).collect(),
    };
    for place in places {
        let examined = block_on(examine_a_site(project, config, &plan, place));
        report("runner", Importance::Required, examined);
    }
}

async fn examine_a_site(
    project: &Project,
    config: &Config,
    plan: &Plan,
    place: &str,
) -> Result<String> {
    const NAME: &str = "_doctor";
    let mut repository = project.for_trial()?;
    repository.use_folders(project.folders.for_doctor())?;
    let _lock = project.folders.lock(NAME).take()?;
    let revision = Revision {
        launch: 1,
        plan: plan.clone(),
        config: config.clone(),
        base: project.repo.current_branch()?.unwrap_or("HEAD".into()),
        copied: Vec::new(),
        private: Vec::new(),
        stash: Vec::new(),
        layout: repository.layout("doctor".into())?,
    };
    let agents = text::list(revision.agents_in_use(), 5);
    let resources = Resources::new(&repository, NAME, repository.recorder(&revision, |_| {}));
    let host = SiteHost {
        revision: revision.into(),
        base_run: Default::default(),
        repository,
    };
    let worktree = Worktree::new(&host, &resources)?;
    let reach = Reach::new(&host.repository, host.revision.clone(), NAME);
    // A doctor that was interrupted has left its site on file.
    reach.abandon().await?;
    let caller = Caller::new(reach.on_host(place).for_one_command(), Needs::of_checks());
    let examined = tokio::time::timeout(SITE_TIME, examine_site(&caller, &worktree)).await;
    caller.remove(&worktree).await?;
    let late = || {
        let cause = format!("{place} was not ready within {}", text::duration(SITE_TIME));
        Problem::refused(cause).hint("`swarm launch` waits longer, and says what for")
    };
    let about = format!("{place} runs swarm, git and {agents}");
    Ok([vec![about], examined.map_err(|_| late())??]
        .concat()
        .join("; "))
}

fn git(git: &Git) -> Result<String> {
    check_git(git)?;
    let (major, minor) = git.version()?;
    Ok(format!("{major}.{minor}"))
}

fn tmux(env: &Env) -> Result<String> {
    let problem = |cause: &str| Problem::refused(cause).hint("install tmux 3.2 or newer");
    let tmux = Tmux::find(env, "");
    let tmux = tmux.ok_or_else(|| problem("not installed, so workers get no panes"))?;
    let version = text::one_line(&tmux.version()?, 40);
    let mut numbers = version
        .split(|c: char| !c.is_ascii_digit())
        .flat_map(str::parse);
    match numbers.next().zip(numbers.next()) {
        Some(found) if found < OLDEST_TMUX => Err(problem(&format!("{version} is too old")).into()),
        _ => Ok(version),
    }
}

fn agent(name: &str, config: &Config, env: &Env, exe: &Path, root: &Path) -> Result<String> {
    let agent = Agent::named(name, &config.agents)?;
    agent.locate(env, root)?;
    let mut own_env = env.clone();
    let launcher = Launcher {
        keeper: exe.into(),
        owner: Owner::new("_doctor"),
        dir: root.into(),
        // A built-in agent is not started in the fence, and making one creates folders.
        fence: (config.agents.contains_key(name))
            .then(|| Policy::of_checkout(config, root, env).for_reading(&mut own_env))
            .flatten(),
        env: own_env,
    };
    block_on(agent.examine(&launcher))
}

/// The slash commands, by either way of installing them.
fn commands(env: &Env) -> Result<String> {
    let home = ClaudeFolder::find(env)?;
    let problem = match (plugin::installed(&home), home.is_installed()) {
        (Some(root), false) => return Ok(plugin::check(&root).map(|()| plugin::VERSION.into())?),
        (Some(_), true) => {
            Problem::refused("`swarm install` has put a second copy of each command")
                .hint("swarm install --uninstall")
        }
        (None, false) => {
            Problem::refused("Claude Code has no /swarm commands").hint("swarm install")
        }
        (None, true)
            if home
                .plan_install()?
                .iter()
                .any(|step| step.changes_something()) =>
        {
            Problem::refused("the installed commands are out of date").hint("swarm install")
        }
        (None, true) => return Ok(format!("the commands are in {}", home.0.display())),
    };
    Err(problem.into())
}

fn disk(root: &Path, config: &Config) -> Result<String> {
    let free = ByteSize(free_bytes(root)?);
    let least = ByteSize(config.limits.free_disk);
    let about = format!("{} free", free.display().si());
    if free >= least {
        return Ok(about);
    }
    let cause = format!("{about}, and work pauses below {}", least.display().si());
    Err(Problem::refused(cause)
        .hint("make room, with `swarm clean` for instance, or lower `limits.free_disk`")
        .into())
}
