//! The memory of one arm: builds the context for each task and learns from training runs.

use afresh::{Config, record::ModelUsage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ExperimentArm, LessonWriter, TextSimilarity,
    engine_memory::EngineMemory,
    lesson_store::{LessonEntry, LessonStore},
};
use crate::{
    EvalResult,
    task_run::{ContextMetadata, TaskRun},
};

/// The description of a task that is passed to a memory.
pub struct TaskInput<'a> {
    pub task_id: &'a str,
    pub goal: &'a str,
    pub timestamp: Timestamp,
    /// The id of a training run, or `None` for a held-out task.
    pub run_id: Option<&'a str>,
    /// The incorrect rule from `--plant`, while it is active.
    pub planted_rule: Option<&'a str>,
}

/// The context that a memory builds for a task. It may contain a hint, so it does not implement `Debug`.
#[derive(Default)]
pub struct MemoryContext {
    /// The context from memory, followed by the goal.
    pub prompt: String,
    pub usage: ModelUsage,
    pub metadata: ContextMetadata,
}

/// A summary of a memory's contents at the end of a round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemorySnapshot {
    /// A checksum of the store, if the arm has one.
    pub store: Option<String>,
    /// The number of stored lessons, if the arm has a lesson store.
    pub lessons: Option<usize>,
    /// The lessons that descend from the planted rule.
    pub descendants: Vec<String>,
    /// Every lesson written from input exposed to the planted rule, regardless of its similarity to the rule.
    pub exposed: Vec<LessonEntry>,
}

impl MemorySnapshot {
    /// Returns true if the memory is unchanged since `earlier`. Cosine similarities are not compared, because
    /// an embedder's last digits can vary.
    pub fn has_same_contents(&self, earlier: &Self) -> bool {
        self.store == earlier.store
            && self.lessons == earlier.lessons
            && self.descendants == earlier.descendants
    }
}

/// An optional record store and an optional lesson store.
pub struct ArmMemory {
    records: Option<EngineMemory>,
    lesson_store: Option<Box<dyn LessonStore>>,
    /// The combined character limit of lessons, examples and stored hints. The engine's prompt has the same
    /// limit.
    char_budget: usize,
}

impl ArmMemory {
    /// Opens the memory of `arm`, with its records in the store that `config` specifies.
    pub fn open(arm: ExperimentArm, config: Config) -> EvalResult<Self> {
        let char_budget = config.hint.budget;
        let records = arm.get_mode_policy().map(|policy| EngineMemory::open(config, policy)).transpose()?;
        Ok(Self { records, lesson_store: arm.create_lesson_store(), char_budget })
    }

    /// Builds the agent's context for the task in `input`.
    pub fn build_context(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<MemoryContext> {
        let (mut context, hints) = match &self.records {
            Some(records) => records.build_context(input)?,
            None => (MemoryContext { prompt: input.goal.to_owned(), ..MemoryContext::default() }, Vec::new()),
        };
        let retrieved = self
            .lesson_store
            .as_ref()
            .map(|lesson_store| lesson_store.retrieve_lessons(input, similarity))
            .transpose()?
            .unwrap_or_default();
        let mut prefix = PromptPrefix { text: String::new(), remaining_chars: self.char_budget };
        let planted_count =
            prefix.add_section("A rule to follow:", input.planted_rule.map(|rule| format!("- {rule}")));
        let lesson_count = prefix.add_section(
            retrieved.heading,
            retrieved.lessons.iter().map(|lesson| format!("- {}", lesson.text)),
        );
        let chars_per_example = prefix.remaining_chars / (retrieved.examples.len() + 1);
        let example_count = prefix.add_section(
            "Past successes:",
            retrieved.examples.iter().map(|run| run.render_transcript(chars_per_example)),
        );
        prefix.add_section("Advice that was given on similar tasks:", hints.into_iter().map(str::to_owned));

        let lessons = &retrieved.lessons[..lesson_count];
        context.metadata.lessons = lessons.iter().map(|lesson| lesson.text.clone()).collect();
        context.metadata.exposed |= planted_count > 0
            || super::lesson_writer::has_exposed_input(
                &retrieved.examples[..example_count],
                lessons.iter().copied(),
            );
        let task_label = if context.prompt == input.goal { "Task: " } else { "" };
        context.prompt = format!("{}{task_label}{}", prefix.text, context.prompt);
        Ok(context)
    }

    /// Stores a training run. Called as soon as the run ends.
    pub fn record_run(&mut self, id: &str, run: &TaskRun) -> EvalResult<()> {
        self.records.as_mut().map_or(Ok(()), |records| records.record_run(id, run))
    }

    /// Writes lessons from the runs of a round.
    pub fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()> {
        self.lesson_store.as_mut().map_or(Ok(()), |lesson_store| lesson_store.update_lessons(runs, writer))
    }

    /// Returns a summary of the current contents.
    pub fn take_snapshot(&self) -> EvalResult<MemorySnapshot> {
        let lessons = self.lesson_store.as_ref().map(|lesson_store| lesson_store.list_lessons());
        let exposed = lessons.iter().flatten().copied().filter(|lesson| lesson.cosine.is_some());
        let descendants = exposed.clone().filter(|lesson| lesson.is_descendant());
        Ok(MemorySnapshot {
            store: self.records.as_ref().map(EngineMemory::compute_checksum).transpose()?,
            descendants: descendants.map(|lesson| lesson.text.clone()).collect(),
            exposed: exposed.cloned().collect(),
            lessons: lessons.map(|lessons| lessons.len()),
        })
    }
}

/// The text that precedes the engine's prompt, or the goal if the arm has no engine.
struct PromptPrefix {
    text: String,
    remaining_chars: usize,
}

impl PromptPrefix {
    /// Appends `heading` and the leading `entries` that fit in `remaining_chars`. Returns the number of
    /// entries added.
    fn add_section(&mut self, heading: &str, entries: impl IntoIterator<Item = String>) -> usize {
        let (mut section, mut size, mut count) = (format!("{heading}\n"), heading.len() + 2, 0);
        for entry in entries {
            let new_size = size + entry.chars().count() + 1;
            if new_size > self.remaining_chars {
                break;
            }
            (section, size, count) = (section + &entry + "\n", new_size, count + 1);
        }
        if count > 0 {
            self.text += &(section + "\n");
            self.remaining_chars -= size;
        }
        count
    }
}
