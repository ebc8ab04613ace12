use swarm::detect::{Detected, detect};
use swarm::plan::Config;

use crate::config;

const IGNORED: [&str; 8] = [
    "go.work",
    "master.key",
    ".env",
    ".env.test",
    "target/",
    "node_modules/",
    ".pyc",
    ".venv/",
];
const PYTEST: &str = ". .venv/bin/activate && python -m pytest";
const TESTED: &str = r#"{ "scripts": { "test": "node --test" } }"#;
const PLACEHOLDER: &str =
    r#"{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } }"#;

/// Detects a project of these files, and shows that its config says the same.
fn project(files: &[(&str, &str)]) -> (Detected, Config) {
    project_from("", files)
}

fn project_from(started_in: &str, files: &[(&str, &str)]) -> (Detected, Config) {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let stack = detect(folder.path(), started_in.as_ref(), &|path| {
        IGNORED.iter().any(|name| path.ends_with(name))
    });
    let config = config(&stack.config_yaml()).unwrap();
    assert_eq!(
        [
            &config.check,
            &config.setup,
            &config.teardown,
            &config.serve
        ],
        [&stack.check, &stack.setup, &stack.teardown, &stack.serve]
    );
    assert_eq!(config.shared, stack.shared);
    (stack, config)
}

#[track_caller]
fn assert_commands(files: &[(&str, &str)], setup: &str, check: &str) {
    let (stack, _) = project(files);
    assert_eq!(
        [
            stack.setup.unwrap_or_default(),
            stack.check.unwrap_or_default()
        ],
        [setup, check]
    );
}

#[test]
fn a_simple_project_gets_a_simple_config() {
    let (stack, _) = project(&[
        ("Cargo.toml", "[package]"),
        ("Cargo.lock", ""),
        ("examples/web/package.json", TESTED),
    ]);
    insta::assert_snapshot!(stack.config_yaml());
    assert_eq!(project(&[]), (Detected::default(), plain_config()));
}

/// What `init` writes when it finds nothing.
fn plain_config() -> Config {
    let mut config = Config::default();
    config.limits.reserve = Some(20.0);
    (config.rescue, config.qa) = (true, true);
    config
}

#[test]
fn compiled_projects() {
    assert_commands(
        &[("Cargo.toml", "[workspace]"), ("a/Cargo.toml", "")],
        "",
        "cargo test --workspace",
    );
    assert_commands(
        &[
            ("go.mod", ""),
            ("my tool/go.mod", ""),
            ("Makefile", "test:"),
        ],
        "",
        "go test ./... && (cd ./'my tool' && go test ./...)",
    );
    assert_commands(
        &[("Makefile", "test := 1\nall check: a\n\ttest: b\n")],
        "",
        "make check",
    );
}

#[test]
fn node_projects() {
    assert_commands(
        &[("package.json", TESTED), ("package-lock.json", "")],
        "npm ci",
        "npm test",
    );
    assert_commands(
        &[("package.json", PLACEHOLDER)],
        "npm install --no-package-lock",
        "",
    );
    assert_commands(
        &[("package.json", TESTED), ("yarn.lock", "__metadata:")],
        "yarn install --immutable",
        "yarn test",
    );
    assert_commands(
        &[("package.json", TESTED), ("bun.lock", "")],
        "bun install --frozen-lockfile",
        "bun run test",
    );
    let monorepo = |other| {
        [
            ("package.json", "{}"),
            ("pnpm-workspace.yaml", "packages: [apps/*]"),
            ("pnpm-lock.yaml", ""),
            ("apps/a/package.json", TESTED),
            ("apps/b/package.json", other),
        ]
    };
    assert_commands(
        &monorepo("{}"),
        "pnpm install --frozen-lockfile",
        "pnpm --recursive --if-present run test",
    );
    assert_commands(
        &monorepo(PLACEHOLDER),
        "pnpm install --frozen-lockfile",
        "(cd ./apps/a && pnpm test)",
    );
    assert!(project(&monorepo("{}")).1.is_shared("apps/b/package.json"));
}

#[test]
fn python_projects() {
    let pip = "python3 -m venv .venv && .venv/bin/python -m pip install -q";
    assert_commands(
        &[("requirements.txt", ""), (".venv/lib/test_a.py", "")],
        &format!("{pip} -r requirements.txt pytest"),
        "",
    );
    let pyproject =
        "[project]\n[project.optional-dependencies]\ntest = [\"pytest\"]\n[tool.x]\ndev = 1";
    let files = [
        ("pyproject.toml", pyproject),
        ("tests/test_a.py", ""),
        ("uv.lock", ""),
    ];
    assert_commands(&files[..2], &format!("{pip} -e '.[test]' pytest"), PYTEST);
    assert_commands(&files, "uv sync --extra test --locked", PYTEST);
}

#[test]
fn test_dependencies_are_found_however_they_are_written() {
    let pip = "python3 -m venv .venv && .venv/bin/python -m pip install -q";
    for (name, text, wanted) in [
        (
            "pyproject.toml",
            "[project]\noptional-dependencies.tests = ['a']",
            "-e '.[tests]'",
        ),
        (
            "pyproject.toml",
            "[project]\n[project.optional-dependencies]\n\"dev\" = []",
            "-e '.[dev]'",
        ),
        (
            "setup.py",
            "setup(extras_require={'test': []})",
            "-e '.[dev,test,tests,testing]'",
        ),
        ("tests/requirements.txt", "", "-r tests/requirements.txt"),
    ] {
        let files = [(name, text), ("test_a.py", "")];
        assert_commands(&files, &format!("{pip} {wanted} pytest"), PYTEST);
        assert_eq!(project(&files).0.notes, [""; 0]);
    }
}

#[test]
fn pytest_is_installed_where_it_is_only_configured() {
    let pyproject = "[dependency-groups]\nci = ['pytest']\n[tool.pytest.ini_options]";
    assert_commands(
        &[
            ("pyproject.toml", pyproject),
            ("uv.lock", ""),
            ("test_a.py", ""),
        ],
        "uv sync --locked && uv pip install --python .venv pytest",
        PYTEST,
    );
}

#[test]
fn a_changelog_is_shared_under_its_other_names() {
    assert!(project(&[("CHANGES.rst", "")]).1.is_shared("CHANGES.rst"));
}

#[test]
fn a_mixed_project_runs_each_part_in_its_folder() {
    let web = r#"{ "scripts": { "test": "vitest", "dev": "vite" } }"#;
    let (stack, config) = project(&[
        ("api/go.mod", ""),
        ("web/package.json", web),
        ("web/.env", "KEY=1"),
    ]);
    assert_eq!(stack.names, ["Go in api/", "npm in web/"]);
    assert_eq!(
        stack.check.unwrap(),
        "(cd ./api && go test ./...) && (cd ./web && npm test)"
    );
    assert!(stack.serve.unwrap().ends_with("--port $SWARM_PORT)"));
    assert_eq!(
        config.regenerator("api/go.sum"),
        Some("(cd ./api && go mod tidy)")
    );
    assert!(config.copy[0].matches("web/.env"));
}

#[test]
fn the_users_own_database_and_password_stay_out() {
    for line in [
        "DATABASE_URL=postgres://me:hunter2@localhost/app",
        "export URL='postgres://db.example/app'",
        "DB_HOST=localhost",
        "PG_HOST=db.example",
        "DSN=\"host=db.example dbname=app\"",
        "SQLALCHEMY_URI=sqlite:////home/me/app.db",
    ] {
        let (stack, config) = project(&[(".env", line)]);
        assert_eq!(config, plain_config());
        assert!(stack.notes[0].starts_with(".env is not copied"));
        assert!(!stack.config_yaml().contains("hunter2"));
    }
    for line in [
        "DATABASE_URL=file:./dev.db",
        "URI=sqlite:///dev.db",
        "URI=sqlite:dev.db",
    ] {
        assert_eq!(project(&[(".env", line)]).0.copy, [".env"]);
    }
}

#[test]
fn each_worktree_gets_a_database_on_a_local_server() {
    let (stack, config) = project(&[(
        ".env",
        "DATABASE_URL=\"postgresql://me@localhost:5433/app?schema=public\"\r\n",
    )]);
    assert_eq!(
        config.env_for("a", 1, "x1")[0].1,
        "postgresql://me@localhost:5433/swarm_x1?schema=public"
    );
    insta::assert_snapshot!(stack.config_yaml());
}

#[test]
fn every_database_url_is_replaced_or_named() {
    let (stack, config) = project(&[
        (".env", "DATABASE_URL=postgres://localhost/app\nDB_POOL=5"),
        (".env.test", "TEST_URL=postgres://localhost/test"),
        (
            ".env.example",
            "DATABASE_URL=postgres://localhost/x\nCACHE=redis://localhost",
        ),
    ]);
    assert_eq!(
        config.env["TEST_URL"],
        "postgres://localhost/swarm_{{ id }}"
    );
    assert_eq!(stack.setup.unwrap().matches("createdb").count(), 1);
    assert!(
        stack
            .notes
            .last()
            .unwrap()
            .starts_with("CACHE in .env.example names a database")
    );
}

#[test]
fn teardown_spares_a_volume_with_a_fixed_name() {
    let teardown = |text| project(&[("compose.yaml", text)]).0.teardown.unwrap();
    assert!(teardown("name: app\nvolumes:\n  data:\n").ends_with("down --volumes"));
    assert!(teardown("volumes:\n  data:\n    name: mine\n").ends_with("down"));
}

/// A project's files with their contents, then the setup and the check that they give.
type Row<'a> = (&'a [(&'a str, &'a str)], &'a str, &'a str);

#[test]
fn each_row_of_the_table_gives_its_commands() {
    let cmake = "cmake -S . -B build && cmake --build build --parallel 4 && ctest --test-dir build --output-on-failure";
    let deno_task = r#"{ "tasks": { "dev": { "command": "a" }, "fmt": "x {a}", "test": "b" } }"#;
    let deno_option = r#"{ "tasks": { "dev": "a" }, "test": { "include": [] } }"#;
    let rows: &[Row] = &[
        (
            &[("pom.xml", ""), ("mvnw", ""), ("a/pom.xml", "")],
            "",
            "./mvnw --batch-mode test",
        ),
        (
            &[("pom.xml", ""), ("build.gradle.kts", "")],
            "",
            "gradle test",
        ),
        (
            &[("My App.sln", ""), ("src/A/A.csproj", "")],
            "",
            "dotnet test 'My App.sln'",
        ),
        (
            &[
                ("A.sln", "a"),
                ("All.sln", "a b"),
                ("global.json", r#""Microsoft.Testing.Platform""#),
            ],
            "",
            "dotnet test --solution All.sln",
        ),
        (
            &[
                ("src/A/A.csproj", ""),
                ("tests/B/B.csproj", r#"Include="xunit""#),
                ("tests/B/Tool.csproj", "larger than the other"),
            ],
            "",
            "(cd ./tests/B && dotnet test B.csproj)",
        ),
        (
            &[
                ("package.json", TESTED),
                ("package-lock.json", ""),
                ("android/settings.gradle", "com.facebook.react"),
                ("android/app/build.gradle", ""),
            ],
            "npm ci",
            "npm test",
        ),
        (
            &[
                ("Gemfile", ""),
                ("test/a_spec.rb", ""),
                ("Rakefile", "Rake::TestTask.new(:spec)\ntask default: :spec"),
            ],
            "bundle install",
            "bundle exec rake",
        ),
        (
            &[("Package.swift", ".testTarget(")],
            "",
            "swift test --disable-sandbox",
        ),
        (
            &[("Gemfile", ""), ("spec/a_spec.rb", "")],
            "bundle install",
            "bundle exec rspec",
        ),
        (
            &[("Gemfile", ""), ("bin/rails", "")],
            "bundle install",
            "bin/rails test",
        ),
        (
            &[("composer.json", "{}"), ("tests/ATest.php", "")],
            "composer install --no-interaction",
            "vendor/bin/phpunit",
        ),
        (&[("mix.exs", "")], "mix deps.get", "mix test"),
        (
            &[("deno.json", deno_task), ("package.json", TESTED)],
            "deno install",
            "deno task test",
        ),
        (
            &[("deno.json", deno_option), ("a_test.ts", "")],
            "",
            "deno test --allow-all",
        ),
        (
            &[
                ("deno.json", deno_task),
                ("package.json", TESTED),
                ("package-lock.json", ""),
            ],
            "npm ci",
            "npm test",
        ),
        (&[("CMakeLists.txt", ""), ("Makefile", "test:")], "", cmake),
        (
            &[("CMakeLists.txt", ""), ("go.mod", "")],
            "",
            "go test ./...",
        ),
        (
            &[("justfile", "test := 'a'\ncheck *args: build\r\n")],
            "",
            "just check",
        ),
        (
            &[("Taskfile.yml", "tasks:\r\n  test:\r\n")],
            "",
            "task --force test",
        ),
    ];
    for (files, setup, check) in rows {
        assert_commands(files, setup, check);
    }
}

#[test]
fn a_recipe_that_needs_an_argument_is_no_check() {
    for recipe in ["test:", "@test name='a:b':", "test +$all=\"\":", "test *a:"] {
        assert_commands(&[("justfile", recipe)], "", "just test");
    }
    for recipe in ["test name:", "test +names:", "test a b='c':", "test-all:"] {
        assert_commands(&[("justfile", recipe)], "", "");
    }
}

#[test]
fn a_folder_of_tests_does_not_keep_make_from_running_them() {
    for (makefile, check) in [
        ("test:", "make --always-make test"),
        (".PHONY: test-all\ntest:", "make --always-make test"),
        (".PHONY: test\ntest:", "make test"),
        (".PHONY: all \\\n\ttest lint\ntest:", "make test"),
        ("check:", "make check"),
    ] {
        assert_commands(&[("Makefile", makefile), ("test/a.sh", "")], "", check);
    }
}

#[test]
fn the_assets_of_another_stack_do_not_make_it_a_node_project() {
    let assets = r#"{ "scripts": { "dev": "vite" } }"#;
    let (stack, config) = project(&[
        ("composer.json", "{}"),
        ("artisan", ""),
        ("package.json", assets),
        ("Gemfile", ""),
    ]);
    assert_eq!(stack.names, ["Composer", "npm"]);
    assert_eq!(stack.check.unwrap(), "php artisan test");
    assert!(stack.serve.unwrap().starts_with("php artisan serve"));
    assert!(config.is_shared("composer.lock"));
}

#[test]
fn a_workspace_is_built_first_if_its_members_import_what_is_built() {
    let files = |main: &'static str, root: &'static str| {
        [
            ("package.json", root),
            ("bun.lock", ""),
            ("packages/core/package.json", main),
            (
                "packages/app/package.json",
                r#"{ "dependencies": { "core": "*" } }"#,
            ),
        ]
    };
    let root = r#"{ "workspaces": [], "scripts": { "build": "tsc -b", "test": "vitest" } }"#;
    let turbo = r#"{ "workspaces": [], "scripts": { "build": "a", "test": "turbo test" } }"#;
    let built =
        r#"{ "name": "core", "scripts": { "build": "tsc" }, "exports": { ".": "./out.pyc" } }"#;
    let source = r#"{ "name": "core", "scripts": { "build": "tsc" }, "main": "src/a.ts" }"#;
    let install = "bun install --frozen-lockfile";
    assert_commands(
        &files(built, root),
        install,
        "bun run build && bun run test",
    );
    assert_commands(&files(built, turbo), install, "bun run test");
    assert_commands(&files(source, root), install, "bun run test");
}

#[test]
fn started_in_a_package_it_covers_that_package() {
    let files = [
        ("services/backend/users/package.json", TESTED),
        ("services/backend/users/src/a.js", ""),
        ("services/new/package.json", "{}"),
        ("web/package.json", TESTED),
        ("notes/a.md", ""),
        ("services/zig/src/main.zig", ""),
        ("svc/main.zig", ""),
    ];
    let check = |started_in| project_from(started_in, &files).0.check;
    let users = "(cd ./services/backend/users && npm test)";
    assert_eq!(check("services/backend/users/src").unwrap(), users);
    assert_eq!(check("services").unwrap(), users);
    assert_eq!(check("services/new"), None);
    assert_eq!(
        check("").unwrap(),
        format!("{users} && (cd ./web && npm test)")
    );
    assert_eq!(project_from("notes", &files), project(&files));
    assert_eq!(project_from("web", &files).0.package.unwrap(), "web/");
    for (started_in, package) in [("svc", "svc/"), ("services/zig/src", "services/zig/")] {
        let (stack, _) = project_from(started_in, &files);
        assert_eq!(
            (stack.package.unwrap().as_str(), stack.check),
            (package, None)
        );
    }
    let single = [("package.json", TESTED), ("src/a.js", "")];
    assert_eq!(project_from("src", &single), project(&single));
}

#[test]
fn a_member_is_set_up_with_its_workspace_and_tested_alone() {
    let uv = "[tool.uv.workspace]\n[dependency-groups]\ndev = ['pytest']";
    let rows: &[Row] = &[
        (
            &[("Cargo.toml", "[workspace]"), ("a/Cargo.toml", "")],
            "",
            "(cd ./a && cargo test)",
        ),
        (
            &[("mix.exs", "apps_path: "), ("a/mix.exs", "")],
            "mix deps.get",
            "mix test a/test",
        ),
        (
            &[("mix.exs", ""), ("a/mix.exs", "")],
            "(cd ./a && mix deps.get)",
            "(cd ./a && mix test)",
        ),
        (
            &[("pom.xml", ""), ("a/pom.xml", "")],
            "",
            "mvn --batch-mode --projects a --also-make test",
        ),
        (
            &[
                ("package.json", "{}"),
                ("pnpm-workspace.yaml", "packages: [a]"),
                ("pnpm-lock.yaml", ""),
                ("a/package.json", TESTED),
            ],
            "pnpm install --frozen-lockfile",
            "(cd ./a && pnpm test)",
        ),
        (
            &[
                ("pyproject.toml", uv),
                ("uv.lock", ""),
                ("a/pyproject.toml", ""),
                ("a/test_a.py", ""),
            ],
            "uv sync --group dev --all-packages --locked",
            &format!("{PYTEST} ./a"),
        ),
    ];
    for (files, setup, check) in rows {
        let (stack, _) = project_from("a", files);
        assert_eq!(stack.setup.unwrap_or_default(), *setup);
        assert_eq!(stack.check.unwrap(), *check);
    }
}

#[test]
fn an_ignored_file_that_the_stack_needs_is_copied_unless_it_is_a_secret() {
    let (stack, _) = project(&[
        ("go.work", ""),
        ("api/go.mod", ""),
        ("lib/go.mod", ""),
        ("Gemfile", ""),
        ("bin/rails", ""),
        ("config/master.key", ""),
    ]);
    assert_eq!(stack.copy, ["go.work"]);
}
