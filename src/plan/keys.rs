//! Every key of both files. The reader and the JSON Schemas both come from these tables.

use super::source::suggest;

pub(super) struct Key {
    pub name: &'static str,
    pub holds: Holds,
    pub about: &'static str,
    pub required: bool,
}

pub(super) enum Holds {
    Text,
    Flag,
    Count,
    Duration,
    OneOf(&'static [&'static str]),
    List(&'static Holds),
    /// A map whose keys the user chooses.
    Named(&'static Holds),
    Keys(&'static [Key]),
    Either(&'static Holds, &'static Holds),
}

use Holds::{Count, Duration, Either, Flag, Keys, List, Named, OneOf, Text};

const TEXTS: Holds = List(&Text);

const fn key(name: &'static str, holds: Holds, about: &'static str) -> Key {
    Key {
        name,
        holds,
        about,
        required: false,
    }
}

const fn required(name: &'static str, holds: Holds, about: &'static str) -> Key {
    Key {
        required: true,
        ..key(name, holds, about)
    }
}

#[rustfmt::skip]
pub(super) const PLAN: &[Key] = &[
    required("mission", Text, "What the whole plan is for. Every worker reads it."),
    key("base", Text, "The branch to start from and merge into, or one such as origin/main for pull requests. Default: the one checked out at the first launch."),
    key("questions", TEXTS, "Open questions, shown before launch."),
    key("secrets", TEXTS, "Names of environment variables that the work needs."),
    key("shared", List(&Either(&Text, &Keys(SHARED))), "Files that any task of this mission may change, besides those in the config."),
    key("notes", Text, "What every agent of this mission reads after AGENT.md."),
    key("requirements", List(&Either(&Text, &Keys(REQUIREMENT))), "What the mission asks for, and which tasks see to it. One that has no task is shown before launch."),
    required("tasks", List(&Keys(TASK)), "The tasks. Each gets a worker, a branch and a worktree."),
];

#[rustfmt::skip]
pub(super) const REQUIREMENT: &[Key] = &[
    required("text", Text, "One thing that the mission asks for."),
    key("tasks", TEXTS, "Slugs of the tasks that see to it."),
];

#[rustfmt::skip]
pub(super) const TASK: &[Key] = &[
    required("slug", Text, "The task's name: letters, digits, `-` and `_`."),
    required("goal", Text, "What is true once the task is done."),
    required("scope", Keys(SCOPE), "The files that the task may write, should read and must leave alone."),
    key("acceptance", TEXTS, "Criteria that can be checked, one each."),
    key("check", TEXTS, "A shell command, or a list of them, that must pass on top of the project's check. It may fail on the base."),
    key("needs", TEXTS, "Slugs of the tasks whose work this one starts from."),
    key("agent", Text, "The agent for this task, in place of the config's."),
    key("model", Text, "The model for this task, in place of the config's."),
    key("attempts", Either(&Count, &List(&Either(&Text, &Keys(WORKER)))), "Competing attempts, of which the best lands: a number, or the agent and model of each."),
    key("new_tests", Flag, "Whether some test must need the task's code. Set it to false for a refactoring. Default: true."),
    key("fixes_base", Flag, "The task may start while the project's check fails. Every other task needs it."),
];

#[rustfmt::skip]
pub(super) const SCOPE: &[Key] = &[
    key("create", TEXTS, "Patterns of new files that the task may write."),
    key("modify", TEXTS, "Patterns of existing files that the task may write."),
    key("read", TEXTS, "Patterns of files to read first."),
    key("never", TEXTS, "Patterns of files that the task must not change, even inside `create` or `modify`."),
];

#[rustfmt::skip]
pub(super) const CONFIG: &[Key] = &[
    key("check", TEXTS, "A shell command, or a list of them, that must pass on the base, for every task and for every merge."),
    key("merge_check", TEXTS, "A slower, fuller check for the base and every merge, but not for each task."),
    key("setup", TEXTS, "A shell command, or a list of them, that prepares each new worktree."),
    key("teardown", Text, "A shell command that runs when a worktree is done with."),
    key("serve", Text, "A shell command that serves the app on $SWARM_PORT."),
    key("env", Named(&Text), "Variables for each worktree. Values may hold {{ task }}, {{ port }}, {{ port + 1 }} and {{ id }}."),
    key("secrets", TEXTS, "Names of secret environment variables that agents and checks get, besides those in the plan."),
    key("copy", TEXTS, "Patterns of ignored files to copy from your checkout into each worktree."),
    key("protect", TEXTS, "Patterns of files that a task may change only if its scope names them without wildcards."),
    key("shared", List(&Either(&Text, &Keys(SHARED))), "Files that any task may change."),
    key("tests", TEXTS, "Patterns of test files, where the usual names miss them."),
    key("agent", Text, "claude (the default), opencode, codex, or a name under `agents`."),
    key("model", Text, "The agent's model. Default: the agent's own."),
    key("fallback", TEXTS, "Agents that take over while the agent is out of quota."),
    key("agents", Named(&Either(&TEXTS, &Keys(AGENT))), "Your own agents, by name."),
    key("fence", Flag, "Keep agents and checks from writing outside their worktree, and from your secrets and the network. Default: true."),
    key("writable", TEXTS, "More places that may be written inside the fence."),
    key("readable", TEXTS, "Files, folders and sockets to open again, of those that the fence hides."),
    key("network", Either(&Text, &TEXTS), "Hosts that agents' commands and checks may reach besides loopback and the package registries, or `open`."),
    key("notify", Text, "A shell command that gets each notable event as JSON on stdin."),
    key("reviewer", Either(&Text, &Keys(REVIEWER)), "The agent that reviews each task as the last step of its gate, or false. Default: the task's own agent, unless that is a command."),
    key("rescue", Flag, "Give a stuck task a fresh attempt, and then a new plan. Default: false."),
    key("escalate", Either(&Text, &Keys(WORKER)), "The agent and model of that fresh attempt. Default: the task's own."),
    key("qa", Flag, "Run QA and rounds of fixes before the mission ends. Default: false."),
    key("runner", Either(&Text, &Keys(RUNNER)), "Where attempts, checks and QA run. Default: local."),
    key("delegate", Keys(DELEGATE), "Defaults for one-off jobs and reviews."),
    key("limits", Keys(LIMITS), "Bounds on workers, time and money."),
];

#[rustfmt::skip]
pub(super) const SHARED: &[Key] = &[
    required("path", Text, "A pattern."),
    key("regenerate", Text, "A shell command that rebuilds the file after one side of a conflict is taken."),
];

#[rustfmt::skip]
pub(super) const AGENT: &[Key] = &[
    key("acp", TEXTS, "A program that speaks the Agent Client Protocol, and its arguments. One text is split into words; no shell runs it."),
    key("command", TEXTS, "In place of `acp`: a program that takes a prompt on stdin, and its arguments. One text is split into words; no shell runs it."),
];

#[rustfmt::skip]
pub(super) const REVIEWER: &[Key] = &[
    required("agent", Text, "The agent that reviews."),
    key("model", Text, "Its model. Default: the agent's own."),
];

#[rustfmt::skip]
pub(super) const WORKER: &[Key] = &[
    key("agent", Text, "The agent. Default: the task's own."),
    key("model", Text, "Its model. Default: the task's own if the agent is the same, and else the agent's."),
];

#[rustfmt::skip]
pub(super) const RUNNER: &[Key] = &[
    key("kubernetes", Keys(KUBERNETES), "Run each attempt as a Job."),
    key("ssh", List(&Either(&Text, &Keys(SSH_HOST))), "In place of `kubernetes`: the hosts to run on, as ssh takes their names."),
];

#[rustfmt::skip]
pub(super) const KUBERNETES: &[Key] = &[
    required("image", Text, "An image with sh, git, the agent and the project's tools."),
    key("context", Text, "A context of kubectl. Default: the current one at the launch."),
    key("namespace", Text, "Default: that of the context."),
    key("pod", Text, "A file with a pod template, for resources, the choice of nodes and volumes."),
];

#[rustfmt::skip]
pub(super) const SSH_HOST: &[Key] = &[
    required("host", Text, "Its name, as ssh takes it."),
    key("workers", Count, "Attempts at once on this host. Default: 4."),
];

pub(super) const TIER_NAMES: &[&str] = &["flash", "code", "pro"];

#[rustfmt::skip]
pub(super) const DELEGATE: &[Key] = &[
    key("agent", Text, "The agent that takes jobs. Default: opencode."),
    key("tiers", Keys(TIERS), "The models of each tier, tried in order."),
    key("default_tier", OneOf(TIER_NAMES), "The tier of a job that names none. Default: flash."),
    key("default_model", Text, "The model of a job that names no tier or model."),
    key("timeout", Duration, "How long a job may run. Default: 570s."),
    key("digest_warn_chars", Count, "Warn when an answer is longer than this. Default: 8000."),
];

#[rustfmt::skip]
pub(super) const TIERS: &[Key] = &[
    key("flash", TEXTS, "Models for cheap, simple jobs."),
    key("code", TEXTS, "Models for jobs that write code."),
    key("pro", TEXTS, "Models for reviews and hard jobs."),
];

#[rustfmt::skip]
pub(super) const LIMITS: &[Key] = &[
    key("parallel", Count, "Workers at once. Default: 8."),
    key("turns", Count, "Turns for each attempt at a task. Default: 30."),
    key("stuck_turns", Count, "Turns in a row that change no file before a task fails. Default: 3."),
    key("qa_rounds", Count, "Rounds of fixes for what QA finds. Default: 3."),
    key("idle", Duration, "Silence before an agent is restarted. Default: 15m."),
    key("task_time", Duration, "Time for each task. Default: 3h."),
    key("check_time", Duration, "Time for each check. Default: 20m, or more if the check needed it on the base."),
    key("checks", Count, "Checks at once."),
    key("spend", Text, "US dollars for the whole mission. Setting it also allows a subscription's paid extra usage."),
    key("reserve", Text, "The share of a subscription's longest window that is left for you, such as 20%."),
    key("until", Text, "The local time of day at which work stops, such as 07:00."),
    key("free_disk", Text, "Work pauses while less disk than this is free. Default: 500MB."),
];

/// What other tools call the same thing.
const SYNONYMS: &[(&[&str], &str)] = &[
    (
        &[
            "depends_on",
            "depends",
            "dependencies",
            "deps",
            "requires",
            "after",
        ],
        "needs",
    ),
    (&["name", "id"], "slug"),
    (&["description", "prompt", "title"], "goal"),
    (&["description", "goal", "title", "name"], "mission"),
    (&["files", "paths"], "scope"),
    (&["write", "edit", "update", "delete"], "modify"),
    (&["exclude", "forbid", "deny"], "never"),
    (&["test", "tests", "verify"], "check"),
    (&["install"], "setup"),
    (&["branch"], "base"),
    (&["workers", "jobs", "concurrency"], "parallel"),
    (&["budget", "cost"], "spend"),
];

const HOMES: &[(&[Key], &str)] = &[
    (SCOPE, "under a task's `scope`"),
    (LIMITS, "under `limits` in config.yaml"),
    (TASK, "in a task of plan.yaml"),
    (CONFIG, "at the top level of config.yaml"),
    (PLAN, "at the top level of plan.yaml"),
    (DELEGATE, "under `delegate` in config.yaml"),
    (TIERS, "under `delegate.tiers` in config.yaml"),
];

/// The fix for a key that is not among `keys`: another word, another place or another spelling.
pub(super) fn hint_for(name: &str, keys: &[Key]) -> String {
    let has = |keys: &[Key], name: &str| keys.iter().any(|key| key.name == name);
    if let Some((_, ours)) = SYNONYMS
        .iter()
        .find(|(theirs, ours)| theirs.contains(&name) && has(keys, ours))
    {
        return format!("Did you mean `{ours}`?");
    }
    let homes: Vec<&str> = HOMES
        .iter()
        .filter(|(keys, _)| has(keys, name))
        .map(|home| home.1)
        .collect();
    let spelling = suggest(name, keys.iter().map(|key| key.name));
    if homes.is_empty() {
        return spelling;
    }
    format!("`{name}` belongs {}. {spelling}", homes.join(" or "))
}
