//! One scripted answer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::http::Response;
use super::{Api, Request, anthropic, gemini, openai};

#[derive(Clone)]
pub struct Step {
    action: Action,
    headers: Vec<(String, String)>,
    delay: Duration,
    pub(super) times: usize,
}

#[derive(Clone)]
enum Action {
    Reply(Reply),
    Fail { status: u16, error: Value },
    Hang,
    Compute(Arc<dyn Fn(&Request) -> Step + Send + Sync>),
}

/// What the model says, apart from any API's format.
#[derive(Clone)]
pub(super) struct Reply {
    pub text: String,
    pub call: Option<Call>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone)]
pub(super) enum Call {
    Shell(String),
    Named(String, Value),
}

impl Call {
    /// The tool's name and input, for the CLI that speaks `api`.
    pub fn for_api(&self, api: Api) -> (&str, Value) {
        match (self, api) {
            (Call::Named(name, input), _) => (name, input.clone()),
            (Call::Shell(line), Api::Messages) => ("Bash", json!({ "command": line })),
            (Call::Shell(line), Api::ChatCompletions) => ("bash", json!({ "command": line })),
            (Call::Shell(line), Api::Gemini) => ("run_shell_command", json!({ "command": line })),
            // Codex would otherwise hand back a slow command unfinished.
            (Call::Shell(line), Api::Responses) => (
                "exec_command",
                json!({ "cmd": line, "login": false, "yield_time_ms": 30_000 }),
            ),
        }
    }
}

impl Step {
    fn new(action: Action) -> Self {
        Self {
            action,
            headers: Vec::new(),
            delay: Duration::ZERO,
            times: 1,
        }
    }

    fn reply(text: &str, call: Option<Call>) -> Self {
        let text = text.into();
        let reply = Reply {
            text,
            call,
            input_tokens: 100,
            output_tokens: 20,
        };
        Self::new(Action::Reply(reply))
    }

    /// Says this and ends the turn.
    pub fn say(text: &str) -> Self {
        Self::reply(text, None)
    }

    /// Ends the turn with the task's promise.
    pub fn promise(slug: &str) -> Self {
        let name = slug.to_uppercase().replace('-', "_");
        Self::say(&format!(
            "The work is done.\n<promise>{name}_COMPLETE</promise>"
        ))
    }

    /// Runs a command through the shell tool of whichever CLI is asking.
    pub fn shell(command: &str) -> Self {
        Self::reply("", Some(Call::Shell(command.into())))
    }

    /// Calls any tool. A string as `input` calls one of Codex's free-form tools.
    pub fn tool(name: &str, input: Value) -> Self {
        Self::reply("", Some(Call::Named(name.into(), input)))
    }

    /// An HTTP error, with the error type that goes with the status.
    pub fn fail(status: u16, message: &str) -> Self {
        let kind = match status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            _ => "api_error",
        };
        Self::fail_with(status, json!({ "type": kind, "message": message }))
    }

    /// An HTTP error with this error object.
    pub fn fail_with(status: u16, error: Value) -> Self {
        Self::new(Action::Fail { status, error })
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::new(Action::Hang)
    }

    /// Works the answer out when the request comes. It may block, to hold the agent.
    pub fn compute(step: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Self {
        Self::new(Action::Compute(Arc::new(step)))
    }

    /// Says this before the tool call.
    pub fn saying(self, text: &str) -> Self {
        self.change_reply(|reply| reply.text = text.into())
    }

    /// The default is 100 in and 20 out.
    pub fn tokens(self, input: u64, output: u64) -> Self {
        self.change_reply(|reply| (reply.input_tokens, reply.output_tokens) = (input, output))
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        assert!(times > 0);
        Self { times, ..self }
    }

    pub fn forever(self) -> Self {
        self.times(usize::MAX)
    }

    fn change_reply(mut self, change: impl FnOnce(&mut Reply)) -> Self {
        let Action::Reply(reply) = &mut self.action else {
            panic!("this step is not a reply");
        };
        change(reply);
        self
    }

    /// `None` is silence.
    pub(super) fn answer(self, request: &Request) -> Option<Response> {
        std::thread::sleep(self.delay);
        let mut response = match self.action {
            Action::Hang => return None,
            Action::Compute(step) => step(request).answer(request)?,
            Action::Fail { status, error } => {
                Response::json(status, &json!({ "type": "error", "error": error }))
            }
            Action::Reply(reply) => match request.api {
                Api::Messages => anthropic::message(&reply, request),
                Api::ChatCompletions => openai::chat_completion(&reply, request),
                Api::Responses => openai::response(&reply, request),
                Api::Gemini => gemini::content(&reply, request),
            },
        };
        response.headers.extend(self.headers);
        Some(response)
    }
}

pub(super) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}
