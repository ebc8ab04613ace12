//! Takes turns between contenders, so that a slow spell of the machine hits all alike.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::{Cmd, DEADLINE};

/// A name, and one timed run. What it does outside its own stopwatch is free.
pub type Contender<'a> = (&'a str, Box<dyn FnMut() -> Duration + 'a>);

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Prints each contender's median, and how many times the first's that is.
pub fn compare(title: &str, rounds: usize, mut contenders: Vec<Contender>) {
    let count = contenders.len();
    let mut times = vec![Vec::new(); count];
    for round in 0..rounds {
        // Each round starts with another, and every other one runs backwards, so that none
        // always follows the same one's clean-up.
        let mut turns: Vec<_> = contenders.iter_mut().zip(&mut times).collect();
        turns.rotate_left(round % count);
        if round % 2 == 1 {
            turns.reverse();
        }
        for ((_, run), times) in turns {
            times.push(run());
        }
    }
    println!("\n{title} (median of {rounds})");
    let medians: Vec<_> = times.into_iter().map(median).collect();
    for ((name, _), time) in contenders.iter().zip(&medians) {
        println!(
            "  {name:<36} {:>9.1} ms {:>7.2}×",
            time.as_secs_f64() * 1000.0,
            time.div_duration_f64(medians[0])
        );
    }
}

pub fn stopwatch(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// Runs a command that must succeed, and waits for it without polling.
pub fn time(command: Cmd) -> Duration {
    let mut command = command.into_std();
    let errors = tempfile::NamedTempFile::new().unwrap();
    command
        .stdout(Stdio::null())
        .stderr(errors.reopen().unwrap());
    stopwatch(|| {
        let status = command.status().unwrap();
        assert!(
            status.success(),
            "{:?}: {}",
            command.get_args(),
            fs_err::read_to_string(errors.path()).unwrap()
        );
    })
}

/// Finer than the tests' polling, whose steps would show in the result.
pub fn spin_until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting");
        std::thread::sleep(Duration::from_millis(2));
    }
}
