//! Keeps the rules of docs/architecture.md, and the links of the manual, true.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The path and the text of each file at or below `place` that has this extension.
fn files(place: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(Path::new(ROOT).join(place))
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|own| own == extension));
    let files: Vec<_> = paths
        .map(|path| (path.clone(), fs_err::read_to_string(path).unwrap()))
        .collect();
    assert!(!files.is_empty(), "no .{extension} file in {place}");
    files
}

/// The entries of the table of modules, such as `git/` and `text.rs`, in reading order.
fn layers() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    let (_, table) = page.split_once("| `src/` | Holds |").unwrap();
    let rows = table.lines().skip(2).take_while(|row| row.starts_with('|'));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split(','))
        .map(|entry| entry.trim().trim_matches('`'))
        .collect()
}

fn module_of(layer: &str) -> &str {
    layer.trim_end_matches('/').trim_end_matches(".rs")
}

/// Each line of a layer's code that is no comment, with its place.
fn code_of(layer: &str) -> Vec<(String, String)> {
    let mut code = Vec::new();
    for (path, text) in files(&format!("src/{layer}"), "rs") {
        for (index, line) in text.lines().enumerate() {
            if !line.trim_start().starts_with("//") {
                code.push((format!("{}:{}", path.display(), index + 1), line.into()));
            }
        }
    }
    code
}

/// The top modules that a line names, as `crate::a::B` or `crate::{a, b}`.
fn imports(line: &str) -> impl Iterator<Item = &str> {
    let paths = line.split("crate::").skip(1);
    paths
        .flat_map(|path| match path.strip_prefix('{') {
            Some(group) => group.split(',').map(str::trim).collect(),
            None => vec![path],
        })
        .flat_map(|path| {
            path.split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        })
}

#[test]
fn the_table_lists_every_module() {
    let declared = include_str!("../../src/lib.rs").lines();
    let declared: Vec<_> = declared
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    let mut listed: Vec<_> = layers().into_iter().map(module_of).collect();
    listed.sort();
    assert_eq!(listed, declared);
}

#[test]
fn imports_point_down_the_table() {
    let found = imports("use crate::{qa, text::list}; crate::git::Oid");
    assert_eq!(found.collect::<Vec<_>>(), ["qa", "text", "git"]);

    let layers = layers();
    for (depth, layer) in layers.iter().enumerate() {
        for (place, line) in code_of(layer) {
            // Only tests can import `fuzz`.
            for module in imports(&line).filter(|it| *it != "fuzz") {
                let is_below = layers[depth..].iter().any(|it| module_of(it) == module);
                assert!(is_below, "{place} imports `{module}`, which is above it");
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first name of each path that follows `prefix`: `a` and `C` in `super::{a::B, C}`.
fn names_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for path in code.split(prefix).skip(1) {
        let group = path.strip_prefix('{').and_then(|it| it.split(';').next());
        let paths = group.map_or(vec![path], |group| group.split(',').collect());
        names.extend(paths.into_iter().filter_map(|path| words(path).next()));
    }
    names
}

/// For each module directly in `folder`, the others that it imports, also by way of a re-export.
fn imports_between_siblings(folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let parent = fs_err::read_to_string(folder.join("mod.rs")).unwrap();
    let mut homes = BTreeMap::new();
    for statement in parent.split(';') {
        if let Some((_, path)) = statement.split_once("use ") {
            let mut names = words(path).filter(|word| *word != "self");
            let home = names.next().unwrap_or_default();
            homes.extend(names.map(|name| (name, home)));
        }
    }
    let module = folder.strip_prefix(Path::new(ROOT).join("src")).unwrap();
    let full_path = format!("crate::{}::", module.to_str().unwrap().replace('/', "::"));
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in files(folder.to_str().unwrap(), "rs") {
        let inside = path.strip_prefix(folder).unwrap().with_extension("");
        let importer = inside.iter().next().unwrap().to_str().unwrap();
        let lines = text.lines().filter(|it| !it.trim_start().starts_with("//"));
        let code = lines.collect::<Vec<_>>().join("\n");
        let depth = inside.iter().filter(|part| *part != "mod").count();
        if depth > 0 {
            let prefixes = ["super::".repeat(depth), full_path.clone()];
            let names = prefixes.iter().flat_map(|it| names_after(it, &code));
            let modules = names.map(|name| *homes.get(name).unwrap_or(&name));
            let others = modules.filter(|it| *it != importer).map(String::from);
            imports
                .entry(importer.to_owned())
                .or_default()
                .extend(others);
        }
    }
    imports
}

/// The modules that are in a circle of imports, or that import one.
fn in_circles(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let left: Vec<_> = imports.keys().cloned().collect();
        imports.retain(|_, imported| left.iter().any(|it| imported.contains(it)));
        if imports.len() == left.len() {
            return left;
        }
    }
}

#[test]
fn sibling_modules_import_each_other_in_no_circle() {
    let src = Path::new(ROOT).join("src");
    let mut sample = imports_between_siblings(&src.join("worktree"));
    // The first is an import of a module, and the second one of a re-export.
    assert!(sample["caches"].contains("manifests") && sample["setup"].contains("copy"));
    sample.get_mut("manifests").unwrap().insert("setup".into());
    assert!(in_circles(sample).contains(&"caches".into()));

    for top in ["agent", "plan", "worktree"] {
        for (path, _) in files(&format!("src/{top}"), "rs") {
            if path.ends_with("mod.rs") {
                let circles = in_circles(imports_between_siblings(path.parent().unwrap()));
                assert!(circles.is_empty(), "beside {path:?}: {circles:?}");
            }
        }
    }
}

#[test]
fn only_the_top_prints_prompts_or_reads_the_environment() {
    let calls = [
        "print!",
        "println!",
        "dbg!",
        "anstream::std",
        "indicatif",
        "io::stdin",
        "io::stdout",
        "io::stderr",
        "env::var",
        "env::args",
        "env::current_dir",
        "env::home_dir",
        "env::temp_dir",
        "which::which(",
    ];
    let is_core = |layer: &&str| !matches!(*layer, "cli/" | "view/");
    for (place, line) in layers().into_iter().filter(is_core).flat_map(code_of) {
        for call in calls {
            assert!(!line.contains(call), "{place} uses `{call}`");
        }
    }
}

#[test]
fn one_file_holds_what_differs_between_systems() {
    for (path, text) in files("src", "rs") {
        let is_allowed = path.ends_with("process/platform/mod.rs");
        assert_eq!(text.contains("target_os"), is_allowed, "{path:?}");
    }
}

#[test]
fn every_relative_link_leads_to_a_file() {
    let mut links = 0;
    for place in ["README.md", "docs", "examples"] {
        for (page, text) in files(place, "md") {
            for rest in text.split("](").skip(1) {
                let target = rest.split([')', '#']).next().unwrap();
                if !target.contains("://") {
                    let file = page.parent().unwrap().join(target);
                    assert!(file.exists(), "{page:?} links to {target}");
                    links += 1;
                }
            }
        }
    }
    assert!(links > 20);
}
