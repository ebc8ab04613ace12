//! What the user has edited since the launch. A running swarm takes that in with a revision.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::plan::{Config, Plan, Source};
use crate::spec::{self, CONFIG_FILE, CONTEXT_FILE, Inputs};
use crate::state::{Mission, Project};
use crate::text;

/// One line for each edit. `written` is the plan file without the revision, and `revised` with it.
pub(super) fn edits(
    project: &Project,
    launched: &Mission,
    written: &Plan,
    revised: &Inputs,
) -> Result<Vec<String>> {
    let plans = [&launched.plan, written, &revised.plan];
    let mut edits = Vec::new();
    let slugs = plans.iter().flat_map(|it| &it.tasks).map(|it| &it.slug);
    for slug in BTreeSet::from_iter(slugs) {
        match plans.map(|plan| plan.task(slug)) {
            [None, Some(_), Some(_)] => edits.push(format!("the new task {slug}")),
            [Some(_), None, None] => edits.push(format!("the removal of {slug}")),
            [Some(launched), Some(written), Some(revised)] => {
                edits.extend(in_keys(slug.as_str(), [launched, written, revised])?)
            }
            _ => {}
        }
    }
    let without_tasks = plans.map(|plan| Plan {
        tasks: Vec::new(),
        ..plan.clone()
    });
    edits.extend(in_keys(&project.plan_file(), without_tasks.each_ref())?);
    let was = own_config(&launched.config, &launched.plan);
    let is = own_config(&revised.config, &revised.plan);
    edits.extend(in_keys(CONFIG_FILE, [&was, &is, &is])?);

    let root = project.checkout()?;
    let (context, mut has_new_context) = (spec::context(root, &launched.plan)?, false);
    for slug in launched.plan.tasks.iter().map(|task| &task.slug) {
        let Some(brief) = project.files.brief(slug).read()? else {
            continue;
        };
        has_new_context |= brief.context != context;
        let name = launched.layout.name.spec_file(slug);
        let spec = Source::read(&root.join(&name), &name)?;
        let is_edited = spec.is_some_and(|it| !it.text.lines().eq(brief.spec.lines()));
        edits.extend(is_edited.then_some(name));
    }
    edits.extend(has_new_context.then(|| CONTEXT_FILE.into()));
    Ok(edits)
}

/// The config without the `shared` entries that come from the plan.
fn own_config(config: &Config, plan: &Plan) -> Config {
    let mut config = config.clone();
    let own = config.shared.len().saturating_sub(plan.shared.len());
    config.shared.truncate(own);
    config
}

/// Names the keys that the user has changed, unless the revision changes them back.
fn in_keys<T: Serialize>(name: &str, versions: [&T; 3]) -> Result<Option<String>> {
    let [launched, written, revised] = versions.map(serde_json::to_value);
    let (launched, written, revised) = (launched?, written?, revised?);
    let keys = [&launched, &written].map(Value::as_object);
    let mut keys = BTreeSet::from_iter(keys.into_iter().flatten().flat_map(Map::keys));
    keys.retain(|&key| launched[key] != written[key] && launched[key] != revised[key]);
    let keys = text::list(keys.iter().map(|key| format!("`{key}`")), usize::MAX);
    Ok((!keys.is_empty()).then(|| format!("{keys} of {name}")))
}
