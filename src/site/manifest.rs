//! The Kubernetes Job of a site. It holds no secret: those come over the connection.

use std::time::Duration;

use serde_json::{Value, json};

/// Where the pod has swarm's own volume.
pub(super) const ROOT: &str = "/swarm";

/// Names the site on its Job and its pod.
pub(super) const LABEL: &str = "swarm/site";

/// A pod that has never been reached holds no work, and so need not wait for long.
const FIRST_PATIENCE: Duration = Duration::from_mins(10);

/// A Job that has ended stays for this long, so that the cause can be read.
const KEPT_SECONDS: u64 = 300;

/// The worker is the first container of `template`. Whatever the template sets to `null` is left out.
pub(super) fn job(name: &str, image: &str, template: &Value, patience: Duration) -> Value {
    let labels = json!({ "app.kubernetes.io/managed-by": "swarm", LABEL: name });
    let mut pod = json!({
        "metadata": {},
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 5,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 1000,
                "runAsGroup": 1000,
                "fsGroup": 1000,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": [{}],
        },
    });
    let own = json!({ "metadata": { "labels": labels }, "spec": { "restartPolicy": "Never" } });
    for part in ["metadata", "spec"] {
        if let Some(given) = template.get(part).filter(|it| it.is_object()) {
            lay_over(&mut pod[part], given);
        }
    }
    lay_over(&mut pod, &own);
    lay_over(&mut pod, &json!({ "metadata": { "name": null } }));

    let spec = &mut pod["spec"];
    for kind in ["containers", "initContainers"] {
        let containers = spec.get_mut(kind).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let mut restricted = json!({
                "name": "worker",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": { "drop": ["ALL"] },
                },
            });
            lay_over(&mut restricted, container);
            *container = restricted;
        }
    }
    if let Some(worker) = spec
        .pointer_mut("/containers/0")
        .filter(|it| it.is_object())
    {
        let command = ["sh", "-c", &main_process(patience)];
        let own = json!({ "image": image, "command": command, "args": null });
        lay_over(worker, &own);
        let mount = json!({ "name": "swarm", "mountPath": ROOT });
        add_by_name(&mut worker["volumeMounts"], mount);
    }
    add_by_name(
        &mut spec["volumes"],
        json!({ "name": "swarm", "emptyDir": {} }),
    );
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": name, "labels": labels },
        "spec": {
            "backoffLimit": 0,
            // This ends a Job whose pod never starts.
            "activeDeadlineSeconds": (patience * 4).max(Duration::from_hours(1)).as_secs(),
            "ttlSecondsAfterFinished": KEPT_SECONDS.min(patience.as_secs()),
            "template": pod,
        },
    })
}

/// It keeps the pod alive for as long as a connection renews the file `heard`, and no `ended` appears.
fn main_process(patience: Duration) -> String {
    // swarm's own process gives up first, and runs `teardown`.
    let patience = patience + (patience / 4).min(Duration::from_mins(3));
    let (first, later) = (FIRST_PATIENCE.min(patience).as_secs(), patience.as_secs());
    format!(
        "trap exit TERM; left={first}; while [ $left -gt 0 -a ! -e {ROOT}/ended ]; do sleep 5 & wait $!; \
         left=$((left - 5)); if rm {ROOT}/heard 2>/dev/null; then left={later}; fi; done"
    )
}

/// Maps merge key by key, `null` removes a key, and any other value replaces.
fn lay_over(below: &mut Value, above: &Value) {
    let (Value::Object(below), Value::Object(above)) = (&mut *below, above) else {
        return below.clone_from(above);
    };
    for (key, value) in above {
        match value {
            Value::Null => drop(below.remove(key)),
            _ => lay_over(below.entry(key).or_insert(Value::Null), value),
        }
    }
}

/// The template's own entry of that name stays, so it can limit the volume's size.
fn add_by_name(list: &mut Value, entry: Value) {
    match list.as_array_mut() {
        Some(entries) if entries.iter().any(|it| it["name"] == entry["name"]) => {}
        Some(entries) => entries.push(entry),
        None => *list = json!([entry]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_adds_to_the_pod_and_cannot_replace_the_worker() {
        let template = json!({
            "kind": "Pod",
            "metadata": { "name": "mine", "labels": { "team": "web" } },
            "spec": {
                "restartPolicy": "Always",
                "securityContext": { "runAsUser": null },
                "containers": [{ "image": "other", "args": ["x"], "resources": { "limits": { "cpu": 2 } } }],
                "initContainers": [{ "name": "database", "image": "postgres" }],
                "volumes": [{ "name": "cache" }],
            },
        });
        let job = job("site", "mine:1", &template, Duration::from_hours(12));
        let pod = &job["spec"]["template"];
        let (spec, worker) = (&pod["spec"], &pod["spec"]["containers"][0]);
        assert_eq!(pod["metadata"].get("name"), None);
        assert_eq!(pod["metadata"]["labels"]["team"], "web");
        assert_eq!(pod["metadata"]["labels"][LABEL], "site");
        assert_eq!(spec["restartPolicy"], "Never");
        assert_eq!(spec["securityContext"].get("runAsUser"), None);
        assert_eq!(spec["securityContext"]["runAsNonRoot"], true);
        assert_eq!(
            (&worker["image"], worker.get("args")),
            (&json!("mine:1"), None)
        );
        assert_eq!(worker["resources"]["limits"]["cpu"], 2);
        assert_eq!(spec["volumes"].as_array().unwrap().len(), 2);
        let database = &spec["initContainers"][0];
        assert_eq!(database["name"], "database");
        assert_eq!(
            database["securityContext"]["allowPrivilegeEscalation"],
            false
        );
    }

    #[test]
    fn a_template_of_any_shape_is_left_for_the_cluster_to_refuse() {
        for spec in [
            json!(3),
            json!({ "containers": 3 }),
            json!({ "containers": [3] }),
        ] {
            let template = json!({ "spec": spec, "metadata": { "labels": [] } });
            assert_eq!(
                job("site", "image", &template, Duration::ZERO)["kind"],
                "Job"
            );
        }
    }
}
