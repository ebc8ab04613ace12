//! The parts of a Cargo `target` that depend only on third-party packages and the toolchain.
//!
//! Cargo names each unit of a build by a hash of its package, features, flags and compiler, and
//! builds again a unit that is missing, with all that depends on it. So any unit may be left out,
//! and a unit that a tree does not need is never used. Cargo trusts file times for the project's
//! own packages, so those are always left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use walkdir::WalkDir;

use super::embedded::{Inspector, OwnPath};
use super::store::Entry;
use crate::store::{paths_in, remove_trees};
use crate::text::file_name;

/// What Cargo records of a build script's run. It reads the paths in these again at each build.
const RUN_RECORDS: [&str; 4] = ["output", "stdout", "stderr", "root-output"];

/// One compiled crate, or one run of a build script.
pub(super) struct Unit {
    /// Its fingerprint's folder, which tells it from all others.
    pub id: PathBuf,
    hash: String,
    /// Its files and folders.
    tops: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Lockfile {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// A package that is found by its path has none.
    source: Option<String>,
}

fn packages_in(lockfile: &Path) -> Result<Vec<Package>> {
    Ok(toml::from_str::<Lockfile>(&fs_err::read_to_string(lockfile)?)?.package)
}

/// The names of the folders into which Cargo unpacks the downloads of a `lockfile`.
pub(super) fn unpacked_names(lockfile: &Path) -> Vec<String> {
    let packages = packages_in(lockfile).unwrap_or_default().into_iter();
    let fetched = packages.filter(|it| it.source.is_some());
    Vec::from_iter(fetched.map(|it| format!("{}-{}", it.name, it.version)))
}

/// The units below `target` whose packages come from a registry or from git. All paths start at
/// the top of the `worktree`.
pub(super) fn third_party_units(worktree: &Path, target: &Path) -> Result<Vec<Unit>> {
    let packages = packages_in(&worktree.join(target).with_file_name("Cargo.lock"))?;
    let (fetched, own): (Vec<_>, Vec<_>) = packages.iter().partition(|it| it.source.is_some());
    let is_third_party = |name: &str| {
        fetched.iter().any(|it| it.name == name) && !own.iter().any(|it| it.name == name)
    };
    let inside = |folder: &Path| {
        let paths = paths_in(&worktree.join(folder)).unwrap_or_default();
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        Vec::from_iter(names.map(|name| (name.to_owned(), folder.join(name))))
    };
    // A profile's folder lies one level deeper in a build for another platform.
    let first = inside(target);
    let second = first.iter().flat_map(|(_, folder)| inside(folder));
    let profiles = first.iter().cloned().chain(second).map(|(_, path)| path);

    let mut units = Vec::new();
    for profile in profiles.filter(|it| worktree.join(it).join(".cargo-lock").exists()) {
        let mut by_hash = BTreeMap::<_, Vec<_>>::new();
        for (name, path) in ["deps", "build"]
            .iter()
            .flat_map(|it| inside(&profile.join(it)))
        {
            let stem = name.split('.').next().unwrap_or_default();
            if let Some((_, hash)) = stem.rsplit_once('-') {
                by_hash.entry(hash.to_owned()).or_default().push(path);
            }
        }
        for (name, id) in inside(&profile.join(".fingerprint")) {
            if let Some((_, hash)) = name.rsplit_once('-').filter(|it| is_third_party(it.0)) {
                let mut tops = by_hash.remove(hash).unwrap_or_default();
                tops.push(id.clone());
                let hash = hash.into();
                units.push(Unit { id, hash, tops });
            }
        }
        // In Cargo's newer layout, all of a unit is in `build/<package>/<hash>/`.
        let packages = inside(&profile.join("build")).into_iter();
        let packages = packages.filter(|(name, _)| is_third_party(name));
        for (hash, top) in packages.flat_map(|(_, folder)| inside(&folder)) {
            let (id, tops) = (top.join("fingerprint"), vec![top]);
            units.push(Unit { id, hash, tops });
        }
    }
    Ok(units)
}

/// Has Cargo build all in `target` again. The finished programs stay, since `setup` may have made
/// them.
pub(super) fn forget_units(target: &Path) -> Result<()> {
    let is_record = |path: &Path| path.ends_with(".fingerprint") || path.ends_with("build");
    // A profile's folder lies one level deeper in a build for another platform.
    let walk = WalkDir::new(target).follow_root_links(false);
    let entries = walk.min_depth(2).max_depth(3).into_iter().flatten();
    let folders = entries.filter(|it| it.file_type().is_dir() && is_record(it.path()));
    let folders = Vec::from_iter(folders.map(walkdir::DirEntry::into_path));
    folders.iter().try_for_each(|it| remove_trees(&[it]))
}

/// The files of those `units` that mean the same in any worktree.
pub(super) fn portable_files(inspector: &Inspector, target: &Path, units: &[Unit]) -> Vec<Entry> {
    let (mut candidates, mut generated) = (Vec::new(), BTreeSet::new());
    for unit in units {
        let Ok(paths) = unit.paths(inspector) else {
            continue;
        };
        let (lists, paths): (Vec<_>, Vec<_>) = paths.into_iter().partition(|it| unit.is_list(it));
        let sources = lists.iter().map(|it| sources_in(inspector, target, it));
        if let Ok(sources) = sources.collect::<Result<Vec<_>>>() {
            generated.extend(sources.into_iter().flatten());
            candidates.push((unit, paths));
        }
    }
    let generated = Vec::from_iter(generated);
    let of_unit = |(unit, paths): &(&Unit, Vec<PathBuf>)| {
        // Cargo links the build script's second name again at each build.
        let is_second_name = |path: &&PathBuf| {
            let name = path.to_string_lossy();
            file_name(&name).starts_with("build-script-") && !path.starts_with(&unit.id)
        };
        let entry = |path: &PathBuf| match unit.is_run_record(path) {
            true => run_record(inspector, target, path),
            false => inspector.entry(path, OwnPath::InCompiled(&generated)),
        };
        let paths = paths.iter().filter(|it| !is_second_name(it));
        paths.map(entry).collect::<Result<Vec<_>>>().ok()
    };
    candidates.iter().filter_map(of_unit).flatten().collect()
}

impl Unit {
    fn paths(&self, inspector: &Inspector) -> Result<Vec<PathBuf>> {
        let walk = |top| WalkDir::new(inspector.whole(top)).follow_root_links(false);
        let entries = self.tops.iter().flat_map(walk);
        entries
            .map(|entry| Ok(entry?.path().strip_prefix(&inspector.origin)?.into()))
            .collect()
    }

    /// Whether `path` is rustc's list of the files that it read. Cargo keeps one of its own.
    fn is_list(&self, path: &Path) -> bool {
        (path.to_string_lossy()).ends_with(&format!("-{}.d", self.hash))
    }

    fn is_run_record(&self, path: &Path) -> bool {
        let is_in = |top: &PathBuf| {
            let folder = path.parent();
            folder == Some(top) || folder == Some(&top.join("run"))
        };
        RUN_RECORDS.iter().any(|name| path.ends_with(name)) && self.tops.iter().any(is_in)
    }
}

/// The generated sources in a `list` of rustc's. It fails if one of the others is the project's,
/// as with vendored packages.
fn sources_in(inspector: &Inspector, target: &Path, list: &Path) -> Result<Vec<PathBuf>> {
    let text = fs_err::read_to_string(inspector.whole(list))?;
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let mut generated = Vec::new();
    for source in lines.filter_map(|line| line.strip_suffix(':')) {
        let source = PathBuf::from(source.replace("\\ ", " "));
        ensure!(source.is_absolute(), "the package is the project's");
        if let Ok(real) = fs_err::canonicalize(&source)?.strip_prefix(&inspector.origin) {
            ensure!(real.starts_with(target), "the source is the project's");
        }
        generated.extend(source.strip_prefix(&inspector.origin).map(PathBuf::from));
    }
    Ok(generated)
}

/// A build script may tell Cargo of paths in `target`, but of no other in the worktree.
fn run_record(inspector: &Inspector, target: &Path, path: &Path) -> Result<Entry> {
    let text = String::from_utf8_lossy(&fs_err::read(inspector.whole(path))?).into_owned();
    let in_target = format!("{}/", inspector.whole(target).display());
    let is_tied = |line: &str| match line.contains(&in_target) && line.contains("/../") {
        true => true,
        false => line.replace(&in_target, "").contains(&inspector.origin),
    };
    let mut orders = text.lines().filter(|line| line.starts_with("cargo:"));
    ensure!(!orders.any(is_tied), "the build script uses the project");
    inspector.entry(path, OwnPath::Replaced)
}
