//! The built-in templates, and the user's in place of them.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use tera::{Context, Tera};

use crate::error::Problem;
use crate::plan::Source;
use crate::text;

const FOLDER: &str = ".swarm/templates";

/// Each with the variables that no replacement may leave out.
const BUILT_IN: &[(&str, &str, &[&str])] = &[
    ("AGENT.md", include_str!("../../templates/AGENT.md"), &[]),
    (
        "planner.md",
        include_str!("../../templates/planner.md"),
        &["mission"],
    ),
    (
        "prompt.md",
        include_str!("../../templates/prompt.md"),
        &["mission", "spec", "complete"],
    ),
    (
        "spec.md",
        include_str!("../../templates/spec.md"),
        &["goal"],
    ),
];

pub struct Templates(Tera);

impl Templates {
    pub fn load(root: &Path) -> Result<Self> {
        let mut tera = Tera::new();
        for (name, built_in, required) in BUILT_IN {
            let path = format!("{FOLDER}/{name}");
            let own = Source::read(&root.join(&path), &path)?;
            let text = own.as_ref().map_or(*built_in, |source| &source.text);
            tera.add_raw_template(name, text)
                .map_err(|error| problem(name, error))?;
            let used = tera.get_template_variables(name)?;
            if let Some(missing) = required
                .iter()
                .find(|name| !used.iter().any(|used| root_of(used) == **name))
            {
                let cause =
                    format!("it does not use `{missing}`, which the agent cannot do without");
                return Err(problem(name, cause)
                    .hint(format!("add {{{{ {missing} }}}} to it"))
                    .into());
            }
        }
        Ok(Self(tera))
    }

    /// `values` is an object. Its texts are inserted as they are, and never rendered again.
    pub fn render(&self, name: &str, values: &Value) -> Result<String> {
        // tera takes an unknown variable in a condition for false, which would hide a typo.
        let used = self.0.get_template_variables(name)?;
        if let Some(unknown) = used
            .into_iter()
            .map(root_of)
            .filter(|used| values.get(used).is_none())
            .min()
        {
            let known = values
                .as_object()
                .into_iter()
                .flat_map(|values| values.keys());
            let problem = problem(name, format!("there is no variable `{unknown}`"));
            return Err(problem
                .hint(format!("use one of {}", text::list(known, 50)))
                .into());
        }
        let context = Context::from_serialize(values)?;
        Ok(self
            .0
            .render(name, &context)
            .map_err(|error| problem(name, error))?)
    }
}

fn root_of(variable: &str) -> &str {
    variable.split('.').next().unwrap_or(variable)
}

fn problem(name: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("{FOLDER}/{name}: {cause}"))
        .hint("correct it, or delete it to use the built-in one")
}
