//! Tells which variables of a shell may hold a secret.

use std::path::Path;

use super::{files, words};

const SWITCHES: [&str; 9] = ["", "0", "1", "true", "false", "yes", "no", "on", "off"];

/// By its name, or else by a value that holds a password or reads like a key. A variable with the
/// path of a key counts too.
pub fn looks_secret(name: &str, value: &str) -> bool {
    let is_limit = name.ends_with("TOKENS") && value.parse::<u32>().is_ok();
    if is_limit || SWITCHES.contains(&&*value.to_lowercase()) {
        return false;
    }
    let is_half_of_a_login = name.ends_with("KEY_ID") || name.ends_with("_FILE");
    if words::names_a_secret(name) && (is_half_of_a_login || !words::names_a_setting(name)) {
        // Such as `PWD`.
        return !(value.starts_with('/') && Path::new(value).is_dir());
    }
    // A compiler's flags may hold paths with hashes in them, which read like keys.
    let has_paths = value.contains('/') && !value.contains("://") && !name.contains("SESSION");
    let has_parts = value.starts_with('{') || value.contains(';');
    (has_parts || !has_paths) && !files::secrets_of(name, value).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_the_settings_of_a_usual_shell() {
        for (variable, is_secret) in [
            ("DEPLOY_TOKEN=x", true),
            ("PGPASSWORD=123456", true),
            ("AWS_ACCESS_KEY_ID=AKIAEXAMPLE", true),
            ("SSH_AUTH_SOCK=/tmp/agent.1", true),
            ("DATABASE_URL=postgres://app:h4rd2gue55x@db/app", true),
            ("HOOK=https://hooks.example/T01/a8f3kd92jf8s7d6f5g4h", true),
            ("STRIPE=rk_a8f3kd92jf8s7d6f5g4h", true),
            ("BW_SESSION=a8f3kd92jf8s/7d6f5g4h3j2k1l0m9n8b==", true),
            (
                "DATABASE_URL=postgres://postgres:postgres@localhost/app",
                false,
            ),
            ("PWD=/", false),
            ("MAX_THINKING_TOKENS=1024", false),
            ("USE_AUTH=false", false),
            ("AUTH_URL=https://login.example", false),
            ("LS_COLORS=rs=0:di=01;34:ln=01;36:*.tar=01;31", false),
            ("GITHUB_SHA=a8f3cd92af8b7d6f5a4b3c2d1e0f9a8b7c6d5e4f", false),
            (
                "LDFLAGS=-L/nix/store/a8f3kd92jf8s7d6f5g4h3j2k1l0m9n8b-zlib/lib",
                false,
            ),
            ("RUSTUP_TOOLCHAIN=1.95.0-x86_64-unknown-linux-gnu", false),
        ] {
            let (name, value) = variable.split_once('=').unwrap();
            assert_eq!(looks_secret(name, value), is_secret, "{variable}");
        }
    }
}
