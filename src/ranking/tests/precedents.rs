//! Tests of which procedure ranks first and which other records are selected.

use super::*;

#[test]
fn required_procedure_outranks_more_similar_task_on_same_object() {
    // The query requests the action of axis 1 on the object of axis 0, and objects dominate the embedding.
    let mut fixture = PoolFixture::default();
    for object in 3..8 {
        fixture.add_record(&[(object, 0.75), (1, 0.5), (8, 0.4)], "take it; heat it; put it down");
        fixture.add_record(&[(object, 0.75), (2, 0.5), (8, 0.4)], "take it; wash it; put it down");
    }
    fixture.add_record(&[(0, 0.75), (2, 0.5), (8, 0.4)], "take it; wash it; put it down");
    let query_vector = build_vector(&[(0, 0.75), (1, 0.5), (8, 0.4)], 15);
    let ranking = rank_candidates(
        &PARAMETERS,
        &RankingConfig::default(),
        5,
        None,
        &RecordFeatures::from_record(&build_query("it")),
        &query_vector,
        &fixture.build_candidates(),
    );
    assert!(fixture.records[10].1.cosine_similarity(&query_vector) > ranking.served[0].similarity + 0.2);
    assert!(ranking.served[0].row_id < 10 && ranking.served[0].row_id.is_multiple_of(2));
}

#[test]
fn alternative_procedure_is_served_only_if_likely() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(8, 0.8, "route to billing");
    fixture.add_successes(6, 0.79, "route to fraud");
    fixture.add_success(0.3, "route to sales");
    let served = fixture.rank_default_query().served;
    let alternatives: Vec<_> =
        served.iter().filter(|record| record.reasons.contains(&RankReason::Rival)).collect();
    assert!(served[0].row_id < 8 && served.iter().all(|record| record.row_id != 14));
    assert!(matches!(alternatives[..], [RankedRecord { row_id: 8..14, .. }, ..]));
}

#[test]
fn equally_likely_procedures_are_all_served_and_share_relevance() {
    let mut fixture = PoolFixture::default();
    for action in ["approve", "escalate", "refuse"] {
        fixture.add_successes(4, 0.85, action);
    }
    let served = fixture.rank_default_query().served;
    assert_eq!(served[..3].iter().map(|record| 1 << (record.row_id / 4)).sum::<u32>(), 0b111);
    assert!(served.iter().all(|record| (0.25..0.45).contains(&record.relevance)), "{served:?}");
}

#[test]
fn number_in_task_decides_between_procedures() {
    let mut fixture = PoolFixture::default();
    for (index, days) in
        [3, 9, 14, 20, 26, 29, 31, 35, 44, 60, 71, 90, 120, 150, 200, 300].into_iter().enumerate()
    {
        let action = ["approve", "escalate", "refuse"][usize::from(days > 30) + usize::from(days > 100)];
        // The wording alternates, so the most similar task says nothing about the action.
        fixture.add_record(&[(0, 0.8), (1 + index % 2, 0.5)], action).task =
            format!("return after {days} days");
    }
    for (days, expected) in
        [(28, "approve"), (1, "approve"), (32, "escalate"), (88, "escalate"), (999, "refuse")]
    {
        let first = fixture.list_served_for(&build_query(&format!("2 mugs, {days} days old")))[0];
        assert_eq!(fixture.records[first as usize].0.actions[0].action, expected, "{days} days");
    }
}

#[test]
fn number_is_ignored_if_the_wording_predicts_the_procedure() {
    let mut fixture = PoolFixture::default();
    for days in 1..8 {
        fixture.add_record(&[(0, 0.85), (1, 0.4)], "approve").task =
            format!("return after {} days", 20 + days);
        fixture.add_record(&[(0, 0.65), (2, 0.7)], "trace it").task = format!("parcel late by {days} days");
    }
    assert_eq!(fixture.list_served_for(&build_query("send back, 3 days"))[0] % 2, 0);
}

#[test]
fn shared_greeting_does_not_make_replies_one_procedure() {
    let mut fixture = PoolFixture::default();
    let answers = [
        "Print the label.",
        "Reset your password.",
        "It ships on Monday.",
        "We refund by card.",
        "Call the courier.",
    ];
    for answer in answers {
        fixture.add_success(
            0.8,
            &format!(
                "Thank you for writing to our customer care team today, and sorry for the wait. {answer}"
            ),
        );
    }
    let served = fixture.rank_default_query().served;
    assert_eq!(served.iter().filter(|record| record.reasons.contains(&RankReason::Rival)).count(), 4);
}

#[test]
fn near_duplicates_do_not_exclude_alternative_or_failure() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.7, "exchange under warranty");
    fixture.add_failure(0.8, "offer store credit");
    for order in 48_101..48_201 {
        fixture.add_success(0.95, &format!("refund order {order}")).task = format!("Refund order {order}");
    }
    let ranking = fixture.rank_default_query();
    let served = list_row_ids(&ranking.served);
    assert!(served[0] > 1 && served.contains(&0) && served.contains(&1), "{served:?}");
    assert!(list_row_ids(&ranking.successes).contains(&0));
    assert_eq!(ranking.omitted[0].why, OmissionReason::Copy);
}

#[test]
fn one_failure_is_served_only_if_relevant() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(9, 0.9, "exchange");
    fixture.add_failure(0.2, "refuse");
    assert!(!fixture.list_served().contains(&9));
    fixture.add_failure(0.55, "refuse");
    assert!(!fixture.list_served().contains(&10), "a failure on another topic takes no slot");
    fixture.add_failure(0.7, "ignore");
    assert_eq!(fixture.list_served(), [8, 7, 6, 5, 11]);
    assert_eq!(list_row_ids(&fixture.rank_default_query().failures), [11, 10]);
}

#[test]
fn failure_on_same_task_outranks_distant_successes() {
    let mut fixture = PoolFixture::default();
    fixture.add_failure(0.98, "refuse");
    fixture.add_success(0.55, "exchange");
    assert_eq!(fixture.list_served(), [0, 1]);
}

#[test]
fn rank_orders_verified_then_self_judged_then_unknown() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.99, "guess").outcome.status = Status::Unknown;
    fixture.add_success(0.95, "refund").outcome.source = OutcomeSource::SelfJudged;
    fixture.add_failure(0.7, "ignore");
    fixture.add_success(0.6, "exchange");
    let ranking = fixture.rank_default_query();
    assert_eq!(list_row_ids(&ranking.served), [3, 2, 1, 0]);
    assert_eq!(list_row_ids(&ranking.successes), [3, 1]);
    assert!(ranking.served[3].reasons.contains(&RankReason::UnknownOutcome));
}

#[test]
fn unknown_outcomes_do_not_vote() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.8, "exchange");
    fixture.add_success(0.7, "refund");
    for _ in 0..20 {
        fixture.add_success(0.9, "refund").outcome.status = Status::Unknown;
    }
    assert_eq!(fixture.list_served()[..2], [0, 1]);
}

#[test]
fn full_score_outranks_partial_score() {
    for other in ["buy the blue one", "ask a colleague"] {
        let mut fixture = PoolFixture::default();
        fixture.add_success(0.85, "buy the blue one");
        fixture.add_success(0.87, other).outcome.score = Some(0.5);
        assert_eq!(fixture.list_served(), [0, 1]);
    }
}

#[test]
fn is_same_procedure_ignores_arguments() {
    let is_same = |(task_a, a): (&str, &str), (task_b, b): (&str, &str)| {
        let extract_features = |task, actions| {
            RecordFeatures::from_record(&Record { actions: parse_steps(actions), ..build_query(task) })
        };
        is_same_procedure(&extract_features(task_a, a), &extract_features(task_b, b))
    };
    assert!(is_same(("a", "route to billing"), ("go to b", "Route to billing")));
    assert!(!is_same(("a", "route to billing"), ("a", "route to fraud")));
    assert!(!is_same(("a", "hand to team 12"), ("a", "hand to team 13")));
    assert!(!is_same(("a", "route to TIER2"), ("a", "route to TIER3")));
    assert!(!is_same(("a", ""), ("a", "")));

    let format_kitchen_steps =
        |verb, object| format!("go to shelf; take {object} from shelf; {verb} {object}; put {object} down");
    assert!(is_same(
        ("a hot egg", &format_kitchen_steps("heat", "egg")),
        ("a hot mug", &format_kitchen_steps("heat", "mug"))
    ));
    assert!(!is_same(
        ("a hot egg", &format_kitchen_steps("heat", "egg")),
        ("a cold egg", &format_kitchen_steps("cool", "egg"))
    ));

    let format_calls =
        |tool, user| format!(r#"get_user({{"name":"{user}"}}); {tool}({{"name":"{user}","trip":48213}})"#);
    assert!(is_same(
        ("I am Ann", &format_calls("cancel", "Ann")),
        ("I am Bo", &format_calls("cancel", "Bo"))
    ));
    assert!(!is_same(
        ("I am Ann", &format_calls("cancel", "Ann")),
        ("I am Ann", &format_calls("rebook", "Ann"))
    ));

    assert!(is_same(
        ("no tokio", "cargo add tokio; cargo check"),
        ("no serde", "cargo add serde; cargo check")
    ));
    assert!(!is_same(("no tokio", "cargo add tokio; cargo check"), ("no tokio", "cargo clean; cargo test")));

    let reply = "Sorry about that. Please send us a short video of the fault and we will exchange the item under warranty.";
    assert!(is_same(("a", reply), ("b", &reply.replace("short", "quick"))));
    assert!(!is_same(
        ("a", reply),
        ("a", "Sorry, we cannot take anything back once fourteen days have passed.")
    ));
}
