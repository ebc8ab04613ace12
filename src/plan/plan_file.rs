//! Reads plan.yaml into a checked [`Plan`].

use super::config::{Config, Worker};
use super::config_file::{read_shared, read_worker};
use super::needs::{Graph, PlacedTask};
use super::pattern::{Pattern, Tree};
use super::reader::{Reader, unplaced};
use super::requirement::read_requirement;
use super::source::{Mistake, Source, Span, bad_value, quoted};
use super::task::{Plan, Scope, Task};
use super::yaml::{self, Node, Value};
use super::{keys, overlap, units};
use crate::error::Problem;

/// The overlap test compares every two of these.
const MAX_WRITABLE_PATTERNS: usize = 10_000;

/// Each competing attempt costs as much as a task.
const MAX_ATTEMPTS: usize = 8;

impl Plan {
    /// Reads and checks a plan. The error lists every mistake with its line.
    pub fn parse(source: &Source, config: &Config, tree: &dyn Tree) -> Result<Plan, Problem> {
        let root = yaml::parse(source)?;
        if has_no_tasks(&root) {
            return Err(Problem::invalid(format!("{} has no tasks yet", source.name)).hint(
                "Write them under `tasks:`, each with a `slug`, a `goal` and a `scope`. Then run `swarm spec`.",
            ));
        }
        let mut reader = Reader::new(source, tree);
        let fields = reader.fields(&root, "the plan", keys::PLAN);
        let mission = fields.get("mission").and_then(|node| reader.prose(node));
        let base = fields
            .get("base")
            .and_then(|node| reader.parsed(node, branch_name));
        let questions = unplaced(reader.list(fields.get("questions"), Reader::prose));
        let secrets = unplaced(reader.names(fields.get("secrets"), units::variable_name));
        let shared = unplaced(reader.list(fields.get("shared"), read_shared));
        let notes = fields.get("notes").and_then(|node| reader.prose(node));
        let requirements = unplaced(reader.list(fields.get("requirements"), read_requirement));
        let mut config = config.clone();
        config.shared.extend(shared.iter().cloned());
        let tasks = fields
            .get("tasks")
            .map(|node| read_tasks(&mut reader, node, &config));
        reader.finish()?;
        Ok(Plan {
            mission: mission.unwrap_or_default(),
            base,
            tasks: tasks.unwrap_or_default(),
            questions,
            secrets,
            shared,
            notes: notes.unwrap_or_default(),
            requirements,
        })
    }
}

fn has_no_tasks(root: &Node) -> bool {
    root.is_empty()
        || root
            .pair("tasks")
            .is_some_and(|(_, tasks)| tasks.items().next().is_none())
}

fn branch_name(text: &str) -> Result<String, Problem> {
    if text.starts_with('-') || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        let hint = "Name a local branch, or leave `base` out to use the one that is checked out.";
        return Err(bad_value(text, "is not the name of a branch", hint));
    }
    Ok(text.to_owned())
}

fn read_tasks(reader: &mut Reader, node: &Node, config: &Config) -> Vec<Task> {
    if matches!(node.value, Value::Map(_)) && node.pair("slug").is_none() {
        let hint = "Start each task with `- slug: NAME`.";
        reader.refuse(node, "`tasks` must be a list", hint);
        return Vec::new();
    }
    let mut patterns = 0;
    let mut placed = unplaced(reader.list(Some(node), |reader, node| {
        let one =
            (patterns <= MAX_WRITABLE_PATTERNS).then(|| read_task(reader, node, config))??;
        let writable = one.task.scope.writable();
        patterns += writable.flat_map(Pattern::forms).count();
        Some(one)
    }));
    if patterns > MAX_WRITABLE_PATTERNS {
        let message = format!(
            "the tasks have more than {MAX_WRITABLE_PATTERNS} patterns under `create` and `modify`"
        );
        reader.refuse(node, &message, "Name folders instead of their files.");
        return Vec::new();
    }
    // Without every slug, a correct need would be reported as unknown.
    if placed.len() < node.items().count() {
        return Vec::new();
    }
    let Some(graph) = Graph::resolve(reader, &mut placed) else {
        return Vec::new();
    };
    overlap::check(reader, &placed, &graph, config);
    graph.in_order(placed)
}

fn read_task(reader: &mut Reader, node: &Node, config: &Config) -> Option<PlacedTask> {
    let fields = reader.fields(node, "a task", keys::TASK);
    let slug = fields
        .get("slug")
        .and_then(|node| Some((reader.parsed(node, str::parse)?, node.span.clone())));
    let goal = fields.get("goal").and_then(|node| reader.prose(node));
    let (scope, writable_spans) = fields
        .get("scope")
        .map(|node| read_scope(reader, node))
        .unwrap_or_default();
    let acceptance = unplaced(reader.list(fields.get("acceptance"), Reader::prose));
    let check = fields.get("check").and_then(|node| reader.commands(node));
    let needs = reader.names(fields.get("needs"), str::parse);
    let agent = fields
        .get("agent")
        .and_then(|node| reader.parsed(node, |name| config.known_agent(name)));
    let model = fields.get("model").and_then(|node| reader.text(node));
    let [fixes_base, new_tests] =
        ["fixes_base", "new_tests"].map(|key| reader.parsed(fields.get(key)?, units::flag));
    let workers = fields
        .get("attempts")
        .map(|node| read_attempts(reader, node, config));
    let (slug, slug_span) = slug?;
    let mut task = Task {
        slug,
        goal: goal.unwrap_or_default(),
        scope,
        acceptance,
        check,
        needs: Vec::new(),
        agent,
        model,
        fixes_base: fixes_base.unwrap_or(false),
        new_tests: new_tests.unwrap_or(true),
        attempts: Vec::new(),
    };
    match workers.unwrap_or_default().as_slice() {
        [only] => task = task.for_worker(only, config),
        workers => {
            let attempt = |(number, worker)| Task {
                slug: task.slug.attempt(number),
                ..task.for_worker(worker, config)
            };
            task.attempts = (1..).zip(workers).map(attempt).collect();
        }
    }
    Some(PlacedTask {
        task,
        slug_span,
        needs,
        writable_spans,
    })
}

fn read_attempts(reader: &mut Reader, node: &Node, config: &Config) -> Vec<Worker> {
    let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    let workers = match &node.value {
        Value::Text { text, .. } if is_number(text) => {
            let count: usize = reader.parsed(node, units::count).unwrap_or(0);
            vec![Worker::default(); count.min(MAX_ATTEMPTS + 1)]
        }
        _ => unplaced(reader.list(Some(node), |reader, node| {
            read_worker(reader, node, "an attempt", config)
        })),
    };
    if workers.len() > MAX_ATTEMPTS {
        let message = format!("a task has at most {MAX_ATTEMPTS} attempts");
        reader.refuse(node, &message, "Two or three are usual.");
        return Vec::new();
    }
    workers
}

fn read_scope(reader: &mut Reader, node: &Node) -> (Scope, Vec<Span>) {
    const EXAMPLE: &str =
        "Say what it may write, such as `scope: { create: [src/auth/], modify: [src/app.rs] }`.";
    if !matches!(node.value, Value::Map(_)) {
        let message = "a scope lists its patterns under `create` and `modify`";
        reader.refuse(node, message, EXAMPLE);
        return Default::default();
    }
    let before = reader.mistake_count();
    let fields = reader.fields(node, "a scope", keys::SCOPE);
    let [create, modify, read, never] = ["create", "modify", "read", "never"]
        .map(|key| reader.list(fields.get(key), Reader::pattern));
    let spans: Vec<Span> = create
        .iter()
        .chain(&modify)
        .map(|pattern| pattern.span.clone())
        .collect();
    if spans.is_empty() && reader.mistake_count() == before {
        reader.refuse(node, "this task may write nothing", EXAMPLE);
    }
    for pattern in create.iter().chain(&modify) {
        if let Some(forbidding) = never
            .iter()
            .find(|never| contradicts(&never.value, &pattern.value))
        {
            let message = format!(
                "the task may write {}, but `never` forbids it",
                quoted(&pattern.value.to_string())
            );
            let hint =
                "`never` wins, so narrow it. What a scope does not list is off limits anyway.";
            reader.note(
                Mistake::new(&pattern.span, message)
                    .related(&forbidding.span)
                    .hint(hint),
            );
        }
    }
    let [create, modify, read, never] = [create, modify, read, never].map(unplaced);
    let scope = Scope {
        create,
        modify,
        read,
        never,
    };
    (scope, spans)
}

/// Whether `never` plainly takes back all that `writable` gives.
fn contradicts(never: &Pattern, writable: &Pattern) -> bool {
    let is_the_file = |path| writable.names(path) && never.matches(path);
    // The quick test comes first, since a match compiles the pattern.
    never.may_meet(writable)
        && (never.plainly_covers(writable) || writable.literal().is_some_and(is_the_file))
}
