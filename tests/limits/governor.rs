//! The limits that span workers.

use std::time::Duration;

use swarm::agent::{ModelSet, Obstacle};
use swarm::coordinator::Governor;
use swarm::state::State;

use crate::simulation::{Night, TURN, evening};
use crate::support::assert_has;

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

fn states(night: &Night) -> Vec<State> {
    night
        .snapshot()
        .tasks
        .iter()
        .map(|task| task.state)
        .collect()
}

fn assert_all_stopped(night: &Night, because: &str) {
    for task in night.snapshot().tasks {
        assert_eq!(task.state, State::Stopped);
        assert_has(&task.reason.unwrap(), because);
    }
}

#[test]
fn a_full_machine_runs_one_worker_at_a_time_until_it_has_room() {
    let mut night = Night::new("limits: { parallel: 4 }", &[1, 9, 9, 9, 9, 9], &[]);
    night.room = 0;
    assert!(!night.run_for(20 * MINUTE));
    assert_eq!((night.most_at_once, states(&night)[0]), (1, State::Done));
    night.room = 1;
    assert!(night.run_for(8 * HOUR));
    assert_eq!(night.most_at_once, 4);
}

#[test]
fn eight_hours_with_a_quota_window_a_full_disk_and_deaths_end_with_all_staged() {
    let turns = [7, 5, 6, 2, 3, 1, 2, 2, 1, 3, 1, 2];
    let mut night = Night::new(
        "limits: { parallel: 4 }",
        &turns,
        &[(8, 0), (9, 8), (10, 1), (10, 2)],
    );
    night.mission.deadline = Some(evening() + 8 * HOUR);
    let (from, reset) = (evening() + 35 * MINUTE, evening() + 35 * MINUTE + 5 * HOUR);
    night.quota_window = Some((from, reset));

    assert!(!night.run_for(15 * MINUTE));
    night.kill_supervisor(1);
    assert!(!night.run_for(2 * HOUR));
    assert!(!states(&night).contains(&State::Working));
    assert_eq!(states(&night)[..3], [State::Paused; 3]);
    // The coordinator dies too, and one that knows only the disk takes over.
    night.governor = Governor::default();
    night.kill_supervisor(2);
    assert!(!night.run_for(3 * HOUR + 30 * MINUTE));
    night.free_disk = 0;
    let low_disk = night.now + MINUTE..night.now + 20 * MINUTE;
    assert!(!night.run_for(20 * MINUTE));
    night.free_disk = u64::MAX;
    assert!(night.run_for(2 * HOUR));

    assert!(night.snapshot().has_succeeded());
    assert!(night.now < evening() + 8 * HOUR);
    assert_eq!(night.most_at_once, 4);
    assert!(
        night.refused_requests <= 4,
        "each worker meets the limit at most once"
    );
    assert!(!night.turns.iter().any(|turn| low_disk.contains(&turn.at)));
    assert_eq!(
        night.turns.len() as u32,
        turns.iter().sum::<u32>() + 1,
        "only the killed turn is done twice"
    );

    let resumed: Vec<_> = night
        .turns
        .iter()
        .filter(|turn| turn.at >= reset)
        .take(4)
        .collect();
    assert!(resumed[0].at < reset + MINUTE);
    assert!(
        resumed
            .windows(2)
            .all(|pair| pair[1].at >= pair[0].at + Duration::from_secs(10)),
        "{resumed:?}"
    );
    let done_before = |task| {
        night
            .turns
            .iter()
            .filter(|turn| turn.task == task && turn.at < from)
            .count()
    };
    assert!(
        done_before(resumed[0].task) > done_before(resumed[3].task),
        "the nearest to done go first"
    );
}

#[test]
fn a_fallback_works_through_the_window_and_hands_back_after_it() {
    let mut night = Night::new("fallback: [codex]", &[12, 12], &[]);
    let window = evening() + 15 * MINUTE..evening() + 55 * MINUTE;
    night.quota_window = Some((window.start, window.end));
    assert!(night.run_for(12 * TURN + 10 * MINUTE));
    assert!(night.snapshot().has_succeeded());
    for turn in &night.turns {
        assert_eq!(turn.agent == "codex", window.contains(&turn.at), "{turn:?}");
    }
}

#[test]
fn a_reset_that_is_days_away_is_not_waited_for() {
    let mut night = Night::new("limits: { parallel: 1 }", &[3, 3], &[]);
    night.quota_window = Some((evening() + MINUTE, evening() + 72 * HOUR));
    assert!(night.run_for(TURN + MINUTE));
    assert_all_stopped(&night, "too long to wait");
}

#[test]
fn the_deadline_stops_running_paused_and_waiting_tasks_alike() {
    for quota_window in [None, Some((evening() + HOUR, evening() + 9 * HOUR))] {
        let mut night = Night::new("limits: { parallel: 1 }", &[99, 99, 1], &[(2, 0)]);
        (night.mission.deadline, night.quota_window) = (Some(evening() + 8 * HOUR), quota_window);
        assert!(!night.run_for(8 * HOUR - MINUTE));
        assert!(night.run_for(2 * MINUTE));
        assert_all_stopped(&night, "limits.until");
    }
}

#[test]
fn work_that_is_done_at_the_deadline_is_still_staged() {
    let mut night = Night::new("", &[1, 99], &[]);
    night.mission.deadline = Some(evening() + TURN + MINUTE);
    assert!(night.run_for(HOUR));
    assert_eq!(states(&night), [State::Done, State::Stopped]);
    assert!(night.snapshot().tasks[0].staged);
}

#[test]
fn the_spend_cap_counts_every_worker() {
    let mut night = Night::new("limits: { spend: 25, parallel: 3 }", &[99; 4], &[]);
    night.dollars_a_turn = 1.0;
    assert!(night.run_for(8 * HOUR));
    assert_all_stopped(&night, "limits.spend");
    assert_eq!(night.snapshot().usage().cost_usd, Some(27.0));
}

#[test]
fn a_disk_that_stays_full_stops_the_swarm() {
    let mut night = Night::new("", &[99, 99], &[]);
    assert!(!night.run_for(MINUTE));
    night.free_disk = 0;
    assert!(!night.run_for(29 * MINUTE));
    assert_eq!(states(&night), [State::Paused; 2]);
    assert!(night.run_for(2 * MINUTE));
    assert_all_stopped(&night, "limits.free_disk");
}

#[test]
fn a_supervisor_that_only_ever_dies_fails_its_task_and_blocks_its_dependant() {
    let mut night = Night::new("", &[1, 1], &[(1, 0)]);
    let finished = (0..100).any(|_| {
        night.kill_supervisor(0);
        night.run_for(Duration::from_secs(5))
    });
    assert!(finished);
    assert_eq!(states(&night), [State::Failed, State::Blocked]);
}

#[test]
fn one_worker_probes_an_outage_for_all_and_all_go_on_after_it() {
    let mut night = Night::new("limits: { parallel: 8 }", &[9; 8], &[]);
    let (from, end) = (evening() + MINUTE, evening() + MINUTE + 2 * HOUR);
    (night.quota_window, night.obstacle) = (Some((from, end)), Obstacle::Outage);
    assert!(!night.run_for(2 * HOUR + 8 * MINUTE));
    assert!(
        night.refused_requests <= 8 + 60,
        "{}",
        night.refused_requests
    );
    assert_eq!(states(&night), [State::Working; 8]);
}

#[test]
fn workers_with_a_fallback_do_not_idle_while_one_probes() {
    let mut night = Night::new("fallback: [codex]\nlimits: { parallel: 6 }", &[99; 6], &[]);
    (night.quota_window, night.obstacle) =
        (Some((evening(), evening() + 9 * HOUR)), Obstacle::Outage);
    night.time_to_fail = 3 * MINUTE;
    assert!(!night.run_for(5 * HOUR));
    // Five hours have room for 180 turns, and each probe takes the time of a third of one.
    assert!(night.turns.len() >= 160, "{}", night.turns.len());
}

#[test]
fn a_long_turn_from_before_an_outage_is_no_probe() {
    let mut night = Night::new("limits: { parallel: 2 }", &[9, 9], &[]);
    night.mission.rounds.retain(|slug, _| slug.as_str() == "t0");
    assert!(!night.run_for(MINUTE));
    (night.quota_window, night.obstacle) =
        (Some((night.now, night.now + MINUTE)), Obstacle::Outage);
    night
        .mission
        .rounds
        .insert(night.mission.plan.tasks[1].slug.clone(), 1);
    assert!(!night.run_for(4 * MINUTE));
    assert_eq!(
        (night.refused_requests, states(&night)),
        (1, vec![State::Working; 2])
    );
}

#[test]
fn a_limit_on_some_models_stops_only_their_tasks() {
    for (only, models) in [
        (
            ModelSet::Family("opus".into()),
            ["opus", "claude-opus-5", "sonnet"],
        ),
        (
            ModelSet::Provider("one".into()),
            ["one/a", "one/b", "two/one/a"],
        ),
    ] {
        let mut night = Night::new("limits: { parallel: 1 }", &[3; 3], &[]);
        for (task, model) in night.mission.plan.tasks.iter_mut().zip(models) {
            task.model = Some(model.into());
        }
        let name = format!("rate limit for {}", only.name());
        (night.quota_window, night.only) = (Some((evening(), evening() + 72 * HOUR)), Some(only));
        assert!(night.run_for(HOUR));
        assert_eq!(
            states(&night),
            [State::Stopped, State::Stopped, State::Done]
        );
        assert_has(night.snapshot().tasks[1].reason.as_ref().unwrap(), &name);
        assert_eq!(night.refused_requests, 1);
    }
}
