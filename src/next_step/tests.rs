use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::{
    features::step_states::list_indexed_steps,
    record::{Record, Status, Step},
};

/// Builds a success from its task, followed by alternating actions and observations.
fn build_record(messages: &[&str]) -> Record {
    let to_step =
        |pair: &[&str]| Step { action: pair[0].into(), observation: pair.get(1).map(|&it| it.into()) };
    Record {
        task: messages[0].into(),
        actions: messages[1..].chunks(2).map(to_step).collect(),
        outcome: Status::Success.into(),
        ..Record::default()
    }
}

fn predict_actions(history: &[Record], run: &Record) -> Vec<String> {
    let states = history.iter().map(|record| StepStates::from_record(record).unwrap());
    let candidates: Vec<_> = (0..).zip(states).collect();
    let get_action = |prediction: &StepPrediction| {
        list_indexed_steps(&history[prediction.row_id as usize])[prediction.step_index].action.clone()
    };
    predict_steps(&StepStates::from_query(run, &run.actions), &candidates).iter().map(get_action).collect()
}

fn build_stock_record(stock: &str, action: &str) -> Record {
    build_record(&["My kettle leaks", "get_stock(kettle)", stock, action])
}

#[test]
fn last_observation_decides_between_branches() {
    let history = [
        build_stock_record("available today", "I will send a new one."),
        build_stock_record("sold out", "I will refund you."),
    ];
    for (stock, expected) in [("available", "I will send a new one."), ("now sold out", "I will refund you.")]
    {
        let run = build_record(&["The toaster is broken", "get_stock(toaster)", stock]);
        assert_eq!(predict_actions(&history, &run)[0], expected);
    }
}

#[test]
fn change_of_topic_is_followed_in_script_without_spaces() {
    let history = [
        build_record(&["我想修改收货地址", "请告诉我新的地址", "幸福路八号", "地址已更新"]),
        build_record(&["我需要一张发票", "请提供发票抬头", "个人", "发票已发送"]),
    ];
    let run = build_record(&["修改地址", "地址已更新", "另外我还需要一张发票"]);
    assert_eq!(predict_actions(&history, &run)[0], "请提供发票抬头");
}

#[test]
fn unrelated_state_has_no_prediction() {
    let history = [build_stock_record("sold out", "I will refund you.")];
    let run = build_record(&["Rotate my signing certificate", "openssl genrsa", "key written"]);
    assert!(predict_actions(&history, &run).is_empty());
    assert!(predict_actions(&history, &build_record(&["???"])).is_empty());
}

#[test]
fn calls_of_one_tool_are_one_prediction_and_rare_write_call_is_omitted() {
    let refunds = (0..12).map(|order| build_stock_record("sold out", &format!("refund(order={order})")));
    let rare_steps = ["close_account()", "Would a voucher do?"].map(|it| build_stock_record("sold out", it));
    let history: Vec<_> = refunds.chain(rare_steps).collect();
    let run = build_record(&["My kettle leaks", "get_stock(kettle)", "sold out"]);
    assert_eq!(predict_actions(&history, &run), ["refund(order=11)", "Would a voucher do?"]);
}

#[test]
fn tool_call_is_not_displaced_by_differently_worded_replies() {
    let replies = ('a'..='t').map(|letter| build_stock_record("sold out", &letter.to_string()));
    let history: Vec<_> =
        [build_stock_record("sold out today", "refund()")].into_iter().chain(replies).collect();
    let predictions =
        predict_actions(&history, &build_record(&["My kettle leaks", "get_stock(kettle)", "sold out"]));
    assert_eq!((predictions.len(), predictions.last().unwrap().as_str()), (MAX_PREDICTIONS, "refund()"));
}

#[test]
fn failed_call_is_not_predicted() {
    let history =
        [build_record(&["Add lodash", "npm add lodash", "error: wrong lockfile", "pnpm add lodash"])];
    assert_eq!(predict_actions(&history, &build_record(&["Add lodash"])), ["pnpm add lodash"]);
}

#[test]
fn confirmation_of_write_call_is_not_predicted_before_the_call() {
    let history = [build_record(&["Cancel my order", "cancel(7)", "done", "It is cancelled."])];
    let predictions = predict_actions(&history, &build_record(&["Cancel my order"]));
    assert_eq!(predictions, ["cancel(7)"]);
}

#[test]
fn recent_step_outvotes_older_majority_and_other_conditions_do_not_vote() {
    let now = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * 365);
    let mut history = vec![build_stock_record("sold out", "refund()"); 3];
    let conditions = [("policy".to_owned(), "2".to_owned())].into();
    history.push(Record { at: now, conditions, ..build_stock_record("sold out", "backorder()") });
    let mut run = Record { at: now, ..build_record(&["My kettle leaks", "get_stock(kettle)", "sold out"]) };
    assert_eq!(predict_actions(&history, &run), ["backorder()", "refund()"]);
    run.conditions.insert("policy".into(), "1".into());
    assert_eq!(predict_actions(&history, &run), ["refund()"]);
}
