//! Tries each agent and model of a launch once, before any worker starts on it.
//!
//! A worker's first request cannot do this job: a later task, the reviewer or a `fallback` may
//! first be used when the user has long left.

use anyhow::{Context, Result, anyhow};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::agent::{Agent, Choice, Fault, LastAnswer, Models, Outcome, Probed, QuotaRules};
use crate::error::Problem;
use crate::fence;
use crate::plan::{Reviewer, Slug};
use crate::process::{self, Launcher};
use crate::state::{Mission, Project, Snapshot, State};
use crate::text;
use crate::worktree::environment::agent_env;
use crate::worktree::{Ports, Repository};

const NAME: &str = "_probe";

/// An agent with a model, and what the launch needs them for.
#[derive(Clone)]
struct Need {
    agent: Agent,
    models: Models,
    /// Such as a task's slug, or "the reviewer".
    users: Vec<String>,
    /// Whether a `fallback` takes over wherever it has no credit.
    has_stand_in: bool,
}

/// What the probe of one agent and model has found, short of a reason to refuse the launch.
struct Finding {
    agent: String,
    model: String,
    login_digest: String,
    probed: Probed,
    warning: Option<String>,
}

pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn warnings(&self) -> Vec<String> {
        self.0.iter().filter_map(|it| it.warning.clone()).collect()
    }

    /// Lets the workers of `mission` know who has answered, and what is left of each subscription.
    pub fn store(&self, project: &Project, mission: &Mission) -> Result<()> {
        for finding in &self.0 {
            let Finding { agent, model, .. } = finding;
            project.note_login(agent, &finding.login_digest)?;
            if finding.probed.is_answered {
                let (at, is_of_probe) = (Timestamp::now(), true);
                project.note_answer(
                    agent.clone(),
                    model.clone(),
                    LastAnswer { at, is_of_probe },
                )?;
            }
            if let Some(quota) = &finding.probed.quota {
                project.note_quota(mission, quota)?;
            }
        }
        Ok(())
    }
}

/// Probes, unless the launch has done so itself. Returns the warnings.
pub async fn for_the_stored_launch(project: &Project) -> Result<Vec<String>> {
    let snapshot = Snapshot::read(project)?;
    if snapshot.mission.has_tested_agents {
        return Ok(Vec::new());
    }
    let findings = probe_agents(project, &snapshot.mission, &snapshot, &[]).await?;
    findings.store(project, &snapshot.mission)?;
    Ok(findings.warnings())
}

/// Fails at the first fault that is sure to last. It stores nothing. `snapshot` may be of an
/// earlier launch, whose `reopened` tasks go back to work in `mission`.
pub async fn probe_agents(
    project: &Project,
    mission: &Mission,
    snapshot: &Snapshot,
    reopened: &[Slug],
) -> Result<Findings> {
    let rules = QuotaRules::of_mission(&mission.config.limits);
    let logins = project.files.logins().read_or_default()?;
    let recorder = Repository::recorder(project, mission, |_| {});
    let needs = needs(project, mission, snapshot, reopened)?;
    if needs.is_empty() {
        return Ok(Findings(Vec::new()));
    }
    let launcher = launcher(project, mission)?;
    let find = async |need: Need| {
        let login_digest = need.agent.login_digest(&launcher)?;
        let (model, probed) = need.probe_on_a_thread(launcher.clone(), rules).await?;
        let has_worked = logins.has_worked(need.agent.name(), &login_digest, &model);
        let message = probed.failure.as_ref().map_or("", Outcome::message);
        let message = recorder.clean(message);
        let warning = need.judge(&model, &probed, &message, has_worked, rules, &launcher)?;
        anyhow::Ok(Finding {
            agent: need.agent.name().into(),
            model,
            login_digest,
            probed,
            warning,
        })
    };
    try_join_all(needs.into_iter().map(&find))
        .await
        .map(Findings)
}

/// Work that is done needs no agent, so it can be landed without a login.
fn needs(
    project: &Project,
    mission: &Mission,
    snapshot: &Snapshot,
    reopened: &[Slug],
) -> Result<Vec<Need>> {
    let (config, mut wanted) = (&mission.config, Vec::new());
    for task in mission.plan.with_attempts() {
        let status = (snapshot.task(&task.slug)).filter(|_| !reopened.contains(&task.slug));
        let state = status.map_or(State::Pending, |status| status.state);
        let round = mission.rounds.get(&task.slug);
        let is_left_out = round.is_none_or(|&it| it < mission.launch && state.is_dead_end());
        if is_left_out || matches!(state, State::Done | State::Merged) {
            continue;
        }
        let own = task.agent.as_ref().unwrap_or(&config.agent);
        let last = mission.agents_for(task).last();
        for (place, name) in mission.agents_for(task).enumerate() {
            let models = Models::Named(Vec::from_iter(mission.model_for(task, name).cloned()));
            let user = match place {
                0 => task.slug.to_string(),
                _ => "`fallback`".into(),
            };
            wanted.push((name, models, user, Some(name) != last));
        }
        if let Some(worker) = config.escalate.as_ref().filter(|_| config.rescue) {
            let task = task.for_worker(worker, config);
            let name = worker.agent.as_deref().unwrap_or(own);
            let models = Models::Named(Vec::from_iter(mission.model_for(&task, name).cloned()));
            wanted.push((name, models, "`escalate`".into(), false));
        }
    }
    if let Reviewer::Named { agent, model } = &config.reviewer
        && !wanted.is_empty()
    {
        let models = Choice::of_reviewer(agent, model.as_ref(), config, &project.env)?.models;
        wanted.push((agent, models, "the reviewer".into(), false));
    }

    let mut needs: Vec<Need> = Vec::new();
    for (name, models, user, has_stand_in) in wanted {
        let agent = Agent::named(name, &config.agents)?;
        match (needs.iter_mut()).find(|need| need.agent == agent && need.models == models) {
            Some(need) => {
                need.has_stand_in &= has_stand_in;
                need.users
                    .extend((!need.users.contains(&user)).then_some(user));
            }
            // With a `runner`, the agent may be installed only there.
            None if config.runner.is_some()
                && agent
                    .locate(&project.env, &mission.layout.checkout)
                    .is_err() => {}
            None if agent.can_be_probed() => needs.push(Need {
                agent,
                models,
                users: vec![user],
                has_stand_in,
            }),
            None => {}
        }
    }
    Ok(needs)
}

/// In the checkout, whose settings may hold the login, and with the config's `env`, as may that.
pub(super) fn launcher(project: &Project, mission: &Mission) -> Result<Launcher> {
    let mut env = agent_env(&project.env, NAME);
    let task = mission.plan.tasks.first();
    let slug = task.map_or(NAME, |task| task.slug.as_str());
    let (port, id) = (Ports::new(NAME).first()?, project.unique_id(slug));
    for (name, value) in mission.config.env_for(slug, port, &id) {
        env.set(name, value);
    }
    Ok(Launcher {
        keeper: project.exe.clone(),
        owner: project.owner(NAME),
        dir: mission.layout.checkout.clone(),
        fence: mission.policy(&project.env).for_reading(&mut env),
        env,
    })
}

impl Need {
    /// Checking the base blocks the caller's thread at times.
    async fn probe_on_a_thread(
        &self,
        launcher: Launcher,
        rules: QuotaRules,
    ) -> Result<(String, Probed)> {
        let (need, (mut sender, answer)) = (self.clone(), oneshot::channel());
        std::thread::Builder::new().spawn(move || {
            let probed = process::block_on(async {
                tokio::select! {
                    probed = need.probe(&launcher, rules) => Ok(probed),
                    () = sender.closed() => Err(anyhow!("the launch is refused")),
                }
            });
            let _ = sender.send(probed);
        })?;
        answer.await.context("the test of an agent crashed")?
    }

    /// The model that was asked last, which is empty for the default, and how that went.
    async fn probe(&self, launcher: &Launcher, rules: QuotaRules) -> (String, Probed) {
        let Launcher { env, dir, .. } = launcher;
        let listed = async || (self.agent.models(env, dir).ok().flatten()).unwrap_or_default();
        let mut models = self.models.settle(listed).await.into_iter();
        let mut model = models.next();
        loop {
            let probed = self.agent.probe(launcher, model.as_deref(), rules).await;
            let probed = probed.unwrap_or_else(|error| Probed {
                failure: Some(Outcome::Crashed {
                    message: format!("{error:#}"),
                }),
                ..Probed::default()
            });
            match models.next() {
                Some(next) if probed.fault().is_some() => model = Some(next),
                _ => return (model.unwrap_or_default(), probed),
            }
        }
    }

    /// The warning, if there is one, or the refusal. `message` is the failure's, without secrets.
    fn judge(
        &self,
        model: &str,
        probed: &Probed,
        message: &str,
        has_worked: bool,
        rules: QuotaRules,
        launcher: &Launcher,
    ) -> Result<Option<String>> {
        let Some(failure) = &probed.failure else {
            return Ok(None);
        };
        let with = (!model.is_empty()).then(|| format!(" with {model}"));
        let (name, users) = (self.agent.name(), text::list(&self.users, 3));
        let what = format!("{name}{} (for {users})", with.unwrap_or_default());
        let (cause, fix) = message.rsplit_once('\n').unwrap_or((message, "fix that"));
        let refusal = || {
            let problem = Problem::refused(format!("{what} does not work: {cause}"));
            Err(problem.hint(format!("{fix}, then: swarm launch")).into())
        };
        let is_held_back = (probed.quota.as_ref())
            .is_some_and(|it| it.obstacle(rules, Some(model), Timestamp::now()).is_some());
        Ok(Some(match failure.fault() {
            _ if is_held_back => format!("{what} has no room: {cause}"),
            // No window that is stored would keep the workers from sending paid requests.
            Some(Fault::NotCovered) if probed.is_answered => return refusal(),
            None if probed.is_answered && matches!(failure, Outcome::RateLimited { .. }) => {
                return refusal();
            }
            Some(Fault::Billing | Fault::NotCovered) if self.has_stand_in => {
                format!("`fallback` will stand in for {what}: {cause}")
            }
            Some(Fault::Auth | Fault::Model) if has_worked => format!(
                "{what} has worked before, so this is waited out: {cause}\nIf it lasts, {fix}"
            ),
            Some(_) => return refusal(),
            None => {
                let hint = (launcher.fence.as_ref()).and_then(|fence| fence::hint(message, fence));
                let cause = text::one_line(message.lines().next().unwrap_or_default(), 300);
                let hint = hint.unwrap_or_default();
                let warning = format!("{what} could not be tested just now: {cause}\n{hint}");
                warning.trim_end().into()
            }
        }))
    }
}
