//! The report as one page that loads nothing and runs no script. The template escapes every value.

use std::path::Path;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use serde_json::{Value, json};
use tera::{Context, Kwargs, State, Tera};

use super::markup::with_code_spans;
use super::{MissionReport, TaskReport, chart, graph};
use crate::git::Git;
use crate::secrets::{Scanner, Secrets};
use crate::view::advice;
use crate::view::changes::readable_lines;
use crate::{qa, text};

/// More would make the page slow. A mission of many tasks shows less of each.
const DIFF_LINES_OF_A_TASK: usize = 3000;
const DIFF_LINES_OF_THE_PAGE: usize = 60_000;
const DIFF_LINE_BYTES: usize = 400;

const LARGEST_SCREENSHOT: ByteSize = ByteSize::mb(8);

pub fn render(report: &MissionReport, git: &Git) -> Result<String> {
    let most = DIFF_LINES_OF_A_TASK.min(DIFF_LINES_OF_THE_PAGE / report.tasks.len().max(1));
    let scanner = report.secrets.scanner()?;
    let tasks = (report.tasks.iter()).map(|one| task(one, git, (&report.secrets, &scanner), most));
    let (title, rest) = report.title();
    let needs = report.needs_you.iter().map(|need| {
        let mut value = json!(need);
        value["reason"] = summed_up(&need.reason);
        value
    });
    let assumptions = report.assumptions();
    let assumptions = assumptions.map(|(slug, text)| json!({ "slug": slug, "text": text }));
    let values = json!({
        "title": title,
        "diff": advice("swarm diff "),
        "merge": advice("swarm merge "),
        "mission": rest.trim(),
        "byline": report.byline(),
        "quotas": report.quota_lines,
        "needs": needs.collect::<Vec<_>>(),
        "assumptions": assumptions.collect::<Vec<_>>(),
        "caveats": report.caveats,
        "decisions": report.decisions,
        "chart": chart::layout(report),
        "graph": graph::layout(&report.tasks),
        "tasks": tasks.collect::<Result<Vec<_>>>()?,
        "qa": report.qa.as_ref().map(quality),
    });
    let mut tera = Tera::new();
    tera.register_filter("prose", |text: &str, _: Kwargs, _: &State| {
        tera::Value::safe_string(&with_code_spans(text).unwrap_or_default())
    });
    tera.add_raw_templates([
        ("page.css", include_str!("page.css")),
        ("page.html", include_str!("page.html")),
    ])?;
    Ok(tera.render("page.html", &Context::from_serialize(&values)?)?)
}

fn summed_up(text: &str) -> Value {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    json!({ "first": first, "rest": rest.trim_matches('\n') })
}

fn task(
    task: &TaskReport,
    git: &Git,
    (secrets, scanner): (&Secrets, &Scanner),
    most_lines: usize,
) -> Result<Value> {
    let patch = match &task.range {
        Some((changes, to)) => changes.patch(git, to)?,
        None => Vec::new(),
    };
    let patch = secrets.hide(&String::from_utf8_lossy(&patch));
    // People pass this page on, and the work of a task that is not done has been through no gate.
    let content = patch.lines().map(|it| it.get(1..).unwrap_or_default());
    let has_secret = !scanner
        .scan(Vec::from_iter(content).join("\n").as_bytes())?
        .is_empty();
    let mut lines = readable_lines(if has_secret { b"" } else { patch.as_bytes() });
    let shown = lines.by_ref().take(most_lines);
    let shown = shown
        .map(|(part, line)| json!({ "part": part, "text": text::head(&line, DIFF_LINE_BYTES) }));
    let history = task.history().flat_map(|(title, texts)| {
        let texts = texts.iter();
        texts.map(move |text| json!({ "title": title, "text": summed_up(text) }))
    });
    let mut value = json!(task);
    value["has_secret"] = has_secret.into();
    value["diff"] = shown.collect();
    value["lines_left_out"] = lines.count().into();
    value["history"] = history.collect();
    let findings = task
        .evidence
        .proof
        .iter()
        .flat_map(|proof| proof.findings());
    value["proof"] = findings
        .map(|(title, text)| json!({ "title": title, "text": text }))
        .collect();
    value["stat"] = task.stat().into();
    value["time"] = task.time().into();
    value["reason"] = summed_up(task.reason.as_deref().unwrap_or_default());
    Ok(value)
}

fn quality(qa: &qa::QaReport) -> Value {
    let rows = qa.rows.iter().chain(&qa.unrelated).map(|row| {
        let screenshots = row.screenshots.iter().map(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            json!({ "name": name, "address": embedded(path).ok() })
        });
        json!({
            "task": row.task,
            "result": row.result,
            "criterion": text::plain(&row.title()),
            "evidence": text::plain(&row.evidence),
            "screenshots": screenshots.collect::<Vec<_>>(),
        })
    });
    json!({
        "verdict": qa.verdict,
        "passed": qa.verdict == qa::QaVerdict::ShipIt,
        "tally": qa.tally(),
        "commit": qa.commit.short(),
        "rows": rows.collect::<Vec<_>>(),
    })
}

/// A `data:` address. An agent named the file, so nothing but a picture may get into the page.
fn embedded(path: &Path) -> Result<String> {
    let about = fs_err::metadata(path)?;
    ensure!(about.is_file() && about.len() <= LARGEST_SCREENSHOT.as_u64());
    let bytes = fs_err::read(path)?;
    let format = match bytes.as_slice() {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        _ => anyhow::bail!("not a picture"),
    };
    Ok(format!(
        "data:image/{format};base64,{}",
        BASE64_STANDARD.encode(bytes)
    ))
}
