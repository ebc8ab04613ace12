//! A real supervisor with real processes, on a clock that jumps ahead whenever all is waiting.
//! So the default limits of minutes and hours pass in moments.

use std::rc::Rc;
use std::time::Duration;

use swarm::attempt::Order;
use swarm::model::{Phase, Record};
use swarm::plan::Slug;
use swarm::state::{Mission, Project};
use tokio::time::{Instant, sleep};

use crate::support::*;

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

/// Runs the supervisor of a task whose agent hangs, with the test in the coordinator's place.
/// Returns its record and the time that passed.
fn supervise(
    config: &str,
    prepare: fn(&mut Record),
    meanwhile: impl AsyncFnOnce(&Project, &Slug),
) -> (Record, Duration) {
    let sb = Sandbox::new();
    sb.commit_check("[ ! -e auth ] || hold check");
    sb.config(&format!("check: sh test.sh\n{config}"));
    sb.plan([task("auth")]);
    sb.agent("auth", &["work; hold agent"]);
    sb.launch();
    sb.until_held("agent");
    let project = Rc::new(
        Project::of_launch(&swarm::state::Files::new(&sb.path(".git")))
            .unwrap()
            .unwrap(),
    );
    sb.swarm(&["stop"]).ok();

    let (files, slug) = (&project.files, "auth".parse::<Slug>().unwrap());
    let _coordinator = files.coordinator_lock().take().unwrap();
    let mut mission = Mission::clone(&project.mission().unwrap());
    (mission.stopped, mission.rounds) = (false, [(slug.clone(), 2)].into());
    mission.launch = 2;
    files.mission().write(&mission).unwrap();
    files.record(&slug).update(prepare).unwrap();

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let passed = runtime
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(async {
            let started = Instant::now();
            let (ended, ()) = tokio::join!(
                swarm::supervisor::supervise(&project, &slug, |_| {}),
                meanwhile(&project, &slug)
            );
            ended.unwrap();
            started.elapsed()
        });
    (files.record(&slug).read().unwrap().unwrap(), passed)
}

#[track_caller]
fn assert_failed((record, passed): &(Record, Duration), because: &str, after: Duration) {
    let Phase::Failed(reason) = &record.phase else {
        panic!("{record:#?}");
    };
    assert_has(reason, because);
    assert!((after..after + MINUTE).contains(passed), "after {passed:?}");
}

/// One test, since a supervisor changes the working folder of its process.
#[test]
fn each_limit_ends_a_task_at_its_time() {
    let silent = supervise("", |_| {}, async |_, _| {});
    assert_failed(&silent, "limits.idle", 5 * 15 * MINUTE);
    assert_eq!(silent.0.budget.turns, 5);

    let endless = supervise("limits: { idle: 9h }", |_| {}, async |_, _| {});
    assert_failed(&endless, "limits.task_time", 3 * HOUR);

    // It runs twice, in case it is flaky. That is no silence, though it outlasts `idle`.
    let hanging_check = supervise(
        "limits: { turns: 1, task_time: 41m }",
        |record| record.promised = true,
        async |_, _| {},
    );
    assert_failed(&hanging_check, "limits.task_time", 41 * MINUTE);
    assert_has(&hanging_check.0.feedback.unwrap(), "timed out after 20m");

    let quota_window = async |project: &Project, slug: &Slug| {
        let inbox = project.files.inbox(slug);
        inbox.post(&Order::Pause("out of quota".into())).unwrap();
        sleep(5 * HOUR + 15 * MINUTE).await;
        inbox
            .post(&Order::Resume {
                agent: "scripted".into(),
            })
            .unwrap();
    };
    let paused = supervise(
        "limits: { task_time: 40m }",
        |_| {},
        async |project, slug| {
            sleep(MINUTE).await;
            quota_window(project, slug).await;
        },
    );
    assert_failed(
        &paused,
        "limits.task_time",
        5 * HOUR + 40 * MINUTE + 30 * Duration::from_secs(1),
    );
}
