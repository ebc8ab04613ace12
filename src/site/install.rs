//! Finds this version of swarm on a site, or brings it there, and connects to it.

use std::env::consts::{ARCH, OS};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;

use super::connection::{Connection, MARK, output};
use super::{Location, Site, SiteFolder, wire};
use crate::error::Problem;
use crate::text::quote;
use crate::worktree::Repository;

/// The hidden subcommands that print the version, join a pipe to the site's process, and run that.
pub const BUILD: &str = "__build";
pub const CONNECT: &str = "__connect";
pub const SERVE: &str = "__site";

const UPLOAD_TIME: Duration = Duration::from_mins(15);

/// Two programs that print the same can work together.
pub fn build() -> String {
    format!("{}+{}", env!("CARGO_PKG_VERSION"), wire::VERSION)
}

impl Site {
    /// The pipe to the site's own process, or why it did not open. An error is sure to last.
    pub(super) async fn connect(
        &mut self,
        repository: &Repository,
        folder: &SiteFolder,
    ) -> Result<Result<Connection, String>> {
        let about = fs_err::metadata(&repository.exe)?;
        let own = format!("{}/bin/{:x}-{:x}", self.root(), about.len(), about.mtime());
        let script = self.search(&own, folder)?;
        let mut is_brought = false;
        loop {
            let command = self.command(&repository.env, &["sh", "-c", &script], false)?;
            let mut connection = Connection::open(command)?;
            let found = match connection.first_line().await {
                Ok(line) => line,
                Err(why) if why.contains("executable file not found") => {
                    return Err(self.unfit("has no sh", "use an image with sh and git"));
                }
                Err(why) => return Ok(Err(why)),
            };
            match found.split_once(' ').unwrap_or_default() {
                ("found", program) => {
                    self.program = Some(program.into());
                    return Ok(connection.first_line().await.map(|_| connection));
                }
                ("lacks", _) => {
                    return Err(self.unfit("has no git", "install git 2.39 or newer there"));
                }
                (_, why) if is_brought => {
                    let cause = format!("cannot run this machine's swarm: {why}");
                    return Err(self.unfit(&cause, &self.advice_to_install()));
                }
                (_, system) => self.require_same_platform(system)?,
            }
            if let Err(why) = self.bring(repository, &own).await? {
                return Ok(Err(format!("swarm could not be copied there: {why}")));
            }
            is_brought = true;
        }
    }

    /// A script of one line, so that any login shell passes it on.
    fn search(&self, own: &str, folder: &SiteFolder) -> Result<String> {
        let (build, folder) = (build(), folder.to_argument()?);
        let known = Vec::from_iter(self.program.as_deref().map(quote)).concat();
        Ok(format!(
            "echo; if ! command -v git >/dev/null; then echo {MARK}lacks git; exit; fi; \
             for it in {known} {own}/swarm swarm .cargo/bin/swarm .local/bin/swarm; do \
             if [ \"$(\"$it\" {BUILD} 2>/dev/null)\" = {build} ]; then \
             echo \"{MARK}found $it\"; exec \"$it\" {CONNECT} {folder}; fi; done; \
             echo {MARK}missing $(uname -sm) $({own}/swarm {BUILD} 2>&1); cat >/dev/null"
        ))
    }

    /// `system` starts with what `uname -sm` printed there.
    fn require_same_platform(&self, system: &str) -> Result<()> {
        let system = system.to_lowercase();
        let system = system
            .replace("darwin", "macos")
            .replace("arm64", "aarch64");
        let theirs = Vec::from_iter(system.split(' ').take(2)).join(" on ");
        if theirs == format!("{OS} on {ARCH}") {
            return Ok(());
        }
        let cause = format!(
            "lacks this version of swarm, and cannot run this machine's: it is {theirs}, and this \
             is {OS} on {ARCH}"
        );
        Err(self.unfit(&cause, &self.advice_to_install()))
    }

    /// Both programs go through one pipe, and appear there in one step.
    async fn bring(&self, repository: &Repository, own: &str) -> Result<Result<(), String>> {
        let mut programs = fs_err::read(&repository.exe)?;
        let first = programs.len();
        programs.extend(fs_err::read(repository.exe.with_file_name("swarm-hook"))?);
        let (both, second) = (programs.len(), programs.len() - first);
        let script = format!(
            "set -e; umask 077; mkdir -p {own}; cd {own}; head -c {both} >$$; \
             [ $(wc -c <$$) -eq {both} ]; tail -c {second} $$ >$$.hook; head -c {first} $$ >$$.swarm; \
             rm $$; chmod +x $$.*; mv $$.hook swarm-hook; mv $$.swarm swarm"
        );
        let command = self.command(&repository.env, &["sh", "-c", &script], false)?;
        Ok(output(command, &programs, UPLOAD_TIME).await?.map(drop))
    }

    fn advice_to_install(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        match self.location {
            Location::Job(_) => {
                format!("add swarm {version} to the image, as examples/cluster/Dockerfile does")
            }
            Location::Host(_) => format!("install swarm {version} there, with `cargo install`"),
        }
    }

    fn unfit(&self, cause: &str, fix: &str) -> anyhow::Error {
        let what = match &self.location {
            Location::Job(_) => "the image",
            Location::Host(host) => host,
        };
        Problem::refused(format!("{what} {cause}")).hint(fix).into()
    }
}
