//! Tests of relevance: which records reach the floor, and when none does.

use super::*;

#[test]
fn small_store_serves_paraphrase_but_not_unrelated_task() {
    for (count, actions) in [(1, "refund"), (1, ""), (5, "refund")] {
        let rank_at_similarity = |cosine| {
            let mut fixture = PoolFixture::default();
            fixture.add_successes(count, cosine, actions);
            fixture.rank_default_query()
        };
        assert_eq!(rank_at_similarity(0.55).served.len(), count);
        assert!(rank_at_similarity(0.3).served.is_empty() && rank_at_similarity(0.3).successes.is_empty());
        assert_eq!(find_omission_reason(&rank_at_similarity(0.3), 0), Some(OmissionReason::BelowFloor));
    }
}

#[test]
fn unanimous_store_serves_nothing_for_unrelated_task() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(150, 0.35, "refund");
    assert_eq!(fixture.list_served(), [0; 0]);
}

#[test]
fn moderate_matches_are_served_only_if_procedures_agree() {
    let count_served = |team_count: usize| {
        let mut fixture = PoolFixture::default();
        for i in 0..100 {
            let cosine = if i % 10 < team_count { 0.48 } else { 0.2 };
            fixture.add_record(&[(0, cosine), (1 + i % 10, 0.73)], &format!("hand to team {}", i % 10));
        }
        fixture.list_served().len()
    };
    assert_eq!((count_served(1), count_served(10)), (5, 0));
}

#[test]
fn misspelled_task_matches_by_ngrams() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.35, "explain the payout").task = "withdrawal is pending".into();
    fixture.add_success(0.4, "send a coupon").task = "any offers today".into();
    assert_eq!(fixture.list_served_for(&build_query("withdrawl pendng"))[0], 0);
    assert_eq!(fixture.list_served()[0], 1);
}

#[test]
fn relevance_rises_with_similarity_and_marks_uncertain_records() {
    let [weak, strong] = [0.4, 0.8].map(|cosine| {
        let mut fixture = PoolFixture::default();
        fixture.add_success(cosine, "refund");
        fixture.rank_default_query().served.remove(0)
    });
    assert!(weak.relevance < 0.5 && weak.reasons.contains(&RankReason::Uncertain));
    assert!(strong.relevance > 0.75 && !strong.reasons.contains(&RankReason::Uncertain));
}

#[test]
fn exact_token_boosts_record_above_floor() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.1, "refund").task = "Kettle, order 48213".into();
    fixture.add_success(0.1, "trace it").task = "Kettle, order 51907".into();
    let served = fixture.rank_query(&build_query("Any news on 48213?"), 5, None).served;
    assert_eq!(list_row_ids(&served), [0]);
    assert!(served[0].reasons.contains(&RankReason::ExactToken));
}

#[test]
fn token_in_every_task_boosts_no_record() {
    let mut fixture = PoolFixture::default();
    for _ in 0..60 {
        fixture.add_success(0.1, "refund").task += " via shop.example.com";
    }
    assert_eq!(fixture.list_served_for(&build_query("Hello from shop.example.com")), [0; 0]);
}

#[test]
fn record_with_same_error_code_outranks_similar_tasks() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.85, "add the import").task = "build fails with E0432".into();
    for _ in 0..20 {
        fixture.add_success(0.92, "clone the value").task = "build fails with E0382".into();
    }
    assert_eq!(fixture.list_served_for(&build_query("build fails with E0432"))[0], 0);
}

/// Sets the matched text of `record` to the log line `error`.
fn set_log_error(record: &mut Record, error: &str) {
    record.matched = crate::record::MatchedText::new(error.to_owned(), true);
}

#[test]
fn logs_with_similar_embeddings_match_by_error_words() {
    let mut fixture = PoolFixture::default();
    set_log_error(fixture.add_success(0.9, "install a linker"), "error: linker `cc` not found");
    for _ in 0..20 {
        set_log_error(fixture.add_success(0.9, "free some space"), "error: no space left on device");
    }
    let find_records = |error| {
        let mut query = build_query("a log");
        set_log_error(&mut query, error);
        fixture.list_served_for(&query)
    };
    assert_eq!(find_records("error: linker `cc` not found"), [0]);
    assert!(!find_records("error: no space left on device").contains(&0));
    assert_eq!(find_records("error: the certificate has expired"), [0; 0]);
}

#[test]
fn short_query_matches_log_containing_its_words() {
    let mut fixture = PoolFixture::default();
    set_log_error(fixture.add_success(0.1, "install a linker"), "error: linker `cc` not found");
    set_log_error(fixture.add_success(0.1, "free some space"), "error: no space left on device");
    assert_eq!(fixture.list_served_for(&build_query("linker not found")), [0]);
}

#[test]
fn context_breaks_tie_but_weighs_less_than_task() {
    let query_record =
        Record { context: Some("wholesale customer overseas".into()), ..build_query("a task") };
    for (cosine, expected_first) in [(0.9, 0), (0.7, 1)] {
        let mut fixture = PoolFixture::default();
        fixture.add_success(cosine, "refund").context.clone_from(&query_record.context);
        fixture.add_success(0.9, "exchange").context = Some("first order".into());
        assert_eq!(fixture.list_served_for(&query_record)[0], expected_first);
    }
}

#[test]
fn different_conditions_lower_rank() {
    let build_conditions = |revision: &str| [("policy".to_owned(), revision.to_owned())].into();
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.88, "refund").conditions = build_conditions("1");
    for _ in 0..4 {
        fixture.add_success(0.9, "refuse").conditions = build_conditions("2");
    }
    let served = fixture
        .rank_query(&Record { conditions: build_conditions("1"), ..build_query("a task") }, 5, None)
        .served;
    assert_eq!(served[0].row_id, 0);
    assert!(served[1].reasons.contains(&RankReason::OtherConditions));
}

#[test]
fn record_with_same_paths_is_served_despite_low_similarity() {
    let mut fixture = PoolFixture::default();
    fixture.add_corrected(0.05, "edit by hand", "run the generator").paths = vec!["src/api/**".into()];
    fixture.add_successes(30, 0.8, "edit the handler");
    let query_record = Record { paths: vec!["src/api/v1.rs".into()], ..build_query("a task") };
    let served = fixture.list_served_for(&query_record);
    assert!(served.contains(&0) && served.len() == 5);
    assert!(!fixture.list_served().contains(&0));
}
