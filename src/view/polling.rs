//! How often a live view looks for news: the longer there has been none, the less often.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(400);
const FOR_EACH_TASK: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_secs(2);

pub struct PollInterval {
    last_news: Instant,
}

impl PollInterval {
    pub fn shortest() -> Self {
        Self {
            last_news: Instant::now(),
        }
    }

    /// A look at a large mission takes longer, so there are fewer.
    pub fn length(&self, tasks: usize) -> Duration {
        let shortest =
            SHORTEST.max(FOR_EACH_TASK.saturating_mul(tasks.try_into().unwrap_or(u32::MAX)));
        (self.last_news.elapsed() / 5).max(shortest).min(LONGEST)
    }
}
