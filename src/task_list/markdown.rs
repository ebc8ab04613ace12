//! A Markdown checklist.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::{Item, TaskList, means_closed};

/// `None` if the text has no checkbox.
pub fn read(text: &str) -> Option<TaskList> {
    let mut list = TaskList::default();
    let (code, comments) = code_and_comments(text);
    let (mut kept, mut heading, mut end) = (Vec::new(), "", 0);
    // The checkboxes that the line is indented under, each with its place if it is open.
    let mut above = Vec::<(usize, Option<usize>)>::new();
    // The open item that gets the text which follows it without indentation.
    let mut last = None;
    let (mut places, mut with_ids) = (Vec::new(), 0);
    let (mut item_bytes, mut prose_bytes) = (0, 0);
    for whole in text.split_inclusive('\n') {
        let (start, line) = (end, whole.trim_end_matches(['\r', '\n']));
        end += whole.len();
        let words = line.trim_start();
        let indentation = line.len() - words.len();
        if is_in(&comments, start + indentation) {
            continue;
        }
        // The line that opens a block is not yet in it, so its indentation decides whose it is.
        let is_in_code = is_in(&code, start) && start > 0 && is_in(&code, start - 1);
        if !words.is_empty() && !is_in_code {
            above.retain(|(depth, _)| *depth < indentation);
        }
        let outer = above.last().map(|(_, item)| *item);
        let mut owner = outer.flatten();
        let checkbox = checkbox(words).filter(|_| !is_in_code);
        if checkbox.is_some() || outer.is_some() {
            item_bytes += words.len();
        }
        if checkbox.is_some() && outer.is_none() {
            last = None;
        }
        match checkbox {
            Some((true, _)) => {
                list.closed += 1;
                above.push((indentation, None));
                continue;
            }
            // Without an id, it is a step or a criterion of the item above.
            Some((false, rest)) if owner.is_some() && split_id(rest).is_none() => {}
            Some((false, rest)) => {
                let (id, title) = split_id(rest).unwrap_or(("", rest));
                with_ids += usize::from(!id.is_empty());
                places.push((list.closed + list.open.len() + 1, rest));
                above.push((indentation, Some(list.open.len())));
                last.get_or_insert(list.open.len());
                list.open.push(Item {
                    id: id.into(),
                    title: title.trim().into(),
                    details: match heading {
                        "" => String::new(),
                        heading => format!("Under: {heading}\n"),
                    },
                });
                owner = None;
            }
            None if outer == Some(None) => continue,
            None if owner.is_some() => {}
            None => match words.split_once(' ').filter(|_| !is_in_code) {
                Some(("#", title)) if list.title.is_none() => {
                    (list.title, last) = (Some(title.trim().into()), None);
                }
                Some((marks, title)) if marks.bytes().all(|it| it == b'#') => {
                    (heading, last) = (title.trim(), None);
                }
                _ if words == "---" && !is_in_code => last = None,
                _ => {
                    prose_bytes += words.len();
                    owner = last;
                }
            },
        }
        if let Some(item) = owner.and_then(|place| list.open.get_mut(place)) {
            item.details.extend([line, "\n"]);
        }
        kept.push(line);
    }
    list.percent_prose = 100 * prose_bytes / (prose_bytes + item_bytes).max(1);
    // A title such as "S3 uploads" looks like an id too, so most items must have one.
    list.has_ids = with_ids * 2 > list.open.len();
    for (item, (place, whole)) in list.open.iter_mut().zip(places) {
        if !list.has_ids || item.id.is_empty() {
            (item.id, item.title) = (format!("#{place}"), whole.trim().into());
        }
    }
    list.text = Some(kept.join("\n"));
    (list.closed + list.open.len() > 0).then(|| list.with_distinct_ids())
}

/// Where the fenced blocks are, and where the comments, each in order.
fn code_and_comments(text: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut code, mut comments) = (Vec::new(), Vec::new());
    for (event, range) in Parser::new(text).into_offset_iter() {
        let source = text.get(range.clone()).unwrap_or_default().trim_start();
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => code.push(range),
            Event::Start(Tag::HtmlBlock) if source.starts_with("<!--") => comments.push(range),
            _ => {}
        }
    }
    (code, comments)
}

fn is_in(ranges: &[Range<usize>], place: usize) -> bool {
    let next = ranges.partition_point(|range| range.end <= place);
    ranges.get(next).is_some_and(|range| range.contains(&place))
}

/// Whether the item that `line` opens is ticked or struck out, and the words after it.
fn checkbox(line: &str) -> Option<(bool, &str)> {
    let (bullet, rest) = line.split_once(char::is_whitespace)?;
    let number = bullet.strip_suffix(['.', ')']);
    let is_bullet =
        matches!(bullet, "-" | "*" | "+") || number.is_some_and(|it| it.parse::<u32>().is_ok());
    let (mark, words) = rest.trim_start().strip_prefix('[')?.split_once(']')?;
    // Kiro marks an optional item with a star.
    let words = words.trim_start_matches("\\*").trim_start_matches("* ");
    let is_ticked = match mark.trim() {
        "x" | "X" | "✓" | "✔" | "✅" => true,
        // Each tool has its own signs for what is begun, urgent or in doubt.
        sign if sign.chars().count() <= 2 && !sign.contains(char::is_alphanumeric) => false,
        _ => return None,
    };
    // `[x](…)` is a link.
    let (is_link, words) = (words.starts_with('('), words.trim());
    (is_bullet && !is_link).then(|| (is_ticked || is_struck_out(words), words))
}

/// Words that follow the struck ones replace them, unless they are a remark such as "cancelled".
fn is_struck_out(words: &str) -> bool {
    let title = split_id(words).filter(|_| !words.starts_with("~~"));
    let title = title.map_or(words, |(_, title)| title.trim_start());
    let Some((struck, rest)) = title.strip_prefix("~~").and_then(|it| it.split_once("~~")) else {
        return false;
    };
    let mut rest_words = rest.split(|c: char| !c.is_alphanumeric());
    split_id(struck).is_some()
        || rest.trim_start().starts_with('(')
        || (rest_words.find(|it| !it.is_empty())).is_none_or(means_closed)
}

/// Splits off an id such as `T001`, `US-3` or `2.1`.
fn split_id(words: &str) -> Option<(&str, &str)> {
    let (first, rest) = words.split_once(char::is_whitespace)?;
    let id = first.trim_matches(|c: char| !c.is_alphanumeric());
    let number = id.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == '-');
    let is_numbered = number.starts_with(|c: char| c.is_ascii_digit())
        && (number
            .trim_end_matches(|c: char| c.is_ascii_lowercase())
            .chars())
        .all(|c| c.is_ascii_digit() || c == '.');
    // A bare number is more likely the start of a sentence.
    (is_numbered && first.parse::<u64>().is_err()).then_some((id, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(text: &str) -> Vec<String> {
        let items = read(text).unwrap().open;
        Vec::from_iter(items.iter().map(|it| format!("{} {}", it.id, it.title)))
    }

    #[test]
    fn ids_are_the_lists_own_or_else_places() {
        for (text, expected) in [
            ("- [X] T001 a\r\n- [ ] T002 [P] b\r\n", &["T002 [P] b"][..]),
            ("* [ ] **US-1:** a\n1. [-] 2.1 b", &["US-1 a", "2.1 b"]),
            (
                "- [x] 1. a\n  - [ ]* 1.1 b\n- [ ] 1.1 c",
                &["1.1 b", "1.1-2 c"],
            ),
            ("- [x] a\n- [ ] S3 b\n- [] 3 c", &["#2 S3 b", "#3 3 c"]),
            ("```\n- [ ] T1 a\n```\n- [x](url)\n- [ ] T2 b", &["T2 b"]),
            (
                "- [>] T1 a\n- [!] T2 b\n- [?] T3 c\n- [1] d",
                &["T1 a", "T2 b", "T3 c"],
            ),
            ("- [ ] T1 a\n  ```b``` c\n- [ ] T2 d", &["T1 a", "T2 d"]),
            ("````md\n```\n- [ ] T1 a\n````\n- [ ] T2 b", &["T2 b"]),
            (
                "- [ ] T1 a\n<!--\n- [ ] T2 b\n-->\n- [ ] T3 c",
                &["T1 a", "T3 c"],
            ),
            (
                "- [ ] ~~T1 a~~ no need\n- [-] T2 ~~b~~ cancelled\n- [ ] T3 ~~c~~ d",
                &["T3 ~~c~~ d"],
            ),
        ] {
            assert_eq!(open(text), expected, "{text}");
        }
        assert_eq!(read("# A PRD\n\n- [link](url)\n"), None);
    }

    #[test]
    fn an_item_has_the_text_under_it_and_a_ticked_one_leaves_no_trace() {
        let text = "# Shop\n## Cart\n- [x] T1 old\n  gone\n- [ ] T2 new\n  - [ ] step\n  - [x] done\n\n  more\nNotes\n```\n# x\n```\n## End\nBye";
        let list = read(text).unwrap();
        assert_eq!(list.title.unwrap(), "Shop");
        assert_eq!(
            list.open[0].details,
            "Under: Cart\n  - [ ] step\n  more\nNotes\n```\n# x\n```\n"
        );
        assert_eq!(
            list.text.unwrap(),
            "# Shop\n## Cart\n- [ ] T2 new\n  - [ ] step\n  more\nNotes\n```\n# x\n```\n## End\nBye"
        );
    }
}
