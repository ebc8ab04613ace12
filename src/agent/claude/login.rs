//! Who pays for Claude Code, and how it renews a stored login from inside the fence.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use crate::agent::json::Loose;
use crate::agent::run::Setup;
use crate::agent::{Agent, existing};
use crate::error::Problem;
use crate::git::escape_glob;
use crate::process::{Env, Fence, Launcher, keeper, platform};
use crate::store::optional;
use crate::text::{self, quote_path};

/// Where macOS keeps a stored login, below the home folder.
pub(super) const KEYCHAINS: &str = "Library/Keychains";

/// What a user keeps in Claude Code's folder.
const USERS_OWN: [&str; 11] = [
    "settings.json",
    "settings.local.json",
    "CLAUDE.md",
    "keybindings.json",
    "agents",
    "commands",
    "hooks",
    "output-styles",
    "plugins",
    "rules",
    "skills",
];

/// The user's settings that a read-only run keeps: how to log in, and which model to use.
const LOGIN_SETTINGS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "env",
    "model",
    "modelOverrides",
];

/// Variables that decide who pays, in the order in which Claude Code looks at them.
const ACCOUNTS: &[(&str, &str)] = &[
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
    (
        "ANTHROPIC_AUTH_TOKEN",
        "the token in ANTHROPIC_AUTH_TOKEN, not a subscription",
    ),
    (
        "ANTHROPIC_API_KEY",
        "the API key in ANTHROPIC_API_KEY, not a subscription",
    ),
    ("CLAUDE_CODE_OAUTH_TOKEN", SUBSCRIPTION_TOKEN),
];

const SUBSCRIPTION_TOKEN: &str = "the subscription in CLAUDE_CODE_OAUTH_TOKEN";

pub(super) fn home(env: &Env) -> Option<PathBuf> {
    env.folder("CLAUDE_CONFIG_DIR", ".claude")
}

fn exported_account(env: &Env) -> Option<&'static str> {
    let is_on = |name| {
        env.get(name)
            .is_some_and(|value| !matches!(value, "0" | "false"))
    };
    ACCOUNTS
        .iter()
        .find(|(name, _)| is_on(name))
        .map(|(_, account)| *account)
}

/// Whether `env` alone shows that no subscription pays.
pub(super) fn has_key(env: &Env) -> bool {
    exported_account(env).is_some_and(|account| account != SUBSCRIPTION_TOKEN)
}

pub fn account(env: &Env, dir: &Path) -> Result<Option<String>, Problem> {
    if let Some(account) = exported_account(env) {
        return Ok(Some(account.into()));
    }
    let output = Agent::Claude.ask(&["auth", "status"], env, dir);
    let status = output.and_then(|output| serde_json::from_slice(&output.stdout).ok());
    let status: Value = status.unwrap_or_default();
    let account = match (
        status["loggedIn"].as_bool(),
        status["subscriptionType"].as_str(),
    ) {
        (None, _) => return Ok(None),
        (Some(false), _) => return Err(Agent::Claude.logged_out()),
        (_, Some(plan)) => format!("your Claude {plan} subscription"),
        (_, None) => format!("Claude Code's own login ({})", status["authMethod"].text()),
    };
    Ok(Some(text::one_line(&account, 80)))
}

/// The subscription in Claude Code's own file, unless a variable names another account.
pub fn stored_login(env: &Env) -> Option<Map<String, Value>> {
    let file = home(env).filter(|_| exported_account(env).is_none())?;
    let stored = fs_err::read(file.join(".credentials.json")).ok()?;
    let stored: Value = serde_json::from_slice(&stored).ok()?;
    stored["claudeAiOauth"].as_object().cloned()
}

pub fn settings(env: &Env) -> Map<String, Value> {
    let file = home(env).and_then(|home| fs_err::read(home.join("settings.json")).ok());
    let settings = file.and_then(|file| serde_json::from_slice(&file).ok());
    let mut settings: Map<String, Value> = settings.unwrap_or_default();
    settings.retain(|key, _| LOGIN_SETTINGS.contains(&key.as_str()));
    settings
}

/// To renew a stored login, Claude Code makes locks and a new file right beside the user's
/// settings. So its own process may write all of that folder, but its tools may not.
pub(super) fn let_renew(setup: &mut Setup, settings: &mut Value) -> Result<()> {
    let Launcher { env, fence, .. } = setup.launcher.clone();
    let (Some(mut fence), Some(home), None) = (fence, home(&env), exported_account(&env)) else {
        return Ok(());
    };
    if !platform::FENCES_NEST {
        let closed = USERS_OWN.map(|name| home.join(name)).into_iter();
        let closed: Vec<_> = closed.filter(|path| !reaches(&fence, path)).collect();
        fence.read_only.extend(closed);
    } else if let Some(shell) = fenced_shell(setup, &fence)? {
        settings["env"]["CLAUDE_CODE_SHELL"] = shell.to_string_lossy().into();
        setup.launcher.env.set("CLAUDE_CODE_SHELL", shell);
    }
    if let Some(denied) = settings["permissions"]["deny"].as_array_mut() {
        denied.extend(edit_rules(&home, &fence)?.into_iter().map(Value::from));
    }
    fence.writable.push(home);
    fence
        .writable
        .extend(existing(env.path("HOME"), &[], &[KEYCHAINS]));
    setup.launcher.fence = Some(fence);
    Ok(())
}

/// Whether the fence opens `path`, or a part of it.
fn reaches(fence: &Fence, path: &Path) -> bool {
    let mut open = fence.writable.iter();
    open.any(|open| path.starts_with(open) || open.starts_with(path))
}

/// Its editing tools run in its own process. These rules close to them what `fence` does not open.
fn edit_rules(home: &Path, fence: &Fence) -> Result<Vec<String>> {
    let mut paths = Vec::from(USERS_OWN.map(|name| home.join(name)));
    for entry in optional(fs_err::read_dir(home))?.into_iter().flatten() {
        paths.push(entry?.path());
    }
    paths.retain(|path| !reaches(fence, path));
    paths.sort();
    paths.dedup();
    let rule = |path: &PathBuf| format!("Edit(/{})", escape_glob(&path.to_string_lossy()));
    Ok(paths.iter().map(rule).collect())
}

/// A script that starts the shell that Claude Code would choose, inside `fence`.
fn fenced_shell(setup: &Setup, fence: &Fence) -> Result<Option<PathBuf>> {
    let Launcher {
        env,
        dir,
        keeper: swarm,
        ..
    } = &setup.launcher;
    let chosen = ["CLAUDE_CODE_SHELL", "SHELL"].map(|name| env.get(name));
    let found = chosen
        .into_iter()
        .flatten()
        .chain(["zsh", "bash"])
        .find_map(|shell| {
            // It tells the two apart by their names, and takes no other.
            let name = ["zsh", "bash"]
                .into_iter()
                .find(|name| shell.contains(name))?;
            Some((name, env.which(shell, dir)?))
        });
    let Some((name, shell)) = found else {
        return Ok(None);
    };
    // What is closed stays so, from the fence around Claude Code.
    let rules = text::quote(&Fence::around(fence.writable.clone()).to_json());
    let script = format!(
        "export {}={rules}\nexec {} {} -- {} \"$@\"",
        Fence::RULES,
        quote_path(swarm),
        keeper::SUBCOMMAND,
        quote_path(&shell)
    );
    setup.script(name, &script).map(Some)
}
