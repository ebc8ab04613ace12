//! Durations, times of day, sizes, money, shares, counts and flags, as people type them.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::civil::Time;
use jiff::{Span, SpanRelativeTo};

use super::source::{bad_value, quoted};
use crate::error::Problem;
use crate::process::fence::Host;

/// Keeps every sum of a clock and a duration far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Reads `90s`, `15m`, `1h30m`, `2d` or `10 minutes`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Problem> {
    let text = text.trim();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => with_units(text),
    };
    let hint = "Write it like 90s, 15m, 1h30m or 2d.";
    let duration = duration.filter(|duration| *duration <= LONGEST);
    duration.ok_or_else(|| bad_value(text, "is not a duration of up to 365 days", hint))
}

fn with_units(text: &str) -> Option<Duration> {
    let span: Span = text.to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours())
        .ok()?
        .try_into()
        .ok()
}

/// A duration in a file, where `15` could as well be minutes.
pub(super) fn time_limit(text: &str) -> Result<Duration, Problem> {
    let duration = parse_duration(text)?;
    if duration.is_zero() {
        let hint = "Every wait has a limit. For a long one, write 7d.";
        return Err(bad_value(text, "is not a time limit", hint));
    }
    if text.parse::<f64>().is_ok() {
        let hint = format!("Write {text}s, {text}m or {text}h.");
        return Err(bad_value(text, "has no unit", &hint));
    }
    Ok(duration)
}

/// Reads `7:00`, `19:30`, `7am` or `7:30 PM`.
pub fn parse_time_of_day(text: &str) -> Result<Time, Problem> {
    let compact = text.to_uppercase().replace(char::is_whitespace, "");
    let formats: &[&str] = if compact.ends_with('M') {
        &["%I:%M:%S%p", "%I:%M%p", "%I%p"]
    } else {
        &["%H:%M:%S", "%H:%M"]
    };
    let time = formats
        .iter()
        .find_map(|format| Time::strptime(format, &compact).ok());
    time.ok_or_else(|| {
        bad_value(
            text,
            "is not a time of day",
            "Write it like 07:00, 19:30 or 7am.",
        )
    })
}

pub(super) fn size(text: &str) -> Result<u64, Problem> {
    let has_unit = text.ends_with(char::is_alphabetic) || text == "0";
    let size = text.parse::<ByteSize>().ok().filter(|_| has_unit);
    size.map(|size| size.as_u64()).ok_or_else(|| {
        bad_value(
            text,
            "is not a size with a unit",
            "Write it like 500MB or 2GB.",
        )
    })
}

pub(super) fn dollars(text: &str) -> Result<f64, Problem> {
    let number = text.trim_matches(['$', ' ']).trim_end_matches("USD").trim();
    let amount = number.parse::<f64>().ok();
    let amount = amount.filter(|amount| amount.is_finite() && *amount > 0.0);
    let hint = "Write it like 25 or 7.50. For no cap, leave the key out.";
    amount.ok_or_else(|| bad_value(text, "is not an amount of US dollars above 0", hint))
}

/// A bare `0.5` could as well be a half, so the sign is needed.
pub(super) fn percentage(text: &str) -> Result<f64, Problem> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text));
    let share = number.and_then(|number| number.trim().parse().ok());
    let share = share.filter(|share| (0.0..100.0).contains(share));
    let hint = "Write it like 20%. For no reserve, leave the key out.";
    share.ok_or_else(|| bad_value(text, "is not a percentage from 0% to below 100%", hint))
}

pub(super) fn count<T: TryFrom<u32>>(text: &str) -> Result<T, Problem> {
    const MOST: u32 = 1_000_000;
    let number = text.parse().ok().filter(|it| (1..=MOST).contains(it));
    let number = number.and_then(|number| T::try_from(number).ok());
    let why = format!("is not a whole number from 1 to {MOST}");
    number.ok_or_else(|| bad_value(text, &why, "Write digits only, such as 8."))
}

pub(super) fn flag(text: &str) -> Result<bool, Problem> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(bad_value(
            text,
            "is not true or false",
            "Write true or false.",
        )),
    }
}

pub fn variable_name(text: &str) -> Result<String, Problem> {
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(text.to_owned());
    }
    let why = "is not the name of an environment variable";
    Err(bad_value(text, why, "Give only a name, such as API_KEY."))
}

pub(super) fn host(text: &str) -> Result<Host, Problem> {
    let hint = "to reach every host, write `network: open`. To reach no other, leave the key out";
    let is_switch =
        ["open", "closed", "none", "all"].contains(&&*text.to_lowercase()) || flag(text).is_ok();
    let host = text.parse().ok().filter(|_| !is_switch);
    let cause = format!(
        "{} is not a host, such as docs.rs, \"*.corp.example\" or 10.0.0.0/8",
        quoted(text)
    );
    host.ok_or_else(|| Problem::invalid(cause).hint(hint))
}

/// An entry of `readable`.
pub(super) fn place(text: &str) -> Result<String, Problem> {
    let is_anothers_home = text.starts_with('~') && text != "~" && !text.starts_with("~/");
    if text.trim().is_empty() || text.starts_with('$') || text.contains('*') || is_anothers_home {
        let hint = "Name one file or folder, such as ~/.aws, with no variable or wildcard.";
        return Err(bad_value(text, "is not a path", hint));
    }
    Ok(text.into())
}
