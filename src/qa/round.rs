//! One round of QA: serve the app, have an agent try each criterion, and store the report.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::answers::Answers;
use super::app::ANSWER_TIME;
use super::criteria::{Criterion, criteria, owner};
use super::tester::{Tester, ensure_allowance};
use super::{App, AppWorktree, Browser, QaKind, QaReport, QaResult, QaRow, TestTarget};
use crate::agent::Agent;
use crate::error::describe;
use crate::git::{Oid, StatusKind};
use crate::prompt::Templates;
use crate::spec;
use crate::state::{Project, QaOutcome, QaRound, Snapshot};
use crate::store::{make_private_dir, optional};
use crate::text;
use crate::worktree::Worktree;

/// QA's worktree, lock and logs have this name, as a task's have its slug.
pub const NAME: &str = "_qa";

/// The folder in the worktree where the browser may write.
const SCRATCH: &str = ".swarm/qa";

const EVIDENCE_BYTES: usize = 2000;
const SCREENSHOTS_PER_ROW: usize = 8;
const SCREENSHOT_BYTES: u64 = 10_000_000;

/// What came of trying the criteria, before it is held against the plan.
struct Findings {
    answers: Answers,
    /// The evidence of each criterion that has no answer.
    unanswered: String,
    cost_usd: Option<f64>,
    warnings: Vec<String>,
}

/// Returns the report, and warnings for the user. The caller clears `place` afterwards, also
/// after an error.
pub async fn test(
    place: &AppWorktree<'_>,
    snapshot: &Snapshot,
    target: &TestTarget,
) -> Result<(QaReport, Vec<String>)> {
    let worktree = &place.worktree;
    let (plan, follow_ups) = (&snapshot.mission.plan, &snapshot.follow_ups);
    let (tested, untested): (Vec<_>, Vec<_>) = criteria(plan, follow_ups)
        .into_iter()
        .partition(|criterion| target.tasks.contains(&criterion.task));
    ensure_allowance(place.project, &worktree.revision.config)?;
    let findings = find_out(place, snapshot, target, &tested).await?;

    let folder = place.project.files.mission_dir().join("qa/screenshots");
    optional(fs_err::remove_dir_all(&folder))?;
    let shown =
        |text: &str| text::head(&worktree.recorder.clean(text.trim()), EVIDENCE_BYTES).into_owned();
    let (mut rows, last) = (Vec::new(), tested.last().map(|it| it.task.clone()));
    for (id, criterion) in (1..).zip(tested) {
        let Some(answer) = findings.answers.get(id) else {
            rows.push(blocked(criterion, findings.unanswered.clone()));
            continue;
        };
        rows.push(QaRow {
            task: criterion.task,
            kind: QaKind::Criterion,
            criterion: criterion.text,
            result: answer.result,
            evidence: shown(&answer.evidence),
            screenshots: keep_screenshots(worktree.path(), &answer.screenshots, &folder, id)?,
        });
    }
    for bug in &findings.answers.bugs {
        let named = (target.tasks.iter()).find(|it| Some(it.as_str()) == bug.task.as_deref());
        let named = named.map(|slug| owner(plan, follow_ups, slug));
        let Some(task) = named.or(last.as_ref()).cloned() else {
            continue;
        };
        rows.push(QaRow {
            task,
            kind: bug.kind,
            criterion: text::one_line(&shown(&bug.expected), 500),
            result: QaResult::Fail,
            evidence: shown(&bug.evidence),
            screenshots: keep_screenshots(
                worktree.path(),
                &bug.screenshots,
                &folder,
                rows.len() + 1,
            )?,
        });
    }
    if let Some((task, entry)) = last.zip(findings.answers.unreadable) {
        let text = "Each bug that the agent reports can be read".into();
        let why = format!("the agent reported a bug that cannot be read: {entry}");
        rows.push(blocked(Criterion { task, text }, shown(&why)));
    }
    rows.sort_by_cached_key(|row| plan.tasks.iter().position(|it| it.slug == row.task));
    rows.extend(untested.into_iter().map(|criterion| {
        let slug = &criterion.task;
        let why = match snapshot.task(slug).is_some_and(|task| task.staged) {
            true => format!("{slug} is left for your own `swarm merge`, so it was not tested"),
            false => format!("{slug} is not finished, so it was not tested"),
        };
        blocked(criterion, why)
    }));
    let report = QaReport::new(
        target.commit.clone(),
        &plan.mission,
        rows,
        findings.cost_usd,
    );
    QaReport::file(place.project).write(&report)?;
    if place.is_attended && target.is_that_of_a_round(snapshot) {
        let outcome = match report.passes(target) {
            true => QaOutcome::Passed(target.commit.clone()),
            false => QaOutcome::Ended("that is what `swarm test` found".into()),
        };
        place.project.files.manual_qa().write(&QaRound {
            tally: report.tally(),
            ..snapshot.qa_round(outcome)
        })?;
    }
    Ok((report, findings.warnings))
}

async fn find_out(
    place: &AppWorktree<'_>,
    snapshot: &Snapshot,
    target: &TestTarget,
    criteria: &[Criterion],
) -> Result<Findings> {
    let worktree = &place.worktree;
    let (project, config) = (place.project, &worktree.revision.config);
    let root = project.checkout()?;
    let agent = Agent::named(&config.agent, &config.agents)?;
    agent.locate(&project.env, root)?;
    agent.account(&project.env, root)?;
    let templates = Templates::load(root)?;
    let takes_browser = config.serve.is_some() && agent.takes_mcp();
    let browser = takes_browser.then(|| Browser::find(&project.env, root, config.fence));
    // The launch has warned of a missing browser, and the shell may do for most criteria.
    let browser = browser
        .filter(|it| it.is_ok() || place.is_attended)
        .transpose()?;

    place.prepare(&target.commit).await?;
    let scratch = worktree.path().join(SCRATCH);
    fs_err::create_dir_all(&scratch)?;
    fs_err::write(scratch.join(".gitignore"), "*\n")?;
    let mut tester = Tester::new(project, worktree)?;
    if let Some(browser) = &browser {
        tester.request.mcp = vec![browser.server(&tester.launcher, &scratch).await?];
    }
    let app = match &config.serve {
        None => None,
        Some(command) => match App::start(worktree, command).await {
            Ok(app) => Some(app),
            Err(error) => {
                return Ok(Findings {
                    answers: Answers::default(),
                    unanswered: error.to_string().lines().take(1).collect(),
                    cost_usd: None,
                    warnings: vec![describe(&error)],
                });
            }
        },
    };
    let url = app.as_ref().map(|app| app.url.clone());
    if let Some(url) = &url {
        tester.launcher.env.set("SWARM_URL", url);
    }
    let numbered = (1..).zip(criteria).map(|(id, criterion): (usize, _)| {
        json!({ "id": id, "task": criterion.task, "text": criterion.text })
    });
    let plan = &snapshot.mission.plan;
    // What an absent fix is to mend is still wrong with the work.
    let is_fix = |slug| owner(plan, &snapshot.follow_ups, slug) != slug;
    let absent = plan.tasks.iter();
    let absent = absent.filter(|it| !target.tasks.contains(&it.slug) && !is_fix(&it.slug));
    let absent = absent.map(|it| json!({ "slug": it.slug, "goal": text::one_line(&it.goal, 500) }));
    let values = json!({
        "mission": plan.mission,
        "base": worktree.revision.base,
        "absent": absent.collect::<Vec<_>>(),
        "criteria": numbered.collect::<Vec<_>>(),
        "url": url,
        "browser": browser.is_some(),
        "screenshots": SCRATCH,
        "context": spec::context(root, &worktree.revision.plan)?,
    });
    tester.request.brief = templates.render("qa.md", &values)?;

    observe(worktree, &target.commit, tester, app, criteria.len()).await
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

fn blocked(criterion: Criterion, evidence: String) -> QaRow {
    QaRow {
        task: criterion.task,
        kind: QaKind::Criterion,
        criterion: criterion.text,
        result: QaResult::Blocked,
        evidence,
        screenshots: Vec::new(),
    }
}

/// Copies those of `names` that are pictures in the worktree to `folder`, which outlasts it.
fn keep_screenshots(
    worktree: &Path,
    names: &[String],
    folder: &Path,
    id: usize,
) -> Result<Vec<PathBuf>> {
    let worktree = fs_err::canonicalize(worktree)?;
    let is_picture = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default();
        path.starts_with(&worktree)
            && ["png", "jpg", "jpeg"].iter().any(|known| ending == *known)
            && (path.metadata()).is_ok_and(|file| file.is_file() && file.len() <= SCREENSHOT_BYTES)
    };
    let find = |name: &String| {
        let places = [worktree.join(name), worktree.join(SCRATCH).join(name)];
        (places.iter().flat_map(|path| path.canonicalize())).find(is_picture)
    };
    let mut kept = Vec::new();
    for picture in names.iter().filter_map(find).take(SCREENSHOTS_PER_ROW) {
        let name = picture.file_name().unwrap_or_default().to_string_lossy();
        let target = folder.join(id.to_string()).join(text::plain(&name));
        if !kept.contains(&target) {
            make_private_dir(&folder.join(id.to_string()))?;
            fs_err::copy(&picture, &target)?;
            kept.push(target);
        }
    }
    Ok(kept)
}

/// Ends a round that another process is running, and says whether there was one.
pub fn interrupt(project: &Project) -> Result<bool> {
    let lock = project.files.task_lock(NAME);
    let holder = lock
        .holder()?
        .and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let Some(holder) = holder else {
        return Ok(false);
    };
    // The round may have ended by itself just now.
    let _ = kill_process(holder, Signal::TERM);
    lock.take_within(Duration::from_mins(3))?;
    Ok(true)
}
