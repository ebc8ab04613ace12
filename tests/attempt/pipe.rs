//! A whole attempt that cannot read the user's repository or the mission's folder. Its only way
//! to a real coordinator is a pipe, which the test cuts and restores.
#![cfg(target_os = "linux")]

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules,
};
use swarm::attempt::remote;
use swarm::process::{Env, block_on};
use swarm::state::{Files, Project};
use swarm::supervisor::{Relay, Supervisor};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use crate::support::*;

/// From now on, this thread and all that it starts can reach anything but `closed`.
fn shut_out_of(closed: &Path) {
    let around = closed
        .ancestors()
        .skip(1)
        .flat_map(|it| it.read_dir().unwrap());
    let open = around.map(|entry| entry.unwrap().path());
    let open = open.filter(|path| path.canonicalize().is_ok_and(|it| !closed.starts_with(it)));
    // A fence lists the folders above what it hides.
    let all = AccessFs::from_all(ABI::V2) & !AccessFs::ReadDir;
    let rules = Ruleset::default()
        .handle_access(all)
        .unwrap()
        .create()
        .unwrap();
    let rules = rules.add_rules(path_beneath_rules(open, all)).unwrap();
    rules.restrict_self().unwrap();
    assert!(fs_err::read(closed.join(".git/HEAD")).is_err());
}

fn halves(stream: UnixStream) -> Result<(OwnedReadHalf, OwnedWriteHalf)> {
    stream.set_nonblocking(true)?;
    Ok(tokio::net::UnixStream::from_std(stream)?.into_split())
}

/// Runs an attempt in `folder` on a thread of its own, over each pipe that it is sent.
fn far_end(
    sb: &Sandbox,
    folder: &str,
    env: Env,
) -> (
    mpsc::UnboundedSender<UnixStream>,
    std::thread::JoinHandle<Result<()>>,
) {
    let (closed, folder) = (sb.dir.clone(), sb.at(sb.root().join(folder)).dir);
    let (sender, mut pipes) = mpsc::unbounded_channel();
    let thread = std::thread::spawn(move || {
        shut_out_of(&closed);
        let connect = async || halves(pipes.recv().await.context("the test is over")?);
        let exe = Path::new(env!("CARGO_BIN_EXE_swarm"));
        block_on(remote::work(&folder, env, exe, connect))
    });
    (sender, thread)
}

/// Serves a new pipe until `is_time` holds, and then cuts it.
async fn serve_until(
    relay: &mut Relay<'_>,
    far: &mpsc::UnboundedSender<UnixStream>,
    is_time: impl Fn() -> bool,
) {
    let (here, there) = UnixStream::pair().unwrap();
    far.send(there).unwrap();
    let (reader, writer) = halves(here).unwrap();
    let time_has_come = async {
        while !is_time() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        served = relay.serve(reader, writer) => served.unwrap(),
        came = tokio::time::timeout(Duration::from_secs(90), time_has_come) => came.unwrap(),
    }
}

/// One test, since an attempt changes the working folder of its process.
#[test]
fn an_attempt_works_on_while_its_pipe_is_cut() {
    let sb = Sandbox::new();
    sb.config("check: sh test.sh");
    sb.plan([task("first"), task("far").with("needs", ["first"])]);
    let cannot_read = format!("if cat {}/README.md; then note leak; fi", sb.dir.display());
    sb.agent(
        "far",
        &[
            &format!("{cannot_read}; cat first/work.txt; swarm claim extra.txt; hold one; work"),
            "echo Said in the dark; put extra.txt; commit; hold two",
            "promise",
        ],
    );
    // With this lock, the coordinator takes the test for the task's supervisor.
    let (files, slug) = (Files::new(&sb.path(".git")), "far".parse().unwrap());
    let lock = files.task_lock("far").take().unwrap();
    sb.launch();
    sb.until_staged("first");
    let project = Rc::new(Project::of_launch(&files).unwrap().unwrap());
    let (far, attempt) = far_end(&sb, "far", project.env.clone());
    let is_held = |name: &str| !sb.noted(&format!("{name}.held")).is_empty();

    block_on(async {
        let supervisor = Supervisor::new(&project, &slug, lock, |_| {})?;
        let mut relay = Relay::new(&supervisor, supervisor.begin()?.unwrap());
        serve_until(&mut relay, &far, || is_held("one")).await;

        sb.release("one");
        sb.until_held("two");
        sb.swarm(&["send", "far", "Sent in the dark"]).ok();
        assert!(!sb.has_file("worker/far", "far/work.txt"));
        assert_eq!(sb.task("far").turns, 1);
        let has_message = || {
            !files
                .record(&slug)
                .read()
                .unwrap()
                .unwrap()
                .messages
                .is_empty()
        };
        serve_until(&mut relay, &far, has_message).await;
        assert!(sb.has_file("worker/far", "far/work.txt"));

        let (other, rival) = far_end(&sb, "rival", project.env.clone());
        serve_until(&mut relay, &other, || false).await;
        assert_has(
            &rival.join().unwrap().unwrap_err().to_string(),
            "has an attempt already",
        );

        sb.release("two");
        serve_until(&mut relay, &far, || attempt.is_finished()).await;
        anyhow::Ok(())
    })
    .unwrap();

    attempt.join().unwrap().unwrap();
    sb.wait().ok();
    assert!(sb.noted("leak").is_empty() && !sb.root().join("repo.worktrees/far").exists());
    assert_has(&sb.prompt("far", 3), "Sent in the dark");
    let logs = sb.swarm(&["logs", "far"]).ok().stdout;
    assert_eq!(logs.matches("Said in the dark").count(), 1);
    sb.merge().ok();
    assert!(sb.has_file("main", "extra.txt") && sb.has_file("main", "first/work.txt"));
}
