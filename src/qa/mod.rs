//! QA of the merged work: the app is served, and an agent goes through every acceptance criterion.
//!
//! The app and the agent run in an [`AppWorktree`], never in the user's checkout.

mod answers;
mod app;
mod browser;
mod criteria;
mod fixes;
mod report;
mod round;
mod target;
mod test_scope;
mod tester;
mod trial;
mod worktree;

pub use app::App;
pub use browser::Browser;
pub use criteria::criteria;
pub use fixes::{Fixes, add_fixes};
pub use report::{QaKind, QaReport, QaResult, QaRow, QaVerdict};
pub use round::{interrupt, test};
pub use target::TestTarget;
pub use trial::try_criteria;
pub use worktree::AppWorktree;
