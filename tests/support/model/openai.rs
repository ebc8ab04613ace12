//! A reply as a stream of either of OpenAI's APIs.

use serde_json::{Value, json};

use super::Request;
use super::http::Response;
use super::step::{Reply, new_id};

pub fn chat_completion(reply: &Reply, request: &Request) -> Response {
    let id = new_id("chatcmpl");
    let chunk = |choice: Value| {
        json!({
            "id": id, "object": "chat.completion.chunk", "created": 0, "model": request.model(),
            "choices": [choice],
        })
    };
    let mut delta = json!({ "role": "assistant", "content": reply.text });
    if let Some(call) = &reply.call {
        let (name, input) = call.for_api(request.api);
        delta["tool_calls"] = json!([{
            "index": 0, "id": new_id("call"), "type": "function",
            "function": { "name": name, "arguments": input.to_string() },
        }]);
    }
    let finish_reason = match reply.call {
        Some(_) => "tool_calls",
        None => "stop",
    };
    let mut last = chunk(json!({ "index": 0, "delta": {}, "finish_reason": finish_reason }));
    last["usage"] = json!({
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    });
    let mut response = Response::events(&[chunk(json!({ "index": 0, "delta": delta })), last]);
    response.body += "data: [DONE]\n\n";
    response
}

pub fn response(reply: &Reply, request: &Request) -> Response {
    let mut items = Vec::new();
    if !reply.text.is_empty() {
        items.push(json!({
            "type": "message", "id": new_id("msg"), "role": "assistant",
            "content": [{ "type": "output_text", "text": reply.text, "annotations": [] }],
        }));
    }
    if let Some(call) = &reply.call {
        let (name, input) = call.for_api(request.api);
        let mut item = match input {
            Value::String(text) => json!({ "type": "custom_tool_call", "input": text }),
            _ => json!({ "type": "function_call", "arguments": input.to_string() }),
        };
        item["name"] = name.into();
        item["call_id"] = new_id("call").into();
        items.push(item);
    }
    let mut whole = json!({ "id": new_id("resp"), "object": "response", "model": request.model() });
    let mut events = vec![json!({ "type": "response.created", "response": whole })];
    for (index, item) in items.iter().enumerate() {
        events.push(
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        );
    }
    whole["status"] = "completed".into();
    whole["output"] = items.into();
    whole["usage"] = json!({
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    });
    events.push(json!({ "type": "response.completed", "response": whole }));
    Response::events(&events)
}
