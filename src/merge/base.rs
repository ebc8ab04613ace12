//! What must hold before any agent starts: a green base, a fence that lets commits through, and
//! task checks that can run at all.

use std::time::Duration;

use anyhow::Result;

use super::Queue;
use super::remote::{examine_site, limit_on_the_base, try_other_hosts};
use crate::agent::Agent;
use crate::error::{Kind, Problem};
use crate::fence;
use crate::git::{Oid, branch_ref};
use crate::model::{BaseRun, EventKind};
use crate::plan::{Plan, Task};
use crate::shell;
use crate::site::Site;
use crate::state::{BaseCheck, Chain};
use crate::text::{self, quote};
use crate::worktree::{Caches, Cause, Evidence, Worktree, write_git_settings};

/// The limit on the first run of the check, before its usual time is known.
pub(super) const UNMEASURED_CHECK_TIME: Duration = Duration::from_hours(2);

const PROBE_TIME: Duration = Duration::from_secs(60);
const PROBE: &str = "_probe";

impl Queue<'_> {
    /// Records whether the tasks of the latest launch may start. `alongside` runs at the same time,
    /// and returns warnings. If either fails, the other is ended and no task starts.
    pub async fn check_base(
        &mut self,
        alongside: impl Future<Output = Result<Vec<String>>>,
    ) -> Result<()> {
        self.ledger.launch_warnings.clear();
        let mission = self.mission.clone();
        let hosts = try_other_hosts(self.project, &mission);
        let all = tokio::try_join!(biased; alongside, self.examine_base(), hosts);
        let (warnings, failure) = match all {
            Ok((of_agents, (), of_hosts)) => ([of_agents, of_hosts].concat(), None),
            Err(failure) => (Vec::new(), Some(failure)),
        };
        let recorder = self.worktree.recorder;
        (self.ledger.launch_warnings).extend(warnings.iter().map(|it| recorder.clean(it)));
        let problem = failure.as_ref().and_then(Problem::within);
        let fix = problem.and_then(|problem| problem.hint.as_deref());
        let describe = |error| {
            let cause = recorder.clean(&format!("{error:#}"));
            format!("{cause}\n{}", fix.unwrap_or("fix that, then: swarm launch"))
        };
        match &failure {
            Some(error) => recorder.note(EventKind::Failed, describe(error)),
            None => recorder.note(EventKind::Done, "checking the base"),
        }
        self.ledger.trouble = None;
        self.ledger.plan_is_at_fault = problem.is_some_and(|problem| problem.kind == Kind::Invalid);
        self.ledger.base_check = Some(BaseCheck {
            launch: self.mission.launch,
            failure: failure.as_ref().map(describe),
        });
        self.save()
    }

    async fn examine_base(&mut self) -> Result<()> {
        self.mend()?;
        let mission = self.mission.clone();
        let base = self.project.base_tip(&mission.base)?;
        for name in mission
            .plan
            .with_attempts()
            .flat_map(|task| mission.agents_for(task))
            .chain(mission.config.escalation_agent().map(String::as_str))
        {
            let byproducts = Agent::named(name, &mission.config.agents)?.byproducts();
            self.ledger
                .byproducts
                .extend(byproducts.iter().map(|&path| path.into()));
        }
        if self.site.is_none() {
            self.worktree.supply_surroundings()?;
        }
        (self.ledger.launch_warnings).extend(self.worktree.agent_files_left_out()?);
        write_git_settings(self.project, &self.mission, &self.ledger.byproducts)?;
        if let Some(site) = &self.site {
            (self.ledger.launch_warnings).extend(examine_site(site, &self.worktree).await?);
        } else if mission.config.fence {
            commit_inside_the_fence(&self.worktree, &base).await?;
        }
        self.try_signing(&base)?;

        let chain = Chain {
            base,
            steps: Vec::new(),
        };
        let limit = limit_on_the_base(&mission.config);
        // The user may have mended the cause since the last launch.
        self.ledger.red.clear();
        let trees = self.trees(&chain, limit)?;
        let checked = self.check_the_base(&trees, Caches::Keep).await?;
        // The limit has to allow for a run from scratch.
        if checked.is_warm {
            self.ledger.check_took = self.ledger.check_took.max(checked.longest);
        } else if !checked.longest.is_zero() {
            self.ledger.check_took = checked.longest;
        }
        let cold = self.worktree.warm_store().cold_check_time();
        self.ledger.check_took = self.ledger.check_took.max(cold);
        let mut run = BaseRun {
            byproducts: self.ledger.byproducts.clone(),
            contents: self.ledger.byproduct_contents.clone(),
            ..BaseRun::default()
        };
        let (unstartable, causes) = match &self.site {
            Some(site) => (
                self.learn_on(site, &mut run, &chain.base).await?,
                Vec::new(),
            ),
            None => {
                self.worktree.learn_byproducts(&mut run, &chain.base)?;
                self.refuse_checks_of_the_checkout()?;
                let causes = (checked.failure.iter())
                    .flat_map(|failed| self.worktree.differences_from_checkout(failed));
                let unstartable = checks_that_cannot_start(&self.worktree, &mission.plan)?;
                (unstartable.into_iter().next(), causes.collect())
            }
        };
        (self.ledger.byproducts, self.ledger.byproduct_contents) = (run.byproducts, run.contents);
        self.warn_if_no_task_can_fix(&causes);
        if self.base_may_be_red() {
            return self.try_hooks_before_a_fix(&chain.base, &checked).await;
        }
        if let Some(failure) = checked.failure {
            let (base, failure) = (&mission.base, failure.failure());
            let problem = match checked.setup_failed {
                true => Problem::refused(format!("setup does not work on {base}: {failure}")),
                false => Problem::refused(format!("the check is red on {base}: {failure}")),
            };
            let fix = match &self.site {
                Some(site) => red_site_fix(site.reach.site()?),
                None => red_base_fix(&causes, checked.setup_failed),
            };
            return Err(problem.hint(fix).into());
        }
        self.try_hooks(&chain.base).await?;
        unstartable.map_or(Ok(()), |it| Err(it.into()))
    }

    fn warn_if_no_task_can_fix(&mut self, causes: &[Cause]) {
        if self.base_may_be_red() && causes.iter().any(|it| it.evidence == Evidence::Named) {
            let (base, causes) = (&self.mission.base, Cause::tell(causes));
            let warning =
                format!("{base} may be red only in a worktree, which no task can fix. {causes}");
            (self.ledger.launch_warnings).push(self.worktree.recorder.clean(&warning));
        }
    }

    /// swarm can only redirect an editable install through `PYTHONPATH`.
    fn refuse_checks_of_the_checkout(&self) -> Result<()> {
        let is_isolating = |flag: &String| {
            let letters = flag.split(['W', 'X']).next().unwrap_or_default();
            letters.contains(['I', 'E'])
        };
        let is_isolated = |run: &shell::Invocation| {
            let mut flags = run.arguments.iter().take_while(|it| it.starts_with('-'));
            run.program.contains("python") && flags.any(is_isolating)
        };
        let mut checks = self.mission.all_checks();
        let Some(check) = checks.find(|it| shell::invocations(it).iter().any(is_isolated)) else {
            return Ok(());
        };
        let Some(install) = self.worktree.editable_install()? else {
            return Ok(());
        };
        let cause = format!(
            "`{}` would import your checkout in the place of a task's work, through {}",
            text::one_line(check, 200),
            install.display()
        );
        let fix = "run Python without -I and -E, or launch from a shell without that environment";
        Err(Problem::refused(cause).hint(fix).into())
    }

    /// swarm signs each task's commit, at a time when nobody is there to type a passphrase.
    fn try_signing(&self, base: &Oid) -> Result<()> {
        let git = self.worktree.shared_git();
        if !git.signs_commits()? {
            return Ok(());
        }
        let git = git.with_limit(PROBE_TIME.min(self.mission.check_time(Duration::ZERO)));
        let tree = self.project.repo.tree_of(base)?;
        let Err(error) = git.commit_tree(&tree, &[], "Probe", true) else {
            return Ok(());
        };
        let cause = format!(
            "swarm could not sign a commit: {}",
            crate::error::describe(&error)
        );
        Err(Problem::refused(cause)
            .hint("commit signing must work without a prompt")
            .into())
    }
}

pub(super) async fn commit_inside_the_fence(worktree: &Worktree<'_>, base: &Oid) -> Result<()> {
    let mut launcher = worktree.workers_launcher()?;
    launcher.dir = worktree.repository.common_dir.clone();
    let branch = worktree.revision.layout.name.branch(PROBE);
    let name = branch_ref(&branch);
    worktree.unlock_branch(&branch)?;
    // The branch is locked as for a commit, and then let go, so there is nothing to clean up.
    let command = format!(
        "made=$(git commit-tree -m Probe {base}^{{tree}}) && \
             printf 'start\\nupdate {name} %s\\nprepare\\nabort\\n' $made | git update-ref --stdin >/dev/null"
    );
    let limit = PROBE_TIME.min(worktree.revision.check_time(Duration::ZERO));
    let mut ran = launcher.shell(&command, "", limit).await?;
    if ran.passed() {
        return Ok(());
    }
    ran.command = "git commit".into();
    let hint = launcher
        .fence
        .and_then(|fence| fence::hint(&ran.output, &fence));
    let usual = "the folders that git writes to belong under `writable` in .swarm/config.yaml";
    let cause = format!(
        "a worker could not commit inside the fence: {}",
        ran.failure()
    );
    Err(Problem::refused(cause)
        .hint(hint.as_deref().unwrap_or(usual))
        .into())
}

fn red_site_fix(site: Option<Site>) -> String {
    format!(
        "it ran on {}. If it passes in your checkout, install there what it lacks, or correct \
         `setup`, `copy` or `secrets` in .swarm/config.yaml. If not: swarm launch --fix-base",
        site.map(|it| it.to_string()).unwrap_or_default()
    )
}

/// `--fix-base` is offered only if nothing suggests that the worktree is at fault.
fn red_base_fix(causes: &[Cause], setup_failed: bool) -> String {
    let (told, is_weak) = (
        Cause::tell(causes),
        causes.iter().all(|it| it.evidence == Evidence::Weak),
    );
    let differs = format!("if it passes in your checkout, see how a worktree differs. {told}");
    let repair = "fix it, or have a first task do so: swarm launch --fix-base";
    match (causes.is_empty(), setup_failed) {
        (true, true) => "correct `setup` in .swarm/config.yaml, then: swarm launch".into(),
        (true, false) => format!(
            "if it passes in your checkout, correct `setup`, `copy` or `check` in \
             .swarm/config.yaml. If not, {repair}"
        ),
        (false, true) => format!("{differs} Otherwise correct `setup`. Then: swarm launch"),
        (false, false) if is_weak => format!("{differs} If it fails there too, {repair}"),
        (false, false) => format!("{differs} Then: swarm launch"),
    }
}

/// A task's check may be red on the base. But if its program is nowhere to be found, and no task is
/// going to write it, a worker would spend all its turns in vain. `worktree` is the queue's.
pub fn checks_that_cannot_start(worktree: &Worktree, plan: &Plan) -> Result<Vec<Problem>> {
    let checks = plan.tasks.iter();
    let checks = Vec::from_iter(checks.filter_map(|it| Some((&it.slug, it.check.as_ref()?))));
    // This machine cannot tell what a site has.
    if checks.is_empty() || worktree.revision.config.runner.is_some() {
        return Ok(Vec::new());
    }
    let env = worktree.launcher()?.env;
    let base = worktree.repository.base_tip(&worktree.revision.base)?;
    let exists = |program: &str| match program.contains('/') && !program.starts_with('/') {
        true => shell::path_from("", program).is_none_or(|path| {
            let writes_it = |task: &Task| task.scope.allows(&path);
            worktree.repository.repo.is_folder(&base, &path).is_some()
                || worktree.path().join(&path).exists()
                || plan.tasks.iter().any(writes_it)
        }),
        false => env.which(program, worktree.path()).is_some(),
    };
    let problems = checks.into_iter().filter_map(|(slug, check)| {
        if let Some(error) = shell::syntax_error(check) {
            let problem = Problem::invalid(format!("the check of {slug} cannot start: {error}"));
            return Some(problem.hint("correct the check in .swarm/plan.yaml"));
        }
        let first = (shell::entries(check).first()).and_then(|it| shell::first_program(it.trim()));
        let program = quote(&first.filter(|program| !exists(program))?);
        let check = text::one_line(check, 200);
        let cause =
            format!("the check of {slug} cannot start: there is no {program} for `{check}`");
        let fix = "correct the check in .swarm/plan.yaml, or have `setup` install the program";
        Some(Problem::invalid(cause).hint(fix))
    });
    Ok(problems.collect())
}
