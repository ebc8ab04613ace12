//! Carries out the edit that a new plan or a round of QA has led to.
//!
//! It goes into the launched plan and into the plan file, each by itself. So the mission takes in
//! nothing that the user has written and not launched, and the next launch keeps the new tasks.

use anyhow::{Result, ensure};

use super::{Run, TICK};
use crate::error::describe;
use crate::model::EventKind;
use crate::plan::{Plan, PlanEdit, Slug, Source, TaskDraft};
use crate::spec::{self, Inputs, base_tree, plan_source};
use crate::state::Mission;
use crate::store::{digest, rewrite};

impl Run<'_> {
    /// Every step can be done again.
    pub(super) async fn edit_plan(&self) -> Result<()> {
        let (project, files) = (self.project, &self.project.files);
        let Some(edit) = &self.snapshot.follow_ups.edit else {
            return self.finish(|_| {});
        };
        // `stop` holds this lock while it waits for this process.
        let _lock = loop {
            match files.command_lock().try_take()? {
                Some(lock) => break lock,
                None if project.mission()?.stopped => return Ok(()),
                None => tokio::time::sleep(TICK).await,
            }
        };
        let old = project.mission()?;
        let tree = base_tree(project, project.repo.base(&old.base)?);
        let plan = match old.plan.with_edit(edit, &old.config, &tree) {
            Ok(plan) => plan,
            // The user has launched another plan since the edit was made.
            Err(problem) => return self.finish(|it| it.give_up_edit(&describe(&problem.into()))),
        };
        let unwritten = self.write_file(edit, &old.plan, &plan).err().map(|error| {
            let why = format!(
                "{} lacks what swarm changed in the plan: {}",
                project.plan_file(),
                describe(&error)
            );
            self.recorder.note(EventKind::Notice, &why);
            self.recorder.clean(&why)
        });
        let inputs = Inputs {
            name: old.layout.name.clone(),
            config: old.config.clone(),
            base: old.base.clone(),
            digest: String::new(),
            plan,
        };
        let stored = |slug| files.brief(slug).read_or_default();
        let any_brief = old.plan.tasks.first().map(|task| stored(&task.slug));
        let context = any_brief.transpose()?.unwrap_or_default().context;
        for task in (inputs.plan.tasks.iter()).filter(|it| edit.touches(it.slug.as_str())) {
            spec::render(project, &inputs, Some(&task.slug))?;
            let launched = (context.as_str(), &stored(&task.slug)?);
            for (slug, brief) in spec::briefs_as_launched(project, &inputs, task, launched)? {
                files.store_brief(&slug, &brief)?;
            }
            if old.plan.task(&task.slug).is_none() {
                self.pass_on_users_words(&task.slug)?;
            }
        }
        files.mission().write(&self.with_plan(&old, inputs.plan))?;
        self.finish(|follow_ups| {
            follow_ups.edit = None;
            (follow_ups.unwritten_edits).extend(unwritten.map(|why| (old.launch, why)));
        })
    }

    /// What the user has told a stuck task holds for each task that comes of it.
    fn pass_on_users_words(&self, new: &Slug) -> Result<()> {
        let replans = &self.snapshot.follow_ups.replans;
        let Some(replan) = replans.last().filter(|it| it.added.contains(new)) else {
            return Ok(());
        };
        let (files, messages) = (&self.project.files, self.users_words(&replan.slug)?);
        let _lock = files.task_lock(new.as_str()).take()?;
        files.record(new).update(|record| {
            (record.messages_read, record.messages) = (messages.len(), messages);
        })
    }

    /// It renews no limit, and the base is not checked again.
    fn with_plan(&self, old: &Mission, plan: Plan) -> Mission {
        let mut mission = old.clone();
        let lacks = |plan: &Plan, slug: &&Slug| plan.task(slug).is_none();
        let [before, after] =
            [&old.plan, &plan].map(|it| it.with_attempts().map(|task| &task.slug));
        for slug in before.filter(|slug| lacks(&plan, slug)) {
            mission.rounds.remove(slug);
            mission.dropped.push(slug.clone());
        }
        for slug in after.filter(|slug| lacks(&old.plan, slug)) {
            mission.rounds.insert(slug.clone(), old.launch);
            // The request to land covers a new task only if it covered the one that it comes from.
            if old
                .left_out
                .contains(self.snapshot.follow_ups.origin_of(slug))
            {
                mission.left_out.insert(slug.clone());
            }
        }
        mission.plan = plan;
        mission
    }

    /// `old` and `new` are the launched plan before and after `edit`.
    fn write_file(&self, edit: &PlanEdit, old: &Plan, new: &Plan) -> Result<()> {
        let (project, spent) = (self.project, self.project.files.spent_plan());
        let source = plan_source(project)?;
        let written = Inputs::with_plan(project, &source)?;
        ensure!(
            written.plan.mission == old.mission,
            "it holds another mission"
        );
        let slugs = edit.tasks.iter().map(|it| &it.slug).chain(&edit.remove);
        for slug in slugs {
            let [written, old, new] =
                [&written.plan, old, new].map(|it| it.find(slug).ok().map(TaskDraft::from));
            ensure!(
                written == old || written == new,
                "you have changed {slug} there"
            );
        }
        let edited = Source::new(project.plan_file(), edit.apply(&source)?);
        Inputs::with_plan(project, &edited)?;
        // A file that was as launched still is.
        if spent.read()?.as_ref() == Some(&written.digest) {
            spent.write(&digest(&edited.text)?)?;
        }
        rewrite(
            &project.checkout()?.join(project.plan_file()),
            edited.text.as_bytes(),
        )
    }
}
