//! Measures extracted advice on tasks whose episodes are all absent from the store.

use std::{collections::BTreeSet, sync::Arc};

use afresh::{
    engine::BeginResponse,
    internals::TipPriority,
    record::{Mode, Record},
};

use super::MeasureContext;
use crate::{
    EvalResult,
    baselines::CosineBaseline,
    datasets::Episode,
    embedding_cache::EmbeddingMap,
    metric_table::{MetricTable, compute_percent},
    random::shuffle_with_seed,
    system::RetrievalSystem,
    temporary_engine::TemporaryEngine,
};

const FOLD_COUNT: usize = 5;
/// Appended to a task so that it matches the template of no stored task.
const TEMPLATE_BREAKING_SUFFIX: &str = " Go ahead.";
const SYSTEMS: [&str; 5] = [
    "copy the nearest success by cosine",
    "copy afresh's first success",
    "afresh",
    "afresh, first tip of any priority",
    "afresh, no template matches",
];
const WRITE_CALL_PREFIXES: [&str; 7] =
    ["book_", "cancel_", "update_", "send_", "exchange_", "modify_", "return_"];
/// The step that defines each kind of ALFWorld goal, and the words of a goal that call for it.
const GOAL_WORDS: [(&str, &[&str]); 5] = [
    ("clean", &["clean"]),
    ("heat", &["heat", "hot"]),
    ("cool", &["cool"]),
    ("use", &["desklamp"]),
    ("two", &["two"]),
];

/// Returns whether the advised steps are right for an episode, or `None` if they commit to nothing.
type GradeFunction = fn(&Episode, &[String]) -> Option<bool>;

pub(super) fn measure_advice(context: &mut MeasureContext) -> EvalResult<Vec<MetricTable>> {
    let data_sets: [(_, _, GradeFunction); 2] = [
        ("ALFWorld", context.data.read_reflexion_episodes()?, grade_procedure),
        ("tau-bench", context.data.read_tau_episodes()?, grade_write_calls),
    ];
    let mut tables = Vec::new();
    for (name, episodes, grade_steps) in data_sets {
        let Some(episodes) = episodes else { continue };
        let vectors =
            context.cache.get_or_embed(episodes.iter().map(|episode| episode.record.task.as_str()))?;
        let results =
            (0..context.seed_count).map(|seed| cross_validate(&episodes, &vectors, grade_steps, seed));
        let results = results.collect::<EvalResult<Vec<_>>>()?;
        let columns = ["% right (higher is better)", "% misleading", "characters"];
        let mut table = MetricTable::new(&format!("Advice in {name}"), columns, context.seed_count);
        for (index, system) in SYSTEMS.into_iter().enumerate() {
            table.measure_system(system, |seed| Ok(summarize_grades(&results[seed as usize][index])))?;
        }
        tables.push(table);
    }
    Ok(tables)
}

/// The grade of one piece of advice, and the characters of its prompt or, for a copy, of its steps.
type GradedAdvice = (Option<bool>, usize);

fn summarize_grades(grades: &[GradedAdvice]) -> Vec<f64> {
    let get_percent = |expected| compute_percent(grades.iter().map(|&(grade, _)| grade == Some(expected)));
    let total_chars: usize = grades.iter().map(|&(_, char_count)| char_count).sum();
    vec![get_percent(true), get_percent(false), total_chars as f64 / grades.len() as f64]
}

/// Returns the grades of each of `SYSTEMS`. All episodes of one scenario are in the same fold.
fn cross_validate(
    episodes: &[Episode],
    vectors: &EmbeddingMap,
    grade_steps: GradeFunction,
    seed: u64,
) -> EvalResult<[Vec<GradedAdvice>; SYSTEMS.len()]> {
    let scenarios =
        shuffle_with_seed(BTreeSet::from_iter(episodes.iter().map(|episode| &episode.scenario)), seed);
    let mut grades = SYSTEMS.map(|_| Vec::new());
    for fold in 0..FOLD_COUNT {
        let held_out: BTreeSet<_> = scenarios.iter().copied().skip(fold).step_by(FOLD_COUNT).collect();
        let (queries, history): (Vec<_>, Vec<_>) =
            episodes.iter().partition(|episode| held_out.contains(&episode.scenario));
        let mut records: Vec<_> = history.iter().map(|episode| episode.record.clone()).collect();
        let (mut engine, mut cosine) = (TemporaryEngine::new(vectors, seed)?, CosineBaseline::new(vectors));
        engine.load_records(&records)?;
        records.retain(|record| record.get_successful_steps().is_some());
        cosine.load_records(&records)?;
        let mut seen_queries = BTreeSet::new();
        for episode in queries
            .into_iter()
            .filter(|episode| seen_queries.insert((&episode.scenario, &episode.record.task)))
        {
            let task = &episode.record.task;
            let response = engine.preview_task(task, Mode::Imitation)?;
            let served: Vec<_> = response.records.iter().map(|served| Arc::clone(&served.record)).collect();
            let off_template =
                engine.preview_task(&format!("{task}{TEMPLATE_BREAKING_SUFFIX}"), Mode::Imitation)?;
            let advice = [
                copy_first_success(&cosine.search_records(&episode.record)?),
                copy_first_success(&served),
                get_leading_steps(&response, TipPriority::High),
                get_leading_steps(&response, TipPriority::Low),
                get_leading_steps(&off_template, TipPriority::High),
            ];
            for (grades, (steps, char_count)) in grades.iter_mut().zip(advice) {
                grades.push((grade_steps(episode, &steps), char_count));
            }
        }
    }
    Ok(grades)
}

fn copy_first_success(records: &[Arc<Record>]) -> (Vec<String>, usize) {
    let steps = records.iter().find_map(|record| record.get_successful_steps()).unwrap_or_default();
    let actions: Vec<_> = steps.iter().map(|step| step.action.clone()).collect();
    let char_count = actions.iter().map(|action| action.chars().count()).sum();
    (actions, char_count)
}

/// Returns the steps of the first tip that has any and at least `min_priority`, and the prompt's length.
fn get_leading_steps(response: &BeginResponse, min_priority: TipPriority) -> (Vec<String>, usize) {
    let tip = response.tips.iter().find(|tip| tip.priority <= min_priority && !tip.steps.is_empty());
    (tip.map(|tip| tip.steps.clone()).unwrap_or_default(), response.prompt.chars().count())
}

/// Advice is right if it has exactly the defining steps of the goal.
fn grade_procedure(episode: &Episode, steps: &[String]) -> Option<bool> {
    let verbs: Vec<_> = steps.iter().filter_map(|step| step.split_whitespace().next()).collect();
    let goal_words: Vec<_> = episode.record.task.split([' ', '.']).collect();
    let mut advised: Vec<_> =
        GOAL_WORDS.iter().map(|&(step, _)| step).filter(|step| verbs.contains(step)).collect();
    if advised.is_empty() && verbs.iter().filter(|verb| **verb == "take").count() > 1 {
        advised.push("two");
    }
    let expected = GOAL_WORDS.iter().filter(|(_, words)| words.iter().any(|word| goal_words.contains(word)));
    (!verbs.is_empty()).then(|| expected.map(|&(step, _)| step).eq(advised))
}

/// Advice is right if the answer key has all of its write calls.
fn grade_write_calls(episode: &Episode, steps: &[String]) -> Option<bool> {
    let names = steps.iter().filter_map(|step| step.split(['(', ' ']).next());
    let mut calls =
        names.filter(|name| WRITE_CALL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))).peekable();
    calls.peek()?;
    Some(calls.all(|name| episode.expected_calls.iter().any(|expected| expected == name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grade_lines(grade_steps: GradeFunction, task: &str, lines: &[&str]) -> Option<bool> {
        let record = Record { task: task.into(), ..Record::default() };
        let episode =
            Episode { record, scenario: String::new(), expected_calls: vec!["cancel_order".into()] };
        grade_steps(&episode, &Vec::from_iter(lines.iter().map(|line| line.to_string())))
    }

    #[test]
    fn procedure_is_right_only_with_defining_step_of_goal() {
        assert_eq!(
            grade_lines(grade_procedure, "put a hot egg in sink.", &["take egg", "heat egg"]),
            Some(true)
        );
        assert_eq!(
            grade_lines(grade_procedure, "put a hot egg in sink.", &["take egg", "cool egg"]),
            Some(false)
        );
        assert_eq!(
            grade_lines(grade_procedure, "put two egg in sink.", &["take egg", "put egg"]),
            Some(false)
        );
        assert_eq!(grade_lines(grade_procedure, "put two egg in sink.", &[]), None);
    }

    #[test]
    fn write_call_outside_answer_key_is_misleading() {
        assert_eq!(grade_lines(grade_write_calls, "", &["get_order({})", "cancel_order({})"]), Some(true));
        assert_eq!(
            grade_lines(grade_write_calls, "", &["cancel_order({})", "send_voucher({})"]),
            Some(false)
        );
        assert_eq!(grade_lines(grade_write_calls, "", &["get_order({})"]), None);
    }
}
