//! What a worker says in its reply, in the many ways in which models write it.

mod assumptions;
mod criteria;

use serde::{Deserialize, Serialize};

pub use assumptions::assumptions;

use crate::text::{self, Tail};

/// How a blocked worker marks what only the user can supply.
pub const FOR_THE_USER: &str = "FOR THE USER:";

const SUMMARY_BYTES: usize = 3000;

/// The worker's own word on its task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The end of the reply, less its lines on the criteria and its assumptions.
    pub summary: String,
    /// Only for the criteria that it speaks of.
    pub criteria: Vec<CriterionAnswer>,
    /// For the task's commit.
    #[serde(skip)]
    pub subject: Option<String>,
}

/// Whether one criterion is met, in the view of a worker or a reviewer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CriterionAnswer {
    pub criterion: String,
    pub met: bool,
    pub evidence: String,
}

impl Account {
    /// `reply` is the text before the promise.
    pub fn read(reply: &str, criteria: &[String]) -> Self {
        let mut lines = Line::all(reply);
        let subject = take_subject(&mut lines);
        let criteria = criteria::take(&mut lines, criteria);
        assumptions::take(&mut lines);
        let mut summary = Tail::new(SUMMARY_BYTES);
        let mut rest = lines.iter().filter(|line| !line.is_taken).peekable();
        while let Some(line) = rest.next() {
            if !(line.is_blank() && rest.peek().is_none_or(|next| next.is_blank())) {
                summary.push(line.whole);
            }
        }
        let summary = summary.text().trim().into();
        Self {
            summary,
            criteria,
            subject,
        }
    }

    /// For a worker that gives up. The first line is what a table has room for: the question for
    /// the user, the criterion that is not met, or else the last paragraph, which is where an agent says why.
    pub fn why_blocked(&self) -> String {
        let summary = &self.summary;
        let question = summary.rfind(FOR_THE_USER).and_then(|at| summary.get(at..));
        if let Some(question) = question.filter(|it| it != summary) {
            let before = summary.strip_suffix(question).unwrap_or_default();
            let before = before.trim_end_matches(['*', '-', '#', ' ', '\n']);
            return format!("{}\n\nBefore that, it said:\n{before}", question.trim());
        }
        if let Some(unmet) = self
            .criteria
            .iter()
            .find(|it| !it.met && question.is_none())
        {
            let criterion = text::one_line(&unmet.criterion, 200);
            let why = format!("not met: {criterion}\n{}\n\n{summary}", unmet.evidence);
            return why.trim_end().into();
        }
        match summary.rsplit_once("\n\n") {
            _ if summary.is_empty() => "the agent gave no reason".into(),
            Some((before, last)) => format!("{}\n\nBefore that, it said:\n{before}", last.trim()),
            None => summary.clone(),
        }
    }

    pub fn answer_for(&self, criterion: &str) -> Option<&CriterionAnswer> {
        self.criteria.iter().find(|it| it.criterion == criterion)
    }
}

struct Line<'a> {
    whole: &'a str,
    /// Without its margin, its bullet or number, and the marks of a heading.
    text: &'a str,
    indent: usize,
    is_item: bool,
    /// Its number, in a numbered list.
    number: Option<usize>,
    /// It lies in a code block, so it is a quotation.
    is_quoted: bool,
    /// It has been read as part of an answer or an assumption.
    is_taken: bool,
}

impl<'a> Line<'a> {
    fn all(reply: &'a str) -> Vec<Self> {
        let mut lines: Vec<_> = reply.lines().map(Self::new).collect();
        let fences = lines.iter().enumerate();
        let fences = fences.filter(|(_, line)| line.whole.trim_start().starts_with("```"));
        let fences: Vec<_> = fences.map(|(place, _)| place).collect();
        // A block that is never closed is none.
        for &[open, close] in fences.as_chunks().0 {
            let block = lines.get_mut(open..=close).into_iter().flatten();
            block.for_each(|line| line.is_quoted = true);
        }
        lines
    }

    fn new(whole: &'a str) -> Self {
        let bare = whole.trim_start();
        let bullet = ["- ", "* ", "+ ", "• "]
            .iter()
            .find_map(|it| bare.strip_prefix(it));
        let text = bullet.unwrap_or(bare).trim_start_matches(['#', '>', ' ']);
        let (number, rest) = leading_number(text.trim_start_matches('*'));
        let rest = rest
            .strip_prefix(['.', ')'])
            .map(|rest| rest.trim_start_matches('*'));
        let numbered = number.zip(rest.filter(|rest| rest.starts_with(' ')));
        Self {
            text: numbered.map_or(text, |(_, rest)| rest).trim(),
            indent: whole.len() - bare.len(),
            is_item: bullet.is_some() || numbered.is_some(),
            number: numbered.map(|(number, _)| number),
            is_quoted: false,
            is_taken: false,
            whole,
        }
    }

    fn is_blank(&self) -> bool {
        self.whole.trim().is_empty()
    }
}

/// What follows the last label `SUBJECT:` or `Commit subject:`.
fn take_subject(lines: &mut [Line]) -> Option<String> {
    lines.iter_mut().rev().find_map(|line| {
        let (label, rest) = line.text.split_once(':')?;
        let label = label.trim_matches(['*', '_', '`']);
        // An email that the reply quotes has a `Subject:` too.
        if label != "SUBJECT" && !label.eq_ignore_ascii_case("commit subject") {
            return None;
        }
        let mut subject = rest.trim_start_matches(['*', '_']).trim();
        if line.text.starts_with('`') {
            subject = subject.trim_matches('`').trim();
        }
        for mark in ["**", "`", "\""] {
            let inner = subject
                .strip_prefix(mark)
                .and_then(|it| it.strip_suffix(mark));
            subject = inner.filter(|it| !it.contains(mark)).unwrap_or(subject);
        }
        line.is_taken = true;
        // An agent may echo its prompt, which has a placeholder there.
        (!subject.is_empty() && !subject.starts_with('<')).then(|| subject.into())
    })
}

fn leading_number(text: &str) -> (Option<usize>, &str) {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = text.strip_suffix(rest).unwrap_or_default();
    (digits.parse().ok(), rest)
}

/// Takes the line at `place`, and those that go on with it: the ones that are indented further,
/// and the rest of a sentence that was wrapped. Returns `start` with their text.
fn take_paragraph(lines: &mut [Line], place: usize, start: &str) -> String {
    let mut text = start.trim().to_owned();
    let Some((first, rest)) = lines.get_mut(place..).and_then(<[_]>::split_first_mut) else {
        return text;
    };
    first.is_taken = true;
    for line in rest {
        let is_wrapped = !line.is_item
            && line.text.starts_with(char::is_lowercase)
            && !text.ends_with(['.', '!', '?']);
        let is_new = line.is_blank()
            || line.is_quoted
            || line.is_taken
            || assumptions::after_label(line.text).is_some();
        if is_new || !(line.indent > first.indent || is_wrapped) {
            break;
        }
        line.is_taken = true;
        text.extend([" ", line.text]);
    }
    text.trim().into()
}

#[cfg(test)]
mod tests;
