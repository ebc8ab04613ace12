//! A private PostgreSQL cluster on loopback, with a developer's database in it.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::{fs::chown, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;

use crate::support::{Sandbox, assert_has, assert_lacks, poll};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    sb: Sandbox,
    server: Child,
    port: u16,
    folder: TempDir,
}

impl Postgres {
    /// Also writes an .env that names the developer's database.
    pub fn start(sb: &Sandbox) -> Self {
        for client in ["psql", "createdb", "dropdb"] {
            sb.link_program(client, programs().join(client));
        }
        let folder = TempDir::new_in("/tmp").unwrap();
        if getuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut initdb = command("initdb", folder.path());
        let made = initdb.args([
            "--no-sync",
            "--auth=trust",
            "--username=dev",
            "--encoding=UTF8",
        ]);
        assert!(made.status().unwrap().success(), "{}", log(folder.path()));
        // Another test may take a free port first.
        let started = (0..5).find_map(|_| serve(folder.path()));
        let (server, port) = started.unwrap_or_else(|| panic!("{}", log(folder.path())));
        let sb = sb.clone();
        let postgres = Self {
            sb,
            server,
            port,
            folder,
        };
        postgres.query("create database precious");
        let url = postgres.url("precious");
        postgres.sb.write(".env", format!("DATABASE_URL={url}\n"));
        postgres
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://dev@127.0.0.1:{}/{database}", self.port)
    }

    fn query(&self, sql: &str) -> String {
        let psql = self.sb.command("psql").args(["-XqAt", "-c", sql]);
        psql.arg(self.url("postgres")).run().ok().stdout
    }

    /// Those that were made since the start.
    pub fn databases(&self) -> Vec<String> {
        let names = self.query("select datname from pg_database where not datistemplate");
        let new = names
            .lines()
            .filter(|name| !["postgres", "precious"].contains(name));
        new.map(String::from).collect()
    }

    #[track_caller]
    pub fn assert_as_it_was_found(&self) {
        assert_eq!(self.databases(), [""; 0]);
        assert_has(&self.query("select datname from pg_database"), "precious");
        let log = log(self.folder.path());
        assert_has(&log, "database=swarm_");
        assert_lacks(&log, "database=precious");
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.server), Signal::QUIT);
        let _ = self.server.wait();
    }
}

/// `None` if the server did not get its port.
fn serve(folder: &Path) -> Option<(Child, u16)> {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut postgres = command("postgres", folder);
    postgres.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-F"]);
    let mut server = postgres.arg("--log_connections=on").spawn().unwrap();
    let is_ready = poll("PostgreSQL has started", || {
        match server.try_wait().unwrap() {
            Some(_) => Some(false),
            None => log(folder)
                .contains("ready to accept connections")
                .then_some(true),
        }
    });
    is_ready.then_some((server, port))
}

fn command(program: &str, folder: &Path) -> Command {
    let log = File::create(folder.join("log")).unwrap();
    let mut command = Command::new(programs().join(program));
    command.current_dir(folder).env_clear();
    command
        .env("PGDATA", folder.join("data"))
        .env("LC_ALL", "C");
    command.stdout(log.try_clone().unwrap()).stderr(log);
    if getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn log(folder: &Path) -> String {
    fs::read_to_string(folder.join("log")).unwrap()
}

/// Neither Debian nor Homebrew puts the server on PATH.
fn programs() -> PathBuf {
    let parents = ["/usr/lib/postgresql", "/opt/homebrew/opt", "/usr/local/opt"];
    let installed = parents
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let folders = installed.map(|entry| entry.path().join("bin"));
    let newest = folders.filter(|bin| bin.join("initdb").exists()).max();
    newest.expect("PostgreSQL is missing: tests/run installs it")
}
