//! A reply in the format of Google's Gemini API.

use serde_json::json;

use super::Request;
use super::http::Response;
use super::step::Reply;

pub fn content(reply: &Reply, request: &Request) -> Response {
    let mut parts = Vec::new();
    if !reply.text.is_empty() {
        parts.push(json!({ "text": reply.text }));
    }
    if let Some(call) = &reply.call {
        let (name, args) = call.for_api(request.api);
        parts.push(json!({ "functionCall": { "name": name, "args": args } }));
    }
    let whole = json!({
        "candidates": [{ "content": { "role": "model", "parts": parts }, "finishReason": "STOP" }],
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
        },
    });
    match request.body["stream"] == true {
        true => Response::events(&[whole]),
        false => Response::json(200, &whole),
    }
}
