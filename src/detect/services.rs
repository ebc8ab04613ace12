//! Env files, databases and Compose: what workers must not share with the user or each other.

use super::folder::Folder;
use super::{Detected, and_then};
use crate::text::quote;

const ENV_FILES: &[&str] = &[
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.test",
    ".env.test.local",
    ".env.example",
    ".env.sample",
    ".env.template",
];
pub(super) const COMPOSE: &str = "Compose";
pub const COMPOSE_FILES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
];
const DATABASE_SCHEMES: &[&str] = &[
    "postgres",
    "mysql",
    "mariadb",
    "mongodb",
    "redis",
    "sqlserver",
    "mssql",
    "libsql",
    "cockroachdb",
    "clickhouse",
    "oracle",
    "neo4j",
    "jdbc:",
];
const DATABASE_WORDS: &[&str] = &[
    "DB",
    "DATABASE",
    "POSTGRES",
    "POSTGRESQL",
    "PG",
    "PGHOST",
    "PGDATABASE",
    "SQL",
    "SQLITE",
    "MSSQL",
    "MYSQL",
    "MARIADB",
    "MONGO",
    "MONGODB",
    "REDIS",
    "SUPABASE",
];

/// Holds the name of a worktree's database, for `setup` and `teardown`.
const OWN_DATABASE: &str = "WORKTREE_DATABASE";

/// A variable that points at a database.
struct Setting {
    file: String,
    name: String,
    value: String,
    /// Its file is ignored, so a password in it must stay out of the config.
    is_private: bool,
}

pub(super) fn propose(detected: &mut Detected, top: &Folder, folders: &[Folder]) {
    let mut settings = Vec::new();
    for folder in folders {
        for name in ENV_FILES.iter().filter(|name| folder.exists(name)) {
            let found = database_settings(folder, name);
            match found.first() {
                _ if !folder.ignores(name) => {}
                None => detected.copy.push(folder.path_of(name)),
                Some(Setting { file, name, .. }) => detected.notes.push(format!(
                    "{file} is not copied into worktrees, because {name} in it points at your own \
                     database. If workers need the file, override {name} under `env`, then list \
                     the file under `copy`."
                )),
            }
            settings.extend(found);
        }
    }
    let compose_file = COMPOSE_FILES.into_iter().find(|name| top.has(name));
    if let Some(name) = compose_file {
        propose_compose(detected, name, &top.read(name));
    }
    // Compose's database is not running when setup would make one in it.
    let candidates = settings.iter().filter(|_| compose_file.is_none());
    for setting in candidates {
        if let Some(server) = LocalPostgres::of(setting) {
            server.propose(detected, setting);
        }
    }
    let is_overridden =
        |setting: &&Setting| detected.env.iter().any(|(name, _)| *name == setting.name);
    let mut left = settings.iter().filter(|setting| !is_overridden(setting));
    // Beside a database that is taken care of, a setting such as DB_POOL_SIZE is no news.
    let has_database = detected.env.iter().any(|(name, _)| name == OWN_DATABASE);
    let left = left.find(|setting| !has_database || is_database_url(&setting.value));
    detected
        .notes
        .extend(left.map(|Setting { name, file, .. }| {
            format!(
                "{name} in {file} names a database. If tests use it, give each worktree its own: \
             set {name} under `env` with {{{{ id }}}} in the database's name, make it in `setup` \
             and drop it in `teardown`."
            )
        }));
}

pub fn is_database_url(value: &str) -> bool {
    let has_scheme = |scheme: &&str| value.starts_with(scheme);
    value.contains("://") && DATABASE_SCHEMES.iter().any(has_scheme)
}

fn database_settings(folder: &Folder, file: &str) -> Vec<Setting> {
    let setting = |line: &str| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let name = crate::plan::variable_name(name.trim()).ok()?;
        let value = value.split_whitespace().next()?.trim_matches(['"', '\'']);
        // The last is libpq's other form: `host=db dbname=app`.
        let by_value =
            is_database_url(value) || value.starts_with("sqlite:") || line.contains("dbname=");
        let by_name = name.split('_').any(|word| DATABASE_WORDS.contains(&word));
        // A relative SQLite file is in the worktree, so each has its own.
        let file_path = ["file:", "sqlite:///", "sqlite://", "sqlite:"]
            .iter()
            .find_map(|scheme| value.strip_prefix(scheme));
        let is_own_file =
            file_path.is_some_and(|path| !path.starts_with('/') && !path.starts_with("../"));
        ((by_value || by_name) && !is_own_file && !value.is_empty()).then(|| Setting {
            file: folder.path_of(file),
            name,
            value: value.to_owned(),
            is_private: folder.ignores(file),
        })
    };
    folder.read(file).lines().filter_map(setting).collect()
}

fn propose_compose(detected: &mut Detected, file: &str, text: &str) {
    detected.names.push(COMPOSE.into());
    detected
        .env
        .push(("COMPOSE_PROJECT_NAME".into(), "swarm_{{ id }}".into()));
    // A volume with a fixed name is the user's own as well, whatever the project is called.
    let may_name_a_volume = text.lines().any(|line| {
        line.starts_with(' ') && line.split([' ', '{']).any(|word| word == "name:")
            || line.starts_with("include:")
    });
    let volumes = if may_name_a_volume { "" } else { " --volumes" };
    let down = format!("docker compose -f {file} -p \"${{COMPOSE_PROJECT_NAME:?}}\" down{volumes}");
    and_then(&mut detected.teardown, Some(down));
    if may_name_a_volume || text.contains("ports:") || text.contains("container_name:") {
        detected.notes.push(format!(
            "Each worktree is a Compose project of its own, but they would share any fixed host \
             port or name in {file}. Take those from variables under `env`, such as \
             DB_PORT: \"{{{{ port + 1 }}}}\"."
        ));
    }
}

/// A PostgreSQL server on this machine whose address is fit for a committed file.
struct LocalPostgres<'a> {
    scheme: &'a str,
    authority: &'a str,
    query: &'a str,
}

impl<'a> LocalPostgres<'a> {
    fn of(setting: &'a Setting) -> Option<Self> {
        let (scheme, rest) = setting.value.split_once("://")?;
        let (authority, database) = rest.split_once('/')?;
        let query = database
            .find('?')
            .and_then(|at| database.get(at..))
            .unwrap_or_default();
        let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let is_local = matches!(
            address.split(':').next(),
            Some("" | "localhost" | "127.0.0.1")
        ) && !query.contains("host");
        let holds_a_secret =
            setting.is_private && (user.contains(':') || query.contains("password"));
        let is_literal = !setting.value.contains(['$', '{', '<']) && !database.contains('@');
        (scheme.starts_with("postgres") && is_local && is_literal && !holds_a_secret).then_some(
            Self {
                scheme,
                authority,
                query,
            },
        )
    }

    fn propose(&self, detected: &mut Detected, setting: &Setting) {
        let Self {
            scheme,
            authority,
            query,
        } = self;
        let variable = (
            setting.name.clone(),
            format!("{scheme}://{authority}/swarm_{{{{ id }}}}{query}"),
        );
        if detected.env.iter().any(|(name, _)| name == OWN_DATABASE) {
            // A second name for the same server, such as TEST_DATABASE_URL.
            let on_server = format!("://{authority}/");
            if detected.env.iter().all(|(name, _)| *name != setting.name)
                && detected.env.iter().any(|(_, url)| url.contains(&on_server))
            {
                detected.env.push(variable);
            }
            return;
        }
        detected
            .env
            .extend([(OWN_DATABASE.into(), "swarm_{{ id }}".into()), variable]);
        // Without the driver's name and options, which PostgreSQL's own tools would refuse.
        let server = quote(&format!("postgresql://{authority}/postgres"));
        let on_it = format!("--no-password --maintenance-db={server} \"${{{OWN_DATABASE}:?}}\"");
        let drop = format!("dropdb --if-exists --force {on_it}");
        // Setup runs again when a manifest changes.
        detected.database_setup = Some(format!("{drop} && createdb {on_it}"));
        and_then(&mut detected.setup, detected.database_setup.clone());
        and_then(&mut detected.teardown, Some(drop));
        detected.notes.push(format!(
            "{} in {} names your local PostgreSQL server. Each worktree gets an empty database of \
             its own there, swarm_<id>, which is dropped afterwards. Add your migrations to `setup`.",
            setting.name, setting.file
        ));
    }
}
