//! An agent's login in a form that another machine can use.
//!
//! A provider may accept a refresh token only once, so a second machine that used it would log the
//! first out. The refresh token therefore stays here, and only the access token travels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Agent, claude, codex};
use crate::process::{Env, Fence};

/// What Codex's settings say about the model and its provider.
const CODEX_SETTINGS: [&str; 6] = [
    "model",
    "model_provider",
    "model_providers",
    "model_reasoning_effort",
    "openai_base_url",
    "chatgpt_base_url",
];

const OPENCODE_SETTINGS: [&str; 5] = [
    "provider",
    "enabled_providers",
    "disabled_providers",
    "model",
    "small_model",
];

/// Not `Debug`: it holds secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PortableLogins {
    pub variables: BTreeMap<String, String>,
    /// By their paths below one private folder.
    pub files: BTreeMap<PathBuf, String>,
    /// The variables that lead an agent to those files.
    pub places: BTreeMap<String, PathBuf>,
}

impl PortableLogins {
    /// Adds what `agent` needs in order to ask `model`.
    pub fn add(&mut self, agent: &Agent, model: Option<&str>, env: &Env, checkout: &Path) {
        let mut fence = Fence {
            withheld: env.iter().map(|(name, _)| name.into()).collect(),
            checkout: checkout.into(),
            ..Fence::default()
        };
        agent.admit_login(&mut fence, model, env);
        // A path of this machine means nothing there.
        let is_path = |value: &str| value.starts_with('/') && Path::new(value).exists();
        for (name, value) in env.iter() {
            if !fence.withheld.contains(name) && !is_path(value) {
                self.variables.insert(name.into(), value.into());
            }
        }
        match agent {
            Agent::Claude => self.add_claude(env),
            Agent::Codex => self.add_codex(env),
            Agent::OpenCode => self.add_opencode(model, env),
            Agent::Acp { .. } | Agent::Command { .. } => {}
        }
    }

    fn add_claude(&mut self, env: &Env) {
        let settings = Value::from(claude::login_settings(env));
        if let Some(model) = settings["model"].as_str() {
            let chosen = self.variables.entry("ANTHROPIC_MODEL".into());
            chosen.or_insert(model.into());
        }
        let starts = ["ANTHROPIC_", "CLAUDE_", "AWS_", "CLOUD_ML_"];
        for (name, value) in settings["env"].as_object().into_iter().flatten() {
            if starts.iter().any(|start| name.starts_with(start)) {
                let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
                self.variables.insert(name.clone(), text);
            }
        }
        if let Some(mut login) = claude::stored_login(env) {
            login.remove("refreshToken");
            let file = Map::from_iter([("claudeAiOauth".into(), login.into())]);
            self.add_file("claude/.credentials.json", Value::from(file));
            self.add_place("CLAUDE_CONFIG_DIR", "claude");
        }
    }

    fn add_codex(&mut self, env: &Env) {
        let home = codex::home(env).unwrap_or_default();
        if let Some(mut login) = read_json(&home.join("auth.json")) {
            // Codex does not read a file that lacks the field.
            if let Some(token) = login.pointer_mut("/tokens/refresh_token") {
                *token = "".into();
            }
            self.add_file("codex/auth.json", login);
            self.add_place("CODEX_HOME", "codex");
        }
        let text = std::fs::read_to_string(home.join("config.toml")).unwrap_or_default();
        let mut settings: toml::Table = text.parse().unwrap_or_default();
        settings.retain(|key, _| CODEX_SETTINGS.contains(&key));
        if !settings.is_empty() {
            self.add_file("codex/config.toml", settings);
            self.add_place("CODEX_HOME", "codex");
        }
    }

    fn add_opencode(&mut self, model: Option<&str>, env: &Env) {
        const LOGINS: &str = "OPENCODE_AUTH_CONTENT";
        let parse = |text: &str| serde_json::from_str(text).ok();
        let data = env.folder("XDG_DATA_HOME", ".local/share");
        let stored = (env.get(LOGINS).and_then(parse))
            .or_else(|| read_json(&data?.join("opencode/auth.json")));
        let provider = model.and_then(|it| Some(it.split_once('/')?.0));
        let earlier = self.variables.remove(LOGINS).and_then(|it| parse(&it));
        let mut logins = Map::new();
        for (name, login) in stored.iter().filter_map(Value::as_object).flatten() {
            let is_given = earlier.as_ref().is_some_and(|it| it.get(name).is_some());
            if is_given || provider.is_none_or(|it| it == name) {
                let mut login = login.clone();
                // GitHub's login has no other token, and is never replaced.
                if login["refresh"] != login["access"]
                    && let Some(token) = login.get_mut("refresh")
                {
                    *token = "".into();
                }
                logins.insert(name.clone(), login);
            }
        }
        if !logins.is_empty() {
            let text = Value::from(logins).to_string();
            self.variables.insert(LOGINS.into(), text);
        }

        let config = env.folder("XDG_CONFIG_HOME", ".config").unwrap_or_default();
        let files = ["opencode/opencode.json", "opencode/opencode.jsonc"].map(|it| config.join(it));
        let mut settings = Map::new();
        for file in files.into_iter().chain(env.path("OPENCODE_CONFIG")) {
            if let Some(Value::Object(found)) = read_json(&file) {
                settings.extend(found);
            }
        }
        settings.retain(|key, _| OPENCODE_SETTINGS.contains(&key.as_str()));
        if !settings.is_empty() {
            self.add_file("opencode.json", Value::from(settings));
            self.add_place("OPENCODE_CONFIG", "opencode.json");
        }
    }

    fn add_file(&mut self, path: &str, content: impl ToString) {
        self.files.insert(path.into(), content.to_string());
    }

    fn add_place(&mut self, variable: &str, path: &str) {
        self.places.insert(variable.into(), path.into());
    }
}

impl Agent {
    /// When the access token of its stored login runs out, if that may be within one night.
    pub fn login_expires(&self, env: &Env) -> Option<Timestamp> {
        let login = claude::stored_login(env).filter(|_| *self == Self::Claude)?;
        Timestamp::from_millisecond(login.get("expiresAt")?.as_i64()?).ok()
    }
}

fn read_json(file: &Path) -> Option<Value> {
    let text = std::fs::read_to_string(file).ok()?;
    jsonc_parser::parse_to_serde_value(&text, &Default::default()).ok()?
}
