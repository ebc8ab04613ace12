//! Makes commits and moves refs, without touching any checkout.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::command::failure;
use super::{Entry, Git, Oid, Repo};
use crate::error::Problem;

/// A key that has not signed by now is waiting for a passphrase or a touch.
const SIGNING_TIME: Duration = Duration::from_secs(60);

/// The result of a merge in memory. Conflicted files hold markers in `tree`.
pub struct Merged {
    pub tree: Oid,
    pub conflicts: Vec<String>,
    /// The versions of the conflicted files, each with git's number for its side.
    stages: Vec<(String, Entry)>,
}

impl Merged {
    /// A conflicted file where the sides parted, on the side that is merged into, and on the other.
    pub fn versions(&self, path: &Path) -> [Option<&Entry>; 3] {
        ["1", "2", "3"].map(|side| {
            let mut stages = self.stages.iter();
            let found = stages.find(|(stage, file)| stage == side && file.path == path);
            found.map(|(_, file)| file)
        })
    }
}

/// A change to the ref with this full name.
pub enum RefEdit<'a> {
    /// Sets the ref, whatever it points at now.
    Set(&'a str, &'a Oid),
    /// Fails if the ref exists.
    Create(&'a str, &'a Oid),
    Move {
        name: &'a str,
        from: &'a Oid,
        to: &'a Oid,
    },
    /// Fails unless the ref still points at this commit.
    Delete(&'a str, &'a Oid),
}

impl Git {
    /// Applies all of `edits` or none.
    pub fn edit_refs(&self, why: &str, edits: &[RefEdit]) -> Result<()> {
        let mut script = String::from("start\n");
        for edit in edits {
            match edit {
                RefEdit::Set(name, to) => writeln!(script, "update {name} {to}"),
                RefEdit::Create(name, to) => writeln!(script, "create {name} {to}"),
                RefEdit::Move { name, from, to } => writeln!(script, "update {name} {to} {from}"),
                RefEdit::Delete(name, from) => writeln!(script, "delete {name} {from}"),
            }?;
        }
        let call = self
            .call("update-ref --stdin -m")
            .arg(format!("swarm: {why}"));
        call.input(script + "commit\n").run()
    }

    /// Whether [`Self::merge_in_memory`] follows the attributes of the tree that it merges into,
    /// as `git merge` does. Older gits take them from the checkout.
    pub fn merges_faithfully_in_memory(&self) -> Result<bool> {
        Ok(self.version()? >= (2, 43))
    }

    pub fn merge_in_memory(&self, onto: &Oid, commit: &Oid) -> Result<Merged> {
        self.merge_tree(None, onto, commit)
    }

    /// Makes in `onto` the changes that lead from `from` to `to`, whatever history the three share.
    pub fn apply_in_memory(&self, from: &Oid, to: &Oid, onto: &Oid) -> Result<Merged> {
        let repo = Repo::open(self.dir())?;
        let (ours, theirs) = (repo.tree_of(onto)?, repo.tree_of(to)?);
        if ours == repo.tree_of(from)? {
            return Ok(Merged {
                tree: theirs,
                conflicts: Vec::new(),
                stages: Vec::new(),
            });
        }
        if self.version()? >= (2, 40) {
            return self.merge_tree(Some(from), onto, to);
        }
        // This git cannot be told where the two sides parted, so they get `from` as their parent.
        let child = |tree| self.private_commit(tree, &[from], "One side of a merge");
        self.merge_tree(None, &child(&ours)?, &child(&theirs)?)
    }

    fn merge_tree(&self, from: Option<&Oid>, onto: &Oid, commit: &Oid) -> Result<Merged> {
        let git = self.with_variable("GIT_ATTR_SOURCE", onto);
        let git = if self.merges_faithfully_in_memory()? {
            &git
        } else {
            self
        };
        let call = git.call("merge-tree --write-tree --no-messages -z");
        let call = call.args(from.map(|from| format!("--merge-base={from}")));
        let output = call.args([onto, commit]).output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split('\0').filter(|field| !field.is_empty());
        // Exit 1 means a conflict, but also a bad argument.
        let tree = fields.next().and_then(|id| Oid::parse(id).ok());
        let tree = tree.ok_or_else(|| failure("merge-tree", &output))?;
        let (mut conflicts, mut stages) = (Vec::<String>::new(), Vec::new());
        for field in fields {
            let (header, path) = field.split_once('\t').unwrap_or_default();
            let [mode, id, stage] = header.split(' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("git printed {field:?} where a conflicted file belongs");
            };
            conflicts.push(path.into());
            let (path, mode, id) = (path.into(), mode.into(), Oid::parse(id)?);
            stages.push((stage.into(), Entry { path, mode, id }));
        }
        conflicts.dedup();
        if conflicts.is_empty() && !output.status.success() {
            // Some conflicts over renamed folders name no file.
            conflicts.push("a renamed folder".into());
        }
        Ok(Merged {
            tree,
            conflicts,
            stages,
        })
    }

    pub fn signs_commits(&self) -> Result<bool> {
        let setting = self.call("config --type=bool commit.gpgSign").output()?;
        Ok(setting.stdout.starts_with(b"true"))
    }

    /// A commit by the user. `commit-tree` ignores `commit.gpgSign`, hence `sign`.
    pub fn commit_tree(
        &self,
        tree: &Oid,
        parents: &[&Oid],
        message: &str,
        sign: bool,
    ) -> Result<Oid> {
        let hurried = self.with_limit(self.limit().min(SIGNING_TIME));
        let mut call = hurried.call("commit-tree").args(sign.then_some("-S"));
        for parent in parents {
            call = call.arg("-p").arg(parent);
        }
        call.arg(tree)
            .input(format!("{}\n", message.trim_end()))
            .oid()
    }

    /// A commit for swarm's own use, which needs no identity and never lands.
    pub fn private_commit(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let git = self.with_setting("user.name", "swarm");
        let git = git.with_setting("user.email", "swarm@localhost");
        git.commit_tree(tree, parents, message, false)
    }

    /// Refuses unless git knows who the user is, without guessing from the machine's name.
    pub fn require_identity(&self) -> Result<()> {
        let git = self.with_setting("user.useConfigOnly", "true");
        let known = |variable| git.call("var").arg(variable).succeeds();
        if known("GIT_AUTHOR_IDENT")? && known("GIT_COMMITTER_IDENT")? {
            return Ok(());
        }
        let fix = "git config --global user.name 'Your Name' && \
            git config --global user.email you@example.com";
        Err(
            Problem::refused("git does not know who you are, so nothing could be committed")
                .hint(fix)
                .into(),
        )
    }

    /// The address under which the user writes commits.
    pub fn user_email(&self) -> Result<String> {
        Ok(self.user()?.1)
    }

    /// The user's name and address.
    pub fn user(&self) -> Result<(String, String)> {
        let identity = self.call("var GIT_AUTHOR_IDENT").text()?;
        let mut parts = identity.split(['<', '>']).map(|it| it.trim().to_owned());
        Ok(parts.next().zip(parts.next()).unwrap_or_default())
    }

    pub fn require_recent_version(&self) -> Result<()> {
        if self.version()? >= (2, 39) {
            return Ok(());
        }
        let problem = Problem::refused("this git is too old");
        Err(problem.hint("install git 2.39 or newer").into())
    }

    /// Those of `names` that have a hook, in the folder `hooks` or, since git 2.54, in the config.
    pub fn hooks_among(&self, hooks: &Path, names: &[&'static str]) -> Result<Vec<&'static str>> {
        let configured = self.settings(r"^hook\..*\.event$")?;
        let is_set = |name: &&str| {
            rustix::fs::access(hooks.join(name), rustix::fs::Access::EXEC_OK).is_ok()
                || configured.iter().any(|(_, event)| event == name)
        };
        Ok(names.iter().copied().filter(is_set).collect())
    }
}
