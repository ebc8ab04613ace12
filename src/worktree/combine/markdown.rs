//! Joins two blocks of Markdown, so that each entry stays under its heading.
//!
//! Two tasks often both begin a changelog's `## Unreleased`, and no check would see it twice.

use super::lines::{Line, holds, is_blank};

/// A heading with the blank lines before it, and all up to the next. A block's first has none.
#[derive(Default)]
struct Section<'a> {
    heading: Option<&'a [u8]>,
    lines: Vec<Line<'a>>,
}

pub(super) fn join<'a>(first: &[Line<'a>], second: &[Line<'a>]) -> Option<Vec<Line<'a>>> {
    let (mut joined, mut next) = (sections(first), 0);
    for Section { heading, mut lines } in sections(second) {
        // What follows a new heading belongs under it, whatever headings came before.
        let mut open = joined.iter_mut().enumerate().skip(next);
        match open.find(|(_, section)| section.heading == heading) {
            Some((place, section)) => {
                section.add(&lines);
                next = place + 1;
            }
            None => {
                let last = joined.last().and_then(|section| section.lines.last());
                if last.is_some_and(|line| is_blank(line)) {
                    lines.drain(..lines.iter().take_while(|line| is_blank(line)).count());
                }
                joined.push(Section { heading, lines });
                next = joined.len();
            }
        }
    }
    Some(joined.into_iter().flat_map(|it| it.lines).collect())
}

fn sections<'a>(block: &[Line<'a>]) -> Vec<Section<'a>> {
    let (mut sections, mut section, mut is_code) = (Vec::new(), Section::default(), false);
    for &line in block {
        let text = line.trim_ascii();
        is_code ^= text.starts_with(b"```") || text.starts_with(b"~~~");
        let level = line.iter().take_while(|&&byte| byte == b'#').count();
        if !is_code && level > 0 && line.get(level) == Some(&b' ') {
            let lines = section.lines.split_off(end_of_text(&section.lines));
            let heading = Some(text);
            sections.push(std::mem::replace(&mut section, Section { heading, lines }));
        }
        section.lines.push(line);
    }
    sections.push(section);
    sections
}

/// How many lines there are without the blank ones at the end.
fn end_of_text(lines: &[Line]) -> usize {
    let last = lines.iter().rposition(|line| !is_blank(line));
    last.map_or(0, |last| last + 1)
}

fn is_entry(line: &[u8]) -> bool {
    matches!(line, [b'-' | b'*' | b'+', b' ', ..])
}

impl<'a> Section<'a> {
    /// Adds the text of another section with the same heading.
    fn add(&mut self, other: &[Line<'a>]) {
        if self.heading.is_none() {
            if !holds(&self.lines, other) {
                self.lines.extend(other);
            }
            return;
        }
        let text = other.iter().take(end_of_text(other)).copied();
        let mut text: Vec<_> = text.skip_while(|line| is_blank(line)).skip(1).collect();
        let blanks = text.iter().take_while(|line| is_blank(line)).count();
        // One list goes on without a gap.
        if text.get(blanks).is_some_and(|it| is_entry(it))
            && self.lines.iter().any(|it| is_entry(it))
        {
            text.drain(..blanks);
        }
        if !holds(&self.lines, &text) {
            let end = end_of_text(&self.lines);
            self.lines.splice(end..end, text);
        }
    }
}
