//! What a launch finds before any worker starts.

use crate::support::*;

#[test]
fn a_host_that_cannot_do_the_work_is_named_at_launch() {
    let sb = Sandbox::new();
    let (one, two) = (sb.host("one"), sb.host("two"));
    sb.commit_check("[ $HOST = one ] || no-such-compiler");
    sb.config("check: sh test.sh\nrunner: { ssh: [one, two] }");
    sb.plan([task("a")]);
    let launch = || sb.swarm(&["launch"]);
    launch()
        .refused()
        .says("on two, the check is red")
        .says("no-such-compiler");
    assert_eq!(sb.runs("a"), 0);

    one.cut();
    two.cut();
    launch()
        .refused()
        .says("out of reach")
        .says("make this work without a prompt: ssh");

    one.mend();
    launch().ok().says("two: it is out of reach");
    sb.wait().ok();
    one.assert_tidy();
}

#[test]
fn a_missing_agent_and_another_platform_are_refused() {
    let sb = Sandbox::new();
    let host = sb.host("one");
    let ssh = sb.read(sb.bin().join("ssh"));
    sb.write_script(
        sb.bin().join("ssh"),
        "printf '\\nswarm-site missing Darwin arm64\\n'",
    );
    sb.config("agent: mine\nagents: { mine: no-such-agent }\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    let refused = sb.swarm(&["launch"]).refused();
    refused.says("it is macos on aarch64").says("cargo install");

    sb.write(sb.bin().join("ssh"), ssh);
    sb.swarm(&["launch"])
        .refused()
        .says("on one,")
        .says("no-such-agent");
    sb.swarm(&["doctor"]).refused().says("no-such-agent");
    sb.wait();
    host.assert_tidy();
}

#[test]
fn a_runner_that_is_written_wrongly_or_cannot_work_is_refused() {
    let sb = Sandbox::new();
    sb.plan([task("a")]);
    for (runner, complaint) in [
        ("kubernetes", "does not say where"),
        ("{ ssh: [] }", "either a cluster or a list"),
        (
            "{ ssh: [a], kubernetes: { image: b } }",
            "either a cluster or a list",
        ),
        ("{ ssh: ['-oProxyCommand=x'] }", "not the name of a host"),
        ("{ ssh: 'one, two' }", "[build1, me@build2]"),
        ("{ kubernetes: { namespace: b } }", "image"),
        (
            "{ kubernetes: { image: b, pod: none.yaml } }",
            "none.yaml does not exist",
        ),
        (
            "{ kubernetes: { image: b, pod: README.md } }",
            "has no `spec`",
        ),
    ] {
        sb.config(&format!("runner: {runner}"));
        sb.swarm(&["launch"]).exits(2).says(complaint);
    }
    sb.config("runner: { ssh: [one] }");
    sb.commit(&[("art/.gitattributes", "*.psd filter=lfs\n")]);
    sb.swarm(&["launch"])
        .refused()
        .says("Git LFS")
        .says("runner: local");
}
