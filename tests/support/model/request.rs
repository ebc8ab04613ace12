//! What a CLI asked the model, read the same way for every API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::http::Incoming;

const GEMINI_MODELS: &str = "/v1beta/models/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Messages,
    ChatCompletions,
    Responses,
    Gemini,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    /// The route that answered, or `None` if the script had no step left for it.
    pub marker: Option<String>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Request {
    pub(super) fn parse(incoming: Incoming) -> Option<Self> {
        let api = match incoming.path.as_str() {
            "/v1/messages" => Api::Messages,
            "/v1/chat/completions" => Api::ChatCompletions,
            "/v1/responses" => Api::Responses,
            path if path.starts_with(GEMINI_MODELS) => Api::Gemini,
            _ => return None,
        };
        let mut body: Value = serde_json::from_slice(&incoming.body).ok()?;
        if let Some(route) = incoming.path.strip_prefix(GEMINI_MODELS) {
            let (model, action) = route.split_once(':')?;
            body = as_messages(&body, model, action == "streamGenerateContent");
        }
        Some(Self {
            api,
            marker: None,
            headers: incoming.headers,
            body,
        })
    }

    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"])
            .iter()
            .filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str())
            .collect()
    }

    /// The system prompt.
    pub fn system(&self) -> String {
        let is_system = |item: &&Value| item["role"] == "system" || item["role"] == "developer";
        let top = [&self.body["system"], &self.body["instructions"]];
        text_of(top.into_iter().chain(self.items().iter().filter(is_system)))
    }

    /// The system prompt and the user's messages, without tool results or the model's own words.
    pub fn prompts(&self) -> String {
        let said = self.items().iter().filter(|item| item["role"] == "user");
        let blocks = said.flat_map(|item| match &item["content"] {
            Value::Array(blocks) => blocks.as_slice(),
            text => std::slice::from_ref(text),
        });
        self.system() + &text_of(blocks.filter(|block| block["type"] != "tool_result"))
    }

    /// Everything since the model last spoke, tool results included.
    pub fn latest(&self) -> String {
        let by_model = |item: &Value| {
            item["role"] == "assistant"
                || item["type"].as_str().is_some_and(|t| t.ends_with("_call"))
        };
        text_of(self.items().rsplit(by_model).next().unwrap_or_default())
    }

    /// Every message, the model's own too: shows whether a conversation was resumed.
    pub fn conversation(&self) -> String {
        text_of(self.items())
    }

    /// A request that the CLI makes for itself, for a title or a summary.
    pub(super) fn is_errand(&self) -> bool {
        let opens_with = |phrase| {
            self.system()
                .lines()
                .take(3)
                .any(|line| line.contains(phrase))
        };
        match self.api {
            Api::Messages => {
                self.tools().is_empty() || self.latest().contains("create a detailed summary of")
            }
            Api::Gemini => self.tools().is_empty(),
            Api::ChatCompletions | Api::Responses => {
                self.tools().is_empty()
                    && (opens_with("title generator") || opens_with("context summarization"))
            }
        }
    }

    fn items(&self) -> &[Value] {
        list(self.body.get("messages").unwrap_or(&self.body["input"]))
    }
}

/// A request to Gemini's API, in the shape of one to the Messages API.
fn as_messages(body: &Value, model: &str, stream: bool) -> Value {
    let block = |part: &Value| match part.get("functionResponse") {
        Some(result) => json!({ "type": "tool_result", "content": result["response"].to_string() }),
        None => part.clone(),
    };
    let message = |content: &Value| {
        let role = if content["role"] == "model" {
            "assistant"
        } else {
            "user"
        };
        json!({ "role": role, "content": Vec::from_iter(list(&content["parts"]).iter().map(block)) })
    };
    json!({
        "model": model,
        "stream": stream,
        "system": body["systemInstruction"]["parts"],
        "tools": body["tools"][0]["functionDeclarations"],
        "messages": Vec::from_iter(list(&body["contents"]).iter().map(message)),
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text_of<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let text = |value: &Value| match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(values) => text_of(values),
        Value::Object(_) => text_of(
            ["text", "content", "output"]
                .map(|key| &value[key])
                .to_vec(),
        ),
        _ => String::new(),
    };
    values.into_iter().map(text).collect()
}
