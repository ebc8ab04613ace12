//! The files that the fence hides.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::private_files::{has_a_keys_name, is_certificate};
use super::{Policy, all_places, home, logins, registries, settings_in};
use crate::process::Env;
use crate::store::make_private_dir;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    ".ssh", ".gnupg", "$GNUPGHOME", ".config/age", ".config/sops", ".age", ".minisign", ".sigstore",
    ".pki", ".Xauthority", "$XAUTHORITY", ".config/wireguard", ".ethereum", ".config/solana",
];

#[rustfmt::skip]
const CLOUDS_AND_CLUSTERS: &[&str] = &[
    ".aws", "$AWS_CONFIG_FILE", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE",
    ".config/gcloud", "$CLOUDSDK_CONFIG", ".boto", ".gsutil", ".azure", "$AZURE_CONFIG_DIR",
    ".oci", ".aliyun", ".bluemix", ".config/doctl", ".config/hcloud", ".config/linode-cli",
    ".config/openstack", ".config/scw", ".s3cfg", ".config/rclone", ".mc", ".cloudflared",
    ".fly/config.yml", ".config/.wrangler", ".wrangler/config", ".config/netlify", ".railway/config.json",
    ".local/share/com.vercel.cli", ".config/configstore", ".config/stripe", ".supabase/access-token",
    ".sentryclirc", ".databrickscfg", ".snowflake", ".kaggle", ".cache/huggingface/token",
    ".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".vault-token",
    ".kube", "$KUBECONFIG", ".talos", ".minikube/profiles", ".config/argocd", ".tsh",
    ".config/helm/registry", ".config/helm/repositories.yaml", ".config/containers/auth.json",
    ".docker/config.json", "$DOCKER_CONFIG/config.json", "/etc/rancher", "/etc/kubernetes",
    "/run/secrets", ".pgpass", "$PGPASSFILE", ".pg_service.conf", ".my.cnf", ".mylogin.cnf",
];

#[rustfmt::skip]
const FORGES: &[&str] = &[
    ".config/gh", "$GH_CONFIG_DIR", ".config/hub", ".config/glab-cli", ".config/tea",
    ".config/github-copilot", ".gcm", ".git-credential-cache", ".subversion/auth",
];

#[rustfmt::skip]
const PASSWORD_STORES: &[&str] = &[
    ".password-store", "$PASSWORD_STORE_DIR", ".local/share/gopass", ".local/share/keyrings",
    ".local/share/kwalletd", ".local/share/python_keyring", ".config/op", ".op", ".1password",
    ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI", ".local/share/rbw", ".lpass",
    ".config/keepassxc", ".doppler", ".authinfo",
];

#[rustfmt::skip]
const BROWSERS_AND_MAIL: &[&str] = &[
    ".mozilla", ".config/mozilla", ".librewolf", ".zen", ".thunderbird", ".config/google-chrome",
    ".config/google-chrome-beta", ".config/chromium", ".config/BraveSoftware", ".config/microsoft-edge",
    ".config/vivaldi", ".config/opera", ".config/Slack", ".config/discord", ".config/Signal",
    ".config/Code/User/globalStorage", ".config/Cursor/User/globalStorage", "snap/firefox",
    "snap/chromium", ".var/app", "Library/Safari", "Library/Cookies", "Library/Mail", "Library/Messages",
    "Library/Application Support/Google/Chrome", "Library/Application Support/Chromium",
    "Library/Application Support/Firefox", "Library/Application Support/BraveSoftware",
    "Library/Application Support/Microsoft Edge", "Library/Application Support/Arc",
];

#[rustfmt::skip]
const HISTORIES: &[&str] = &[
    "$HISTFILE", ".history", ".histfile", ".zhistory", ".zsh_sessions", ".bash_sessions", ".viminfo",
    ".local/share/fish/fish_history", ".local/share/atuin", ".config/nushell/history.txt",
    ".local/state/zsh", ".local/state/bash", ".local/share/zsh/history",
];

/// A shell reads the files in these as it starts, and so may get back a variable that was withheld.
#[rustfmt::skip]
const SHELL_FOLDERS: &[&str] = &[
    "$ZDOTDIR", ".bashrc.d", ".zshrc.d", ".profile.d", ".zsh", ".oh-my-zsh/custom", ".config/zsh",
    ".config/shell", ".config/fish", ".config/fish/conf.d", ".config/environment.d",
];

/// Their tools do not start without them.
const NEEDED: [&str; 4] = [".gitconfig", ".npmrc", ".yarnrc", ".yarnrc.yml"];

/// Where each running swarm keeps the environment of its launch. It is outside the repository,
/// since a fence that hid one file of `.git` would also close those that git replaces.
pub fn stored_environments(env: &Env) -> PathBuf {
    let state = env.folder("XDG_STATE_HOME", ".local/state");
    state.unwrap_or(home(env)).join("swarm/environments")
}

/// Only those that exist.
pub(super) fn hidden(policy: &Policy, withheld: &BTreeSet<String>) -> Vec<PathBuf> {
    let env = policy.users_env;
    let lists = [
        KEYS,
        CLOUDS_AND_CLUSTERS,
        FORGES,
        PASSWORD_STORES,
        BROWSERS_AND_MAIL,
        HISTORIES,
    ];
    let mut hidden = all_places(lists.into_iter().flatten(), env);
    hidden.extend(logins::all(env));
    hidden.extend(registries::logins(env));
    hidden.extend(withheld.iter().flat_map(|name| file_named_by(name, env)));
    hidden.extend(loose_in_the_home(env, withheld));
    hidden.extend(policy.private.iter().map(|it| policy.checkout.join(it)));
    // A swarm may start in another repository while this job runs.
    let _ = make_private_dir(&stored_environments(env));
    hidden.push(stored_environments(env));
    // A variable may name a folder that holds far more, as `GNUPGHOME=~` does.
    hidden.retain(|it| !home(env).starts_with(it) && !policy.checkout.starts_with(it));
    // A history that is not wanted goes to /dev/null.
    hidden.retain(|it| {
        it.metadata()
            .is_ok_and(|it| !it.file_type().is_char_device())
    });

    // A manager of dotfiles keeps the files elsewhere, and links to each.
    let entries = hidden
        .iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    let links = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink()));
    let linked = Vec::from_iter(links.map(|it| it.path()).filter(|it| it.is_file()));
    hidden.extend(linked.into_iter().filter(|it| is_private(it)));
    hidden
}

/// The key or the socket that a variable such as `GOOGLE_APPLICATION_CREDENTIALS` points to.
pub(super) fn file_named_by(name: &str, env: &Env) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && super::hints::is_executable(path);
    (env.path(name)).filter(|it| it.is_absolute() && it.exists() && !it.is_dir() && !is_program(it))
}

/// Files of the system, such as those in Nix's store, are no secret.
fn is_private(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    path.metadata().is_ok_and(|it| it.uid() == user)
}

/// What the user's variables lead tools to: the key for a secret that they gave, and certificates.
pub(super) fn opened_by_variables(policy: &Policy, env: &Env) -> Vec<PathBuf> {
    let opened = env.iter().filter_map(|(name, value)| {
        let is_open =
            policy.gives(name) || value.starts_with('/') && is_certificate(value.as_ref());
        file_named_by(name, env).filter(|_| is_open)
    });
    opened.collect()
}

/// Histories, keys and files of secrets that lie right in the home folder, or among a shell's.
fn loose_in_the_home(env: &Env, withheld: &BTreeSet<String>) -> Vec<PathBuf> {
    let values = withheld.iter().filter_map(|name| env.get(name));
    let values = Vec::from_iter(values.filter(|it| it.len() >= 8 && !it.starts_with('/')));
    let home = home(env);
    let is_secret = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_settings = name.starts_with('.') || path.parent() != Some(&home);
        let holds_a_value = || {
            let text = settings_in(path);
            values.iter().any(|value| text.contains(value))
        };
        is_settings && (name.ends_with("_history") || name.starts_with(".claude.json."))
            || [".secrets", ".credentials", ".tokens", ".keys"].contains(&&*name)
            || !NEEDED.contains(&&*name)
                && (has_a_keys_name(path) && path.is_file() && !is_certificate(path)
                    || is_settings && !values.is_empty() && holds_a_value())
    };
    let folders = all_places(SHELL_FOLDERS, env)
        .into_iter()
        .chain([home.clone()]);
    let entries = folders.flat_map(std::fs::read_dir).flatten().flatten();
    entries.map(|it| it.path()).filter(is_secret).collect()
}
