//! The reader, fed what no real agent prints on demand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::events::Events;
use super::permission::Confinement::{self, Files, FilesAndNetwork};
use super::updates::Updates;
use crate::agent::reader::{Reader, ReaderOutput};
use crate::agent::{Access, Agent, Edit, Event, Fault, Hook, Outcome, RunRequest, Usage};

/// The agent's side of a run.
struct Peer {
    events: Events,
    out: ReaderOutput,
}

impl Peer {
    fn new(request: &RunRequest, confinement: Confinement) -> Self {
        Self::of("mine", request, confinement)
    }

    fn of(program: &str, request: &RunRequest, confinement: Confinement) -> Self {
        let (name, argv) = ("mine".into(), vec![program.into()]);
        let dir = Path::new("/tree");
        Self {
            events: Events::new(&Agent::Acp { name, argv }, request, dir, confinement),
            out: ReaderOutput::new(dir),
        }
    }

    fn greeted(request: &RunRequest, can: Value) -> Self {
        let mut peer = Self::new(request, Files);
        let result = json!({ "protocolVersion": 1, "agentCapabilities": can });
        peer.say(json!({ "id": 1, "result": result }));
        peer
    }

    fn prompted(request: &RunRequest) -> Self {
        let mut peer = Self::greeted(request, json!({ "loadSession": true }));
        peer.reply(json!({ "sessionId": "s" }));
        assert_eq!(peer.heard()["method"], "session/prompt");
        peer.out.events.clear();
        peer
    }

    fn say(&mut self, message: Value) {
        self.events.stdout(&message.to_string(), &mut self.out);
    }

    fn heard(&self) -> Value {
        serde_json::from_str(self.out.answers.last().unwrap()).unwrap()
    }

    /// Answers the last request.
    fn respond(&mut self, key: &str, value: Value) {
        let sent = self.out.answers.iter().rev();
        let mut sent = sent.map(|line| serde_json::from_str::<Value>(line).unwrap());
        let request = sent.find(|message| message["method"].is_string()).unwrap();
        self.say(json!({ "id": request["id"], key: value }));
    }

    fn reply(&mut self, result: Value) {
        self.respond("result", result);
    }

    fn update(&mut self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        let params = json!({ "sessionId": "s", "update": update });
        self.say(json!({ "method": "session/update", "params": params }));
    }

    fn chunk(&mut self, text: &str) {
        self.update(
            "agent_message_chunk",
            json!({ "content": { "text": text } }),
        );
    }

    /// The option that was chosen, or null while there is none.
    fn ask(&mut self, call: Value) -> Value {
        let kinds = ["allow_always", "reject_always", "allow_once", "reject_once"];
        let options = kinds.map(|kind| json!({ "optionId": kind, "kind": kind }));
        let params = json!({ "sessionId": "s", "toolCall": call, "options": options });
        // The agent's ids are its own, and may equal ours.
        self.say(json!({ "id": 8, "method": "session/request_permission", "params": params }));
        self.heard()["result"]["outcome"]["optionId"].clone()
    }

    fn stop(&mut self, reason: &str) -> Outcome {
        self.reply(json!({ "stopReason": reason }));
        self.events.exit(0)
    }
}

fn writing() -> RunRequest {
    RunRequest {
        access: Access::Write,
        ..RunRequest::default()
    }
}

fn resuming() -> RunRequest {
    RunRequest {
        session: Some("s".into()),
        ..writing()
    }
}

fn replied(text: &str) -> Outcome {
    let (text, structured) = (text.into(), None);
    Outcome::Replied { text, structured }
}

fn kind_of(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Unusable { fault, .. } => format!("{fault:?}"),
        other => format!("{other:?}").split(' ').next().unwrap().into(),
    }
}

#[test]
fn chunks_make_one_message_and_a_tool_is_shown_once() {
    let mut peer = Peer::prompted(&writing());
    peer.chunk("Let me ");
    peer.chunk("see.");
    let call = json!({ "toolCallId": "a", "kind": "execute", "title": "bash", "rawInput": {} });
    peer.update("tool_call", call);
    for status in ["in_progress", "failed", "failed"] {
        let call = json!({ "toolCallId": "a", "status": status, "rawInput": { "command": "ls" } });
        peer.update("tool_call_update", call);
    }
    let diff =
        json!({ "type": "diff", "path": "/tree/é", "oldText": "é\nb\nc", "newText": "é\nc" });
    peer.update("tool_call", json!({ "toolCallId": "b", "content": [diff] }));
    peer.chunk("Done.");
    peer.update(
        "tool_call_update",
        json!({ "toolCallId": "b", "status": "completed" }),
    );
    assert_eq!(peer.stop("end_turn"), replied("Done."));
    let tool = |name: &str, detail: &str, edit| Event::Tool {
        name: name.into(),
        detail: detail.into(),
        edit,
    };
    let (old, new) = ("b\n".into(), String::new());
    assert_eq!(
        peer.out.events,
        [
            Event::Text("Let me see.".into()),
            Event::Used(Usage::default()),
            tool("shell", "ls", None),
            Event::ToolFailed("it failed".into()),
            Event::Used(Usage::default()),
            tool("edit", "é", Some(Edit { old, new })),
            Event::Text("Done.".into()),
        ]
    );
}

#[test]
fn it_resumes_in_the_way_on_offer_and_drops_the_history() {
    let both = json!({ "loadSession": true, "sessionCapabilities": { "resume": {} } });
    assert_eq!(
        Peer::greeted(&resuming(), both).heard()["method"],
        "session/resume"
    );

    let mut peer = Peer::greeted(&resuming(), json!({ "loadSession": true }));
    assert_eq!(peer.heard()["method"], "session/load");
    peer.chunk("Old news.");
    peer.update("tool_call", json!({ "title": "Old work" }));
    peer.reply(Value::Null);
    assert_eq!(peer.stop("end_turn"), replied(""));
    assert_eq!(peer.out.events, [Event::Session("s".into())]);
}

#[test]
fn an_agent_that_cannot_resume_names_no_session() {
    let mut peer = Peer::greeted(
        &writing(),
        json!({ "sessionCapabilities": { "resume": null } }),
    );
    peer.reply(json!({ "sessionId": "s" }));
    assert_eq!(peer.stop("end_turn"), replied(""));
    assert!(peer.out.events.is_empty());
    let mut peer = Peer::greeted(&resuming(), json!({}));
    assert_eq!(peer.events.exit(0), Outcome::SessionLost);
}

#[test]
fn a_conversation_is_given_up_only_if_a_new_one_works() {
    let login = json!({ "code": -32000, "message": "Sign in first" });
    for (key, value, kind) in [
        ("result", json!({ "sessionId": "t" }), "SessionLost"),
        ("error", login.clone(), "Auth"),
    ] {
        let mut peer = Peer::greeted(&resuming(), json!({ "loadSession": true }));
        peer.respond("error", login.clone());
        peer.respond(key, value);
        assert_eq!(kind_of(&peer.events.exit(0)), kind);
    }
    assert_eq!(
        Peer::prompted(&resuming()).stop("max_tokens"),
        Outcome::SessionLost
    );
}

#[test]
fn errors_become_outcomes() {
    let internal = |details| json!({ "code": -32603, "message": "Internal", "data": details });
    for (error, kind) in [
        (
            json!({ "code": 429, "message": "Your API key is busy" }),
            "RateLimited",
        ),
        (
            json!({ "code": 400, "message": "API key not valid" }),
            "Auth",
        ),
        (
            json!({ "code": -32000, "message": "Rate limit reached" }),
            "RateLimited",
        ),
        (
            internal(json!({ "details": "RESOURCE_EXHAUSTED" })),
            "RateLimited",
        ),
        (internal(json!({ "status": 402 })), "Billing"),
        (internal(json!("model_not_found")), "Model"),
        (internal(json!([1])), "Crashed"),
        (
            json!({ "code": 500, "message": "x is undefined" }),
            "Crashed",
        ),
        (json!({ "code": 500, "message": "fetch failed" }), "Outage"),
        (json!({ "code": 503, "message": "Later" }), "Outage"),
        (json!("broken"), "Crashed"),
    ] {
        let mut peer = Peer::prompted(&writing());
        peer.respond("error", error.clone());
        assert_eq!(kind_of(&peer.events.exit(0)), kind, "{error}");
    }
    for reason in ["refusal", "cancelled", "new", ""] {
        assert_eq!(kind_of(&Peer::prompted(&writing()).stop(reason)), "Crashed");
    }
    let mut peer = Peer::new(&writing(), Files);
    peer.say(json!({ "id": 1, "result": { "protocolVersion": 2 } }));
    assert_eq!(kind_of(&peer.events.exit(0)), "Config");
}

#[test]
fn the_model_is_chosen_in_the_way_on_offer() {
    let request = RunRequest {
        model: Some("big".into()),
        variant: Some("high".into()),
        ..writing()
    };
    let option = |id, category| json!({ "configOptions": [{ "id": id, "category": category }] });
    let opened = |mut session: Value| {
        let mut peer = Peer::greeted(&request, json!({}));
        session["sessionId"] = "s".into();
        peer.reply(session);
        peer
    };
    let mut peer = opened(option("m", "model"));
    assert_eq!(peer.heard()["params"]["value"], "big");
    peer.reply(option("e", "thought_level"));
    assert_eq!(peer.heard()["params"]["configId"], "e");
    peer.respond("error", json!({}));
    assert_eq!(peer.heard()["method"], "session/prompt");

    let mut peer = opened(json!({ "models": {} }));
    assert_eq!(peer.heard()["params"]["modelId"], "big");
    peer.respond("error", json!({ "message": "No" }));
    assert!(matches!(
        peer.events.exit(0),
        Outcome::Unusable {
            fault: Fault::Model,
            ..
        }
    ));

    let peer = opened(json!({}));
    assert_eq!(peer.heard()["method"], "session/prompt");
    assert!(matches!(&peer.out.events[0], Event::Notice(it) if it.contains("big is not used")));
}

#[test]
fn cost_is_a_running_total_and_tokens_belong_to_the_turn() {
    let spent = Usage {
        cost_usd: Some(1.0),
        ..Usage::default()
    };
    let mut peer = Peer::prompted(&RunRequest {
        spent,
        ..resuming()
    });
    let usage =
        json!({ "inputTokens": 40, "outputTokens": 5, "thoughtTokens": 5, "totalTokens": 110 });
    peer.reply(json!({ "stopReason": "end_turn", "usage": usage }));
    for (amount, currency) in [(1.5, "USD"), (900.0, "JPY"), (-1.0, "USD"), (1.5, "USD")] {
        peer.update(
            "usage_update",
            json!({ "cost": { "amount": amount, "currency": currency } }),
        );
    }
    let used = |input_tokens, output_tokens, cost_usd| {
        Event::Used(Usage {
            input_tokens,
            output_tokens,
            cost_usd,
        })
    };
    assert_eq!(
        peer.out.events,
        [used(100, 10, None), used(0, 0, Some(0.5))]
    );
}

#[test]
fn an_edit_waits_for_the_hook_and_its_reason_is_told_once() {
    let hook = Some(Hook {
        program: "hook".into(),
        folder: "folder".into(),
        timeout: Duration::MAX,
    });
    let mut peer = Peer::prompted(&RunRequest { hook, ..writing() });
    let places = json!([{ "path": "a" }, { "path": "/b" }]);
    peer.update(
        "tool_call",
        json!({ "toolCallId": "m", "kind": "move", "locations": places }),
    );
    for is_new in [true, false] {
        assert_eq!(peer.ask(json!({ "toolCallId": "m" })), Value::Null);
        let (_, paths) = peer.out.edit.take().unwrap();
        assert_eq!(paths, ["/b", "/tree/a"].map(PathBuf::from));
        let cancel_request = peer.events.cancel_request().unwrap().lines;
        assert!(
            cancel_request[0].contains("session/cancel") && cancel_request[1].contains("cancelled")
        );

        peer.events
            .decided(Some("Not yours.".into()), &mut peer.out);
        assert_eq!(peer.heard()["result"]["outcome"]["optionId"], "reject_once");
        peer.reply(json!({ "stopReason": "cancelled" }));
        assert_eq!(peer.heard().to_string().contains("Not yours."), is_new);
    }
    assert!(peer.events.cancel_request().is_none());
    assert_eq!(peer.events.exit(0), replied(""));
}

#[test]
fn the_request_decides_what_else_is_allowed() {
    let job = RunRequest {
        forbidden: vec!["git push".into()],
        ..writing()
    };
    let reading = RunRequest::default();
    for (request, confinement, kind, title, is_allowed) in [
        (&job, Files, "execute", "ls && git  push -f", false),
        (&job, Files, "execute", "echo git push; git pushy", true),
        (&job, Files, "edit", "git push", true),
        (&job, Files, "fetch", "a", true),
        (&job, FilesAndNetwork, "fetch", "a", false),
        (&reading, Files, "execute", "git log", true),
        (&reading, Confinement::None, "execute", "git log", false),
        (&reading, Confinement::None, "read", "a", true),
        (&reading, Files, "delete", "a", false),
        (&reading, Files, "switch_mode", "a", false),
        (&reading, Files, "", "a", false),
    ] {
        let mut peer = Peer::new(request, confinement);
        peer.say(json!({ "id": 1, "result": { "protocolVersion": 1 } }));
        peer.reply(json!({ "sessionId": "s" }));
        let wanted = if is_allowed {
            "allow_once"
        } else {
            "reject_once"
        };
        assert_eq!(
            peer.ask(json!({ "kind": kind, "title": title })),
            wanted,
            "{kind} {title}"
        );
    }
}

#[test]
fn what_is_broken_or_not_ours_changes_nothing() {
    let mut peer = Peer::prompted(&writing());
    peer.chunk("Done.");
    let others = json!({ "sessionId": "t", "update":
        { "sessionUpdate": "agent_message_chunk", "content": { "text": "Not mine." } } });
    for line in [
        "Loaded cached credentials.".into(),
        r#"{"id":8,"result":{"stopRea"#.into(),
        "[]".into(),
        "{}".into(),
        json!({ "id": 2, "error": { "code": 401 } }).to_string(),
        json!({ "method": "session/update", "params": 5 }).to_string(),
        json!({ "method": "session/update", "params": others }).to_string(),
        json!({ "id": "x", "method": "fs/write_text_file" }).to_string(),
    ] {
        peer.events.stdout(&line, &mut peer.out);
    }
    assert_eq!(peer.heard()["error"]["code"], -32601);
    assert_eq!(peer.stop("end_turn"), replied("Done."));
}

#[test]
fn any_field_may_have_any_type() {
    let odd = [
        json!(null),
        json!(-1),
        json!("é"),
        json!([[], null, {}]),
        json!({}),
        json!(1e300),
    ];
    let fields = "toolCallId kind title status content locations rawInput messageId cost _meta \
        usage configOptions models";
    for value in &odd {
        let all: Value = fields
            .split_whitespace()
            .map(|name| (name, value.clone()))
            .collect();
        let mut peer = Peer::greeted(&resuming(), json!({ "loadSession": true }));
        peer.reply(all.clone());
        for kind in [
            "agent_message_chunk",
            "tool_call",
            "tool_call_update",
            "usage_update",
        ] {
            peer.update(kind, all.clone());
        }
        assert_eq!(peer.ask(all.clone()), "allow_once");
        peer.say(json!({ "id": value, "method": "session/request_permission", "params": value }));
        assert_eq!(peer.heard()["result"]["outcome"]["outcome"], "cancelled");
        peer.reply(all);
        assert_eq!(kind_of(&peer.events.exit(0)), "Crashed");
    }
}

#[test]
fn the_third_refusal_in_a_row_ends_the_run_unless_it_is_a_tools() {
    let retry = |peer: &mut Peer, attempt: &str| {
        let text = format!(r#"[Retry {attempt}/10] {{"error":{{"code":429}}}}. Retrying in 5s..."#);
        peer.update(
            "agent_thought_chunk",
            json!({ "content": { "text": text } }),
        );
        peer.out.outcome.take().map(|outcome| kind_of(&outcome))
    };
    // Only Gemini CLI reports its retries there. Another agent's model may think anything.
    assert_eq!(retry(&mut Peer::prompted(&writing()), "3"), None);
    let mut peer = Peer::of("gemini", &writing(), Files);
    peer.say(json!({ "id": 1, "result": { "protocolVersion": 1 } }));
    peer.reply(json!({ "sessionId": "s" }));
    assert_eq!(retry(&mut peer, "2"), None);
    assert_eq!(retry(&mut peer, "é"), None);
    assert_eq!(retry(&mut peer, "3").unwrap(), "RateLimited");
    peer.update("tool_call", json!({ "kind": "fetch" }));
    assert_eq!(retry(&mut peer, "3"), None);
}

#[test]
fn no_token_is_counted_twice() {
    let usage = |tokens: u64| json!({ "inputTokens": tokens });
    let sum = |out: &ReaderOutput| {
        let tokens = |event: &Event| match event {
            Event::Used(usage) => usage.input_tokens,
            _ => 0,
        };
        out.events.iter().map(tokens).sum::<u64>()
    };
    let mut peer = Peer::prompted(&writing());
    peer.update(
        "agent_message_chunk",
        json!({ "_meta": { "usage": usage(100) } }),
    );
    peer.reply(json!({ "usage": usage(100) }));
    assert_eq!(sum(&peer.out), 100);

    let (mut updates, mut out) = (Updates::default(), ReaderOutput::new(Path::new("")));
    updates.earlier = Some(Usage::default());
    updates.count(&usage(100), &mut out);
    updates.count(&usage(250), &mut out);
    assert_eq!(sum(&out), 250);
}

#[test]
fn it_switches_to_the_mode_in_which_the_agent_asks() {
    let modes = json!({ "currentModeId": "auto", "availableModes": [{ "id": "default" }] });
    let mut peer = Peer::greeted(&writing(), json!({}));
    peer.reply(json!({ "sessionId": "s", "modes": modes }));
    assert_eq!(peer.heard()["params"]["modeId"], "default");
    peer.respond("error", json!({}));
    assert_eq!(peer.heard()["method"], "session/prompt");
}
