//! Confines writing and reading with Landlock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    path_beneath_rules,
};

use crate::process::fence::{Fence, is_in_any};

/// The first version that can stop truncation: Linux 6.2.
const LANDLOCK: ABI = ABI::V3;

pub fn has_fence() -> bool {
    ruleset().is_ok_and(|it| it.create().is_ok())
}

fn ruleset() -> Result<Ruleset> {
    // Without version 2 (Linux 5.19) no file could be moved between folders.
    Ok(Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_write(LANDLOCK))?)
}

/// Holds for this thread and all that it starts.
pub(super) fn confine(fence: &Fence) -> Result<()> {
    // A job could not read what it creates beside a hidden path, so a writable place hides none.
    let (hidden, _) = fence.hidden_and_exposed();
    let mut ruleset = ruleset()?;
    let mut readable = Vec::new();
    if !hidden.is_empty() {
        ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
        readable = [&all_but(&hidden)[..], &fence.readable, &fence.writable].concat();
    }
    ruleset
        .create()?
        .add_rules(path_beneath_rules(
            &fence.writable,
            AccessFs::from_write(LANDLOCK),
        ))?
        .add_rules(path_beneath_rules(&readable, AccessFs::ReadFile))?
        .restrict_self()?;
    Ok(())
}

/// Landlock can only open a path with all below it. So this lists what lies beside each hidden
/// path, and beside each folder above one. A file that appears there later stays closed.
fn all_but(hidden: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let above = hidden.iter().flat_map(|path| path.ancestors().skip(1));
    let above: BTreeSet<&Path> = above.filter(|it| !is_in_any(it, hidden)).collect();
    let entries = above.iter().flat_map(std::fs::read_dir).flatten().flatten();
    // A rule for a link would open what it leads to.
    let entries = entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink()));
    let paths = entries.map(|it| it.path());
    (paths.filter(|path| !hidden.contains(path) && !above.contains(&**path))).collect()
}
