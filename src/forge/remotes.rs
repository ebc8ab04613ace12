//! Which repository a pull request is for, and which one its branch goes to.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use super::Failure;
use crate::error::{Problem, describe};
use crate::git::{Git, Oid, RefEdit, Repo, branch_ref, failure};
use crate::process::{self, Env};

/// gh's order of preference among the remotes. Any other comes after these.
const PREFERRED: [&str; 3] = ["upstream", "github", "origin"];

const NETWORK_TIME: Duration = Duration::from_mins(10);

/// The exit code of `git push` when a hook or the remote says no. A lost connection mostly gives 128.
const PUSH_REFUSED: i32 = 1;

/// The exit code of `git ls-remote --exit-code` when the remote answers and lacks the ref.
const NO_SUCH_REF: i32 = 2;

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub host: String,
    pub owner: String,
    pub name: String,
}

impl Address {
    /// From `https://HOST/OWNER/NAME`, `ssh://git@HOST:PORT/OWNER/NAME` or `git@HOST:OWNER/NAME`.
    pub fn parse(url: &str) -> Option<Self> {
        let (address, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':')?,
        };
        let host = address.rsplit('@').next()?.split(':').next()?;
        let (owner, name) = path.trim_matches('/').split_once('/')?;
        let is_word = |word: &str| {
            word.starts_with(|c| c != '-')
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        [host, owner, name].into_iter().all(is_word).then(|| Self {
            host: host.trim_start_matches("www.").into(),
            owner: owner.into(),
            name: name.trim_end_matches(".git").into(),
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        self.to_string().eq_ignore_ascii_case(&other.to_string())
    }

    /// The URL as git uses it counts, unless a rule has turned it into a path.
    pub fn of_remote(git: &Git, env: &Env, remote: &str, is_for_a_push: bool) -> Option<Self> {
        let used = git
            .call("remote get-url")
            .args(is_for_a_push.then_some("--push"));
        let written = git.call("config --get").arg(format!("remote.{remote}.url"));
        let mut urls = [used.args(["--", remote]), written]
            .into_iter()
            .flat_map(|it| it.text());
        let (url, mut address) = urls.find_map(|url| Self::parse(&url).map(|it| (url, it)))?;
        if !url.starts_with("http") && address.host != "github.com" {
            address.host = real_host(env, git, &address.host).unwrap_or(address.host);
        }
        Some(address)
    }

    /// The repository that gh chooses when it cannot ask. `own_host` counts as a GitHub.
    pub fn chosen_by_gh(git: &Git, env: &Env, own_host: Option<&str>) -> Option<Self> {
        let named = |name: &str, host: &str| {
            Self::parse(&format!("https://{name}"))
                .or_else(|| Self::parse(&format!("https://{host}/{name}")))
        };
        if let Some(name) = env.get("GH_REPO") {
            return named(
                name,
                env.get("GH_HOST").or(own_host).unwrap_or("github.com"),
            );
        }
        let mut first = None;
        for remote in remotes(git) {
            let is_github =
                |it: &Self| own_host.is_none_or(|own| own == it.host) || it.host.contains("github");
            let Some(address) = Self::of_remote(git, env, &remote, false).filter(is_github) else {
                continue;
            };
            // `gh repo set-default` writes this.
            let key = format!("remote.{remote}.gh-resolved");
            match git.call("config --get").arg(key).text().as_deref() {
                Ok("base") => return Some(address),
                Ok(other) => return named(other, &address.host),
                Err(_) => first = first.or(Some(address)),
            }
        }
        first
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}/{}", self.host, self.owner, self.name)
    }
}

/// People with two accounts give GitHub a second name in ssh's settings.
fn real_host(env: &Env, git: &Git, alias: &str) -> Option<String> {
    let mut ssh = env.command("ssh", git.dir());
    ssh.args(["-G", "--", alias]);
    let settings = process::run(ssh, b"", Duration::from_secs(10)).ok()?.stdout;
    let host = str::from_utf8(&settings)
        .ok()?
        .lines()
        .find_map(|it| it.strip_prefix("hostname "))?;
    Some(host.trim_start_matches("ssh.").into())
}

fn remotes(git: &Git) -> Vec<String> {
    let listed = git.call("remote").text().unwrap_or_default();
    let mut names = Vec::from_iter(listed.lines().map(String::from));
    let rank = |name: &str| {
        PREFERRED
            .iter()
            .position(|it| it.eq_ignore_ascii_case(name))
    };
    names.sort_by_key(|name| rank(name).unwrap_or(PREFERRED.len()));
    names
}

/// The one that `git push` would choose for `branch`.
pub fn push_remote(git: &Git, branch: &str) -> Result<String> {
    let keys = [
        format!("branch.{branch}.pushRemote"),
        "remote.pushDefault".into(),
        format!("branch.{branch}.remote"),
    ];
    let setting = |key| git.call("config --get").arg(key).text().ok();
    let (mut names, known) = (
        keys.iter().filter_map(setting).chain(["origin".into()]),
        remotes(git),
    );
    let none =
        || Problem::refused("there is no remote to push to").hint("git remote add origin URL");
    Ok(names.find(|name| known.contains(name)).ok_or_else(none)?)
}

/// Both ends of a mission's pull requests.
pub struct Remotes {
    git: Git,
    /// The remote of the repository that they are for, and its branch.
    remote: String,
    pub branch: String,
    pub target: Address,
    push_remote: String,
    pub source: Address,
}

impl Remotes {
    /// `base` is a local branch, or one such as `origin/main`.
    pub fn find(git: &Git, repo: &Repo, env: &Env, base: &str) -> Result<Self> {
        let named = Self::split(git, repo, base);
        let branch = named.as_ref().map_or(base, |(_, branch)| branch).to_owned();
        let address = |remote: &str, is_for_a_push| {
            let problem =
                Problem::refused(format!("the remote {remote} is no repository on GitHub"));
            Address::of_remote(git, env, remote, is_for_a_push).ok_or(problem.hint("git remote -v"))
        };
        let mut push_remote = push_remote(git, &branch)?;
        // In a fork, the local branch often follows `upstream`, where the user cannot push.
        if push_remote == "upstream" && remotes(git).iter().any(|it| it == "origin") {
            push_remote = "origin".into();
        }
        let source = address(&push_remote, true)?;
        let remote = named.map(|(remote, _)| remote).or_else(|| {
            let chosen = Address::chosen_by_gh(git, env, Some(&source.host))?;
            remotes(git)
                .into_iter()
                .find(|it| address(it, false).is_ok_and(|it| it.is(&chosen)))
        });
        let remote = remote.unwrap_or(push_remote.clone());
        Ok(Self {
            git: git.with_limit(NETWORK_TIME),
            target: address(&remote, false)?,
            remote,
            branch,
            push_remote,
            source,
        })
    }

    /// The remote and its branch, unless `base` is a local one.
    fn split(git: &Git, repo: &Repo, base: &str) -> Option<(String, String)> {
        let parts = |remote: String| {
            Some((
                base.strip_prefix(&remote)?.strip_prefix('/')?.to_owned(),
                remote,
            ))
        };
        let found = remotes(git)
            .into_iter()
            .find_map(parts)
            .map(|(branch, remote)| (remote, branch));
        found.filter(|_| matches!(repo.tip(base), Ok(None)))
    }

    /// Brings a base such as `origin/main` up to date. It need not be on GitHub.
    pub fn fetch_base(git: &Git, repo: &Repo, base: &str) -> Result<()> {
        let Some((remote, branch)) = Self::split(git, repo, base) else {
            return Ok(());
        };
        let refspec = format!("+{}:refs/remotes/{base}", branch_ref(&branch));
        let git = git.with_limit(NETWORK_TIME);
        fetch(&git, &remote, &refspec).map_err(|error| {
            let listing = git.call("ls-remote --exit-code --");
            match listing.args([&remote, &branch_ref(&branch)]).output() {
                Ok(it) if it.status.code() == Some(NO_SUCH_REF) => error,
                _ => outage(error),
            }
        })
    }

    /// Such as `origin/main`.
    pub fn base(&self) -> String {
        format!("{}/{}", self.remote, self.branch)
    }

    pub fn is_from_a_fork(&self) -> bool {
        !self.source.is(&self.target)
    }

    /// Refuses unless git can log in for a push. Nothing is sent.
    pub fn try_push(&self, commit: &Oid) -> Result<()> {
        let call = self.git.call("push --dry-run --no-verify --");
        call.args([
            &self.push_remote,
            &format!("{commit}:refs/heads/swarm/_probe"),
        ])
        .run()
    }

    /// Where the branch of a pull request is now. Its commits are here afterwards, under `keep`.
    pub fn head_of(&self, repo: &Repo, branch: &str, keep: &str) -> Result<Option<Oid>> {
        let (url, listed) = self.list(branch)?;
        let head = listed
            .split_whitespace()
            .next()
            .map(Oid::parse)
            .transpose()?;
        if let Some(head) = head.as_ref().filter(|it| !repo.has_object(it)) {
            fetch(&self.git, &url, &branch_ref(branch)).map_err(outage)?;
            self.git.edit_refs("fetch", &[RefEdit::Set(keep, head)])?;
        }
        Ok(head)
    }

    /// Brings the commits of a pull request here. GitHub keeps them after its branch is deleted.
    pub fn fetch_pull(&self, number: u64) -> Result<()> {
        fetch(&self.git, &self.remote, &format!("refs/pull/{number}/head"))
    }

    /// The URL that pushes go to, and what `git ls-remote` says of `branch` there.
    fn list(&self, branch: &str) -> Result<(String, String)> {
        let url = self.git.call("remote get-url --push --");
        let url = url.arg(&self.push_remote).text()?;
        let listing = self.git.call("ls-remote --");
        let listed = listing.args([&url, &branch_ref(branch)]).text();
        Ok((url, listed.map_err(outage)?))
    }

    /// It fails unless the branch is still at `expected`.
    pub fn push(&self, commit: &Oid, branch: &str, expected: Option<&Oid>) -> Result<()> {
        let (name, expected) = (branch_ref(branch), expected.map_or("", Oid::as_str));
        let call = self
            .git
            .call("push --quiet --no-follow-tags --recurse-submodules=no");
        let call = call.arg(format!("--force-with-lease={name}:{expected}"));
        let call = call.args(["--", &self.push_remote, &format!("{commit}:{name}")]);
        let error = match call.output() {
            Ok(it) if it.status.success() => return Ok(()),
            Ok(it) if it.status.code() != Some(PUSH_REFUSED) => {
                return Err(outage(failure("push", &it)));
            }
            Ok(it) => failure("push", &it),
            Err(error) => error,
        };
        // A connection that breaks late looks like a refusal, or like a hook that hangs.
        self.list(branch).and(Err(error))
    }
}

/// Marks a failure of git as one that is worth waiting out.
fn outage(error: anyhow::Error) -> anyhow::Error {
    Failure::Unavailable(describe(&error)).into()
}

fn fetch(git: &Git, from: &str, refspec: &str) -> Result<()> {
    let call = git.call(
        "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --",
    );
    call.args([from, refspec]).run()
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn each_form_of_url_names_its_repository() {
        for url in [
            "https://hub.example/me/app",
            "https://user:token@hub.example/me/app.git/",
            "ssh://git@hub.example:22/me/app.git",
            "git@hub.example:me/app.git",
        ] {
            assert_eq!(
                Address::parse(url).unwrap().to_string(),
                "hub.example/me/app"
            );
        }
        for url in ["/srv/me/app", "file:///me/app", "../a:b/c", "host:app"] {
            assert_eq!(Address::parse(url), None, "{url}");
        }
    }
}
