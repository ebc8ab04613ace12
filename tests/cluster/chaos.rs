//! A hundred faults hit a mission whose agents add a line in each turn. No saved line may go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::namespace::Namespace;
use crate::support::*;

const FAULTS: usize = 100;
const SLUGS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// `draft` is committed only at the end, so it lives on swarm's own saves.
const TURN: &str = r#"if grep -q "Now finish" $PROMPT; then finish; exit; fi
sleep 1
mkdir -p $SWARM_TASK
cat /proc/sys/kernel/random/uuid | tee -a $SWARM_TASK/draft >>$SWARM_TASK/log
git add $SWARM_TASK/log
git commit -qm More"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    DeletePod,
    EvictPod,
    DeleteJob,
    KillInPod,
    KillConnection,
    KillSupervisor,
    KillCoordinator,
    RestartApiServer,
    CutNode,
}

use Fault::*;

const USUAL: [Fault; 7] = [
    DeletePod,
    EvictPod,
    DeleteJob,
    KillInPod,
    KillConnection,
    KillSupervisor,
    KillCoordinator,
];

/// How a task stood at its last fault.
#[derive(Default)]
struct Mark {
    log: String,
    lost_job: Option<String>,
}

#[test]
fn a_hundred_faults_lose_no_saved_work_and_leave_no_object() {
    let ns = Namespace::with_agent(TURN);
    let (sb, mut random) = (&ns.sb, fastrand::Rng::with_seed(7));
    ns.config("limits: { parallel: 6, turns: 1000 }");
    sb.plan(SLUGS.map(task));
    sb.launch();

    // Only the script that has made a cluster can break its parts.
    let is_own = std::env::var("CLUSTER_STATE").is_ok();
    let (mut marks, mut dealt) = (BTreeMap::<&str, Mark>::new(), BTreeMap::new());
    let log_of = |slug: &str| {
        sb.try_sh(&format!("git show worker/{slug}:{slug}/log"))
            .stdout
    };
    let recovered = |slug: &str, mark: &Mark| {
        let log = log_of(slug);
        assert!(log.starts_with(&mark.log), "{slug} has lost saved work");
        (log.len() > mark.log.len()).then_some(())?;
        let task = sb.task(slug);
        (task.state == State::Working && task.site != mark.lost_job).then_some(task)
    };
    let (started, mut cut_node) = (Instant::now(), None);
    for count in 0..FAULTS {
        let (slug, task) = poll("a task has saved more work", || {
            let slug = random.choice(SLUGS)?;
            Some((slug, recovered(slug, marks.entry(slug).or_default())?))
        });
        let fault = match count {
            10 if is_own => CutNode,
            70 if is_own => RestartApiServer,
            _ => random.choice(USUAL).unwrap(),
        };
        let (log, job) = (log_of(slug), task.site.clone().unwrap());
        let pod = ns.pod_of(&job).unwrap_or_default();
        let text = |path| {
            pod.pointer(path)
                .and_then(|it| it.as_str())
                .unwrap_or("none")
        };
        match fault {
            DeletePod => drop(ns.kubectl(&format!(
                "delete pod {} --now --wait=false",
                text("/metadata/name")
            ))),
            DeleteJob => drop(ns.kubectl(&format!("delete {job} --wait=false"))),
            EvictPod => evict(&ns, text("/metadata/namespace"), text("/metadata/name")),
            KillInPod => drop(ns.exec(&job, "kill -9 -1")),
            KillConnection => kill(&children_of(task.pid.unwrap())),
            KillSupervisor => kill(task.pid.as_slice()),
            KillCoordinator => kill(sb.status().coordinator_pid.as_slice()),
            RestartApiServer => restart_api_server(&ns),
            CutNode => {
                let node = text("/spec/nodeName");
                ns.kubectl(&format!("cordon {node}"));
                sb.sh(&format!("ip link set {node} down"));
                // Every task on that node has to move.
                for other in SLUGS {
                    let site = sb.task(other).site;
                    let pod = site
                        .as_ref()
                        .and_then(|it| ns.pod_of(it))
                        .unwrap_or_default();
                    if pod["spec"]["nodeName"] == node {
                        marks.entry(other).or_default().lost_job = site;
                    }
                }
                cut_node = Some(node.to_owned());
            }
        }
        let is_lost = matches!(fault, DeletePod | EvictPod | DeleteJob | CutNode);
        let lost_job = is_lost.then_some(job);
        marks.insert(slug, Mark { log, lost_job });
        *dealt.entry(fault).or_insert(0) += 1;
    }
    println!("{dealt:?} in {:?}", started.elapsed());

    for (slug, mark) in &marks {
        poll("each task is at work again", || recovered(slug, mark));
    }
    if let Some(node) = cut_node {
        sb.sh(&format!("ip link set {node} up"));
        ns.kubectl(&format!("uncordon {node}"));
    }
    for slug in SLUGS {
        sb.swarm(&["send", slug, "Now finish"]).ok();
    }
    let wait = sb.command(SWARM).arg("wait");
    wait.deadline(Duration::from_mins(3)).run().ok();
    let mut logs = String::new();
    for (slug, mark) in &marks {
        for file in ["log", "draft"] {
            let lines = sb.show("swarm/staging", &format!("{slug}/{file}"));
            assert!(lines.starts_with(mark.log.trim_end()), "{slug}/{file}");
        }
        logs += &sb.swarm(&["logs", slug]).ok().stdout;
    }
    for cause in ["was deleted", "was evicted", "process was killed"] {
        assert_has(&logs, cause);
    }
    assert!(!is_own || logs.contains("no longer answers"));
    ns.assert_empty();
}

fn evict(ns: &Namespace, namespace: &str, name: &str) {
    let eviction =
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } });
    let words = format!("create --raw /api/v1/namespaces/{namespace}/pods/{name}/eviction -f -");
    ns.command(&words).stdin(eviction.to_string()).run().ok();
}

fn restart_api_server(ns: &Namespace) {
    let file = crate::namespace::setting("CLUSTER_STATE") + "/apiserver.pid";
    kill(&[ns.sb.read(file).trim().parse().unwrap()]);
    until("it is back", || {
        ns.command("get --raw /readyz").run().succeeded()
    });
}

fn children_of(pid: u32) -> Vec<u32> {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    let children = children.unwrap_or_default();
    children.split(' ').flat_map(str::parse).collect()
}
