//! Finds the well-known forms of token, by the rules of gitleaks that build.rs picks.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use anyhow::Result;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::words;

struct Rule {
    name: &'static str,
    /// The pattern is only tried on a text that holds one of these.
    keywords: &'static [&'static str],
    /// The token is its first group that matches, or else all of the match.
    pattern: &'static str,
    /// A token with no more bits for each byte than this is a placeholder.
    entropy: f64,
    /// Patterns of tokens that are known from manuals.
    examples: &'static [&'static str],
}

const PUBLISHED: &[Rule] = include!(concat!(env!("OUT_DIR"), "/token_rules.rs"));

/// A worker can read the logins of the agents, not all of whose forms are among those rules.
const OF_AGENTS: Rule = Rule {
    name: "agent-key",
    keywords: &["sk-ant-", "sk-proj-"],
    pattern: r"\bsk-(?:ant-[a-z]{3}\d\d|proj)-[\w-]{40,}",
    entropy: 3.5,
    examples: &[],
};

pub(super) struct Tokens {
    keywords: AhoCorasick,
    /// For each keyword, its place in `rules`.
    owners: Vec<usize>,
    /// Most are never compiled.
    rules: Vec<(&'static Rule, OnceCell<Regex>)>,
}

impl Tokens {
    pub fn new() -> Result<Self> {
        let rules = || PUBLISHED.iter().chain([&OF_AGENTS]);
        let keywords = rules().flat_map(|rule| rule.keywords);
        let owners = rules().enumerate();
        let owners = owners.flat_map(|(place, rule)| rule.keywords.iter().map(move |_| place));
        let mut builder = AhoCorasick::builder();
        Ok(Self {
            keywords: builder.ascii_case_insensitive(true).build(keywords)?,
            owners: owners.collect(),
            rules: rules().map(|rule| (rule, OnceCell::new())).collect(),
        })
    }

    /// The name of the rule and the place of each token.
    pub fn find(&self, bytes: &[u8]) -> Result<Vec<(&'static str, Range<usize>)>> {
        let hits = self.keywords.find_overlapping_iter(bytes);
        let mut due = BTreeSet::new();
        due.extend(hits.map(|hit| self.owners[hit.pattern().as_usize()]));
        let mut tokens = Vec::new();
        for (rule, compiled) in due.into_iter().map(|place| &self.rules[place]) {
            let regex = match compiled.get() {
                Some(regex) => regex,
                None => compile(&[rule.pattern]).map(|regex| compiled.get_or_init(|| regex))?,
            };
            for groups in regex.captures_iter(bytes) {
                let group = groups.iter().skip(1).flatten().next();
                let place = group.or(groups.get_group(0)).map(|span| span.range());
                if let Some(place) = place.filter(|place| !is_within_a_word(bytes, place))
                    && !rule.is_placeholder(&bytes[place.clone()])?
                {
                    tokens.push((rule.name, place));
                }
            }
        }
        Ok(tokens)
    }
}

impl Rule {
    fn is_placeholder(&self, token: &[u8]) -> Result<bool> {
        let lower = String::from_utf8_lossy(token).to_lowercase();
        Ok(words::entropy(token) <= self.entropy
            || words::is_ordinary(&lower)
            || ["example", "xxxxxx"].iter().any(|it| lower.contains(it))
            || !self.examples.is_empty() && compile(self.examples)?.is_match(token))
    }
}

/// Enough base64 or hex holds any short form by chance.
fn is_within_a_word(bytes: &[u8], place: &Range<usize>) -> bool {
    let is_letter = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let is_plain = bytes[place.clone()].iter().all(u8::is_ascii_alphanumeric);
    is_plain && (is_letter(place.end) || place.start.checked_sub(1).is_some_and(is_letter))
}

/// For bytes, as in Go, for which the rules are written. Unicode would make each pattern huge.
fn compile(patterns: &[&str]) -> Result<Regex> {
    let syntax = syntax::Config::new().unicode(false).utf8(false);
    let config = Regex::config().utf8_empty(false).onepass(false);
    let mut builder = Regex::builder();
    let builder = builder.syntax(syntax).configure(config.dfa(false));
    Ok(builder.build_many(patterns)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles_and_has_a_keyword() {
        assert!(PUBLISHED.len() > 100);
        for rule in PUBLISHED {
            assert!(!rule.keywords.is_empty(), "{}", rule.name);
            compile(&[rule.pattern]).expect(rule.name);
            compile(rule.examples).expect(rule.name);
        }
    }
}
