//! Keeps the values of secret-looking variables out of logs, records and reports.

use std::path::Path;

use super::Env;

/// A shorter value is likely a switch or a word that ordinary text holds too.
const SHORTEST: usize = 8;

const SECRET_WORDS: [&str; 8] = [
    "KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "CREDENTIALS",
    "AUTH",
];

/// Names and values, longest value first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// The secrets in `env`. Those in `declared` count whatever they are called.
    pub fn within(env: &Env, declared: &[String]) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in env.iter() {
            let upper = name.to_uppercase();
            let mut words = upper.split('_');
            let named = words.any(|word| SECRET_WORDS.iter().any(|end| word.ends_with(end)));
            // Such as SSH_AUTH_SOCK and GIT_CONFIG_KEY_0.
            let harmless = is_path(value) || name.starts_with("GIT_CONFIG_KEY");
            let secret = match named && !harmless || declared.iter().any(|other| other == name) {
                true => Some(value),
                false => url_password(value),
            };
            let lines = secret.into_iter().flat_map(str::lines);
            let lines = lines.filter(|line| line.len() >= SHORTEST);
            secrets.extend(lines.map(|line| (name.to_owned(), line.to_owned())));
        }
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self(secrets)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(secret, _)| secret == name)
    }

    /// `text` with `[NAME]` in place of each value, and of what a cut at "…" has left of one.
    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        let was_cut = text.contains('…');
        for (name, value) in &self.0 {
            let mut forms = vec![value.clone()];
            for (at, _) in value.char_indices().rev().filter(|_| was_cut) {
                forms.extend(
                    value
                        .get(..at)
                        .filter(|start| start.len() >= SHORTEST)
                        .map(|start| format!("{start}…")),
                );
                forms.extend(
                    value
                        .get(at..)
                        .filter(|end| end.len() >= SHORTEST)
                        .map(|end| format!("…{end}")),
                );
            }
            for form in forms {
                if text.contains(&form) {
                    text = text.replace(&form, &format!("[{name}]"));
                }
            }
        }
        text
    }
}

/// A key in base64 may start with a slash too, but names no folder that exists.
fn is_path(value: &str) -> bool {
    let path = Path::new(value);
    path.is_absolute()
        && path
            .ancestors()
            .any(|above| above.parent().is_some() && above.exists())
}

fn url_password(value: &str) -> Option<&str> {
    let (login, _) = value.split_once("://")?.1.rsplit_once('@')?;
    Some(login.split_once(':')?.1)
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
