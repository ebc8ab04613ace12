//! The protocol's messages: JSON-RPC, one to a line.

use serde_json::{Value, json};

use crate::agent::McpServer;

pub(super) const VERSION: u64 = 1;

const METHOD_NOT_FOUND: i32 = -32601;

/// One of our requests. Only one is open at a time, so each kind has a fixed id.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Call {
    pub id: u64,
    method: &'static str,
}

const fn call(id: u64, method: &'static str) -> Call {
    Call { id, method }
}

pub(super) const GREET: Call = call(1, "initialize");
pub(super) const NEW: Call = call(2, "session/new");
pub(super) const RESUME: Call = call(3, "session/resume");
pub(super) const LOAD: Call = call(4, "session/load");
pub(super) const MODEL_OPTION: Call = call(5, "session/set_config_option");
/// It never became stable, but agents without config options have it.
pub(super) const SET_MODEL: Call = call(6, "session/set_model");
pub(super) const VARIANT_OPTION: Call = call(7, "session/set_config_option");
pub(super) const PROMPT: Call = call(8, "session/prompt");
pub(super) const SET_MODE: Call = call(9, "session/set_mode");

impl Call {
    pub fn with(self, params: &Value) -> String {
        json!({ "jsonrpc": "2.0", "id": self.id, "method": self.method, "params": params })
            .to_string()
    }
}

pub(super) fn opening() -> String {
    let greeting = json!({
        "protocolVersion": VERSION,
        "clientCapabilities": {},
        "clientInfo": { "name": "swarm", "version": env!("CARGO_PKG_VERSION") },
    });
    GREET.with(&greeting) + "\n"
}

/// `load` comes second, since it sends the whole conversation again.
pub(super) fn way_to_resume(greeting: &Value) -> Option<Call> {
    let can = &greeting["agentCapabilities"];
    let resumes = can["sessionCapabilities"]["resume"].is_object();
    (resumes.then_some(RESUME)).or((can["loadSession"] == true).then_some(LOAD))
}

pub(super) fn mcp_servers(servers: &[McpServer]) -> Value {
    let servers = servers.iter().filter_map(|server| {
        let (command, args) = server.argv.split_first()?;
        Some(json!({ "name": server.name, "command": command, "args": args, "env": [] }))
    });
    servers.collect()
}

pub(super) fn cancel(session: &str) -> String {
    json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } })
        .to_string()
}

/// The answer to a request for permission. Without an option, it is cancelled.
pub(super) fn permission(id: &Value, option: Option<&Value>) -> String {
    let outcome = match option {
        Some(option) => json!({ "outcome": "selected", "optionId": option }),
        None => json!({ "outcome": "cancelled" }),
    };
    json!({ "jsonrpc": "2.0", "id": id, "result": { "outcome": outcome } }).to_string()
}

pub(super) fn not_offered(id: &Value) -> String {
    let error = json!({ "code": METHOD_NOT_FOUND, "message": "swarm does not offer this" });
    json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string()
}
