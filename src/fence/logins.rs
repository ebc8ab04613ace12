//! Each agent's login, which the fence hides from all but that agent.

use std::path::PathBuf;

use super::reading::file_named_by;
use super::{all_places, mentions, settings_in};
use crate::process::{Env, Fence};

struct Login {
    program: &'static str,
    /// How the names of its variables start.
    variables: &'static [&'static str],
    files: &'static [&'static str],
    /// The user's settings, and the project's. They may hold a key, or name its variable.
    settings: &'static [&'static str],
    project_settings: &'static [&'static str],
}

#[rustfmt::skip]
const AGENTS: [Login; 8] = [
    Login {
        program: "claude",
        variables: &["ANTHROPIC_", "CLAUDE_"],
        files: &[
            ".claude.json", ".claude.json.backup", ".claude/.credentials.json", ".claude/backups",
            ".claude/history.jsonl", ".claude/projects", ".claude/ide", ".claude/shell-snapshots",
            ".claude/file-history", "$CLAUDE_CONFIG_DIR/.claude.json",
            "$CLAUDE_CONFIG_DIR/.credentials.json", "$CLAUDE_CONFIG_DIR/projects",
        ],
        settings: &[".claude/settings.json", "$CLAUDE_CONFIG_DIR/settings.json"],
        project_settings: &[".claude/settings.json", ".claude/settings.local.json"],
    },
    Login {
        program: "codex",
        variables: &["OPENAI_", "CODEX_"],
        files: &[
            ".codex/auth.json", ".codex/.credentials.json", ".codex/.env", ".codex/history.jsonl",
            ".codex/sessions", ".codex/archived_sessions", ".codex/shell_snapshots",
            "$CODEX_HOME/auth.json", "$CODEX_HOME/sessions",
        ],
        settings: &[".codex/config.toml", "$CODEX_HOME/config.toml"],
        project_settings: &[],
    },
    Login {
        program: "opencode",
        variables: &["OPENCODE_"],
        files: &[".local/share/opencode"],
        settings: &[".config/opencode/opencode.json", ".config/opencode/opencode.jsonc", "$OPENCODE_CONFIG"],
        project_settings: &["opencode.json", "opencode.jsonc"],
    },
    Login {
        program: "gemini",
        variables: &["GEMINI_", "GOOGLE_"],
        files: &[".gemini/oauth_creds.json", ".gemini/mcp-oauth-tokens.json", ".gemini/.env", ".gemini/tmp"],
        settings: &[".gemini/settings.json"],
        project_settings: &[".gemini/.env"],
    },
    Login {
        program: "qwen",
        variables: &["QWEN_", "DASHSCOPE_", "OPENAI_"],
        files: &[".qwen/oauth_creds.json", ".qwen/.env"],
        settings: &[".qwen/settings.json"],
        project_settings: &[".qwen/.env"],
    },
    // It would take the forge's token too, which can do far more than ask a model.
    Login {
        program: "copilot",
        variables: &["COPILOT_"],
        files: &[".copilot/config.json"],
        settings: &[],
        project_settings: &[],
    },
    Login {
        program: "cursor-agent",
        variables: &["CURSOR_"],
        files: &[".config/cursor/auth.json", ".cursor/auth.json"],
        settings: &[],
        project_settings: &[],
    },
    Login {
        program: "kimi",
        variables: &["KIMI_", "MOONSHOT_"],
        files: &[".kimi-code/credentials"],
        settings: &[".kimi-code/config.toml"],
        project_settings: &[],
    },
];

/// OpenCode's providers, by how their names start, with the start of their keys' variables.
#[rustfmt::skip]
const PROVIDERS: [(&str, &str); 18] = [
    ("anthropic", "ANTHROPIC_"), ("openai", "OPENAI_"), ("openrouter", "OPENROUTER_"),
    ("google", "GEMINI_"), ("google", "GOOGLE_GENERATIVE_AI_"), ("google", "GOOGLE_API_KEY"),
    ("deepseek", "DEEPSEEK_"), ("mistral", "MISTRAL_"), ("groq", "GROQ_"), ("xai", "XAI_"),
    ("cerebras", "CEREBRAS_"), ("moonshot", "MOONSHOT_"), ("together", "TOGETHER_"),
    ("fireworks", "FIREWORKS_"), ("minimax", "MINIMAX_"), ("alibaba", "DASHSCOPE_"),
    ("z", "ZHIPU_"), ("vercel", "AI_GATEWAY_"),
];

/// A model that a cloud serves is paid for with the login of that cloud.
struct Cloud {
    /// One of these is in the model's name, or in the agent's variables or settings.
    signs: &'static [&'static str],
    variables: &'static [&'static str],
    files: &'static [&'static str],
}

#[rustfmt::skip]
const CLOUDS: [Cloud; 3] = [
    Cloud {
        signs: &["USE_BEDROCK", "amazon-bedrock"],
        variables: &["AWS_"],
        files: &[".aws", "$AWS_CONFIG_FILE", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE"],
    },
    Cloud {
        signs: &["USE_VERTEX", "google-vertex", "vertex-ai"],
        variables: &["GOOGLE_", "CLOUDSDK_"],
        files: &[".config/gcloud", "$CLOUDSDK_CONFIG"],
    },
    Cloud { signs: &["USE_FOUNDRY", "azure/"], variables: &["AZURE_"], files: &[".azure", "$AZURE_CONFIG_DIR"] },
];

/// In an agent's settings, the name of a key's variable or file follows one of these.
const KEY_SETTINGS: [&str; 5] = ["apiKey", "api_key", "envKey", "env_key", "env_http_headers"];

pub(super) fn all(env: &Env) -> Vec<PathBuf> {
    all_places(
        AGENTS
            .iter()
            .flat_map(|it| it.files.iter().chain(it.settings)),
        env,
    )
}

/// Lets the agent have its own login. It is known by the first of `names` that is in the table.
/// Any other gets its keys through `secrets` and `readable`.
pub fn admit(fence: &mut Fence, names: &[&str], model: Option<&str>, env: &Env) {
    let known = |name: &&str| AGENTS.iter().find(|it| it.program == *name);
    let Some(login) = names.iter().find_map(known) else {
        return;
    };
    let mut settings = all_places(login.settings, env);
    settings.extend(
        login
            .project_settings
            .iter()
            .map(|it| fence.checkout.join(it)),
    );
    let is_own = |name: &str| login.variables.iter().any(|it| name.starts_with(it));
    let own = env.iter().filter(|(name, _)| is_own(name));
    let texts = own.map(|(name, value)| format!("{name}={value}"));
    let texts = texts.chain(settings.iter().map(|it| settings_in(it)));
    let text = Vec::from_iter(texts.chain(model.map(Into::into))).join("\n");

    let clouds = CLOUDS
        .iter()
        .filter(|it| it.signs.iter().any(|sign| is_on(&text, sign)));
    let clouds = Vec::from_iter(clouds);
    let starts = clouds
        .iter()
        .flat_map(|it| it.variables)
        .chain(login.variables);
    let mut starts = Vec::from_iter(starts.map(ToString::to_string));
    if login.program == "opencode" {
        starts.extend(of_provider(
            model.and_then(|it| Some(it.split_once('/')?.0)),
        ));
    }
    let keys = KEY_SETTINGS.iter().flat_map(|it| text.split(it).skip(1));
    let keys = Vec::from_iter(keys.flat_map(|rest| rest.split(['\n', ',']).next())).join("\n");
    let is_needed =
        |name: &String| starts.iter().any(|it| name.starts_with(it)) || mentions(&keys, name);
    let admitted = Vec::from_iter(fence.withheld.extract_if(.., is_needed));

    let files = clouds.iter().flat_map(|it| it.files).chain(login.files);
    fence.readable.extend(all_places(files, env));
    fence.readable.extend(settings);
    (fence.readable).extend(admitted.iter().flat_map(|name| file_named_by(name, env)));
}

fn is_on(text: &str, sign: &str) -> bool {
    let value = |rest: &str| {
        rest.trim_start_matches(['"', ':', '=', ' ', 'A', 'I'])
            .to_owned()
    };
    let mut values = text.split(sign).skip(1).map(value);
    values.any(|it| !it.starts_with('0') && !it.starts_with("false"))
}

/// Without a model, OpenCode chooses among the providers that it has a key for.
fn of_provider(provider: Option<&str>) -> Vec<String> {
    let known = PROVIDERS
        .iter()
        .filter(|(name, _)| provider.is_none_or(|it| it.starts_with(name)));
    let own = provider.map(|it| format!("{}_API_KEY", it.to_uppercase().replace('-', "_")));
    known
        .map(|(_, start)| start.to_string())
        .chain(own)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: &str = "ANTHROPIC_API_KEY AWS_SECRET_ACCESS_KEY GITHUB_TOKEN MY_KEY OPENAI_API_KEY";

    #[test]
    fn an_agent_gets_the_keys_for_its_model_and_no_others() {
        let codex = (
            ".codex/config.toml",
            "env_key = \"MY_KEY\"\nmcp = \"GITHUB_TOKEN\"",
        );
        let bedrock = |value| (".claude/settings.json", value);
        for (agent, model, (file, text), expected) in [
            ("claude", None, codex, "ANTHROPIC_API_KEY"),
            (
                "claude",
                None,
                bedrock(r#""CLAUDE_CODE_USE_BEDROCK": "1""#),
                "ANTHROPIC_API_KEY AWS_SECRET_ACCESS_KEY",
            ),
            (
                "claude",
                None,
                bedrock(r#""CLAUDE_CODE_USE_BEDROCK": "0""#),
                "ANTHROPIC_API_KEY",
            ),
            ("codex", None, codex, "MY_KEY OPENAI_API_KEY"),
            ("opencode", Some("openai/gpt"), codex, "OPENAI_API_KEY"),
            (
                "opencode",
                Some("amazon-bedrock/x"),
                codex,
                "AWS_SECRET_ACCESS_KEY",
            ),
            ("opencode", None, codex, "ANTHROPIC_API_KEY OPENAI_API_KEY"),
            ("mine", None, codex, ""),
        ] {
            let (home, mut env) = (tempfile::tempdir().unwrap(), Env::default());
            env.set("HOME", home.path());
            crate::store::write_if_changed(&home.path().join(file), text).unwrap();
            let mut fence = Fence {
                withheld: KEYS.split(' ').map(Into::into).collect(),
                checkout: home.path().join("repo"),
                ..Fence::default()
            };
            admit(&mut fence, &[agent], model, &env);
            let given = KEYS.split(' ').filter(|it| !fence.withheld.contains(*it));
            assert_eq!(
                Vec::from_iter(given).join(" "),
                expected,
                "{agent} {model:?}"
            );
        }
    }
}
