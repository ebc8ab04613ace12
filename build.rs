//! Prepares what is built into the binary besides code.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use secrets_scanner::{RuleConfig, RulesetConfig};

/// Rules that honest code sets off: with a test's login, a public key, a checksum or a long name.
const NOISY: [&str; 12] = [
    "brave-search-api-key",
    "curl-auth-header",
    "curl-auth-user",
    "flutterwave-public-key",
    "jwt",
    "jwt-base64",
    "mistral-ai-api-key",
    "mongodb-atlas-db-uri-with-credentials",
    "my-internal-api-key",
    // src/secrets/keys.rs finds these.
    "private-key",
    "sourcegraph-access-token",
    "square-access-token",
];

/// Parts of the patterns that take any long word for a token if a vendor's name is near it.
const GUESSES: [&str; 2] = [":{1,3}=", "{0,80}?"];

/// How many patterns end. It misses a token before a comma or a bracket.
const NARROW_END: &str = r#"(?:[\x60'"\s;]|\\[nr]|$)"#;

fn main() -> Result<(), Box<dyn Error>> {
    // The tests start a debug build many thousands of times, and its relocations take most of a start.
    if std::env::var("PROFILE")? == "debug" && std::env::var("TARGET")?.ends_with("linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    // Cargo cannot see by itself that these folders are built in.
    for folder in ["templates", "commands", "skills", "agents"] {
        if Path::new(folder).exists() {
            println!("cargo::rerun-if-changed={folder}");
        }
    }
    let table = Path::new(&std::env::var("OUT_DIR")?).join("token_rules.rs");
    Ok(std::fs::write(table, token_rules()?)?)
}

/// The table for src/secrets/tokens.rs. The crate's own scanner compiles a thousand patterns before
/// it reads a byte, so only its rules are used.
fn token_rules() -> Result<String, Box<dyn Error>> {
    let rules: RulesetConfig = toml::from_str(secrets_scanner::rules::BUNDLED_RULES)?;
    let mut table = String::from("&[\n");
    for rule in rules.rules.iter().filter(|rule| is_wanted(rule)) {
        let pattern = rule.regex.as_deref().unwrap_or_default();
        let examples = rule.allowlists.iter().flat_map(|list| &list.regexes);
        writeln!(
            table,
            "Rule {{ name: {:?}, keywords: &{:?}, pattern: {:?}, entropy: {:?}, examples: &{:?} }},",
            rule.id,
            rule.keywords,
            pattern.replace(NARROW_END, r"(?:[^\w+/=-]|$)"),
            rule.entropy.unwrap_or_default(),
            Vec::from_iter(examples),
        )?;
    }
    Ok(table + "]")
}

fn is_wanted(rule: &RuleConfig) -> bool {
    let is_exact = |pattern: &String| !GUESSES.iter().any(|guess| pattern.contains(guess));
    rule.regex.as_ref().is_some_and(is_exact)
        && rule.path.is_none()
        && !rule.id.starts_with("kingfisher.")
        && !NOISY.contains(&rule.id.as_str())
}
