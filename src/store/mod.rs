//! Files that survive a crash at any moment: snapshots, logs, locks and named pipes.

mod access;
mod file;
mod lock;
mod log;
mod mailbox;
mod moving;
mod removal;
mod stamp;
mod threads;
mod wake_pipe;

pub use access::{give_access, open_folders};
pub use file::{
    JsonFile, digest, free_bytes, has_files, make_private_dir, optional, paths_in, rewrite,
    write_atomically, write_if_changed, write_script,
};
pub use lock::{Lock, LockFile};
pub use log::{Follower, Log, LogWriter};
pub use mailbox::Mailbox;
pub use moving::{copy_file, free_name, is_same_content, move_aside, move_into, replace_file};
pub use removal::remove_trees;
pub use stamp::Stamp;
pub use threads::{share_of, side_by_side};
pub use wake_pipe::{Listener, WakePipe};
