//! Random operations that tests apply to a store and to its reference model.

use jiff::Timestamp;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::*;
use crate::record::{
    Mode, ModeSource, ModelUsage, Note, NoteKind, Outcome, OutcomeSource, Run, ServedRecordRef, Step,
};

/// One name is a prefix of another, and one project is chosen far more often than the rest.
pub(crate) const PROJECTS: [&str; 6] = [PROJECT, PROJECT, PROJECT, PROJECT, "desk 2", "shop"];

/// One transaction.
#[derive(Clone, Debug)]
pub(crate) enum StoreOperation {
    PutRecords(Vec<Record>),
    PutRun(Box<Run>),
    PutNote(Note),
    RemoveNote(String, String),
    Erase(String, ErasureSelection),
}

impl StoreOperation {
    pub(crate) fn apply_to_store(&self, store: &Store) -> Result<()> {
        let store_embedding = |writer: &StoreWriter<'_>, project, text| {
            writer.store_embedding(project, text, &embed_text(text))
        };
        match self {
            Self::PutRecords(records) => store.write(|writer| {
                records.iter().try_for_each(|record| {
                    store_embedding(writer, &record.project, &record.task)?;
                    writer.put_record(&AdmittedValue::from_stored(record.clone()))
                })
            }),
            Self::PutRun(run) => store.write(|writer| {
                store_embedding(writer, &run.project, &run.task)?;
                writer.put_run(&AdmittedValue::from_stored(Run::clone(run)))
            }),
            Self::PutNote(note) => store.write(|writer| {
                store_embedding(writer, &note.project, &note.text)?;
                writer.put_note(&AdmittedValue::from_stored(note.clone()))
            }),
            Self::RemoveNote(project, id) => store.write(|writer| writer.remove_note(project, id).map(drop)),
            Self::Erase(project, erasure) => {
                store.erase_selected_rows(|_| Ok(([(project.clone(), erasure.clone())].into(), ())))
            }
        }
    }

    pub(crate) fn apply_to_store_and_model(&self, store: &Store, model: &mut StoreModel) {
        self.apply_to_store(store).unwrap();
        model.apply_operation(self);
    }

    /// Returns a random operation other than an erasure.
    pub(crate) fn generate_random(model: &StoreModel, rng: &mut StdRng) -> Self {
        let project = choose_random(&PROJECTS, rng);
        let entries = &model.get_project(project).entries;
        let open_entry = entries.iter().filter(|entry| entry.record.is_none()).choose(rng);
        let random_entry = entries.choose(rng).cloned().unwrap_or_default();
        match (
            rng.random_range(0..20),
            open_entry.and_then(|entry| entry.run.as_ref()),
            random_entry.record,
            random_entry.run,
        ) {
            (0..5, Some(run), ..) => Self::PutRecords(vec![make_record_for_run(run, rng)]),
            (5..9, _, Some(record), _) => Self::PutRecords(vec![revise_record(record.into_inner(), rng)]),
            (9, .., Some(run)) => {
                let usage = ModelUsage { calls: run.usage.calls + 1, ..run.usage };
                Self::PutRun(Box::new(Run { usage, trial: None, ..run.into_inner() }))
            }
            (10..12, ..) => Self::PutNote(random_note(project, rng)),
            (12, ..) => Self::RemoveNote(project.into(), random_note(project, rng).id),
            (13..16, ..) => {
                Self::PutRecords((0..rng.random_range(1..16)).map(|_| random_record(project, rng)).collect())
            }
            _ => {
                let served_ids = entries.sample(rng, 3).map(|entry| entry.id().to_owned()).collect();
                Self::PutRun(Box::new(random_run(project, served_ids, rng)))
            }
        }
    }

    /// Returns an erasure of a few entries and a note, or with probability 0.2 of a whole project.
    pub(crate) fn random_erasure(model: &StoreModel, rng: &mut StdRng) -> Self {
        let name = choose_random(&PROJECTS, rng);
        let project = model.get_project(name);
        let (entries, notes) =
            if rng.random_bool(0.2) { (project.entries.len(), project.notes.len()) } else { (5, 1) };
        let entries = project.entries.sample(rng, entries).map(|entry| entry.id().to_owned()).collect();
        let notes = project.notes.sample(rng, notes).map(|note| note.id.clone()).collect();
        Self::Erase(name.into(), ErasureSelection { entries, notes })
    }
}

fn choose_random<T: Copy>(choices: &[T], rng: &mut StdRng) -> T {
    *choices.choose(rng).unwrap()
}

/// Returns a random task. Two tasks are very frequent, and some contain an exact token.
pub(crate) fn random_task(rng: &mut StdRng) -> String {
    match rng.random_range(0..10) {
        0..4 => make_task(rng.random_range(0..2)),
        4 => format!("the build stops with E{:04} in libssl.so.3", rng.random_range(0..4)),
        _ => make_task(rng.random_range(0..90)),
    }
}

/// Returns random tags: one that most records have, and one that few have.
pub(crate) fn random_tags(rng: &mut StdRng) -> LabelMap {
    let mut tags = LabelMap::new();
    tags.extend(rng.random_bool(0.6).then(|| ("region".into(), "north".into())));
    tags.extend(rng.random_bool(0.3).then(|| ("customer".into(), rng.random_range(0..3).to_string())));
    tags
}

fn random_time(rng: &mut StdRng) -> Timestamp {
    Timestamp::from_second(rng.random_range(-20..200)).unwrap()
}

fn random_outcome(rng: &mut StdRng) -> Outcome {
    let status = choose_random(&[Status::Success, Status::Success, Status::Failure, Status::Unknown], rng);
    Outcome {
        source: choose_random(&OutcomeSource::ALL, rng),
        score: rng.random_bool(0.2).then_some(0.25),
        ..status.into()
    }
}

fn random_steps(rng: &mut StdRng) -> Vec<Step> {
    vec![Step::new(choose_random(
        &["refund it", "refund it", "refund it", "refuse", "exchange the item", "escalate"],
        rng,
    ))]
}

fn random_record(project: &str, rng: &mut StdRng) -> Record {
    Record {
        id: format!("record-{:x}", rng.random::<u64>()),
        project: project.into(),
        at: random_time(rng),
        undated: rng.random_bool(0.1),
        task: random_task(rng),
        actions: random_steps(rng),
        outcome: random_outcome(rng),
        tags: random_tags(rng),
        own_answer: rng.random_bool(0.1),
        ..Record::default()
    }
}

pub(crate) fn make_record_for_run(run: &Run, rng: &mut StdRng) -> Record {
    Record { id: run.id.clone(), task: run.task.clone(), ..random_record(&run.project, rng) }
}

fn revise_record(record: Record, rng: &mut StdRng) -> Record {
    match rng.random_range(0..4) {
        0 => Record { retracted: !record.retracted, ..record },
        1 => Record { correction: random_steps(rng), ..record },
        _ => Record { outcome: random_outcome(rng), ..record },
    }
}

pub(crate) fn random_run(project: &str, mut sources: Vec<String>, rng: &mut StdRng) -> Run {
    let mode = choose_random(&Mode::ALL, rng);
    Run {
        matched: Default::default(),
        id: format!("run-{:x}", rng.random::<u64>()),
        project: project.into(),
        at: random_time(rng),
        task: random_task(rng),
        context: None,
        tags: random_tags(rng),
        paths: Vec::new(),
        conditions: LabelMap::new(),
        filter: LabelMap::new(),
        mode,
        chosen: choose_random(
            &[ModeSource::Selector, ModeSource::Selector, ModeSource::Selector, ModeSource::Caller],
            rng,
        ),
        probabilities: [(mode, rng.random())].into(),
        holdout: 0.0,
        evidence: sources.pop().into_iter().collect(),
        shown: sources.into_iter().map(|id| ServedRecordRef { id, relevance: rng.random() }).collect(),
        usage: ModelUsage { calls: 1, prompt_tokens: rng.random_range(0..900), completion_tokens: 40 },
        trial: None,
        finished: None,
        retracted: false,
        retractions: Vec::new(),
        thread: None,
    }
}

pub(crate) fn random_note(project: &str, rng: &mut StdRng) -> Note {
    Note {
        matched: Default::default(),
        id: format!("note-{}", rng.random_range(0..8)),
        project: project.into(),
        kind: choose_random(&[NoteKind::Constitution, NoteKind::State, NoteKind::Fact, NoteKind::Fact], rng),
        text: format!("statement {:x}", rng.random::<u64>()),
        paths: rng.random_bool(0.2).then(|| "src/**".into()).into_iter().collect(),
        tags: LabelMap::new(),
        expires: None,
        edits: Vec::new(),
    }
}
