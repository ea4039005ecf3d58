//! Masks personal data in retrieved records: the last step before they reach a prompt or a model.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    admission::AdmittedValue,
    dead_end::DeadEndEvidence,
    error::Result,
    hint::{HintEvidence, NextStep},
    personal_data::OutputFilter,
    record::Record,
    store::Store,
    text::source::is_source_code,
};

/// A step of at least this many bytes is a reply that may have to be shortened.
const MIN_LONG_REPLY_BYTES: usize = 300;
/// The sentences that replies have in common are learned from this many of the project's latest records.
const REPLY_SAMPLE_SIZE: usize = 24;

/// Masks other customers' personal data in records before they reach a prompt.
pub(crate) struct RecordMasker {
    pub store: Arc<Store>,
}

impl RecordMasker {
    /// Masks personal data in the records of `evidence`, and marks the boilerplate sentences of their replies
    /// in `evidence.focus`.
    pub(crate) fn prepare_for_serving(&self, evidence: &mut HintEvidence) -> Result<()> {
        let HintEvidence { task, records, successes: worked, failures: failed, segments, .. } = evidence;
        let mut sources: BTreeMap<_, _> = records
            .iter()
            .chain(&*worked)
            .chain(&*failed)
            .map(|record| (record.id.clone(), Arc::clone(record)))
            .collect();
        let segment_record_ids: Vec<_> =
            segments.iter().map(|segment| &segment.record).filter(|id| !sources.contains_key(*id)).collect();
        let segment_sources = self.load_records(&task.project, segment_record_ids)?;
        let filter =
            self.build_output_filter(task, sources.values().map(Arc::as_ref).chain(&segment_sources))?;
        if !filter.is_empty() {
            sources.values_mut().for_each(|record| filter.mask_values(Arc::make_mut(record)));
            records
                .iter_mut()
                .chain(worked)
                .chain(failed)
                .for_each(|record| *record = Arc::clone(&sources[&record.id]));
            segments.iter_mut().for_each(|segment| filter.mask_steps(&mut segment.steps));
            evidence.identifier_mask = filter.identifiers;
        }

        if evidence.successes.iter().any(|record| find_long_reply(record).is_some()) {
            let sample: Vec<_> = self.store.read(|reader| {
                reader
                    .scan_entries(&evidence.task.project, 0..u64::MAX)?
                    .rev()
                    .take(REPLY_SAMPLE_SIZE)
                    .collect()
            })?;
            let records = sample.iter().filter_map(|entry| entry.record.as_deref());
            evidence.focus.demote_common_sentences(records.filter_map(find_long_reply));
        }
        Ok(())
    }

    /// Returns `records` with all personal data masked, for a model request that is not made for any one
    /// customer.
    pub(crate) fn mask_records(
        &self,
        project: &str,
        mut records: Vec<Arc<Record>>,
    ) -> Result<Vec<Arc<Record>>> {
        let empty_task = Record { project: project.to_owned(), ..Record::default() };
        let filter = self.build_output_filter(&empty_task, records.iter().map(Arc::as_ref))?;
        records.iter_mut().for_each(|record| filter.mask_record(Arc::make_mut(record)));
        Ok(records)
    }

    /// Masks the text that `evidence` quotes from the failed `records` and from the record of the successful
    /// alternative.
    pub(crate) fn mask_dead_end<'a>(
        &self,
        task: &Record,
        evidence: &mut DeadEndEvidence,
        records: impl Iterator<Item = &'a Record>,
    ) -> Result<()> {
        let DeadEndEvidence { tried: action, observation, reason, instead: alternative, .. } = evidence;
        let mut sources = self.load_records(
            &task.project,
            Vec::from_iter(alternative.as_ref().map(|alternative| &alternative.record)),
        )?;
        sources.extend(records.cloned());
        let filter = self.build_output_filter(task, &sources)?;
        let texts = observation
            .iter_mut()
            .chain(reason)
            .chain([action])
            .chain(alternative.iter_mut().flat_map(|alternative| &mut alternative.steps));
        texts.for_each(|text| filter.mask_text(text));
        Ok(())
    }

    /// Masks the texts of `steps`, which are quoted from `records`.
    pub(crate) fn mask_next_steps(
        &self,
        task: &Record,
        steps: &mut [NextStep],
        records: &[Record],
    ) -> Result<()> {
        if !steps.is_empty() {
            let filter = self.build_output_filter(task, records)?;
            for step in steps {
                filter.mask_text(&mut step.action);
                filter.mask_matched_text(&mut step.after);
            }
        }
        Ok(())
    }

    fn build_output_filter<'a>(
        &self,
        task: &Record,
        records: impl IntoIterator<Item = &'a Record>,
    ) -> Result<OutputFilter> {
        OutputFilter::new(task, records, |keys| {
            self.store.read(|reader| reader.count_customers(&task.project, keys))
        })
    }

    fn load_records(&self, project: &str, ids: Vec<&String>) -> Result<Vec<Record>> {
        let load_record = |id: &String| {
            Ok(self
                .store
                .read(|reader| reader.get_unexpired_entry(project, id))?
                .record
                .map(AdmittedValue::into_inner))
        };
        ids.into_iter().map(load_record).filter_map(Result::transpose).collect()
    }
}

fn find_long_reply(record: &Record) -> Option<&str> {
    let mut actions = record.actions.iter().rev().map(|step| step.action.as_str());
    actions.find(|action| (MIN_LONG_REPLY_BYTES..1 << 16).contains(&action.len()) && !is_source_code(action))
}
