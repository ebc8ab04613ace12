//! The sockets that would lend a command the user's keys or rights.

use std::os::unix::net::UnixListener;

use crate::support::*;
use crate::{PLANTED, plant, project, seen_by_a_worker};

const CONNECT: &str = r#"python3 -c 'import socket, sys
socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print("connected")'"#;

#[test]
fn the_users_key_agent_and_tmux_are_closed_and_a_tests_own_work() {
    let sb = project("");
    plant(&sb, &[".netrc"]);
    let socket = sb.tmp().join("agent");
    let _agent = sb.command("ssh-agent").arg("-Da").arg(&socket).spawn();
    until("the agent listens", || socket.exists());
    sb.set_env("SSH_AUTH_SOCK", &socket);
    sb.sh("ssh-keygen -qt ed25519 -N '' -C users-key -f ~/key; ssh-add ~/key; rm ~/key*");
    let seen = seen_by_a_worker(
        &sb,
        "ln $TMPDIR/agent $TMPDIR/hard; ln -s agent $TMPDIR/soft
        for name in agent hard soft; do SSH_AUTH_SOCK=$TMPDIR/$name ssh-add -l; done
        tmux -S $TMPDIR/tmux-$(id -u)/default run-shell 'cat ~/.netrc >$TMPDIR/got'; cat $TMPDIR/got
        tmux -L own new-session -d \\; display -p 'its own tmux' \\; kill-server",
    );
    assert_eq!(seen.matches("Permission denied").count(), 4, "{seen}");
    assert_lacks(&seen, "users-key");
    assert_lacks(&seen, PLANTED);
    assert_has(&seen, "its own tmux");
}

#[test]
fn docker_is_closed_unless_the_project_uses_it() {
    for (file, is_open) in [("Dockerfile", false), ("compose.yaml", true)] {
        let sb = project("");
        let socket = sb.tmp().join("docker.sock");
        let _docker = UnixListener::bind(&socket).unwrap();
        sb.set_env("DOCKER_HOST", format!("unix://{}", socket.display()));
        sb.commit(&[(file, "")]);
        let seen = seen_by_a_worker(&sb, &format!("{CONNECT} $TMPDIR/docker.sock"));
        assert_eq!(seen == "connected", is_open, "{seen}");
        let report = sb.swarm(&["report"]).text();
        assert_eq!(report.contains("docker.sock]"), !is_open, "{report}");
    }
}

#[test]
fn swarm_signs_what_lands_with_a_key_that_no_worker_can_read() {
    let sb = project("");
    sb.sh(
        "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id; git config gpg.format ssh
        git config user.signingKey ~/.ssh/id; git config commit.gpgSign true",
    );
    assert_has(&seen_by_a_worker(&sb, "cat ~/.ssh/id"), "Permission denied");
    sb.merge();
    assert_has(
        &sb.git(&["cat-file", "commit", "main"]),
        "BEGIN SSH SIGNATURE",
    );
}

#[test]
fn each_worker_has_a_tmux_of_its_own() {
    let sb = project("");
    sb.plan([task("a"), task("b")]);
    for slug in ["a", "b"] {
        let starts = "tmux new-session -d 'touch made-by-tmux; tmux wait-for -S made; sleep 600'";
        let waits = "tmux wait-for made; rm made-by-tmux; hold $SWARM_TASK; finish";
        sb.agent(slug, &[&format!("{starts}; {waits}")]);
    }
    sb.launch();
    sb.until_held("a");
    sb.until_held("b");
    sb.release("a");
    sb.release("b");
    sb.wait().ok();
}
