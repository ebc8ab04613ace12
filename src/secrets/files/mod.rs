//! Reads the secrets out of a copied file, and leaves its ordinary settings alone.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{keys, scan, words};
use crate::store::Stamp;

/// A larger file holds data, not settings.
const LARGEST: u64 = 256 << 10;

/// What is read when more files than this are copied.
const MOST_FILES: usize = 200;

/// In these, a value without quotes is an expression.
const CODE: &str = "js mjs cjs jsx ts mts tsx py rb php go rs java kt swift dart cs ex exs lua c h";

/// A name and its value.
type Setting = (String, String);

#[derive(Clone)]
pub struct CopiedFile {
    checkout: PathBuf,
    pub(super) path: PathBuf,
    /// From when the file was last read.
    stamp: Option<Stamp>,
}

impl CopiedFile {
    pub fn new(checkout: &Path, path: &Path) -> Self {
        Self {
            checkout: checkout.into(),
            path: path.into(),
            stamp: None,
        }
    }

    /// Those of the copied `paths` in which to look for secrets, the likeliest first.
    pub fn choose<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
        let mut paths: Vec<_> = paths.filter(|path| path.to_str().is_some()).collect();
        paths.sort_by_cached_key(|path| {
            let is_likely = is_dotenv(path) || words::names_a_secret(&path.to_string_lossy());
            (!is_likely, path.components().count())
        });
        paths.into_iter().take(MOST_FILES).map(Into::into).collect()
    }

    pub fn holds_a_secret(mut self) -> bool {
        !self.read_if_changed().is_empty()
    }

    /// Nothing, if it is as it was or cannot be read.
    pub(super) fn read_if_changed(&mut self) -> Vec<Setting> {
        let file = self.checkout.join(&self.path);
        let about = fs_err::metadata(&file).ok();
        let about = about.filter(|about| about.is_file() && about.len() <= LARGEST);
        let stamp = about.as_ref().map(Stamp::new);
        if std::mem::replace(&mut self.stamp, stamp) == stamp || stamp.is_none() {
            return Vec::new();
        }
        let bytes = fs_err::read(file).unwrap_or_default();
        let text = scan::utf16_text(&bytes).unwrap_or(String::from_utf8_lossy(&bytes).into());
        match text.contains('\0') {
            true => Vec::new(),
            false => secrets_in(&self.path, text.trim_start_matches('\u{feff}')),
        }
    }
}

pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').any(|part| part == "env" || part == "envrc")
}

fn secrets_in(path: &Path, text: &str) -> Vec<Setting> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let lines = keys::private_keys(text.as_bytes()).into_iter();
    let lines = lines.flat_map(|key| key.lines);
    let mut secrets: Vec<_> = lines.map(|line| (file.to_string(), line)).collect();
    let word = text.trim();
    let is_one_word = !word.contains(char::is_whitespace)
        && !word.trim_end_matches('=').contains(['=', '{'])
        && !file.ends_with("pgpass");
    if is_one_word {
        // Such as master.key, but not .nvmrc.
        let is_long = word.len() >= 16 && word.contains(|c: char| c.is_ascii_digit());
        let found = match words::names_a_secret(&path.to_string_lossy()) {
            true => secrets_of_declared(word),
            false if is_long && !file.contains("version") => secrets_of("secret", word),
            false => secrets_of("", word),
        };
        secrets.extend(found.into_iter().map(|secret| (file.to_string(), secret)));
        return secrets;
    }
    for (name, value) in settings_in(&file, text) {
        let found = secrets_of(&name, &value).into_iter();
        secrets.extend(found.map(|secret| (name.clone(), secret)));
    }
    secrets
}

fn settings_in(file: &str, text: &str) -> Vec<Setting> {
    let password = |value: &str| (format!("{file} password"), value.to_owned());
    let end = file.rsplit('.').next().unwrap_or_default();
    let tree: Option<Value> = match end {
        "netrc" | "_netrc" => {
            let words: Vec<_> = text.split_whitespace().collect();
            let pairs = words.array_windows().filter(|[key, _]| *key == "password");
            return pairs.map(|[_, value]| password(value)).collect();
        }
        "pgpass" => {
            let fields = text.lines().filter_map(|line| line.splitn(5, ':').nth(4));
            return fields.map(password).collect();
        }
        "yaml" | "yml" => serde_saphyr::from_str(text).ok(),
        _ => serde_json::from_str(text).ok(),
    };
    match tree {
        Some(tree @ (Value::Object(_) | Value::Array(_))) => leaves(file, &tree),
        _ => assignments(text, CODE.split(' ').any(|code| code == end)),
    }
}

fn leaves(name: &str, tree: &Value) -> Vec<Setting> {
    match tree {
        Value::String(text) => vec![(name.into(), text.clone())],
        Value::Number(number) => vec![(name.into(), number.to_string())],
        Value::Array(items) => items.iter().flat_map(|item| leaves(name, item)).collect(),
        Value::Object(fields) => {
            // All that is listed under `secrets` is one, but not all under `auth`.
            let is_list = name.ends_with(['s', 'S']) && words::names_a_secret(name);
            let named = fields.iter().flat_map(|(key, value)| match is_list {
                true if !value.is_object() => leaves(&format!("{name}.{key}"), value),
                _ => leaves(key, value),
            });
            named.collect()
        }
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

/// Each `name = value` and `name: value`, as dotenv, INI, TOML, .npmrc and code have them. No two
/// dotenv readers agree on quotes and comments, so this gives each reading of a value. A line that
/// is commented out counts, since its key may still work.
fn assignments(text: &str, is_code: bool) -> Vec<Setting> {
    let (mut settings, mut start) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let rest = &text[start..];
        start += line.len();
        let line = line.trim_end();
        // The name in .npmrc may hold a colon, and so may a value in YAML hold an equals sign.
        let colon = line.find(": ");
        let equals = line.find('=').filter(|at| {
            let is_typed = || line[..*at].ends_with(' ') && is_code;
            colon.is_none_or(|colon| *at < colon || is_typed())
        });
        let Some(sign) = equals.or(colon).filter(|sign| line.len() > sign + 1) else {
            settings.extend(
                line.contains("://")
                    .then(|| ("URL".into(), line.trim().into())),
            );
            continue;
        };
        let left = &line[..colon.map_or(sign, |colon| colon.min(sign))];
        let mut names = left.rsplit(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
        let name = names.find(|name| !name.is_empty()).unwrap_or_default();
        let value = line[sign + 1..].trim_start_matches('>').trim_start();
        let readings = match quoted(&rest[line.len() - value.len()..]) {
            Some(inside) => vec![
                inside.replace("\\n", "\n").replace("\\\"", "\""),
                inside.into(),
            ],
            None if is_code => Vec::new(),
            None => {
                let before = |sign| value.split(sign).next().unwrap_or(value).trim_end().into();
                vec![before(" #"), before("#")]
            }
        };
        settings.extend(readings.into_iter().map(|value| (name.into(), value)));
    }
    settings
}

/// What is between the quote that `text` starts with and its partner, which may be lines away.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let inside = &text[1..];
    let mut ends = inside.match_indices(quote).map(|(at, _)| &inside[..at]);
    let closed = ends.find(|value| quote == '\'' || !value.ends_with('\\'));
    closed.or(inside.lines().next())
}

/// What is secret about one setting: all of its value, some parts, or nothing.
pub(super) fn secrets_of(name: &str, value: &str) -> Vec<String> {
    let is_setting = words::names_a_setting(name);
    // In data, a plain `key` is the name of an entry.
    let is_named = words::names_a_secret(name) && !is_setting && name != "key";
    if let Some(parts) = secret_parts(value) {
        return parts;
    }
    if words::is_path(value) || words::is_file_name(value) {
        return Vec::new();
    }
    match is_named || !is_setting && words::is_key_like(value) {
        true => secrets_of_declared(value),
        false => Vec::new(),
    }
}

/// The same for a value that is said to be a secret.
pub(super) fn secrets_of_declared(value: &str) -> Vec<String> {
    let mut secrets = secret_parts(value).unwrap_or_default();
    let is_local = ["://localhost", "://127.0.0.1"].map(|host| value.contains(host));
    if secrets.is_empty() && !is_local.contains(&true) && words::url_password(value).is_none() {
        let bare = ["Bearer ", "Basic "].map(|scheme| value.strip_prefix(scheme));
        secrets.push(bare.into_iter().flatten().next().unwrap_or(value).into());
    }
    secrets.retain(|secret| !words::is_ordinary(secret) && !words::is_path(secret));
    secrets
}

/// For a value with parts of its own: JSON, a URL or a connection string.
fn secret_parts(value: &str) -> Option<Vec<String>> {
    let of_pairs = |pairs: &str| -> Vec<String> {
        let pairs = pairs.split(['&', ';']).filter_map(|it| it.split_once('='));
        let named = pairs.filter(|(name, _)| words::names_a_secret(name));
        (named.flat_map(|(name, value)| secrets_of(name, value))).collect()
    };
    if let Ok(tree @ Value::Object(_)) = serde_json::from_str(value) {
        let leaves = leaves("", &tree).into_iter();
        return Some((leaves.flat_map(|(name, value)| secrets_of(&name, &value))).collect());
    }
    let Some((_, rest)) = value.split_once("://").filter(|_| !value.contains('\n')) else {
        let parts = of_pairs(value);
        return (value.contains(';') && !parts.is_empty()).then_some(parts);
    };
    let mut parts = of_pairs(rest.split_once(['?', ';']).map_or("", |(_, pairs)| pairs));
    let password = words::url_password(value).filter(|password| !words::is_ordinary(password));
    parts.extend(password.map(String::from));
    // The name of a host is no secret, however odd. A key may stand before it, or in the path.
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let path = place.split_once('/').map_or("", |(_, path)| path);
    let user = login.split(':').next().filter(|it| words::is_key_like(it));
    let random = words::random_parts(path).chain(user);
    parts.extend(random.map(String::from));
    Some(parts)
}

#[cfg(test)]
mod tests;
