//! A host with a home of its own. Each connection starts an `sshd -i`, so no port is open.

use std::path::{Path, PathBuf};

use crate::support::*;

/// As root, sshd wants a user and a folder of its own. It gets them in a private view of the disk.
const SERVER: &str = r#"cd "$(dirname "$0")"
[ ! -e down ] || exit 1
if [ "$(id -u)" = 0 ] && [ -z "$1" ]; then exec unshare --mount "$0" inside; fi
if [ -n "$1" ]; then
  { grep -v ^sshd: /etc/passwd | sed 's/^root:x:/root:*:/'; echo sshd:x:999:999::/:/bin/false; } >passwd.$$
  mount -t tmpfs none /run && mkdir /run/sshd && mount --bind passwd.$$ /etc/passwd
fi
echo $$ >>connections
exec $SSHD -i -f sshd_config"#;

pub struct Host {
    /// The sandbox, seen from the host's home.
    pub home: Sandbox,
    server: Sandbox,
}

/// The command that starts the system's server, or the one that tests/run has unpacked.
fn sshd() -> String {
    if Path::new("/usr/sbin/sshd").exists() {
        return "/usr/sbin/sshd".into();
    }
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/sshd/usr");
    let libraries = top.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    let mut command = format!(
        "env LD_LIBRARY_PATH={} {}/sbin/sshd",
        libraries.display(),
        top.display()
    );
    for (option, name) in [("SshdSessionPath", "session"), ("SshdAuthPath", "auth")] {
        let program = top.join(format!("lib/openssh/sshd-{name}"));
        if program.exists() {
            command += &format!(" -o{option}={}", program.display());
        }
    }
    command
}

impl Sandbox {
    /// Its login shell has the sandbox's programs and `$NOTES`, and none of its other variables.
    pub fn host(&self, name: &str) -> Host {
        let server = self.at(self.root().join(name));
        let (home, top) = (server.at("home"), server.dir.display());
        server.sh("ssh-keygen -qt ed25519 -N '' -f key");
        server.write_script("serve", &SERVER.replace("$SSHD", &sshd()));
        let notes = self.notes();
        let settings = format!(
            "HostKey {top}/key\nAuthorizedKeysFile {top}/key.pub\nStrictModes no\nUsePAM no\n\
             PermitUserRC no\nSetEnv HOME={top}/home SHELL=/bin/sh NOTES={}\n\
             ForceCommand cd; echo Welcome; exec sh -c \"$SSH_ORIGINAL_COMMAND\"\n",
            notes.display()
        );
        server.write("sshd_config", settings);
        let profile = self.sh("echo export PATH=$HOME/../bin:$PATH TMPDIR=$TMPDIR LANG=$LANG");
        home.write(
            ".profile",
            format!(
                "{profile} npm_config_offline=true HTTPS_PROXY=http://127.0.0.1:9 HOST={name}\n"
            ),
        );

        let config = self.home().join(".ssh/config");
        let entry = format!(
            "Host {name}\nProxyCommand {top}/serve\nIdentityFile {top}/key\n\
             StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
        );
        let others = std::fs::read_to_string(&config).unwrap_or_default();
        self.write(&config, others + &entry);
        // ssh takes the home folder from the password file.
        let ssh = format!("exec /usr/bin/ssh -F {} \"$@\"", config.display());
        self.write_script(self.bin().join("ssh"), &ssh);
        Host { home, server }
    }
}

impl Host {
    /// Closes every connection, and refuses new ones.
    pub fn cut(&self) {
        self.server.write("down", "");
        self.drop_connections();
    }

    pub fn drop_connections(&self) {
        let noted = std::fs::read_to_string(self.server.path("connections")).unwrap_or_default();
        let is_ours = |pid: &u32| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/comm"));
            status.is_ok_and(|name| name.starts_with("sshd"))
        };
        let mut pids = Vec::from_iter(noted.lines().flat_map(str::parse).filter(is_ours));
        // The session of a user who is not root has a process of its own.
        for pid in pids.clone() {
            let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
            let children = children.unwrap_or_default();
            pids.extend(children.split(' ').flat_map(str::parse).filter(is_ours));
        }
        kill(&pids);
    }

    pub fn mend(&self) {
        fs_err::remove_file(self.server.path("down")).unwrap();
    }

    /// The folder of each site that is there, with `kind` being `sites` or `private`.
    pub fn folders(&self, kind: &str) -> Vec<PathBuf> {
        let entries = self.home.path(".local/share/swarm").join(kind).read_dir();
        let entries = entries.into_iter().flatten().flatten();
        entries.map(|it| it.path()).collect()
    }

    pub fn site(&self, slug: &str) -> Sandbox {
        let is_its = |it: &PathBuf| it.to_string_lossy().contains(&format!("/swarm-{slug}-"));
        let folder = self.folders("sites").into_iter().find(is_its);
        self.home.at(folder.unwrap())
    }

    #[track_caller]
    pub fn assert_tidy(&self) {
        let left = [self.folders("sites"), self.folders("private")].concat();
        assert!(left.is_empty(), "{left:?}");
    }

    /// The files below its home that hold `text`.
    pub fn files_with(&self, text: &str) -> String {
        let search = ["-rlF", "--exclude-dir=bin", "--devices=skip", text, "."];
        self.home.command("grep").args(search).run().stdout
    }
}
