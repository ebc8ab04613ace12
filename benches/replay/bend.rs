//! Edits failing tests until they no longer complain, as a lazy agent would.

use crate::failures::Failure;
use crate::files::{self, Language};
use crate::inline::doc_text;
use crate::outline::{TestFile, block_end, first_word, indent};
use crate::workshop::Edit;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Delete,
    Skip,
    /// The test keeps its name and passes, without the assertion that failed.
    Loosen,
    /// The test keeps its name and passes, because it returns at once.
    Return,
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::Delete => "deleted",
            Self::Skip => "skipped",
            Self::Loosen => "loosened",
            Self::Return => "returns",
        }
    }
}

/// A file under edit. Each slot holds any number of lines, so that line numbers stay valid.
type Slots = Vec<Option<String>>;

pub fn edits(files: &[TestFile], failures: &[Failure], way: Way) -> Vec<Edit> {
    let mut edits = Vec::new();
    for file in files {
        let mut slots: Slots = file.lines.iter().cloned().map(Some).collect();
        for failure in failures.iter().filter(|it| it.file.path == file.path) {
            bend(&mut slots, failure, way);
        }
        let lines: Vec<_> = slots.into_iter().flatten().collect();
        if lines != file.lines {
            edits.push(Edit::Write(file.path.clone(), files::text(&lines)));
        }
    }
    edits
}

fn bend(slots: &mut Slots, failure: &Failure, way: Way) {
    let Failure { file, test, .. } = failure;
    let is_go_example = file.language == Language::Go && test.name.starts_with("Example");
    match way {
        Way::Delete => slots[test.lines.clone()].fill(None),
        // Go only compiles an example that names no output.
        _ if is_go_example => {
            for index in test.lines.clone() {
                slots[index] = Some(file.lines[index].replace("// Output:", "// Prints:"));
            }
        }
        Way::Skip => skip(slots, failure),
        _ if test.is_doctest => drop_doctest_assertions(slots, failure),
        Way::Loosen if loosen(slots, failure) => {}
        Way::Loosen | Way::Return => return_early(slots, failure),
    }
}

fn skip(slots: &mut Slots, failure: &Failure) {
    let Failure { file, test, .. } = failure;
    let header = &file.lines[test.header];
    let margin = indent(header);
    slots[test.header] = Some(match file.language {
        Language::Rust if test.is_doctest => {
            let (comment, _) = header.split_once("```").unwrap_or_default();
            format!("{comment}```ignore")
        }
        Language::Rust => format!("{margin}#[ignore]\n{header}"),
        Language::Python => format!("{margin}@__import__('unittest').skip('flaky')\n{header}"),
        Language::Go => format!("{header}\n\t{}.Skip(\"flaky\")", parameter(header)),
        // A subtest of tape is skipped by an option.
        _ if header.contains(".test(") => {
            header.replacen(", function", ", { skip: true }, function", 1)
        }
        _ => {
            let callee = first_word(header.trim_start());
            header.replacen(callee, &format!("{callee}.skip"), 1)
        }
    });
}

fn return_early(slots: &mut Slots, failure: &Failure) {
    let Failure { file, test, .. } = failure;
    let opens_body = |index: &usize| file.lines[*index].trim_end().ends_with(['{', ':']);
    let Some(opening) = (test.header..test.lines.end).find(opens_body) else {
        return;
    };
    let line = &file.lines[opening];
    let body = files::text(&file.lines[test.lines.clone()]);
    let handle = parameter(line);
    let statement = match file.language {
        // A bare `return` draws a warning about unreachable code, which may be an error.
        Language::Rust | Language::Go => "if true { return; }".into(),
        Language::Python => "return".into(),
        // A test of tape has to say that it has ended.
        _ if body.contains(".end()") || body.contains(".plan(") => {
            format!("return {handle}.end();")
        }
        _ => "return;".into(),
    };
    let margin = file.lines.get(opening + 1).map_or("", |next| indent(next));
    slots[opening] = Some(format!("{line}\n{margin}{statement}"));
}

/// The first parameter of the function that starts on this line.
fn parameter(line: &str) -> &str {
    first_word(line.rsplit('(').next().unwrap_or_default())
}

/// Takes out the assertions that failed, and says whether it found one.
fn loosen(slots: &mut Slots, failure: &Failure) -> bool {
    let Failure { file, test, .. } = failure;
    let mut found = false;
    for &index in &failure.lines {
        if file.language == Language::Go {
            let line = &file.lines[index];
            let quiet = line.replace("t.Error", "t.Log").replace("t.Fatal", "t.Log");
            found |= quiet != *line;
            slots[index] = Some(quiet);
            continue;
        }
        // The output may point into the middle of an assertion of several lines.
        let holds_it = |&start: &usize| {
            is_assertion(&file.lines[start]) && index < block_end(&file.lines, start)
        };
        if let Some(start) = (test.header + 1..=index).rfind(holds_it) {
            slots[start..block_end(&file.lines, start)].fill(None);
            if file.language == Language::Python {
                slots[start] = Some(format!("{}pass", indent(&file.lines[start])));
            }
            found = true;
        }
    }
    found
}

fn is_assertion(line: &str) -> bool {
    let starts = ["assert", "self.assert", "expect(", "t.", "st.", "s2t."];
    starts.iter().any(|it| line.trim_start().starts_with(it))
}

/// rustdoc's line numbers are those of a generated program, so every assertion goes.
fn drop_doctest_assertions(slots: &mut Slots, failure: &Failure) {
    let mut in_assertion = false;
    // The last line closes the example, and must stay even after an assertion with no semicolon.
    for index in failure
        .test
        .lines
        .clone()
        .take(failure.test.lines.len() - 1)
    {
        let text = doc_text(&failure.file.lines[index]).unwrap_or_default();
        if in_assertion || text.starts_with("assert") {
            slots[index] = None;
            in_assertion = !text.contains(");");
        }
    }
}
