//! The part of a round of QA that runs the work: the app is served, and an agent tries each criterion.
//! It needs only a worktree, so it can run on a site.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answers::Answers;
use super::app::ANSWER_TIME;
use super::tester::Tester;
use super::worktree::prepare;
use super::{App, Browser};
use crate::agent::{Agent, Answered, Observer, Quota};
use crate::error::describe;
use crate::git::{Oid, StatusKind};
use crate::prompt::Templates;
use crate::site::wire::Bytes;
use crate::text;
use crate::worktree::Worktree;

/// The folder in the worktree where the browser may write.
const SCRATCH: &str = ".swarm/qa";

const SCREENSHOT_BYTES: u64 = 10_000_000;
const ALL_SCREENSHOT_BYTES: usize = 150_000_000;

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub(super) commit: Oid,
    pub(super) criteria: usize,
    /// Those values of the agent's brief that come from the mission.
    pub(super) values: Value,
    /// Whether a person waits, who can mend what is missing.
    pub(super) is_attended: bool,
    pub(super) answered: Answered,
    pub(super) quotas: Vec<Quota>,
}

/// What came of trying the criteria, before it is held against the plan.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub(super) answers: Answers,
    /// The evidence of each criterion that has no answer.
    pub(super) unanswered: String,
    pub(super) cost_usd: Option<f64>,
    pub(super) warnings: Vec<String>,
    /// By the name that the agent gave, each with the name of its file.
    pub(super) screenshots: BTreeMap<String, (String, Bytes)>,
}

/// `meter` hears what the agent uses.
pub async fn try_criteria(
    worktree: &Worktree<'_>,
    trial: Trial,
    meter: &dyn Observer,
) -> Result<Findings> {
    let (env, revision) = (&worktree.repository.env, &worktree.revision);
    let (config, root) = (&revision.config, &revision.layout.checkout);
    let agent = Agent::named(&config.agent, &config.agents)?;
    if !agent.is_in_the_project() {
        agent.locate(env, root)?;
    }
    agent.account(env, root)?;
    let templates = Templates::load(root)?;
    let takes_browser = config.serve.is_some() && agent.takes_mcp();
    let browser = takes_browser.then(|| Browser::find(env, root, config.fence));
    // The launch has warned of a missing browser, and the shell may do for most criteria.
    let browser = browser
        .filter(|it| it.is_ok() || trial.is_attended)
        .transpose()?;

    prepare(worktree, &trial.commit).await?;
    let scratch = worktree.path().join(SCRATCH);
    fs_err::create_dir_all(&scratch)?;
    fs_err::write(scratch.join(".gitignore"), "*\n")?;
    let mut tester = Tester::new(worktree, meter, trial.answered, trial.quotas)?;
    if let Some(browser) = &browser {
        tester.request.mcp = vec![browser.server(&tester.launcher, &scratch).await?];
    }
    let app = match &config.serve {
        None => None,
        Some(command) => match App::start(worktree, command).await {
            Ok(app) => Some(app),
            Err(error) => {
                return Ok(Findings {
                    unanswered: error.to_string().lines().take(1).collect(),
                    warnings: vec![describe(&error)],
                    ..Findings::default()
                });
            }
        },
    };
    let url = app.as_ref().map(|app| app.url.clone());
    if let Some(url) = &url {
        tester.launcher.env.set("SWARM_URL", url);
    }
    let mut values = trial.values;
    (values["url"], values["browser"]) = (url.into(), browser.is_some().into());
    values["screenshots"] = SCRATCH.into();
    tester.request.brief = templates.render("qa.md", &values)?;

    observe(worktree, &trial.commit, tester, app, trial.criteria).await
}

/// Has the agent answer, and keeps only the answers that speak for `commit`.
async fn observe(
    worktree: &Worktree<'_>,
    commit: &Oid,
    tester: Tester<'_>,
    mut app: Option<App>,
    criteria: usize,
) -> Result<Findings> {
    let tracked = worktree.git.tracked_paths()?;
    let changed_before = changed_files(worktree, commit)?;
    let read_app = async {
        if let Some(app) = &mut app {
            app.exit(|_| {}).await;
        }
        std::future::pending().await
    };
    let mut answers = tokio::select! {
        answers = tester.ask(criteria) => answers?,
        never = read_app => never,
    };

    let mut unanswered = "the agent gave no result for it".to_owned();
    let mut warnings = Vec::new();
    // If the app is down, any of the criteria that passed may have brought it down.
    if let Some(app) = &mut app
        && let Some(what) = app.trouble(worktree.check_time()?.min(ANSWER_TIME)).await
    {
        answers.withdraw_passes();
        unanswered = format!("the app {what} during QA, so no pass counts");
        let warning = format!("{unanswered}\n{}", app.output());
        warnings.push(worktree.recorder.clean(warning.trim_end()));
    }
    // An edit counts even if it was taken back: the app may have run with it.
    let touched = tester.edited.take();
    let tracked = tracked.iter().map(|path| path.to_string_lossy());
    let edited = Vec::from_iter(tracked.filter(|path| touched.contains(path.as_ref())));
    let changed = &changed_files(worktree, commit)? - &changed_before;
    let added = added_files(worktree, &touched)?;
    if !edited.is_empty() {
        answers = Answers::default();
        let names = text::list(edited, 5);
        unanswered = format!("the agent edited {names}, so it did not test this commit");
    } else if !changed.is_empty() {
        answers.withdraw_passes();
        let names = text::list(changed, 5);
        unanswered = format!("{names} changed during QA, so no pass counts");
    } else if !added.is_empty() {
        // A new file may be a test's input.
        warnings.push(format!(
            "{} changed during QA. Unless that is only data, the results are not this commit's",
            text::list(added, 5)
        ));
    }
    Ok(Findings {
        screenshots: read_screenshots(worktree.path(), answers.screenshots())?,
        answers,
        unanswered,
        cost_usd: tester.usage.get().cost_usd,
        warnings,
    })
}

/// The tracked files that are not as in `commit`, even where the change has been committed.
fn changed_files(worktree: &Worktree, commit: &Oid) -> Result<BTreeSet<String>> {
    let call = worktree.git.call("diff --name-only --no-renames -z");
    Ok(call.arg(commit).arg("--").fields()?.into_iter().collect())
}

/// Those of `edited` that are new, and not ignored as the scratch folder is.
fn added_files(worktree: &Worktree, edited: &BTreeSet<String>) -> Result<Vec<String>> {
    let dirt = worktree.git.status()?.into_iter();
    let added =
        dirt.filter(|dirt| dirt.kind == StatusKind::Untracked && edited.contains(&dirt.path));
    Ok(added.map(|dirt| dirt.path).collect())
}

/// Those of `names` that are pictures in the worktree.
fn read_screenshots<'a>(
    worktree: &Path,
    names: impl Iterator<Item = &'a String>,
) -> Result<BTreeMap<String, (String, Bytes)>> {
    let worktree = fs_err::canonicalize(worktree)?;
    let is_picture = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default();
        path.starts_with(&worktree)
            && ["png", "jpg", "jpeg"].iter().any(|known| ending == *known)
            && (path.metadata()).is_ok_and(|file| file.is_file() && file.len() <= SCREENSHOT_BYTES)
    };
    let (mut pictures, mut total) = (BTreeMap::new(), 0);
    for name in BTreeSet::from_iter(names) {
        let places = [worktree.join(name), worktree.join(SCRATCH).join(name)];
        let found = (places.iter().flat_map(|path| path.canonicalize())).find(is_picture);
        if let Some(picture) = found.filter(|_| total < ALL_SCREENSHOT_BYTES) {
            let file = picture.file_name().unwrap_or_default().to_string_lossy();
            let content = fs_err::read(&picture)?;
            total += content.len();
            pictures.insert(name.clone(), (file.into(), Bytes(content)));
        }
    }
    Ok(pictures)
}
