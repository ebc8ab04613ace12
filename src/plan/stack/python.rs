//! uv, Poetry and pip. Each worktree gets a `.venv` of its own: a shared one would import the code
//! of whichever checkout was installed last.

use super::Project;
use super::folder::Folder;

const PYTHON: &str = ".venv/bin/python";
const REQUIREMENTS: &[&str] = &[
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements-test.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
];
const TEST_GROUPS: [&str; 4] = ["dev", "test", "tests", "testing"];

pub(super) fn detect(folder: &Folder) -> Option<Project> {
    let manifests = ["pyproject.toml", "setup.py", "setup.cfg"]
        .iter()
        .chain(REQUIREMENTS);
    let manifests: Vec<&str> = manifests.copied().filter(|name| folder.has(name)).collect();
    let is_root = folder.path_of("").is_empty();
    if manifests.is_empty()
        && !(is_root
            && [
                "main.py",
                "app.py",
                "manage.py",
                "conftest.py",
                "pytest.ini",
            ]
            .iter()
            .any(|name| folder.has(name)))
    {
        return None;
    }
    let declared: String = manifests
        .iter()
        .map(|name| folder.read(name).to_lowercase())
        .collect();
    let pyproject = folder.read("pyproject.toml");
    let mut project = if folder.exists("uv.lock") || pyproject.contains("[tool.uv") {
        uv(folder, &pyproject, &declared)
    } else if folder.exists("poetry.lock") || pyproject.contains("[tool.poetry") {
        poetry(folder, &pyproject, &declared)
    } else {
        pip(folder, &pyproject)
    };
    project.check = check(folder, &declared);
    project.serve = serve(folder, &declared);
    project.manifests = manifests.into_iter().map(String::from).collect();
    project.covers_subfolders = true;
    if !folder.ignores("__pycache__/") {
        project.notes.push(
            "add __pycache__/ and *.egg-info/ to .gitignore, or workers may commit them.".into(),
        );
    }
    Some(project)
}

fn uv(folder: &Folder, pyproject: &str, declared: &str) -> Project {
    let mut setup = format!("uv sync{}", options(pyproject, "--extra", "--group"));
    if pyproject.contains("[tool.uv.workspace]") {
        setup += " --all-packages";
    }
    setup += if folder.has("uv.lock") {
        " --locked"
    } else {
        " && git clean -fq uv.lock"
    };
    if !declared.contains("pytest") {
        setup += " && uv pip install --python .venv pytest";
    }
    Project {
        name: "uv",
        setup: Some(setup),
        lockfile: (!folder.ignores("uv.lock")).then_some(("uv.lock", "uv lock")),
        ..Project::default()
    }
}

fn poetry(folder: &Folder, pyproject: &str, declared: &str) -> Project {
    // Poetry would install into whichever environment is active in the user's shell.
    let mut setup = format!(
        "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_CREATE=true \
         POETRY_VIRTUALENVS_IN_PROJECT=true poetry install{}",
        options(pyproject, "--extras", "--with")
    );
    if !folder.has("poetry.lock") {
        setup += " && git clean -fq poetry.lock";
    }
    if !declared.contains("pytest") {
        setup += &format!(" && {PYTHON} -m pip install -q pytest");
    }
    Project {
        name: "Poetry",
        setup: Some(setup),
        lockfile: (!folder.ignores("poetry.lock")).then_some(("poetry.lock", "poetry lock")),
        ..Project::default()
    }
}

fn pip(folder: &Folder, pyproject: &str) -> Project {
    let mut steps = vec!["python3 -m venv .venv".to_owned()];
    if !folder.ignores(".venv/") {
        steps.push("echo '*' >.venv/.gitignore".into());
    }
    let files = REQUIREMENTS.iter().filter(|name| folder.has(name));
    let mut wanted: Vec<String> = files.map(|name| format!("-r {name}")).collect();
    // An application's pyproject.toml often only configures tools, and cannot be installed.
    if folder.has("setup.py")
        || pyproject.contains("[build-system]")
        || wanted.is_empty() && pyproject.contains("[project]")
    {
        wanted.push(
            match test_groups(pyproject, "[project.optional-dependencies]")
                .join(",")
                .as_str()
            {
                "" => "-e .".to_owned(),
                extras => format!("-e '.[{extras}]'"),
            },
        );
    }
    let groups = test_groups(pyproject, "[dependency-groups]");
    if !groups.is_empty() {
        steps.push(format!("{PYTHON} -m pip install -q 'pip>=25.1'"));
        wanted.extend(groups.iter().map(|group| format!("--group {group}")));
    }
    // Also where there are no tests yet, since tasks will add some.
    wanted.push("pytest".into());
    steps.push(format!("{PYTHON} -m pip install -q {}", wanted.join(" ")));
    Project {
        name: "pip",
        setup: Some(steps.join(" && ")),
        ..Project::default()
    }
}

/// The options that install the extras and the groups that tests need.
fn options(pyproject: &str, extra: &str, group: &str) -> String {
    let tables = [
        (extra, "[project.optional-dependencies]"),
        (group, "[dependency-groups]"),
    ];
    let of_table = |(option, table)| {
        test_groups(pyproject, table)
            .into_iter()
            .map(move |name| format!(" {option} {name}"))
    };
    tables.into_iter().flat_map(of_table).collect()
}

fn test_groups(pyproject: &str, table: &str) -> Vec<&'static str> {
    let lines = pyproject
        .lines()
        .map(str::trim)
        .skip_while(|line| !line.starts_with(table))
        .skip(1);
    let lines = lines.take_while(|line| !line.starts_with('['));
    let keys: Vec<&str> = lines
        .filter_map(|line| Some(line.split_once('=')?.0.trim()))
        .collect();
    TEST_GROUPS
        .into_iter()
        .filter(|group| keys.contains(group))
        .collect()
}

fn check(folder: &Folder, declared: &str) -> Option<String> {
    let is_test = |name: &str| {
        name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    if folder.has("manage.py") && !declared.contains("pytest") {
        let has_tests = folder.holds(|name| is_test(name) || name == "tests.py");
        return has_tests.then(|| format!("{PYTHON} manage.py test --noinput"));
    }
    // pytest fails where it finds no tests. `-m` puts the project itself on the import path.
    folder.holds(is_test).then(|| format!("{PYTHON} -m pytest"))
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
