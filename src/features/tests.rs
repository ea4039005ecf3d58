//! Tests of matched text selection, boilerplate learning and log comparison.

use super::{BoilerplateSet, FailureDifference, FailureRegion, TaskFingerprint, TaskFragments};
use crate::{
    record::{Record, Status, Step},
    text::{
        excerpt::{ExcerptFocus, select_excerpt},
        fragment::segment_text,
    },
};

fn build_log(error: &str, second: u32) -> String {
    let downloads = (0..80).map(|index| format!("Downloading crate-{index} v1.{index}.0"));
    let uploads = (0..80).map(|index| format!("Uploading part {index} of 80"));
    let middle =
        ["warning: unused import: `Error`", "test error_paths ... ok", error, "make: *** [all] Error 1"];
    let lines = downloads.chain(middle.map(str::to_owned)).chain(uploads);
    lines.map(|line| format!("2026-05-01T10:00:{second:02}.123Z {line}\n")).collect()
}

/// Returns the matched text of `task` in a project whose `history` is a list of (task, action) pairs.
fn select_text(task: &str, context: Option<&str>, history: &[(String, &str)]) -> String {
    let build_fingerprint = |(task, action): &(String, &str)| {
        let (actions, outcome) = (vec![Step::new(*action)], Status::Success.into());
        TaskFingerprint::from_record(&Record { task: task.clone(), actions, outcome, ..Record::default() })
    };
    let fragments = TaskFragments::from_task(task, context).unwrap();
    let own = TaskFingerprint::new(&fragments, &Record::default());
    let stored: Vec<_> = history.iter().filter_map(build_fingerprint).collect();
    fragments
        .select_text(task, &BoilerplateSet::from_fingerprints(stored.iter().chain([&own])))
        .get()
        .unwrap()
        .to_owned()
}

#[test]
fn log_is_matched_by_its_error_whatever_its_time_stamps() {
    for error in [
        "main.c:4:10: fatal error: zlib.h: No such file or directory",
        "KeyError: 'region'",
        "npm ERR! code ERESOLVE",
        "error[E0308]: mismatched types",
        "main.c:4:1: Fehler: Datei nicht lesbar",
        "the licence server did not answer",
    ] {
        let [first, second] = [1, 2].map(|second| select_text(&build_log(error, second), None, &[]));
        assert!(first.ends_with(error) && first == second && !first.contains("loading"), "{first}");
    }
}

#[test]
fn linter_report_without_an_error_label_is_matched_by_its_heading() {
    let log = build_log("F401 `os` imported but unused\n --> src/tax.py:1:8\n  |\n1 | import os", 1);
    assert!(select_text(&log, None, &[]).starts_with("F401 `os` imported but unused"));
}

#[test]
fn message_is_matched_by_its_question_in_an_empty_project() {
    let question = "The lid of my blender cracked.";
    for wrapper in [
        "Good afternoon,\n\nI hope you are well. {}\n\nBest regards,\nYlva Sandqvist\nSandqvist Bygg AB",
        "Hyvä asiakaspalvelu,\n\n{}\n\nYstävällisin terveisin,\nYlva Sandqvist",
        "{}\n\nAm 3. Mai 2026 um 10:02 schrieb Support:\n> Ihre Rechnung liegt bereit.",
        "{}\n\nFrom: Support\nSent: Monday\nSubject: Invoice\n\nYour invoice is ready.",
        "See below.\n\n> {}",
    ] {
        assert_eq!(select_text(&wrapper.replace("{}", question), None, &[]), question, "{wrapper}");
    }
    let apology = "Hello,\n\nSorry to bother you, but my card was declined.";
    assert_eq!(select_text(apology, None, &[]), "Sorry to bother you, but my card was declined.");
}

#[test]
fn named_section_is_the_task_of_a_prompt_template() {
    let instructions =
        "You are an engineer with a shell. Make the smallest change that resolves the report. ".repeat(3);
    for section in
        ["<issue>\n{}\n</issue>", "## Problem statement\n{}\n\n## Rules", "## Task\n{}\n\n## Rules"]
    {
        let task = format!(
            "{instructions}\n\n{}\n\nRun the tests first.",
            section.replace("{}", "Sorting ignores the locale.")
        );
        let matched = select_text(&task, None, &[]);
        assert!(
            matched.ends_with("Sorting ignores the locale.") && !matched.contains("engineer"),
            "{matched}"
        );
    }
}

#[test]
fn text_that_recurs_in_unrelated_tasks_is_learned_as_boilerplate() {
    let wrap = |number: u32, question: &str| {
        format!("Asiakasnumeroni on {number} ja olen vanha asiakas.\n\n{question}")
    };
    let history = [
        (
            wrap(1, "Pakettini ei ole saapunut."),
            "Hei, olemme aloittaneet paketin etsinnän ja palaamme asiaan pian uudelleen tällä viikolla, kun tiedämme lisää.",
        ),
        (
            wrap(2, "Minua on veloitettu kahdesti."),
            "Hei, olemme palauttaneet ylimääräisen maksun tilillesi ja se näkyy siellä viimeistään kolmen arkipäivän kuluessa.",
        ),
    ];
    let task = wrap(3, "En pääse kirjautumaan sisään.");
    assert_eq!(select_text(&task, None, &history), "En pääse kirjautumaan sisään.");
    assert!(select_text(&task, None, &history[..1]).starts_with("Asiakasnumeroni"));
}

#[test]
fn recurring_error_is_not_boilerplate_but_a_harmless_one_in_every_log_is() {
    let build_task = |error: &str| build_log(&format!("ERROR: cache server not reachable\n{error}"), 1);
    let linker = |name: &str| {
        build_task(&format!("error: linker cc not found\nerror: build of package {name} stopped"))
    };
    let mut history: Vec<_> =
        ["alpha", "beta", "gamma", "delta"].map(|name| (linker(name), "apt install gcc")).into();
    history.push((build_task("error: disk quota exceeded here"), "docker prune"));
    history.push((build_task("error: certificate has expired"), "renew certificate"));
    history.push((build_task("error: lock file is outdated"), "update lock"));
    let matched = select_text(&linker("omega"), None, &history);
    assert!(matched.contains("linker cc") && !matched.contains("cache server"), "{matched}");
}

#[test]
fn context_is_matched_under_a_subject_line_or_if_it_is_a_failing_log() {
    let description = "Two payments were taken for one purchase.";
    assert_eq!(select_text("Help", Some(description), &[]), description);
    assert!(
        select_text("Repair the build.", Some(&build_log("KeyError: 'region'", 1)), &[])
            .ends_with("KeyError: 'region'")
    );
    let task = "Refund the second of the two payments for this order.";
    assert_eq!(select_text(task, Some("The customer joined in 2019 and prefers e-mail."), &[]), task);
}

#[test]
fn excerpt_keeps_the_error_or_the_focus_within_its_limit() {
    let log = build_log("KeyError: 'region'", 1);
    let rows: String = (0..300).map(|index| format!("{{\"sku\": {index}, \"stock\": 4}},\n")).collect();
    let catalogue = format!("{rows}{{\"sku\": \"walnut bookshelf\"}},\n{rows}");
    for max_chars in [0, 1, 30, 200, 2000] {
        let excerpts = [
            select_excerpt(&log, max_chars, &ExcerptFocus::default()),
            select_excerpt(&catalogue, max_chars, &ExcerptFocus::from_texts(["a walnut bookshelf"])),
        ];
        assert!(excerpts.iter().all(|excerpt| excerpt.chars().count() <= max_chars), "{excerpts:?}");
        assert!(
            max_chars < 200 || excerpts[0].contains("KeyError") && excerpts[1].contains("walnut"),
            "{excerpts:?}"
        );
    }
}

#[test]
fn cause_of_a_failure_is_matched_and_the_runner_epilogue_is_not() {
    let progress = "Downloading a package v1.0\n".repeat(30);
    for (ending, cause) in [
        (
            "cart/cart.go:9:4: too many return values\nFAIL\tshop/cart [build failed]",
            "too many return values",
        ),
        ("│ Error: Unsupported argument\n│\n│   on main.tf line 3:\n│   3:   dns = true", "dns = true"),
        (
            "* What went wrong:\nExecution failed for task ':app'.\n> invalid source release\n\nBUILD FAILED in 26s",
            "invalid source",
        ),
        (
            "{\"level\": \"error\", \"msg\": \"pool exhausted\"}\n{\"level\": \"info\", \"msg\": \"Cleaning\"}",
            "pool",
        ),
        (
            "$ ./check\nCoverage is 71%\nCleaning up project directory\nERROR: Job failed: exit code 1",
            "Coverage",
        ),
        ("ERROR: no cache\n+ ./check\nCoverage is 71%\nProcess completed with exit code 1.", "Coverage"),
    ] {
        let matched = select_text(&format!("{progress}{ending}"), None, &[]);
        assert!(
            matched.contains(cause) && !matched.contains("Cleaning") && !matched.contains("26s"),
            "{matched}"
        );
    }
}

#[test]
fn error_with_different_repairs_is_matched_by_its_detail() {
    let build_task = |detail: &str| build_log(&format!("error: policy check was rejected\n  {detail}"), 1);
    let history = [
        (build_task("the bucket is public"), "make private"),
        (build_task("the volume has no encryption"), "encrypt volume"),
        (build_task("the role allows every action"), "restrict role"),
    ];
    assert_eq!(select_text(&build_task("the port is open"), None, &history), "the port is open");
}

#[test]
fn whole_logs_differ_by_their_failures_and_not_by_commits_paths_or_order() {
    let build_region = |commit_message: &str, output: &str| {
        let log =
            build_log(&format!("+ git log -1\n{commit_message}\n+ make\nerror: check rejected\n{output}"), 1);
        FailureRegion::from_record(&Record { task: log, ..Record::default() })
    };
    let stored =
        build_region("Add the tax rate", "  /ci/a/tax.c: symbol `rate` is unused\nrules loaded in 1.5s");
    for (output, expected) in [
        ("rules loaded in 12.25s\n/home/b/tax.c: symbol `rate` is unused", FailureDifference::None),
        ("  /ci/a/tax.c: symbol `total` is unused", FailureDifference::Identifier),
        ("the licence header is absent", FailureDifference::Message),
    ] {
        assert_eq!(
            stored.compare_with(&build_region("Rename some old helpers", output)),
            expected,
            "{output}"
        );
    }
}

#[test]
fn request_is_matched_in_any_part_of_an_email() {
    let request = "My password reset link has expired.";
    for wrapper in [
        "Return-Path: <a@b.example>\nReceived: from mx.example\n\tby mail.example; 4 Jan 2027\nFrom: Al <a@b.example>\nTo: c@d.example\n\n{}",
        "Hi Sam, can you take care of this one?\n\nThanks,\nJo\n\n---- Forwarded message ----\nFrom: Al <a@b.example>\nTo: c@d.example\n\n{}",
        "{}\n\nOn Mon, Jan 4, 2027 at 10:02 AM Shop Support <\nhelp@shop.example> wrote:\n\n> Your parcel has shipped.",
        "{}\n\nJe vous prie d'agréer, Madame, Monsieur, mes salutations distinguées.\n\nMarie Durand",
        "<html><style>p{margin:0}</style><body>\n<p>Hi team,</p><p>{}</p><p>Regards,<br>Al</p></body></html>",
    ] {
        assert_eq!(select_text(&wrapper.replace("{}", request), None, &[]), request, "{wrapper}");
    }
    for postscript in
        ["One more thing: how do refunds work?", "p.s. the lid is cracked", "My card was charged twice."]
    {
        let matched =
            select_text(&format!("The login works now.\n\nThanks,\nAnna\n\n{postscript}"), None, &[]);
        assert!(matched.ends_with(postscript) && !matched.contains("Anna"), "{matched}");
    }
    let list = "Hello,\n\nThese items were missing:\n\nBlue Kettle\nSteel Toaster\n\nAnna";
    assert_eq!(select_text(list, None, &[]), "These items were missing:\nBlue Kettle\nSteel Toaster");
}

#[test]
fn long_repetitive_messages_are_segmented_in_linear_time() {
    let start = std::time::Instant::now();
    for unit in ["a!", "a.", "a。", "on 1 a@b wrote:\n", "From: a b c d\nTo: e f g h\n\n"] {
        assert!(!segment_text(&format!("A {}", unit.repeat(200_000 / unit.len()))).fragments.is_empty());
    }
    // A quadratic scan of the first text alone takes minutes.
    assert!(start.elapsed().as_secs() < 60, "{:?}", start.elapsed());
}
