//! The Test Anything Protocol, as node:test, bats, tape and shell scripts print it.

use super::text::{self, Groups};
use super::{Outcome, Results, Runner, Tally, Test, node};

#[derive(Default)]
pub struct Parser {
    run: Tally,
    totals: Tally,
    outline: Groups,
    /// The last test waits here, since its YAML block may say that it is a suite.
    held: Option<(Outcome, Test)>,
    yaml_indent: Option<usize>,
    last_number: usize,
    /// A plan of `1..0` says that no test ran, which is more than silence does.
    plans_none: bool,
    /// Tape prints a header but no early plan, and its comments are the titles of its tests.
    may_be_tape: bool,
    comment: Option<String>,
}

impl Parser {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        let (indent, text) = text::indented(line);
        if let Some(block) = self
            .yaml_indent
            .filter(|it| indent >= *it || text.is_empty())
        {
            match text {
                "type: 'suite'" if indent == block => self.held = None,
                "..." if indent == block => self.yaml_indent = None,
                _ => {}
            }
            return;
        }
        self.yaml_indent = (text == "---" && indent > 0 && self.held.is_some()).then_some(indent);
        if self.yaml_indent.is_some() {
            return;
        }
        self.release();
        if line.starts_with("TAP version ") {
            self.finish(results);
            self.may_be_tape = true;
        } else if line.starts_with("1..") {
            (self.may_be_tape, self.comment) = (false, None);
            self.plans_none |= line == "1..0" || line.starts_with("1..0 #");
        } else if let Some(title) = text.strip_prefix("# Subtest: ") {
            self.outline.open(indent, &unescape(title));
        } else if let Some(comment) = line.strip_prefix("# ") {
            if self.may_be_tape && comment.starts_with("SKIP ") {
                self.run.count(Outcome::Skipped, 1);
            } else if self.may_be_tape {
                self.comment = Some(comment.to_owned());
            } else if node::read_total(comment, &mut self.totals) {
                self.run.report_as(&self.totals, Runner::Node, results);
                *self = Self::default();
            }
        } else {
            self.held = self.point(indent, text);
        }
    }

    pub fn finish(&mut self, results: &mut Results) {
        self.release();
        if self.plans_none || !self.run.is_empty() {
            self.run.report(Runner::Tap, results);
        }
        *self = Self::default();
    }

    fn release(&mut self) {
        if let Some((outcome, test)) = self.held.take() {
            self.run.add(outcome, test);
        }
    }

    fn point(&mut self, indent: usize, text: &str) -> Option<(Outcome, Test)> {
        let (mut outcome, rest) = match text.strip_prefix("not ok ") {
            Some(rest) => (Outcome::Failed, rest),
            None => (Outcome::Passed, text.strip_prefix("ok ")?),
        };
        let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
        let number = first.parse::<usize>().ok();
        let rest = if number.is_some() { after } else { rest };
        let dashed = rest.strip_prefix("- ");
        // Without a dash, only the numbering tells a test from prose such as `ok 200 from x`.
        let is_next = |it| it == 1 || it == self.last_number.saturating_add(1);
        if dashed.is_none() && !number.is_some_and(|it| self.may_be_tape || is_next(it)) {
            return None;
        }
        self.last_number = number.unwrap_or(0);
        let rest = format!(" {}", dashed.unwrap_or(rest));
        let (title, directive) = rest.split_once(" # ").unwrap_or((&rest, ""));
        let word = directive.get(..4).unwrap_or("");
        if word.eq_ignore_ascii_case("skip") || word.eq_ignore_ascii_case("todo") {
            outcome = Outcome::Skipped;
        }
        // Bats can append the time that a test took.
        let timed = title
            .rsplit_once(" in ")
            .filter(|(_, it)| dashed.is_none() && it.ends_with("ms") && text::is_duration(it));
        let title = unescape(timed.map_or(title, |(title, _)| title).trim());
        let test = match &self.comment {
            Some(test) if dashed.is_none() => Test::new(format!("{test} > {title}"), test),
            _ => self.outline.test(indent, node::portable(&title)),
        };
        Some((outcome, test))
    }
}

fn unescape(title: &str) -> String {
    title.replace("\\#", "#").replace("\\\\", "\\")
}
