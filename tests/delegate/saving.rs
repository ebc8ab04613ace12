//! What the saves around a writing job keep out of git, and still take back.

use crate::support::*;

fn write(sb: &Sandbox) -> Output {
    sb.delegate(&["--mode", "accept-edits", "Edit"]).ok()
}

#[test]
fn a_secret_that_a_job_has_unignored_stays_out_of_git_and_comes_back() {
    let sb = Sandbox::with_script(&["put .gitignore other; put .env spoilt; echo Done"]);
    sb.commit(&[(".gitignore", ".env\n")]);
    sb.write(".env", "planted\n");
    write(&sb).says("M .env");
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.read(".env"), "planted\n");
    assert_eq!(sb.sh("git log --all --oneline -- .env"), "");
}

#[test]
fn neither_a_copied_file_nor_a_growing_log_goes_into_git_with_each_job() {
    let sb = Sandbox::with_script(&["echo more >>debug.log; echo Done"]);
    sb.config("delegate: { agent: scripted }\ncopy: [.env]");
    sb.sh("echo planted >.env; head -c 2000000 /dev/zero >debug.log");
    write(&sb).says("M debug.log");
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.read("debug.log").len(), 2_000_000);
    assert_eq!(sb.sh("git log --all --oneline -- .env debug.log"), "");
}
