//! Prepares a task for retrieval: validates, redacts and embeds it.

use std::sync::Arc;

use super::{
    embedding_cache::EmbeddingCache,
    retention::RetentionEnforcer,
    task_matcher::{TaskAccess, TaskMatcher},
};
use crate::{
    admission::{AdmissionPolicy, AdmittedValue},
    error::Result,
    record::{LabelMap, QuantizedVector, Record, Run},
    store::StoredEntry,
};

/// A validated task with its embedding.
#[derive(Clone)]
pub(crate) struct PreparedTask {
    /// The admitted task, without steps. It is stored, matched and passed to the hint generator.
    pub record: Record,
    /// The task without secret redaction, for the agent, which may need a secret in it.
    pub unredacted: Record,
    pub filter: LabelMap,
    pub vector: QuantizedVector,
}

/// Turns submitted tasks into [`PreparedTask`]s.
pub(crate) struct TaskPreparer {
    pub admission: AdmissionPolicy,
    pub retention: RetentionEnforcer,
    pub matcher: TaskMatcher,
    pub embeddings: Arc<EmbeddingCache>,
}

impl TaskPreparer {
    /// Prepares a task that is searched for but not stored.
    pub(crate) fn prepare_query_task(&self, input: Record, filter: LabelMap) -> Result<PreparedTask> {
        self.prepare_task(input, filter, TaskAccess::Read)
    }

    pub(crate) fn prepare_task(
        &self,
        input: Record,
        mut filter: LabelMap,
        access: TaskAccess,
    ) -> Result<PreparedTask> {
        let admission = self.admission;
        let mut unredacted = AdmissionPolicy { redact: false, ..admission }.admit_record(input)?.into_inner();
        let record = admission.admit_record(unredacted.clone())?;
        admission.admit_labels(&mut filter)?;
        if matches!(access, TaskAccess::Write) {
            self.retention.purge_expired(&record.project)?;
        }
        let record = self.matcher.match_record(record, access)?.into_inner();
        unredacted.matched = record.matched.clone();
        let vector = self.embeddings.get_or_embed(&record.project, record.get_matched_text())?;
        Ok(PreparedTask { record, unredacted, filter, vector })
    }

    /// Prepares the task of a stored `record`, reusing its matched text and stored embedding.
    pub(crate) fn prepare_stored_task(&self, record: Record, filter: LabelMap) -> Result<PreparedTask> {
        let Record { id, project, at, task, context, matched, tags, paths, conditions, .. } = record;
        let record =
            Record { id, project, at, task, context, matched, tags, paths, conditions, ..Record::default() };
        Ok(PreparedTask {
            vector: self.embeddings.get_or_embed(&record.project, record.get_matched_text())?,
            unredacted: record.clone(),
            record,
            filter,
        })
    }
}

/// Returns the record of `entry`, or a blank record if it has only an open run.
pub(crate) fn into_record_or_blank(entry: StoredEntry) -> Option<Record> {
    entry.record.map(AdmittedValue::into_inner).or_else(|| entry.run.as_deref().map(build_blank_record))
}

/// Returns a record with the task of `run` and no steps.
pub(crate) fn build_blank_record(run: &Run) -> Record {
    Record {
        id: run.id.clone(),
        project: run.project.clone(),
        at: run.at,
        task: run.task.clone(),
        context: run.context.clone(),
        matched: run.matched.clone(),
        tags: run.tags.clone(),
        paths: run.paths.clone(),
        conditions: run.conditions.clone(),
        retracted: run.retracted,
        ..Record::default()
    }
}
