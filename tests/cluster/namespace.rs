//! A namespace of one test's own, at the restricted level, in which swarm has only the example's Role.

use std::env;

use serde_json::{Value, json};

use crate::support::*;

const ROLE: &str = include_str!("../../examples/cluster/role.yaml");

/// A pod shares no disk with the test, so its agent comes with the repository.
const AGENT: &str = "set -e; NOTES=/tmp; PROMPT=/tmp/prompt; cat >$PROMPT; . pod/verbs.sh
if [ $SWARM_TASK = _qa ]; then pass_all; else . pod/turn.sh; fi";

pub struct Namespace {
    pub sb: Sandbox,
    name: String,
}

#[track_caller]
pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: see tests/cluster/run"))
}

impl Namespace {
    /// Each turn of each task runs `turn`.
    pub fn with_agent(turn: &str) -> Self {
        let (sb, name) = (
            Sandbox::new(),
            format!("swarm-test-{:x}", fastrand::u32(..)),
        );
        sb.commit(&[
            ("pod/agent.sh", AGENT),
            ("pod/verbs.sh", include_str!("../support/verbs.sh")),
            ("pod/turn.sh", turn),
            (".gitignore", ".env\n"),
        ]);
        let it = Self { sb, name };
        let level = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let metadata = json!({ "name": it.name, "labels": level });
        it.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }));
        it.apply(ROLE);
        it.kubectl("create serviceaccount swarm");
        it.kubectl(&format!(
            "create rolebinding swarm --role swarm --serviceaccount {}:swarm",
            it.name
        ));
        let mut config = it.kubectl("config view --minify --flatten -ojson").json();
        config["users"][0]["user"] =
            json!({ "token": it.kubectl("create token swarm").text().trim() });
        config["contexts"][0]["context"]["namespace"] = json!(it.name);
        (it.sb).write(it.sb.home().join(".kube/config"), config.to_string());
        it.template(json!({}));
        it.config("");
        it
    }

    /// `more` is YAML, and may choose another agent.
    pub fn config(&self, more: &str) {
        self.config_with_image(&setting("CLUSTER_IMAGE"), more);
    }

    pub fn config_with_image(&self, image: &str, more: &str) {
        let agent = if more.contains("agent:") {
            ""
        } else {
            "agent: pod"
        };
        self.sb.config(&format!(
            "{agent}\nagents: {{ pod: {{ command: [sh, pod/agent.sh] }} }}\ncheck: sh test.sh\n\
             runner: {{ kubernetes: {{ image: \"{image}\", pod: .swarm/pod.yaml }} }}\n{more}"
        ));
    }

    pub fn template(&self, mut spec: Value) {
        if spec["containers"].is_null() {
            spec["containers"] = json!([{}]);
        }
        spec["containers"][0]["imagePullPolicy"] = "IfNotPresent".into();
        (self.sb).write(".swarm/pod.yaml", json!({ "spec": spec }).to_string());
    }

    /// As the cluster's administrator.
    pub fn command(&self, words: &str) -> Cmd {
        let command = self.sb.command("kubectl").args(["--namespace", &self.name]);
        (command.env("KUBECONFIG", setting("KUBECONFIG"))).args(words.split(' '))
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> Output {
        self.command(words).run().ok()
    }

    #[track_caller]
    pub fn apply(&self, object: impl ToString) {
        let command = self.command("apply --validate=false -f -");
        command.stdin(object.to_string()).run().ok();
    }

    /// The pod of `job`, which is named as in `status`.
    pub fn pod_of(&self, job: &str) -> Option<Value> {
        let name = job.strip_prefix("job/")?;
        let found = self
            .command(&format!("get pods -l job-name={name} -ojson"))
            .run();
        found
            .succeeded()
            .then(|| found.json()["items"].get(0).cloned())?
    }

    pub fn exec(&self, job: &str, script: &str) -> Output {
        self.command(&format!("exec {job} -- sh -c"))
            .arg(script)
            .run()
    }

    /// Waits until the task's agent has said `words` so many times, and gives its Job.
    #[track_caller]
    pub fn until_said(&self, slug: &str, words: &str, times: usize) -> String {
        until(words, || {
            self.sb.swarm(&["logs", slug]).stdout.matches(words).count() >= times
        });
        self.sb.task(slug).site.unwrap()
    }

    #[track_caller]
    pub fn assert_empty(&self) {
        until("nothing is left", || {
            (self.kubectl("get jobs,pods,secrets -oname").stdout).is_empty()
        });
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let words = format!("delete namespace {} --wait=false", self.name);
        self.command(&words).run();
    }
}
