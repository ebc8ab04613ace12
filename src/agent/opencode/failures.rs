//! What OpenCode's errors mean. They have the same shape in `run` and in `serve`.

use std::time::Duration;

use serde_json::Value;

use crate::agent::json::Loose;
use crate::agent::{Agent, Fault, Outcome, failure};

/// The outcome of a turn that ended with `{name, data}`.
pub(super) fn classify(error: &Value) -> Outcome {
    let (name, data) = (error["name"].text(), &error["data"]);
    let cause = data["message"].as_str().unwrap_or(name);
    let wait = data["responseHeaders"]["retry-after"].text().parse().ok();
    let until = wait.map(Duration::from_secs).and_then(failure::after);
    match name {
        "ProviderAuthError" => Agent::OpenCode.fault(Fault::Auth, cause),
        "ProviderModelNotFoundError" => Agent::OpenCode.fault(Fault::Model, cause),
        // The server has no name for that error.
        _ if cause.starts_with("Model not found") => Agent::OpenCode.fault(Fault::Model, cause),
        // Its message echoes the settings, with their keys.
        _ if name.starts_with("Config") => {
            let cause = format!("{name} {}", data["path"].text());
            Agent::OpenCode.fault(Fault::Config, &cause)
        }
        _ => Agent::OpenCode
            .refusal(data.sum(&["statusCode"]), cause, until)
            .unwrap_or_else(|| failure::crashed(&format!("opencode gave up: {cause}"))),
    }
}

/// While OpenCode retries, it shows the provider's message but not the HTTP status.
pub(super) fn sounds_like_a_limit(provider_message: &str) -> bool {
    let message = provider_message.to_lowercase().replace(['_', '-'], " ");
    let words = [
        "rate limit",
        "usage limit",
        "too many requests",
        "quota",
        "resource exhausted",
    ];
    words.iter().any(|words| message.contains(words))
}
