//! Has the planner answer a task's dead end.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Interruption, NewPlan, Run, StuckTask};
use crate::agent::{AgentModel, RunRequest};
use crate::attempt::account_of;
use crate::gate::{Breach, Rules};
use crate::model::EventKind;
use crate::plan::{Pattern, Slug, Task, TaskDraft};
use crate::prompt::Templates;
use crate::spec::base_tree;
use crate::state::{Awaits, Replan, ReplanOutcome, Snapshot, TaskStatus};
use crate::text;

/// The planner hears of this many other tasks, and of this many dead ends.
const OTHERS_SHOWN: usize = 100;
const DEAD_ENDS_SHOWN: usize = 4;

impl Run<'_> {
    pub(super) async fn replan(&self, slug: &Slug) -> Result<()> {
        let awaiting = |snapshot: &Snapshot| {
            let task = snapshot
                .task(slug)
                .filter(|it| it.awaits == Some(Awaits::NewPlan));
            task.map(|it| it.record.dead_ends.len())
        };
        let (snapshot, before) = (&self.snapshot, awaiting(&self.snapshot));
        let planned = snapshot.mission.plan.task(slug).zip(snapshot.task(slug));
        let Some((task, status)) = planned.filter(|_| before.is_some()) else {
            return self.finish(|_| {});
        };
        let answer = match self
            .unless_interrupted(self.ask_planner(task, status))
            .await?
        {
            Err(Interruption::Stopped) => return Ok(()),
            Err(Interruption::Late(why)) => Err(why),
            Ok(answer) => answer?,
        };
        // What the user has done to the task or the plan meanwhile comes first.
        let now = Snapshot::read(self.project)?;
        if awaiting(&now) != before && now.overrun().is_none()
            || now.mission.plan != snapshot.mission.plan
        {
            return self.finish(|_| {});
        }
        let (outcome, edit, account) = match answer {
            Ok(NewPlan {
                edit: None,
                account,
            }) => (ReplanOutcome::GivenUp, None, account),
            Ok(NewPlan { edit, account }) => (ReplanOutcome::Changed, edit, account),
            Err(why) => (
                ReplanOutcome::Failed,
                None,
                format!("the planner gave no plan: {why}"),
            ),
        };
        let drafts = edit.iter().flat_map(|edit| &edit.tasks);
        let slugs = drafts.filter_map(|draft| draft.slug.parse().ok());
        let replan = Replan {
            added: slugs.filter(|it| snapshot.task(it).is_none()).collect(),
            outcome,
            ..snapshot.no_new_plan(status, self.recorder.clean(&account))
        };
        let news = format!("{slug}: {}", replan.account);
        self.finish(|follow_ups| {
            follow_ups.replans.push(replan);
            follow_ups.edit = edit;
        })?;
        self.recorder.note(EventKind::Rescue, news);
        Ok(())
    }

    async fn ask_planner(
        &self,
        task: &Task,
        status: &TaskStatus,
    ) -> Result<Result<NewPlan, String>> {
        let (project, snapshot) = (self.project, &self.snapshot);
        let mission = &snapshot.mission;
        let doing = format!("{} plans {} anew", mission.config.agent, task.slug);
        self.recorder.note(EventKind::Turn, doing);
        let worktree = Some(mission.layout.worktree(task.slug.as_str())).filter(|it| it.is_dir());
        let request = RunRequest {
            brief: self.brief(task, status, worktree.is_some())?,
            prompt: "Find out why the task is stuck, and give the new plan for it.".into(),
            schema: Some(NewPlan::schema()),
            ..RunRequest::default()
        };
        let launcher = self.launcher(
            "_planner",
            &worktree.unwrap_or(mission.layout.checkout.clone()),
        )?;
        let rules = Rules::new(project, mission, task, &[])?;
        let can_be_needed = |slug: &Slug| {
            let is_alive = snapshot
                .task(slug)
                .is_some_and(|it| !it.state.is_dead_end());
            is_alive && mission.rounds.contains_key(slug)
        };
        let stuck = StuckTask {
            task,
            revision: mission,
            tree: &base_tree(project, snapshot.base_tip.clone()),
            is_protected: &|path| rules.breach(path) == Some(Breach::Protected),
            can_be_needed: &can_be_needed,
            is_taken: &|slug| {
                let has_branch = project
                    .repo
                    .tip(&self.project.files.name().branch(slug))
                    .is_ok_and(|it| it.is_some());
                has_branch || project.files.record(slug).path().exists()
            },
        };
        // The plan goes into a file of the user's, and the planner may have read a secret.
        let validate = |answer: Value| stuck.new_plan(self.recorder.clean_all(&answer)?);
        let agents = AgentModel::of_config(&mission.config)?;
        self.ask(agents, launcher, (request, "plan"), validate)
            .await
    }

    /// The user's own lines in the task's spec, and their messages to it.
    pub(super) fn users_words(&self, slug: &Slug) -> Result<Vec<String>> {
        let files = &self.project.files;
        let added = files.brief(slug).read_or_default()?.added_lines();
        let added =
            (!added.is_empty()).then(|| format!("I added this to the spec of {slug}:\n{added}"));
        let messages = files.record(slug).read_or_default()?.messages;
        Ok(added.into_iter().chain(messages).collect())
    }

    /// Renders `replan.md`. `docs/templates.md` lists the values that it can use.
    fn brief(&self, task: &Task, status: &TaskStatus, has_worktree: bool) -> Result<String> {
        let (snapshot, record) = (&self.snapshot, &status.record);
        let (mission, follow_ups) = (&snapshot.mission, &snapshot.follow_ups);
        let others = snapshot.planned().filter(|(it, _)| it.slug != task.slug);
        let others = others.take(OTHERS_SHOWN).map(|(other, status)| {
            json!({
                "slug": other.slug,
                "state": status.state,
                "goal": text::one_line(&other.goal, 300),
                "needs": other.needs,
                "owns": Vec::from_iter(other.scope.writable().map(Pattern::to_string)),
            })
        });
        let origin = follow_ups.origin_of(&task.slug);
        let earlier = follow_ups.replans.iter().filter(|it| it.origin == *origin);
        let dead_ends = record.dead_ends.iter().rev().take(DEAD_ENDS_SHOWN).rev();
        let brief = self
            .project
            .files
            .brief(&task.slug)
            .read()?
            .unwrap_or_default();
        let shared = mission.config.shared.iter().map(|it| it.path.to_string());
        let draft = TaskDraft {
            agent: None,
            model: None,
            ..task.into()
        };
        let values = json!({
            "mission": mission.plan.mission,
            "context": brief.context.trim(),
            "slug": task.slug,
            "task": serde_json::to_string_pretty(&draft)?,
            "branch": record.owns_branch.then(|| self.project.files.name().branch(&task.slug)),
            "has_worktree": has_worktree,
            "base": mission.base,
            "check": mission.config.check,
            "shared": Vec::from_iter(shared),
            "protect": Vec::from_iter(mission.config.protect.iter().map(Pattern::to_string)),
            "attempts": Vec::from_iter(dead_ends.map(account_of)),
            "messages": self.users_words(&task.slug)?,
            "earlier_plans": Vec::from_iter(earlier.map(|it| format!("{}: {}", it.slug, it.account))),
            "others": Vec::from_iter(others),
        });
        Templates::load(&mission.layout.checkout)?.render("replan.md", &values)
    }
}
