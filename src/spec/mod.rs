//! From the files in `.swarm/` to what each worker reads.

pub mod editor;
mod inputs;
pub mod last_plan;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

pub use inputs::{
    CONFIG_FILE, CONTEXT_FILE, Inputs, base_tree, config_with, detect_stack, entry_on_disk,
    load_config, plan_source,
};

use crate::model::Brief;
use crate::plan::{MissionName, Pattern, Plan, Slug, Source, Task};
use crate::prompt::Templates;
use crate::prompt::promise::Promise;
use crate::state::Project;
use crate::store::{digest, optional, write_if_changed};

/// A spec names this many other tasks, so that specs do not grow with the square of the plan.
const OTHERS_LISTED: usize = 30;

pub struct Rendered {
    pub briefs: BTreeMap<Slug, Brief>,
    /// The tasks whose specs hold edits of the user's.
    pub edited: Vec<Slug>,
}

/// What every agent of a mission reads: AGENT.md in the checkout at `root`, then the plan's notes.
pub fn context(root: &Path, plan: &Plan) -> Result<String> {
    let general = project_notes(root)?;
    if plan.notes.is_empty() {
        return Ok(general);
    }
    let all = format!(
        "{}\n\n# Notes on this mission\n\n{}\n",
        general.trim_end(),
        plan.notes
    );
    Ok(all.trim_start().into())
}

/// The text of AGENT.md, which is empty if there is none.
pub fn project_notes(root: &Path) -> Result<String> {
    let source = Source::read(&root.join(CONTEXT_FILE), CONTEXT_FILE)?;
    Ok(source.map(|source| source.text).unwrap_or_default())
}

/// Renders the spec and the prompt of each task, or of `only`, into `.swarm/`.
pub fn render(project: &Project, inputs: &Inputs, only: Option<&Slug>) -> Result<Rendered> {
    let root = project.checkout()?;
    let templates = Templates::load(root)?;
    let context = context(root, &inputs.plan)?;
    let mut rendered = Rendered {
        briefs: BTreeMap::new(),
        edited: Vec::new(),
    };
    // All is rendered before anything is written, so that a bad template changes nothing.
    let mut fresh_specs = Vec::new();
    for task in inputs
        .plan
        .tasks
        .iter()
        .filter(|task| only.is_none_or(|only| task.slug == *only))
    {
        let slug = &task.slug;
        let values = values(inputs, task);
        let fresh = templates.render("spec.md", &values)?;
        let name = inputs.name.spec_file(slug);
        // With other line ends, every line would count as edited.
        let on_disk = Source::read(&root.join(&name), &name)?;
        let on_disk = on_disk.map(|source| source.text.replace("\r\n", "\n"));
        let last = optional(fs_err::read_to_string(project.files.rendered_spec(slug)))?;
        let spec = keep_edits(last.as_deref(), on_disk.as_deref(), &fresh)?;
        if spec != fresh {
            rendered.edited.push(slug.clone());
        }
        let briefs = briefs(
            &templates,
            values,
            (&inputs.name, task),
            [&fresh, &spec, &context],
        )?;
        rendered.briefs.extend(briefs);
        fresh_specs.push((slug, fresh));
    }
    let prompts = root.join(inputs.name.folder()).join("prompts");
    write_if_changed(&prompts.join(".gitignore"), "*\n")?;
    for (slug, brief) in rendered.briefs.iter().filter(|it| !it.0.is_attempt()) {
        write_if_changed(&root.join(inputs.name.spec_file(slug)), &brief.spec)?;
        write_if_changed(&prompts.join(format!("{slug}.md")), &brief.prompt)?;
    }
    for (slug, fresh) in fresh_specs {
        write_if_changed(&project.files.rendered_spec(slug), &fresh)?;
    }
    Ok(rendered)
}

/// The briefs for a task that swarm itself has added or changed. They hold the `context` and the
/// edits that were launched, in the task's `earlier` brief, and none that the user has made since.
pub fn briefs_as_launched(
    project: &Project,
    inputs: &Inputs,
    task: &Task,
    (context, earlier): (&str, &Brief),
) -> Result<BTreeMap<Slug, Brief>> {
    let (templates, values) = (Templates::load(project.checkout()?)?, values(inputs, task));
    let (fresh, unedited) = (
        templates.render("spec.md", &values)?,
        earlier.unedited.as_deref(),
    );
    let spec = keep_edits(unedited, unedited.and(Some(&earlier.spec)), &fresh)?;
    briefs(
        &templates,
        values,
        (&inputs.name, task),
        [&fresh, &spec, context],
    )
}

/// For a task and its competing attempts. `spec` is `fresh` with the user's edits.
fn briefs(
    templates: &Templates,
    mut values: Value,
    (name, task): (&MissionName, &Task),
    [fresh, spec, context]: [&str; 3],
) -> Result<BTreeMap<Slug, Brief>> {
    values["spec"] = spec.trim_end().into();
    values["context"] = context.trim().into();
    let mut brief_of = |worker: &Task| {
        values["branch"] = name.branch(&worker.slug).into();
        let brief = Brief {
            edits: Some(digest_of_edits(fresh, spec)?),
            unedited: (spec != fresh).then(|| fresh.into()),
            spec: spec.into(),
            prompt: templates.render("prompt.md", &values)?,
            context: context.into(),
        };
        Ok((worker.slug.clone(), brief))
    };
    task.with_attempts().map(&mut brief_of).collect()
}

/// The user's edits and the plan's changes together. Where both changed a line, both versions stay.
fn keep_edits(last: Option<&str>, on_disk: Option<&str>, fresh: &str) -> Result<String> {
    let (last, edited) = match (last, on_disk) {
        (Some(last), Some(edited)) if last != edited && last != fresh => (last, edited),
        (_, Some(edited)) if last != Some(edited) => return Ok(edited.into()),
        _ => return Ok(fresh.into()),
    };
    let [last, edited, fresh] = [last, edited, fresh].map(|text| {
        let mut input = git2::MergeFileInput::new();
        input.content(text.as_bytes());
        input
    });
    let mut options = git2::MergeFileOptions::new();
    let merged = git2::merge_file(
        &last,
        &edited,
        &fresh,
        Some(options.favor(git2::FileFavor::Union)),
    )?;
    Ok(String::from_utf8_lossy(merged.content()).into_owned())
}

/// This digest stays the same when the plan changes the rest of the spec.
fn digest_of_edits(fresh: &str, spec: &str) -> Result<String> {
    let [fresh, spec] = [fresh, spec].map(|text| BTreeSet::from_iter(text.lines()));
    let edited = fresh
        .symmetric_difference(&spec)
        .filter(|line| !line.trim().is_empty());
    digest(Vec::from_iter(edited.copied()).join("\n"))
}

/// What the templates can use. `docs/templates.md` lists it.
fn values(inputs: &Inputs, task: &Task) -> Value {
    let Inputs {
        config, plan, base, ..
    } = inputs;
    fn shown<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Vec<String> {
        patterns.into_iter().map(Pattern::to_string).collect()
    }
    let summary = |task: &Task| {
        let goal = crate::text::one_line(&task.goal, 200);
        json!({ "slug": task.slug, "goal": goal, "owns": shown(task.scope.writable()) })
    };
    let others = || plan.tasks.iter().filter(|other| other.slug != task.slug);
    let needs = task.needs.iter().filter_map(|need| plan.task(need));
    json!({
        "mission": plan.mission,
        "base": base,
        "questions": plan.questions,
        "slug": task.slug,
        "branch": inputs.name.branch(&task.slug),
        "goal": task.goal,
        "acceptance": task.acceptance,
        "create": shown(&task.scope.create),
        "modify": shown(&task.scope.modify),
        "read": shown(&task.scope.read),
        "never": shown(&task.scope.never),
        "shared": shown(config.shared.iter().map(|shared| &shared.path)),
        "protect": shown(&config.protect),
        "checks": Vec::from_iter([&config.check, &task.check].into_iter().flatten()),
        "fixes_base": task.fixes_base,
        "new_tests": task.new_tests,
        "needs": needs.map(summary).collect::<Vec<_>>(),
        "others": others().take(OTHERS_LISTED).map(summary).collect::<Vec<_>>(),
        "more_others": others().count().saturating_sub(OTHERS_LISTED),
        "fence": config.fence,
        "network": config.network != crate::plan::NetworkSetting::Open,
        "complete": Promise::Complete.line(&task.slug),
        "blocked": Promise::Blocked.line(&task.slug),
        "spec": "",
        "context": "",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_and_changes_to_the_plan_both_survive() {
        let (last, fresh) = ("goal 1\n\nscope\n\nend\n", "goal 2\n\nscope\n\nend\n");
        let merged = |on_disk| keep_edits(Some(last), on_disk, fresh).unwrap();
        assert_eq!(merged(None), fresh);
        assert_eq!(merged(Some(last)), fresh);
        assert_eq!(
            merged(Some("goal 1\n\nscope\n\nend\nnote\n")),
            "goal 2\n\nscope\n\nend\nnote\n"
        );
        assert_eq!(
            merged(Some("my goal\n\nscope\n\nend\n")),
            "my goal\ngoal 2\n\nscope\n\nend\n"
        );
        assert_eq!(
            keep_edits(None, Some("all mine\n"), fresh).unwrap(),
            "all mine\n"
        );
    }
}
