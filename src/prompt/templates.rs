//! The built-in templates, and the user's in place of them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use serde_json::Value;
use tera::{Context, Tera};

use crate::error::Problem;
use crate::plan::Source;
use crate::text;

pub const FOLDER: &str = ".swarm/templates";

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// The variables that a replacement must use if the built-in template does.
const ESSENTIAL: [&str; 6] = [
    "mission",
    "goal",
    "spec",
    "complete",
    "criteria",
    "instruction",
];

pub struct Templates(Tera);

impl Templates {
    pub fn load(root: &Path) -> Result<Self> {
        let mut templates = Self(Tera::new());
        for file in BUILT_IN.files() {
            let name = &*file.path().to_string_lossy();
            templates
                .0
                .add_raw_template(name, file.contents_utf8().unwrap_or_default())?;
            let path = format!("{FOLDER}/{name}");
            let Some(own) = Source::read(&root.join(&path), &path)? else {
                continue;
            };
            let expected = templates.variables(name)?;
            templates
                .0
                .add_raw_template(name, &own.text)
                .map_err(|error| problem(name, error))?;
            let used = templates.variables(name)?;
            if let Some(missing) = expected
                .difference(&used)
                .find(|name| ESSENTIAL.contains(&name.as_str()))
            {
                let cause =
                    format!("it does not use `{missing}`, which the agent cannot do without");
                return Err(problem(name, cause)
                    .hint(format!("add {{{{ {missing} }}}} to it"))
                    .into());
            }
        }
        Ok(templates)
    }

    fn variables(&self, name: &str) -> Result<BTreeSet<String>> {
        let used = self.0.get_template_variables(name)?.into_iter();
        Ok(used
            .flat_map(|variable| variable.split('.').next())
            .map(Into::into)
            .collect())
    }

    /// `values` is an object. Its texts are inserted as they are, and never rendered again.
    pub fn render(&self, name: &str, values: &Value) -> Result<String> {
        // tera takes an unknown variable in a condition for false, which would hide a typo.
        if let Some(unknown) = self
            .variables(name)?
            .iter()
            .find(|used| values.get(used).is_none())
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

fn problem(name: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("{FOLDER}/{name}: {cause}"))
        .hint("correct it, or delete it to use the built-in one")
}
