//! Finds private keys. Code that only names their first line, to write or parse one, holds none.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;

use super::words;

/// What the line before a key's body holds: in PEM, OpenPGP, SSH2 and PuTTY's files.
const HEADS: [&str; 4] = [
    "PRIVATE KEY-----",
    "PRIVATE KEY BLOCK-----",
    "PRIVATE KEY ----",
    "Private-Lines: ",
];

/// `-----BEGIN` in base64, as a kubeconfig has it.
const ENCODED_START: &str = "LS0tLS1CRUdJTi";

/// How each key of OpenSSH starts.
const OPENSSH_START: &str = "b3BlbnNzaC1rZXktdjE";

/// Above the longest key that is in use.
const LONGEST: usize = 16 << 10;

/// No word is as long, and a full line of a key is longer.
const FULL_LINE: usize = 40;

/// Room for the headers that may come before the body.
const HEADER_BYTES: usize = 300;

pub(super) struct Key {
    pub start: usize,
    /// The full lines of its body, or all of one that has none.
    pub lines: Vec<String>,
}

/// Whether other keys have this line too.
pub(super) fn is_boilerplate(line: &str) -> bool {
    line.starts_with("----") && line.ends_with("----") || line.starts_with(OPENSSH_START)
}

pub(super) fn private_keys(bytes: &[u8]) -> Vec<Key> {
    let mut keys = plain_keys(bytes);
    for start in memmem::find_iter(bytes, ENCODED_START) {
        let run = bytes[start..].split(|byte| !is_base64(byte)).next();
        let run = run.unwrap_or_default();
        let decoded = STANDARD.decode(&run[..run.len() - run.len() % 4]);
        if decoded.is_ok_and(|decoded| !plain_keys(&decoded).is_empty()) {
            let lines = vec![String::from_utf8_lossy(run).into()];
            keys.push(Key { start, lines });
        }
    }
    keys
}

fn plain_keys(bytes: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    for head in HEADS {
        for start in memmem::find_iter(bytes, head) {
            let label = &bytes[start.saturating_sub(24)..start];
            let label = label.rsplit(|byte| *byte == b'-').next().unwrap_or(label);
            if memmem::find(label, b"BEGIN ").is_none() && head.ends_with('-') {
                continue;
            }
            let rest = &bytes[start + head.len()..];
            let lines = body(&String::from_utf8_lossy(&rest[..rest.len().min(LONGEST)]));
            keys.extend((!lines.is_empty()).then_some(Key { start, lines }));
        }
    }
    keys
}

/// `text` follows the head. Its lines may be escaped, quoted or indented.
fn body(text: &str) -> Vec<String> {
    let end = text.find("----");
    let is_closed = end.is_some_and(|end| text[end..].trim_matches(['-', ' ']).starts_with("END"));
    let block = text[..end.unwrap_or(text.len())].replace("\\/", "/");
    let block = block.replace("\\r", "\n").replace("\\n", "\n");
    let runs = || block.split(|c: char| !u8::try_from(c).is_ok_and(|byte| is_base64(&byte)));
    let is_full = |run: &&str| run.len() >= FULL_LINE && words::entropy(run.as_bytes()) > 2.0;
    let before: usize = (runs().take_while(|run| !is_full(run)).map(str::len)).sum();
    // A manual shows how a key starts, and leaves out the rest.
    let is_shortened = block.contains("...") && runs().filter(is_full).count() < 3;
    if runs().any(|run| is_full(&run)) && before <= HEADER_BYTES && !is_shortened {
        return runs().filter(is_full).map(String::from).collect();
    }
    let short = block.trim();
    let is_body = short.len() >= 8 && short.bytes().all(|it| is_base64(&it) || it == b'\n');
    match is_closed && is_body && !words::is_ordinary(short) {
        true => short.lines().map(String::from).collect(),
        false => Vec::new(),
    }
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}
