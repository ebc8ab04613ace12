//! Secrets: those whose values swarm knows, and those that give themselves away by their form.

mod files;
mod keys;
mod known;
mod scan;
#[cfg(test)]
mod tests;
mod tokens;
mod variables;
mod words;

pub use files::{CopiedFile, is_dotenv};
pub use known::Secrets;
pub use scan::{FoundSecret, Scanner, SecretKind};
pub use variables::looks_secret;
pub use words::{is_secret_variable, names_a_secret};
