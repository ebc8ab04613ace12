//! Plans that swarm writes: the planner's proposal and the skeleton.
//!
//! A draft is unchecked. It becomes text, and that text goes through [`super::Plan::parse`].

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value as Json, json};

use super::emit::Lines;
use super::pattern::Pattern;
use super::schema::strict_object;
use super::task::{Requirement, Task};

const HEADER: &str = "\
Edit this plan freely, then check it with `swarm spec`.
A task may write what `create` and `modify` match. Two tasks may write the same file only if one
`needs` the other. In patterns, `*` stays inside a folder and `**` crosses folders.";

const SAMPLE_TASKS: &str = r#"- slug: auth                    # names the branch and the worktree
  goal: Users can sign up and log in.
  scope:
    create: [src/auth/]
    modify: [src/app.rs]
    read: [src/db.rs]           # optional, like all that follows
    never: ["**/*.sql"]         # quote a pattern that starts with *
  acceptance:
    - A wrong password gives 401.
  check: cargo test auth        # on top of the project's check

- slug: admin
  goal: Admins see a list of users.
  needs: [auth]                 # starts from auth's finished work
  scope:
    create: [src/admin/]"#;

/// What the planner answers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proposal {
    pub requirements: Vec<Requirement>,
    pub tasks: Vec<TaskDraft>,
    /// In a revision, the slugs of the tasks that stay as they are.
    pub unchanged: Vec<String>,
    /// `None` leaves those of a plan that is revised.
    pub questions: Option<Vec<String>>,
    pub secrets: Vec<String>,
    /// Notes for a new AGENT.md, or else for the plan.
    pub context: String,
    /// These two make the mission of a list or a long document.
    #[serde(deserialize_with = "blank_as_none")]
    pub title: Option<String>,
    #[serde(deserialize_with = "blank_as_none")]
    pub summary: Option<String>,
    #[serde(flatten)]
    pub commands: Commands,
    pub shared: Vec<SharedDraft>,
}

/// For a new config. `None` leaves the command that swarm has proposed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commands {
    #[serde(deserialize_with = "blank_as_none")]
    pub check: Option<String>,
    #[serde(deserialize_with = "blank_as_none")]
    pub setup: Option<String>,
    #[serde(deserialize_with = "blank_as_none")]
    pub serve: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedDraft {
    pub path: String,
    #[serde(deserialize_with = "blank_as_none")]
    pub regenerate: Option<String>,
    /// It is shared in this mission only, unlike a manifest or a lockfile.
    pub central: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskDraft {
    pub slug: String,
    pub goal: String,
    pub scope: ScopeDraft,
    pub acceptance: Vec<String>,
    #[serde(deserialize_with = "blank_as_none")]
    pub check: Option<String>,
    pub needs: Vec<String>,
    pub fixes_base: bool,
    pub new_tests: Option<bool>,
    /// The user's choice and never the planner's, like `model`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeDraft {
    pub create: Vec<String>,
    pub modify: Vec<String>,
    pub read: Vec<String>,
    pub never: Vec<String>,
}

/// Models write `null` for a field that they mean to leave out. Who works on a task is not theirs
/// to choose.
fn clean_answer(value: &mut Json) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(clean_answer),
        Json::Object(fields) => {
            fields.retain(|key, field| !field.is_null() && key != "agent" && key != "model");
            fields.values_mut().for_each(clean_answer);
        }
        _ => {}
    }
}

fn blank_as_none<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.filter(|text| !text.trim().is_empty()))
}

fn text(about: &str) -> Json {
    json!({ "type": "string", "description": about })
}

fn optional(about: &str) -> Json {
    json!({ "type": ["string", "null"], "description": about })
}

fn texts(about: &str) -> Json {
    json!({ "type": "array", "items": { "type": "string" }, "description": about })
}

fn flag(about: &str) -> Json {
    json!({ "type": "boolean", "description": about })
}

/// The schema of a [`TaskDraft`] in an agent's answer.
pub fn task_schema() -> Json {
    let scope = strict_object(json!({
        "create": texts("New files and folders. One pattern each, relative to the repository root: \
            `dir/` is all below it, `*` stays inside a folder, `**` crosses folders."),
        "modify": texts("Existing files that the task may change or delete."),
        "read": texts("Files to read first."),
        "never": texts("Exceptions to `create` and `modify`: files that must not change."),
    }));
    let task = strict_object(json!({
        "slug": text("A short unique name: lowercase letters, digits and `-`."),
        "goal": text("What is true once the task is done, for a worker who knows nothing else."),
        "scope": scope,
        "acceptance": texts("Criteria that can be observed, one each."),
        "check": optional("A shell command that fails now and passes once the task is done. Every \
            command of a pipeline must succeed."),
        "needs": texts("Slugs of the tasks whose work this one starts from. Two tasks may write \
            the same file only if one needs the other, or if it is under `shared`."),
        "fixes_base": flag("True for at most one task: the one that scaffolds the project or \
            makes its failing check pass. It runs before all others."),
        "new_tests": flag("False only for a task that changes no behaviour, such as a \
            refactoring. Otherwise some test must fail without the task's code."),
    }));
    // A plan that leaves `new_tests` out gets the stricter value.
    with_optional(task, &["new_tests"])
}

fn with_optional(mut object: Json, names: &[&str]) -> Json {
    if let Some(required) = object["required"].as_array_mut() {
        required.retain(|name| !names.iter().any(|optional| name == optional));
    }
    object
}

/// The schema of a [`Proposal`].
pub fn proposal_schema() -> Json {
    let requirement = strict_object(json!({
        "text": text("One thing that the mission asks for, in a line, in the mission's own words."),
        "tasks": texts("Slugs of the tasks that see to it. Empty if none does."),
    }));
    let shared = strict_object(json!({
        "path": text("A file, relative to the repository root."),
        "regenerate": optional("For a lockfile: the shell command that brings it in line with the \
            manifests."),
        "central": flag("True for a file to which several tasks each add a few lines. False for a \
            manifest or a lockfile."),
    }));
    let proposal = strict_object(json!({
        "requirements": {
            "type": "array",
            "items": requirement,
            "description": "All that the mission asks for. Always give this.",
        },
        "tasks": { "type": "array", "items": task_schema() },
        "unchanged": texts("Only when you revise a plan: the slugs of the tasks that stay exactly \
            as they are. A task that is neither here nor under `tasks` is removed."),
        "questions": texts("What the mission leaves open and the user should settle before launch."),
        "secrets": texts("Names, never values, of environment variables that the work needs."),
        "context": text("Markdown notes that every worker should read."),
        "title": optional("Only if you are asked for it: the mission in a few words."),
        "summary": optional("Only if you are asked for it: the mission in a few sentences."),
        "check": optional("Only if you are asked to correct it: the shell command that runs the \
            project's tests."),
        "setup": optional("Only if you are asked to correct it: the shell command that installs \
            the project's dependencies."),
        "serve": optional("Only if you are asked to correct it: the shell command that serves a \
            web app on 127.0.0.1:$SWARM_PORT."),
        "shared": {
            "type": "array",
            "items": with_optional(shared, &["central"]),
            "description": "Files that any task may change: central ones, such as a changelog, a \
                module list or a router. For a project with no known stack, also its manifests \
                and lockfiles.",
        },
    }));
    with_optional(proposal, &["requirements", "unchanged", "title", "summary"])
}

impl Proposal {
    pub fn from_answer(mut answer: Json) -> serde_json::Result<Self> {
        clean_answer(&mut answer);
        serde_json::from_value(answer)
    }

    /// The text of plan.yaml. Each text reads back the same, apart from the space around it and
    /// the CR of a CRLF.
    pub fn to_yaml(&self, mission: &str) -> String {
        let mut lines = opening(mission);
        let shared = Vec::from_iter(self.shared.iter().map(SharedDraft::written));
        for (key, value, about) in [
            (
                "questions",
                json!(self.questions),
                "Put your answers into the mission or the goals, and delete what is settled.",
            ),
            (
                "secrets",
                json!(self.secrets),
                "Set these environment variables before `swarm launch`.",
            ),
            (
                "shared",
                json!(shared),
                "Any task may change these. Where two only add lines at one place, both are kept.",
            ),
            (
                "notes",
                json!(self.context),
                "Every agent of this mission reads this after AGENT.md.",
            ),
            (
                "requirements",
                json!(self.requirements),
                "What the mission asks for. Nobody will work on one that has `tasks: []`.",
            ),
        ] {
            if !is_default(key, &value) {
                lines.comment(about);
                lines.field(key, &value);
                lines.line("");
            }
        }
        lines.line("tasks:");
        lines.nested("  ", &task_list(&self.tasks));
        lines.finish()
    }
}

/// A plan whose tasks the user has yet to write.
pub fn skeleton(mission: &str) -> String {
    let mut sample = Lines::default();
    sample.comment(SAMPLE_TASKS);
    let mut lines = opening(mission);
    lines.line("tasks:");
    lines.nested("  ", &sample.finish());
    lines.finish()
}

fn opening(mission: &str) -> Lines {
    let mut lines = Lines::default();
    lines.comment(HEADER);
    lines.text("mission", mission);
    lines.line("");
    lines
}

pub(super) fn task_list(tasks: &[TaskDraft]) -> String {
    let entry = |task: &TaskDraft| {
        let mut lines = Lines::default();
        lines.item(&task.written());
        lines.finish()
    };
    Vec::from_iter(tasks.iter().map(entry)).join("\n")
}

/// Whether a key with this value means the same as no key.
pub(super) fn is_default(key: &str, value: &Json) -> bool {
    match value {
        Json::Bool(flag) => *flag == (key == "new_tests"),
        Json::String(text) => text.trim().is_empty(),
        Json::Array(items) => items.is_empty(),
        _ => value.is_null(),
    }
}

/// `value` without the keys that need not be written.
pub(super) fn without_defaults(mut value: Json) -> Json {
    if let Json::Object(fields) = &mut value {
        fields.retain(|key, field| !is_default(key, field));
        (fields.values_mut()).for_each(|field| *field = without_defaults(field.take()));
    }
    value
}

impl TaskDraft {
    /// Reads a task of an agent's answer, which cannot set `agent` or `model`.
    pub fn from_answer(mut answer: Json) -> serde_json::Result<Self> {
        clean_answer(&mut answer);
        serde_json::from_value(answer)
    }

    /// Every key, in the order in which a plan file has them.
    pub(super) fn fields(&self) -> Json {
        json!({
            "slug": self.slug,
            "goal": self.goal,
            "fixes_base": self.fixes_base,
            "new_tests": self.new_tests,
            "needs": self.needs,
            "scope": self.scope,
            "acceptance": self.acceptance,
            "check": self.check,
            "agent": self.agent,
            "model": self.model,
        })
    }

    pub(super) fn written(&self) -> Json {
        without_defaults(self.fields())
    }
}

impl From<&Task> for TaskDraft {
    fn from(task: &Task) -> Self {
        let texts = |patterns: &[Pattern]| patterns.iter().map(Pattern::to_string).collect();
        Self {
            slug: task.slug.to_string(),
            goal: task.goal.clone(),
            scope: ScopeDraft {
                create: texts(&task.scope.create),
                modify: texts(&task.scope.modify),
                read: texts(&task.scope.read),
                never: texts(&task.scope.never),
            },
            acceptance: task.acceptance.clone(),
            check: task.check.clone(),
            needs: task.needs.iter().map(ToString::to_string).collect(),
            fixes_base: task.fixes_base,
            new_tests: Some(task.new_tests),
            agent: task.agent.clone(),
            model: task.model.clone(),
        }
    }
}

impl SharedDraft {
    pub(super) fn written(&self) -> Json {
        match &self.regenerate {
            Some(command) => json!({ "path": self.path, "regenerate": command }),
            None => json!(self.path),
        }
    }
}
