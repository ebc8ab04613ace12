//! uv, Poetry and pip. Each worktree gets a `.venv` of its own: a shared one would import the code
//! of whichever checkout was installed last.

use serde_json::Value;

use super::Component;
use super::folder::Folder;
use crate::text::quote;

const PYTHON: &str = ".venv/bin/python";
/// Tests may run the project's own commands, and must not get those that the user has installed.
const ACTIVE_PYTHON: &str = ". .venv/bin/activate && python";
const REQUIREMENTS: &[&str] = &[
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];
const TEST_GROUPS: [&str; 4] = ["dev", "test", "tests", "testing"];
/// At the root, these make a Python project even without a manifest.
const TELLING_FILES: [&str; 5] = [
    "main.py",
    "app.py",
    "manage.py",
    "conftest.py",
    "pytest.ini",
];

struct Pyproject(Value);

impl Pyproject {
    const EXTRAS: &str = "/project/optional-dependencies";
    const GROUPS: &str = "/dependency-groups";

    fn has(&self, table: &str) -> bool {
        self.0.pointer(table).is_some()
    }

    /// Those of the table's lists that tests may need.
    fn for_tests(&self, table: &str) -> Vec<&'static str> {
        let is_listed = |name: &&str| self.has(&format!("{table}/{name}"));
        TEST_GROUPS.into_iter().filter(is_listed).collect()
    }

    /// The options that install them, as in ` --extra test --group dev`.
    fn options(&self, extra: &str, group: &str) -> String {
        let of_table = |(option, table)| {
            let names = self.for_tests(table).into_iter();
            names.map(move |name| format!(" {option} {name}"))
        };
        let tables = [(extra, Self::EXTRAS), (group, Self::GROUPS)];
        tables.into_iter().flat_map(of_table).collect()
    }

    /// Settings under `[tool.pytest]` install nothing, and nor does a group that is left out.
    fn installs_pytest(&self) -> bool {
        let always = [
            "/project/dependencies",
            "/tool/uv/dev-dependencies",
            "/tool/poetry",
        ];
        let chosen = [Self::EXTRAS, Self::GROUPS]
            .into_iter()
            .flat_map(|table| TEST_GROUPS.map(|name| format!("{table}/{name}")));
        let lists = chosen.chain(always.map(String::from));
        lists
            .filter_map(|list| self.0.pointer(&list))
            .any(|list| list.to_string().contains("\"pytest"))
    }
}

pub(super) fn detect(folder: &Folder) -> Option<Component> {
    let manifests = ["pyproject.toml", "setup.py", "setup.cfg"]
        .iter()
        .chain(REQUIREMENTS);
    let manifests: Vec<&str> = manifests.copied().filter(|name| folder.has(name)).collect();
    let is_root = folder.path_of("").is_empty();
    if manifests.is_empty() && !(is_root && TELLING_FILES.iter().any(|name| folder.has(name))) {
        return None;
    }
    let declared: String = manifests
        .iter()
        .map(|name| folder.read(name).to_lowercase())
        .collect();
    let pyproject = Pyproject(folder.toml("pyproject.toml"));
    let mut project = if folder.exists("uv.lock") || pyproject.has("/tool/uv") {
        uv(folder, &pyproject)
    } else if folder.exists("poetry.lock") || pyproject.has("/tool/poetry") {
        poetry(folder, &pyproject)
    } else {
        pip(folder, &pyproject, &declared)
    };
    project.check = check(folder, &declared);
    project.serve = serve(folder, &declared);
    project.manifests = manifests.into_iter().map(String::from).collect();
    project.covers_subfolders = true;
    project.is_workspace = pyproject.has("/tool/uv/workspace");
    if !folder.ignores("__pycache__/a.pyc") {
        project.notes.push(
            "add __pycache__/ and *.egg-info/ to .gitignore, or workers may commit them.".into(),
        );
    }
    Some(project)
}

/// The command that tests only `member`, as it is run in `workspace`.
pub(super) fn member_check(workspace: &Folder, member: &Folder) -> Option<String> {
    let path = quote(workspace.way_to(member)?);
    (member.holds(is_test)).then(|| format!("{ACTIVE_PYTHON} -m pytest ./{path}"))
}

fn uv(folder: &Folder, pyproject: &Pyproject) -> Component {
    let mut setup = format!("uv sync{}", pyproject.options("--extra", "--group"));
    if pyproject.has("/tool/uv/workspace") {
        setup += " --all-packages";
    }
    setup += if folder.has("uv.lock") {
        " --locked"
    } else {
        " && git clean -fq uv.lock"
    };
    if !pyproject.installs_pytest() {
        setup += " && uv pip install --python .venv pytest";
    }
    Component {
        name: "uv",
        setup: Some(setup),
        lockfile: (!folder.ignores("uv.lock")).then_some(("uv.lock", "uv lock")),
        ..Component::default()
    }
}

fn poetry(folder: &Folder, pyproject: &Pyproject) -> Component {
    // Poetry would install into whichever environment is active in the user's shell.
    let mut setup = format!(
        "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_CREATE=true \
         POETRY_VIRTUALENVS_IN_PROJECT=true poetry install{}",
        pyproject.options("--extras", "--with")
    );
    if !folder.has("poetry.lock") {
        setup += " && git clean -fq poetry.lock";
    }
    if !pyproject.installs_pytest() {
        setup += &format!(" && {PYTHON} -m pip install -q pytest");
    }
    Component {
        name: "Poetry",
        setup: Some(setup),
        lockfile: (!folder.ignores("poetry.lock")).then_some(("poetry.lock", "poetry lock")),
        ..Component::default()
    }
}

fn pip(folder: &Folder, pyproject: &Pyproject, declared: &str) -> Component {
    let mut steps = vec!["python3 -m venv .venv".to_owned()];
    if !folder.ignores(".venv/") {
        steps.push("echo '*' >.venv/.gitignore".into());
    }
    let files = REQUIREMENTS.iter().filter(|name| folder.has(name));
    let mut wanted: Vec<String> = files.map(|name| format!("-r {name}")).collect();
    // An application's pyproject.toml often only configures tools, and cannot be installed.
    if folder.has("setup.py")
        || pyproject.has("/build-system")
        || wanted.is_empty() && pyproject.has("/project")
    {
        // setup.py cannot be read, but pip only warns of an extra that does not exist.
        let extras = if declared.contains("extras_require") {
            TEST_GROUPS.to_vec()
        } else {
            pyproject.for_tests(Pyproject::EXTRAS)
        };
        wanted.push(match extras.join(",").as_str() {
            "" => "-e .".to_owned(),
            extras => format!("-e '.[{extras}]'"),
        });
    }
    let groups = pyproject.for_tests(Pyproject::GROUPS);
    if !groups.is_empty() {
        steps.push(format!("{PYTHON} -m pip install -q 'pip>=25.1'"));
        wanted.extend(groups.iter().map(|group| format!("--group {group}")));
    }
    // Also where there are no tests yet, since tasks will add some.
    wanted.push("pytest".into());
    steps.push(format!("{PYTHON} -m pip install -q {}", wanted.join(" ")));
    Component {
        name: "pip",
        setup: Some(steps.join(" && ")),
        ..Component::default()
    }
}

fn is_test(name: &str) -> bool {
    name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
}

fn check(folder: &Folder, declared: &str) -> Option<String> {
    if folder.has("manage.py") && !declared.contains("pytest") {
        let has_tests = folder.holds(|name| is_test(name) || name == "tests.py");
        return has_tests.then(|| format!("{ACTIVE_PYTHON} manage.py test --noinput"));
    }
    // pytest fails where it finds no tests. `-m` puts the project itself on the import path.
    folder
        .holds(is_test)
        .then(|| format!("{ACTIVE_PYTHON} -m pytest"))
}

fn serve(folder: &Folder, declared: &str) -> Option<String> {
    if folder.has("manage.py") {
        return Some(format!(
            "{PYTHON} manage.py runserver 127.0.0.1:$SWARM_PORT"
        ));
    }
    ["main.py", "app.py", "app/main.py"]
        .into_iter()
        .find_map(|file| {
            let code = folder.read(file);
            let module = file.trim_end_matches(".py").replace('/', ".");
            if code.contains("app = FastAPI(")
                && (declared.contains("uvicorn") || declared.contains("fastapi["))
            {
                return Some(format!(
                    "{PYTHON} -m uvicorn {module}:app --port $SWARM_PORT"
                ));
            }
            code.contains("Flask(")
                .then(|| format!("{PYTHON} -m flask --app {module} run --port $SWARM_PORT"))
        })
}
