//! Other programs: short commands ([`run`]), and long jobs that leave no process ([`RunningJob`]).

mod capacity;
mod detached;
mod env;
pub mod fence;
mod interrupts;
mod job;
pub mod jobserver;
pub mod keeper;
pub mod leftovers;
mod lineage;
mod lines;
pub mod platform;
mod short;
mod spool;
mod tree;

pub use capacity::{Capacity, OUT_OF_MEMORY, memory_kills};
pub use detached::start_detached;
pub use env::Env;
pub use fence::Fence;
pub use interrupts::Interrupts;
pub use job::{Launcher, Output, Ran, RunningJob, Stdin};
pub use short::run;
pub use tree::Owner;

/// Runs `work` on this thread. Jobs can only be started from inside such work.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(work)
}
