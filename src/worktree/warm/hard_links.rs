//! pnpm, uv and Bun install by hard links to their caches. An edit to a package in one worktree
//! would then change it in all the others, and in the cache.

use std::path::Path;

use anyhow::Result;

use crate::process::{Env, platform};
use crate::store::write_script;
use crate::text::quote_path;
use crate::worktree::Worktree;

/// Has uv and pnpm copy, which shares blocks where the file system can. The user's own choice
/// stays.
pub fn ask_for_copies(env: &mut Env, worktree: &Path) {
    let mut settings = vec![
        ("UV_LINK_MODE", "copy"),
        ("pnpm_config_package_import_method", "clone-or-copy"),
    ];
    // Older versions of pnpm read only this name, of which npm warns.
    if worktree.join("pnpm-lock.yaml").exists() {
        settings.push(("npm_config_package_import_method", "clone-or-copy"));
    }
    for (name, value) in settings {
        if env.get(name).is_none() {
            env.set(name, value);
        }
    }
}

impl Worktree<'_> {
    /// Has Bun copy, by a script on the `PATH`. Its variable is not set for all commands, since
    /// programs that are compiled with Bun read it too, and some agents are such programs.
    pub(in crate::worktree) fn ask_bun_for_copies(&self, env: &mut Env) -> Result<()> {
        if !platform::BUN_MAKES_HARD_LINKS || env.which("bun", self.path()).is_none() {
            return Ok(());
        }
        let folder = self.repository.folders.root().join("bun");
        let (script, body) = (folder.join("bun"), bun_script(&folder));
        if !std::fs::read_to_string(&script).is_ok_and(|text| text.contains(&body)) {
            write_script(&script, &body)?;
        }
        env.prepend("PATH", &folder);
        Ok(())
    }
}

/// The script takes its `folder` off the `PATH`, which a version manager may search again.
fn bun_script(folder: &Path) -> String {
    format!(
        r#"own={}; all=:$PATH:
all=${{all%%:"$own":*}}:${{all#*:"$own":}}
all=${{all#:}}
export PATH="${{all%:}}" BUN_OPTIONS="--backend=copyfile${{BUN_OPTIONS:+ $BUN_OPTIONS}}"
exec bun "$@""#,
        quote_path(folder)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_runs_the_next_bun_with_its_option_before_the_users() {
        let folder = tempfile::tempdir().unwrap();
        let [first, own, real] = ["first", "o[w]n", "real"].map(|it| folder.path().join(it));
        write_script(&own.join("bun"), &bun_script(&own)).unwrap();
        write_script(&real.join("bun"), r#"echo "$PATH $BUN_OPTIONS $1""#).unwrap();
        let mut shell = std::process::Command::new("/bin/sh");
        shell.env("PATH", std::env::join_paths([&first, &own, &real]).unwrap());
        shell.env("BUN_OPTIONS", "--smol").args(["-c", "bun 'a b'"]);
        let (first, real) = (first.display(), real.display());
        assert_eq!(
            String::from_utf8(shell.output().unwrap().stdout).unwrap(),
            format!("{first}:{real} --backend=copyfile --smol a b\n")
        );
    }
}
