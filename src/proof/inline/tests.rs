use super::Outline;

/// The new code with the old tests, and the old code with the new tests.
fn crossed(path: &str, old: &str, new: &str) -> (String, String) {
    let [old, new] = [old, new].map(|text| Outline::of(path, text).unwrap());
    (new.with_old_tests(&old), old.with_new_tests(&new))
}

fn rust(code: &str, expected: &str) -> String {
    format!(
        "/// Gives one.\n/// ```\n/// assert_eq!(a::one(), {expected});\n/// ```\n\
         pub const fn one() -> u8 {{\n    let _ = (\"}}\", '}}'); // }}\n    {code}\n}}\n\n\
         #[cfg(all(test, unix))]\nmod tests {{\n    #[test]\n    fn é() {{\n        \
         assert_eq!(super::one(), {expected});\n    }}\n}}\n"
    )
}

#[test]
fn rust_tests_and_doctests_change_places() {
    let (old, new) = (rust("1", "1"), rust("2", "2"));
    assert_eq!(
        crossed("a.rs", &old, &new),
        (rust("2", "1"), rust("1", "2"))
    );
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (mixed, _) = crossed("a.rs", &windows(&old), &windows(&new));
    assert_eq!(mixed, windows(&rust("2", "1")));
}

#[test]
fn a_test_module_that_only_one_version_has_comes_and_goes_whole() {
    let bare = "#[cfg(not(test))]\nuse a::{b, c};\nfn f() {}\n";
    let tested = format!("{bare}\n#[cfg(test)]\nmod tests {{\n    use super::*;\n}}\n");
    assert_eq!(
        crossed("a.rs", bare, &tested),
        (bare.into(), tested.clone())
    );
    assert_eq!(crossed("a.rs", &tested, bare), (tested, bare.into()));
}

#[test]
fn a_helper_for_tests_stays_in_its_block() {
    let old = "impl A {\n    fn f() {}\n}\n";
    let new = "impl A {\n    fn g() {}\n\n    #[cfg(test)]\n    fn h() {}\n}\n";
    assert_eq!(
        crossed("a.rs", old, new),
        (
            "impl A {\n    fn g() {}\n}\n".into(),
            new.replace("g()", "f()")
        )
    );
}

#[test]
fn the_tests_of_new_code_are_kept_without_it() {
    let new = "pub mod b;\n/// ```\n/// a::f();\n/// ```\npub fn f() {}\nfn main() { f() }\n\
        #[test]\nfn t() { f() }\n";
    assert_eq!(
        crossed("a.rs", "", new).1,
        "pub mod b;\n\n/// ```\n/// a::f();\n/// ```\npub fn example_1() {}\n\n\
         #[test]\nfn t() { f() }\nfn main() {}\n"
    );
}

#[test]
fn python_doctests_change_places() {
    let python = |code: &str, expected: &str| {
        format!(
            "TEXT = '''\n>>> {code}\n'''\nclass A:\n    def one(\n        self,\n    ):\n        \
             \"\"\"One.\n\n        >>> A().one()\n        {expected}\n        \"\"\"\n        return {code}\n"
        )
    };
    let crossed = crossed("a.py", &python("1", "1"), &python("2", "2"));
    assert_eq!(crossed, (python("2", "1"), python("1", "2")));
}

#[test]
fn text_that_is_no_rust_has_no_outline() {
    assert!(Outline::of("a.rs", "fn f() { \"").is_none());
    let deep = "mod a {".repeat(50_000) + &"}".repeat(50_000);
    assert_eq!(Outline::of("a.rs", &deep).unwrap().test_lines().count(), 0);
    for odd in ["#", "#[a]", "#!", ";", "fn", "const", "{}", "a!{}"] {
        assert_eq!(crossed("a.rs", odd, odd), (odd.into(), odd.into()));
    }
}
