//! Claude Code, headless: its command line and its settings.

pub(super) mod events;
pub mod hook;
mod login;
pub mod transcript;
mod usage;
mod windows;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

pub(super) use login::{account, settings as login_settings, stored_login};

use login::home;

use super::failure::ATTEMPTS;
use super::run::{Launch, Setup};
use super::{Access, Agent, Hook, RunRequest, existing};
use crate::process::{Env, Launcher};

/// Its limits on one shell command, each with its default in milliseconds.
const COMMAND_LIMITS: [(&str, u128); 2] = [
    ("BASH_DEFAULT_TIMEOUT_MS", 120_000),
    ("BASH_MAX_TIMEOUT_MS", 600_000),
];

/// Tools that wait for a person, leave the worktree, or go on after the turn has ended.
const UNSUPERVISED_TOOLS: &str = "AskUserQuestion,EnterPlanMode,ExitPlanMode,EnterWorktree,\
    ExitWorktree,CronCreate,CronDelete,CronList,ScheduleWakeup,Monitor,Workflow";

const FLAGS: [&str; 7] = [
    "--print",
    "--verbose",
    "--strict-mcp-config",
    "--input-format=stream-json",
    "--output-format=stream-json",
    // They mark the end of each model request, and show life during a long one.
    "--include-partial-messages",
    // Otherwise a resumed conversation keeps its first brief.
    "--system-prompt-snapshot=off",
];

/// No rule can allow writes under .claude/, and root may not bypass permissions. So it asks over
/// stdin, and the reader says yes.
const WRITING_FLAGS: [&str; 2] = [
    "--permission-mode=acceptEdits",
    "--permission-prompt-tool=stdio",
];

/// With no allow rule from any source, the shell only runs commands that read.
const READING_FLAGS: [&str; 3] = [
    "--permission-mode=dontAsk",
    "--tools=Read,Grep,Glob,Bash",
    "--setting-sources=",
];

/// With one small tool, it also finds a model or a gateway that refuses tools.
const PROBE_FLAGS: [&str; 4] = [
    "--permission-mode=dontAsk",
    "--tools=Glob",
    "--disable-slash-commands",
    "--no-session-persistence",
];

/// The first flag of swarm's that the installed version lacks. Its help hides some flags, but it
/// names the first that it does not know. One that no version knows keeps it from starting.
pub(super) fn missing_flag(env: &Env, dir: &Path) -> Option<String> {
    const UNKNOWN: &str = "--swarm-knows-no-such-flag";
    let flags = [
        &FLAGS[..],
        &WRITING_FLAGS,
        &READING_FLAGS,
        &PROBE_FLAGS,
        &[UNKNOWN],
    ];
    let output = Agent::Claude.ask(&flags.concat(), env, dir)?;
    let said = String::from_utf8_lossy(&output.stderr);
    let (_, named) = said.split_once("error: unknown option '")?;
    let flag = named.split(['\'', '=']).next()?;
    (flag != UNKNOWN).then(|| flag.into())
}

/// The user's settings, and those of the project in `dir`.
fn settings_files(env: &Env, dir: &Path) -> Vec<PathBuf> {
    let project = ["settings.json", "settings.local.json"];
    let mut files = existing(home(env), &[], &["settings.json"]);
    files.extend(existing(Some(dir.join(".claude")), &[], &project));
    files
}

pub(super) fn login_files(env: &Env, dir: &Path) -> Vec<PathBuf> {
    let stored = existing(home(env), &[], &[".credentials.json"]);
    [stored, settings_files(env, dir)].concat()
}

/// The highest value that the environment or a settings file gives the variable `name`.
fn users_limit(Launcher { env, dir, .. }: &Launcher, name: &str) -> Option<u128> {
    let in_settings = settings_files(env, dir).into_iter().filter_map(|path| {
        let settings: Value = serde_json::from_slice(&fs_err::read(path).ok()?).ok()?;
        // It may be a number or a string.
        Some(
            settings["env"][name]
                .to_string()
                .trim_matches('"')
                .to_owned(),
        )
    });
    let values = in_settings.chain(env.get(name).map(Into::into));
    values.filter_map(|value| value.parse().ok()).max()
}

pub(super) fn state_paths(env: &Env) -> Vec<PathBuf> {
    let folders = [
        "projects",
        "rm-guard",
        "session-env",
        "sessions",
        "shell-snapshots",
        "tasks",
    ];
    existing(home(env), &folders, &[])
}

pub(super) fn launch(mut setup: Setup, request: &RunRequest) -> Result<Launch> {
    setup.args(FLAGS);
    match request.access {
        // Unlike a read-only run, it loads all settings as a worker does: any may hold the login.
        _ if request.is_probe => {
            setup.args(PROBE_FLAGS);
            setup.option("--system-prompt", Some(RunRequest::PROBE_INSTRUCTIONS));
        }
        Access::Write => {
            setup.args(WRITING_FLAGS);
            let fetch = if Setup::may_fetch(&setup.launcher) {
                ""
            } else {
                ",WebFetch"
            };
            setup.option(
                "--disallowedTools",
                Some(format!("{UNSUPERVISED_TOOLS}{fetch}")),
            );
        }
        Access::ReadOnly => setup.args(READING_FLAGS),
    }
    setup.option("--resume", request.session.as_ref());
    setup.option("--model", request.model.as_ref());
    setup.option("--effort", request.variant.as_ref());
    setup.option("--json-schema", request.schema.as_ref());
    // It refuses a budget of zero.
    setup.option(
        "--max-budget-usd",
        request.budget_usd.map(|usd| usd.max(0.0001)),
    );

    let mut settings = settings(&setup, request);
    login::let_renew(&mut setup, &mut settings)?;
    for (name, value) in variables(&setup.launcher, request) {
        settings["env"][name] = value.as_str().into();
        setup.launcher.env.set(name, value);
    }
    let settings = settings.to_string();
    for (flag, name, content) in [
        ("--settings", "settings.json", &settings),
        ("--mcp-config", "mcp.json", &mcp_config(request).to_string()),
        ("--append-system-prompt-file", "brief.md", &request.brief),
    ] {
        let file = setup.file(name, content)?;
        setup.args([flag.into(), file]);
    }
    let events = events::Events::new(request, login::has_key(&setup.launcher.env));
    Ok(setup.converse(&events.opening(&request.prompt), events))
}

/// The arguments for a person's turn at a conversation.
pub(super) fn interactive(launcher: &mut Launcher, session: &str) -> Vec<OsString> {
    let mut arguments = vec![format!("--resume={session}").into()];
    if let Some(fence) = &mut launcher.fence {
        // Its interface remembers what the user answers and types.
        fence
            .writable
            .extend(existing(home(&launcher.env), &[""], &[]));
        let files = [".claude.json", login::KEYCHAINS];
        fence
            .writable
            .extend(existing(launcher.env.path("HOME"), &[], &files));
        arguments.push(format!("--settings={}", json!({ "sandbox": { "enabled": false } })).into());
    }
    arguments
}

/// Set in the environment and in our settings, where a project's settings cannot undo them.
fn variables(launcher: &Launcher, request: &RunRequest) -> Vec<(&'static str, String)> {
    let fixed = [
        // swarm counts the turns, and waits out rate limits.
        ("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "0"),
        ("CLAUDE_CODE_RETRY_WATCHDOG", "0"),
        // These two modes skip hooks.
        ("CLAUDE_CODE_SIMPLE", "0"),
        ("CLAUDE_CODE_SAFE_MODE", "0"),
        // Work in the background would go on while the gate looks at the tree.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        // All worktrees share one memory, so a worker's notes would reach the user's conversations.
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
    ];
    let mut variables = Vec::from(fixed.map(|(name, value)| (name, value.to_owned())));
    if let Some(time) = request.command_time {
        // These only ever raise a limit: Claude Code's own, or the user's.
        for (name, usual) in COMMAND_LIMITS {
            let own = users_limit(launcher, name);
            let millis = time.as_millis().max(own.unwrap_or(usual));
            variables.push((name, millis.to_string()));
        }
    }
    if request.is_probe {
        variables.push(("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1".into()));
    }
    if request.gives_up {
        variables.push(("CLAUDE_CODE_MAX_RETRIES", (ATTEMPTS - 1).to_string()));
    }
    variables
}

fn settings(setup: &Setup, request: &RunRequest) -> Value {
    let mut settings = match request.access {
        Access::ReadOnly if !request.is_probe => login::settings(&setup.launcher.env),
        _ => Map::new(),
    };
    let env = settings.remove("env").filter(Value::is_object);
    let mut settings = Value::Object(settings);
    settings["env"] = env.unwrap_or_default();
    let servers = request
        .mcp
        .iter()
        .map(|server| format!("mcp__{}", server.name));
    let shell = (request.access == Access::Write).then(|| "Bash".to_owned());
    settings["permissions"] = json!({ "allow": servers.chain(shell).collect::<Vec<_>>() });
    let forbidden = request.forbidden.iter();
    settings["permissions"]["deny"] = forbidden.map(|words| format!("Bash({words} *)")).collect();
    if setup.launcher.fence.is_some() {
        // Its own sandbox cannot start inside the fence.
        settings["sandbox"] = json!({ "enabled": false });
    }
    if request.is_probe {
        // The user's hooks would take it for a piece of work.
        settings["disableAllHooks"] = true.into();
    }
    if let Some(hook) = &request.hook {
        settings["disableAllHooks"] = false.into();
        settings["hooks"] = hooks(hook);
    }
    settings
}

fn hooks(hook: &Hook) -> Value {
    let run = json!([{
        "type": "command",
        "command": hook.program.to_string_lossy(),
        "args": [hook.folder.to_string_lossy()],
        // Its timers overflow at 2^31 milliseconds.
        "timeout": hook.timeout.as_secs().clamp(1, 2_000_000),
    }]);
    json!({
        "Stop": [{ "hooks": run }],
        "PreToolUse": [{ "matcher": hook::EDITING_TOOLS.join("|"), "hooks": run }],
        "PostToolUse": [{ "hooks": run }],
        "PostToolUseFailure": [{ "hooks": run }],
    })
}

fn mcp_config(request: &RunRequest) -> Value {
    let servers = request.mcp.iter().filter_map(|server| {
        let (command, args) = server.argv.split_first()?;
        Some((
            server.name.clone(),
            json!({ "command": command, "args": args }),
        ))
    });
    json!({ "mcpServers": servers.collect::<Map<_, _>>() })
}
