//! QA of the merged work: the app is served, and an agent goes through every acceptance criterion.

mod report;

pub use report::{Mark, Report, Row, Verdict};
