//! Makes, watches and deletes a site's Job, through the user's own `kubectl`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Obstacle;
use super::connection::{ANSWER_TIME, output};
use super::manifest::{self, LABEL};
use crate::error::Problem;
use crate::plan::{Cluster, Source};
use crate::process::{self, Env};
use crate::text;

/// Kubernetes itself takes most of a minute to notice that a node is silent.
const NODE_GRACE: SignedDuration = SignedDuration::from_secs(20);

/// The pod of a Job appears well within this time, unless something is in its way.
const POD_TIME: Duration = Duration::from_secs(1);

const ROLE_FIX: &str =
    "see the Role in docs/runners.md, and `context` and `namespace` under `runner`";
const POD_FIX: &str = "correct `image` or the pod template under `runner` in .swarm/config.yaml";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Job {
    context: Option<String>,
    namespace: Option<String>,
    is_made: bool,
    /// The names of the pod and of its worker's container, once that has run.
    pod: Option<(String, String)>,
}

/// Settles what the user may change during the night: their current context, and the template.
pub fn pin(cluster: &mut Cluster, env: &Env, checkout: &Path) -> Result<()> {
    if cluster.template.is_some() {
        return Ok(());
    }
    let template = cluster.pod.as_ref().map(|it| read_template(checkout, it));
    cluster.template = Some(template.transpose()?.unwrap_or(serde_json::json!({})));
    if cluster.context.is_none() || cluster.namespace.is_none() {
        let command = Job::on(cluster).kubectl(env, &["config", "view", "--minify", "-ojson"])?;
        // Inside a cluster, kubectl needs no context.
        let printed = process::run(command, b"", ANSWER_TIME)?.stdout;
        let settings: Value = serde_json::from_slice(&printed).unwrap_or_default();
        if let Some(context) = settings["current-context"].as_str() {
            let namespace = settings["contexts"][0]["context"]["namespace"].as_str();
            cluster.context.get_or_insert(context.into());
            (cluster.namespace).get_or_insert(namespace.unwrap_or("default").into());
        }
    }
    Ok(())
}

fn read_template(checkout: &Path, file: &str) -> Result<Value> {
    let problem = |cause: &str| {
        Problem::invalid(format!("the pod template {file} {cause}"))
            .hint("correct it, or `pod` under `runner`. docs/runners.md shows a template")
    };
    let source = Source::read(&checkout.join(file), file)?;
    let source = source.ok_or_else(|| problem("does not exist"))?;
    let template: Value = serde_saphyr::from_str(&source.text)
        .map_err(|error| problem(&format!("is not YAML: {error}")))?;
    let inner = ["/template", "/spec/template"].map(|it| template.pointer(it));
    let template = inner.into_iter().flatten().next().unwrap_or(&template);
    let known = ["apiVersion", "kind", "metadata", "spec"];
    let Some(fields) = template.as_object() else {
        return Err(problem("has no `spec`").into());
    };
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(problem(&format!("has `{key}` at its top, and not under `spec`")).into()),
        None => Ok(template.clone()),
    }
}

impl Job {
    pub fn on(cluster: &Cluster) -> Self {
        Self {
            context: cluster.context.clone(),
            namespace: cluster.namespace.clone(),
            is_made: false,
            pod: None,
        }
    }

    pub fn has_run(&self) -> bool {
        self.pod.is_some()
    }

    fn kubectl(&self, env: &Env, arguments: &[&str]) -> Result<Command> {
        let program = env.which("kubectl", Path::new("/")).ok_or_else(|| {
            Problem::refused("kubectl is not installed, or not on PATH")
                .hint("install it, or take `runner` out of the config")
        })?;
        let mut command = env.command(program, Path::new("/"));
        command.args(self.context.iter().map(|it| format!("--context={it}")));
        command.args(self.namespace.iter().map(|it| format!("--namespace={it}")));
        command.args(arguments);
        Ok(command)
    }

    pub fn command(&self, env: &Env, argv: &[&str], has_terminal: bool) -> Result<Command> {
        let (pod, container) = self.pod.clone().unwrap_or_default();
        let flags = if has_terminal { "-it" } else { "-i" };
        let exec = ["exec", flags, &pod, "--container", &container, "--"];
        self.kubectl(env, &[&exec, argv].concat())
    }

    /// What kubectl printed, or its complaint.
    async fn ask(&self, env: &Env, words: &[&str], input: &[u8]) -> Result<Result<Value, String>> {
        let printed = output(self.kubectl(env, words)?, input, ANSWER_TIME).await?;
        Ok(printed.map(|it| serde_json::from_slice(&it).unwrap_or_default()))
    }

    /// Makes the Job if that is still due. `None` if its pod is running.
    pub async fn advance(
        &mut self,
        env: &Env,
        name: &str,
        cluster: Option<&Cluster>,
        [patience, waited]: [Duration; 2],
    ) -> Result<Option<Obstacle>> {
        if !self.is_made {
            let Some(cluster) = cluster else {
                return Ok(Some(Obstacle::Lost("it was never made".into())));
            };
            let template = cluster.template.clone().unwrap_or_default();
            let job = manifest::job(name, &cluster.image, &template, patience).to_string();
            let words = ["create", "--filename=-"];
            match self.ask(env, &words, job.as_bytes()).await? {
                Err(why) if !why.contains("(AlreadyExists)") => return Ok(Some(refusal(&why))),
                _ => self.is_made = true,
            }
        }
        let selector = format!("--selector={LABEL}={name}");
        let words = ["get", "pods", &selector, "-ojson"];
        let pods = match self.ask(env, &words, b"").await? {
            Ok(pods) => pods,
            Err(why) => return Ok(Some(refusal(&why))),
        };
        let Some(pod) = pods["items"].get(0) else {
            return Ok(Some(match self.pod {
                Some(_) => Obstacle::Lost("its pod was deleted or evicted".into()),
                None if waited < POD_TIME => Obstacle::Waiting("its pod to start".into()),
                None => self.lack_of_a_pod(env, name).await?,
            }));
        };
        let obstacle = obstacle_of(pod, Timestamp::now());
        if obstacle.is_none() {
            let name = |it: &Value| it["name"].as_str().unwrap_or_default().to_owned();
            self.pod = Some((name(&pod["metadata"]), name(&pod["spec"]["containers"][0])));
        }
        Ok(obstacle)
    }

    /// Only an event says why a Job cannot make its pod.
    async fn lack_of_a_pod(&self, env: &Env, name: &str) -> Result<Obstacle> {
        let words = ["get", "job", name, "--ignore-not-found", "-ojson"];
        match self.ask(env, &words, b"").await? {
            Ok(Value::Null) => return Ok(Obstacle::Lost("its Job was deleted".into())),
            Ok(job) if condition(&job, "Failed", "True").is_some() => {
                return Ok(Obstacle::Lost("its pod went before it started".into()));
            }
            _ => {}
        }
        let selector = format!("--field-selector=involvedObject.name={name},reason=FailedCreate");
        let words = ["get", "events", &selector, "-ojson"];
        let events = self.ask(env, &words, b"").await?.unwrap_or_default();
        let last = events["items"].as_array().and_then(|all| all.last());
        Ok(match last.and_then(|it| it["message"].as_str()) {
            Some(why) if why.contains("exceeded quota") => refusal(why),
            Some(why) => Obstacle::Stuck(format!("it cannot make its pod: {why}"), POD_FIX.into()),
            None => Obstacle::Waiting("its pod to be admitted".into()),
        })
    }

    /// False also if the cluster does not say.
    pub async fn is_running(&self, env: &Env) -> Result<bool> {
        let Some((pod, _)) = &self.pod else {
            return Ok(false);
        };
        let pod = self.ask(env, &["get", "pod", pod, "-ojson"], b"").await?;
        Ok(pod.is_ok_and(|it| obstacle_of(&it, Timestamp::now()).is_none()))
    }

    /// The cluster then deletes the pod, which may take until a lost node is back.
    pub async fn delete(&self, env: &Env, name: &str) -> Result<Result<(), String>> {
        let words = ["delete", "job", name, "--ignore-not-found", "--wait=false"];
        Ok(self.ask(env, &words, b"").await?.map(drop))
    }
}

fn refusal(why: &str) -> Obstacle {
    let stuck = |what: &str, fix: &str| Obstacle::Stuck(format!("{what}: {why}"), fix.into());
    let is_invalid = [
        "is invalid",
        "(BadRequest)",
        "(Invalid)",
        "error validating data",
    ];
    match why.split_once("exceeded quota") {
        Some((_, rest)) => Obstacle::Waiting(format!("quota{rest}")),
        None if is_invalid.iter().any(|it| why.contains(it)) => {
            stuck("the cluster refuses the Job", POD_FIX)
        }
        None if why.contains("from server") => stuck("the cluster refuses", ROLE_FIX),
        None => stuck("the cluster is out of reach", "see why: kubectl get pods"),
    }
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let mut all = object["status"]["conditions"].as_array()?.iter();
    all.find(|it| it["type"] == kind && it["status"] == status)
}

/// `None` if the worker's container is running.
fn obstacle_of(pod: &Value, now: Timestamp) -> Option<Obstacle> {
    let words = |value: &Value| text::one_line(value.as_str().unwrap_or_default(), 400);
    let lost = |cause: String| Some(Obstacle::Lost(cause));
    let (status, worker) = (&pod["status"], &pod["spec"]["containers"][0]["name"]);
    let containers = ["containerStatuses", "initContainerStatuses"].into_iter();
    let containers = Vec::from_iter(containers.filter_map(|it| status[it].as_array()).flatten());
    let own = containers.iter().find(|it| it["name"] == *worker);
    let state = own.map_or(&Value::Null, |it| &it["state"]);

    if state["terminated"]["reason"] == "OOMKilled" {
        return lost("its pod ran out of memory".into());
    }
    let evicted = (status["reason"] == "Evicted").then_some(status);
    if let Some(evicted) = evicted.or(condition(pod, "DisruptionTarget", "True")) {
        return lost(format!(
            "its pod was evicted: {}",
            words(&evicted["message"])
        ));
    }
    if pod["metadata"].get("deletionTimestamp").is_some() {
        return lost("its pod was deleted".into());
    }
    if state.get("terminated").is_some() || status["phase"] == "Failed" {
        let why = [&state["terminated"]["message"], &status["message"]].map(words);
        return lost(match state["terminated"]["exitCode"].as_i64() {
            Some(0) => "its pod gave up waiting for swarm".into(),
            _ => format!("its pod ended. {}", why.concat()).trim_end().into(),
        });
    }
    if state.get("running").is_some() {
        // When a node falls silent, the cluster changes this condition and no other.
        let unready = condition(pod, "Ready", "False");
        let unready = unready.filter(|_| condition(pod, "ContainersReady", "True").is_some());
        let since = unready?["lastTransitionTime"].as_str()?.parse().ok()?;
        let node = words(&pod["spec"]["nodeName"]);
        return match now.duration_since(since) > NODE_GRACE {
            true => lost(format!("its node {node} no longer answers")),
            false => Some(Obstacle::Waiting(format!("its node {node} to answer"))),
        };
    }
    if let Some(unplaced) = condition(pod, "PodScheduled", "False") {
        let why = words(&unplaced["message"]);
        return Some(Obstacle::Waiting(format!("a node with room: {why}")));
    }
    let waits = containers.iter().map(|it| &it["state"]["waiting"]);
    let mut failures = waits.filter(|it| it.get("message").is_some());
    Some(match failures.next() {
        Some(failure) => {
            let what = match words(&failure["reason"]).contains("Image") {
                true => "it waits for its image",
                false => "its pod cannot start",
            };
            let cause = format!("{what}: {}", words(&failure["message"]));
            Obstacle::Stuck(cause, POD_FIX.into())
        }
        None => Obstacle::Waiting("its image, or for its pod to start".into()),
    })
}
