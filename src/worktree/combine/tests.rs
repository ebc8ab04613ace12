use super::lines::{self, Join};
use super::{markdown, settings};

fn merge_with(join: Join, takes_out: bool, [base, first, second]: [&str; 3]) -> Option<String> {
    let sides = [first, second].map(str::as_bytes);
    let merged = lines::merge(base.as_bytes(), sides, join, takes_out).unwrap();
    merged.map(|text| String::from_utf8(text).unwrap())
}

fn merge(base: &str, first: &str, second: &str) -> Option<String> {
    merge_with(lines::join, false, [base, first, second])
}

/// Adds each of `blocks` between the two parts of `base`, as the queue would, and then again.
#[track_caller]
fn add_all(join: Join, [above, below]: [&str; 2], blocks: &[&str]) -> String {
    let base = [above, below].concat();
    let add = |tip: String, block: &&str| {
        let side = [above, block, below].concat();
        merge_with(join, false, [&base, &tip, &side]).unwrap()
    };
    let all = blocks.iter().fold(base.clone(), add);
    assert_eq!(blocks.iter().fold(all.clone(), add), all, "added twice");
    all
}

#[test]
fn blocks_that_share_lines_stay_whole_and_in_order() {
    let test = |name| format!("#[test]\nfn {name}() {{\n    if x {{\n        go();\n    }}\n}}\n");
    let after = ["a", "b", "c"].map(|name| format!("\n{}", test(name)));
    let before = ["a", "b", "c"].map(|name| format!("{}\n", test(name)));
    let (old, other) = (test("old"), format!("\n{}", test("other")));
    for (base, blocks) in [
        ([&*old, ""], &after),
        ([&old, &other], &after),
        (["", &old], &before),
    ] {
        let all = add_all(lines::join, base, &blocks.each_ref().map(String::as_str));
        assert_eq!(all, [base[0], &blocks.concat(), base[1]].concat());
    }
}

#[test]
fn the_same_block_is_kept_once_beside_other_changes() {
    let merged = merge("1\n2\n3\n4\n", "x\n1\n2\n3\n4\na\n", "x\n1\ntwo\n3\n4\nb\n");
    assert_eq!(merged.unwrap(), "x\n1\ntwo\n3\n4\na\nb\n");
}

#[test]
fn a_line_that_is_changed_or_removed_there_is_a_conflict() {
    for other in ["1\ntwo\n", "1\n", "1\ntwo\nb\n", ""] {
        assert_eq!(merge("1\n2\n", "1\n2\na\n", other), None);
        assert_eq!(merge("1\n2\n", other, "1\n2\na\n"), None);
    }
    let taken_out = merge_with(lines::join, true, ["1\na\n", "1\na\nb\n", "1\n"]);
    assert_eq!(taken_out.unwrap(), "1\nb\n");
}

#[test]
fn line_endings_are_kept() {
    assert_eq!(merge("1", "1\na", "1\nb").unwrap(), "1\na\nb");
    assert_eq!(merge("1", "1\na", "1\nb\n").unwrap(), "1\na\nb\n");
    assert_eq!(merge("1", "1\r\na", "1\r\nb").unwrap(), "1\r\na\r\nb");
    assert_eq!(merge("1", "1a", "1\nb"), None);
}

#[test]
fn a_block_stays_with_what_it_continues() {
    let class = "class A:\n    x = 1\n";
    let all = add_all(
        lines::join,
        [class, ""],
        &["def f(): pass\n", "    y = 2\n"],
    );
    assert_eq!(all, format!("{class}    y = 2\ndef f(): pass\n"));
    let merged = merge(
        "x {\n 1\n}\n",
        "x {\n 1\n}\n\ny {\n 2\n}\n",
        "x {\n 1\n 3\n}\n",
    );
    assert_eq!(merged.unwrap(), "x {\n 1\n 3\n}\n\ny {\n 2\n}\n");
}

#[test]
fn two_new_files_are_joined_unless_each_is_a_whole() {
    let new = |first, second| merge_with(lines::join_files, false, ["", first, second]);
    assert_eq!(new("mod a;\n", "mod b;\n").unwrap(), "mod a;\nmod b;\n");
    assert_eq!(new("package x\na\n", "package x\nb\n"), None);
    assert_eq!(new("#!/bin/sh\na\n", "#!/bin/bash\nb\n"), None);
}

#[test]
fn entries_of_a_changelog_stay_under_their_headings() {
    let entries = [("Added", "a"), ("Fixed", "b"), ("Added", "c")];
    let blocks = entries.map(|(kind, it)| format!("## Unreleased\n\n### {kind}\n\n- {it}\n\n"));
    let blocks = blocks.each_ref().map(String::as_str);
    assert_eq!(
        add_all(markdown::join, ["# Changes\n\n", "## 1.0\n"], &blocks),
        "# Changes\n\n## Unreleased\n\n### Added\n\n- a\n- c\n\n### Fixed\n\n- b\n\n## 1.0\n"
    );
    let blocks = ["\n## A\n### Use\n```\n# x\n```\n", "\n## B\n### Use\nb\n"];
    let all = add_all(markdown::join, ["Text\n", ""], &blocks);
    assert_eq!(all, format!("Text\n{}", blocks.concat()));
}

#[test]
fn settings_that_would_be_lost_moved_or_unreadable_are_a_conflict() {
    let json = ["{\n", "\"z\": 0\n}\n"];
    let toml = ["[a]\nz = 0\n", ""];
    for (path, [above, below], [first, second], is_right) in [
        ("p.json", json, ["\"a\": 1,\n", "\"b\": 1,\n"], true),
        ("p.json", json, ["\"a\": 1,\n", "\"a\": 2,\n"], false),
        ("p.json", json, ["\"a\": 1,\n", "\"a\":1,\n"], false),
        ("p.json", ["[\n", "]\n"], ["1\n", "2\n"], false),
        ("p.toml", toml, ["x = 1\n", "[b]\nx = 1\n"], true),
        ("p.toml", toml, ["[b]\nx = 1\n", "y = 1\n"], false),
        ("p.toml", toml, ["x = 1\n", "x = 2\n"], false),
        ("p.yml", ["a:\n", ""], ["- 1\n", "- 2\n"], true),
        ("p.yml", ["a: 0\n", ""], ["b: 1\n", "b: 2\n"], false),
        ("requirements.txt", ["", ""], ["a==1\n", "b==1\n"], true),
        ("requirements.txt", ["", ""], ["a==1\n", "A>=2\n"], false),
        (".env.example", ["A=\n", ""], ["B=1\n", "B=2\n"], false),
        ("setup.cfg", toml, ["[b]\nx = 1\n", "y = 1\n"], false),
    ] {
        let both = [first, second].concat();
        let [base, first, second, merged] =
            ["", first, second, &both].map(|block| [above, block, below].concat().into_bytes());
        let are_kept = settings::are_kept(path, &base, [&first, &second], &merged);
        assert_eq!(are_kept, is_right, "{path}: {both}");
    }
}
