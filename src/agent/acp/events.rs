//! One run: greet the agent, open a session, choose the model, prompt it, hang up.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::permission::{self, Confinement, Question};
use super::prompt::{self, Reasons};
use super::rpc::{self, Call};
use super::updates::Updates;
use super::{errors, greeting, known};
use crate::agent::failure::{self, ATTEMPTS};
use crate::agent::json::Loose;
use crate::agent::reader::{CancelRequest, Reader, ReaderOutput};
use crate::agent::{Agent, Fault, Outcome, RunRequest, Usage};
use crate::text;

/// The protocol does not ask an agent to exit when its stdin closes, so the wait is short.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// In their other modes, agents edit without asking, or only plan.
const ASKING_MODE: &str = "default";

pub(in crate::agent) struct Events {
    agent: Agent,
    /// Its model and variant are taken out once they have been asked for.
    request: RunRequest,
    dir: PathBuf,
    confinement: Confinement,
    /// Our request that is open.
    open: Option<Call>,
    greeting: greeting::Wait,
    can_resume: bool,
    session: String,
    /// The session's config options, and whether it has the older way to choose a model.
    options: Value,
    lists_models: bool,
    updates: Updates,
    /// The request for permission that waits for the hook.
    question: Option<Question>,
    reasons: Reasons,
    outcome: Option<Outcome>,
}

impl Events {
    pub fn new(agent: &Agent, request: &RunRequest, dir: &Path, confinement: Confinement) -> Self {
        let mut updates = Updates::default();
        updates.earlier = known::adds_up_tokens(agent).then(Usage::default);
        if request.session.is_some() {
            updates.counted = request.spent;
        }
        Self {
            agent: agent.clone(),
            request: request.clone(),
            dir: dir.into(),
            confinement,
            open: Some(rpc::GREET),
            greeting: greeting::Wait::since(Instant::now()),
            can_resume: false,
            session: request.session.clone().unwrap_or_default(),
            options: Value::Null,
            lists_models: false,
            updates,
            question: None,
            reasons: Reasons::default(),
            outcome: None,
        }
    }

    fn send(&mut self, call: Call, mut params: Value, out: &mut ReaderOutput) {
        if call != rpc::NEW {
            params["sessionId"] = self.session.as_str().into();
        }
        self.open = Some(call);
        out.answers.push(call.with(&params));
    }

    fn end(&mut self, outcome: Outcome, out: &mut ReaderOutput) {
        self.updates.show(out);
        (self.open, self.outcome, out.hang_up) = (None, Some(outcome), true);
    }

    fn open_session(&mut self, call: Call, out: &mut ReaderOutput) {
        let servers = rpc::mcp_servers(&self.request.mcp);
        let params = json!({ "cwd": self.dir.to_string_lossy(), "mcpServers": servers });
        self.send(call, params, out);
    }

    fn response(&mut self, call: Call, response: &Value, out: &mut ReaderOutput) {
        let (result, error) = (&response["result"], &response["error"]);
        match call {
            rpc::GREET => self.greeted(response, out),
            _ if !error.is_null() => self.failed(call, error, out),
            // It can start a conversation, so the one that it could not resume is at fault.
            rpc::NEW if self.request.session.is_some() => self.end(Outcome::SessionLost, out),
            rpc::NEW | rpc::RESUME | rpc::LOAD => self.opened(call, result, out),
            rpc::PROMPT => self.stopped(result, out),
            _ => self.configure(result, out),
        }
    }

    fn greeted(&mut self, response: &Value, out: &mut ReaderOutput) {
        if let Some(outcome) = errors::of_greeting(&self.agent, response) {
            return self.end(outcome, out);
        }
        let way = rpc::way_to_resume(&response["result"]);
        self.can_resume = way.is_some();
        match (&self.request.session, way) {
            (None, _) => self.open_session(rpc::NEW, out),
            (Some(_), Some(way)) => self.open_session(way, out),
            (Some(_), None) => self.end(Outcome::SessionLost, out),
        }
    }

    fn failed(&mut self, call: Call, error: &Value, out: &mut ReaderOutput) {
        let cause = errors::cause(error);
        match call {
            // Agents have no common error for a lost conversation. A new one shows what is wrong.
            rpc::RESUME | rpc::LOAD => {
                out.notice(&format!("cannot resume the conversation: {cause}"));
                self.open_session(rpc::NEW, out);
            }
            rpc::MODEL_OPTION | rpc::SET_MODEL => {
                self.end(self.agent.fault(Fault::Model, &cause), out)
            }
            rpc::SET_MODE | rpc::VARIANT_OPTION => {
                out.notice(&format!("the agent keeps a setting of its own: {cause}"));
                self.configure(&Value::Null, out);
            }
            _ => self.end(errors::classify(&self.agent, error), out),
        }
    }

    fn opened(&mut self, call: Call, result: &Value, out: &mut ReaderOutput) {
        if call == rpc::NEW {
            self.session = result["sessionId"].text().into();
        }
        if self.session.is_empty() {
            return self.end(failure::crashed("the agent's session has no id"), out);
        }
        // Without an id, callers put all that it needs to know into each prompt.
        if self.can_resume {
            out.session(&self.session);
        }
        self.lists_models = result["models"].is_object();
        out.model = result["models"]["currentModelId"].as_str().map(Into::into);
        self.options = result["configOptions"].clone();
        let modes = &result["modes"];
        let has_it = (modes["availableModes"].items().iter()).any(|mode| mode["id"] == ASKING_MODE);
        match has_it && modes["currentModeId"] != ASKING_MODE {
            true => self.send(rpc::SET_MODE, json!({ "modeId": ASKING_MODE }), out),
            false => self.configure(result, out),
        }
    }

    /// Asks for the next setting, or prompts once there is none left.
    fn configure(&mut self, result: &Value, out: &mut ReaderOutput) {
        if result["configOptions"].is_array() {
            self.options = result["configOptions"].clone();
        }
        let options = self.options.items();
        let [models, variants] = ["model", "thought_level"].map(|category| {
            let is_it = |it: &&Value| it["category"] == category || it["id"] == category;
            options.iter().find(is_it).cloned()
        });
        let choose = |option: &Value, value| json!({ "configId": option["id"], "value": value });
        if let Some(model) = self.request.model.take() {
            if let Some(option) = &models {
                return self.send(rpc::MODEL_OPTION, choose(option, model), out);
            }
            if self.lists_models {
                out.model = Some(model.clone());
                return self.send(rpc::SET_MODEL, json!({ "modelId": model }), out);
            }
            let name = self.agent.name();
            out.notice(&format!(
                "{name} offers no choice of model, so {model} is not used: name it in `agents.{name}.acp`"
            ));
        }
        if let Some((variant, option)) = self.request.variant.take().zip(variants) {
            return self.send(rpc::VARIANT_OPTION, choose(&option, variant), out);
        }
        if let Some(model) = models.as_ref().and_then(|it| it["currentValue"].as_str()) {
            out.model = Some(model.into());
        }
        self.prompt(&prompt::opening(&self.request), out);
    }

    fn prompt(&mut self, text: &str, out: &mut ReaderOutput) {
        let params = json!({ "prompt": [{ "type": "text", "text": text }] });
        self.send(rpc::PROMPT, params, out);
    }

    fn stopped(&mut self, result: &Value, out: &mut ReaderOutput) {
        self.updates.count(&result["usage"], out);
        let text = self.updates.take_reply(out);
        if let Some(reasons) = self.reasons.tell() {
            return self.prompt(&reasons, out);
        }
        let structured = None;
        let is_full = self.request.session.is_some() && !self.updates.has_worked;
        let outcome = match result["stopReason"].text() {
            "end_turn" => Outcome::Replied { text, structured },
            "max_tokens" if is_full => Outcome::SessionLost,
            limit @ ("max_tokens" | "max_turn_requests") => {
                out.notice(&format!(
                    "the agent stopped at a limit of its own ({limit})"
                ));
                Outcome::Replied { text, structured }
            }
            // Some agents end their turn this way when they are refused.
            "cancelled" if self.reasons.any() => Outcome::Replied { text, structured },
            "refusal" => failure::crashed("the model refused to go on"),
            other => failure::crashed(&format!("the agent ended its turn as {other:?}")),
        };
        self.end(outcome, out);
    }

    fn update(&mut self, update: &Value, out: &mut ReaderOutput) {
        self.updates.take(update, &self.dir, out);
        // While a tool runs, the request that failed may be for a web page.
        let is_news = update["sessionUpdate"] == "agent_thought_chunk"
            && known::thinks_of_retries(&self.agent)
            && !self.updates.is_in_tool();
        let thought = update["content"]["text"].as_str().filter(|_| is_news);
        let Some((attempt, error)) = thought.and_then(errors::failed_attempt) else {
            return;
        };
        out.attempts = attempt;
        match errors::classify(&self.agent, &error) {
            Outcome::Crashed { .. } if !self.request.gives_up => {}
            // It would go on trying for minutes.
            outcome if u64::from(attempt) >= ATTEMPTS => {
                out.outcome = Some(outcome);
                return;
            }
            _ => {}
        }
        out.notice(&format!("{}; trying again", errors::cause(&error)));
    }

    fn asked(&mut self, id: &Value, params: &Value, out: &mut ReaderOutput) {
        if self.open != Some(rpc::PROMPT) {
            return out.answers.push(rpc::permission(id, None));
        }
        let (id, options) = (id.clone(), params["options"].clone());
        self.question = Some(Question { id, options });
        let tool = self.updates.tool(&params["toolCall"], out);
        tool.show(&self.dir, out);
        match (
            permission::objection(tool, &self.request, self.confinement),
            &self.request.hook,
        ) {
            (None, Some(hook)) if tool.changes_files() => {
                out.edit = Some((hook.clone(), tool.paths(&self.dir)));
            }
            (objection, _) => self.decided(objection, out),
        }
    }

    fn message(&mut self, message: &Value, out: &mut ReaderOutput) {
        let params = &message["params"];
        match (message["method"].as_str(), message.get("id"), self.open) {
            (Some("session/request_permission"), Some(id), _) => self.asked(id, params, out),
            (Some(_), Some(id), _) => out.answers.push(rpc::not_offered(id)),
            // What comes before the prompt is the conversation's past. Its cost may come late.
            (Some("session/update"), None, Some(rpc::PROMPT) | None)
                if params["sessionId"] == self.session =>
            {
                self.update(&params["update"], out)
            }
            (None, Some(id), Some(call)) if *id == call.id => self.response(call, message, out),
            // It could not read our request, and so does not know its id.
            (None, Some(Value::Null), Some(call)) if message["error"].is_object() => {
                self.response(call, message, out)
            }
            _ => {}
        }
    }
}

impl Reader for Events {
    fn stdout(&mut self, line: &str, out: &mut ReaderOutput) {
        if let Some(message) = out.parse(line) {
            self.message(&message, out);
        }
        if self.open == Some(rpc::GREET) {
            out.outcome = (self.greeting).heard_stray(&self.agent, line, Instant::now());
        }
    }

    /// That is its log, which is mostly kept in case of a crash.
    fn stderr(&mut self, line: &str, out: &mut ReaderOutput) {
        if self.open == Some(rpc::GREET) {
            out.outcome = self.greeting.heard(&self.agent, Instant::now());
        }
        let line = text::head(line, 500);
        // The caller can tell from such a line what the fence would have to open.
        match ["EACCES", "ermission denied"]
            .iter()
            .any(|denial| line.contains(denial))
        {
            true => out.stray(&line),
            false => out.last_output.push(&line),
        }
    }

    fn decided(&mut self, objection: Option<String>, out: &mut ReaderOutput) {
        let answer = self
            .question
            .take()
            .map(|it| it.answer(objection.is_none()));
        out.answers.extend(answer);
        if let Some(reason) = objection {
            out.notice(&format!("refused: {reason}"));
            self.reasons.add(reason);
        }
    }

    fn patience(&self) -> Option<(Duration, Outcome)> {
        match self.open {
            Some(rpc::GREET) => Some(self.greeting.patience(&self.agent)),
            _ => Some((EXIT_TIME, self.outcome.clone()?)),
        }
    }

    fn cancel_request(&self) -> Option<CancelRequest> {
        let open = self.question.iter().map(|it| rpc::permission(&it.id, None));
        (self.open == Some(rpc::PROMPT)).then(|| CancelRequest {
            lines: [rpc::cancel(&self.session)]
                .into_iter()
                .chain(open)
                .collect(),
            answer: "\"stopReason\"",
        })
    }

    fn exit(&mut self, code: i32) -> Outcome {
        match (self.outcome.take(), self.open) {
            (Some(outcome), _) => outcome,
            (None, Some(rpc::GREET)) => errors::no_greeting(&self.agent, Some(code)),
            (None, _) => failure::exited(code),
        }
    }
}
