//! Puts the plugin's commands and skills into the user's Claude Code folder, and takes them out.
