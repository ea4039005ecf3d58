//! Measures the root cause that `show` names for a failed run. The label of a run that made no wrong step
//! and stopped too early is its last step.

use afresh::{
    engine::{CauseConfidence, ShowRequest},
    record::{RecordInput, Status, Step},
};
use serde_json::Value;

use super::{
    MeasureContext,
    imported_log::{ImportedLog, PROJECT, read_log},
};
use crate::{
    EvalResult,
    metric_table::{MetricTable, compute_percent},
};

const AIRLINE_WRITES: &[&str] =
    &["book_reservation", "cancel_reservation", "send_certificate", "update_reservation"];
const ALFWORLD_WRITES: &[&str] = &["take ", "put ", "heat ", "cool ", "clean ", "use "];
/// Model-labelled root causes as pairs of an episode index and a step index. They are every eighth failure of
/// the log, less the ten whose pages do not show the cause.
#[rustfmt::skip]
const WEBSHOP_LABELS: &[(usize, usize)] = &[
    (4, 1), (21, 1), (32, 1), (43, 1), (55, 1), (89, 3), (105, 1), (121, 3), (135, 1), (147, 1), (157, 1),
    (183, 3), (195, 1), (208, 1), (218, 1), (230, 1), (240, 1), (284, 1), (307, 1), (319, 3), (331, 1), (339, 3),
    (368, 2), (382, 2), (398, 1), (408, 1), (422, 1), (444, 2), (460, 1), (471, 1),
];

type StepPredicate<'a> = &'a dyn Fn(&Step) -> bool;

/// A log whose failures have labelled root causes.
struct LabelledLog {
    name: &'static str,
    episodes: Vec<RecordInput>,
    /// Pairs of an episode index and the index of its root cause.
    labels: Vec<(usize, usize)>,
    /// The prefixes of the actions that change state.
    write_prefixes: &'static [&'static str],
}

pub(super) fn measure_causes(context: &MeasureContext) -> EvalResult<Vec<MetricTable>> {
    let mut logs = Vec::new();
    let airline_path = context.data.0.join("tau-bench/gpt-4o-airline.json");
    if let Some(episodes) = read_log(&airline_path)? {
        let results: Vec<Value> = serde_json::from_slice(&std::fs::read(airline_path)?)?;
        // The even task ids were used for tuning.
        let labels = label_failures(&episodes, |index, episode| {
            let is_held_out = results[index]["task_id"].as_u64()? % 2 == 1;
            is_held_out
                .then(|| label_airline_run(&episode.actions, &results[index]["info"]["task"]["actions"]))
        });
        logs.push(LabelledLog { name: "tau-bench", episodes, labels, write_prefixes: AIRLINE_WRITES });
    }
    if let Some(episodes) = read_log(&context.data.0.join("alfworld/reflexion-run"))? {
        // The goals of even length were used for tuning.
        let labels = label_failures(&episodes, |_, episode| {
            (episode.task.len() % 2 == 1).then(|| label_alfworld_run(&episode.task, &episode.actions))
        });
        logs.push(LabelledLog { name: "ALFWorld", episodes, labels, write_prefixes: ALFWORLD_WRITES });
    }
    if let Some(episodes) = read_log(&context.data.0.join("webshop/react_500.log"))? {
        logs.push(LabelledLog {
            name: "WebShop",
            episodes,
            labels: WEBSHOP_LABELS.to_vec(),
            write_prefixes: &["click"],
        });
    }
    logs.iter().map(measure_log).collect()
}

fn measure_log(log: &LabelledLog) -> EvalResult<MetricTable> {
    let title = format!("Root cause in {} failed {} runs, %", log.labels.len(), log.name);
    let mut table = MetricTable::new(&title, ["right", "named with confidence", "right among those"], 1);
    let is_write = |step: &Step| has_prefix(step, log.write_prefixes);
    // A baseline that matches no step names the last one.
    let baselines: [(&str, StepPredicate<'_>); 5] = [
        ("first write call", &is_write),
        ("first write call without an error", &|step| is_write(step) && !is_rejected(step)),
        ("first write call with an error", &|step| is_write(step) && is_rejected(step)),
        ("first error", &is_rejected),
        ("last step", &|_| false),
    ];
    for (name, is_cause) in baselines {
        let results = log.labels.iter().map(|&(index, label)| {
            let steps = &log.episodes[index].actions;
            (steps.iter().position(is_cause).unwrap_or(steps.len() - 1) == label, true)
        });
        table.measure_system(name, |_| Ok(compute_rates(results.clone().collect())))?;
    }
    for (name, has_successes) in [("afresh, no success stored", false), ("afresh", true)] {
        let stored =
            log.episodes.iter().filter(|episode| has_successes || episode.outcome.status != Status::Success);
        let imported = ImportedLog::new(stored)?;
        let evaluate_label = |&(index, label): &(usize, usize)| -> EvalResult<_> {
            let request =
                ShowRequest { record: log.episodes[index].id.clone().unwrap_or_default(), closely: false };
            let analysis = imported.engine.show_record(PROJECT, &request)?.reading;
            let causes =
                analysis.and_then(|analysis| analysis.causes).ok_or("a labelled run has no causes")?;
            Ok((causes.root.step == label, causes.confidence != CauseConfidence::Low))
        };
        table.measure_system(name, |_| {
            Ok(compute_rates(log.labels.iter().map(evaluate_label).collect::<EvalResult<_>>()?))
        })?;
    }
    Ok(table)
}

/// Converts pairs of "is right" and "is confident" to the table's columns.
fn compute_rates(results: Vec<(bool, bool)>) -> Vec<f64> {
    vec![
        compute_percent(results.iter().map(|&(is_right, _)| is_right)),
        compute_percent(results.iter().map(|&(_, is_confident)| is_confident)),
        compute_percent(
            results.iter().filter_map(|&(is_right, is_confident)| is_confident.then_some(is_right)),
        ),
    ]
}

fn label_failures(
    episodes: &[RecordInput],
    get_label: impl Fn(usize, &RecordInput) -> Option<usize>,
) -> Vec<(usize, usize)> {
    let failures = episodes
        .iter()
        .enumerate()
        .filter(|(_, episode)| episode.outcome.status == Status::Failure && !episode.actions.is_empty());
    failures.filter_map(|(index, episode)| Some((index, get_label(index, episode)?))).collect()
}

fn has_prefix(step: &Step, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| step.action.starts_with(prefix))
}

fn is_rejected(step: &Step) -> bool {
    let observation = step.observation.as_deref().unwrap_or_default();
    ["Error", "Nothing happens", "Invalid action"].iter().any(|prefix| observation.starts_with(prefix))
}

/// Returns the first accepted write that `answer_key` lacks, or else the first rejected attempt at the first
/// write that is missing.
fn label_airline_run(steps: &[Step], answer_key: &Value) -> usize {
    let calls = answer_key.as_array().into_iter().flatten();
    let mut expected_writes: Vec<_> = calls
        .filter_map(|call| Some((call["name"].as_str()?, &call["kwargs"])))
        .filter(|(name, _)| AIRLINE_WRITES.iter().any(|prefix| name.starts_with(prefix)))
        .collect();
    for (index, step) in steps.iter().enumerate() {
        if !has_prefix(step, AIRLINE_WRITES) || is_rejected(step) {
            continue;
        }
        let (name, arguments) = step.action.split_once('(').unwrap_or_default();
        let arguments = serde_json::from_str(arguments.trim_end_matches(')')).unwrap_or_default();
        match expected_writes.iter().position(|write| write.0 == name && contains_json(&arguments, write.1)) {
            Some(position) => drop(expected_writes.remove(position)),
            None => return index,
        }
    }
    let rejected_attempt = expected_writes
        .first()
        .and_then(|(name, _)| steps.iter().position(|step| has_prefix(step, &[name]) && is_rejected(step)));
    rejected_attempt.unwrap_or(steps.len() - 1)
}

/// Returns true if `actual` equals `expected`, apart from additional object keys.
fn contains_json(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| contains_json(&actual[key], value)),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| contains_json(a, b))
        }
        _ => actual == expected,
    }
}

/// Returns the first step that takes an object that `goal` does not name, or that is a rejected write whose
/// verb never succeeds afterwards.
fn label_alfworld_run(goal: &str, steps: &[Step]) -> usize {
    let is_cause = |&index: &usize| {
        let mut words = steps[index].action.split(' ');
        let (verb, object) = (words.next().unwrap_or_default(), words.next());
        match is_rejected(&steps[index]) {
            true => {
                has_prefix(&steps[index], ALFWORLD_WRITES)
                    && steps[index..].iter().all(|step| !has_prefix(step, &[verb]) || is_rejected(step))
            }
            false => verb == "take" && goal.split([' ', '.']).all(|word| Some(word) != object),
        }
    };
    (0..steps.len()).find(is_cause).unwrap_or(steps.len() - 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn airline_label_is_first_write_outside_answer_key_or_else_last_step() {
        let cancel = |id| Step::with_observation(format!(r#"cancel_reservation({{"id":"{id}"}})"#), "done");
        let answer_key = ["A", "B"].map(|id| json!({"name": "cancel_reservation", "kwargs": {"id": id}}));
        let answer_key = json!(answer_key);
        assert_eq!(label_airline_run(&[cancel("B"), cancel("C"), cancel("A")], &answer_key), 1);
        assert_eq!(label_airline_run(&[cancel("A"), Step::new("Done."), Step::new("Bye.")], &answer_key), 2);
    }

    #[test]
    fn alfworld_label_is_wrong_object_or_unresolved_write() {
        let steps = [("take pan 1", "ok"), ("heat pan 1", "Nothing happens."), ("go to desk 1", "ok")]
            .map(|(action, observation)| Step::with_observation(action, observation));
        assert_eq!(label_alfworld_run("heat a pot.", &steps), 0);
        assert_eq!(label_alfworld_run("heat a pan.", &steps), 1);
    }
}
