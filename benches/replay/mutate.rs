//! Seeds one-line bugs into the files that a commit changes.

use crate::files;
use crate::oracle::{Change, code_lines};
use crate::workshop::Edit;

/// Each of these keeps the types, so that the mutant mostly still compiles.
const SWAPS: [(&str, &str); 19] = [
    (" === ", " !== "),
    (" !== ", " === "),
    (" == ", " != "),
    (" != ", " == "),
    (" < ", " >= "),
    (" > ", " <= "),
    (" <= ", " > "),
    (" >= ", " < "),
    (" && ", " || "),
    (" || ", " && "),
    (" and ", " or "),
    (" is not ", " is "),
    (" is None", " is not None"),
    ("if not ", "if "),
    ("if (!", "if ("),
    (" + 1", " + 2"),
    (" - ", " + "),
    ("return true", "return false"),
    ("return false", "return true"),
];

/// Up to `count` mutants, in an order that depends only on the seed.
pub fn mutants(change: &Change, random: &mut fastrand::Rng, count: usize) -> Vec<Edit> {
    let mut sites = Vec::new();
    for path in change.code_paths() {
        let (_, text) = change.texts(path);
        for (index, line) in code_lines(path, &text) {
            let code = line.split(files::comment_mark(path)).next().unwrap_or(line);
            // A broken loop tends to hang, which costs time and fails no test by name.
            let is_loop = ["while ", "for "].iter().any(|word| code.contains(word));
            let swaps = SWAPS
                .iter()
                .filter(|swap| !is_loop && code.contains(swap.0));
            sites.extend(swaps.map(|(old, new)| (path, index, line.replacen(old, new, 1))));
        }
    }
    random.shuffle(&mut sites);
    let mutant = |(path, index, line): (&str, usize, String)| {
        let mut lines = files::lines(&change.texts(path).1);
        lines[index] = line;
        Edit::Write(path.into(), files::text(&lines))
    };
    sites.into_iter().take(count).map(mutant).collect()
}
