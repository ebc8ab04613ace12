//! A worktree that is copied from a seed is exactly what git's own checkout gives.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use support::*;

const TRICKY_FILES: &str = r#"
for n in $(seq 150); do mkdir -p "many/$((n % 7))"; echo "$n" >"many/$((n % 7))/$n.txt"; done
printf '#!/bin/sh\n' >tool; chmod +x tool
ln -s many/1 link-to-folder; ln -s nowhere dangling
: >empty; printf '\0\1\2\r\n' >binary; echo x >'odd "name" é $x;'
printf 'a\nb\n' | tee dos.bat many/1/nested.cfg >plain.c
echo '$Id$' >stamped.h
printf '*.bat eol=crlf\n*.h ident\n*.big filter=lfs -text\n' >.gitattributes
echo '*.cfg eol=crlf' >many/1/.gitattributes
git lfs install --local >/dev/null; echo 'large content' >model.big
git add -A
git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),vendor/module"
git commit -qm Files; mkdir -p vendor/module
"#;

/// Each path's mode, and its bytes or where it links to.
fn contents(top: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(top).min_depth(1).into_iter();
    let entries =
        entries.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".swarm");
    let describe = |entry: walkdir::DirEntry| {
        let about = entry.path().symlink_metadata().unwrap();
        assert!(
            about.is_dir() || about.nlink() == 1,
            "{} is a hard link",
            entry.path().display()
        );
        let bytes = match std::fs::read_link(entry.path()) {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => std::fs::read(entry.path()).unwrap_or_default(),
        };
        (
            entry.path().strip_prefix(top).unwrap().into(),
            (about.mode(), bytes),
        )
    };
    entries.map(Result::unwrap).map(describe).collect()
}

/// Returns whether a seed was used.
fn matches_gits_checkout(sb: &Sandbox, prepare: &str) -> bool {
    sb.sh(TRICKY_FILES);
    sb.sh(prepare);
    let slugs = ["one", "two", "three"];
    slugs
        .iter()
        .for_each(|slug| sb.agent(slug, &["hold agent"]));
    sb.config("");
    sb.plan(slugs.map(task));
    sb.launch();
    // What a checkout gives may depend on the name of its folder.
    sb.git(&["worktree", "add", "-q", "--detach", "../by-git/two"]);
    let (ours, gits) = (sb.worktree("two"), sb.at("../by-git/two"));
    assert_eq!(contents(&ours.dir), contents(&gits.dir));
    assert_eq!(
        ours.git(&["ls-files", "--stage", "-t"]),
        gits.git(&["ls-files", "--stage", "-t"])
    );
    assert_eq!(ours.git(&["write-tree"]), sb.rev("main^{tree}"));
    assert_eq!(ours.git(&["status", "--porcelain"]), "");

    // At once and with the same size, which is the hardest edit for git to see.
    ours.write("many/1/1.txt", "2\n");
    assert_eq!(ours.git(&["status", "--porcelain"]), " M many/1/1.txt");
    assert_eq!(sb.worktree("one").read("many/1/1.txt").trim(), "1");
    ours.git(&["commit", "-qam", "Edit"]);

    let seed = sb.state_dir().join("seed");
    let was_seeded = seed.exists();
    sb.swarm(&["stop"]).ok();
    assert!(!seed.exists());
    was_seeded
}

#[test]
fn modes_links_attributes_and_lfs_come_out_the_same() {
    let sb = Sandbox::new();
    assert!(matches_gits_checkout(&sb, ""));
    assert_eq!(sb.worktree("one").read("model.big"), "large content\n");
    assert_eq!(sb.worktree("one").read("dos.bat"), "a\r\nb\r\n");
}

#[test]
fn so_they_do_with_settings_that_shape_a_checkout_or_an_index() {
    for settings in [
        "git config core.autocrlf true",
        "git config core.symlinks false",
        "git config core.splitIndex true",
        "git config feature.manyFiles true",
        "echo '*.c eol=crlf' >.git/info/attributes",
    ] {
        assert!(
            matches_gits_checkout(&Sandbox::new(), settings),
            "{settings}"
        );
    }
}

#[test]
fn so_they_do_with_sha256_and_with_the_systems_git() {
    assert!(matches_gits_checkout(
        &Sandbox::empty().new_repo_with("repo", &["--object-format=sha256"]),
        ""
    ));
    let sb = Sandbox::new();
    sb.use_system_git();
    assert!(matches_gits_checkout(&sb, ""));
}

#[test]
fn git_does_the_checkout_where_a_copy_could_differ() {
    let filter = r#"
        git config filter.place.smudge 'cat; basename "$(pwd -P)"'
        git config filter.place.clean 'head -n 2'
        echo '*.c filter=place' >.git/info/attributes"#;
    for prepare in [filter, "git sparse-checkout set many/1"] {
        assert!(
            !matches_gits_checkout(&Sandbox::new(), prepare),
            "{prepare}"
        );
    }
}
