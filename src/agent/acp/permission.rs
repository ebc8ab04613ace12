//! Which tool calls an agent gets permission for, when it asks.

use serde_json::Value;

use super::rpc;
use super::tools::Tool;
use crate::agent::json::Loose;
use crate::agent::{Access, RunRequest};
use crate::process::Fence;

/// An open request for permission.
pub(super) struct Question {
    pub id: Value,
    pub options: Value,
}

impl Question {
    /// It prefers the options that hold only once: after "always" the agent would stop asking, and
    /// might write that into the user's settings.
    pub fn answer(&self, is_allowed: bool) -> String {
        let kinds: &[&str] = match is_allowed {
            true => &["allow_once", "allow_always"],
            false => &["reject_once"],
        };
        let offered = |kind: &&str| self.options.items().iter().find(|it| it["kind"] == *kind);
        let option = kinds.iter().find_map(offered);
        rpc::permission(&self.id, option.map(|option| &option["optionId"]))
    }
}

/// What holds the agent back, besides the answers to its questions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Confinement {
    None,
    Files,
    FilesAndNetwork,
}

impl Confinement {
    pub fn by(fence: Option<&Fence>) -> Self {
        match fence.map(|it| &it.network) {
            None => Self::None,
            Some(None) => Self::Files,
            Some(Some(_)) => Self::FilesAndNetwork,
        }
    }
}

/// Why the request itself rules this call out. A worker's scope is the hook's business.
pub(super) fn objection(
    tool: &Tool,
    request: &RunRequest,
    confinement: Confinement,
) -> Option<String> {
    // The fence cannot tell this tool's connections from those to the model.
    if tool.kind() == "fetch" && confinement == Confinement::FilesAndNetwork {
        return Some("The fence turns this tool off, on purpose. A command such as `curl` reaches the hosts that are allowed.".into());
    }
    let is_fenced = confinement != Confinement::None;
    let command = tool.command().unwrap_or_default();
    if let Some(words) = request.forbidden.iter().find(|words| runs(&command, words)) {
        return Some(format!("`{words}` is not allowed in this job."));
    }
    let is_allowed = match tool.kind() {
        _ if request.access == Access::Write => true,
        "read" | "search" | "think" => true,
        // The fence keeps a command from writing.
        "execute" => is_fenced,
        "other" => (request.mcp.iter()).any(|server| tool.title().contains(&server.name)),
        _ => false,
    };
    let tools = match is_fenced {
        true => "read files, search, and run commands that only read",
        false => "read files and search",
    };
    (!is_allowed).then(|| format!("This run is read-only: you can only {tools}."))
}

/// Whether one of the commands in `line` starts with `words`.
fn runs(line: &str, words: &str) -> bool {
    let wanted = Vec::from_iter(words.split_whitespace());
    let mut commands = line.split([';', '&', '|', '(', ')', '`', '\n']);
    commands.any(|command| Vec::from_iter(command.split_whitespace()).starts_with(&wanted))
}
