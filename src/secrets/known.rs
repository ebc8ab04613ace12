//! The secrets whose values swarm knows: from the environment, and from the files that it copies.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::files::{self, CopiedFile};
use super::{keys, words};
use crate::process::Env;

/// A shorter value is likely a switch or a word that ordinary text holds too.
const SHORTEST: usize = 8;

const ESCAPED_IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

#[derive(Clone)]
pub(super) struct Value {
    pub name: String,
    pub text: String,
    /// Nobody writes this value by chance. Any other, such as `postgres`, is hidden in output, but
    /// is no reason to refuse work.
    pub is_telling: bool,
}

/// A value stays known when its file changes, since a worktree may still hold the old one.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest first.
    pub(super) values: Vec<Value>,
    variables: Vec<String>,
    files: Vec<CopiedFile>,
}

impl Secrets {
    /// The secrets in `env`. Those in `declared` count whatever they are called.
    pub fn within(env: &Env, declared: &[String]) -> Self {
        let mut secrets = Self::default();
        secrets.add_variables(env.iter(), declared);
        secrets
    }

    pub fn add_variables<'a>(
        &mut self,
        variables: impl Iterator<Item = (&'a str, &'a str)>,
        declared: &[String],
    ) {
        for (name, value) in variables {
            let is_declared = declared.iter().any(|other| other == name);
            // Such as SSH_AUTH_SOCK and GIT_CONFIG_KEY_0.
            let is_harmless = || words::is_path(value) || name.starts_with("GIT_CONFIG_KEY");
            let (hidden, telling) = if is_declared {
                (Some(value), files::secrets_of_declared(value))
            } else if words::names_a_secret(name) && !is_harmless() {
                (Some(value), files::secrets_of(name, value))
            } else {
                let password = words::url_password(value);
                let telling = password.filter(|password| !words::is_ordinary(password));
                (password, Vec::from_iter(telling.map(String::from)))
            };
            telling.iter().for_each(|secret| self.add(name, secret));
            let lines = hidden.into_iter().flat_map(str::lines);
            for line in lines.filter(|line| line.len() >= SHORTEST) {
                self.insert(name, line, false);
                if !self.has(name) {
                    self.variables.push(name.into());
                }
            }
        }
    }

    /// Takes in the secrets of these files, now and at each [`Self::refresh`].
    pub fn add_files(&mut self, files: impl IntoIterator<Item = CopiedFile>) {
        for file in files {
            if !self.files.iter().any(|known| known.path == file.path) {
                self.files.push(file);
            }
        }
        self.refresh();
    }

    /// Reads again the files that have changed.
    pub fn refresh(&mut self) {
        let news = self.files.iter_mut().flat_map(CopiedFile::read_if_changed);
        for (name, secret) in Vec::from_iter(news) {
            self.add(&name, &secret);
        }
    }

    /// Adds `secret`, with the spellings that it has in a URL, in JSON and in base64.
    fn add(&mut self, name: &str, secret: &str) {
        let lines = secret.lines().map(str::trim);
        for line in lines.filter(|line| line.len() >= SHORTEST && !keys::is_boilerplate(line)) {
            let json = serde_json::Value::from(line).to_string();
            // Without the last bytes, whose spelling depends on what follows them.
            let (whole_groups, _) = line.as_bytes().split_at(line.len() - line.len() % 3);
            let spellings = [
                line,
                &percent_decode_str(line).decode_utf8_lossy(),
                &utf8_percent_encode(line, ESCAPED_IN_A_URL).to_string(),
                json.get(1..json.len() - 1).unwrap_or(line),
                &STANDARD.encode(whole_groups),
            ];
            for text in spellings.iter().filter(|text| text.len() >= SHORTEST) {
                self.insert(name, text, true);
            }
        }
    }

    fn insert(&mut self, name: &str, text: &str, is_telling: bool) {
        if let Some(known) = self.values.iter_mut().find(|known| known.text == text) {
            known.is_telling |= is_telling;
            return;
        }
        let place = (self.values).partition_point(|known| known.text.len() >= text.len());
        let value = Value {
            name: name.into(),
            text: text.into(),
            is_telling,
        };
        self.values.insert(place, value);
    }

    /// Whether the variable of this name holds a secret.
    pub fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable == name)
    }

    /// The name of a secret whose value is in `bytes`.
    pub fn found_in(&self, bytes: &[u8]) -> Option<&str> {
        let mut telling = self.values.iter().filter(|value| value.is_telling);
        let found = telling.find(|it| memchr::memmem::find(bytes, it.text.as_bytes()).is_some());
        found.map(|value| value.name.as_str())
    }

    /// `text` with `[NAME]` in place of each value, and of what a cut at "…" has left of one.
    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        let was_cut = text.contains('…');
        for value in &self.values {
            let remains = was_cut.then(|| remains_in(&text, &value.text));
            let remains = remains.iter().flatten();
            for form in [&value.text].into_iter().chain(remains) {
                if text.contains(form) {
                    text = text.replace(form, &format!("[{}]", value.name));
                }
            }
        }
        text
    }
}

/// The starts and ends of `value` that stand at a "…" in `text`, with that sign.
fn remains_in(text: &str, value: &str) -> Vec<String> {
    let mut remains = Vec::new();
    for (cut, sign) in text.match_indices('…') {
        let (before, after) = (&text[..cut], &text[cut + sign.len()..]);
        let halves = || value.char_indices().map(|(at, _)| value.split_at(at));
        let mut starts = halves().map(|(start, _)| start);
        let start = starts.rfind(|start| start.len() >= SHORTEST && before.ends_with(start));
        let mut ends = halves().map(|(_, end)| end);
        let end = ends.find(|end| end.len() >= SHORTEST && after.starts_with(end));
        remains.extend(start.map(|start| format!("{start}…")));
        remains.extend(end.map(|end| format!("…{end}")));
    }
    remains.sort_by_key(|form| std::cmp::Reverse(form.len()));
    remains
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_values_are_replaced_by_their_names() {
        let mut env = Env::default();
        env.set("ANTHROPIC_API_KEY", "sk-ant-12345");
        env.set("DATABASE_URL", "postgres://me:hunter2hunter2@db/app");
        env.set("STRIPE", "declared-value");
        env.set("GIT_AUTHOR_NAME", "Some Author");
        env.set("SSH_AUTH_SOCK", "/tmp/agent.sock");
        let secrets = Secrets::within(&env, &["STRIPE".into()]);
        assert_eq!(
            secrets.hide("sk-ant-12345 hunter2hunter2 declared-value Some Author /tmp/agent.sock"),
            "[ANTHROPIC_API_KEY] [DATABASE_URL] [STRIPE] Some Author /tmp/agent.sock"
        );
    }

    #[test]
    fn odd_and_cut_values_are_hidden_too() {
        let mut env = Env::default();
        env.set("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI/K7MDENG");
        env.set("DATABASE_URL", "postgres://me:p@ssw0rd-long@db/app");
        let secrets = Secrets::within(&env, &[]);
        assert_eq!(
            secrets.hide("/JalrXUtnFEMI/K7MDENG, /JalrXUtnFE…, …nFEMI/K7MDENG, p@ssw0rd-long"),
            "[AWS_SECRET_ACCESS_KEY], [AWS_SECRET_ACCESS_KEY], [AWS_SECRET_ACCESS_KEY], [DATABASE_URL]"
        );
    }
}
