//! Whole missions on projects with real dependencies, and the launch of a second one.
//!
//! All contenders use the user's download caches, which are filled before anything is timed.

use std::time::Duration;

use swarm::fence::{Policy, Role};
use swarm::plan::Config;
use swarm::process::{Env, Launcher, Owner, block_on};

use crate::fixture::*;
use crate::support::*;
use crate::timing::*;

const TASKS: usize = 6;
const ROUNDS: usize = 3;

/// The variables by which package managers reach their registries begin with these.
const REGISTRY_SETTINGS: [&str; 7] = [
    "CARGO_HTTP",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NODE_EXTRA_CA",
    "NO_PROXY",
    "PIP_",
    "SSL_CERT",
];

struct Project {
    name: &'static str,
    /// Writes the project's files, and its lockfile.
    make: &'static str,
    setup: &'static str,
    check: &'static str,
    /// The folder that holds the dependencies.
    cache: &'static str,
    /// Adds code and a test of it, in files that are named after `$SWARM_TASK`.
    work: &'static str,
}

const CARGO: Project = Project {
    name: "Cargo",
    make: r#"if [ ! -e Cargo.toml ]; then
            cargo init -q --lib --name app; cargo add -q regex serde_json; cargo add -q clap -F derive
        fi
        grep -q '^\[workspace' Cargo.toml || printf '\n[workspace]\n' >>Cargo.toml
        root=src/lib.rs; [ -e $root ] || root=src/main.rs
        for t in $SLUGS; do echo "mod $t;" >>$root; : >src/$t.rs; done
        cargo fetch -q"#,
    setup: "true",
    check: "cargo test -q",
    cache: "target",
    work: r#"printf '%s\n' '#[allow(dead_code)] fn one() -> u8 { 1 }' \
        '#[test] fn is_one() { assert_eq!(one(), 1); }' >src/$SWARM_TASK.rs"#,
};

const NODE: Project = Project {
    name: "Node",
    make: r#"echo '{ "name": "app" }' >package.json
        npm install --silent express@5 lodash@4 eslint@9 typescript@5 mocha@11
        mkdir src test; echo "it('loads', () => { require('express') })" >test/old.test.js"#,
    setup: "npm ci",
    check: "node_modules/.bin/mocha",
    cache: "node_modules",
    work: r#"mkdir -p src; echo 'exports.one = 1' >src/$SWARM_TASK.js
        echo "it('$SWARM_TASK', () => require('assert').equal(require('../src/$SWARM_TASK').one, 1))" \
        >test/$SWARM_TASK.test.js"#,
};

const PYTHON: Project = Project {
    name: "Python",
    make: r#"python3 -m venv .venv; .venv/bin/pip install -q flask requests sqlalchemy pytest
        .venv/bin/pip freeze >requirements.txt
        mkdir tests; echo 'def test_old(): import flask' >tests/test_old.py"#,
    setup: "python3 -m venv .venv && .venv/bin/python -m pip install -q -r requirements.txt",
    check: ".venv/bin/python -m pytest -q",
    cache: ".venv",
    work: r#"mkdir -p src; echo 'one = 1' >src/$SWARM_TASK.py
        echo "def test_it(): from src.$SWARM_TASK import one; assert one == 1" \
        >tests/test_$SWARM_TASK.py"#,
};

fn with_registries(sb: Sandbox) -> Sandbox {
    let home = std::env::home_dir().unwrap();
    for (name, usual) in [
        ("CARGO_HOME", ".cargo"),
        ("npm_config_cache", ".npm"),
        ("npm_config_userconfig", ".npmrc"),
        ("PIP_CACHE_DIR", ".cache/pip"),
    ] {
        sb.set_env(name, home.join(usual));
    }
    let is_wanted = |name: &str| {
        let name = name.to_uppercase();
        name == "CARGO_HOME" || REGISTRY_SETTINGS.iter().any(|it| name.starts_with(it))
    };
    for (name, value) in std::env::vars().filter(|(name, _)| is_wanted(name)) {
        sb.set_env(&name, value);
    }
    sb.set_env("SLUGS", slugs(TASKS).join(" "));
    sb
}

impl Project {
    fn make_in(&self, sb: Sandbox) -> Sandbox {
        let sb = with_registries(sb);
        let ignore = format!(
            "printf '\\n%s/\\n__pycache__/\\n' {} >>.gitignore",
            self.cache
        );
        let script = format!(
            "{}\n{ignore}; git add -A; git commit -qm Project",
            self.make
        );
        time(shell(&sb, &script));
        sb
    }

    /// What an agent does: the work, one run of the check, and a commit.
    fn turn(&self) -> String {
        format!(
            "{}\n{} && git add -A && git commit -qm Work",
            self.work, self.check
        )
    }

    fn plan(&self, sb: &Sandbox, agent: &str, slugs: &[String]) {
        let config = match self.setup {
            "true" => format!("check: {}", self.check),
            setup => format!("setup: {setup}\ncheck: {}", self.check),
        };
        let own_files =
            |slug: &String| task(slug).create(&format!("{{src/,test/,tests/test_}}{slug}.*"));
        plan(sb, &config, agent, slugs.iter().map(own_files));
    }

    fn with_swarm(&self, source: &Sandbox) -> Duration {
        let sb = with_registries(clone_of(&source.dir));
        let promise = r#"echo "<promise>T${SWARM_TASK#t}_COMPLETE</promise>""#;
        self.plan(&sb, &format!("{} && {promise}", self.turn()), &slugs(TASKS));
        let took = time(swarm(&sb, "launch --merge")) + time(swarm(&sb, "wait"));
        assert!(sb.status().tasks.iter().all(|it| it.state == State::Merged));
        took
    }

    /// Runs `first` in the checkout, and `prepare` in each worktree. The agents then work at once,
    /// and their merged work is checked once, in the first worktree.
    fn with_a_loop(&self, source: &Sandbox, first: &str, prepare: &str) -> Duration {
        let (turn, check) = (self.turn(), self.check);
        let script = format!(
            "{first}
            for t in $SLUGS; do git worktree add -q -b $t ../repo.$t; done
            for t in $SLUGS; do (cd ../repo.$t; SWARM_TASK=$t; {prepare}; {turn}) & all+=($!); done
            for one in ${{all[@]}}; do wait $one; done
            cd ../repo.t1; for t in $SLUGS; do git merge -q --no-edit $t; done; {check}"
        );
        time(shell(&with_registries(clone_of(&source.dir)), &script))
    }

    fn mission(&self, source: &Sandbox) {
        let build = format!("{} && {}", self.setup, self.check);
        let copy = format!("cp -a ../repo/{} .", self.cache);
        let mut contenders: Vec<Contender> = vec![
            ("swarm", Box::new(|| self.with_swarm(source))),
            (
                "floor: one cold build, then copies",
                Box::new(|| self.with_a_loop(source, &build, &copy)),
            ),
            (
                "git loop, cold worktrees",
                Box::new(|| self.with_a_loop(source, "", self.setup)),
            ),
        ];
        if is_installed("wt") {
            contenders.push((
                "worktrunk, copying ignored files",
                Box::new(|| self.with_a_loop(source, &build, "wt step copy-ignored")),
            ));
        }
        let title = format!("a whole mission of {TASKS} tasks, {}", self.name);
        compare(&title, rounds(), contenders);
    }

    /// How long the launches of two missions take, one after the other, until their agents run.
    fn two_nights(&self, source: &Sandbox) -> [Duration; 2] {
        let sb = with_registries(clone_of(&source.dir));
        // The agents wait, so that no gate competes with a launch.
        let agent = format!(
            r#": >"$NOTES/up-$$"; until [ -e "$NOTES/go" ]; do sleep 0.5; done; {QUICK_AGENT}"#
        );
        let all = slugs(TASKS * 2);
        [0, 1].map(|night| {
            self.plan(&sb, &agent, &all[night * TASKS..][..TASKS]);
            sb.sh("sync");
            let took = stopwatch(|| {
                time(swarm(&sb, "launch"));
                spin_until(|| agents_up(&sb) == TASKS * (night + 1));
            });
            if night == 0 {
                // `clean` leaves no worktree, as for a user who tidies up in the morning.
                time(shell(
                    &sb,
                    &format!(
                        r#": >"$NOTES/go"; s='{SWARM}'
                    "$s" wait; "$s" merge --yes; "$s" clean --yes; rm "$NOTES/go""#
                    ),
                ));
            }
            took
        })
    }

    fn second_night(&self, source: &Sandbox) {
        let nights = Vec::from_iter((0..rounds()).map(|_| self.two_nights(source)));
        let [first, second] =
            [0, 1].map(|night| median(nights.iter().map(|it| it[night]).collect()));
        compare(
            &format!("launch until {TASKS} agents run, {}", self.name),
            1,
            vec![
                ("swarm, the second night", Box::new(|| second)),
                ("swarm, the first night", Box::new(|| first)),
            ],
        );
    }
}

fn rounds() -> usize {
    std::env::var("ROUNDS").map_or(ROUNDS, |text| text.parse().unwrap())
}

/// Each of `wanted` is a project's name, or the path of a repository that holds a crate.
fn for_each(wanted: &[String], run: fn(&Project, &Sandbox)) {
    let all = [CARGO, NODE, PYTHON];
    let names = Vec::from_iter(all.iter().map(|it| it.name.to_owned()));
    for name in if wanted.is_empty() { &names } else { wanted } {
        match all.iter().find(|it| it.name.eq_ignore_ascii_case(name)) {
            Some(project) => run(project, &project.make_in(Sandbox::new())),
            None => {
                let path = std::path::absolute(name).unwrap();
                run(&CARGO, &CARGO.make_in(clone_of(&path)));
            }
        }
    }
}

pub fn mission(wanted: &[String]) {
    for_each(wanted, Project::mission);
}

/// A cold `setup` and check, inside a worker's fence and outside.
pub fn in_the_fence() {
    for project in [CARGO, NODE, PYTHON] {
        let sb = project.make_in(Sandbox::new());
        let Project {
            setup,
            check,
            cache,
            ..
        } = project;
        let variables = sb.sh("env -0");
        let variables = variables
            .split_terminator('\0')
            .filter_map(|it| it.split_once('='));
        let users = Env::from(Vec::from_iter(
            variables.map(|(name, value)| (name.into(), value.into())),
        ));
        let run = |config: Config| {
            let (sb, users) = (&sb, &users);
            Box::new(move || {
                sb.sh(&format!("rm -rf {cache}"));
                stopwatch(|| {
                    let (policy, mut env) =
                        (Policy::of_checkout(&config, &sb.dir, users), users.clone());
                    let launcher = Launcher {
                        fence: policy.fence(Role::Work, vec![sb.dir.clone()], &mut env),
                        keeper: SWARM.into(),
                        owner: Owner::new("_bench"),
                        dir: sb.dir.clone(),
                        env,
                    };
                    let ran = block_on(launcher.shell(
                        &format!("{setup} && {check}"),
                        "",
                        Duration::from_mins(20),
                    ))
                    .unwrap();
                    assert!(ran.passed(), "{}", ran.failure());
                })
            })
        };
        let without = Config {
            fence: false,
            ..Config::default()
        };
        compare(
            project.name,
            6,
            vec![
                ("outside", run(without)),
                ("inside the fence", run(Config::default())),
            ],
        );
    }
}

pub fn second_night(wanted: &[String]) {
    for_each(wanted, Project::second_night);
}
