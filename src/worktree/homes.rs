//! Gives a folder in swarm's cache to the tools that would write where the fence stays closed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use crate::plan::Config;
use crate::process::{self, Env};
use crate::stack::{self, OwnHome};
use crate::store::{digest, make_private_dir};

/// Prints what compiled gems depend on, and where the user's gems are installed.
const ABOUT_RUBY: &str = "puts [RUBY_ENGINE, RUBY_VERSION, RUBY_PLATFORM].join('-'), Gem.dir";
const RUBY_TIME: Duration = Duration::from_secs(10);

/// A tool whose folder cannot be made keeps the user's, and the fence's hint then names that.
pub(super) fn apply(env: &mut Env, config: &Config, checkout: &Path) {
    let Some(cache) = env.folder("XDG_CACHE_HOME", ".cache") else {
        return;
    };
    let cache = cache.join("swarm");
    for tool in stack::all().iter().flat_map(|it| &it.own_home) {
        let is_needed = tool.unless_set.iter().all(|name| env.get(name).is_none())
            && env.which(&tool.program, checkout).is_some();
        if is_needed && let Some(home) = linked_home(tool, env, &cache) {
            env.set(&tool.variable, home);
        }
    }
    // Bundler looks for gems from git only in the first folder, so it must install them there.
    if (config.setup.as_ref()).is_some_and(|setup| setup.contains("bundle")) {
        static RUBY: OnceLock<Option<String>> = OnceLock::new();
        if let Some(about) = RUBY.get_or_init(|| ask_ruby(env, checkout)) {
            layer_gems(env, &cache, about);
        }
    }
}

/// There is one for each set of links, so that no file of the tool's own stands in a link's way.
fn linked_home(tool: &OwnHome, env: &Env, cache: &Path) -> Option<PathBuf> {
    let users = env.folder(&tool.variable, &tool.home)?;
    let links = Vec::from_iter(tool.links.iter().filter(|it| users.join(it).exists()));
    let id = digest(format!("{users:?}{links:?}")).ok()?;
    let home = cache.join(&tool.program).join(id.get(..8)?);
    make_private_dir(&home).ok()?;
    for name in links {
        let link = home.join(name);
        make_private_dir(link.parent()?).ok()?;
        // It is there already, except the first time.
        let _ = std::os::unix::fs::symlink(users.join(name), link);
    }
    Some(home)
}

fn ask_ruby(env: &Env, checkout: &Path) -> Option<String> {
    let mut command = env.command(env.which("ruby", checkout)?, checkout);
    command.args(["-e", ABOUT_RUBY]);
    let output = process::run(command, b"", RUBY_TIME).ok()?;
    String::from_utf8(output.stdout).ok()
}

/// New gems go to the cache, and those that the user has installed are still found.
fn layer_gems(env: &mut Env, cache: &Path, about_ruby: &str) {
    let Some((version, installed)) = about_ruby.trim_end().split_once('\n') else {
        return;
    };
    // A list that ends in a colon is followed by Ruby's own folders.
    let users = match (env.get("GEM_PATH"), env.get("GEM_HOME")) {
        (Some(path), _) => Some(format!("{installed}:{path}")),
        (None, Some(_)) => Some(format!("{installed}:")),
        (None, None) => None,
    };
    if let Some(users) = users {
        env.set("GEM_PATH", users);
    }
    env.set("GEM_HOME", cache.join("gems").join(version));
    // `bundle exec` adds only the programs of `GEM_HOME`.
    let path = format!("{}:{installed}/bin", env.get("PATH").unwrap_or_default());
    env.set("PATH", path);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_own_home_shows_the_settings_that_the_user_adds_later() {
        let folder = tempfile::tempdir().unwrap();
        let (users, cache) = (folder.path().join(".hex"), folder.path().join("cache"));
        let mut env = Env::default();
        env.set("HOME", folder.path());
        let mut tools = stack::all().iter().flat_map(|it| &it.own_home);
        let hex = tools.find(|it| it.program == "mix").unwrap();
        let settings = || linked_home(hex, &env, &cache).unwrap().join("hex.config");

        fs_err::write(settings(), "the tool's").unwrap();
        assert!(!users.exists());
        fs_err::create_dir(&users).unwrap();
        fs_err::write(users.join("hex.config"), "the user's").unwrap();
        assert_eq!(fs_err::read_to_string(settings()).unwrap(), "the user's");
    }

    #[test]
    fn the_users_gems_stay_in_sight() {
        for (home, path, expected) in [
            ("", "", None),
            ("/own", "", Some("/own:")),
            ("", "/more", Some("/own:/more")),
        ] {
            let mut env = Env::default();
            for (name, value) in [("GEM_HOME", home), ("GEM_PATH", path), ("PATH", "/bin")] {
                env.set(name, value);
            }
            layer_gems(&mut env, Path::new("/cache"), "ruby-3.1\n/own\n");
            assert_eq!(env.get("GEM_HOME"), Some("/cache/gems/ruby-3.1"));
            assert_eq!(env.get("GEM_PATH"), expected);
            assert_eq!(env.get("PATH"), Some("/bin:/own/bin"));
        }
    }
}
