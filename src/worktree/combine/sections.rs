//! Joins two blocks of Markdown or the like, so that each entry stays under its heading.
//!
//! Two tasks often both begin a changelog's `## Unreleased`, and no check would see it twice.

use std::cmp::Reverse;

use super::blocks::{self, filled, marker, without_blank_ends};
use super::lines::{Line, Place, is_blank};
use crate::text::file_name;

/// The signs that underline a heading, from the highest level down.
const UNDERLINES: &[u8] = b"=-~^";

/// Each part starts with the blank lines before it. A whole block is a section without a heading.
#[derive(Default)]
struct Section<'a> {
    level: usize,
    heading: Vec<Line<'a>>,
    text: Vec<Line<'a>>,
    sections: Vec<Section<'a>>,
}

/// Whether the file is prose with headings.
pub(super) fn has_headings(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    let is_prose = ["changelog", "changes", "history", "news", "readme"].contains(&stem);
    ["md", "markdown", "mdx", "rst"].contains(&extension) || extension == "txt" && is_prose
}

pub(super) fn join<'a>(
    first: &[Line<'a>],
    second: &[Line<'a>],
    place: Place,
) -> Option<Vec<Line<'a>>> {
    if place.above.iter().filter(|line| is_fence(line)).count() % 2 == 1 {
        return blocks::join(first, second, place);
    }
    let mut root = parse(first)?;
    root.add(parse(second)?, place)?;
    let highest = root.sections.last().map(|section| section.level);
    let lines = root.into_lines();
    let is_all = |block: &&[Line]| filled(block).eq(filled(&lines));
    if let Some(block) = [first, second].into_iter().find(is_all) {
        return Some(block.to_vec());
    }
    if highest.is_some_and(|level| !ends_section(place.below, level)) {
        return None;
    }
    let (one, other) = (blank_ends(first), blank_ends(second));
    let before = std::cmp::min_by_key(one.0, other.0, |it| it.len());
    let after = std::cmp::max_by_key(one.1, other.1, |it| it.len());
    Some([before, without_blank_ends(&lines), after].concat())
}

/// Whether the lines `below` stay out of a new section of this level.
fn ends_section(below: &[Line], level: usize) -> bool {
    let below = without_blank_ends(below);
    let is_link = |line: &Line| line.starts_with(b"[") && line.windows(2).any(|it| it == b"]:");
    below.first().is_none_or(is_link) || heading(below).is_some_and(|(next, _)| next <= level)
}

/// `None` if it is not plain which lines are headings.
fn parse<'a>(block: &[Line<'a>]) -> Option<Section<'a>> {
    // Whichever end of the block has blank lines, they set it off from the other block.
    let (before, after) = blank_ends(block);
    let mut gap = if before.is_empty() { after } else { before }.to_vec();
    let (mut root, mut rest, mut is_code) = (Section::default(), without_blank_ends(block), false);
    while let Some(&line) = rest.first() {
        let heading = heading(rest).filter(|_| !is_code);
        let (taken, later) = rest.split_at(heading.map_or(1, |(_, length)| length));
        rest = later;
        gap.extend(taken);
        if let Some((level, _)) = heading {
            root.last_above(level).sections.push(Section {
                level,
                heading: std::mem::take(&mut gap),
                ..Section::default()
            });
        } else if !is_code && is_rule(line) {
            return None;
        } else if !is_blank(line) {
            is_code ^= is_fence(line);
            root.last_above(usize::MAX).text.append(&mut gap);
        }
    }
    (!is_code).then_some(root)
}

/// The level of the heading that `lines` start with, and its number of lines.
fn heading(lines: &[Line]) -> Option<(usize, usize)> {
    let title = *lines.first()?;
    let level = title.iter().take_while(|&&byte| byte == b'#').count();
    if (1..=6).contains(&level) && title.get(level) == Some(&b' ') {
        return Some((level, 1));
    }
    let is_title = !is_blank(title) && !is_fence(title) && marker(title).is_none();
    let rule = lines.get(1).filter(|line| is_title && is_rule(line))?;
    let level = UNDERLINES.iter().position(|it| Some(it) == rule.first())?;
    Some((level + 1, 2))
}

fn is_rule(line: Line) -> bool {
    let line = line.trim_ascii_end();
    let is_all = |sign: &u8| sign.is_ascii_punctuation() && line.iter().all(|it| it == sign);
    line.len() >= 3 && !is_fence(line) && line.first().is_some_and(is_all)
}

/// A longer row of tildes underlines a heading.
fn is_fence(line: Line) -> bool {
    let line = line.trim_ascii();
    line.starts_with(b"```") || line.starts_with(b"~~~") && !line.starts_with(b"~~~~")
}

fn blank_ends<'b, 'a>(lines: &'b [Line<'a>]) -> (&'b [Line<'a>], &'b [Line<'a>]) {
    let (before, rest) = lines.split_at(lines.iter().take_while(|it| is_blank(it)).count());
    (before, rest.split_at(without_blank_ends(rest).len()).1)
}

impl<'a> Section<'a> {
    /// The innermost of the last sections that a heading of this level falls under.
    fn last_above(&mut self, level: usize) -> &mut Self {
        match self.sections.iter().enumerate().next_back() {
            Some((place, last)) if last.level < level => self.sections[place].last_above(level),
            _ => self,
        }
    }

    /// Its title, in a form in which `[Unreleased]` and `unreleased` are alike.
    fn name(&self) -> String {
        let title = String::from_utf8_lossy(filled(&self.heading).next().unwrap_or_default());
        (title.to_lowercase().matches(char::is_alphanumeric)).collect()
    }

    fn title(&self) -> (usize, Option<Line<'a>>) {
        let title = filled(&self.heading).next();
        (self.level, title.map(<[u8]>::trim_ascii))
    }

    /// Takes in all that is under the same heading in the other block.
    fn add(&mut self, other: Self, place: Place) -> Option<()> {
        self.text = join_texts(&self.text, &other.text, place)?;
        let mut new = Vec::new();
        for section in other.sections {
            let name = section.name();
            let Some(at) = self.sections.iter().position(|it| it.name() == name) else {
                new.push(section);
                continue;
            };
            let same = &mut self.sections[at];
            (same.title() == section.title()).then_some(())?;
            same.add(section, Place::default())?;
            self.sections.splice(at..at, new.drain(..));
        }
        self.sections.extend(new);
        // A lower heading belongs to what stands above, and must not follow a new higher one.
        self.sections.sort_by_key(|section| Reverse(section.level));
        Some(())
    }

    fn into_lines(self) -> Vec<Line<'a>> {
        let sections = self.sections.into_iter().flat_map(Self::into_lines);
        (self.heading.into_iter().chain(self.text).chain(sections)).collect()
    }
}

fn join_texts<'a>(first: &[Line<'a>], second: &[Line<'a>], place: Place) -> Option<Vec<Line<'a>>> {
    if blocks::holds(first, second, place) {
        return Some(first.to_vec());
    } else if blocks::holds(second, first, place) {
        return Some(second.to_vec());
    }
    let [upper, lower] = blocks::order(first, second, place)?;
    let bullet = |text| {
        let marker = filled(text).next().and_then(marker);
        marker.filter(|it| ["- ", "* ", "+ "].contains(it))
    };
    // One list goes on without a gap.
    Some(match bullet(upper).is_some() && bullet(lower).is_some() {
        true => [upper, without_blank_ends(lower)].concat(),
        false => [upper, lower].concat(),
    })
}
