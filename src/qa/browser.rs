//! The browser that the QA agent drives: Chrome or Chromium, through Playwright's MCP server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::agent::McpServer;
use crate::error::Problem;
use crate::fence;
use crate::process::{Env, Launcher};
use crate::text;

/// The release that the tests run.
const PACKAGE: &str = "@playwright/mcp@0.0.88";
const DOWNLOAD_TIME: Duration = Duration::from_mins(5);

const BROWSERS: [&str; 6] = [
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];

pub struct Browser {
    pub program: PathBuf,
    /// Starts the MCP server.
    server: Vec<String>,
}

impl Browser {
    /// A snap cannot start inside the fence, so it serves only where there is none.
    pub fn find(env: &Env, dir: &Path, is_fenced: bool) -> Result<Self, Problem> {
        let named = env.get("SWARM_BROWSER");
        let names = named.map_or(BROWSERS.to_vec(), |name| vec![name]);
        let found = names.iter().flat_map(|name| env.which_all(name, dir));
        let (snaps, usable): (Vec<_>, Vec<_>) = found.partition(|it| is_fenced && is_snap(it));
        let program = usable
            .into_iter()
            .next()
            .ok_or_else(|| match (snaps.first(), named) {
                (Some(snap), _) => {
                    let cause = "is a snap, which cannot start inside the fence";
                    Problem::refused(format!("the browser {} {cause}", snap.display())).hint(
                        "install Google Chrome, or run `npx playwright install chromium` and name \
                     its program in SWARM_BROWSER",
                    )
                }
                (None, Some(named)) => {
                    Problem::refused(format!("SWARM_BROWSER names {named}, which is no program"))
                        .hint("correct it, or: unset SWARM_BROWSER")
                }
                (None, None) => Problem::refused("QA of a web app needs Chrome or Chromium")
                    .hint("install one, or name its program in SWARM_BROWSER"),
            })?;
        let installed = env.which("playwright-mcp", dir).map(|path| (path, &[][..]));
        let fetched = || Some((env.which("npx", dir)?, &["--yes", PACKAGE][..]));
        let (path, arguments) = installed.or_else(fetched).ok_or_else(|| {
            Problem::refused("QA of a web app needs Node.js, to run Playwright")
                .hint(format!("install Node.js, then: npm install -g {PACKAGE}"))
        })?;
        let mut server = vec![path.to_string_lossy().into_owned()];
        server.extend(arguments.iter().map(|&argument| argument.into()));
        Ok(Self { program, server })
    }

    /// Runs the server once first: an agent would not wait for a download, nor say that it failed.
    pub async fn server(&self, launcher: &Launcher, output: &Path) -> Result<McpServer> {
        let words: Vec<_> = self.server.iter().map(|word| text::quote(word)).collect();
        let command = format!("{} --version", words.join(" "));
        let ran = launcher.shell(&command, "", DOWNLOAD_TIME).await?;
        if !ran.passed() {
            let problem = Problem::refused(format!("Playwright cannot start: {}", ran.failure()));
            let hint = (launcher.fence.as_ref()).and_then(|it| fence::hint(&ran.output, it));
            let hint = hint.unwrap_or_else(|| format!("npm install -g {PACKAGE}"));
            return Err(problem.hint(hint).into());
        }
        let mut argv = self.server.clone();
        argv.extend(["--headless", "--isolated", "--viewport-size=1280x800"].map(Into::into));
        argv.push(format!("--executable-path={}", self.program.display()));
        argv.push(format!("--output-dir={}", output.display()));
        // Chromium's own sandbox cannot start inside the fence, or as root.
        if launcher.fence.is_some() || rustix::process::geteuid().is_root() {
            argv.push("--no-sandbox".into());
        }
        Ok(McpServer {
            name: "browser".into(),
            argv,
        })
    }
}

/// A snap's command is a link to `snap`. Ubuntu's `chromium-browser` is a script that runs one.
fn is_snap(program: &Path) -> bool {
    let is_short = program.metadata().is_ok_and(|about| about.len() < 64 << 10);
    let runs_one = || fs_err::read_to_string(program).is_ok_and(|it| it.contains("/snap/bin/"));
    program.canonicalize().is_ok_and(|it| it.ends_with("snap")) || is_short && runs_one()
}
