//! The git hooks of agents: one that guards others' refs, and then the user's own.
//!
//! The fence cannot tell one ref from another in the same folder, or in the same reftable.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Folders, Repository, stash};
use crate::git::{config_value, escape_glob};
use crate::model::Revision;
use crate::process::{Fence, Launcher};
use crate::store::{optional, paths_in, write_atomically, write_script};
use crate::text::{quote, quote_path};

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

/// lint-staged prefers a git that lies beside Node. The fence refuses that one its backup in the
/// stash, which would fail every commit. No variable switches that off, so Node runs this first.
const NO_STASH: &str =
    r"if (/\/lint-staged(\.js)?$/.test(process.argv[1])) process.argv.push('--no-stash')";

/// The git settings that put these hooks in force.
pub(super) fn settings_file(files: &Folders) -> PathBuf {
    files.git_settings_dir().join("use-hooks.config")
}

fn no_stash_file(files: &Folders) -> PathBuf {
    files.git_settings_dir().join("no-stash.cjs")
}

/// Whether the hook must guard every ref. Without reftable, the fence closes all but the workers'.
pub(super) fn guard_all_refs(repository: &Repository) -> bool {
    repository.common_dir.join("reftable").exists()
}

pub(super) fn write(repository: &Repository, revision: &Revision) -> Result<()> {
    let folder = repository.folders.git_settings_dir().join("hooks");
    let users = users_folder(repository, revision)?;
    let guarded = match guard_all_refs(repository) {
        true => "refs",
        false => "refs/heads/worker",
    };
    write_script(
        &folder.join(GUARD),
        &ref_guard(
            guarded,
            &revision.layout.name.branch(""),
            &users.join(GUARD),
        ),
    )?;

    // Hooks that the user lacks so far get a stand-in too, since `setup` may install them.
    let stand_in = repository.folders.git_settings_dir().join("stand-in");
    let hook = format!(r#"{}/"${{0##*/}}""#, quote_path(&users));
    let no_stash = no_stash_file(&repository.folders);
    write_atomically(&no_stash, NO_STASH.as_bytes())?;
    let preload = quote(&format!("--require {}", config_value(&no_stash)));
    // git puts its own folder first on a hook's PATH.
    let own_git = quote_path(&stash::folder(&repository.folders));
    let script = format!(
        r#"[ -x {hook} ] || exit 0
PATH={own_git}:$PATH
export NODE_OPTIONS="${{NODE_OPTIONS-}} "{preload}
exec {hook} "$@""#
    );
    write_script(&stand_in, &script)?;
    for name in USUAL {
        link(&folder.join(name), &stand_in)?;
    }

    // A hook may ask git where the hooks are, to find its other parts there.
    for path in paths_in(&revision.layout.git_hooks).unwrap_or_default() {
        let name = path.file_name().unwrap_or_default();
        if name != GUARD && !USUAL.iter().any(|usual| name == *usual) {
            link(&folder.join(name), &path)?;
        }
    }
    write_settings(repository, &folder)
}

/// Leaves a link that is right alone, since an agent may be committing.
fn link(path: &Path, target: &Path) -> Result<()> {
    if path.read_link().ok().as_deref() != Some(target) {
        optional(fs_err::remove_file(path))?;
        fs_err::os::unix::fs::symlink(target, path)?;
    }
    Ok(())
}

fn write_settings(repository: &Repository, folder: &Path) -> Result<()> {
    let file = repository.folders.git_settings_dir().join("hooks.config");
    let setting = format!("[core]\nhooksPath = {}\n", config_value(folder));
    write_atomically(&file, setting.as_bytes())?;
    // A submodule's git folder lies deeper, and keeps its own hooks.
    let common_dir = escape_glob(&repository.common_dir.to_string_lossy());
    let includes = [format!("{common_dir}/worktrees/*"), common_dir].map(|git_dirs| {
        let condition = config_value(format!("gitdir:{git_dirs}"));
        format!("[includeIf {condition}]\npath = {}\n", config_value(&file))
    });
    write_atomically(
        &settings_file(&repository.folders),
        includes.concat().as_bytes(),
    )
}

/// A relative `core.hooksPath` leads into whichever worktree git runs in.
fn users_folder(repository: &Repository, revision: &Revision) -> Result<PathBuf> {
    let setting = repository.git.settings(r"^core\.hookspath$")?.pop();
    Ok(match setting {
        Some((_, path)) if !path.starts_with(['/', '~']) => Path::new(".").join(path),
        _ => revision.layout.git_hooks.clone(),
    })
}

/// git runs it several times for each commit, so as a rule it starts no program. `launch` tries the
/// fence on `worker/_probe`, which can be no task's branch, and the hooks on `$SWARM_TRIAL_BRANCH`.
///
/// To delete any ref git locks `packed-refs`, which the fence refuses. So this deletes the refs with
/// which git notes a merge, rebase, cherry-pick or revert under way. Those are never packed.
fn ref_guard(guarded: &str, workers: &str, users: &Path) -> String {
    let (is_fenced, users) = (Fence::VARIABLE, quote_path(users));
    format!(
        r#"updates=
while read -r old new ref; do
  updates="$updates$old $new $ref
"
  [ -n "${is_fenced}" ] || continue
  case "$1 $ref" in
  "aborted "*/*) ;;
  "aborted "*_HEAD | "aborted AUTO_MERGE" | "aborted MERGE_AUTOSTASH")
    file=${{GIT_DIR:-$(git rev-parse --git-dir)}}/$ref
    case $new in *[!0]*) ;; *) [ ! -e "$file" ] || rm -f "$file" ;; esac
    ;;
  "prepared refs/heads/{workers}$SWARM_TASK${{SWARM_ATTEMPT:+.$SWARM_ATTEMPT}}") ;;
  "prepared refs/heads/${{SWARM_TRIAL_BRANCH:-{workers}_probe}}") ;;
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

/// For a hook of the user's that swarm itself starts inside the fence.
pub(super) fn prepare_environment(launcher: &mut Launcher, files: &Folders) {
    if launcher.fence.is_some() {
        let preload = config_value(no_stash_file(files));
        let options = launcher.env.get("NODE_OPTIONS").unwrap_or_default();
        let options = format!("{options} --require {preload}");
        launcher.env.set("NODE_OPTIONS", options);
    }
}
