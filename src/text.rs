//! Small helpers for text that people and agents read.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use pulldown_cmark::{Event, Options, Parser};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` without anything that could drive a terminal. Newlines and tabs stay.
pub fn plain(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Line by line, so that an unfinished escape sequence cannot swallow what follows.
    text.split('\n')
        .map(|line| {
            anstream::adapter::strip_str(line)
                .flat_map(str::chars)
                .filter(|&c| c == '\t' || !(c.is_control() || reorders(c)))
                .collect::<String>()
        })
        .collect::<Vec<_>>()
        .join("\n")
}

/// `text` as one plain line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    let line = plain(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.width() <= width {
        return line;
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// The first `bytes` of `text`, marked if anything was cut.
pub fn head(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (all, "") => all.into(),
        (kept, _) => format!("{kept}…").into(),
    }
}

/// About `bytes` of `text`, from its start and its end: a failure opens with what failed, and ends
/// with why.
pub fn ends(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (start, _) = text.split_at(text.floor_char_boundary(bytes / 3));
    let (_, end) = text.split_at(text.ceil_char_boundary(text.len() - bytes * 2 / 3));
    format!("{start}\n…\n{end}").into()
}

/// "1 task", "2 tasks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 7 more".
pub fn list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|i| i.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Markdown without the HTML comments that its readers do not see. In code, they see them.
pub fn without_html_comments(text: &str) -> String {
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter();
    let shown = events.filter(|(event, _)| matches!(event, Event::Text(_) | Event::Code(_)));
    let shown = Vec::from_iter(shown.map(|(_, range)| range));
    let find = |mark: &str, from: usize| {
        let mut places = text.get(from..)?.match_indices(mark).map(|it| from + it.0);
        places.find(|place| !shown.iter().any(|range| range.contains(place)))
    };
    let (mut comments, mut end) = (Vec::new(), 0);
    while let Some(start) = find("<!--", end) {
        // `<!-->` is a whole comment.
        end = find("-->", start + "<!".len()).map_or(text.len(), |it| it + "-->".len());
        comments.push((start..end, String::new()));
    }
    splice(text, comments)
}

/// "0.4s", "45s", "3m20s", "2h05m".
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{:.1}s", time.as_secs_f32()),
        s @ 1..60 => format!("{s}s"),
        s @ 60..3600 if s % 60 == 0 => format!("{}m", s / 60),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s if s % 3600 < 60 => format!("{}h", s / 3600),
        s => format!("{}h{:02}m", s / 3600, s % 3600 / 60),
    }
}

/// A moment on the user's clock, with the day if it is not near.
pub fn clock(moment: jiff::Timestamp) -> String {
    let near = moment
        .duration_since(jiff::Timestamp::now())
        .abs()
        .as_hours()
        < 20;
    let local = moment.to_zoned_datetime(jiff::tz::TimeZone::system());
    let format = if near { "%H:%M:%S" } else { "%a %-d %b %H:%M" };
    local.strftime(format).to_string()
}

/// The last part of a path in git's spelling.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `text` with each range replaced. Edits that start at the same place keep their order.
pub fn splice(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in edits {
        result.extend([text.get(done..range.start).unwrap_or_default(), &new]);
        done = done.max(range.end);
    }
    result + text.get(done..).unwrap_or_default()
}

/// `word` as one word of a shell command.
pub fn quote(word: &str) -> String {
    // Quoting only fails on NUL, which no argument can hold.
    let word = word.replace('\0', "");
    shlex::try_quote(&word).unwrap_or_default().into_owned()
}

/// `path` as one word of a shell command.
pub fn quote_path(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

/// The end of a stream of lines, in bounded memory.
#[derive(Debug, Clone)]
pub struct Tail {
    text: String,
    limit: usize,
    cut: bool,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self {
            text: String::new(),
            limit,
            cut: false,
        }
    }

    pub fn push(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
        if self.text.len() > self.limit * 2 {
            self.text.drain(..self.excess());
            self.cut = true;
        }
    }

    /// The last lines, plain. A line that was cut starts with "…".
    pub fn text(&self) -> String {
        let (over, kept) = self.text.split_at(self.excess());
        let mark = if self.cut || !over.is_empty() {
            "…"
        } else {
            ""
        };
        format!("{mark}{}", plain(kept).trim_end())
    }

    fn excess(&self) -> usize {
        let over = self.text.len().saturating_sub(self.limit);
        self.text.floor_char_boundary(over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_cannot_drive_a_terminal() {
        let hostile = "a\x1b[2Jb\x1b]0;title\x07c\r\u{9b}\u{202e}\x1b]52;never ended\nd\te";
        assert_eq!(plain(hostile), "abc\nd\te");
    }

    #[test]
    fn only_comments_that_a_reader_does_not_see_are_left_out() {
        for (text, expected) in [
            ("a <!-- b --> c<!-->d", "a  cd"),
            ("a\n\n<!-- b\n\n`c` -->\nd", "a\n\n\nd"),
            ("`<!--` a <!-- b -->", "`<!--` a "),
            ("<div><!-- a\n\nb --> c", "<div>"),
        ] {
            assert_eq!(without_html_comments(text), expected);
        }
        for shown in [
            "```\n<!-- a -->\n```\nb",
            "a\n\n    <!-- b",
            "a <!-- b\n\nc",
        ] {
            assert_eq!(without_html_comments(shown), shown);
        }
    }

    #[test]
    fn one_line_counts_columns() {
        assert_eq!(one_line("日本語\nです", 7), "日本語…");
        assert_eq!(one_line(" a\n b ", 3), "a b");
    }

    #[test]
    fn a_tail_keeps_the_end_and_says_that_it_was_cut() {
        let mut tail = Tail::new(10);
        tail.push("short");
        assert_eq!(tail.text(), "short");
        for _ in 0..1000 {
            tail.push("ééééééééééééééé");
            assert!(tail.text().starts_with('…'), "{}", tail.text());
        }
        tail.push("end");
        assert!(tail.text().ends_with("é\nend"));
        assert!(tail.text.len() < 60);
    }

    #[test]
    fn durations_read_like_the_config() {
        let shown = [0, 45, 900, 200, 10_800, 7500].map(|s| duration(Duration::from_secs(s)));
        assert_eq!(shown, ["0.0s", "45s", "15m", "3m20s", "3h", "2h05m"]);
    }
}
