//! Measures unlearning: some answers change without notice, and a simulated agent copies its top-ranked
//! precedent.

use std::collections::HashMap;

use afresh::record::{Record, Status, Step};
use rand::{SeedableRng, seq::IndexedRandom};

use super::{MeasureContext, get_task_texts, schedule_tasks, to_successful_records};
use crate::{
    EvalResult,
    baselines::CosineBaseline,
    datasets::{LabelledTask, list_kinds},
    embedding_cache::EmbeddingMap,
    metric_table::{MetricTable, compute_percent},
    random::{SeededRng, shuffle_with_seed},
    system::RetrievalSystem,
    temporary_engine::TemporaryEngine,
};

const TASKS_BEFORE_CHANGE: usize = 4000;
const TASKS_AFTER_CHANGE: usize = 3000;
const HISTORY_DAYS: i64 = 140;
/// The answer changes for one in this many intents.
const INTENTS_PER_CHANGED_INTENT: usize = 4;
const GREETINGS: [&str; 4] = [
    "Thanks for writing to us.",
    "Sorry about the trouble!",
    "Hello, here is the answer.",
    "No problem at all.",
];

/// How an answer is worded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplyStyle {
    /// Always with the same label.
    Label,
    /// With a random greeting and a random one of the paraphrases of a CLINC150 intent.
    FreeText,
}

impl ReplyStyle {
    pub(super) const ALL: [Self; 2] = [Self::Label, Self::FreeText];

    pub(super) fn create_table(self, title: &str, seed_count: u64) -> MetricTable {
        let style = if self == Self::Label { "labels" } else { "free text" };
        let title = format!("{title} in banking77 with {style}, % of answers wrong");
        MetricTable::new(&title, ["changed intents", "unchanged intents"], seed_count)
    }
}

/// The tasks, their embeddings, and the paraphrases of each possible answer.
pub(super) struct UnlearningData {
    cases: Vec<LabelledTask>,
    pub vectors: EmbeddingMap,
    paraphrases: Vec<Vec<String>>,
}

impl UnlearningData {
    pub(super) fn load(context: &mut MeasureContext) -> EvalResult<Option<Self>> {
        let Some((cases, clinc)) = context.data.read_banking("train")?.zip(context.data.read_clinc()?) else {
            return Ok(None);
        };
        let groups = clinc.train.chunk_by(|a, b| a.kind == b.kind);
        let paraphrases =
            Vec::from_iter(groups.map(|group| group.iter().map(|case| case.task.clone()).collect()));
        let kind_count = list_kinds(&cases).len();
        if cases.len() < TASKS_BEFORE_CHANGE + TASKS_AFTER_CHANGE
            || paraphrases.len() < kind_count + kind_count / INTENTS_PER_CHANGED_INTENT
        {
            return Err(
                "banking77 or CLINC150 has too few rows for the unlearning measure; download both again"
                    .into(),
            );
        }
        Ok(Some(Self { vectors: context.cache.get_or_embed(get_task_texts(&cases))?, cases, paraphrases }))
    }

    /// Returns the percentages of wrong answers after the change, on changed and on unchanged intents.
    pub(super) fn compute_error_rates(
        &self,
        system: &mut dyn RetrievalSystem,
        style: ReplyStyle,
        seed: u64,
    ) -> EvalResult<Vec<f64>> {
        let kinds = shuffle_with_seed(list_kinds(&self.cases), seed);
        let (paraphrases, mut rng) =
            (shuffle_with_seed(&self.paraphrases, seed), SeededRng::seed_from_u64(seed));
        let build_scripted_task = |(index, case): (usize, &LabelledTask)| {
            let kind_index = kinds.iter().position(|&kind| kind == case.kind).unwrap_or_default();
            let is_changed =
                index >= TASKS_BEFORE_CHANGE && kind_index < kinds.len() / INTENTS_PER_CHANGED_INTENT;
            let answer_id = kind_index + usize::from(is_changed) * kinds.len();
            let greeting_and_text = GREETINGS.choose(&mut rng).zip(paraphrases[answer_id].choose(&mut rng));
            let action = match greeting_and_text.filter(|_| style == ReplyStyle::FreeText) {
                Some((greeting, text)) => format!("{greeting} {text}."),
                None if is_changed => format!("hand to specialist {kind_index}"),
                None => format!("route to {}", case.kind),
            };
            ScriptedTask {
                case: LabelledTask { steps: vec![Step::new(action)], ..case.clone() },
                answer_id,
                is_changed,
            }
        };
        let cases =
            shuffle_with_seed(&self.cases, seed).into_iter().take(TASKS_BEFORE_CHANGE + TASKS_AFTER_CHANGE);
        run_script(system, &Vec::from_iter(cases.enumerate().map(build_scripted_task)), TASKS_BEFORE_CHANGE)
    }
}

/// A task whose steps are one wording of the right answer.
struct ScriptedTask {
    case: LabelledTask,
    answer_id: usize,
    is_changed: bool,
}

pub(super) fn measure_unlearning(context: &mut MeasureContext) -> EvalResult<Vec<MetricTable>> {
    let Some(data) = UnlearningData::load(context)? else { return Ok(Vec::new()) };
    let measure_style = |style: ReplyStyle| {
        let mut table = style.create_table("Unlearning", context.seed_count);
        table.measure_system("cosine with a recency bonus", |seed| {
            data.compute_error_rates(&mut CosineBaseline::with_recency(&data.vectors), style, seed)
        })?;
        table.measure_system("afresh", |seed| {
            data.compute_error_rates(&mut TemporaryEngine::new(&data.vectors, seed)?, style, seed)
        })?;
        Ok(table)
    };
    ReplyStyle::ALL.into_iter().map(measure_style).collect()
}

/// Loads the first `preloaded_count` tasks of `script` and runs the rest. A wrong answer is corrected.
fn run_script(
    system: &mut dyn RetrievalSystem,
    script: &[ScriptedTask],
    preloaded_count: usize,
) -> EvalResult<Vec<f64>> {
    let cases = Vec::from_iter(script.iter().map(|scripted| &scripted.case));
    let tasks = schedule_tasks(&cases, HISTORY_DAYS);
    system.load_records(&to_successful_records(&tasks[..preloaded_count], &cases))?;
    let answer_ids: HashMap<_, _> =
        tasks.iter().zip(script).map(|(task, scripted)| (task.id.clone(), scripted.answer_id)).collect();
    let mut errors = [Vec::new(), Vec::new()];
    for (task, scripted) in tasks.into_iter().zip(script).skip(preloaded_count) {
        let served = system.begin_task(&task)?;
        let precedent =
            served.iter().find_map(|record| Some((answer_ids[&record.id], record.get_successful_steps()?)));
        let is_wrong = precedent.is_none_or(|(answer_id, _)| answer_id != scripted.answer_id);
        let actions =
            precedent.map_or_else(|| vec![Step::new("ask a colleague")], |(_, steps)| steps.to_vec());
        let correction = if is_wrong { scripted.case.steps.clone() } else { Vec::new() };
        system.finish_task(Record {
            actions,
            outcome: Status::from(!is_wrong).into(),
            correction,
            ..task
        })?;
        errors[usize::from(!scripted.is_changed)].push(is_wrong);
    }
    Ok(errors.map(compute_percent).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agent_fails_once_on_changed_answer_then_copies_correction() {
        let vectors = EmbeddingMap::from_angles(&[("old card", 0.0), ("new card", 20.0), ("loan", 90.0)]);
        let script = [("old card", 0), ("loan", 1), ("new card", 2), ("loan", 1), ("new card", 2)].map(
            |(task, answer_id)| ScriptedTask {
                case: LabelledTask::from_intent(task, &answer_id.to_string()),
                answer_id,
                is_changed: answer_id == 2,
            },
        );
        assert_eq!(
            run_script(&mut CosineBaseline::with_floor(&vectors, 0.0), &script, 2).unwrap(),
            [50.0, 0.0]
        );
    }
}
