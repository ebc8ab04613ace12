//! A reply in the format of Anthropic's Messages API.

use serde_json::{Value, json};

use super::Request;
use super::http::Response;
use super::step::{Reply, new_id};

pub fn message(reply: &Reply, request: &Request) -> Response {
    let mut blocks = Vec::new();
    if !reply.text.is_empty() {
        blocks.push(json!({ "type": "text", "text": reply.text }));
    }
    if let Some(call) = &reply.call {
        let (name, input) = call.for_api(request.api);
        blocks.push(
            json!({ "type": "tool_use", "id": new_id("toolu"), "name": name, "input": input }),
        );
    }
    let stop_reason = match reply.call {
        Some(_) => "tool_use",
        None => "end_turn",
    };
    let message = json!({
        "id": new_id("msg"), "type": "message", "role": "assistant", "model": request.model(),
        "content": blocks, "stop_reason": stop_reason, "stop_sequence": null,
        "usage": { "input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens },
    });
    if request.body["stream"] == true {
        Response::events(&stream(message, blocks))
    } else {
        Response::json(200, &message)
    }
}

fn stream(mut message: Value, blocks: Vec<Value>) -> Vec<Value> {
    let ending = json!({
        "type": "message_delta",
        "delta": { "stop_reason": message["stop_reason"].take(), "stop_sequence": null },
        "usage": message["usage"],
    });
    message["content"] = json!([]);
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, mut block) in blocks.into_iter().enumerate() {
        let delta = if block["type"] == "text" {
            let text = std::mem::replace(&mut block["text"], json!(""));
            json!({ "type": "text_delta", "text": text })
        } else {
            let input = std::mem::replace(&mut block["input"], json!({}));
            json!({ "type": "input_json_delta", "partial_json": input.to_string() })
        };
        events.extend([
            json!({ "type": "content_block_start", "index": index, "content_block": block }),
            json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            json!({ "type": "content_block_stop", "index": index }),
        ]);
    }
    events.extend([ending, json!({ "type": "message_stop" })]);
    events
}
