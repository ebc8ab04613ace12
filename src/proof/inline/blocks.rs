//! Finds tests that are blocks at the left margin: Vitest's in-source tests, Zig's and D's.

use super::{Kind, Outline};

/// `opener` is how the first line of such a block starts.
pub(super) fn outline<'a>(text: &'a str, opener: &str) -> Outline<'a> {
    let mut outline = Outline::new(text, |_, _| String::new());
    let (mut open, mut end) = (None, 0);
    for line in text.split_inclusive('\n') {
        if open.is_none() && line.starts_with(opener) {
            open = Some((line.trim(), end));
        }
        end += line.len();
        let closes =
            line.starts_with('}') || line.starts_with(opener) && line.trim_end().ends_with('}');
        if let Some((name, start)) = open.take_if(|_| closes) {
            let lines = text.get(start..end).unwrap_or_default().lines();
            outline.add(
                Kind::Test,
                "",
                name,
                start..end,
                lines.map(Into::into).collect(),
            );
        }
    }
    outline
}
