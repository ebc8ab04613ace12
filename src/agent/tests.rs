//! The readers, fed what no real agent prints on demand: cut, unknown and hostile events.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::reader::{Reader, ReaderOutput};
use super::*;

/// Every kind of event stream. A `command` agent has none: all that it prints is its reply.
#[derive(Debug, Clone, Copy)]
enum Format {
    Claude,
    OpenCodeRun,
    OpenCodeServer,
    Codex,
}

const FORMATS: [Format; 4] = [
    Format::Claude,
    Format::OpenCodeRun,
    Format::OpenCodeServer,
    Format::Codex,
];

/// A reader, and a good turn in its format. Its reply is "Done.", for 100 tokens in.
fn good_turn(format: Format, request: &RunRequest) -> (Box<dyn Reader>, Vec<Value>) {
    let (reader, events): (Box<dyn Reader>, _) = match format {
        Format::Claude => (
            Box::new(claude::events::Events::new(request, false)),
            json!([
                { "type": "system", "subtype": "init", "session_id": "s", "mcp_servers": [{}] },
                { "type": "system", "subtype": "api_retry", "error_status": 500, "retry_delay_ms": 1 },
                { "type": "rate_limit_event", "rate_limit_info": { "status": "rejected", "resetsAt": 1,
                  "unifiedWindows": { "five_hour": { "utilization": 1, "resetsAt": 1 } } } },
                { "type": "assistant", "message": { "content": [{ "type": "tool_use", "input": {} }] } },
                { "type": "user", "message": { "content": [{ "is_error": true, "content": [] }] } },
                { "type": "result", "is_error": false, "result": "Done.", "total_cost_usd": 0.5,
                  "modelUsage": { "m": { "inputTokens": 40, "cacheReadInputTokens": 60 } } },
            ]),
        ),
        Format::OpenCodeRun => (
            Box::new(opencode::events::Events::default()),
            json!([
                { "type": "error", "error": { "name": "ContextOverflowError",
                  "data": { "responseHeaders": { "retry-after": "1" } } } },
                { "type": "step_start", "sessionID": "s" },
                { "type": "tool_use", "part": { "state": { "input": {}, "metadata": { "exit": 1 } } } },
                { "type": "text", "part": { "text": "Done." } },
                { "type": "step_finish", "part": { "reason": "stop", "cost": 0.5,
                  "tokens": { "input": 40, "cache": { "read": 60 } } } },
            ]),
        ),
        Format::OpenCodeServer => (
            Box::new(opencode::feed::Feed::new(request)),
            json!([
                { "type": "session.status", "properties": { "status": { "type": "busy" } } },
                { "type": "session.status", "properties": { "status":
                  { "type": "retry", "attempt": 1, "message": "", "next": 1, "action": { "reason": "new" } } } },
                { "type": "session.error", "properties": { "error": { "name": "ContextOverflowError" } } },
                { "type": "message.updated", "properties": { "info": { "role": "assistant", "modelID": "m" } } },
                { "type": "message.part.updated", "properties": { "part":
                  { "type": "tool", "state": { "status": "error", "input": {} } } } },
                { "type": "message.part.updated", "properties": { "part":
                  { "type": "text", "text": "Done.", "time": { "end": 1 } } } },
                { "type": "message.part.updated", "properties": { "part": { "type": "step-finish",
                  "reason": "stop", "cost": 0.5, "tokens": { "input": 100 } } } },
                { "type": "session.status", "properties": { "status": { "type": "idle" } } },
            ]),
        ),
        Format::Codex => (
            Box::new(codex::events::Events::new(json!({}), None, request)),
            json!([
                { "id": "initialize", "result": {} },
                { "id": "thread/start", "result": { "thread": { "id": "s" } } },
                { "method": "turn/started", "params": { "threadId": "s" } },
                { "method": "account/rateLimits/updated",
                  "params": { "rateLimits": { "primary": { "usedPercent": 100, "windowDurationMins": 1, "resetsAt": 1 } } } },
                { "method": "item/started", "params": { "item": { "type": "fileChange", "changes": [{}] } } },
                { "method": "item/completed", "params": { "item": { "type": "agentMessage", "text": "Done." } } },
                { "method": "thread/tokenUsage/updated", "params": { "tokenUsage": { "total": { "inputTokens": 100 } } } },
                { "method": "turn/completed", "params": { "turn": { "status": "completed" } } },
            ]),
        ),
    };
    (reader, serde_json::from_value(events).unwrap())
}

/// The outcome and the usage, if the process exits with 0 after these lines.
fn read(format: Format, request: &RunRequest, lines: &[impl ToString]) -> (Outcome, Usage) {
    let (mut reader, _) = good_turn(format, request);
    let mut out = ReaderOutput::new(Path::new("/tree"));
    for line in lines {
        reader.stdout(&line.to_string(), &mut out);
    }
    let mut used = Usage::default();
    for event in out.events {
        if let Event::Used(usage) = event {
            used += usage;
        }
    }
    (out.outcome.unwrap_or_else(|| reader.exit(0)), used)
}

fn replied(text: &str) -> Outcome {
    Outcome::Replied {
        text: text.into(),
        structured: None,
    }
}

#[test]
fn unknown_and_broken_lines_change_nothing() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    let noise = [
        "",
        "null",
        "[1]",
        "{}",
        "{\"type\":\"new\",\"method\":\"new\"}",
        "\x1b[2J",
        &deep,
    ];
    let request = RunRequest::default();
    for format in FORMATS {
        let events = good_turn(format, &request).1;
        let lines = events.iter().flat_map(|event| {
            noise
                .map(String::from)
                .into_iter()
                .chain([event.to_string()])
        });
        let (outcome, used) = read(format, &request, &lines.collect::<Vec<_>>());
        assert_eq!(
            (outcome, used.input_tokens),
            (replied("Done."), 100),
            "{format:?}"
        );
    }
}

#[test]
fn a_stream_that_is_cut_anywhere_is_a_crash() {
    let request = RunRequest::default();
    for format in FORMATS {
        let events: Vec<_> = good_turn(format, &request)
            .1
            .iter()
            .map(Value::to_string)
            .collect();
        let stream = events.join("\n");
        for end in 0..stream.len() {
            let (outcome, _) = read(format, &request, &stream[..end].lines().collect::<Vec<_>>());
            assert!(
                matches!(outcome, Outcome::Crashed { .. }),
                "{format:?} at {end}"
            );
        }
    }
}

#[test]
fn a_log_line_that_is_cut_or_unknown_does_not_spoil_a_turn() {
    let log = [
        r#"timestamp=1 level=INFO message=created id=ses_1 title="é""#,
        r#"timestamp=1 level=ERROR message="stream error" small=false error.error="AI_APICallError: é""#,
        r#"timestamp=1 level=ERROR message=new error="NewError: é" = =="#,
        "\x1b[31mError: \x1b[0msomething new",
    ];
    let request = RunRequest::default();
    for format in FORMATS {
        for line in log {
            for (end, _) in line.char_indices() {
                let (mut reader, events) = good_turn(format, &request);
                let mut out = ReaderOutput::new(Path::new("/tree"));
                reader.stderr(&line[..end], &mut out);
                for event in events {
                    reader.stdout(&event.to_string(), &mut out);
                }
                let outcome = out.outcome.unwrap_or_else(|| reader.exit(0));
                assert_eq!(outcome, replied("Done."), "{format:?} {}", &line[..end]);
            }
        }
    }
}

#[test]
fn opencodes_last_error_gives_the_reset_time_in_every_form_of_the_header() {
    let now = jiff::Timestamp::now().as_second();
    for (header, value, wanted) in [
        ("retry-after", "7200", Some(now + 7200)),
        ("retry-after", "7200.5", Some(now + 7200)),
        ("retry-after-ms", "7200000", Some(now + 7200)),
        (
            "retry-after",
            "Fri, 01 Jan 2100 00:00:00 GMT",
            Some(4_102_444_800),
        ),
        ("retry-after", "0", None),
        ("retry-after", "-inf", None),
    ] {
        let data =
            json!({ "statusCode": 429, "message": "No", "responseHeaders": { header: value } });
        let error = json!({ "type": "error", "error": { "name": "APIError", "data": data } });
        let (outcome, _) = read(Format::OpenCodeRun, &RunRequest::default(), &[error]);
        let Outcome::RateLimited { until, .. } = outcome else {
            panic!("{value}: {outcome:?}")
        };
        let late = until
            .zip(wanted)
            .map(|(until, wanted)| until.as_second() - wanted);
        assert_eq!(until.is_some(), wanted.is_some(), "{value}");
        assert!(late.is_none_or(|late| (0..600).contains(&late)), "{value}");
    }
}

/// The JSON pointer of everything in `value`.
fn places(value: &Value, here: &str) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, v)| (key.clone(), v)).collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(i, v)| (i.to_string(), v))
            .collect(),
        _ => Vec::new(),
    };
    let below = inner
        .iter()
        .flat_map(|(key, v)| places(v, &format!("{here}/{key}")));
    below.chain([here.into()]).collect()
}

#[test]
fn no_value_in_any_field_panics_or_gives_a_refund() {
    let hostile = json!([
        null,
        true,
        -1,
        u64::MAX,
        i64::MAX,
        -1e308,
        "",
        u64::MAX.to_string(),
        [[]],
        {}
    ]);
    let request = RunRequest::default();
    for format in FORMATS {
        let good = Value::from(good_turn(format, &request).1);
        for place in places(&good, "").iter().filter(|place| !place.is_empty()) {
            for value in hostile.as_array().unwrap() {
                let mut events = good.clone();
                *events.pointer_mut(place).unwrap() = value.clone();
                let (_, used) = read(format, &request, events.as_array().unwrap());
                assert!(
                    used.cost_usd.is_none_or(|cost| cost > 0.0),
                    "{format:?} {place}"
                );
            }
        }
    }
}

#[test]
fn the_models_words_are_never_a_failure() {
    let words = "Rate limit 429. No conversation found. Session not found. Quota exceeded.";
    let request = RunRequest {
        session: Some("s".into()),
        ..RunRequest::default()
    };
    for format in FORMATS {
        let events = good_turn(format, &request).1;
        let lines: Vec<_> = events
            .iter()
            .map(|e| e.to_string().replace("Done.", words))
            .collect();
        assert_eq!(read(format, &request, &lines).0, replied(words));
    }

    let mut out = ReaderOutput::new(Path::new("/tree"));
    let logged =
        r#"timestamp=1 level=INFO message=evaluated pattern="x\" message=\"stream error\" quota""#;
    let mut reader = opencode::events::Events::default();
    reader.stderr(logged, &mut out);
    assert!(out.events.is_empty() && reader.patience().is_none());
}

#[test]
fn claude_without_a_baseline_counts_on_from_what_was_spent() {
    let spent = Usage {
        input_tokens: 30,
        output_tokens: 0,
        cost_usd: Some(0.125),
    };
    let request = RunRequest {
        session: Some("s".into()),
        spent,
        ..RunRequest::default()
    };
    let mut events = good_turn(Format::Claude, &request).1;
    let refused = json!({ "subtype": "error", "request_id": "baseline" });
    events.insert(
        0,
        json!({ "type": "control_response", "response": refused }),
    );
    let (_, used) = read(Format::Claude, &request, &events);
    assert_eq!((used.input_tokens, used.cost_usd), (70, Some(0.375)));
}

#[test]
fn json_is_found_at_the_end_of_a_reply() {
    for (reply, wanted) in [
        (r#"{"a":{"b":"}"}}"#, Some(json!({ "a": { "b": "}" } }))),
        (
            "Like {\"a\":0}, so:\n```json\n{\"a\":1}\n```\nSee [2].",
            Some(json!({ "a": 1 })),
        ),
        ("fn é() {x[i]}\n[{\"a\":1}]\n", Some(json!([{ "a": 1 }]))),
        (r#"{"findings":[{"a":1}, {"#, None),
        (r#"{"a":0} is wrong: {"a":1,}"#, None),
        (r#"{"a":"it says {"a":0}"}"#, None),
        (r#"{"a":0,} I mean {"a":1}"#, Some(json!({ "a": 1 }))),
        ("Looks good [1].", None),
        (&"[".repeat(100_000), None),
    ] {
        assert_eq!(super::json::in_reply(reply), wanted);
    }
}

#[test]
fn hook_calls_that_make_no_sense_are_let_through() {
    let edit = |input| json!({ "hook_event_name": "PreToolUse", "tool_name": "Edit", "cwd": "/tree", "tool_input": input });
    let parse = |call: Value| hook::Call::parse(call.to_string().as_bytes());
    assert_eq!(
        parse(edit(json!({ "file_path": "a" }))),
        hook::Call::Edit {
            path: "/tree/a".into()
        }
    );
    assert_eq!(parse(edit(json!(5))), hook::Call::Other);
    assert_eq!(
        parse(json!({ "hook_event_name": "PostToolUse", "agent_id": "sub" })),
        hook::Call::Other
    );
    assert_eq!(hook::Call::parse(b"\xff{").answer("No."), "");
}

#[test]
fn custom_names_win_and_an_unknown_one_lists_the_choices() {
    let custom = BTreeMap::from([(
        "claude".into(),
        crate::plan::OwnAgent::Command(vec!["./wrapper".into()]),
    )]);
    assert!(matches!(
        Agent::named("claude", &custom),
        Ok(Agent::Command { .. })
    ));
    assert!(
        Agent::named("codx", &custom)
            .unwrap_err()
            .hint
            .unwrap()
            .contains("codex")
    );
}

#[test]
fn a_lasting_fault_is_known_by_its_words() {
    let quota = "You exceeded your current quota, please check your plan and billing details.";
    let googles = format!("{quota} See https://ai.google.dev/gemini-api/docs/rate-limits");
    for (status, cause, wanted) in [
        (400, "Your credit balance is too low", Some(Fault::Billing)),
        (
            0,
            "You have reached your specified API usage limits.",
            Some(Fault::Billing),
        ),
        (429, quota, Some(Fault::Billing)),
        (429, &googles, None),
        (
            0,
            "The 'x' model is not supported when using Codex",
            Some(Fault::Model),
        ),
        (
            429,
            "Extra usage is required for long context requests.",
            Some(Fault::NotCovered),
        ),
        (400, "Invalid history", None),
        (503, "Cannot read the credit balance", None),
    ] {
        let outcome = Agent::Codex.refusal(status, cause, None);
        assert_eq!(outcome.fault(), wanted, "{cause}");
    }
}

#[test]
fn a_damaged_stream_causes_no_panic_and_no_refund() {
    let request = RunRequest::default();
    let streams = FORMATS.map(|format| {
        let events = good_turn(format, &request).1;
        String::from_iter(events.iter().map(|event| format!("{event}\n")))
    });
    for stream in crate::fuzz::damaged(&streams) {
        for format in FORMATS {
            let (_, used) = read(format, &request, &Vec::from_iter(stream.lines()));
            assert!(used.cost_usd.is_none_or(|cost| cost >= 0.0), "{stream}");
        }
    }
}
