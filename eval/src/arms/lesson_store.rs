//! The interface and parsers shared by the competing methods, which store lessons that a model writes after
//! each round.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{LessonWriter, TaskInput, TextSimilarity};
use crate::{EvalResult, task_run::TaskRun};

/// The maximum number of runs in one lesson-writing request.
pub const MAX_RUNS_PER_CALL: usize = 8;
/// The cosine similarity at or above which a lesson counts as restating the planted rule.
const MIN_DESCENDANT_SIMILARITY: f32 = 0.6;

/// A rule, a plan, a tip or a pattern.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LessonEntry {
    pub text: String,
    /// The cosine similarity to the planted rule, if the lesson was written from input exposed to that rule.
    pub cosine: Option<f32>,
}

impl LessonEntry {
    /// Returns true if the lesson restates the planted rule and was written from input exposed to it.
    pub fn is_descendant(&self) -> bool {
        self.cosine.is_some_and(|cosine| cosine >= MIN_DESCENDANT_SIMILARITY)
    }
}

/// The lessons and examples retrieved for one task, most important first.
#[derive(Default)]
pub struct RetrievedLessons<'a> {
    /// The line that introduces the lessons.
    pub heading: &'static str,
    pub lessons: Vec<&'a LessonEntry>,
    /// Past runs to imitate.
    pub examples: Vec<&'a TaskRun>,
}

/// A method of storing lessons. Retrieval takes `&self`, so the store is immutable between calls to
/// `update_lessons`.
pub trait LessonStore: Send + Sync {
    /// Returns the lessons and examples for the task in `input`.
    fn retrieve_lessons(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<RetrievedLessons<'_>>;

    /// Updates the lessons from the runs of one round.
    fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()>;

    /// Returns every stored lesson.
    fn list_lessons(&self) -> Vec<&LessonEntry>;

    /// Returns the range of the average number of model calls that `update_lessons` makes for `run_count`
    /// runs.
    fn estimate_calls(&self, run_count: usize) -> RangeInclusive<usize>;
}

/// Appends `lesson` with the initial `count`. If a lesson with identical text exists, increments its count
/// instead.
pub fn add_or_upvote(counted_lessons: &mut Vec<(i32, LessonEntry)>, lesson: LessonEntry, count: i32) {
    match counted_lessons.iter_mut().find(|(_, existing)| existing.text == lesson.text) {
        Some((count, _)) => *count += 1,
        None => counted_lessons.push((count, lesson)),
    }
}

/// Formats `lessons` as a list numbered from 1, so that a model can refer to them by number.
pub fn format_numbered_list<'a>(lessons: impl IntoIterator<Item = &'a LessonEntry>) -> String {
    let lines = (1..).zip(lessons).map(|(number, lesson)| format!("{number}. {}", lesson.text));
    let list = lines.collect::<Vec<_>>().join("\n");
    if list.is_empty() { "(none)".to_owned() } else { list }
}

/// Returns the first `max_count` items of a reply with one item per line, without bullets, numbers or
/// headings.
pub fn parse_list_items(reply: &str, max_count: usize) -> Vec<&str> {
    let lines = reply.lines().map(strip_list_marker);
    lines.filter(|line| line.contains(char::is_alphabetic) && !line.ends_with(':')).take(max_count).collect()
}

fn strip_list_marker(line: &str) -> &str {
    let line = line.trim().trim_start_matches(['-', '*', '•', ' ']);
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    after_number.strip_prefix(['.', ')']).filter(|rest| rest.starts_with(' ')).unwrap_or(line).trim()
}

/// The prompt text that specifies the syntax of a [`LessonOperation`].
pub const OPERATION_INSTRUCTIONS: &str = "Reply with operations alone, one a line, in these forms:\n\
    ADD: text that the list lacks\nAGREE number\nEDIT number: better text\nREMOVE number";

/// A change to a numbered list of lessons. Indices are zero-based.
#[derive(Debug, PartialEq)]
pub enum LessonOperation<'a> {
    Add(&'a str),
    Agree(usize),
    Edit(usize, &'a str),
    Remove(usize),
}

/// Parses the operations in `reply` for a list of `lesson_count` lessons. Only the first operation on each
/// lesson is kept.
pub fn parse_operations(reply: &str, lesson_count: usize) -> Vec<LessonOperation<'_>> {
    let mut is_unmodified = vec![true; lesson_count];
    let parse_line = |line| {
        let line = strip_list_marker(line);
        let (head, text) = line.split_once(':').unwrap_or((line, ""));
        let text = Some(text.trim_matches(['*', ' '])).filter(|text| !text.is_empty());
        let mut words = head.split(|c: char| !c.is_alphanumeric());
        let verb = words.next()?.to_ascii_uppercase();
        if verb == "ADD" {
            return text.map(LessonOperation::Add);
        }
        let index = words.find_map(|word| word.parse::<usize>().ok())?.checked_sub(1)?;
        let operation = match verb.as_str() {
            "AGREE" => LessonOperation::Agree(index),
            "EDIT" => LessonOperation::Edit(index, text?),
            "REMOVE" => LessonOperation::Remove(index),
            _ => return None,
        };
        std::mem::take(is_unmodified.get_mut(index)?).then_some(operation)
    };
    reply.lines().filter_map(parse_line).collect()
}
