//! The git hooks of agents and checks: one that guards others' refs, and then the user's own.
//!
//! The fence cannot tell one ref from another in the same folder, or in the same reftable.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::Fence;
use crate::state::{Mission, Project};
use crate::store::write_atomically;
use crate::text::quote_path;

/// The hooks that work in a worktree can set off.
const USUAL: [&str; 13] = [
    "applypatch-msg",
    "commit-msg",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-rewrite",
    "pre-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "pre-rebase",
    "prepare-commit-msg",
];

/// Returns the folder that it wrote them to.
pub(super) fn write(project: &Project, mission: &Mission) -> Result<PathBuf> {
    let folder = project.files.guard_dir().join("hooks");
    let write = |name: &str, script: &str| -> Result<()> {
        let path = folder.join(name);
        write_atomically(&path, format!("#!/bin/sh\n{script}\n").as_bytes())?;
        Ok(fs_err::set_permissions(
            path,
            PermissionsExt::from_mode(0o700),
        )?)
    };
    let users = users_folder(project, mission)?;
    for name in USUAL {
        let hook = users.join(name);
        if hook.is_relative() || hook.exists() {
            let hook = quote_path(&hook);
            write(name, &format!("[ ! -x {hook} ] || exec {hook} \"$@\""))?;
        }
    }
    // Without reftable, the fence sees to all refs but the workers'.
    let guarded = match project.common_dir.join("reftable").exists() {
        true => "refs",
        false => "refs/heads/worker",
    };
    let name = "reference-transaction";
    write(name, &ref_guard(guarded, &users.join(name)))?;
    Ok(folder)
}

/// A relative `core.hooksPath` leads into whichever worktree git runs in.
fn users_folder(project: &Project, mission: &Mission) -> Result<PathBuf> {
    let setting = project.git.settings(r"^core\.hookspath$")?.pop();
    Ok(match setting {
        Some((_, path)) if !path.starts_with(['/', '~']) => Path::new(".").join(path),
        _ => mission.git_hooks.clone(),
    })
}

/// git runs it several times for each commit, so as a rule it starts no program. `worker/_probe` is
/// what `launch` tries a commit on, and can be no task's branch.
///
/// To delete any ref git locks `packed-refs`, which the fence refuses. So this deletes the two that
/// would otherwise leave each rebase, cherry-pick and revert half done for good.
fn ref_guard(guarded: &str, users: &Path) -> String {
    let (is_fenced, users) = (Fence::VARIABLE, quote_path(users));
    format!(
        r#"updates=
while read -r old new ref; do
  updates="$updates$old $new $ref
"
  [ -n "${is_fenced}" ] || continue
  case "$1 $ref" in
  "aborted CHERRY_PICK_HEAD" | "aborted REVERT_HEAD")
    case $new in *[!0]*) ;; *) rm -f "$(git rev-parse --git-path "$ref")" ;; esac
    ;;
  "prepared refs/heads/worker/$SWARM_TASK" | "prepared refs/heads/worker/_probe") ;;
  "prepared refs/bisect/"* | "prepared refs/rewritten/"* | "prepared refs/worktree/"*) ;;
  "prepared {guarded}/"*)
    echo "swarm: a worker changes only its own branch, not $ref" >&2
    exit 1
    ;;
  esac
done
[ ! -x {users} ] || printf %s "$updates" | {users} "$@""#
    )
}
