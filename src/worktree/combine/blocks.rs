//! Puts two blocks of added lines in an order in which each keeps its meaning.
//!
//! No language is parsed. Indentation and the ends of a block tell what it belongs to, and a pair
//! with no safe order is a conflict.

use std::collections::BTreeSet;

use super::lines::{Line, Place, is_blank};

/// A line that starts with one of these adds an item to a list, a table or an expression above.
const MARKERS: [&str; 8] = ["- ", "* ", "+ ", "> ", "|", "&&", ",", "?"];

/// A line that starts with one of these continues or ends the statement above, or must stand first.
const CONTINUING_SIGNS: [&str; 9] = [")", "]", "}", "</", ": ", "#e", "#!", "//!", "\"\"\""];
const CONTINUING_WORDS: [&str; 13] = [
    "catch", "done", "elif", "else", "elseif", "elsif", "end", "ensure", "esac", "except", "fi",
    "finally", "rescue",
];

/// A line that ends with one of these goes on in the next.
const OPEN_ENDS: [&str; 10] = ["\\", "(", "[", ":", "=", "=>", " +", "&&", "||", " ->"];

const COMMENTS: [&str; 5] = ["#", "//", "-- ", "<!--", ";;"];
const DIRECTIVES: [&str; 5] = ["#define", "#endif", "#import", "#include", "#pragma"];

/// The first block comes first, unless only the other order is right.
pub(super) fn join<'a>(
    first: &[Line<'a>],
    second: &[Line<'a>],
    place: Place,
) -> Option<Vec<Line<'a>>> {
    if holds(first, second, place) {
        return Some(first.to_vec());
    } else if holds(second, first, place) {
        return Some(second.to_vec());
    }
    let [upper, lower] = order(first, second, place)?;
    Some([upper, lower].concat())
}

/// For a file that both sides began. Two that open alike, as with `#!/bin/sh` or `package main`,
/// are each a whole, and not two parts of a list.
pub(super) fn join_files<'a>(
    first: &[Line<'a>],
    second: &[Line<'a>],
    place: Place,
) -> Option<Vec<Line<'a>>> {
    let is_script = |file: &[Line]| file.first().is_some_and(|line| line.starts_with(b"#!"));
    let are_wholes = first.first() == second.first() || is_script(first) || is_script(second);
    join(first, second, place).filter(|both| !are_wholes || both == first || both == second)
}

/// Whether `block` is among `lines` as a piece of its own, which belongs to no other line there.
pub(super) fn holds(lines: &[Line], block: &[Line], place: Place) -> bool {
    let block = without_blank_ends(block);
    let is_at = |start| {
        let (before, rest) = lines.split_at(start);
        rest.strip_prefix(block).is_some_and(|after| {
            may_precede(before, block, place) && may_precede(block, after, place)
        })
    };
    block.is_empty() || (0..lines.len()).any(is_at)
}

/// The upper block and the lower one.
pub(super) fn order<'b, 'a>(
    first: &'b [Line<'a>],
    second: &'b [Line<'a>],
    place: Place,
) -> Option<[&'b [Line<'a>]; 2]> {
    // A heading or a definition that both have would appear twice.
    let is_repeated = !outer_lines(first).is_disjoint(&outer_lines(second));
    // If one block takes over the lines below, the other could belong on either side of it.
    if is_repeated || encloses(first, place.below) || encloses(second, place.below) {
        return None;
    }
    let mut orders = [[first, second], [second, first]];
    // A block with no blank line before it is the closer to what stands above.
    orders.sort_by_key(|[upper, _]| upper.first().is_some_and(|line| is_blank(line)));
    (orders.into_iter()).find(|[upper, lower]| may_precede(upper, lower, place))
}

fn may_precede(upper: &[Line], lower: &[Line], place: Place) -> bool {
    let Some(opening) = filled(lower).next() else {
        return true;
    };
    let is_cut_off = continues(opening) && filled(upper).any(|it| indent(it) <= indent(opening));
    !is_cut_off && !encloses(upper, lower) && !must_be_last(upper, place)
}

/// Whether the first line of `lower` would come to be under a line of `upper`.
fn encloses(upper: &[Line], lower: &[Line]) -> bool {
    let Some(opening) = filled(lower).next() else {
        return false;
    };
    let starts_another_list = |line| {
        let is_item = marker(line).is_some() || is_comment(line) || !has_word(line);
        indent(line) == indent(opening) && marker(opening).is_some() && !is_item
    };
    filled(upper).any(|line| indent(line) < indent(opening) || starts_another_list(line))
}

/// Whether the block belongs to the line below it, or ends the list that it is in.
fn must_be_last(block: &[Line], place: Place) -> bool {
    let Some(last) = filled(block).next_back() else {
        return false;
    };
    let count = |sign| -> usize { filled(block).map(|it| text(it).matches(sign).count()).sum() };
    let is_open = count("{") > count("}") || count("```") % 2 == 1 || count("\"\"\"") % 2 == 1;
    let above = filled(place.above).next_back().map_or("", code);
    let ends_wrongly = match [",", "\\"].into_iter().find(|it| above.ends_with(it)) {
        // An arm of a `match` needs no comma after its brace.
        Some(",") if code(last).ends_with('}') => false,
        Some(separator) => !code(last).ends_with(separator),
        None => OPEN_ENDS.iter().any(|end| code(last).ends_with(end)),
    };
    let statement = filled(block).rfind(|line| indent(line) <= indent(last) && !continues(line));
    is_open || ends_wrongly || is_comment(last) || statement.is_some_and(is_attribute)
}

/// The least indented lines, without those that any two blocks may share.
fn outer_lines<'a>(block: &[Line<'a>]) -> BTreeSet<Line<'a>> {
    let depth = filled(block).map(indent).min();
    let is_common = |line| {
        let text = text(line);
        let is_bare_tag = text.starts_with('<') && text.find([' ', '>']) == Some(text.len() - 1);
        let is_bare_call = text.ends_with('(') && !text.contains([' ', '=']);
        let only_opens = is_bare_tag || is_bare_call || text.starts_with("```");
        !has_word(line) || is_attribute(line) || continues(line) || only_opens
    };
    let outer = filled(block).filter(|&line| Some(indent(line)) == depth && !is_common(line));
    outer.map(<[u8]>::trim_ascii).collect()
}

/// What makes the line an item, such as a bullet or the dot of a chained call.
pub(super) fn marker(line: Line) -> Option<&'static str> {
    let text = text(line);
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit());
    if after_number.starts_with(". ") {
        return Some("1. ");
    }
    // Without a call, the dot starts a file's name or a selector.
    if text.starts_with('.') && text.contains('(') {
        return Some(".");
    }
    MARKERS.into_iter().find(|it| text.starts_with(it))
}

fn continues(line: Line) -> bool {
    let text = text(line);
    let word = text.split([' ', ':', ';', '{']).next().unwrap_or_default();
    CONTINUING_WORDS.contains(&word) || CONTINUING_SIGNS.iter().any(|it| text.starts_with(it))
}

/// Also a decorator, and a line such as `[[bin]]` or `template <class T>`.
fn is_attribute(line: Line) -> bool {
    let text = code(line);
    // At the margin, one pair of brackets makes a heading.
    let is_bracketed = text.starts_with("[[") || indent(line) > 0 && text.starts_with('[');
    let is_statement = text.ends_with([';', ',', '}']) || text.ends_with(" {");
    (text.starts_with("#[") || text.starts_with('@')) && !is_statement
        || is_bracketed && text.ends_with(']')
        || text.starts_with("template") && text.ends_with('>')
}

fn is_comment(line: Line) -> bool {
    let starts_with = |start: &&str| text(line).starts_with(start);
    let ends_block_comment = ["/*", "*"].iter().any(starts_with) && text(line).ends_with("*/");
    ends_block_comment || COMMENTS.iter().any(starts_with) && !DIRECTIVES.iter().any(starts_with)
}

fn has_word(line: Line) -> bool {
    line.iter()
        .any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
}

fn indent(line: Line) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// The line without the space around it, up to any byte that is not UTF-8.
fn text(line: Line<'_>) -> &str {
    let chunk = line.trim_ascii().utf8_chunks().next();
    chunk.map_or("", |chunk| chunk.valid())
}

/// [`text`] without a comment at its end.
fn code(line: Line<'_>) -> &str {
    let before = |text: &'_ str, sign| text.find(sign).unwrap_or(text.len());
    let text = text(line);
    text[..before(text, " # ").min(before(text, " // "))].trim_end()
}

pub(super) fn filled<'a>(lines: &[Line<'a>]) -> impl DoubleEndedIterator<Item = Line<'a>> {
    lines.iter().copied().filter(|line| !is_blank(line))
}

pub(super) fn without_blank_ends<'b, 'a>(lines: &'b [Line<'a>]) -> &'b [Line<'a>] {
    let start = lines.iter().position(|line| !is_blank(line));
    let end = lines.iter().rposition(|line| !is_blank(line));
    start
        .zip(end)
        .map_or(&[], |(start, end)| &lines[start..=end])
}
