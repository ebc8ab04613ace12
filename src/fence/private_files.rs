//! Finds the secrets among the ignored files of the user's checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::{Git, INCLUDE_FILE};
use crate::plan::Config;
use crate::secrets::{CopiedFile, is_dotenv, names_a_secret};

/// They all have to fit into one variable of the keeper's.
const MOST: usize = 500;

#[rustfmt::skip]
const KEY_ENDS: [&str; 17] = [
    ".pem", ".key", ".p8", ".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".ovpn", ".tfvars",
    ".tfstate", ".tfstate.backup", ".dev.vars", ".npmrc", "id_rsa", "id_ecdsa", "id_ed25519",
];

const FOLDERS: [&str; 5] = [".aws", ".gnupg", ".kube", ".ssh", "certs"];

/// A file of one of these kinds is read, to see whether it holds a secret.
const SETTINGS: &str = "cfg conf config ini json php properties py toml txt xml yaml yml";

/// The ignored files and folders with secrets that `copy` does not name, relative to the checkout.
/// In an ignored folder, only the names at its top count, since it may hold a million files.
pub fn private_files(git: &Git, config: &Config) -> Result<Vec<PathBuf>> {
    let checkout = git.dir();
    // A new `.env` may not be ignored yet.
    let listing = "ls-files -z --others --ignored --directory --exclude-standard \
        --exclude=.env --exclude=.env.*";
    let mut paths = git.call(listing).paths()?;
    let is_copied = |path: &Path| {
        config
            .copy
            .iter()
            .any(|it| it.matches(&path.to_string_lossy()))
    };
    paths.retain(|path| path.to_str().is_some() && !is_copied(path));

    let (folders, files): (Vec<_>, Vec<_>) =
        paths.iter().partition(|it| checkout.join(it).is_dir());
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let (folders, others): (Vec<_>, Vec<_>) = (folders.into_iter())
        .partition(|it| FOLDERS.contains(&&*name(it)) || names_a_secret(&name(it)));
    let inside = others.into_iter().flat_map(|folder| {
        let entries = std::fs::read_dir(checkout.join(folder))
            .into_iter()
            .flatten();
        (entries.flatten().take(MOST)).map(|it| folder.join(it.file_name()))
    });
    let is_key =
        |it: &PathBuf| has_a_keys_name(it) && it.to_str().is_some() && checkout.join(it).is_file();
    let inside = Vec::from_iter(inside.filter(|it| is_key(it) && !is_copied(it)));
    let is_named = |path: &Path| has_a_keys_name(path) || names_a_secret(&name(path));
    let (named, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| is_named(it));
    let is_settings = |it: &&Path| {
        it.extension()
            .is_some_and(|end| SETTINGS.split(' ').any(|it| end == it))
    };
    let settings = CopiedFile::choose(others.into_iter().map(|it| &**it).filter(is_settings));
    let settings = settings
        .iter()
        .filter(|it| CopiedFile::new(checkout, it).holds_a_secret());
    let all = folders
        .into_iter()
        .chain(named)
        .chain(settings)
        .chain(&inside);
    let mut private = Vec::from_iter(
        all.filter(|it| !is_certificate(&checkout.join(it)))
            .cloned(),
    );
    private.sort_by_key(|path| (!has_a_keys_name(path), path.iter().count()));
    private.truncate(MOST);

    if !private.is_empty() && checkout.join(INCLUDE_FILE).is_file() {
        let included = git.files_listed_in(INCLUDE_FILE)?;
        private.retain(|path| !included.contains(path));
    }
    Ok(private)
}

pub(super) fn has_a_keys_name(path: &Path) -> bool {
    let name = path.to_string_lossy();
    let is_sample = [".example", ".sample", ".template", ".d.ts"]
        .iter()
        .any(|it| name.ends_with(it));
    is_dotenv(path) && !is_sample || KEY_ENDS.iter().any(|end| name.ends_with(end))
}

/// Whether the file holds certificates, and no key beside them.
pub(super) fn is_certificate(path: &Path) -> bool {
    let ends = ["pem", "crt", "cer"];
    path.extension()
        .is_some_and(|end| ends.iter().any(|it| end == *it))
        && {
            let text = super::settings_in(path);
            text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY")
        }
}
