//! The JSON that Claude Code exchanges with its hooks.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agent::json::Loose;

/// The tools that change a file.
pub(super) const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];

/// Why the hook was run. An empty reply always lets the agent go on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Call {
    /// The agent wants to end its turn.
    Stop {
        reply: String,
    },
    /// It is about to change a file. The path is absolute, but may hold `..` and links.
    Edit {
        path: PathBuf,
    },
    AfterTool {
        failed: bool,
    },
    Other,
}

impl Call {
    pub fn parse(input: &[u8]) -> Self {
        let input: Value = serde_json::from_slice(input).unwrap_or_default();
        match input["hook_event_name"].text() {
            "Stop" => Self::Stop {
                reply: input["last_assistant_message"].text().into(),
            },
            "PreToolUse" if EDITING_TOOLS.contains(&input["tool_name"].text()) => {
                let file = input["tool_input"].first_text(&["file_path", "notebook_path"]);
                match Path::new(input["cwd"].text()).join(file) {
                    path if path.is_absolute() && !file.is_empty() => Self::Edit { path },
                    _ => Self::Other,
                }
            }
            // What is meant for the worker must not go to one of its subagents.
            _ if input["agent_id"].is_string() => Self::Other,
            "PostToolUse" => Self::AfterTool { failed: false },
            "PostToolUseFailure" => Self::AfterTool { failed: true },
            _ => Self::Other,
        }
    }

    /// The reply that refuses a stop or an edit because of `text`, or shows `text` after a tool.
    pub fn answer(&self, text: &str) -> String {
        let answer = match self {
            _ if text.is_empty() => return String::new(),
            Self::Other => return String::new(),
            Self::Stop { .. } => json!({ "decision": "block", "reason": text }),
            Self::Edit { .. } => json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": text,
            }}),
            Self::AfterTool { failed } => json!({ "hookSpecificOutput": {
                "hookEventName": if *failed { "PostToolUseFailure" } else { "PostToolUse" },
                "additionalContext": text,
            }}),
        };
        answer.to_string()
    }
}
