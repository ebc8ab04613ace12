//! The settings that OpenCode gets on top of the user's: the brief, and what it may do.

use std::path::Path;

use anyhow::Result;
use regex_automata::meta::Regex;
use serde_json::{Map, Value, json};

use crate::agent::json::Loose;
use crate::agent::{Access, Request};

/// The user's inline settings, with an agent of that name that does `request`.
pub(super) fn extend(
    users: &str,
    agent: &str,
    brief: Option<&Path>,
    request: &Request,
) -> Result<Value> {
    let mut config: Map<String, Value> = serde_json::from_str(&strict_json(users)?)?;
    for section in ["agent", "mcp"] {
        if !config.get(section).is_some_and(Value::is_object) {
            config.insert(section.into(), json!({}));
        }
    }
    let mut config = Value::Object(config);
    // Not the agent's `prompt`, which would replace OpenCode's own instructions.
    let brief = Vec::from_iter(brief.map(|path| path.to_string_lossy().into()));
    config["instructions"] = [config["instructions"].items(), &brief].concat().into();
    config["snapshot"] = false.into();
    config["agent"][agent] = json!({ "mode": "primary", "permission": permissions(request) });
    for server in &request.mcp {
        config["mcp"][&server.name] = json!({ "type": "local", "command": server.argv });
    }
    Ok(config)
}

/// The last rule that matches wins, so the order matters.
pub(super) fn permissions(request: &Request) -> Value {
    let mut rules = match request.access {
        Access::ReadOnly => json!({
            "*": "deny",
            "read": { "*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow" },
            "grep": "allow",
            "glob": "allow",
        }),
        // What a subagent spends is not in the events.
        Access::Write => json!({ "task": "deny", "question": "deny" }),
    };
    for words in &request.forbidden {
        // The pattern matches the bare words too.
        rules["bash"][format!("{words} *")] = "deny".into();
    }
    for server in &request.mcp {
        rules[format!("{}_*", server.name)] = "allow".into();
    }
    rules
}

/// `jsonc` without its comments and trailing commas.
fn strict_json(jsonc: &str) -> Result<String> {
    let mut text = jsonc.to_owned();
    for extra in [r"//[^\n]*|/\*(?s:.*?)\*/", r",\s*[}\]]"] {
        let string_or_extra = Regex::new(&format!(r#""(?:\\.|[^"\\])*"|{extra}"#))?;
        let found: Vec<_> = string_or_extra
            .find_iter(&text)
            .map(|found| found.range())
            .collect();
        for range in found.into_iter().rev() {
            match text.as_bytes().get(range.start) {
                Some(b'/') => text.replace_range(range, " "),
                Some(b',') => text.replace_range(range.start..=range.start, " "),
                _ => {}
            }
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_settings_survive_with_their_comments_removed() {
        let users = r#"{ // "a comment
            "url": "http://x/*,}\"", /* more */ "instructions": ["mine.md", /**/ ], "agent": 5, }"#;
        let config = extend(
            users,
            "ours",
            Some(Path::new("/brief.md")),
            &Request::default(),
        )
        .unwrap();
        assert_eq!(config["url"], "http://x/*,}\"");
        assert_eq!(config["instructions"], json!(["mine.md", "/brief.md"]));
        let rules = config["agent"]["ours"]["permission"].as_object().unwrap();
        assert_eq!(rules.keys().next().unwrap(), "*");
    }
}
