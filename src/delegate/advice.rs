//! What Claude is told about delegating, and when.

use crate::text;

pub const POLICY: &str = "\
A cheaper model can take work off you through `swarm delegate`; \
the swarm-delegation skill says how. \
Hand it bulk reading (with --digest), mechanical and well-defined edits (with --write), \
first-pass reviews and draft plans, as a few large jobs. \
Keep architecture, unclear requirements, security, hard debugging and tiny edits. \
Check the diff and the tests of whatever it changes.";

pub const NUDGE: &str = "This looks like bulk work. \
If it is mechanical and well defined, consider handing it to \
`swarm delegate` (see the swarm-delegation skill), and check the result yourself.";

/// Models so cheap that briefing another costs more than it saves.
const CHEAP_MODELS: [&str; 2] = ["haiku", "sonnet"];

pub fn is_cheap(model: &str) -> bool {
    CHEAP_MODELS.iter().any(|cheap| model.contains(cheap))
}

/// Whether it speaks of many things at once: "every file", "all the tests", "40 call sites".
pub fn looks_like_bulk(prompt: &str) -> bool {
    const SCOPES: [&str; 6] = ["all", "every", "each", "whole", "entire", "across"];
    const THINGS: &str = "call caller class codebase component endpoint file function import log \
        method module occurrence repo repository test usage";
    const VERBS: &str = "add audit convert document find generate list migrate port read rename \
        replace rewrite scan search summarise summarize translate update write";
    let prompt = text::head(prompt, 4000).to_lowercase();
    let words = prompt.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_in = |list: &str, word: &str| {
        let mut known = list.split(' ');
        known.any(|known| matches!(word.strip_prefix(known), Some("" | "s" | "es")))
    };
    let is_many = |word: &str| SCOPES.contains(&word) || word.parse().is_ok_and(|n: u32| n >= 10);
    let mut many = (0..).zip(&words).filter(|(_, word)| is_many(word));
    !prompt.starts_with('/')
        && words.iter().any(|word| is_in(VERBS, word))
        && many.any(|(at, _)| {
            words
                .iter()
                .skip(at + 1)
                .take(3)
                .any(|word| is_in(THINGS, word))
        })
}

#[cfg(test)]
mod tests {
    use super::looks_like_bulk;

    #[test]
    fn only_work_on_many_things_looks_like_bulk() {
        for prompt in [
            "Rename getUser in all the source files",
            "add docstrings to every function",
            "Summarize the entire codebase.",
            "migrate these 40 call sites",
        ] {
            assert!(looks_like_bulk(prompt), "{prompt}");
        }
        for prompt in [
            "Fix the typo in main.rs",
            "why do all tests fail?",
            "update 2 files",
            "/swarm-delegate read all files",
        ] {
            assert!(!looks_like_bulk(prompt), "{prompt}");
        }
    }
}
