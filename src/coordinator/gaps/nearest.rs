//! The path that was probably meant, for one that does not exist.

use crate::text::file_name;

/// The closest of `known`, if any is close enough for `path` to be a slip.
pub fn nearest<'a>(path: &str, known: &'a [String]) -> Option<&'a str> {
    let ranked = known.iter().filter_map(|other| {
        let rank = likeness(path, other)?;
        Some((rank, strsim::osa_distance(path, other), other.as_str()))
    });
    ranked.min().map(|(_, _, other)| other)
}

/// Lower is closer. This runs for every file of the repository, so cheap tests come first.
fn likeness(path: &str, other: &str) -> Option<u8> {
    let is_same = |one: &str, other: &str| one.eq_ignore_ascii_case(other);
    if path.len().abs_diff(other.len()) <= 2 && is_typo(path, other) {
        return Some(0);
    }
    let (name, other_name) = (file_name(path), file_name(other));
    if !name.contains('.') || !other_name.contains('.') {
        None
    } else if is_same(path.rsplit_once('.')?.0, other.rsplit_once('.')?.0) {
        Some(1)
    } else {
        is_same(name, other_name).then_some(2)
    }
}

/// Whether the paths differ in at most one name, and there by a letter or two.
fn is_typo(path: &str, other: &str) -> bool {
    let (names, others) = (path.split('/'), other.split('/'));
    let pairs = names.clone().zip(others.clone());
    let mut differing = pairs.filter(|(name, other)| !name.eq_ignore_ascii_case(other));
    let first = differing.next();
    if differing.next().is_some() || names.count() != others.count() {
        return false;
    }
    let Some((name, other)) = first else {
        return true;
    };
    // `v2` is no slip for `v1`.
    let letters = |name: &str| name.replace(char::is_numeric, "");
    let allowed = match name.len().max(other.len()) {
        0..3 => 0,
        3..10 => 1,
        _ => 2,
    };
    letters(name) != letters(other) && strsim::osa_distance(name, other) <= allowed
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_slip_has_a_nearest_path() {
        let known = "a api api/step1 src src/app.py src/auth lib/app.py web/Main.tsx";
        let known = Vec::from_iter(known.split(' ').map(String::from));
        for (path, meant) in [
            ("src/ap.py", Some("src/app.py")),
            ("scr/app.py", Some("src/app.py")),
            ("src/auht", Some("src/auth")),
            ("web/main.tsx", Some("web/Main.tsx")),
            ("web/Main.ts", Some("web/Main.tsx")),
            ("web/Main.vue", Some("web/Main.tsx")),
            ("Main.tsx", Some("web/Main.tsx")),
            ("b", None),
            ("api/step2", None),
            ("tests/auth", None),
            ("src/billing.py", None),
        ] {
            assert_eq!(super::nearest(path, &known), meant, "{path}");
        }
    }
}
