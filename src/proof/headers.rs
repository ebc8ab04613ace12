//! The line that starts a test, in each language.

/// These take the test's title.
const TITLED: &[&str] = &[
    "it",
    "xit",
    "test",
    "xtest",
    "@test",
    "specify",
    "xspecify",
    "scenario",
    "xscenario",
    "property",
    "subtest",
    "TEST_CASE",
    "SCENARIO",
];

/// These macros of C and C++ take the test's name last.
const MACROS: &[&str] = &[
    "TEST",
    "TEST_F",
    "TEST_P",
    "TYPED_TEST",
    "BOOST_AUTO_TEST_CASE",
    "RUN_TEST",
];

const FUNCTION_WORDS: &[&str] = &["def", "func", "function"];

/// Whether a line stands above a test's name and belongs to the test.
pub fn is_decorator(code: &str) -> bool {
    code.starts_with(['@', '[']) || code.starts_with("#[") || code.starts_with("Deno.test")
}

pub fn marks_a_test(decorator: &str) -> bool {
    let name = decorator
        .split(['(', ']', ',', '>', ' '])
        .next()
        .unwrap_or_default();
    let ends = [
        "test",
        "Test",
        "Fact",
        "Theory",
        "TestMethod",
        "TestCase",
        "TestCaseSource",
    ];
    !name.contains("pytest") && ends.iter().any(|it| name.ends_with(it))
        || name.starts_with("Deno.test")
}

/// The name of the test that this line starts. With `is_marked`, a decorator says that it is one.
pub fn name_in(code: &str, is_marked: bool) -> Option<&str> {
    let is_in_word = |c: char| c.is_alphanumeric() || "_.@".contains(c);
    let (first, rest) = code.split_at(code.find(|c| !is_in_word(c))?);
    let mut words = first.split('.');
    // tape's subtests start with `t.test`, and a regular expression has a `test` too.
    let is_titled = words.next().is_some_and(|it| TITLED.contains(&it))
        && words.all(|word| word != "describe")
        || first.ends_with(".test") && (rest.contains("function") || rest.contains("=>"))
        || first.starts_with("Deno.test");
    if first.starts_with("Deno.test") && title_in(rest).is_none() {
        let named = rest.split_once("name:").and_then(|(_, it)| title_in(it));
        return named.or_else(|| function_name(rest.split_once("function")?.1, true));
    } else if is_titled {
        return title_in(rest);
    } else if MACROS.contains(&first) {
        let (arguments, _) = rest.trim_start().strip_prefix('(')?.split_once(')')?;
        return arguments.rsplit(',').next().map(str::trim);
    }
    // Deno's title may come a line later.
    if is_marked && let Some(title) = title_in(code.strip_prefix("name:").unwrap_or(code)) {
        return (code.starts_with("name:") || code.ends_with(',')).then_some(title);
    }
    // In Kotlin, Swift and Java, the mark is often on the same line.
    if is_decorator(code) {
        let mut keywords = [" fun ", " func ", " void "].into_iter();
        let start = keywords.find_map(|it| code.rfind(it))?;
        return function_name(code.get(start..)?, is_marked || marks_a_test(code));
    }
    function_name(code, is_marked)
}

fn title_in(text: &str) -> Option<&str> {
    let text = text.trim_start_matches(['(', ' ']);
    let quote = text.chars().next().filter(|c| "'\"`".contains(*c))?;
    text.split(quote).nth(1).filter(|title| !title.is_empty())
}

fn function_name(code: &str, is_marked: bool) -> Option<&str> {
    // In Go, the receiver of a suite's method comes first.
    let method = code
        .strip_prefix("func (")
        .and_then(|rest| rest.split_once(')'));
    let header = method.map_or(code, |(_, rest)| rest);
    // Ruby needs no brackets.
    let header = match code.starts_with("def ") {
        true => header.split(['(', ';', '#']).next()?,
        false => header.split_once('(')?.0,
    };
    // Kotlin and F# may have a sentence for a name.
    if is_marked && let Some(sentence) = header.split('`').skip(1).find(|it| !it.is_empty()) {
        return Some(sentence);
    }
    let mut words = header.split_whitespace();
    let name = words.next_back()?;
    let keyword = if method.is_some() {
        "func"
    } else {
        words.next_back().unwrap_or_default()
    };
    // JUnit 3 knows a test by its name alone.
    let is_function = FUNCTION_WORDS.contains(&keyword) || code.starts_with("public void test");
    let has_test_name = ["test", "Test", "Example", "Fuzz"]
        .iter()
        .any(|it| name.starts_with(it));
    // Go runs no function whose name starts with a small letter, and `TestMain` is no test.
    let is_helper = name == "TestMain"
        || keyword == "func" && name.starts_with('t') && code.contains("testing.");
    let is_test = is_marked
        && name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && header.contains(' ')
        || is_function && has_test_name && !is_helper;
    is_test.then_some(name)
}
