//! The templates of what agents read, and the meaning of what a worker replies.

pub mod promise;
pub mod reply;
mod templates;

pub use templates::{FOLDER as TEMPLATE_FOLDER, Templates};
