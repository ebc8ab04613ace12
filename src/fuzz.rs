//! Damaged versions of good input, for the tests of the parsers.
//!
//! A test gets a few hundred. For a long run: `FUZZ_SECONDS=180 cargo test --lib damaged`.

use std::time::{Duration, Instant};

const USUAL_COUNT: u64 = 300;

const ODD: [&str; 16] = [
    "",
    "\n",
    " ",
    "\0",
    "é",
    "😀",
    "\x1b[",
    "\"",
    "\\",
    ":",
    "-1",
    "1e308",
    "18446744073709551615",
    "9223372036854775807",
    "null",
    "    ",
];

/// Each is made of one of `samples`, with parts removed, replaced or taken from another.
pub fn damaged(samples: &[String]) -> impl Iterator<Item = String> {
    let seconds = std::env::var("FUZZ_SECONDS").ok();
    let end = seconds.map(|it| Instant::now() + Duration::from_secs(it.parse().unwrap()));
    let goes_on = move |seed: &u64| end.map_or(*seed < USUAL_COUNT, |end| Instant::now() < end);
    (0..).take_while(goes_on).map(move |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = random.choice(samples).unwrap().clone();
        for _ in 0..random.usize(1..8) {
            let other = random.choice(samples).unwrap();
            let piece = match random.bool() {
                true => random.choice(ODD).unwrap(),
                false => &other[some_part(other, &mut random)],
            };
            text.replace_range(some_part(&text, &mut random), piece);
        }
        text
    })
}

/// Often a whole number, since those are where parsers do sums.
fn some_part(text: &str, random: &mut fastrand::Rng) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    if let Some(offset) = text[start..].find(|c: char| c.is_ascii_digit())
        && random.u8(..4) == 0
    {
        let digits = text[start + offset..]
            .bytes()
            .take_while(u8::is_ascii_digit);
        return start + offset..start + offset + digits.count();
    }
    let longest = 1 << random.u8(..8);
    start..text.floor_char_boundary(start + random.usize(..longest))
}
