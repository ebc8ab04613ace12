//! A bare repository, and what GitHub does in it with git.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{HOST, MAIN};

#[derive(Clone, Copy, Debug)]
pub enum Merge {
    Squash,
    Rebase,
    Commit,
}

#[derive(Clone)]
pub struct Repository {
    pub owner: &'static str,
    pub dir: PathBuf,
}

/// Runs outside the sandbox, because a server that held the sandbox would delay its cleanup.
fn try_git(dir: &Path, args: &[&str]) -> Result<String, String> {
    let output = Command::new("git")
        .current_dir(dir)
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .args([
            "-c",
            "user.name=Someone",
            "-c",
            "user.email=someone@example.com",
        ])
        .args(args)
        .output()
        .map_err(|error| error.to_string())?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if output.status.success() {
        Ok(stdout.trim_end().into())
    } else {
        Err(format!("{stdout}{stderr}"))
    }
}

#[track_caller]
fn git(dir: &Path, args: &[&str]) -> String {
    match try_git(dir, args) {
        Ok(stdout) => stdout,
        Err(error) => panic!("git {args:?} failed in the stand-in for GitHub: {error}"),
    }
}

impl Repository {
    pub fn create(folder: &Path, owner: &'static str) -> Self {
        let dir = folder.join(owner).join("app.git");
        fs_err::create_dir_all(&dir).unwrap();
        git(&dir, &["init", "-q", "--bare", "-b", MAIN]);
        git(&dir, &["config", "receive.hideRefs", "refs/pull"]);
        // A test may give the user a folder of hooks, which must not replace these.
        git(&dir, &["config", "core.hooksPath", "hooks"]);
        Self { owner, dir }
    }

    pub fn url(&self) -> String {
        format!("http://{HOST}/{}/app.git", self.owner)
    }

    pub fn hook(&self) -> PathBuf {
        self.dir.join("hooks/pre-receive")
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        git(&self.dir, args)
    }

    /// Gives each branch's commit, by the branch's name.
    pub fn branches(&self) -> BTreeMap<String, String> {
        let format = "--format=%(refname:lstrip=2) %(objectname)";
        let listed = self.git(&["for-each-ref", format, "refs/heads"]);
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(name, sha)| (name.into(), sha.into())).collect()
    }

    pub fn resolve(&self, revision: &str) -> Option<String> {
        let commit = format!("{revision}^{{commit}}");
        try_git(
            &self.dir,
            &["rev-parse", "--verify", "--end-of-options", &commit],
        )
        .ok()
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        try_git(&self.dir, &["merge-base", "--is-ancestor", older, newer]).is_ok()
    }

    /// Sets a ref without meeting the hook. An empty `target` brings only the objects.
    pub fn fetch(&self, from: &Path, source: &str, target: &str) {
        let (from, refspec) = (from.to_str().unwrap(), format!("+{source}:{target}"));
        self.git(&["fetch", "-q", "--no-auto-gc", from, &refspec]);
    }

    pub fn checkout(&self, sha: &str) -> TempDir {
        let copy = TempDir::new_in(self.dir.parent().unwrap()).unwrap();
        self.git(&["clone", "-qsn", ".", copy.path().to_str().unwrap()]);
        git(copy.path(), &["checkout", "-q", "--detach", sha]);
        copy
    }

    /// Makes a merge commit that no branch holds, unless there is a conflict.
    pub fn test_merge(&self, base: &str, head: &str) -> Option<String> {
        let tree = try_git(&self.dir, &["merge-tree", "--write-tree", base, head]).ok()?;
        Some(self.git(&["commit-tree", &tree, "-p", base, "-p", head, "-m", "Merge"]))
    }

    pub fn merge(&self, base: &str, head: &str, how: Merge, message: &str) -> String {
        self.advance(base, |dir, tip| {
            match how {
                Merge::Squash => {
                    git(dir, &["merge", "--squash", head]);
                    git(dir, &["commit", "--allow-empty", "-m", message])
                }
                Merge::Rebase => git(dir, &["rebase", "--force-rebase", tip, head]),
                Merge::Commit => git(dir, &["merge", "--no-ff", "-m", message, head]),
            };
        })
    }

    pub fn commit(&self, branch: &str, path: &str, content: &str) -> String {
        self.advance(branch, |dir, _| {
            let file = dir.join(path);
            fs_err::create_dir_all(file.parent().unwrap()).unwrap();
            fs_err::write(file, content).unwrap();
            git(dir, &["add", "-Af"]);
            git(dir, &["commit", "-m", &format!("Change {path}")]);
        })
    }

    /// Moves a branch to wherever `change` leaves a checkout of its tip.
    fn advance(&self, branch: &str, change: impl FnOnce(&Path, &str)) -> String {
        let name = format!("refs/heads/{branch}");
        let tip = self.git(&["rev-parse", "--verify", &name]);
        let copy = self.checkout(&tip);
        change(copy.path(), &tip);
        let sha = git(copy.path(), &["rev-parse", "HEAD"]);
        self.fetch(copy.path(), "HEAD", "");
        self.git(&["update-ref", &name, &sha, &tip]);
        sha
    }
}
