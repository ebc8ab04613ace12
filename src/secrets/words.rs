//! Tells a secret from an ordinary setting, by its name and by the look of its value.

use std::path::Path;

/// A word of a secret's name ends in one of these.
const SECRET_ENDS: &str = "KEY TOKEN SECRET PASSWORD PASSWD PASS CREDENTIALS AUTH";

/// Or is one of these.
const SECRET_WORDS: &str = "PASSPHRASE PWD PW PAT SALT PEPPER CREDENTIAL AUTHORIZATION \
    KEYS TOKENS SECRETS PASSWORDS";

/// A name that ends in one of these, as `AUTH_PROVIDER` does, says something about a secret.
const DESCRIBING: &str = "URL URI HOST HOSTNAME DOMAIN ENDPOINT ORIGIN PORT PATH FILE DIR NAME \
    USER USERNAME EMAIL ID IDS TYPE METHOD MODE PROVIDER DRIVER BACKEND STRATEGY SCHEME ALGORITHM \
    HEADER PREFIX SCOPE SCOPES ISSUER AUDIENCE REALM REGION VERSION LENGTH TTL EXPIRY EXPIRATION \
    EXPIRES IN LIFETIME TIMEOUT MS SECONDS ENABLED HASH SHA COMMIT DIGEST CHECKSUM INTEGRITY";

/// What the defaults and placeholders of a development setup are made of.
const ORDINARY: &str = "a access admin api app auth bearer change changeit client database db \
    default demo dev development disabled dummy elastic enabled example fake false goes guest here \
    in insecure insert it jwt key keycloak local localhost mariadb me minio mock mongo mongodb my \
    mysql none not null pass password placeholder please postgres postgresql private prod \
    production rabbitmq redacted redis replace required root sample secret sk staging test testing \
    this todo token true undefined unused user with your 12345678 123456789 1234567890";

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// In capitals. `apiKey`, `api-key` and `API_KEY` have the same two.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        if last.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_uppercase());
        last = letter;
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric());
    (words.filter(|word| !word.is_empty()).map(String::from)).collect()
}

pub fn names_a_secret(name: &str) -> bool {
    let ends = |word: &str| SECRET_ENDS.split(' ').any(|end| word.ends_with(end));
    let plain = name.to_uppercase();
    plain.split('_').any(ends)
        || (words_of(name).iter()).any(|word| ends(word) || is_among(word, SECRET_WORDS))
}

/// Whether a word in a text, such as `STRIPE_KEY`, is the name of a variable that holds a secret.
pub fn is_secret_variable(word: &str) -> bool {
    let is_variable = word.contains('_') && !word.contains(|c: char| c.is_ascii_lowercase());
    is_variable && names_a_secret(word) && !names_a_setting(word)
}

/// Whether the name is that of something public, or of a fact about a secret.
pub(super) fn names_a_setting(name: &str) -> bool {
    let words = words_of(name);
    words.last().is_some_and(|last| is_among(last, DESCRIBING))
        || (words.iter()).any(|word| is_among(word, "PUBLIC PUBLISHABLE"))
}

/// Whether honest code could hold `value` by chance, as it does `postgres` or `your-key-here`.
pub(super) fn is_ordinary(value: &str) -> bool {
    let is_reference = [
        ("${", "}"),
        ("$(", ")"),
        ("{{", "}}"),
        ("<", ">"),
        ("%", "%"),
    ]
    .iter()
    .any(|(start, end)| value.starts_with(start) && value.ends_with(end));
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|name| (name.bytes()).all(|byte| byte.is_ascii_uppercase() || byte == b'_'));
    let lower = value.to_lowercase();
    let mut parts = lower.split(['-', '_', '.', ' ', '*']);
    is_reference || is_variable || value.len() <= 64 && parts.all(is_made_of_words)
}

/// A few digits may follow the words. A row of one letter is a blank to fill in.
fn is_made_of_words(part: &str) -> bool {
    let is_short_number = part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_blank = part.bytes().all(|byte| Some(byte) == part.bytes().next());
    let mut rests = (ORDINARY.split_whitespace()).filter_map(|word| part.strip_prefix(word));
    is_short_number || is_blank || rests.any(is_made_of_words)
}

/// The stretches of `value` that a machine seems to have made up.
pub(super) fn random_parts(value: &str) -> impl Iterator<Item = &str> {
    let parts = value.split(|c: char| !c.is_ascii_alphanumeric());
    parts.filter(|part| {
        let has = |kind: fn(&u8) -> bool| part.as_bytes().iter().any(kind);
        let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
        part.len() >= 16 && is_mixed && entropy(part.as_bytes()) > 3.0
    })
}

/// Whether all of `value` reads like a key. A model's name or a region has only short numbers.
pub(super) fn is_key_like(value: &str) -> bool {
    let is_odd = |part: &str| part.len() >= 10 && part.matches(char::is_numeric).count() >= 3;
    let mut parts = value.split(|c: char| !c.is_ascii_alphanumeric());
    let has_odd_part = parts.any(is_odd) || random_parts(value).next().is_some();
    value.len() >= 16 && !value.contains(char::is_whitespace) && has_odd_part
}

/// In bits for each byte.
pub(super) fn entropy(bytes: &[u8]) -> f64 {
    let mut sorted = bytes.to_vec();
    sorted.sort_unstable();
    let shares = (sorted.chunk_by(|a, b| a == b)).map(|run| run.len() as f64 / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

/// A key in base64 may start with a slash too, but names no folder that exists.
pub(super) fn is_path(value: &str) -> bool {
    let path = Path::new(value);
    let mut above = path.ancestors().filter(|above| above.parent().is_some());
    path.is_absolute() && above.any(Path::exists)
}

/// Whether `value` reads like the relative path of a file with a key.
pub(super) fn is_file_name(value: &str) -> bool {
    let ends = "json pem key crt p8 p12 pub txt yaml yml";
    let end = value.rsplit_once('.').map(|(_, end)| end);
    ["./", "../", "~/"].iter().any(|it| value.starts_with(it))
        || end.is_some_and(|end| is_among(end, ends))
}

pub(super) fn url_password(value: &str) -> Option<&str> {
    let (login, _) = value.split_once("://")?.1.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    // As in http://localhost:4873/packages/@scope.
    let port = password
        .split_once('/')
        .map(|(port, _)| port.parse::<u16>());
    (!user.contains('/') && !matches!(port, Some(Ok(_)))).then_some(password)
}
