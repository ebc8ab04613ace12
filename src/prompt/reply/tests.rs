use super::*;

fn read(reply: &str) -> Account {
    let criteria = ["Logs in.", "Fails if the quota is not met."];
    Account::read(reply, &criteria.map(String::from))
}

#[test]
fn a_criterion_is_answered_in_many_forms() {
    for (line, met) in [
        ("CRITERION 2: MET - test_a", true),
        ("- **Criterion 2: NOT MET** — test_a", false),
        ("criterion #2 is unmet: test_a", false),
        ("```\nCRITERION 2: PARTLY MET - test_a\n```", false),
        ("2. Met: test_a", true),
        (
            "**2.** Fails if the quota is not met — **met**, test_a",
            true,
        ),
        ("2) The quota: not met. test_a", false),
        ("| 2 | The quota | ❌ | test_a |", false),
        (
            "* Fails if the quota is not met: partially met, test_a",
            false,
        ),
        ("UNMET: Fails if the quota is not met. test_a", false),
        ("CRITERION 2: NOT MET - early\nAC2: met\n  test_a", true),
    ] {
        let criterion = "Fails if the quota is not met.".into();
        let evidence = "test_a".into();
        assert_eq!(
            read(line).criteria,
            [CriterionAnswer {
                criterion,
                met,
                evidence
            }],
            "{line}"
        );
    }
}

#[test]
fn other_lines_answer_for_no_criterion() {
    for line in [
        "1. Raise an error when a precondition is not met",
        "2. Fails if the quota is not met.",
        "2. metrics are counted",
        "CRITERION 3: NOT MET - there is none",
        "CRITERION 0: MET",
        "`CRITERION <number>: NOT MET - <what is missing>`",
        "```\n1. unmet: a quotation\n```",
    ] {
        assert_eq!(read(line).criteria, [], "{line}");
    }
}

#[test]
fn the_summary_is_the_rest_of_the_reply() {
    let account = read(
        "Done.\n\nCRITERION 1: MET - a\nCRITERION 2: MET - b\n\nASSUMPTION: c\n\nKeys may clash.",
    );
    assert_eq!(account.summary, "Done.\n\nKeys may clash.");
    assert_eq!(account.criteria.len(), 2);
}

#[test]
fn assumptions_are_found_as_models_write_them() {
    for (said, expected) in [
        ("ASSUMPTION: a\nCommitted.", "a"),
        ("1. ASSUMPTION: a\n2. assumption: b\n3. Did more", "a|b"),
        ("- **Assumption 1:** a\r\n- **Assumption #2** - b", "a|b"),
        (
            "Assumption: a, which\n  goes on.\nthen more",
            "a, which goes on.",
        ),
        (
            "ASSUMPTION: a that is\nwrapped\nassumption: b",
            "a that is wrapped|b",
        ),
        (
            "ASSUMPTIONS:\n- a\n  - in detail\n\n- b\n\nThe end.\n- no",
            "a in detail|b",
        ),
        ("## Assumptions I made\n\n1. a\n2. b\n## Next\n- no", "a|b"),
        ("- Assumptions:\n  - a\n- Tests: pass", "a"),
        ("**Assumptions**\n\nOnly a.\n\nNot this.", "Only a."),
        ("All done. ASSUMPTION: a", "a"),
        (
            "Assumptions: none.\nMy assumption was wrong: no\n```\nASSUMPTION: no\n```",
            "",
        ),
        ("Assumptions:\n<promise>A_COMPLETE</promise>", ""),
    ] {
        assert_eq!(assumptions(said).join("|"), expected, "{said}");
    }
}

#[test]
fn the_subject_is_found_as_models_write_it() {
    for (said, expected) in [
        ("Done.\nSUBJECT: feat(api): add x", Some("feat(api): add x")),
        ("- **SUBJECT:** `Add x`\r\n", Some("Add x")),
        ("`SUBJECT: Add x`", Some("Add x")),
        ("SUBJECT: `a` and `b`", Some("`a` and `b`")),
        ("SUBJECT: old\n**Commit subject**: \"New\"", Some("New")),
        ("The mail has\nSubject: Welcome", None),
        ("SUBJECT: <text>\nSUBJECT:", None),
    ] {
        let account = Account::read(said, &[]);
        assert_eq!(account.subject.as_deref(), expected, "{said}");
    }
}

#[test]
fn the_reason_for_giving_up_opens_with_the_cause_and_not_with_the_closing_lines() {
    let closing = "ASSUMPTION: a\n\nSUBJECT: Add x";
    for (said, headline) in [
        ("I did some.\n\nThere is no key.", "There is no key."),
        (
            "Stuck.\n\nCRITERION 1: NOT MET - no key",
            "not met: It pays",
        ),
        (
            "CRITERION 1: NOT MET - no key\n\nStuck.\n\nFOR THE USER: Which key?",
            "FOR THE USER: Which key?",
        ),
        ("", "the agent gave no reason"),
    ] {
        let account = Account::read(&format!("{said}\n\n{closing}"), &["It pays".into()]);
        assert_eq!(account.why_blocked().lines().next(), Some(headline));
    }
}
