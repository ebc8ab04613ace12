//! All that `launch` can find wrong, or worth saying, before it changes anything.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::launch::Landing;
use crate::agent::Agent;
use crate::attempt::foreign_branch;
use crate::error::Problem;
use crate::git::Git;
use crate::model::QUEUE;
use crate::plan::{Slug, Task};
use crate::process::platform;
use crate::state::{Mission, Project};
use crate::text;
use crate::worktree::refuse_if_occupied;

/// What the user should know, though it stops nothing.
#[derive(Debug, Default)]
pub struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Refuses a machine on which `mission` cannot run. `tasks` are those that are about to start.
pub fn check_machine(
    project: &Project,
    mission: &Mission,
    tasks: &[&Task],
    remarks: &mut Remarks,
) -> Result<()> {
    check_git(&project.git)?;
    let is_remote = mission.config.runner.is_some();
    if is_remote {
        check_hook(&project.exe)?;
        refuse_what_cannot_travel(project, mission)?;
    } else if mission.config.fence {
        check_fence()?;
    }
    let names: BTreeSet<_> = tasks
        .iter()
        .flat_map(|task| mission.agents_for(task))
        .chain(
            mission
                .config
                .escalation_agent()
                .map(String::as_str)
                .filter(|_| !tasks.is_empty()),
        )
        .collect();
    for name in names {
        let agent = Agent::named(name, &mission.config.agents)?;
        match agent.locate(&project.env, &mission.layout.checkout) {
            // The check of the base looks for it there.
            Err(_) if is_remote && !agent.is_in_the_project() => continue,
            found => found?,
        };
        if agent.uses_hook() {
            check_hook(&project.exe)?;
        }
        if let Some(account) = agent.account(&project.env, &mission.layout.checkout)? {
            remarks
                .notes
                .push(format!("{name} is paid for by {account}"));
        }
        let unseen = match agent.reports_cost() {
            Some(true) => None,
            Some(false) => Some("reports no cost, so the spend cap cannot see what it uses"),
            None => Some("counts towards the spend cap only if it reports a cost in US dollars"),
        };
        if let Some(unseen) = unseen.filter(|_| mission.spend_ceiling.is_some()) {
            remarks.warnings.push(format!("{name} {unseen}"));
        }
    }
    Ok(())
}

/// A site has no forge to fetch these from, and its work on them would not come back.
fn refuse_what_cannot_travel(project: &Project, mission: &Mission) -> Result<()> {
    let Some(base) = project.repo.base(&mission.base)? else {
        return Ok(());
    };
    let uses_lfs = project.git.call("grep -q filter=lfs").arg(&base);
    let what = if project.repo.is_folder(&base, ".gitmodules").is_some() {
        "submodules"
    } else if uses_lfs
        .args(["--", ":(glob)**/.gitattributes"])
        .succeeds()?
    {
        "Git LFS"
    } else {
        return Ok(());
    };
    let problem = Problem::refused(format!("a project with {what} cannot use a `runner`"));
    Err(problem
        .hint("put `runner: local` in .swarm/config.yaml")
        .into())
}

pub fn check_git(git: &Git) -> Result<()> {
    git.require_recent_version()?;
    git.require_identity()
}

pub fn check_fence() -> Result<()> {
    if platform::has_fence() {
        return Ok(());
    }
    let cause = "this system cannot confine an agent's writes: \
        that takes Linux 5.19 with Landlock, or macOS";
    let fix = "to run agents with all your rights, put `fence: false` in .swarm/config.yaml";
    Err(Problem::refused(cause).hint(fix).into())
}

/// `swarm-hook` has to lie beside `exe`.
pub fn check_hook(exe: &Path) -> Result<()> {
    let hook = exe.with_file_name("swarm-hook");
    if hook.is_file() {
        return Ok(());
    }
    let problem = Problem::refused(format!("{} is missing", hook.display()));
    Err(problem
        .hint("install both of swarm's programs: cargo install --path .")
        .into())
}

/// Refuses branches and folders that are someone else's, and in the way.
pub fn check_names(project: &Project, mission: &Mission, tasks: &[&Task]) -> Result<()> {
    let files = &project.files;
    let mut wanted = Vec::new();
    for Task { slug, .. } in tasks {
        refuse_if_occupied(
            files,
            slug.as_str(),
            &mission.layout.worktree(slug.as_str()),
        )?;
        wanted.push((
            mission.layout.branch(slug),
            files.record(slug).read_or_default()?.owns_branch,
        ));
    }
    refuse_if_occupied(files, QUEUE, &mission.layout.worktree(QUEUE))?;
    wanted.push((
        mission.layout.staging(),
        files.ledger().read_or_default()?.owns_staging,
    ));
    let is_folder_of = |folder: &str, name: &str| {
        name.strip_prefix(folder)
            .is_some_and(|rest| rest.starts_with('/'))
    };
    for branch in project.repo.branches()? {
        let clashes = |(name, is_ours): &(String, bool)| {
            *name == branch && !is_ours
                || is_folder_of(&branch, name)
                || is_folder_of(name, &branch)
        };
        if wanted.iter().any(clashes) {
            return Err(foreign_branch(&branch).into());
        }
    }
    Ok(())
}

/// Says what the plan leaves open, and what it needs from this shell.
pub fn remark_on_plan(
    project: &Project,
    mission: &Mission,
    tasks: &[&Task],
    remarks: &mut Remarks,
) {
    let plan = &mission.plan;
    remark_on_secrets(project, mission, remarks);
    remark_on_the_fence(project, mission, tasks, remarks);
    let databases = project.env.iter().filter(|(name, value)| {
        crate::detect::is_database_url(value) && !mission.config.env.contains_key(*name)
    });
    for (name, _) in databases {
        remarks.warnings.push(format!(
            "{name} in this shell names a database, which all workers will use. Give each its \
             own under `env` in .swarm/config.yaml"
        ));
    }
    for question in &plan.questions {
        remarks.warnings.push(format!(
            "open question, which a worker will answer by assuming: {question}"
        ));
    }
    remarks.warnings.extend(plan.unmet_requirements());
    let unverified = tasks.iter().filter(|task| !mission.verifies(task));
    let unverified = text::list(unverified.map(|task| &task.slug), 5);
    if !unverified.is_empty() {
        remarks.warnings.push(format!(
            "no check covers {unverified}: that work will be labelled unverified"
        ));
    }
}

/// Says whether the work of `tasks` will reach the base without another word from the user.
pub fn remark_on_landing(
    mission: &Mission,
    tasks: &[&Task],
    landing: Landing,
    remarks: &mut Remarks,
) {
    let base = &mission.base;
    if mission.is_base_remote {
        return remarks.notes.push(match mission.opens_pulls {
            Some(_) => format!("proven work will be pushed, as pull requests for {base}"),
            None => "open pull requests are kept up to date, and no other is opened until you run `swarm merge --pr`".into(),
        });
    }
    let is_left_out = |slug: &Slug| {
        let needs = mission.plan.all_needs(slug);
        let is_unmerged = |need: &&Slug| tasks.iter().any(|task| task.slug == **need);
        let mut with_needs = needs.iter().filter(is_unmerged).chain([slug]);
        with_needs.any(|slug| mission.left_out.contains(slug))
    };
    let (left_out, covered): (Vec<_>, Vec<_>) =
        (tasks.iter().map(|task| &task.slug)).partition(|slug| is_left_out(slug));
    let is_asked = mission.merge_at_end || landing != Landing::Unasked;
    let lands = format!("proven work will land on {base} at the end");
    remarks.notes.push(match left_out.is_empty() {
        true if is_asked => lands,
        false if is_asked && !covered.is_empty() => format!(
            "{lands}, but not {}, which you stopped or left out. To land all: swarm launch --merge",
            text::list(left_out, 10)
        ),
        _ => format!("{base} stays as it is until you run `swarm merge`"),
    });
}

fn remark_on_the_fence(
    project: &Project,
    mission: &Mission,
    tasks: &[&Task],
    remarks: &mut Remarks,
) {
    let policy = mission.policy(&project.env);
    let Some(mut fence) = policy.sample() else {
        return;
    };
    remarks.warnings.extend(policy.shortfalls(&fence));
    let agents = tasks.iter().flat_map(|task| {
        (mission.agents_for(task)).map(|name| (name, mission.model_for(task, name)))
    });
    for (name, model) in BTreeSet::from_iter(agents) {
        if let Ok(agent) = Agent::named(name, &mission.config.agents) {
            agent.admit_login(&mut fence, model.map(String::as_str), &project.env);
        }
    }
    // A model may have written this list.
    let is_set = |name: &&String| project.env.get(name).is_some();
    let given = text::list(mission.plan.secrets.iter().filter(is_set), usize::MAX);
    if !given.is_empty() {
        (remarks.notes).push(format!("the plan gives agents and checks your {given}"));
    }
    // Nearly every shell has this one, and no test needs it.
    fence.withheld.remove("SSH_AUTH_SOCK");
    if !fence.withheld.is_empty() {
        remarks.notes.push(format!(
            "agents and checks do not get {}. Name any that they need under `secrets` in .swarm/config.yaml",
            text::list(&fence.withheld, 8)
        ));
    }
}

pub fn remark_on_secrets(project: &Project, mission: &Mission, remarks: &mut Remarks) {
    let is_unset =
        |name: &&String| project.env.get(name).is_none() && !mission.config.env.contains_key(*name);
    let declared = BTreeSet::from_iter(mission.declared_secrets());
    let unset = text::list(declared.iter().filter(is_unset), 10);
    if !unset.is_empty() {
        remarks.warnings.push(format!(
            "the plan needs secrets that are not set in this shell: {unset}"
        ));
    }
}
