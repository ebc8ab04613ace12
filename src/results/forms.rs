//! The lines of the runners that are simple enough to be rows of a table.

use super::Outcome::{Failed, Passed, Skipped};
use super::Runner::{self, *};
use super::table::Kind::{self, End, EndOfParts, LateFailure, Name, Part, Start};

/// The runner, what the line is, a text that it holds, and a regular expression for it. The first
/// row that matches counts. The expression's groups are:
///
/// - `name`, and inside it `key`, for a test;
/// - `list`, for counts with their words, such as `3 examples, 1 failure` or `Failed: 1`;
/// - those whose names start with `passed`, `failed`, `skipped` or `total`, for a count alone;
/// - `ran`, for the passed and the failed together.
pub type Form = (Runner, Kind, &'static str, &'static str);

#[rustfmt::skip]
pub const FORMS: &[Form] = &[
    (Rspec, LateFailure, "rspec ", r"^rspec '?\./\S+ # (?<name>.+)"),
    (Rspec, End, " example", r"^(?<list>\d+ examples?, \d+ failures?(, .*)?)$"),
    (Minitest, Name(Failed), "#test_", r"^(?<name>\S.*?#(?<key>test_.*?))( \[.*\])?:$"),
    (Minitest, End, " skips", r"^(?<list>\d+ (runs|tests), \d+ assertions, .* skips)$"),
    (TestUnit, Name(Failed), ": test", r"^(Failure|Error): (?<name>(?<key>test.*?)\([^ ()]+\))"),
    (TestUnit, End, " omissions, ", r"^(?<list>\d+ tests, \d+ assertions, .* notifications)$"),

    (Php, Name(Failed), "::", r"^\d+\) (?<name>[^ :]+::(?<key>[^ :]+))( with data set .*)?$"),
    (Php, End, "OK (", r"^OK \((?<total>\d+) tests?, \d+ assertions?\)$"),
    (Php, End, "Assertions: ", r"^(?<list>Tests: \d+, Assertions: \d+.*)\.$"),
    (Php, End, "No tests executed!", r"^No tests executed!$"),
    // Pest and `artisan test`. With Laravel's plugin for agents, they print JSON.
    (Php, End, "  Tests:  ", r"^  Tests: +(?<list>\d+ [a-z]+(, \d+ [a-z]+)*)( \(\d+ assertions?\))?$"),
    (Php, End, r#"{"tool":"p"#, r#"^\{"tool":"(pest|phpunit)","result":"[a-z]+",(?<list>("[a-z_]+":\d+,?)+)"#),

    (ExUnit, Name(Failed), ") ", r"^ *\d+\) (doctest|test|property) (?<name>(?<key>.+) \([A-Z][^ ]*\))$"),
    (ExUnit, End, " failure", r"^(?<list>(\d+ (doctests?|features?|property|properties|tests?), )+\d+ failures?(, \d+ [a-z]+)*)( \(\d+ excluded\))?$"),
    // Since Elixir 1.20.
    (ExUnit, End, "Result: ", r"^Result: ((?<passed>\d+)(/(?<ran>\d+))? passed|0 tests)( \(.*\))?(?<list>(, \d+ (invalid|skipped|excluded))*)$"),
    (ExUnit, End, "no tests to run", r"^There are no tests to run$"),

    (Ctest, Name(Passed), " Passed ", r"^ *\d+/\d+ Test +#\d+: (?<name>.+?) \.* +Passed +[0-9.]+ sec$"),
    (Ctest, Name(Skipped), "***", r"^ *\d+/\d+ Test +#\d+: (?<name>.+?) \.*\*\*\*(Skipped|Not Run \(Disabled\))"),
    (Ctest, Name(Failed), " Test ", r"^ *\d+/\d+ Test +#\d+: (?<name>.+?) \.*(\*\*\*|Subprocess|Child)"),
    (Ctest, End, "% tests passed", r"^\d+% tests passed"),
    (Ctest, End, "No tests were found!!!", r"^No tests were found!!!$"),

    // The names of Deno's doctests hold paths and line numbers, so its passes are only counted.
    (Deno, Name(Failed), " ... FAILED", r"^ *(\S+ => )?(?<name>.+) \.\.\. FAILED \(\d"),
    (Deno, End, " passed", r"^(ok|FAILED) \| (?<passed>\d+) passed( \((?<passed_steps>\d+) steps?\))? \| (?<failed>\d+) failed( \((?<failed_steps>\d+) steps?\))?( \| (?<skipped>\d+) ignored( \((?<skipped_steps>\d+) steps?\))?)?"),
    (Deno, End, "No test modules found", r"^error: No test modules found$"),

    (Bun, Start, "bun test v", r"^bun test v\d"),
    (Bun, Name(Passed), "(pass) ", r"^\(pass\) (?<name>(.+ > )?(?<key>.+?))( \[[0-9.]+m?s\])?$"),
    (Bun, Name(Failed), "(fail) ", r"^\(fail\) (?<name>(.+ > )?(?<key>.+?))( \[[0-9.]+m?s\])?$"),
    (Bun, Part, " ", r"^ +(?<list>\d+ (pass|fail|skip|todo|errors?))$"),
    (Bun, EndOfParts, " across ", r"^Ran \d+ tests? across \d+ files?\."),

    // VSTest, and then Microsoft.Testing.Platform.
    (Dotnet, Name(Failed), "  Failed ", r"^  Failed (?<name>([^ (]+\.)?(?<key>[^(]+).*) \[[^\]]+s\]$"),
    (Dotnet, End, " - Failed: ", r"^[A-Za-z]+! +- (?<list>Failed: .*, Total: +\d+)"),
    (Dotnet, End, "No test is available in ", r"^No test is available in "),
    (Dotnet, Start, "Test run summary: ", r"^Test run summary: "),
    (Dotnet, Part, ": ", r"^  (?<list>(total|failed): \d+)$"),
    (Dotnet, EndOfParts, "  skipped: ", r"^  (?<list>skipped: \d+)$"),

    // XCTest sums up each suite and again each suite around it, so its tests are counted by name.
    (Xctest, Name(Passed), "' passed (", r"^Test Case '(?<name>.*[. ](?<key>[^\]]+)\]?)' passed \("),
    (Xctest, Name(Failed), "' failed (", r"^Test Case '(?<name>.*[. ](?<key>[^\]]+)\]?)' failed \("),
    (Xctest, Name(Skipped), "' skipped (", r"^Test Case '(?<name>.+)' skipped \("),
    (Xctest, End, " unexpected) in ", r"^\s+Executed \d+ tests?, with "),
    (SwiftTesting, End, " Test run with ", r"^\S+ +Test run with \d+ tests? (in \d+ suites? )?(passed|failed) after "),
    (SwiftTesting, Name(Passed), " passed after ", r#"^\S+ +Test (?<name>".*"|(?<key>[^ (]+)\(\S*\))( with \d+ test cases?)? passed after "#),
    (SwiftTesting, Name(Failed), " failed after ", r#"^\S+ +Test (?<name>".*"|(?<key>[^ (]+)\(\S*\))( with \d+ test cases?)? failed after "#),
    (SwiftTesting, Name(Skipped), " skipped", r#"^\S+ +Test (?<name>".*?"|[^ (]+\(\S*\)) skipped[.:]"#),

    (Prove, Start, "Test Summary Report", r"^Test Summary Report$"),
    (Prove, Part, " (Wstat: ", r" \(Wstat: .* Tests: \d+ Failed: (?<failed>\d+)\)$"),
    (Prove, End, "Files=", r"^Files=\d+, Tests=(?<total>\d+), "),

    // The line for one class goes on with its time.
    (Maven, End, "Tests run: ", r"^(\[[A-Z]+\] )?(?<list>Tests run: \d+, Failures: \d+, Errors: \d+, Skipped: \d+)(, Flakes: \d+)?$"),
    (Maven, End, "[INFO] ", r"^\[INFO\] (No tests to run|Tests are skipped)\.$"),
];
