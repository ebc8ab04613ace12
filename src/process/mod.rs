//! Other programs: short commands ([`run`]), and long jobs that leave nothing behind ([`Job`]).

mod env;
mod job;
pub mod keeper;
mod lines;
pub mod platform;
mod secrets;
mod short;
mod spool;
mod tree;

pub use env::Env;
pub use job::{Fence, Input, Job, Launcher, Output, Ran};
pub use secrets::Secrets;
pub use short::{run, spawn_detached};
pub use tree::Owner;
