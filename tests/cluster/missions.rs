//! The usual night on a cluster, and what can be in its way.

use serde_json::{Value, json};

use crate::namespace::{Namespace, setting};
use crate::support::*;

#[test]
fn attempts_checks_and_qa_run_in_pods_and_no_secret_is_in_a_spec() {
    let ns = Namespace::with_agent(
        "[ $GIVEN_TOKEN = given-314159 ] && [ -z \"$OTHER_TOKEN\" ] || exit 1
        if [ $SWARM_TASK = a ]; then put a/draft.txt unfinished; echo Holding; hold a; else cat a/work.txt; fi
        finish",
    );
    let sb = &ns.sb;
    sb.commit(&[(
        "test.sh",
        "[ -d /swarm/sites ] && grep -q copied-271828 .env",
    )]);
    sb.write(".env", "DATABASE_PASSWORD=copied-271828\n");
    sb.give_secret("GIVEN_TOKEN", "given-314159");
    sb.set_env("OTHER_TOKEN", "other-161803");
    let example = include_str!("../../examples/cluster/pod.yaml");
    let small = example.replace("cpu: \"2\", memory: 4Gi", "cpu: 10m");
    sb.write(".swarm/pod.yaml", small);
    ns.config("copy: [.env]\nqa: true");
    let last = task("b").needs("a").with("acceptance", ["It works"]);
    sb.plan([task("a"), last]);
    sb.swarm(&["doctor"]).ok().says("runs swarm, git and pod");

    sb.launch();
    let job = ns.until_said("a", "Holding", 1);
    sb.swarm(&["status"]).ok().says(&job);
    sb.swarm(&["diff", "a"]).ok().says("+unfinished");
    let specs = ns.kubectl("get jobs,pods,secrets,configmaps -ojson");
    specs.says("8Gi").never_says("314159").never_says("271828");
    ns.exec(&job, "touch /tmp/a.released").ok();
    sb.wait().ok();
    sb.merge();
    assert!(sb.has_file("main", "a/draft.txt") && sb.has_file("main", "b/work.txt"));
    sb.swarm(&["report"]).ok().says(&format!("Ran on `{job}`"));
    ns.assert_empty();
}

#[test]
fn the_real_claude_works_in_an_image_that_lacks_swarm() {
    let ns = Namespace::with_agent("");
    let (sb, model) = (&ns.sb, Model::start_at(&setting("CLUSTER_HOST")));
    sb.use_cli(Cli::Claude, &model);
    let mut mounts = vec![];
    for folder in ["/bin", "/usr/local/bin"] {
        mounts.push(
            json!({ "name": "none", "mountPath": format!("{folder}/swarm"), "subPath": "ca.crt" }),
        );
    }
    ns.template(json!({
        "containers": [{ "volumeMounts": mounts }],
        "volumes": [{ "name": "none", "configMap": { "name": "kube-root-ca.crt" } }],
    }));
    ns.config("agent: claude\nreviewer: false");
    sb.plan([task("a")]);
    let work = ". pod/verbs.sh; put a/programs \"$(ls /swarm/bin/*)\"; work";
    model.on("", [Step::shell(work), Step::promise("a")]);
    sb.run_to_end();
    assert_eq!(sb.show("swarm/staging", "a/programs"), "swarm\nswarm-hook");
    assert!(sb.task("a").cost_usd.is_some());
    ns.assert_empty();
}

#[test]
fn a_job_that_waits_for_quota_says_so_and_its_clock_stands_still() {
    let ns = Namespace::with_agent("echo Holding; hold a");
    let sb = &ns.sb;
    sb.plan([task("a")]);
    sb.launch();
    let job = ns.until_said("a", "Holding", 1);
    ns.kubectl("create quota none --hard=pods=0");
    ns.kubectl(&format!("delete {job} --wait=false"));
    let waits = || {
        sb.task("a")
            .reason
            .is_some_and(|it| it.contains("waits for quota"))
    };
    until("status says so", waits);
    let budget = || {
        let record = sb.read(sb.state_dir().join("mission/tasks/a/record.json"));
        record.parse::<Value>().unwrap()["data"]["budget"]["worked"].take()
    };
    let before = budget();
    stays("it waits", std::time::Duration::from_secs(2), waits);
    assert!(!before.is_null() && budget() == before);
    ns.kubectl("delete quota none");
    let job = ns.until_said("a", "Holding", 2);
    sb.swarm(&["stop"]).ok();
    sb.swarm(&["logs", "a"]).ok().says(&job).says("deleted");
    ns.assert_empty();
}

#[test]
fn a_missing_image_a_forbidden_pod_and_missing_rights_are_named_at_launch() {
    let ns = Namespace::with_agent("finish");
    let sb = &ns.sb;
    sb.plan([task("a")]);
    let refusal = || sb.swarm(&["launch"]).refused();
    ns.config_with_image("localhost/none:1", "");
    refusal()
        .says("it waits for its image")
        .says("correct `image`");

    ns.config("");
    ns.template(json!({ "hostNetwork": true }));
    refusal().says("violates PodSecurity");
    ns.assert_empty();

    ns.kubectl("delete rolebinding swarm");
    refusal().says("forbidden").says("see the Role");
    sb.swarm(&["doctor"]).refused().says("see the Role");
}

#[test]
fn a_worker_that_runs_out_of_memory_loses_only_its_turn() {
    let ns = Namespace::with_agent(
        "if [ ! -e a/work.txt ]; then work; elif first_time hungry; then exec tail /dev/zero; else promise; fi",
    );
    let limits = json!({ "requests": { "memory": "10Mi" }, "limits": { "memory": "150Mi" } });
    ns.template(json!({ "containers": [{ "resources": limits }] }));
    ns.sb.plan([task("a")]);
    ns.sb.launch();
    // With cgroup v2 the whole pod ends, and the next one is as hungry.
    ns.until_said("a", "out of memory", 1);
    ns.sb.swarm(&["stop"]).ok();
    assert!(ns.sb.has_file("worker/a", "a/work.txt"));
    ns.assert_empty();
}
