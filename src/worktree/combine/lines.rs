//! A merge of texts that keeps both blocks where both sides add one at the same place.
//!
//! git's `union` driver would not do: it takes the lines that two blocks share, such as a closing
//! brace, only once, and it also keeps both sides of a changed line.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use anyhow::Result;

use crate::git::hunks;

/// A line, with its ending.
pub(super) type Line<'a> = &'a [u8];

/// The base's lines around the place where two blocks were added.
#[derive(Clone, Copy, Default)]
pub(super) struct Place<'a> {
    pub above: &'a [Line<'a>],
    pub below: &'a [Line<'a>],
}

/// Makes one block of two that were added at the same place. `None` if they do not go together.
pub(super) type Join = for<'a> fn(&[Line<'a>], &[Line<'a>], Place) -> Option<Vec<Line<'a>>>;

/// What one side has in the place of the base's lines `old`.
#[derive(Clone, PartialEq)]
struct Edit<'a> {
    old: Range<usize>,
    new: Vec<Line<'a>>,
}

/// `None` for a conflict. With `takes_out`, lines may be removed next to added ones.
pub(super) fn merge(
    base: &[u8],
    sides: [&[u8]; 2],
    join: Join,
    takes_out: bool,
) -> Result<Option<Vec<u8>>> {
    // A last line without an ending would count as changed by whoever adds a line after it.
    let texts = [base, sides[0], sides[1]];
    let has_crlf = |text: &&[u8]| split(text).first().is_some_and(|it| it.ends_with(b"\r\n"));
    let ending: &[u8] = match texts.iter().any(has_crlf) {
        true => b"\r\n",
        false => b"\n",
    };
    let is_open = |text: &[u8]| text.last().is_some_and(|last| *last != b'\n');
    let [base, first, second] = texts.map(|text| match is_open(text) {
        true => Cow::Owned([text, ending].concat()),
        false => Cow::Borrowed(text),
    });
    let edits = [edits(&base, &first)?, edits(&base, &second)?];
    let Some(lines) = apply(&split(&base), edits, join, takes_out) else {
        return Ok(None);
    };
    let text = lines.concat();
    let stays_open = match texts.map(is_open) {
        [base, first, second] if base == first => second,
        [_, first, _] => first,
    };
    let opened = text.strip_suffix(ending).filter(|_| stays_open);
    Ok(Some(opened.unwrap_or(&text).to_vec()))
}

fn split(text: &[u8]) -> Vec<Line<'_>> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

fn edits<'a>(base: &[u8], side: &'a [u8]) -> Result<VecDeque<Edit<'a>>> {
    let lines = split(side);
    let edits = hunks(base, side)?.into_iter().map(|hunk| Edit {
        old: hunk.old,
        new: lines.get(hunk.new).unwrap_or_default().to_vec(),
    });
    Ok(edits.collect())
}

fn apply<'a>(
    base: &[Line<'a>],
    [mut firsts, mut seconds]: [VecDeque<Edit<'a>>; 2],
    join: Join,
    takes_out: bool,
) -> Option<Vec<Line<'a>>> {
    let (mut merged, mut done) = (Vec::new(), 0);
    loop {
        let next = match (firsts.front(), seconds.front()) {
            (Some(first), Some(second)) if first.meets(second, base) => {
                let (first, second) = (firsts.pop_front()?, seconds.pop_front()?);
                let both = reconcile(base, first, second, join, takes_out)?;
                let mut later = firsts.front().into_iter().chain(seconds.front());
                // Three edits in one place have no order that is sure to be right.
                if later.any(|edit| edit.old.start <= both.old.end) {
                    return None;
                }
                both
            }
            (Some(first), Some(second)) if second.old.start < first.old.start => {
                seconds.pop_front()?
            }
            (Some(_), _) => firsts.pop_front()?,
            (None, Some(_)) => seconds.pop_front()?,
            (None, None) => return Some([&merged, base.get(done..)?].concat()),
        };
        merged.extend(base.get(done..next.old.start)?);
        merged.extend(next.new);
        done = next.old.end;
    }
}

/// One edit in the place of two that meet.
fn reconcile<'a>(
    base: &[Line<'a>],
    first: Edit<'a>,
    second: Edit<'a>,
    join: Join,
    takes_out: bool,
) -> Option<Edit<'a>> {
    if first == second {
        return Some(first);
    }
    if !first.old.is_empty() || !second.old.is_empty() {
        let (added, removed) = match first.old.is_empty() {
            true => (first, second),
            false => (second, first),
        };
        let edges = [removed.old.end, removed.old.start];
        let added = edges.into_iter().find_map(|at| added.moved_to(at, base))?;
        let (old, new) = (removed.old, added.new);
        return (takes_out && removed.new.is_empty()).then_some(Edit { old, new });
    }
    let joined_at = |at| {
        let (first, second) = (first.moved_to(at, base)?, second.moved_to(at, base)?);
        let (above, below) = base.split_at_checked(at)?;
        let new = join(&first.new, &second.new, Place { above, below })?;
        let is_kept_once = new == first.new || new == second.new;
        Some((Edit { new, ..first }, is_kept_once))
    };
    // The other side may have this very block already, among more.
    let mut anywhere = first.reach(base).filter_map(joined_at);
    let joined = (anywhere.find(|(_, is_kept_once)| *is_kept_once))
        .or_else(|| joined_at(first.old.start))
        .or_else(|| joined_at(second.old.start));
    Some(joined?.0)
}

impl<'a> Edit<'a> {
    fn meets(&self, other: &Self, base: &[Line]) -> bool {
        let (one, other) = (self.reach(base), other.reach(base));
        one.start() <= other.end() && other.start() <= one.end()
    }

    /// The places between lines that this touches. A block that ends with the line before it could
    /// as well have been added before that line, so it has several.
    fn reach(&self, base: &[Line]) -> RangeInclusive<usize> {
        let Range { start, end } = self.old;
        if start < end {
            return start..=end;
        }
        let (before, after) = base.split_at(start.min(base.len()));
        let up = before.iter().rev().zip(self.new.iter().rev().cycle());
        let down = after.iter().zip(self.new.iter().cycle());
        let up = up.take_while(|(one, other)| one == other).count();
        start - up..=start + down.take_while(|(one, other)| one == other).count()
    }

    /// The same addition, at another place within its reach.
    fn moved_to(&self, at: usize, base: &[Line]) -> Option<Self> {
        if !self.old.is_empty() || !self.reach(base).contains(&at) {
            return None;
        }
        let mut new = self.new.clone();
        let distance = at.abs_diff(self.old.start).checked_rem(new.len())?;
        match at < self.old.start {
            true => new.rotate_right(distance),
            false => new.rotate_left(distance),
        }
        Some(Self { old: at..at, new })
    }
}

pub(super) fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}
