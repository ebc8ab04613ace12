//! `swarm init`: the config, AGENT.md and the plan of a new mission.

mod commands;
mod files;
mod input;
mod issues;
mod mission;
mod narrowing;
mod new_project;
mod remarks;
mod trial;

use std::path::Path;
use std::pin::pin;

use anyhow::Result;
use futures_util::future::maybe_done;

use self::commands::{Corrector, Tried, trying};
pub use self::input::MissionInput;
pub use self::new_project::{documents_of_new_project, make_repository};
pub use self::remarks::Settled;
use self::remarks::{beside_a_config, report_stack};
use self::trial::Outcome;
pub use self::trial::Trial;
use super::planner::{self, Question};
use super::{Reporter, grants};
use crate::detect::Detected;
use crate::error::describe;
use crate::git::Oid;
use crate::plan::{Config, OwnAgent, Plan, Proposal, Source};
use crate::process::platform;
use crate::prompt::Templates;
use crate::spec::{CONFIG_FILE, base_tree, config_with, detect_stack, last_plan, load_config};
use crate::state::Project;

pub struct Init<'a> {
    pub project: &'a Project,
    /// The folder in which the user ran the command.
    pub dir: &'a Path,
    pub input: &'a MissionInput,
    pub agent: Option<&'a str>,
    /// The plan is a skeleton, and no agent runs.
    pub no_plan: bool,
    pub reporter: &'a dyn Reporter,
}

/// The planner's answer, or a skeleton.
struct Draft {
    proposal: Proposal,
    settings: Detected,
}

impl Init<'_> {
    /// Writes nothing until there is a plan. The commands of a new config are then tried.
    pub async fn run(&self) -> Result<Settled> {
        let (project, root) = (self.project, self.project.checkout()?);
        last_plan::require_spent(project)?;
        Trial::remove_leftovers(project).await?;
        let (head, templates) = (project.repo.resolve("HEAD")?, Templates::load(root)?);
        let mut config = load_config(root, &project.env, &base_tree(project, head.clone()))?;
        let mut detected = detect_stack(project, self.started_in()?)?;
        if let Some(name) = self.agent {
            if let Some(common) =
                OwnAgent::common(name).filter(|_| !config.agents.contains_key(name))
            {
                config.agents.insert(name.into(), common);
                detected.agent_setting = OwnAgent::common_setting(name);
            }
            config.choose_agent(config.known_agent(name)?);
            detected.agent = Some(name.into());
        }
        self.input
            .summary()
            .iter()
            .for_each(|it| self.reporter.note(it));
        if root.join(CONFIG_FILE).exists() {
            let draft = self.draft(&config, &detected, &templates, false).await?;
            self.write(draft, &config, &templates)?;
            return Ok(beside_a_config(&config, &detected, self.reporter));
        }
        report_stack(&detected, self.reporter);
        let can_run = !config.fence || platform::has_fence();
        let trial = Trial::take(project)?.filter(|_| can_run);
        let settled = self
            .with_new_config(detected, &templates, trial.as_ref().zip(head.as_ref()))
            .await;
        if let Some(trial) = trial {
            trial.clear().await?;
        }
        settled
    }

    /// The user's folder, from the top of the checkout.
    fn started_in(&self) -> Result<&Path> {
        let inside = self.dir.strip_prefix(self.project.checkout()?);
        Ok(inside.unwrap_or("".as_ref()))
    }

    async fn with_new_config(
        &self,
        detected: Detected,
        templates: &Templates,
        place: Option<(&Trial, &Oid)>,
    ) -> Result<Settled> {
        let (project, reporter) = (self.project, self.reporter);
        let try_out = async |settings: &Detected| -> Result<Option<Outcome>> {
            match place.filter(|_| settings.check.is_some() || settings.setup.is_some()) {
                Some((trial, commit)) => Ok(Some(
                    trial
                        .run(&with_settings(project, settings)?, commit)
                        .await?,
                )),
                None => Ok(None),
            }
        };
        // Most guesses are right, so they are tried while the planner works.
        let mut early = Box::pin(maybe_done(try_out(&detected)));
        let config = with_settings(project, &detected)?;
        let mut planning =
            pin!(self.draft(&config, &detected, templates, !self.input.is_of_issues()));
        let draft = tokio::select! {
            biased;
            draft = &mut planning => draft?,
            () = &mut early => planning.await?,
        };
        let fixes_base = draft.proposal.tasks.iter().any(|task| task.fixes_base);
        let settings = draft.settings.clone();
        let config = with_settings(project, &settings)?;
        let written = self.write(draft, &config, templates)?;
        let mut settled = Settled::of(&settings, &config);
        if project.git.is_ignored(CONFIG_FILE)? {
            settled.warnings.push(format!(
                "git ignores {CONFIG_FILE}, so no other clone will have it. To see by which rule: git check-ignore -v {CONFIG_FILE}"
            ));
        }
        // The first task of a new project makes all that its commands need.
        let is_scaffold = fixes_base && detected.names.is_empty();
        let Some((trial, commit)) = place.filter(|_| !is_scaffold) else {
            return Ok(settled);
        };

        if settings.check.is_some() || settings.setup.is_some() {
            reporter.step(&trying(&settings));
        }
        let is_the_guess = (&settings.setup, &settings.check) == (&detected.setup, &detected.check);
        if is_the_guess {
            early.as_mut().await;
        }
        let guessed = early.as_mut().take_output().unwrap_or(Ok(None));
        drop(early);
        let guessed_counts = guessed.iter().flatten().next().map(Outcome::counts);
        let outcome = match is_the_guess {
            true => guessed,
            false => try_out(&settings).await,
        };
        let mut tried = match outcome {
            Ok(Some(outcome)) => Tried {
                settings: settings.clone(),
                outcome,
                diagnosis: None,
            },
            Ok(None) => return Ok(settled),
            Err(error) => {
                settled.warnings.push(format!(
                    "the commands could not be tried: {}",
                    describe(&error)
                ));
                return Ok(settled);
            }
        };
        let is_expected = fixes_base && tried.has_failing_tests();
        if tried.needs_correction() && !is_expected && !self.no_plan {
            let corrector = Corrector {
                project,
                config: &config,
                templates,
                trial,
                commit,
                reporter,
            };
            tried = corrector.correct(tried, &detected).await?;
        }
        if tried.settings != settings {
            let config = with_settings(project, &tried.settings)?;
            self.replace(&written, &tried.settings, &config, templates)?;
            (settled.setup, settled.check) = (config.setup, config.check);
        }
        match tried.needs_correction() {
            true => settled.warnings.push(tried.verdict()),
            false => settled.success = Some(tried.verdict()),
        }
        let narrowed = narrowing::warning(&tried, &detected, guessed_counts, try_out, reporter);
        settled.warnings.extend(narrowed.await);
        Ok(settled)
    }

    /// With `is_open`, the planner may correct the commands.
    async fn draft(
        &self,
        config: &Config,
        detected: &Detected,
        templates: &Templates,
        is_open: bool,
    ) -> Result<Draft> {
        let (project, root, input) = (self.project, self.project.checkout()?, self.input);
        if self.no_plan {
            let (proposal, settings) = (Proposal::default(), detected.clone());
            return Ok(Draft { proposal, settings });
        }
        let mission = input.for_planner(root);
        let mut brief = planner::brief(root, templates, &mission, detected, config, is_open)?;
        let folder = self.started_in()?.to_string_lossy();
        if !folder.is_empty() {
            brief = format!(
                "{}\n\nThe user wrote the mission in the folder `{folder}/`, so a path in it may start there.",
                brief.trim_end()
            );
        }
        if let Some(source) = input.source(root) {
            let source = templates.render("planner-source.md", &source)?;
            brief = format!("{}\n\n{source}", brief.trim_end());
        }
        let question = Question {
            fix: "run it again, or write the tasks yourself: swarm init --no-plan \"your mission\"",
            offers_agents: true,
            ..Question::for_a_plan(brief, "Study the repository and propose the plan.")
        };
        let tree = base_tree(project, project.repo.resolve("HEAD")?);
        let validate = |answer| {
            let (mut proposal, mut settings) = (Proposal::from_answer(answer)?, detected.clone());
            if input.is_of_issues() {
                grants::take_back(&mut proposal, config, &tree)?;
            }
            let mut config = config.clone();
            if is_open {
                settings.adopt(&proposal);
                config = with_settings(project, &settings)?;
            }
            let source = Source::new(
                project.plan_file(),
                proposal.to_yaml(&input.mission(root, &proposal)),
            );
            Plan::parse(&source, &config, &tree)?;
            Ok(Draft { proposal, settings })
        };
        planner::ask(project, config, question, validate, self.reporter).await
    }
}

/// The config as it will be once `settings` are written.
fn with_settings(project: &Project, settings: &Detected) -> Result<Config> {
    let own = Source::new(CONFIG_FILE, settings.config_yaml());
    let tree = base_tree(project, project.repo.resolve("HEAD")?);
    config_with(project.checkout()?, &project.env, &tree, Some(own))
}
