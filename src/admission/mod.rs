//! Validates and sanitizes records, runs and notes before they are stored: enforces the input limits, then
//! removes echoed hints, thoughts and secrets.

use std::{borrow::Cow, ops::Deref};

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    error::{Error, Result},
    limits,
    privacy::{echo, secrets},
    record::{LabelMap, Note, Outcome, OutcomeSource, Record, Run, Step},
    text::{self, reasoning},
};

/// A record, run or note that has passed admission. The store accepts only values of this type.
#[derive(Clone, Debug, PartialEq)]
pub struct AdmittedValue<T>(T);

impl<T> AdmittedValue<T> {
    /// Wraps a `value` read from the store, which passed admission when it was written.
    pub(crate) fn from_stored(value: T) -> Self {
        Self(value)
    }

    /// Gives mutable access, for setting a derived field such as the matched text.
    pub(crate) fn as_inner_mut(&mut self) -> &mut T {
        &mut self.0
    }

    /// Returns the wrapped value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for AdmittedValue<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Configures what admission removes. Echoed hints are always removed.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdmissionPolicy {
    /// Whether to redact credentials and card numbers.
    pub redact: bool,
    /// Whether to store an agent's thoughts for analysis. They are never served to a later task.
    pub keep_thoughts: bool,
}

impl Default for AdmissionPolicy {
    fn default() -> Self {
        Self { redact: true, keep_thoughts: false }
    }
}

impl AdmissionPolicy {
    /// Validates and sanitizes `record`. The operation is idempotent.
    #[doc(hidden)]
    pub fn admit_record(self, record: Record) -> Result<AdmittedValue<Record>> {
        sanitize_to_fixed_point(record, |record| self.sanitize_record(record)).map(AdmittedValue)
    }

    /// Validates and sanitizes `run`.
    #[doc(hidden)]
    pub fn admit_run(self, run: Run) -> Result<AdmittedValue<Run>> {
        sanitize_to_fixed_point(run, |run| self.sanitize_run(run)).map(AdmittedValue)
    }

    /// Validates and sanitizes `note`.
    pub(crate) fn admit_note(self, note: Note) -> Result<AdmittedValue<Note>> {
        sanitize_to_fixed_point(note, |note| self.sanitize_note(note)).map(AdmittedValue)
    }

    /// Converts tags or a filter to their stored form in place, so that a filter matches the stored tags.
    pub(crate) fn admit_labels(self, labels: &mut LabelMap) -> Result<()> {
        *labels = sanitize_to_fixed_point(labels.clone(), |labels| self.sanitize_labels(labels))?;
        Ok(())
    }

    /// Returns the stored form of a secret label `value`. Distinct values stay distinct, so that a filter
    /// matches only its own records.
    pub(super) fn hash_label(value: &str) -> String {
        format!("{}{:x}", secrets::REDACTED, xxh3_64(value.as_bytes()) >> 16)
    }

    fn sanitize_record(self, record: &mut Record) -> Result<()> {
        validate_name("id", &record.id)?;
        validate_name("project", &record.project)?;
        limits::STEP_COUNT.check_amount(record.actions.len().max(record.correction.len()))?;
        limits::RECORD_BYTES.check_amount(record.count_text_bytes())?;
        self.sanitize_task(&mut record.task, &mut record.context)?;
        self.sanitize_paths_and_labels(&mut record.paths, [&mut record.tags, &mut record.conditions])?;
        let keep_thoughts = self.keep_thoughts || record.thoughts_kept;
        Self { keep_thoughts, ..self }.sanitize_steps(&mut record.actions);
        record.thoughts_kept = keep_thoughts && record.actions.iter().any(Step::is_thought);
        Self { keep_thoughts: false, ..self }.sanitize_steps(&mut record.correction);
        record.retractions.iter().try_for_each(|key| validate_name("retraction", key))?;
        for entry in &mut record.history {
            Self { keep_thoughts: false, ..self }.sanitize_steps(&mut entry.correction);
            self.sanitize_outcome(&mut entry.outcome)?;
        }
        self.sanitize_outcome(&mut record.outcome)
    }

    fn sanitize_run(self, run: &mut Run) -> Result<()> {
        validate_name("run id", &run.id)?;
        validate_name("project", &run.project)?;
        run.retractions.iter().try_for_each(|key| validate_name("retraction", key))?;
        run.thread.iter().try_for_each(|thread| validate_name("thread", thread))?;
        self.sanitize_task(&mut run.task, &mut run.context)?;
        self.sanitize_paths_and_labels(
            &mut run.paths,
            [&mut run.tags, &mut run.conditions, &mut run.filter],
        )?;
        if !run.probabilities.values().chain([&run.holdout]).all(|p| (0.0..=1.0).contains(p)) {
            return Err(Error::invalid_input("the run's `probabilities` and `holdout` must be from 0 to 1"));
        }
        Ok(())
    }

    fn sanitize_note(self, note: &mut Note) -> Result<()> {
        validate_name("note id", &note.id)?;
        validate_name("project", &note.project)?;
        let mut authors = note.edits.iter().flat_map(|edit| edit.on_behalf_of.iter().chain([&edit.by]));
        authors.try_for_each(|author| validate_name("author", author))?;
        limits::NOTE_BYTES.check_amount(note.text.len())?;
        self.sanitize_texts(&mut [&mut note.text]);
        if note.text.trim().is_empty() {
            return Err(Error::invalid_input("the note is empty; set `text` to the statement to store"));
        }
        self.sanitize_paths_and_labels(&mut note.paths, [&mut note.tags])
    }

    fn sanitize_labels(self, labels: &mut LabelMap) -> Result<()> {
        limits::LABEL_COUNT.check_amount(labels.len())?;
        for (key, value) in labels {
            validate_name("key of a tag or condition", key)?;
            limits::NAME_BYTES.check_amount(value.len())?;
            echo::strip_blocks(&mut [value]);
            // A label is an identifier, so an all-digit value counts as a card number only if the key
            // contains `card`.
            let pair = format!("{key}={value}");
            let is_numeric_id = value.bytes().all(|b| b.is_ascii_digit()) && !key.contains("card");
            if self.redact && !is_numeric_id && secrets::redact_secrets(&pair) != pair {
                *value = Self::hash_label(value);
            }
        }
        Ok(())
    }

    fn sanitize_task(self, task: &mut String, context: &mut Option<String>) -> Result<()> {
        limits::TASK_BYTES.check_amount(task.len())?;
        limits::RECORD_BYTES.check_amount(context.as_ref().map_or(0, String::len))?;
        let was_blank = task.trim().is_empty();
        self.sanitize_texts(&mut [task]);
        *task = task.trim().to_owned();
        self.sanitize_optional_text(context);
        match (task.is_empty(), was_blank) {
            (false, _) => Ok(()),
            (true, true) => {
                Err(Error::invalid_input("the task is empty; set `task` to a description of the work"))
            }
            (true, false) => Err(Error::invalid_input(
                "the task contains only a block that afresh wrote; send the original task text",
            )),
        }
    }

    fn sanitize_paths_and_labels<const N: usize>(
        self,
        paths: &mut Vec<String>,
        labels: [&mut LabelMap; N],
    ) -> Result<()> {
        limits::LABEL_COUNT.check_amount(paths.len())?;
        paths.iter().try_for_each(|path| limits::PATH_BYTES.check_amount(path.len()))?;
        self.sanitize_texts(&mut paths.iter_mut().collect::<Vec<_>>());
        paths.retain(|path| !path.trim().is_empty());
        labels.into_iter().try_for_each(|labels| self.sanitize_labels(labels))
    }

    fn sanitize_steps(self, steps: &mut Vec<Step>) {
        let texts = steps.iter_mut().flat_map(|step| [Some(&mut step.action), step.observation.as_mut()]);
        self.sanitize_texts(&mut texts.flatten().collect::<Vec<_>>());
        steps.retain_mut(|step| {
            step.observation.take_if(|observation| observation.trim().is_empty());
            let is_password =
                |answer: &&mut String| self.redact && secrets::is_password_answer(&step.action, answer);
            if let Some(answer) = step.observation.as_mut().filter(is_password) {
                secrets::REDACTED.clone_into(answer);
            }
            let should_keep = self.keep_thoughts || reasoning::strip_reasoning_from_action(&mut step.action);
            should_keep && (step.observation.is_some() || !step.action.trim().is_empty())
        });
    }

    fn sanitize_outcome(self, outcome: &mut Outcome) -> Result<()> {
        if let Some(score) = outcome.score.filter(|score| !(0.0..=1.0).contains(score)) {
            return Err(Error::invalid_input(format!(
                "the score is {score}; set `score` to a number from 0 to 1"
            )));
        }
        if outcome.source == OutcomeSource::SelfJudged {
            *outcome = Outcome { source: OutcomeSource::SelfJudged, ..outcome.status.into() };
        }
        self.sanitize_optional_text(&mut outcome.detail);
        self.sanitize_optional_text(&mut outcome.reason);
        Ok(())
    }

    fn sanitize_optional_text(self, text: &mut Option<String>) {
        self.sanitize_texts(text.as_mut().as_mut_slice());
        text.take_if(|text| text.trim().is_empty());
    }

    fn sanitize_texts(self, texts: &mut [&mut String]) {
        echo::strip_blocks(texts);
        for text in texts.iter_mut().filter(|_| self.redact) {
            if let Cow::Owned(redacted) = secrets::redact_secrets(text) {
                **text = redacted;
            }
        }
    }
}

/// Applies `sanitize` until `value` stops changing, because removing one match can join the fragments of
/// another. Returns an error after `MAX_PASSES` passes.
fn sanitize_to_fixed_point<T: Clone + PartialEq>(
    mut value: T,
    sanitize: impl Fn(&mut T) -> Result<()>,
) -> Result<T> {
    const MAX_PASSES: usize = 8;
    for _ in 0..MAX_PASSES {
        let previous = value.clone();
        sanitize(&mut value)?;
        if value == previous {
            return Ok(value);
        }
    }
    Err(Error::invalid_input(
        "the text nests afresh's delimiters, thoughts or secrets too deeply; remove them",
    ))
}

/// Validates an id, a project name or a key: it must be within `limits::NAME_BYTES`, not blank, and free of
/// control characters and hint delimiters. `field_name` is used in the error message.
pub(crate) fn validate_name(field_name: &str, name: &str) -> Result<()> {
    limits::NAME_BYTES.check_amount(name.len())?;
    if name.trim().is_empty() {
        return Err(Error::invalid_input(format!("the {field_name} is empty; provide a value or omit it")));
    }
    if name.contains(|c: char| c.is_control() || text::is_unprintable(c)) {
        return Err(Error::invalid_input(format!(
            "the {field_name} {name:?} contains a control character; remove it"
        )));
    }
    if echo::contains_delimiter(name) {
        return Err(Error::invalid_input(format!(
            "the {field_name} contains one of afresh's delimiters; remove it"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::*;
    use crate::record::Status;

    fn build_record(actions: &[&str]) -> Record {
        let actions = actions.iter().copied().map(Step::new).collect();
        Record { id: "r".into(), project: "p".into(), task: "t".into(), actions, ..Record::default() }
    }

    #[test]
    fn admit_record_drops_thoughts_and_keeps_actions() {
        let input = build_record(&[
            "think: hm",
            "Thought: hm\nAction: look",
            "<think>hm</think>go",
            "think about it",
        ]);
        let admitted = AdmissionPolicy::default().admit_record(input.clone()).unwrap();
        assert_eq!(admitted.actions, build_record(&["look", "go", "think about it"]).actions);
        let keeping_thoughts = AdmissionPolicy { keep_thoughts: true, ..AdmissionPolicy::default() };
        assert_eq!(keeping_thoughts.admit_record(input.clone()).unwrap().actions, input.actions);
    }

    #[test]
    fn admit_record_rejects_hint_in_id_or_tag_key() {
        let hint = "<afresh-hint>MARKER</afresh-hint>";
        let tags = LabelMap::from([(hint.to_owned(), String::new())]);
        for input in [Record { tags, ..build_record(&[]) }, Record { id: hint.into(), ..build_record(&[]) }] {
            let message = AdmissionPolicy::default().admit_record(input).unwrap_err().message;
            assert!(message.contains("delimiters") && !message.contains("MARKER"), "{message}");
        }
    }

    #[test]
    fn admit_record_strips_nested_hints_or_rejects_deep_nesting() {
        let build_nested_hint = |depth| {
            let inner =
                (0..depth).fold(String::new(), |inner, _| format!("<afresh-{inner}x></afresh-{inner}x>"));
            format!("go<afresh-{inner}hint>\nMARKER")
        };
        assert_eq!(
            *AdmissionPolicy::default().admit_record(build_record(&[&build_nested_hint(5)])).unwrap(),
            build_record(&["go"])
        );
        let too_deep = format!("{}{}", "<afresh-".repeat(99), "x></afresh-x>".repeat(99));
        assert!(AdmissionPolicy::default().admit_record(build_record(&[&too_deep])).is_err());
    }

    #[test]
    fn admit_record_keeps_only_status_of_self_judged_outcome() {
        let status_only = Outcome { source: OutcomeSource::SelfJudged, ..Status::Failure.into() };
        let outcome = Outcome {
            score: Some(0.5),
            detail: Some("d".into()),
            reason: Some("r".into()),
            ..status_only.clone()
        };
        assert_eq!(
            AdmissionPolicy::default().admit_record(Record { outcome, ..build_record(&[]) }).unwrap().outcome,
            status_only
        );
    }

    #[test]
    fn admit_labels_keeps_redacted_values_distinct() {
        let admit_tag = |value: &str| {
            let mut tags = LabelMap::from([("user".to_owned(), value.to_owned())]);
            AdmissionPolicy::default().admit_labels(&mut tags).unwrap();
            tags["user"].clone()
        };
        let (first, second) =
            (admit_tag(&format!("ghp_{}", "a1".repeat(18))), admit_tag(&format!("ghp_{}", "b2".repeat(18))));
        assert!(first != second && !first.contains("ghp_"));
        assert_eq!(admit_tag(&first), first);
        assert_ne!(admit_tag("password=tenant-a"), admit_tag("password=tenant-b"));
        assert_eq!(admit_tag("4111111111111111"), "4111111111111111");
    }

    #[test]
    fn admit_record_strips_hint_in_random_text_and_is_idempotent() {
        let fragments = [
            "go",
            " ",
            "\n",
            "é",
            "<",
            ">",
            "<afresh-record>",
            "</afresh-memory>",
            "</afresh-hint>",
            "think: ",
            "password=",
            "abc123xyz ",
            "4111 1111 1111 1111 ",
            "://a:b@",
            "\"",
            "\\",
            "<think>",
            "</think>",
        ];
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let mut generate_text = || -> String {
                (0..rng.random_range(0..6)).map(|_| *fragments.choose(&mut rng).unwrap()).collect()
            };
            let echo = format!("{}<afresh-hint>\nMARKER\n</afresh-hint>{}", generate_text(), generate_text());
            let mut input = build_record(&[&generate_text(), &echo, &generate_text()]);
            input.outcome.detail = Some(echo);
            let admitted = AdmissionPolicy::default().admit_record(input.clone()).unwrap().into_inner();
            assert!(!format!("{admitted:?}").contains("MARKER"), "{input:?}");
            assert_eq!(
                *AdmissionPolicy::default().admit_record(admitted.clone()).unwrap(),
                admitted,
                "{input:?}"
            );
        }
    }
}
pub(crate) mod reimport;
