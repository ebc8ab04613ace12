//! The `runner` of the config: where attempts, checks and QA run, if not on this machine.

use serde::{Deserialize, Serialize};

use super::reader::{Reader, unplaced};
use super::source::quoted;
use super::yaml::{Node, Value};
use super::{keys, units};
use crate::error::Problem;

const USUAL_WORKERS: usize = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    Kubernetes(Cluster),
    /// There is at least one.
    Ssh(Vec<SshHost>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub image: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The file with the pod template.
    pub pod: Option<String>,
    /// What that file held at the launch, which also fills in the context and the namespace.
    pub template: Option<serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SshHost {
    /// As `ssh` takes it.
    pub host: String,
    pub workers: usize,
}

/// `None` for `local`, which takes back what an earlier layer set.
pub(super) fn read(reader: &mut Reader, node: &Node) -> Option<Runner> {
    const FORMS: &str = "Write `runner: { ssh: [HOST] }`, `runner: { kubernetes: { image: IMAGE } }` \
        or `runner: local`.";
    if let Value::Text { text, .. } = &node.value {
        if !["", "local"].contains(&&*text.trim().to_lowercase()) {
            reader.refuse(node, "`runner` does not say where to run", FORMS);
        }
        return None;
    }
    let before = reader.mistake_count();
    let fields = reader.fields(node, "`runner`", keys::RUNNER);
    let runner = match (fields.get("kubernetes"), fields.get("ssh")) {
        (Some(cluster), None) => read_cluster(reader, cluster).map(Runner::Kubernetes),
        (None, Some(hosts)) => {
            let hosts = unplaced(reader.list(Some(hosts), read_host));
            (!hosts.is_empty()).then_some(Runner::Ssh(hosts))
        }
        _ => None,
    };
    if runner.is_none() && reader.mistake_count() == before {
        let message = "`runner` needs either a cluster or a list of hosts";
        reader.refuse(node, message, FORMS);
    }
    runner
}

fn read_cluster(reader: &mut Reader, node: &Node) -> Option<Cluster> {
    let fields = reader.fields(node, "`kubernetes`", keys::KUBERNETES);
    let mut text = |name| fields.get(name).and_then(|node| reader.text(node));
    Some(Cluster {
        context: text("context"),
        namespace: text("namespace"),
        pod: text("pod"),
        image: text("image")?,
        template: None,
    })
}

fn read_host(reader: &mut Reader, node: &Node) -> Option<SshHost> {
    let (host, workers) = match node.value {
        Value::Map(_) => {
            let fields = reader.fields(node, "a host", keys::SSH_HOST);
            (fields.get("host")?, fields.get("workers"))
        }
        _ => (node, None),
    };
    let workers = workers.and_then(|node| reader.parsed(node, units::count));
    Some(SshHost {
        host: reader.parsed(host, host_name)?,
        workers: workers.unwrap_or(USUAL_WORKERS),
    })
}

fn host_name(text: &str) -> Result<String, Problem> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "@.-_:/[]%+".contains(c);
    if text.chars().all(is_allowed) && !text.starts_with('-') {
        return Ok(text.into());
    }
    let hint = "Give one name for each host, such as `[build1, me@build2]`. Ports and other options \
        go into ~/.ssh/config.";
    Err(Problem::invalid(format!("{} is not the name of a host", quoted(text))).hint(hint))
}
