//! The git hooks of agents: one that guards others' refs, and then the user's own.
//!
//! The fence cannot tell one ref from another in the same folder, or in the same reftable.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::guard::{config_value, path_value};
use crate::git::escape_glob;
use crate::process::Fence;
use crate::state::{Files, Mission, Project};
use crate::store::{optional, write_atomically, write_script};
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

const GUARD: &str = "reference-transaction";

/// The git settings that put these hooks in force.
pub(super) fn settings_file(files: &Files) -> PathBuf {
    files.guard_dir().join("use-hooks.config")
}

/// Without reftable, the fence sees to all refs but the workers'.
pub(super) fn guard_all_refs(project: &Project) -> bool {
    project.common_dir.join("reftable").exists()
}

pub(super) fn write(project: &Project, mission: &Mission) -> Result<()> {
    let folder = project.files.guard_dir().join("hooks");
    let write = |name: &str, script: &str| write_script(&folder.join(name), script);
    let users = users_folder(project, mission)?;
    for name in USUAL {
        let hook = users.join(name);
        if hook.is_relative() || hook.exists() {
            let hook = quote_path(&hook);
            write(name, &format!("[ ! -x {hook} ] || exec {hook} \"$@\""))?;
        }
    }
    let guarded = match guard_all_refs(project) {
        true => "refs",
        false => "refs/heads/worker",
    };
    write(GUARD, &ref_guard(guarded, &users.join(GUARD)))?;
    link_the_rest(&mission.git_hooks, &folder)?;
    write_settings(project, &folder)
}

/// A hook may ask git where the hooks are, to find its other parts there.
fn link_the_rest(users: &Path, folder: &Path) -> Result<()> {
    // `core.hooksPath` need not name a folder.
    for entry in fs_err::read_dir(users).into_iter().flatten() {
        let name = entry?.file_name();
        let (target, link) = (users.join(&name), folder.join(&name));
        let is_ours = name == GUARD || USUAL.iter().any(|usual| name == *usual);
        if !is_ours && link.read_link().ok().as_ref() != Some(&target) {
            optional(fs_err::remove_file(&link))?;
            fs_err::os::unix::fs::symlink(target, link)?;
        }
    }
    Ok(())
}

fn write_settings(project: &Project, folder: &Path) -> Result<()> {
    let file = project.files.guard_dir().join("hooks.config");
    let setting = format!("[core]\nhooksPath = {}\n", path_value(folder));
    write_atomically(&file, setting.as_bytes())?;
    // A submodule's git folder lies deeper, and keeps its own hooks.
    let common_dir = escape_glob(&project.common_dir.to_string_lossy());
    let includes = [format!("{common_dir}/worktrees/*"), common_dir].map(|git_dirs| {
        let condition = config_value(&format!("gitdir:{git_dirs}"));
        format!("[includeIf {condition}]\npath = {}\n", path_value(&file))
    });
    write_atomically(&settings_file(&project.files), includes.concat().as_bytes())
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
