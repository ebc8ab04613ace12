//! Takes back edits to the packages that Cargo has unpacked for the whole machine.
//!
//! The fence has to leave that folder open, and Cargo never looks whether a file in it has changed.
//! Work that needs such an edit would pass every check here, and compile nowhere else.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use walkdir::WalkDir;

use super::builds::{CARGO, workspace_of};
use super::cargo::unpacked_names;
use crate::model::EventKind;
use crate::store::{move_aside, paths_in};
use crate::worktree::Worktree;

impl Worktree<'_> {
    /// Sets aside each package of the project's that was edited during the mission, so that Cargo
    /// unpacks it anew. Returns a sentence about each that this or an earlier check has moved.
    pub(in crate::worktree) fn set_edited_crates_aside(&self) -> Result<Vec<String>> {
        let mission = &self.revision.layout.id;
        let home = self.repository.env.folder("CARGO_HOME", ".cargo");
        let (Some(home), Some(began)) = (home, mission_start(mission)) else {
            return Ok(Vec::new());
        };
        let copies = self.warm_store().copies().filter(|it| it.tool == CARGO);
        let mut workspaces = BTreeSet::from([PathBuf::new()]);
        workspaces.extend(copies.map(|it| workspace_of(&it.folder).into()));
        let lockfiles = workspaces
            .iter()
            .map(|it| self.path().join(it).join("Cargo.lock"));
        let (kept, mut notes) = (home.join("registry/swarm-edited").join(mission), Vec::new());
        let mut has_moved_any = false;
        let mut names = BTreeSet::from_iter(lockfiles.flat_map(|it| unpacked_names(&it)));
        names.retain(|name| !name.contains('/'));
        let registries = paths_in(&home.join("registry/src")).unwrap_or_default();
        for name in names {
            let aside = kept.join(&name);
            let note = format!(
                "{name} was edited in Cargo's registry, and no other machine has that edit. It is \
                 now in {}, and checks use the published package.",
                aside.display()
            );
            for package in registries.iter().map(|registry| registry.join(&name)) {
                // Another check may have moved it meanwhile.
                if is_edited(&package, began) && move_aside(&package, &aside).is_ok() {
                    self.recorder.note(EventKind::Notice, &note);
                    has_moved_any = true;
                }
            }
            notes.extend(aside.exists().then_some(note));
        }
        if has_moved_any {
            let targets = self.cargo_targets()?;
            targets.iter().try_for_each(|it| self.forget_build(it))?;
        }
        Ok(notes)
    }
}

/// A mission's id begins with its time. `None` for a job.
fn mission_start(id: &str) -> Option<SystemTime> {
    let time = jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S", id.rsplit_once('-')?.0).ok()?;
    let seconds = jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_second();
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().ok()?))
}

/// Only Rust sources count, since some build scripts write other files beside themselves.
fn is_edited(package: &Path, since: SystemTime) -> bool {
    let time = |path: &Path| path.symlink_metadata().ok()?.modified().ok();
    // Cargo writes this file last.
    let Some(unpacked) = time(&package.join(".cargo-ok")) else {
        return false;
    };
    let is_source =
        |it: &Path| it.extension() == Some(OsStr::new("rs")) || it.ends_with("Cargo.toml");
    // An archive may hold any time, also one in the future.
    let is_late = |time| time > unpacked.max(since) && time <= SystemTime::now();
    let mut entries = WalkDir::new(package).into_iter().flatten();
    entries.any(|it| is_source(it.path()) && time(it.path()).is_some_and(is_late))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_source_that_changed_after_the_unpacking_and_in_the_mission_is_an_edit() {
        let began = mission_start("20200101-120000-ab12").unwrap();
        assert_eq!(
            began,
            SystemTime::UNIX_EPOCH + Duration::from_secs(1_577_880_000)
        );
        let at = |hour| began - Duration::from_hours(12) + Duration::from_hours(hour);
        for (name, unpacked, written, expected) in [
            ("lib.rs", 1, 13, true),
            ("lib.rs", 1, 11, false),
            ("lib.rs", 14, 13, false),
            ("lib.rs", 1, 1_000_000, false),
            ("config.log", 1, 13, false),
        ] {
            let package = tempfile::tempdir().unwrap();
            for (name, hour) in [(".cargo-ok", unpacked), (name, written)] {
                let file = std::fs::File::create(package.path().join(name)).unwrap();
                file.set_modified(at(hour)).unwrap();
            }
            assert_eq!(
                is_edited(package.path(), began),
                expected,
                "{name} {written}"
            );
        }
    }
}
