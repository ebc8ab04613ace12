//! The variables that the fence withholds, and the logins that it takes out of others.

use std::collections::BTreeSet;

use super::Policy;
use super::registries::{self, Registries};
use crate::git;
use crate::process::Env;
use crate::secrets::looks_secret;

/// Returns the names of those that a job is not to get. One that `installs` keeps the logins for
/// packages.
pub(super) fn withhold(
    policy: &Policy,
    registries: &Registries,
    installs: bool,
    env: &mut Env,
) -> BTreeSet<String> {
    if !installs {
        take_out_logins(policy, env);
    }
    // The keys are hidden. swarm signs the commit that lands, outside the fence.
    git::add_setting(env, "commit.gpgSign", "false");
    git::add_setting(env, "tag.gpgSign", "false");
    let is_given = |name: &str| {
        policy.gives(name)
            || name.starts_with("SWARM_")
            || name.starts_with("GIT_CONFIG_")
            // The keeper needs the user's proxy, and replaces it with its own.
            || name.to_lowercase().ends_with("_proxy")
            || registries::is_address(name)
            || installs && registries.needs(name)
    };
    let secret = env
        .iter()
        .filter(|(name, value)| looks_secret(name, value) && !is_given(name));
    let withheld = BTreeSet::from_iter(secret.map(|(name, _)| name.to_owned()));
    // Yarn does not start if its settings name a variable that is not set. An empty one is passed on.
    for name in withheld.iter().filter(|name| registries.substitute(name)) {
        env.set(name, "");
    }
    withheld
}

/// Each tool keeps the address of its registry, and git all its other settings.
fn take_out_logins(policy: &Policy, env: &mut Env) {
    let mut cleaned = Vec::new();
    for (name, value) in env.iter().filter(|(name, _)| !policy.gives(name)) {
        if registries::is_address(name) {
            cleaned.push((name.to_owned(), without_logins(value)));
        } else if let Some(number) = name.strip_prefix("GIT_CONFIG_KEY_") {
            let other = format!("GIT_CONFIG_VALUE_{number}");
            let setting = format!("{value} = {}", env.get(&other).unwrap_or_default());
            if is_git_login(&setting) && !policy.gives(&other) {
                cleaned.extend([
                    (name.into(), "swarm.withheld".into()),
                    (other, "true".into()),
                ]);
            }
        }
    }
    for (name, value) in cleaned {
        env.set(name, value);
    }
}

/// Whether a line of git's settings holds a password or a token.
pub(super) fn is_git_login(setting: &str) -> bool {
    let mut logins = setting.split("://").skip(1).filter_map(login_of);
    // A token may stand in the place of the user's name.
    logins.any(|it| it.contains(':') || it.len() >= 32)
        || setting.to_lowercase().contains("authorization:")
}

/// `rest` is what follows the scheme of a URL.
fn login_of(rest: &str) -> Option<&str> {
    Some(rest.split(['/', ' ']).next()?.rsplit_once('@')?.0)
}

fn without_logins(urls: &str) -> String {
    let mut parts = urls.split("://");
    let first = parts.next().unwrap_or_default();
    let rests = parts.map(|rest| {
        login_of(rest)
            .and_then(|it| rest.get(it.len() + 1..))
            .unwrap_or(rest)
    });
    Vec::from_iter([first].into_iter().chain(rests)).join("://")
}
