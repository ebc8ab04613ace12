//! JUnit XML, from a file or printed among other output.

use super::{MAX_LINE_BYTES, Outcome, Results, Runner, Tally, Test};
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

const MAX_XML_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Parser {
    xml: String,
    /// The tag that ends the report being printed.
    end_tag: Option<&'static str>,
}

impl Parser {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        let mut text = line.trim_start();
        if text.starts_with("<?xml") {
            text = text
                .split_once("?>")
                .map_or(text, |(_, rest)| rest.trim_start());
        }
        if text.starts_with("<testsuites") {
            self.xml.clear();
            self.end_tag = Some("</testsuites>");
        } else if text.starts_with("<testsuite") {
            self.end_tag.get_or_insert("</testsuite>");
        }
        let Some(end_tag) = self.end_tag else { return };
        if self.xml.len().saturating_add(text.len()) >= MAX_XML_BYTES {
            *self = Self::default();
            return;
        }
        self.xml.extend([text, "\n"]);
        if text.contains(end_tag) {
            read(&std::mem::take(self).xml, results);
        }
    }
}

pub fn read(xml: &str, results: &mut Results) {
    if let Some(mut run) = tally(xml) {
        run.report(Runner::Junit, results);
    }
}

/// Counts the cases, since the totals of nested suites overlap.
fn tally(xml: &str) -> Option<Tally> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut run, mut case, mut depth) = (Tally::default(), None, 0_usize);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => {
                match (tag.name().0, &mut case) {
                    ("testsuites" | "testsuite", _) => {}
                    _ if depth == 0 => return None,
                    ("testcase", _) => case = Some((Outcome::Passed, test(&tag))),
                    ("failure" | "error", Some((outcome @ Outcome::Passed, _))) => {
                        *outcome = Outcome::Failed;
                    }
                    ("skipped", Some((outcome, _))) => *outcome = Outcome::Skipped,
                    _ => {}
                }
                depth = depth.saturating_add(1);
            }
            Event::End(_) if depth == 1 => return Some(run),
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                if let Some((outcome, test)) = case.take_if(|_| tag.name().0 == "testcase") {
                    run.add(outcome, test);
                }
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn test(tag: &BytesStart) -> Test {
    let attribute = |name| {
        let attribute = tag.try_get_attribute(name).ok()??;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
        Some(value.chars().take(MAX_LINE_BYTES).collect::<String>())
    };
    let title = attribute("name").unwrap_or_default();
    let mut key = title.rsplit(" > ").next().unwrap_or(&title);
    // Only a function has parameters and a path; a title with spaces is kept whole.
    let function = key.split(['[', '(']).next().unwrap_or(key);
    if !function.is_empty() && !function.contains(' ') {
        key = function.rsplit("::").next().unwrap_or(function);
    }
    match attribute("classname").filter(|class| !class.is_empty() && *class != title) {
        Some(class) => Test::new(format!("{class} > {title}"), key),
        None => Test::new(&title, key),
    }
}
