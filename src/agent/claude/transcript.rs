//! Finds the transcript of a Claude Code session, and reads it as plain messages.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::agent::json::Loose;
use crate::process::Env;
use crate::text;

/// What fits the context of a small model, with room to work.
const KEPT_BYTES: usize = 300_000;
const TEXT_BYTES: usize = 30_000;
const TOOL_BYTES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub role: Role,
    pub text: String,
}

pub struct Transcript {
    /// The user speaks first, and then they take turns. Tool calls are part of the assistant's text.
    pub messages: Vec<Message>,
    /// How many entries after the first were too old to fit.
    pub left_out: usize,
}

/// The transcript of `session`, or else the newest one of a session in `dir`.
pub fn find(env: &Env, dir: &Path, session: Option<&str>) -> Option<PathBuf> {
    let projects = super::home(env)?.join("projects");
    let within = |folder: &Path| {
        let entries = fs_err::read_dir(folder).into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    };
    if let Some(session) = session {
        let mut files = within(&projects).map(|folder| folder.join(format!("{session}.jsonl")));
        return files.find(|file| file.is_file());
    }
    let name = dir.to_string_lossy();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    within(&projects.join(name))
        .filter(|file| file.extension().is_some_and(|end| end == "jsonl"))
        .max_by_key(|file| file.metadata().and_then(|about| about.modified()).ok())
}

/// A transcript that is too long keeps its first message and its end.
pub fn read(file: &Path) -> Result<Transcript> {
    let (mut first, mut rest) = (None, VecDeque::<Message>::new());
    let (mut bytes, mut left_out) = (0, 0);
    for line in BufReader::new(fs_err::File::open(file)?).split(b'\n') {
        // The last line of a live session may be half written.
        let entry: Value = serde_json::from_slice(&line?).unwrap_or_default();
        for message in messages_in(&entry) {
            if first.is_none() {
                first = Some(message).filter(|message| message.role == Role::User);
                continue;
            }
            bytes += message.text.len();
            rest.push_back(message);
            while let Some(oldest) = rest.pop_front_if(|_| bytes > KEPT_BYTES) {
                bytes -= oldest.text.len();
                left_out += 1;
            }
        }
    }
    let gap = (left_out > 0).then(|| Message {
        role: Role::User,
        text: "[The middle of this conversation is left out.]".into(),
    });
    let mut messages: Vec<Message> = Vec::new();
    for message in first.into_iter().chain(gap).chain(rest) {
        match messages.last_mut() {
            Some(last) if last.role == message.role => {
                last.text += &format!("\n\n{}", message.text)
            }
            _ => messages.push(message),
        }
    }
    Ok(Transcript { messages, left_out })
}

fn messages_in(entry: &Value) -> Vec<Message> {
    let role = match entry["type"].text() {
        // A subagent's conversation, and what Claude Code adds by itself.
        _ if entry["isSidechain"] == true || entry["isMeta"] == true => return Vec::new(),
        "user" => Role::User,
        "assistant" => Role::Assistant,
        _ => return Vec::new(),
    };
    let content = &entry["message"]["content"];
    let said = text::head(&text_of(content), TEXT_BYTES).into_owned();
    let tools = content.items().iter().filter_map(|block| {
        let (label, detail) = match block["type"].text() {
            "tool_use" => (block["name"].text(), block["input"].to_string()),
            "tool_result" => ("result", text_of(&block["content"])),
            _ => return None,
        };
        Some(format!("[{label}: {}]", text::head(&detail, TOOL_BYTES)))
    });
    let tools = tools.map(|text| (Role::Assistant, text));
    let all = [(role, said)].into_iter().chain(tools);
    all.filter(|(_, text)| !text.trim().is_empty())
        .map(|(role, text)| Message { role, text })
        .collect()
}

/// Content is one text or a list of blocks. Thoughts and images have no `text`.
fn text_of(content: &Value) -> String {
    let blocks = content.items().iter().map(|block| &block["text"]);
    let texts = [content].into_iter().chain(blocks).flat_map(Value::as_str);
    texts.collect::<Vec<_>>().join("\n\n")
}
