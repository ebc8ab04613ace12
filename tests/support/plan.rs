//! Builds the tasks of a plan.

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Task(pub(super) Value);

/// A task that owns the folder `<slug>/`, which is where the scripted agent's `work` writes.
pub fn task(slug: &str) -> Task {
    Task(json!({
        "slug": slug,
        "goal": format!("Build the {slug} part."),
        "scope": { "create": [format!("{slug}/**")] },
    }))
}

impl Task {
    /// Sets any key, such as `goal`, `agent`, `model` or `acceptance`.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }

    pub fn check(self, command: &str) -> Self {
        self.with("check", command)
    }

    pub fn needs(mut self, slug: &str) -> Self {
        push(&mut self.0["needs"], slug);
        self
    }

    pub fn create(self, pattern: &str) -> Self {
        self.scope("create", pattern)
    }

    pub fn modify(self, pattern: &str) -> Self {
        self.scope("modify", pattern)
    }

    pub fn read(self, pattern: &str) -> Self {
        self.scope("read", pattern)
    }

    pub fn never(self, pattern: &str) -> Self {
        self.scope("never", pattern)
    }

    fn scope(mut self, kind: &str, pattern: &str) -> Self {
        push(&mut self.0["scope"][kind], pattern);
        self
    }
}

fn push(list: &mut Value, item: &str) {
    match list {
        Value::Array(items) => items.push(item.into()),
        _ => *list = json!([item]),
    }
}
