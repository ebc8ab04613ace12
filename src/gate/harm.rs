//! What a task's changes hold that may never land: secrets, copied files, large files, and links
//! that lead out of the repository. What the base holds already is no fault of the task's.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;

use crate::git::{Entry, FileVersions, Oid};
use crate::model::Revision;
use crate::plan::Task;
use crate::secrets::{FoundSecret, Scanner, SecretKind, is_dotenv};
use crate::text;
use crate::worktree::{Copies, Repository};

const LARGEST: ByteSize = ByteSize::mib(10);

/// The most faults that one refusal lists.
const LISTED: usize = 20;

/// Two files may well be alike if they are shorter than this.
const TELLING_BYTES: u64 = 32;

/// Keys in these formats cannot be told by their bytes.
const KEY_STORES: [&str; 2] = ["p12", "pfx"];

const TAKE_OUT: &str = "Take each secret out. Code reads it from the environment or from an \
    ignored file, and an example holds a placeholder.";
const MAKE_UP: &str = "A test makes its key or token as it runs. If the file must be committed \
    as it is, declare yourself blocked: the user can name that very file in this task's scope.";
const UNTRACK: &str = "A copied file is the user's own. Run `git rm --cached` on it, and keep it \
    ignored. Delete any copy that you made of it.";
const SHRINK: &str = "Remove a large file, or make it smaller. If it must be committed as it is, \
    declare yourself blocked: the user can name that very file in this task's scope.";
const RELINK: &str = "A link must be relative and stay inside the repository.";

/// Why `files`, which lead from `from` to `commit`, may never land.
pub fn refusal(
    repository: &Repository,
    revision: &Revision,
    task: &Task,
    [from, commit]: [&Oid; 2],
    files: &[FileVersions],
) -> Result<Option<String>> {
    let secrets = repository.secrets(revision);
    let mut search = Search {
        scanner: secrets.scanner()?,
        copies: Copies::find(&repository.git, revision)?,
        repository,
        revision,
        task,
        from,
        commit,
        files,
        old_secrets: None,
        faults: Vec::new(),
    };
    for file in files {
        if search.faults.len() < LISTED {
            search.look_at(file)?;
        }
    }
    let faults = &search.faults[..search.faults.len().min(LISTED)];
    let Some((first, _)) = faults.first() else {
        return Ok(None);
    };
    let mut refusal = format!("the branch holds what may never land: {first}\n");
    let mut fixes: Vec<&str> = Vec::new();
    for (place, (fault, fix)) in faults.iter().enumerate() {
        if place > 0 {
            writeln!(refusal, "- {fault}")?;
        }
        fixes.extend(Some(fix).filter(|fix| !fixes.contains(fix)));
    }
    write!(
        refusal,
        "{}\nThen commit. Only your net changes land, so the earlier commits can stay.",
        fixes.join("\n")
    )?;
    Ok(Some(secrets.hide(&refusal)))
}

struct Search<'a> {
    repository: &'a Repository,
    revision: &'a Revision,
    task: &'a Task,
    from: &'a Oid,
    commit: &'a Oid,
    files: &'a [FileVersions],
    scanner: Scanner<'a>,
    copies: Copies,
    /// The secrets that the changed files held before. They are read at the first finding.
    old_secrets: Option<HashSet<String>>,
    /// Each fault, with the advice on how to fix it.
    faults: Vec<(String, &'static str)>,
}

impl Search<'_> {
    fn look_at(&mut self, file: &FileVersions) -> Result<()> {
        let (repository, Some(new)) = (self.repository, &file.new) else {
            return Ok(());
        };
        let (repo, path) = (&repository.repo, new.path.to_string_lossy());
        let is_named = self.task.scope.writable().any(|it| it.names(&path));
        let is_allowed =
            |finding: &FoundSecret| is_named && !matches!(finding.kind, SecretKind::Known(_));
        let mut name = text::plain(&path);
        let in_name = self.scanner.scan(new.path.as_os_str().as_encoded_bytes())?;
        for finding in &in_name {
            name = name.replace(&finding.text, "…");
        }
        if repo.entry(self.from, &new.path).is_none() {
            for finding in in_name.iter().filter(|finding| !is_allowed(finding)) {
                self.add_secret(&format!("the name of {name}"), finding)?;
            }
            if self.copies.covers(&path) && self.revision.layout.checkout.join(&new.path).is_file()
            {
                let fault = format!("{name} is a file that swarm copies from the user's checkout");
                self.faults.push((fault, UNTRACK));
                return Ok(());
            }
        }
        let old = file.old.as_ref();
        let is_moved = old.is_some_and(|old| old.id == new.id);
        if new.is_link() && repo.leads_out(self.commit, &new.path)? {
            let old = old.filter(|old| is_moved && old.is_link());
            if !old.map_or(Ok(false), |old| repo.leads_out(self.from, &old.path))? {
                let fault = format!("{name} is a link that leads out of the repository");
                self.faults.push((fault, RELINK));
            }
        }
        if is_moved || new.is_submodule() {
            return Ok(());
        }

        if !is_named
            && let Some((fault, fix)) = self.fault_of_the_whole(old, new)?
            && !repository.git.holds_blob(self.from, &new.id)?
        {
            self.faults.push((format!("{name} {fault}"), fix));
            return Ok(());
        }
        for finding in self.findings_in(new)? {
            let line = finding.line.map(|line| format!(":{line}"));
            if !is_allowed(&finding) && self.faults.len() < LISTED {
                self.add_secret(&format!("{name}{}", line.unwrap_or_default()), &finding)?;
            }
        }
        Ok(())
    }

    fn fault_of_the_whole(
        &self,
        old: Option<&Entry>,
        new: &Entry,
    ) -> Result<Option<(String, &'static str)>> {
        let (repo, most) = (&self.repository.repo, LARGEST.as_u64());
        let size = repo.size_of(new)?;
        // A file that was too large already may change, and grow by as much as a new one may hold.
        let old_size = old.and_then(|old| repo.size_of(old).ok());
        if size > most + old_size.filter(|size| *size > most).unwrap_or(0) {
            let fault = format!("is {}, over the limit of {LARGEST}", ByteSize(size));
            return Ok(Some((fault, SHRINK)));
        }
        if (new.path.extension()).is_some_and(|end| KEY_STORES.iter().any(|store| end == *store)) {
            return Ok(Some(("is a store of private keys".into(), MAKE_UP)));
        }
        // An example that is made from a harmless .env is fine, and so is a vendored package.
        let alike = self
            .copies
            .own_files()
            .filter(|(path, length)| *length == size && size >= TELLING_BYTES && !is_dotenv(path));
        for (path, _) in alike {
            let copied = fs_err::read(self.revision.layout.checkout.join(path)).unwrap_or_default();
            if repo.with_bytes(new, |bytes| bytes == copied)? {
                let path = text::plain(&path.to_string_lossy());
                let fault = format!("is the user's ignored file {path} under another name");
                return Ok(Some((fault, UNTRACK)));
            }
        }
        Ok(None)
    }

    /// What Git LFS stores is pushed too.
    fn findings_in(&self, file: &Entry) -> Result<Vec<FoundSecret>> {
        self.repository.repo.with_bytes(file, |bytes| {
            let stored = lfs_file(bytes).map(|path| self.repository.common_dir.join(path));
            let is_small = |path: &PathBuf| path.metadata().is_ok_and(|it| it.len() <= LARGEST.0);
            match stored.filter(is_small) {
                Some(path) => self.scanner.scan(&fs_err::read(path)?),
                None => self.scanner.scan(bytes),
            }
        })?
    }

    fn add_secret(&mut self, place: &str, finding: &FoundSecret) -> Result<()> {
        let old_secrets = self.old_secrets.take().unwrap_or_else(|| {
            let old = self.files.iter().filter_map(|file| file.old.as_ref());
            let names = old
                .clone()
                .map(|old| old.path.as_os_str().as_encoded_bytes());
            // A partial clone may lack an old file. Then the search with git below decides.
            let scans = old.map(|old| self.findings_in(old));
            let scans = scans.chain(names.map(|name| self.scanner.scan(name)));
            scans.flatten().flatten().map(|it| it.text).collect()
        });
        let old_secrets = self.old_secrets.insert(old_secrets);
        if old_secrets.contains(&finding.text) {
            return Ok(());
        }
        if self.repository.git.holds_text(self.from, &finding.text)? {
            old_secrets.insert(finding.text.clone());
            return Ok(());
        }
        let fix = match finding.kind {
            SecretKind::Known(_) => TAKE_OUT,
            SecretKind::PrivateKey | SecretKind::Token(_) => MAKE_UP,
        };
        let fault = format!("{place} holds {}", finding.kind);
        self.faults.push((text::plain(&fault), fix));
        Ok(())
    }
}

/// Below the git folder, the file that these bytes point at.
fn lfs_file(bytes: &[u8]) -> Option<PathBuf> {
    let pointer = bytes.strip_prefix(b"version https://git-lfs.github.com/spec/v1\noid sha256:")?;
    let (id, size) = str::from_utf8(pointer).ok()?.split_once("\nsize ")?;
    let is_pointer =
        id.bytes().all(|byte| byte.is_ascii_hexdigit()) && size.trim_end().parse::<u64>().is_ok();
    let folders = format!("lfs/objects/{}/{}", id.get(..2)?, id.get(2..4)?);
    is_pointer.then(|| Path::new(&folders).join(id))
}
