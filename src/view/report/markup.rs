//! Puts text from users and agents into Markdown and HTML. Only its paragraphs, lists and code keep
//! their meaning.

use pulldown_cmark::{Event, Parser};

use crate::text;

/// The most of one text that goes on one line.
const LINE: usize = 500;

const OUTPUT_LINES: usize = 15;
const PROSE_BYTES: usize = 16_000;

/// A text of several lines, as Markdown.
pub fn prose(text: &str) -> String {
    let text = text::plain(&text::ends(text.trim(), PROSE_BYTES));
    let (mut lines, mut kept) = (text.lines(), Vec::new());
    let is_fence = |line: &str| line.trim_start().starts_with("```");
    while let Some(line) = lines.next() {
        if is_fence(line) {
            let block = Vec::from_iter(lines.by_ref().take_while(|it| !is_fence(it))).join("\n");
            let fence = ticks(&block, 3);
            kept.push(format!("{fence}text\n{block}\n{fence}"));
            continue;
        }
        // Four spaces would start a block of code.
        let indent = " ".repeat((line.len() - line.trim_start().len()).min(3));
        let (mark, rest) = line.trim().split_once(' ').unwrap_or_default();
        let number = mark.strip_suffix(['.', ')']).unwrap_or_default();
        kept.push(match mark {
            "-" | "*" | "+" => format!("{indent}- {}", paragraph(rest)),
            _ if number.parse::<u16>().is_ok() => format!("{indent}{mark} {}", paragraph(rest)),
            "#" | "##" | "###" | "####" => format!("**{}**", paragraph(rest)),
            _ => paragraph(line),
        });
    }
    kept.join("\n")
}

/// HTML in which the code spans of `text` are code, and all else is as typed.
pub fn with_code_spans(text: &str) -> std::io::Result<String> {
    let (mut html, mut done) = (Vec::new(), 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if let (Event::Code(code), Some(before)) = (event, text.get(done..range.start)) {
            tera::escape_html(before, &mut html)?;
            html.extend(b"<code>");
            tera::escape_html(&code, &mut html)?;
            html.extend(b"</code>");
            done = range.end;
        }
    }
    tera::escape_html(text.get(done..).unwrap_or_default(), &mut html)?;
    Ok(String::from_utf8_lossy(&html).into())
}

pub fn inline(text: &str) -> String {
    escaped_line(text, LINE)
}

/// Like [`inline`], with more room, since evidence is read to its end.
pub fn paragraph(text: &str) -> String {
    escaped_line(text, 8 * LINE)
}

/// One line in which only simple code spans keep their meaning.
fn escaped_line(text: &str, width: usize) -> String {
    let line = text::one_line(text, width);
    let pieces: Vec<_> = line.split('`').collect();
    // A backtick right after a word could become part of a link, and leave its span open.
    let opens_cleanly = |(index, [before, span]): (usize, &[&str; 2])| {
        let before = before.trim_end_matches('(');
        !span.is_empty() && (before.ends_with(' ') || index == 0 && before.is_empty())
    };
    let (spans, last) = pieces.as_chunks();
    let line = match last {
        [last] if spans.iter().enumerate().all(opens_cleanly) => {
            let spans = spans.iter();
            let spans = spans.map(|[before, span]| format!("{}`{span}`", escape(before)));
            spans.chain([escape(last)]).collect()
        }
        _ => escape(&line),
    };
    // What would start a list, a heading or a rule.
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    match line.split_at(line.len() - after_digits.len()) {
        ("", rest) if rest.starts_with(['#', '-', '+', '=', '>']) => format!("\\{rest}"),
        (digits, rest)
            if !digits.is_empty() && (rest.starts_with(". ") || rest.starts_with(") ")) =>
        {
            format!("{digits}\\{rest}")
        }
        _ => line,
    }
}

pub fn escape(text: &str) -> String {
    let (mut escaped, mut previous) = (String::new(), ' ');
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let next = chars.peek().copied().unwrap_or(' ');
        let in_a_word = previous.is_alphanumeric() && next.is_alphanumeric();
        if "\\`*[]<~&|".contains(c) || c == '_' && !in_a_word {
            escaped.push('\\');
        }
        escaped.push(c);
        // In a pull request these would notify someone, or close an issue. A backslash does not
        // stop that, but an invisible word joiner does.
        if c == '@' && !previous.is_alphanumeric() || c == '#' && next.is_ascii_digit() {
            escaped.push('\u{2060}');
        }
        previous = c;
    }
    escaped
}

/// More backticks than `text` has in a row, and at least `least`.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

pub fn code(text: &str) -> String {
    let text = text::one_line(text, LINE);
    let (ticks, pad) = (ticks(&text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// The end of a command's output.
pub fn fenced(output: &str) -> Option<String> {
    let lines = output.trim_matches('\n').lines();
    let skipped = lines.clone().count().saturating_sub(OUTPUT_LINES);
    let shown: Vec<_> = lines
        .skip(skipped)
        .map(|line| text::head(line, LINE))
        .collect();
    let (fence, cut) = (ticks(output, 3), if skipped > 0 { "…\n" } else { "" });
    (!shown.is_empty()).then(|| format!("{fence}text\n{cut}{}\n{fence}", shown.join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paragraphs_lists_and_code_keep_their_form() {
        let typed = "Do <b>:\n\n* one\n    2) `two`\n## Then\n```sh\nrm *\n```\n- # x";
        let kept = "Do \\<b>:\n\n- one\n   2) `two`\n**Then**\n```text\nrm *\n```\n- \\# x";
        assert_eq!(prose(typed), kept);
        let html = with_code_spans("<i> `a<b` and ` one").unwrap();
        assert_eq!(html, "&lt;i&gt; <code>a&lt;b</code> and ` one");
    }

    #[test]
    fn text_stays_text() {
        for (text, expected) in [
            (
                "`a<b>` and (`c`) in snake_case",
                "`a<b>` and (`c`) in snake_case",
            ),
            ("<img src=x> ![a](b)", r"\<img src=x> !\[a\](b)"),
            ("http://a.b/`<b>`", r"http://a.b/\`\<b>\`"),
            ("odd ` tick _x_", r"odd \` tick \_x\_"),
            ("# title\n\n- item", r"\# title - item"),
            ("1. first", r"1\. first"),
            ("@team fixes #4, a@b", "@\u{2060}team fixes #\u{2060}4, a@b"),
        ] {
            assert_eq!(inline(text), expected);
        }
        assert_eq!(code("a`b"), "`` a`b ``");
        assert_eq!(fenced("```\n<b>").unwrap(), "````text\n```\n<b>\n````");
    }
}
