//! Codex, through `codex app-server` on stdin and stdout: its settings, state and account.
//!
//! Unlike `codex exec`, that takes the brief outside argv, types its errors, and reports tokens
//! for each model request.

pub(super) mod events;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::run::{Launch, Setup};
use super::{Access, Agent, RunRequest, existing};
use crate::error::Problem;
use crate::process::{Env, Launcher};

/// Its databases normally lie beside config.toml, and a fence cannot open them alone.
const DATABASES: &str = "swarm-state";

/// They would wait for ever, spend in another thread, or start turns by themselves.
const UNSUPERVISED_FEATURES: [&str; 3] = ["unbounded_connection_retries", "multi_agent", "goals"];

pub(super) fn home(env: &Env) -> Option<PathBuf> {
    env.folder("CODEX_HOME", ".codex")
}

pub(super) fn login_files(env: &Env) -> Vec<PathBuf> {
    existing(home(env), &[], &["auth.json", "config.toml"])
}

/// It renews its login by rewriting auth.json in place.
pub(super) fn state_paths(env: &Env) -> Vec<PathBuf> {
    let folders = [
        DATABASES,
        "sessions",
        "shell_snapshots",
        "thread-writer-locks",
        "tmp",
        ".tmp",
    ];
    let mut paths = existing(home(env), &folders, &["auth.json", "models_cache.json"]);
    // It does not start unless it can open this file for writing.
    let id = home(env).map(|home| home.join("installation_id"));
    paths.extend(id.filter(|id| {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(id)
            .is_ok()
    }));
    paths
}

pub(super) fn account(env: &Env, dir: &Path) -> Result<Option<String>, Problem> {
    let config = home(env).and_then(|home| fs_err::read_to_string(home.join("config.toml")).ok());
    // Another provider has keys of its own, which only a request can test.
    if config.is_some_and(|config| config.contains("model_provider")) {
        return Ok(None);
    }
    if env.get("CODEX_API_KEY").is_some() {
        return Ok(Some(
            "the API key in CODEX_API_KEY, not a subscription".into(),
        ));
    }
    let Some(output) = Agent::Codex.ask(&["login", "status"], env, dir) else {
        return Ok(None);
    };
    // What it prints holds part of the key.
    match String::from_utf8_lossy(&output.stderr) {
        status if status.contains("Not logged in") => Err(Agent::Codex.logged_out()),
        status if status.contains("using ChatGPT") => Ok(Some("your ChatGPT subscription".into())),
        status if status.contains("API key") => Ok(Some("the API key from `codex login`".into())),
        _ => Ok(None),
    }
}

pub(super) fn launch(mut setup: Setup, request: &RunRequest) -> Launch {
    let launcher = &mut setup.launcher;
    // Its own sandbox cannot start inside the fence, so the fence does that job.
    let sandbox = match (request.access, &mut launcher.fence) {
        (Access::ReadOnly, None) => "read-only",
        (Access::ReadOnly, Some(fence)) => {
            // The usual temp folder may hold the very tree that must not change.
            if let Some(home) = home(&launcher.env) {
                launcher.env.set("TMPDIR", home.join("tmp"));
            }
            let state = state_paths(&launcher.env);
            fence
                .writable
                .retain(|path| path.starts_with("/dev") || state.contains(path));
            "danger-full-access"
        }
        (Access::Write, _) => "danger-full-access",
    };
    let mut thread = json!({
        // Given a folder for a new thread, it would write into config.toml that it is trusted.
        "cwd": request.session.as_ref().map(|_| launcher.dir.to_string_lossy()),
        "model": request.model,
        "sandbox": sandbox,
        "approvalPolicy": "never",
        "developerInstructions": request.brief,
        "config": config(request),
    });
    if request.is_probe {
        thread["ephemeral"] = true.into();
        thread["config"]["project_doc_max_bytes"] = 0.into();
    }
    let databases = databases_setting(&launcher.env);
    setup.args(["app-server"]);
    // As settings, since `--disable` refuses a feature that this version does not have.
    setup.args(UNSUPERVISED_FEATURES.map(|name| format!("--config=features.{name}=false")));
    setup.option("--config", databases);
    // Unlike `codex exec`, the server does not look at this variable. The key stays in its memory.
    let key = setup.launcher.env.get("CODEX_API_KEY").map(String::from);
    setup.option(
        "--config",
        key.as_ref().map(|_| "cli_auth_credentials_store=ephemeral"),
    );
    setup.converse(
        &events::opening(),
        events::Events::new(thread, key, request),
    )
}

fn databases_setting(env: &Env) -> Option<String> {
    let folder = existing(home(env), &[DATABASES], &[]).pop()?;
    Some(format!("sqlite_home={}", json!(folder.to_string_lossy())))
}

/// The arguments for a person's turn at a conversation.
pub(super) fn interactive(launcher: &mut Launcher, session: &str) -> Vec<OsString> {
    let mut arguments = vec![
        "resume".into(),
        session.into(),
        "--cd".into(),
        launcher.dir.clone().into(),
    ];
    let databases = databases_setting(&launcher.env);
    arguments.extend(databases.map(|setting| format!("--config={setting}").into()));
    if let Some(fence) = &mut launcher.fence {
        // Its interface remembers what the user answers and types.
        fence.writable.extend(home(&launcher.env));
        arguments.push("--sandbox=danger-full-access".into());
    }
    arguments
}

fn config(request: &RunRequest) -> Value {
    // A login shell would replace the PATH that it was given.
    let mut config = json!({ "allow_login_shell": false });
    for server in &request.mcp {
        if let Some((command, args)) = server.argv.split_first() {
            config[format!("mcp_servers.{}", server.name)] = json!({
                "command": command,
                "args": args,
                "default_tools_approval_mode": "approve",
            });
        }
    }
    config
}
