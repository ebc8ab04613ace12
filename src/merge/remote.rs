//! The queue's checks on a site. Commit hooks and `regenerate` stay here, where the commits are made.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::Queue;
use super::base::{UNMEASURED_CHECK_TIME, checks_that_cannot_start, commit_inside_the_fence};
use super::verify::TreeCheck;
use crate::agent::{Agent, Observer};
use crate::error::Problem;
use crate::git::Oid;
use crate::model::BaseRun;
use crate::plan::{Config, Runner, SshHost};
use crate::process::platform;
use crate::site::calls::{Caller, Unmetered};
use crate::site::{Knowledge, Needs, Reach, Waits};
use crate::state::{Mission, Project};
use crate::worktree::{Caches, CheckKind, Checked, Worktree};

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Refuse a site on which no worker could work.
    Examine,
    Check(TreeCheck),
    /// Learn what the check of this base has left behind.
    Learn(Oid, BaseRun),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    checked: Checked,
    base_run: BaseRun,
    knowledge: Knowledge,
    warnings: Vec<String>,
    /// Why the check of a task cannot start.
    unstartable: Option<Problem>,
}

/// The site's side.
pub async fn answer(worktree: &Worktree<'_>, call: Call, _: &dyn Observer) -> Result<Reply> {
    let mut reply = Reply::default();
    match call {
        Call::Examine => reply.warnings = examine(worktree).await?,
        Call::Check(check) => {
            reply.checked = check.run(worktree, worktree.copies()?).await?;
            if check.is_base {
                worktree.remember(&check.commit, &reply.checked)?;
                reply.knowledge = Knowledge::of(&worktree.repository.folders)?;
            }
        }
        Call::Learn(base, run) => {
            reply.base_run = run;
            worktree.learn_byproducts(&mut reply.base_run, &base)?;
            reply.knowledge = Knowledge::of(&worktree.repository.folders)?;
            reply.unstartable = checks_that_cannot_start(worktree, &worktree.revision.plan)?.pop();
        }
    }
    Ok(reply)
}

async fn examine(worktree: &Worktree<'_>) -> Result<Vec<String>> {
    let (repository, revision) = (worktree.repository, &worktree.revision);
    let base = repository.base_tip(&revision.base)?;
    repository.git.require_recent_version()?;
    for name in revision.agents_in_use() {
        let agent = Agent::named(name, &revision.config.agents)?;
        // The checkout there holds too little of the project to show such a program.
        if !agent.is_in_the_project() {
            agent.locate(&repository.env, &revision.layout.checkout)?;
        }
    }
    if !revision.config.fence {
        return Ok(Vec::new());
    }
    if !platform::has_fence() {
        let cause =
            "the system cannot confine an agent's writes: that takes Linux 5.19 with Landlock";
        let fix = "to do without the fence, put `fence: false` in .swarm/config.yaml";
        return Err(Problem::refused(cause).hint(fix).into());
    }
    commit_inside_the_fence(worktree, &base).await?;
    Ok(Vec::from_iter(platform::missing_from_fence()))
}

/// Has `caller`'s site examine itself. Returns the warnings.
pub async fn examine_site(caller: &Caller<'_>, worktree: &Worktree<'_>) -> Result<Vec<String>> {
    let call = (&Call::Examine, None);
    let reply: Reply = (caller.call(worktree, call, &Unmetered, Waits::ForRoom)).await?;
    let site = caller.reach.site()?.map(|it| it.to_string());
    let on_it = |warning| format!("on {}, {warning}", site.as_deref().unwrap_or_default());
    Ok(reply.warnings.iter().map(on_it).collect())
}

impl<'a> Queue<'a> {
    /// `None` if the checks run on this machine.
    pub(super) fn caller(project: &'a Project, worktree: &Worktree<'a>) -> Option<Caller<'a>> {
        let mut reach = Reach::new(project, worktree.revision.clone(), worktree.name);
        if !matches!(project.files.coordinator_lock().holder(), Ok(Some(_))) {
            reach = reach.for_one_command();
        }
        (worktree.revision.config.runner.as_ref()).map(|_| Caller::new(reach, Needs::of_checks()))
    }

    async fn call(&self, site: &Caller<'_>, call: &Call, commit: &Oid) -> Result<Reply> {
        let files = &self.project.files;
        let is_launching =
            (self.ledger.base_check.as_ref()).is_none_or(|it| it.launch != self.mission.launch);
        let is_coordinator = files.coordinator_lock().holder()? == Some(std::process::id());
        let waits = match is_coordinator && !is_launching {
            true => Waits::ForAnything,
            false => Waits::ForRoom,
        };
        let call = (call, Some(commit));
        let reply: Reply = site.call(&self.worktree, call, &Unmetered, waits).await?;
        reply.knowledge.store(files)?;
        Ok(reply)
    }

    pub(super) async fn check_on(&self, site: &Caller<'_>, check: TreeCheck) -> Result<Checked> {
        let commit = check.commit.clone();
        let mut checked = self.call(site, &Call::Check(check), &commit).await?.checked;
        if let Some(ran) = &mut checked.failure {
            ran.output = self.worktree.recorder.clean(&ran.output);
        }
        Ok(checked)
    }

    /// Returns the reason if the check of a task cannot start there.
    pub(super) async fn learn_on(
        &self,
        site: &Caller<'_>,
        run: &mut BaseRun,
        base: &Oid,
    ) -> Result<Option<Problem>> {
        let call = Call::Learn(base.clone(), run.clone());
        let reply = self.call(site, &call, base).await?;
        *run = reply.base_run;
        Ok(reply.unstartable)
    }
}

/// Removes the queue's site and those of the trials, also if the config no longer has a `runner`.
pub(super) async fn remove_sites(project: &Project, worktree: &Worktree<'_>) -> Result<()> {
    let hosts = other_hosts(&worktree.revision.config);
    let names = hosts.map(|(name, _)| name).chain([worktree.name.into()]);
    for name in names {
        let reach = Reach::new(project, worktree.revision.clone(), &name);
        Caller::new(reach, Needs::of_checks())
            .remove(worktree)
            .await?;
    }
    Ok(())
}

/// Each with the name of its trial. The queue itself takes the first host that answers.
fn other_hosts(config: &Config) -> impl Iterator<Item = (String, &SshHost)> {
    let hosts = match &config.runner {
        Some(Runner::Ssh(hosts)) => hosts.as_slice(),
        _ => &[],
    };
    let numbered = hosts.iter().enumerate().skip(1);
    numbered.map(|(place, host)| (format!("_host-{place}"), host))
}

/// Checks the base on each further host. That finds a host which lacks a tool before a worker is
/// blamed for it, and leaves its mirror and its warm copies ready. Returns the warnings.
pub(super) async fn try_other_hosts(project: &Project, mission: &Mission) -> Result<Vec<String>> {
    let may_be_red = mission.plan.tasks.iter().any(|task| task.fixes_base);
    let try_host = async |(name, SshHost { host, .. }): (String, &SshHost)| {
        let resources = project.resources(&name, |_| {})?;
        let worktree = Worktree::new(project, &resources)?;
        let reach = Reach::new(project, mission.revision.clone(), &name).on_host(host);
        let caller = Caller::new(reach, Needs::of_checks());
        let tried = async {
            let warnings = examine_site(&caller, &worktree).await?;
            let base = project.base_tip(&mission.base)?;
            let check = |kind, caches| TreeCheck {
                commit: base.clone(),
                is_base: true,
                commands: Vec::from_iter(mission.config.check.clone()),
                limit: limit_on_the_base(&mission.config),
                caches,
                kind,
            };
            let mut failure = None;
            for check in [
                check(CheckKind::First, Caches::Keep),
                check(CheckKind::Retry, Caches::Drop),
            ] {
                let call = (&Call::Check(check), Some(&base));
                let reply: Reply = caller
                    .call(&worktree, call, &Unmetered, Waits::ForRoom)
                    .await?;
                failure = reply.checked.failure.filter(|_| !may_be_red);
                if failure.is_none() {
                    break;
                }
            }
            let Some(failure) = failure.map(|ran| ran.failure()) else {
                return Ok(warnings);
            };
            let cause = format!("on {host}, the check is red on {}: {failure}", mission.base);
            let fix = format!(
                "install what {host} lacks, or take it out of `runner`. Then: swarm launch"
            );
            Err(Problem::refused(cause).hint(fix).into())
        };
        let tried: Result<Vec<String>> = tried.await;
        caller.remove(&worktree).await?;
        match tried {
            Err(error) if caller.reach.has_met_silence() => Ok(vec![format!(
                "{error:#}. The other hosts do the work until it answers"
            )]),
            tried => tried,
        }
    };
    let tried = try_join_all(other_hosts(&mission.config).map(&try_host)).await?;
    Ok(tried.concat())
}

pub(super) fn limit_on_the_base(config: &Config) -> Duration {
    config.limits.check_time.unwrap_or(UNMEASURED_CHECK_TIME)
}
