use super::lines::{self, Join};
use super::{blocks, sections, settings};

fn merge_with(join: Join, takes_out: bool, [base, first, second]: [&str; 3]) -> Option<String> {
    let sides = [first, second].map(str::as_bytes);
    let merged = lines::merge(base.as_bytes(), sides, join, takes_out).unwrap();
    merged.map(|text| String::from_utf8(text).unwrap())
}

fn merge(base: &str, first: &str, second: &str) -> Option<String> {
    merge_with(blocks::join, false, [base, first, second])
}

/// Adds each of `blocks` between the two parts of `base`, as the queue would, and then again.
#[track_caller]
fn add_all(join: Join, [above, below]: [&str; 2], blocks: &[&str]) -> String {
    let base = [above, below].concat();
    let add = |tip: String, block: &&str| {
        let side = [above, block, below].concat();
        merge_with(join, false, [&base, &tip, &side]).expect(&side)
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
        let all = add_all(blocks::join, base, &blocks.each_ref().map(String::as_str));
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
    let taken_out = merge_with(blocks::join, true, ["1\na\n", "1\na\nb\n", "1\n"]);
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
        blocks::join,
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
    let new = |first, second| merge_with(blocks::join_files, false, ["", first, second]);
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
        add_all(sections::join, ["# Changes\n\n", "## 1.0\n"], &blocks),
        "# Changes\n\n## Unreleased\n\n### Added\n\n- a\n- c\n\n### Fixed\n\n- b\n\n## 1.0\n"
    );
    let blocks = ["\n## A\n### Use\n```\n# x\n```\n", "\n## B\n### Use\nb\n"];
    let all = add_all(sections::join, ["Text\n", ""], &blocks);
    assert_eq!(all, format!("Text\n{}", blocks.concat()));
}

/// A case has the lines above, two added blocks and the lines below, with a `¦` between them.
fn parts(case: &str) -> [&str; 4] {
    Vec::from_iter(case.split('¦')).try_into().unwrap()
}

/// What two blocks at one place come to, in either order of landing.
fn in_both_orders(join: Join, case: &str) -> [Option<String>; 2] {
    let [above, one, other, below] = parts(case);
    let [base, one, other] = ["", one, other].map(|block| [above, block, below].concat());
    [[&one, &other], [&other, &one]]
        .map(|[first, second]| merge_with(join, false, [&base, first, second]))
}

#[track_caller]
fn assert_one_order(join: Join, cases: &[&str]) {
    for case in cases {
        let right = Some(case.replace('¦', ""));
        assert_eq!(in_both_orders(join, case), [right.clone(), right], "{case}");
    }
}

#[track_caller]
fn assert_conflicts(join: Join, cases: &[&str]) {
    for case in cases {
        assert_eq!(in_both_orders(join, case), [None, None], "{case}");
    }
}

#[test]
fn plain_items_and_whole_definitions_are_joined_in_the_order_of_landing() {
    for case in [
        "¦mod N;\n¦¦mod z;\n",
        "import os\n¦import N\n¦¦\n\nx = 1\n",
        "#include <z.h>\n¦#include <N.h>\n¦¦",
        "@import 'z';\n¦@import 'N';\n¦¦",
        "target\n¦.N\n/*.N\n¦¦",
        "import (\n¦\t\"N\"\n¦¦)\n",
        "all = [\n    'z',\n¦    'N',  # Why.\n¦¦]\n",
        "[\n¦  {\n    \"N\": 1\n  },\n¦¦  0\n]\n",
        "RUN add \\\n¦  N \\\n¦¦  z\n",
        "new()\n¦    .route(\n        N,\n    )\n¦¦    .end()\n",
        "steps:\n¦  # Does N.\n  - run: N\n¦¦",
        "<all>\n¦  <one>\n    <id>N</id>\n  </one>\n¦¦</all>\n",
        "x = 1\n¦\n[[bin]]\nname = 'N'\n¦¦",
        "x = 1\n¦\n\n@fixture\ndef N():\n    \"\"\"Does.\"\"\"\n    go()\n¦¦",
        "x\n¦\n/**\n * Does.\n */\nfunction N() {\n  go();\n}\n¦¦",
        "    Z => z(),\n¦    N => {\n        go()\n    }\n¦¦}\n",
        "class Z\n¦  def N\n    go\n  end\n¦¦end\n",
    ] {
        let [above, block, _, below] = parts(case);
        let added = ["a", "b", "c"].map(|name| block.replace('N', name));
        let all = add_all(
            blocks::join,
            [above, below],
            &added.each_ref().map(String::as_str),
        );
        assert_eq!(all, [above, &added.concat(), below].concat());
    }
}

#[test]
fn a_block_stays_next_to_the_line_that_it_belongs_to() {
    assert_one_order(
        blocks::join,
        &[
            "def setup():\n    x()\n¦    init()\n¦\ndef reset():\n    init()\n¦",
            "import x\n\n\n¦def health():\n    go()\n\n\n¦@login\n¦def admin():\n",
            "¦def b(): 1\n¦@route(\n    'x',\n)\n¦def z():\n",
            "¦int b;\n¦/*\n * About z.\n */\n¦int z;\n",
            "¦mod b;\n¦#[cfg(test)]\n¦mod z;\n",
            "¦mod b;\n¦mod a;\n/// About z.\n¦mod z;\n",
            "x\n¦b\n¦A=1 \\\n¦run\n",
            "  go;\n¦case 2:\n  two;\n¦case 1:\n¦case 0:\n",
            "if x:\n    a()\n¦else:\n    b()\n¦c()\n¦",
            "if x:\n    a()\n¦    more()\n¦else:\n    b()\n¦",
            "x = new()\n¦.sorted()\n¦y = other()\n¦",
            "def f():\n    x()\n¦    b()\n¦    a()\ndef g():\n    y()\n¦",
            "all = [\n    'z',\n¦    'a',\n¦    'b'\n¦]\n",
            "Done:\n- old\n¦- b\n¦To do:\n- a\n¦",
        ],
    );
}

#[test]
fn blocks_with_no_safe_order_are_a_conflict() {
    assert_conflicts(
        blocks::join,
        &[
            "x\n¦@cached\n¦@login\n¦def f():\n",
            "x\n¦mod a;\n¦#[cfg(test)]\nmod a;\n¦",
            "if x:\n    a()\n¦else:\n    b()\n¦else:\n    c()\n¦",
            "x\n¦def f():\n    a()\n¦def f():\n    a()\n    b()\n¦",
            "x\n¦def a(): 1\ndef f():\n    a()\n¦def f():\n    b()\n¦",
            "def f():\n    x()\n¦    a()\n¦def g():\n¦    y()\n",
            "all = [\n    'z',\n¦    'a'\n¦    'b'\n¦]\n",
            "x\n¦#ifdef A\na\nb\n#endif\n¦b\n¦",
            "¦## Unreleased\n- a\n\n¦## Unreleased\n- b\n\n¦## 1.0\n",
        ],
    );
}

#[test]
fn text_stays_under_the_heading_or_the_entry_that_it_was_written_for() {
    assert_one_order(
        sections::join,
        &[
            "- old\n¦  - detail\n¦- new\n¦",
            "- old\n¦  goes on.\n¦- new\n¦",
            "## Install\n\ntext\n¦\n### On Windows\n\nb\n¦\n## Export\n\na\n¦",
            "## Unreleased\n¦- b\n¦### Removed\n- x\n- b\n¦\n## 1.0\n",
            "New\n===\n\n¦- b\n\n¦Removed\n-------\n\n- a\n\n¦Old\n===\n",
            "| x |\n¦| b |\n¦\n| Other |\n|---|\n| a |\n¦",
        ],
    );
    assert_conflicts(
        sections::join,
        &[
            "x\n¦\n## O\n\n| F |\n|---|\n| a |\n¦\n## O\n\n| F |\n|---|\n| b |\n¦",
            "¦## Unreleased\n- a\n¦## [Unreleased]\n- b\n¦## 1.0\n",
            "## New\n¦### Added\n- a\n¦### Fixed\n- b\n¦- old\n",
            "```\n¦# Then\na\n¦# Then\nb\n¦```\n",
            "x\n¦\n===\nA\n===\n¦\n===\nB\n===\n¦",
        ],
    );
}

#[test]
fn a_heading_that_both_add_appears_once() {
    let case = "# C\n\n¦## New\n\n### Fixed\n\n- a\n\n¦## New\n\n### Added\n\n- b\n\n### Fixed\n\n- c\n\n¦## 1.0\n";
    let right =
        |fixes| format!("# C\n\n## New\n\n### Added\n\n- b\n\n### Fixed\n\n{fixes}\n## 1.0\n");
    let both = ["- a\n- c\n", "- c\n- a\n"].map(|fixes| Some(right(fixes)));
    assert_eq!(in_both_orders(sections::join, case), both);

    let added = ["New\n---\n\n- a\n\n", "New\n---\n\n- b\n  more\n\n"];
    assert_eq!(
        add_all(sections::join, ["C\n===\n\n", "1.0\n---\n"], &added),
        "C\n===\n\nNew\n---\n\n- a\n- b\n  more\n\n1.0\n---\n"
    );
    let paths = ["CHANGELOG", "a/NEWS.txt", "a.rst", "news.py", "Makefile"];
    assert_eq!(
        paths.map(sections::has_headings),
        [true, true, true, false, false]
    );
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
