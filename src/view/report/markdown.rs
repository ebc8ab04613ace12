//! The report as Markdown: readable in a terminal, and fit for a pull request.

use super::markup::{code, escape, fenced, inline, paragraph, prose};
use super::{MissionReport, TaskReport};
use crate::view::evidence::{ShownReview, TaskEvidence};
use crate::{qa, text};

/// The most files, and the most entries of one kind, that are listed for a task.
const LISTED: usize = 12;

pub fn render(report: &MissionReport) -> String {
    let (title, rest) = report.title();
    let mut blocks = vec![format!("# {}", inline(title)), prose(rest)];
    blocks.push(inline(&report.byline()));
    blocks.extend(report.quota_lines.iter().map(|line| inline(line)));
    blocks.push("## Needs you".into());
    if report.needs_you.is_empty() && report.assumptions().next().is_none() {
        blocks.push("Nothing.".into());
    }
    for need in &report.needs_you {
        let (reason, output) = need.reason.split_once('\n').unwrap_or((&need.reason, ""));
        let colon = if reason.is_empty() { "" } else { ": " };
        let (headline, reason) = (inline(&need.headline), inline(reason));
        let mut lines = vec![format!("- **{headline}**{colon}{reason}")];
        lines.extend(fenced(output));
        lines.push(format!("Run: {}", code(&need.command)));
        blocks.push(lines.join("\n").replace('\n', "\n  "));
    }
    let assumptions = report.assumptions();
    let assumptions = assumptions.map(|(slug, assumed)| format!("**{slug}**: {}", inline(assumed)));
    blocks.extend(section("### Assumptions", assumptions));
    blocks.extend(section(
        "## Caveats",
        report.caveats.iter().map(|text| inline(text)),
    ));
    let decisions = report.decisions.iter().map(|it| {
        let mut lines = vec![format!("{}: {}", it.clock, paragraph(&it.what))];
        lines.extend(it.causes.iter().take(LISTED).map(|cause| inline(cause)));
        lines.join("\n  - ")
    });
    blocks.extend(section("## What the swarm decided", decisions));
    blocks.extend(["## Tasks".into(), overview(report)]);
    blocks.extend(report.tasks.iter().flat_map(task));
    blocks.extend(report.qa.iter().flat_map(quality));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// It leaves out how the night went, and commands that only the user can run.
pub(super) fn for_reviewers(tasks: &[TaskReport]) -> String {
    let blocks = tasks.iter().flat_map(|task| {
        let heading = (tasks.len() > 1).then(|| format!("### {}", task.slug));
        let warnings = task
            .warnings
            .iter()
            .map(|it| format!("It {}", paragraph(it)));
        let assumptions = task.assumptions.iter().map(|it| paragraph(it));
        let mut blocks = Vec::from_iter(heading.into_iter().chain([prose(&task.goal)]));
        blocks.extend(section("**Why this is a draft**", warnings));
        blocks.extend(section("**Assumptions**", assumptions));
        blocks.extend(evidence(&task.evidence));
        blocks
    });
    Vec::from_iter(blocks.filter(|it| !it.is_empty())).join("\n\n")
}

fn bullets(items: impl IntoIterator<Item = String>) -> String {
    let lines = items.into_iter().map(|item| format!("- {item}"));
    lines.collect::<Vec<_>>().join("\n")
}

fn section(heading: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let list = bullets(items);
    (!list.is_empty()).then(|| format!("{heading}\n\n{list}"))
}

/// Its cells hold only swarm's own words, which are ASCII and need no escaping.
fn overview(report: &MissionReport) -> String {
    let titles = ["Task", "State", "Changes", "Turns", "Time", "Cost"].map(String::from);
    let mut rows = vec![titles];
    rows.extend(report.tasks.iter().map(|task| {
        [
            task.slug.to_string(),
            task.standing.clone(),
            task.stat(),
            task.turns.to_string(),
            task.time(),
            task.cost.clone().unwrap_or_default(),
        ]
    }));
    table(rows)
}

fn attempts(task: &TaskReport) -> Vec<String> {
    if task.attempts.is_empty() {
        return Vec::new();
    }
    let titles = [
        "Attempt", "By", "Outcome", "Changes", "Turns", "Time", "Cost",
    ];
    let mut rows = vec![titles.map(String::from)];
    // A bar ends a cell even inside a code span, so these cells have none.
    rows.extend(task.attempts.iter().map(|it| {
        [
            it.slug.to_string(),
            escape(&it.worker),
            escape(&it.outcome),
            it.stat.clone(),
            it.turns.to_string(),
            it.time.clone(),
            it.cost.clone(),
        ]
    }));
    let choice = task.choice.as_deref().map(paragraph).unwrap_or_default();
    let slug = &task.slug;
    let mut how = format!("To see one: `swarm diff {slug}.N`.");
    if task.choice.is_some() {
        how += &format!(" To land another: `swarm merge {slug}.N`.");
    }
    vec![table(rows), choice, crate::view::advice(how)]
}

/// The first row holds the titles.
fn table<const COLUMNS: usize>(mut rows: Vec<[String; COLUMNS]>) -> String {
    let widths = rows.iter().fold([0; COLUMNS], |widths, row| {
        std::array::from_fn(|column| widths[column].max(row[column].chars().count()))
    });
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths);
        let cells = cells.map(|(cell, width)| format!(" {cell:width$} |"));
        format!("|{}", cells.collect::<String>())
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn task(task: &TaskReport) -> Vec<String> {
    let first_line = |text: &str| inline(text.lines().next().unwrap_or_default());
    let mut facts = Vec::from_iter(
        task.reason
            .as_deref()
            .map(|reason| format!("Reason: {}", first_line(reason))),
    );
    if !task.files.is_empty() {
        let paths = text::list(task.files.iter().map(|file| code(&file.path)), LISTED);
        let note = if task.uncommitted {
            " (not all committed)"
        } else {
            ""
        };
        facts.push(format!("Changed{note}: {paths}"));
    }
    facts.extend(
        task.site
            .iter()
            .map(|site| format!("Ran on {}", code(site))),
    );
    let unreadable = task.unreadable.iter();
    facts.extend(unreadable.map(|why| format!("Its changes cannot be read: {}", first_line(why))));
    let warnings = task.warnings.iter();
    facts.extend(warnings.map(|warning| format!("Warning: it {}", inline(warning))));
    for (title, texts) in task.history() {
        let earlier = texts.len().saturating_sub(LISTED);
        facts.extend((earlier > 0).then(|| format!("{title}: {earlier} more, before these")));
        let latest = texts.iter().skip(earlier);
        facts.extend(latest.map(|text| format!("{title}: {}", first_line(text))));
    }
    let mut blocks = vec![
        format!("### {} ({})", task.slug, task.standing),
        prose(&task.goal),
    ];
    blocks.extend(attempts(task));
    blocks.extend(evidence(&task.evidence));
    blocks.extend(section("**Details**", facts.into_iter()));
    blocks
}

fn evidence(evidence: &TaskEvidence) -> Vec<String> {
    let TaskEvidence {
        said,
        kept_because,
        proof,
        review,
        ..
    } = evidence;
    let mut blocks = Vec::from_iter(quotation("The worker said", said));
    let reason = kept_because.iter().filter(|reason| *reason != said);
    blocks.extend(reason.flat_map(|reason| quotation("Asked about the tests, it said", reason)));
    blocks.extend(section("**Criteria**", criteria(evidence)));
    let findings = proof.iter().flat_map(|proof| proof.findings());
    blocks.extend(section(
        "**Proof**",
        findings.map(|(title, text)| format!("{title}: {}", paragraph(&text))),
    ));
    blocks.extend(review.iter().flat_map(reviewed));
    blocks
}

fn quotation(title: &str, said: &str) -> Option<String> {
    let quoted = |line: &str| format!("> {line}").trim_end().to_owned();
    let lines = Vec::from_iter(prose(said).lines().map(quoted));
    (!lines.is_empty()).then(|| format!("**{title}**\n\n{}", lines.join("\n")))
}

fn criteria(evidence: &TaskEvidence) -> impl Iterator<Item = String> {
    evidence.criteria.iter().map(|criterion| {
        let mut lines = vec![inline(&criterion.text)];
        lines.extend(criterion.answers.iter().map(|answer| {
            format!(
                "**{}**, says the {}: {}",
                answer.word(),
                answer.by,
                paragraph(&answer.evidence)
            )
        }));
        lines.extend(
            criterion
                .answers
                .is_empty()
                .then(|| "Nobody has answered for it.".into()),
        );
        lines.join("\n  - ")
    })
}

fn reviewed(review: &ShownReview) -> [String; 2] {
    let findings = review.findings.iter().map(|finding| {
        let (title, place) = (inline(&finding.title), code(&finding.place()));
        let mut lines = vec![
            format!("**{}**: {title} ({place})", finding.severity),
            paragraph(&finding.body),
        ];
        let fix = paragraph(&finding.recommendation);
        lines.extend((!fix.is_empty()).then(|| format!("Fix: {fix}")));
        lines.join("\n  - ")
    });
    let next = review
        .next_steps
        .iter()
        .map(|step| format!("Next: {}", paragraph(step)));
    let (agent, summary) = (inline(&review.agent), paragraph(&review.summary));
    [
        format!("**Review: {agent} {}.** {summary}", review.outcome),
        bullets(findings.chain(next)),
    ]
}

fn quality(qa: &qa::QaReport) -> [String; 3] {
    let rows = qa.rows.iter().chain(&qa.unrelated).map(|row| {
        let (criterion, evidence) = (inline(&row.title()), inline(&row.evidence));
        let mut lines = vec![format!("**{}** {}: {criterion}", row.result, row.task)];
        lines.extend((!evidence.is_empty()).then_some(evidence));
        let names = row.screenshots.iter().filter_map(|path| path.file_name());
        lines.extend(names.map(|name| format!("Screenshot: {}", code(&name.to_string_lossy()))));
        lines.join("\n  - ")
    });
    [
        format!("## QA: {}", qa.verdict),
        format!("{}, at {}.", qa.tally(), qa.commit.short()),
        bullets(rows),
    ]
}
