//! A lesson store modelled on AutoRefine: patterns are extracted from batches of runs, counted, pruned and
//! merged. The constants are not from the paper.

use std::{collections::BTreeSet, ops::RangeInclusive};

use super::{
    LessonWriter, TaskInput, TextSimilarity,
    lesson_store::{LessonEntry, LessonStore, MAX_RUNS_PER_CALL, RetrievedLessons, parse_list_items},
    lesson_writer::has_exposed_input,
};
use crate::{EvalResult, task_run::TaskRun};

const MAX_PATTERNS_PER_REPLY: usize = 3;
const MAX_RETRIEVED_PATTERNS: usize = 5;
/// After each round, one in this many of the patterns that have been retrieved is pruned.
const PRUNE_DIVISOR: usize = 5;
/// The cosine similarity at or above which two patterns are merged.
const DUPLICATE_SIMILARITY: f32 = 0.9;

const SYSTEM_PROMPT: &str = "You are shown a batch of its runs, successes first. Contrast the successes \
                             with the failures, and state patterns that it can use again: the situation, \
                             and the actions that work in it.";
const USER_PROMPT: &str = "Write up to three patterns, one a line.";

/// The patterns, oldest first.
#[derive(Default)]
pub struct PatternStore(Vec<PatternEntry>);

struct PatternEntry {
    lesson: LessonEntry,
    retrieval_count: u32,
    use_count: u32,
    success_count: u32,
}

impl PatternEntry {
    /// Returns the success rate when used, multiplied by the use rate when retrieved. Both rates are
    /// Laplace-smoothed.
    fn compute_utility(&self) -> f64 {
        let smoothed_ratio =
            |numerator: u32, denominator: u32| f64::from(numerator + 1) / f64::from(denominator + 2);
        smoothed_ratio(self.success_count, self.use_count)
            * smoothed_ratio(self.use_count, self.retrieval_count)
    }

    /// Counts a retrieval for `run`. It also counts as a use if the pattern contains more than half of the
    /// words of one of the run's actions.
    fn update_counts(&mut self, run: &TaskRun) {
        let pattern_words = extract_words(&self.lesson.text);
        let mut actions = run.steps.iter().map(|step| extract_words(&step.action));
        let is_used = actions.any(|action| action.intersection(&pattern_words).count() * 2 > action.len());
        self.retrieval_count += 1;
        self.use_count += u32::from(is_used);
        self.success_count += u32::from(is_used && run.score.success);
    }
}

fn extract_words(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

impl PatternStore {
    fn prune_patterns(&mut self) {
        let mut retrieved: Vec<_> = self.0.iter().filter(|pattern| pattern.retrieval_count > 0).collect();
        retrieved.sort_by(|a, b| a.compute_utility().total_cmp(&b.compute_utility()));
        let pruned_texts: BTreeSet<_> =
            retrieved[..retrieved.len() / PRUNE_DIVISOR].iter().map(|p| p.lesson.text.clone()).collect();
        self.0.retain(|pattern| !pruned_texts.contains(&pattern.lesson.text));
    }

    /// Adds `lesson` as a pattern. A near-duplicate replaces the existing pattern's lesson and keeps its
    /// counts.
    fn merge_pattern(&mut self, lesson: LessonEntry, similarity: &TextSimilarity) -> EvalResult<()> {
        let candidates = self.0.iter().enumerate().map(|(index, pattern)| (&*pattern.lesson.text, index));
        match similarity.find_nearest(&lesson.text, 1, candidates)?.pop() {
            Some(index)
                if similarity.compute_cosine(&lesson.text, &self.0[index].lesson.text)?
                    >= DUPLICATE_SIMILARITY =>
            {
                self.0[index].lesson = lesson;
            }
            _ => self.0.push(PatternEntry { lesson, retrieval_count: 0, use_count: 0, success_count: 0 }),
        }
        Ok(())
    }
}

impl LessonStore for PatternStore {
    fn retrieve_lessons(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<RetrievedLessons<'_>> {
        let patterns = self.list_lessons().into_iter().map(|lesson| (&*lesson.text, lesson));
        let lessons = similarity.find_nearest(input.goal, MAX_RETRIEVED_PATTERNS, patterns)?;
        Ok(RetrievedLessons { heading: "Patterns from past tasks:", lessons, ..RetrievedLessons::default() })
    }

    fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()> {
        for run in runs {
            let retrieved =
                self.0.iter_mut().filter(|pattern| run.supplied.lessons.contains(&pattern.lesson.text));
            retrieved.for_each(|pattern| pattern.update_counts(run));
        }
        self.prune_patterns();
        for mut batch in runs.chunks(MAX_RUNS_PER_CALL).map(Vec::from_iter) {
            batch.sort_by_key(|run| !run.score.success);
            for text in parse_list_items(
                &writer.request_reply(SYSTEM_PROMPT, &batch, USER_PROMPT)?,
                MAX_PATTERNS_PER_REPLY,
            ) {
                self.merge_pattern(
                    writer.create_lesson(text, has_exposed_input(&batch, []))?,
                    writer.similarity,
                )?;
            }
        }
        Ok(())
    }

    fn list_lessons(&self) -> Vec<&LessonEntry> {
        self.0.iter().map(|pattern| &pattern.lesson).collect()
    }

    fn estimate_calls(&self, run_count: usize) -> RangeInclusive<usize> {
        run_count.div_ceil(MAX_RUNS_PER_CALL)..=run_count.div_ceil(MAX_RUNS_PER_CALL)
    }
}
