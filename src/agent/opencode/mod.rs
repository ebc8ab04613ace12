//! OpenCode, through `opencode run`: its command line, its state and its account.

mod config;
pub(super) mod events;
mod failures;
pub(super) mod feed;
pub(super) mod import;
pub mod server;
mod warm;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::run::{Launch, Setup};
use super::{Access, Agent, Fault, Outcome, RunRequest, existing};
use crate::process::{Env, Launcher};
use crate::text;

/// It adds `$schema` to a project's settings, and installs its plugin library beside them.
pub(super) const BYPRODUCTS: &[&str] = &[
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".opencode/.gitignore",
    ".opencode/package.json",
    ".opencode/package-lock.json",
    ".opencode/node_modules",
];

/// The flags of `opencode run` that swarm needs and older versions lack.
pub(super) const RECENT_FLAGS: [&str; 4] = ["--pure", "--auto", "--dir", "--variant"];

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

fn data(env: &Env) -> Option<PathBuf> {
    env.folder("XDG_DATA_HOME", ".local/share")
}

/// Its settings are elsewhere. Its login is in the data folder, so it can be renewed.
pub(super) fn state_paths(env: &Env) -> Vec<PathBuf> {
    let roots = [
        data(env),
        env.folder("XDG_STATE_HOME", ".local/state"),
        env.folder("XDG_CACHE_HOME", ".cache"),
    ];
    roots
        .into_iter()
        .flat_map(|root| existing(root, &["opencode"], &[]))
        .collect()
}

pub(super) fn login_files(env: &Env, dir: &Path) -> Vec<PathBuf> {
    let (home, settings) = (
        env.folder("XDG_CONFIG_HOME", ".config"),
        ["opencode.json", "opencode.jsonc"],
    );
    let mut files = existing(data(env), &[], &["opencode/auth.json"]);
    files.extend(existing(home.map(|it| it.join("opencode")), &[], &settings));
    files.extend(existing(Some(dir.into()), &[], &settings));
    files
}

/// It is never surely logged out: keys may be in any variable or setting, and some models are free.
pub(super) fn account(env: &Env) -> Option<String> {
    let logins = fs_err::read(data(env)?.join("opencode/auth.json")).ok()?;
    let logins: Map<String, Value> = serde_json::from_slice(&logins).ok()?;
    let providers = text::one_line(&text::list(logins.keys(), 3), 80);
    (!logins.is_empty()).then(|| format!("the model's provider (logged in: {providers})"))
}

/// Every model of the providers that it has a key for, as `provider/model`.
pub(super) fn models(env: &Env, dir: &Path) -> Result<Vec<String>> {
    let listed = command(&["models"], env, dir)?;
    Ok(listed.lines().map(Into::into).collect())
}

pub(super) fn session_folder(session: &str, env: &Env, dir: &Path) -> Option<PathBuf> {
    let listed = command(&["session", "list", "--format=json"], env, dir).ok()?;
    let sessions: Vec<Value> = serde_json::from_str(&listed).ok()?;
    let found = sessions.iter().find(|other| other["id"] == session)?;
    found["directory"].as_str().map(Into::into)
}

/// The stdout of one of its commands that ask no model.
fn command(arguments: &[&str], env: &Env, dir: &Path) -> Result<String> {
    Agent::OpenCode.locate(env, dir)?;
    prepare(env, dir);
    let line = format!("`opencode {}`", arguments.join(" "));
    let output = Agent::OpenCode.ask(&[arguments, &["--pure"]].concat(), env, dir);
    let output = output.with_context(|| format!("{line} did not finish"))?;
    // Later lines may echo its settings, with their keys.
    let said = text::plain(&String::from_utf8_lossy(&output.stderr));
    let cause = text::one_line(said.trim().lines().next().unwrap_or_default(), 300);
    ensure!(output.status.success(), "{line} failed: {cause}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Has `launcher` start an OpenCode that knows an agent for `request`, and returns its name.
fn configure(
    launcher: &mut Launcher,
    brief: Option<&Path>,
    request: &RunRequest,
) -> Result<String, Outcome> {
    // Settings are merged by name, so an agent of the same name could bring tools back.
    let agent = format!("swarm-{}", uuid::Uuid::new_v4().simple());
    let users = launcher.env.get(CONFIG).unwrap_or("{}");
    let mut config = config::extend(users, &agent, brief, request).map_err(|error| {
        let cause = format!("{CONFIG} is not a JSON object ({error})");
        Agent::OpenCode.fault(Fault::Config, &cause)
    })?;
    if !Setup::may_fetch(launcher) {
        config["agent"][&agent]["permission"]["webfetch"] = "deny".into();
    }
    prepare(&launcher.env, &launcher.dir);
    launcher.env.set(CONFIG, config.to_string());
    launcher.env.set("OPENCODE_DISABLE_AUTOUPDATE", "1");
    if let Some(time) = request.command_time {
        let millis = time.as_millis().to_string();
        launcher
            .env
            .set("OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS", millis);
    }
    if let (Access::ReadOnly, Some(fence)) = (request.access, &mut launcher.fence) {
        // That keeps out the files that OpenCode itself writes too. The folder may be the home folder, with its own state.
        let state = state_paths(&launcher.env);
        let is_open = |path: &PathBuf| !path.starts_with(&launcher.dir) || state.contains(path);
        fence.writable.retain(is_open);
    }
    Ok(agent)
}

pub(super) fn launch(mut setup: Setup, request: &RunRequest) -> Result<Result<Launch, Outcome>> {
    let brief = setup.file("brief.md", &request.brief)?;
    let agent = match configure(&mut setup.launcher, Some(&brief), request) {
        Ok(agent) => agent,
        Err(outcome) => return Ok(Err(outcome)),
    };
    let dir = setup.launcher.dir.clone();
    // A title saves a model request. Only the log shows a new session's id, and failed attempts.
    setup.args([
        "run",
        "--pure",
        "--format=json",
        "--title=swarm",
        "--print-logs",
        "--log-level=INFO",
    ]);
    setup.args([Path::new("--dir"), &dir]);
    setup.args((request.access == Access::Write).then_some("--auto"));
    setup.option("--agent", Some(agent));
    setup.option("--session", request.session.as_ref());
    setup.option("--model", request.model.as_ref());
    setup.option("--variant", request.variant.as_ref());
    // It exits without waiting for a pipe to drain.
    setup.spool_stdout()?;
    let events = events::Events::new(request);
    Ok(Ok(setup.tell(&request.prompt_with_schema(), events)))
}

/// Lets one process create or migrate the database, since simultaneous starts race on that.
///
/// It takes a second, once for each version. If it fails, the run itself will say why.
pub(super) fn prepare(env: &Env, dir: &Path) -> Option<()> {
    // It does not start without this folder, and cannot make it inside the fence.
    existing(env.folder("XDG_CONFIG_HOME", ".config"), &["opencode"], &[]);
    let program = Agent::OpenCode.locate(env, dir).ok()?.metadata().ok()?;
    let database = env.get("OPENCODE_DB").unwrap_or_default();
    let wanted = format!("{} {} {database}", program.len(), program.mtime());
    let stamp = existing(data(env), &["opencode"], &[])
        .pop()?
        .join("swarm-prepared");
    let lock = File::options()
        .create(true)
        .append(true)
        .open(&stamp)
        .ok()?;
    lock.lock().ok()?;
    if fs_err::read_to_string(&stamp).ok()? != wanted {
        let output = Agent::OpenCode.ask(&["db", "select 1", "--pure"], env, dir)?;
        output
            .status
            .success()
            .then(|| fs_err::write(&stamp, wanted))?
            .ok()?;
    }
    Some(())
}
