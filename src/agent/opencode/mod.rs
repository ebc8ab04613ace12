//! OpenCode, through `opencode run`: its command line, its state and its account.

mod config;
pub(super) mod events;
mod failures;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use super::run::Setup;
use super::{Access, Agent, Fault, Request, Run, existing, folder};
use crate::process::Env;
use crate::text;

/// It adds `$schema` to a project's settings, and installs its plugin library beside them.
pub(super) const LITTER: &[&str] = &[
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".opencode/.gitignore",
    ".opencode/package.json",
    ".opencode/package-lock.json",
    ".opencode/node_modules",
];

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

fn data(env: &Env) -> Option<PathBuf> {
    folder(env, "XDG_DATA_HOME", ".local/share")
}

/// Its settings are elsewhere. Its login is in the data folder, so it can be renewed.
pub(super) fn state_paths(env: &Env) -> Vec<PathBuf> {
    let roots = [
        data(env),
        folder(env, "XDG_STATE_HOME", ".local/state"),
        folder(env, "XDG_CACHE_HOME", ".cache"),
    ];
    roots
        .into_iter()
        .flat_map(|root| existing(root, &["opencode"], &[]))
        .collect()
}

/// It is never surely logged out: keys may be in any variable or setting, and some models are free.
pub(super) fn account(env: &Env) -> Option<String> {
    let logins = fs_err::read(data(env)?.join("opencode/auth.json")).ok()?;
    let logins: Map<String, Value> = serde_json::from_slice(&logins).ok()?;
    let providers = text::one_line(&text::list(logins.keys(), 3), 80);
    (!logins.is_empty()).then(|| format!("the model's provider (logged in: {providers})"))
}

pub(super) fn start(mut setup: Setup, request: &Request) -> Result<Run> {
    // Settings are merged by name, so an agent of the same name could bring tools back.
    let agent = format!("swarm-{}", uuid::Uuid::new_v4().simple());
    let brief = setup.file("brief.md", &request.brief)?;
    let users = setup.launcher.env.get(CONFIG).unwrap_or("{}");
    let config = match config::extend(users, &agent, &brief, request) {
        Ok(config) => config,
        Err(error) => {
            let cause = format!("{CONFIG} is not a JSON object ({error})");
            return Ok(Run::ended(Agent::OpenCode.fault(Fault::Config, &cause)));
        }
    };
    let launcher = &mut setup.launcher;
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
        // That keeps its litter out too.
        fence
            .writable
            .retain(|path| !path.starts_with(&launcher.dir));
    }

    let dir = launcher.dir.clone();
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
    setup.start(&request.prompt_with_schema(), events::Events::default())
}

/// Lets one process create or migrate the database, since simultaneous starts race on that.
///
/// It takes a second, once for each version. If it fails, the run itself will say why.
fn prepare(env: &Env, dir: &Path) -> Option<()> {
    // It does not start without this folder, and cannot make it inside the fence.
    existing(
        folder(env, "XDG_CONFIG_HOME", ".config"),
        &["opencode"],
        &[],
    );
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
