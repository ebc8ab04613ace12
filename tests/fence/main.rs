//! What agents and checks can read and reach. Every secret is planted by its test, and every server
//! is the test's own, on loopback or in a network that the test has made.

// Only Linux confines the network, and has namespaces to test that in.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod network;
mod own_network;
mod packages;
mod reading;
mod sockets;
mod variables;

use support::*;

/// What every planted file and variable holds.
const PLANTED: &str = "planted-8f3kd92jf8s7";

/// A repository with one task, `a`, and `config` besides its check.
fn project(config: &str) -> Sandbox {
    let sb = Sandbox::new();
    sb.config(&format!("check: sh test.sh\n{config}"));
    sb.plan([task("a")]);
    sb
}

/// A snippet that notes all that `script` prints under `name`, however it ends.
fn noting(name: &str, script: &str) -> String {
    format!("note {name} \"$(set +e; exec 2>&1\n{script}\n)\"\n")
}

/// What `script` prints when a worker runs it. The mission is finished afterwards.
fn seen_by_a_worker(sb: &Sandbox, script: &str) -> String {
    sb.agent("a", &[&format!("{}finish", noting("seen", script))]);
    sb.run_to_end();
    sb.noted("seen").join("\n")
}

fn plant(sb: &Sandbox, files: &[&str]) {
    for file in files {
        sb.write(sb.home().join(file), format!("{PLANTED} in {file}\n"));
    }
}
