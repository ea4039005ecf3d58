//! Tests of segment indexing and lookup.

use super::*;
use crate::{
    analysis::tests::build_record,
    record::{
        OutcomeSource,
        Status::{Failure, Success},
    },
};

fn build_export_record() -> Record {
    let lines = [
        "read_secret(portal) => found",
        "login(user=ada) => session opened",
        "list_invoices(page=1) => 50 rows",
        "follow next_page cursor => Error: HTTP 429 rate limit exceeded for key 88213",
        "sleep 30 => done",
        "follow next_page cursor => 12 rows",
        "write invoices.csv => written",
        "close => closed",
    ];
    build_record("r", "Export last month's invoices", Success, &lines)
}

/// Returns the recovery and the episode that `task` finds in `record` through the index keys.
fn find_segments(task: &str, served: &[Record], record: &Record) -> [Option<Range<usize>>; 2] {
    let query = SegmentQuery::from_task(&Record { task: task.into(), ..Record::default() }, served);
    let matched_keys: Vec<_> =
        compute_index_keys(record).into_iter().filter(|key| query.list_lookup_keys().contains(key)).collect();
    [
        query.find_recovery(record).filter(|_| query.score_recovery_keys(&matched_keys) > 0),
        query.find_episode(record).filter(|_| query.score_episode_keys(&matched_keys) > 0),
    ]
}

#[test]
fn find_recovery_matches_whole_partial_and_logged_error() {
    let log = "fetching\n".repeat(500) + "Error: HTTP 429 rate limit exceeded for key 10007\nstopped";
    for task in ["Error: HTTP 429 rate limit exceeded for key 5", "rate limit exceeded", &log] {
        assert_eq!(find_segments(task, &[], &build_export_record())[0], Some(3..6));
    }
}

#[test]
fn find_episode_matches_login_and_pagination() {
    assert_eq!(find_segments("Log in and change my avatar", &[], &build_export_record()), [None, Some(0..4)]);
    assert_eq!(
        find_segments("Count the users on all pages, using the cursor", &[], &build_export_record()),
        [None, Some(4..8)]
    );
}

#[test]
fn query_with_one_shared_word_finds_no_segment() {
    for task in
        ["What is the credit limit of my card?", "My login page looks odd", "Error: HTTP 404 not found"]
    {
        assert_eq!(find_segments(task, &[], &build_export_record()), [None, None], "{task}");
    }
}

#[test]
fn query_skips_episode_in_served_record() {
    let served = build_record("s", "Change the password", Success, &["login(user=bo)", "set_password"]);
    assert_eq!(find_segments("Log in and change my avatar", &[served], &build_export_record()), [None, None]);
}

#[test]
fn failure_yields_only_recoveries_and_self_judged_run_no_keys() {
    let mut run = Record { outcome: Failure.into(), ..build_export_record() };
    assert_eq!(find_segments("Login: rate limit exceeded", &[], &run), [Some(3..6), None]);
    run.outcome.source = OutcomeSource::SelfJudged;
    assert!(compute_index_keys(&run).is_empty());
}

#[test]
fn index_keys_are_empty_for_short_run_and_bounded_for_long_run() {
    assert!(
        compute_index_keys(&build_record(
            "r",
            "card lost",
            Success,
            &["look up", "block card", "route to fraud"]
        ))
        .is_empty()
    );
    let encode_as_letters =
        |i: u32| String::from_iter(i.to_string().bytes().map(|digit| char::from(digit + 49)));
    let lines: Vec<_> = (100..20_000)
        .flat_map(|i| {
            [
                format!("{0} x => Error: {0} is é{0}", encode_as_letters(i)),
                format!("{} x => ok", encode_as_letters(i)),
            ]
        })
        .collect();
    let keys = compute_index_keys(&build_record(
        "r",
        "all",
        Success,
        &lines.iter().map(String::as_str).collect::<Vec<_>>(),
    ));
    assert!(keys.len() == 48 && keys.iter().all(|key| KEY_RANGE.contains(key)));
}
