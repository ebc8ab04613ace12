//! Waiting for things to happen, and assertions on text.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, because a loaded machine must not fail a test. Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// Asks `probe` until it has an answer, less and less often. `None` once `limit` has passed.
pub fn poll_for<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return Some(found);
        }
        if start.elapsed() > limit {
            return None;
        }
        sleep((start.elapsed() / 5).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn poll<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll_for(DEADLINE, probe) else {
        panic!("gave up waiting until {what}");
    };
    found
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    poll(what, || holds().then_some(()));
}

/// Shows that something does not happen: `holds` is true for the whole of `time`.
#[track_caller]
pub fn stays(what: &str, time: Duration, mut holds: impl FnMut() -> bool) {
    let broke = poll_for(time, || (!holds()).then_some(()));
    assert!(broke.is_none(), "it did not stay true that {what}");
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
