//! Finds the test items and the docs of a Rust file, from its tokens.

use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use super::{Kind, Outline};

/// Modules that are nested deeper are taken for code.
const DEEPEST: usize = 16;

const ITEM_WORDS: [&str; 12] = [
    "fn",
    "mod",
    "struct",
    "enum",
    "union",
    "trait",
    "impl",
    "type",
    "use",
    "static",
    "const",
    "macro_rules",
];

pub(super) fn outline(text: &str) -> Option<Outline<'_>> {
    let mut outline = Outline::new(text, placeholder);
    let tokens = text.parse().ok();
    let outline = tokens.map(|tokens| {
        read_scope(&mut outline, tokens, "", 0);
        outline
    });
    // The library would keep a copy of every text that it has read.
    proc_macro2::extra::invalidate_current_thread_spans();
    outline
}

fn placeholder(doc: &str, number: usize) -> String {
    let lines = doc
        .lines()
        .map(|line| line.trim_start().replacen("//!", "///", 1) + "\n");
    format!(
        "{}pub fn example_{number}() {{}}\n",
        lines.collect::<String>()
    )
}

struct Attribute {
    range: Range<usize>,
    /// The text between its brackets, without spaces.
    content: String,
}

impl Attribute {
    fn is_doc(&self) -> bool {
        self.content.starts_with("doc=")
    }

    fn marks_a_test(&self) -> bool {
        let content = self.content.as_str();
        let (path, arguments) = content.split_once('(').unwrap_or((content, ""));
        let conditions = arguments.strip_prefix("all(").unwrap_or(arguments);
        match path {
            "cfg" if conditions.starts_with("not(") || conditions.starts_with("any(") => false,
            "cfg" => (conditions.split(',').map(|it| it.trim_end_matches(')')))
                .any(|condition| condition == "test" || condition == "doctest"),
            _ => path.ends_with("test") || ["bench", "quickcheck", "test_case"].contains(&path),
        }
    }
}

/// Takes the attributes off the start of `tokens`: those like `#![…]` if `inner`, or else `#[…]`.
fn attributes(tokens: &mut &[TokenTree], inner: bool) -> Vec<Attribute> {
    let mut found = Vec::new();
    loop {
        let (hash, group, rest) = match (*tokens, inner) {
            ([hash, bang, TokenTree::Group(group), rest @ ..], true) if is_mark(bang, '!') => {
                (hash, group, rest)
            }
            ([hash, TokenTree::Group(group), rest @ ..], false) => (hash, group, rest),
            _ => return found,
        };
        if !is_mark(hash, '#') {
            return found;
        }
        found.push(Attribute {
            range: hash.span().byte_range().start..group.span().byte_range().end,
            content: group.stream().to_string().replace(' ', ""),
        });
        *tokens = rest;
    }
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn braces(token: &TokenTree) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
        _ => None,
    }
}

/// Takes one item off the start of `tokens`, and names it, as in `fn main` or `impl Eq for A`.
fn item<'t>(tokens: &mut &'t [TokenTree]) -> (String, &'t [TokenTree]) {
    let is_end = |token: &TokenTree| is_mark(token, ';') || braces(token).is_some();
    let head = tokens.iter().take_while(|token| !is_end(token));
    let words = head.filter(|token| matches!(token, TokenTree::Ident(_)));
    let words: Vec<_> = words.map(ToString::to_string).collect();
    let is_item_word = |word: &String| ITEM_WORDS.contains(&word.as_str());
    // In `const fn`, the second word says what it is.
    let start = (words.iter().take(5).position(|word| word == "fn"))
        .filter(|&at| {
            at == 0 || ["pub", "const", "async", "unsafe", "extern"].contains(&&*words[at - 1])
        })
        .or_else(|| words.iter().position(is_item_word));
    let words = words.get(start.unwrap_or(0)..).unwrap_or_default();
    let (length, ends_with_semicolon) = match words.first().map(String::as_str) {
        Some("impl") => (words.len(), false),
        Some("use") => (words.len(), true),
        Some("const" | "static" | "type") => (2, true),
        _ => (2, false),
    };
    let last = tokens.iter().position(|token| match ends_with_semicolon {
        true => is_mark(token, ';'),
        false => is_end(token),
    });
    let (item, rest) = tokens.split_at(last.map_or(tokens.len(), |last| last + 1));
    *tokens = rest;
    (words.get(..length).unwrap_or(words).join(" "), item)
}

fn read_scope(outline: &mut Outline, stream: TokenStream, scope: &str, start: usize) {
    let all: Vec<_> = stream.into_iter().collect();
    let mut tokens = all.as_slice();
    add_doc(outline, scope, "", &attributes(&mut tokens, true), start);
    while let Some(first) = tokens.first() {
        let attributes = attributes(&mut tokens, false);
        let (name, item) = item(&mut tokens);
        let Some(last) = item.last() else { return };
        let range = first.span().byte_range().start..last.span().byte_range().end;
        let range = whole_lines(outline.text, range);
        if attributes.iter().any(Attribute::marks_a_test) {
            let text = outline.text.get(range.clone()).unwrap_or_default();
            let lines = text.lines().map(Into::into).collect();
            outline.add(Kind::Test, scope, &name, range, lines);
            continue;
        }
        if name.starts_with("mod ") && is_mark(last, ';') {
            outline.add(Kind::Module, scope, &name, range, Vec::new());
            continue;
        }
        if name == "fn main" && scope.is_empty() {
            outline.least_code = "fn main() {}\n";
        }
        add_doc(outline, scope, &name, &attributes, range.start);
        let is_macro_call = matches!(item, [.., bang, _] if is_mark(bang, '!'));
        let holds_items = is_macro_call
            || ["mod ", "impl ", "trait "]
                .iter()
                .any(|it| name.starts_with(it));
        let is_shallow = scope.matches('/').count() < DEEPEST;
        if let Some(body) = braces(last).filter(|_| holds_items && is_shallow) {
            let scope = format!("{scope}{name}/");
            let close = whole_lines(outline.text, body.span_close().byte_range());
            outline.scope_ends.insert(scope.clone(), close.start);
            read_scope(
                outline,
                body.stream(),
                &scope,
                body.span_open().byte_range().end,
            );
        }
    }
}

/// `place` is where the doc would go, if there is none.
fn add_doc(outline: &mut Outline, scope: &str, name: &str, attributes: &[Attribute], place: usize) {
    let mut docs = attributes.iter().filter(|attribute| attribute.is_doc());
    let range = docs.next().map_or(place..place, |first| {
        let last = docs.next_back().unwrap_or(first);
        whole_lines(outline.text, first.range.start..last.range.end)
    });
    let (mut examples, mut is_inside) = (Vec::new(), false);
    for line in outline.text.get(range.clone()).unwrap_or_default().lines() {
        let content = line.trim_start_matches([' ', '\t', '/', '!', '*']);
        let is_fence = content.starts_with("```") || content.starts_with("~~~");
        if is_inside || is_fence {
            examples.push(line.into());
        }
        is_inside ^= is_fence;
    }
    outline.add(Kind::Doc, scope, name, range, examples);
}

/// Widens `range` to the start and the end of its lines, where only space is in the way.
fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let before = text.get(..range.start).unwrap_or_default();
    let margin = before.trim_end_matches([' ', '\t']);
    let after = text.get(range.end..).unwrap_or_default();
    let next_line = after
        .trim_start_matches([' ', '\t', '\r'])
        .strip_prefix('\n');
    let starts_a_line = margin.is_empty() || margin.ends_with('\n');
    let start = if starts_a_line {
        margin.len()
    } else {
        range.start
    };
    start..next_line.map_or(range.end, |rest| text.len() - rest.len())
}
