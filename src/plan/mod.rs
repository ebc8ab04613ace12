//! What the user wrote: the config, the plan and its scopes.
