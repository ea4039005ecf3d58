//! Tests of when newer failures and corrections displace older successes.

use super::*;

const OLD_ACTION: &str = "route to billing";
const NEW_ACTION: &str = "route to disputes";

#[test]
fn one_correction_displaces_many_successes_on_same_task() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(50, 0.97, OLD_ACTION);
    fixture.add_corrected(0.97, OLD_ACTION, NEW_ACTION);
    let ranking = fixture.rank_default_query();
    assert_eq!([list_row_ids(&ranking.served), list_row_ids(&ranking.successes)], [[50], [50]]);
    assert!(ranking.omitted.iter().all(|record| record.why == OmissionReason::Displaced));
}

#[test]
fn correction_to_existing_procedure_on_same_task_ranks_first() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(5, 0.5, NEW_ACTION);
    fixture.add_successes(20, 1.0, OLD_ACTION);
    fixture.add_corrected(1.0, OLD_ACTION, NEW_ACTION);
    assert_eq!(fixture.list_served()[0], 25);
}

#[test]
fn correction_on_same_task_ranks_first_regardless_of_actions() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(5, 1.0, OLD_ACTION);
    fixture.add_corrected(1.0, "", NEW_ACTION);
    assert_eq!(fixture.list_served()[0], 5);
    fixture.add_success(1.0, OLD_ACTION);
    assert_eq!(fixture.list_served()[0], 6);
}

#[test]
fn correction_on_less_similar_task_ranks_below_precedent() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.88, "refuse");
    fixture.add_corrected(0.78, "refuse", "exchange");
    assert_eq!(fixture.list_served(), [0, 1]);
}

#[test]
fn repeated_corrections_among_precedents_displace_procedure_globally() {
    // All tasks share one topic, and each correction is very similar to one precedent but not to the query.
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.8, OLD_ACTION);
    for topic in 1..4 {
        fixture.add_record(&[(0, 0.6), (topic, 0.7)], OLD_ACTION);
    }
    mark_failed(fixture.add_record(&[(0, 0.6), (1, 0.7)], OLD_ACTION), NEW_ACTION);
    assert!(fixture.list_served()[0] < 4);
    fixture.add_record(&[(0, 0.6), (2, 0.7)], NEW_ACTION);
    assert!(fixture.list_served().iter().all(|&row_id| row_id >= 4));
}

#[test]
fn corrections_on_weakly_similar_tasks_do_not_displace() {
    let mut fixture = PoolFixture::default();
    for _ in 0..3 {
        fixture.add_record(&[(0, 0.62), (1, 0.4), (2, 0.4)], "refuse");
    }
    for _ in 0..4 {
        mark_failed(fixture.add_record(&[(0, 0.56), (1, 0.5), (3, 0.4)], "refuse"), "exchange");
    }
    assert!(fixture.list_served()[0] < 3);
}

#[test]
fn displacement_needs_more_failures_at_high_failure_rate() {
    let is_still_served = |has_random_failures: bool| {
        let mut fixture = PoolFixture::default();
        for index in 0..20 {
            fixture.add_success(0.5, NEW_ACTION).outcome =
                Status::from(!has_random_failures || index % 2 == 1).into();
        }
        fixture.add_success(0.97, OLD_ACTION);
        fixture.add_failure(0.97, OLD_ACTION);
        fixture.add_failure(0.97, OLD_ACTION);
        fixture.list_served().contains(&20)
    };
    assert!(is_still_served(true) && !is_still_served(false));
}

#[test]
fn displaced_procedure_is_restored_after_success() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(5, 0.97, OLD_ACTION);
    fixture.add_corrected(0.97, OLD_ACTION, NEW_ACTION);
    fixture.add_corrected(0.97, NEW_ACTION, OLD_ACTION);
    let ranking = fixture.rank_default_query();
    assert_eq!(list_row_ids(&ranking.served), [6, 4, 3, 2, 1]);
    assert_eq!(find_omission_reason(&ranking, 5), Some(OmissionReason::Displaced));
}

#[test]
fn many_successes_are_displaced_by_three_failures_but_not_one() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(20, 0.97, OLD_ACTION);
    fixture.add_failure(0.97, OLD_ACTION);
    assert_eq!(fixture.list_served(), [19, 18, 17, 16, 20]);
    fixture.add_failure(0.97, OLD_ACTION);
    fixture.add_failure(0.97, OLD_ACTION);
    assert!(
        fixture.list_served().iter().all(|&row_id| row_id >= 20)
            && fixture.rank_default_query().successes.is_empty()
    );
}

#[test]
fn failure_outranks_single_success_only_if_newer() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.97, OLD_ACTION);
    fixture.add_failure(0.97, OLD_ACTION);
    assert_eq!(fixture.list_served(), [1, 0]);
    assert!(fixture.rank_default_query().served[1].reasons.contains(&RankReason::Contested));
    fixture.records[1].0.at = timestamp_from_days(0);
    assert_eq!(fixture.list_served(), [0, 1]);
}

#[test]
fn consecutive_failures_do_not_displace_often_failing_procedure() {
    let mut fixture = PoolFixture::default();
    for _ in 0..10 {
        fixture.add_failure(0.97, OLD_ACTION);
        fixture.add_success(0.97, OLD_ACTION);
    }
    for _ in 0..3 {
        fixture.add_failure(0.97, OLD_ACTION);
    }
    assert_eq!(fixture.list_served()[0], 19);
}

#[test]
fn exempt_failures_displace_nothing() {
    let exemptions: [fn(&mut Record); 6] = [
        |record| record.outcome.source = OutcomeSource::SelfJudged,
        |record| record.undated = true,
        |record| record.at = timestamp_from_days(TODAY + 1),
        |record| record.outcome.retry_after = Some(timestamp_from_days(TODAY - 1)),
        |record| record.outcome.score = Some(0.9),
        |record| record.actions = parse_steps("ask a colleague"),
    ];
    for (case, apply_exemption) in exemptions.into_iter().enumerate() {
        let mut fixture = PoolFixture::default();
        fixture.add_success(0.97, OLD_ACTION);
        (0..4).for_each(|_| apply_exemption(fixture.add_failure(0.97, OLD_ACTION)));
        assert_eq!(fixture.list_served()[0], 0, "exemption {case}");
    }
}

#[test]
fn undated_correction_does_not_displace_dated_record() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(2, 0.97, OLD_ACTION);
    fixture.add_corrected(0.97, OLD_ACTION, NEW_ACTION).undated = true;
    assert_eq!(fixture.list_served(), [1, 2, 0]);
}

#[test]
fn old_uncontradicted_record_ranks_first() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.9, OLD_ACTION).at = timestamp_from_days(0);
    fixture.add_success(0.8, NEW_ACTION).at = timestamp_from_days(TODAY);
    assert_eq!(fixture.list_served(), [0, 1]);
}

#[test]
fn recency_is_relative_to_query_time() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.9, OLD_ACTION).at = timestamp_from_days(100);
    fixture.add_success(0.9, NEW_ACTION).at = timestamp_from_days(TODAY);
    assert_eq!(fixture.list_served(), [1, 0]);
    assert_eq!(
        fixture.list_served_for(&Record { at: timestamp_from_days(101), ..build_query("a task") }),
        [0, 1]
    );
}

#[test]
fn corrections_displace_paraphrases_of_the_corrected_reply() {
    let old_replies = [
        "Print the prepaid label and post the item to us.",
        "No problem! Stick the prepaid label on the box.",
        "We have sent you a prepaid label, so postage is free.",
    ];
    let mut fixture = PoolFixture::default();
    for reply in old_replies {
        fixture.add_success(0.92, reply);
    }
    for correction in ["Please take it to a partner shop.", "Returns now go through any partner shop."] {
        fixture.add_corrected(0.88, "You can post it with the prepaid label in the parcel.", correction);
    }
    assert_eq!(fixture.list_served().into_iter().min(), Some(3));
}

#[test]
fn correction_that_keeps_a_greeting_does_not_restore_the_old_reply() {
    let old_reply = "Thanks for getting in touch. Print the prepaid label and post the item to us.";
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.9, old_reply);
    for _ in 0..2 {
        fixture.add_corrected(0.88, old_reply, "Hand it in at a partner shop.");
    }
    fixture.add_corrected(0.88, "resend", "Thanks for getting in touch. Take the item to a partner shop.");
    assert!(!fixture.list_served().contains(&0));
}
