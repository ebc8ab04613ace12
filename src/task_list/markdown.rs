//! A Markdown checklist.

use super::{Item, TaskList};

/// `None` if the text has no checkbox.
pub fn read(text: &str) -> Option<TaskList> {
    let mut list = TaskList::default();
    let (mut kept, mut heading, mut is_in_code) = (Vec::new(), "", false);
    // The checkboxes that the line is indented under, each with its place if it is open.
    let mut above = Vec::<(usize, Option<usize>)>::new();
    let (mut places, mut with_ids) = (Vec::new(), 0);
    for line in text.lines() {
        let words = line.trim_start();
        let indentation = line.len() - words.len();
        if !words.is_empty() && !is_in_code {
            above.retain(|(depth, _)| *depth < indentation);
        }
        let outer = above.last().map(|(_, item)| *item);
        let is_in_ticked = outer == Some(None);
        let mut owner = outer.flatten();
        if words.starts_with("```") || words.starts_with("~~~") {
            is_in_code = !is_in_code;
        }
        match checkbox(words).filter(|_| !is_in_code) {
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
            None if is_in_ticked => continue,
            None if is_in_code || owner.is_some() => {}
            None => match words.split_once(' ') {
                Some(("#", title)) if list.title.is_none() => {
                    list.title = Some(title.trim().into())
                }
                Some((marks, title)) if marks.bytes().all(|it| it == b'#') => {
                    heading = title.trim()
                }
                _ => {}
            },
        }
        if let Some(item) = owner.and_then(|place| list.open.get_mut(place)) {
            item.details.extend([line, "\n"]);
        }
        kept.push(line);
    }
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

/// Whether the box that `line` opens with is ticked, and the words after it.
fn checkbox(line: &str) -> Option<(bool, &str)> {
    let (bullet, rest) = line.split_once(char::is_whitespace)?;
    let number = bullet.strip_suffix(['.', ')']);
    let is_bullet =
        matches!(bullet, "-" | "*" | "+") || number.is_some_and(|it| it.parse::<u32>().is_ok());
    let (mark, words) = rest.trim_start().strip_prefix('[')?.split_once(']')?;
    // Kiro marks an optional item with a star, and one in progress with a dash.
    let words = words.trim_start_matches("\\*").trim_start_matches("* ");
    let is_ticked = match mark.trim() {
        "x" | "X" | "✓" | "✔" | "✅" => true,
        "" | "-" | "~" | "/" => false,
        _ => return None,
    };
    // `[x](…)` is a link.
    (is_bullet && !words.starts_with('(')).then_some((is_ticked, words.trim()))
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
        ] {
            assert_eq!(open(text), expected, "{text}");
        }
        assert_eq!(read("# A PRD\n\n- [link](url)\n"), None);
    }

    #[test]
    fn an_item_has_what_is_indented_under_it_and_a_ticked_one_leaves_no_trace() {
        let text = "# Shop\n## Cart\n- [x] T1 old\n  gone\n- [ ] T2 new\n  - [ ] step\n  - [x] done\n\n  more\nNotes";
        let list = read(text).unwrap();
        assert_eq!(list.title.unwrap(), "Shop");
        assert_eq!(list.open[0].details, "Under: Cart\n  - [ ] step\n  more\n");
        assert_eq!(
            list.text.unwrap(),
            "# Shop\n## Cart\n- [ ] T2 new\n  - [ ] step\n  more\nNotes"
        );
    }
}
