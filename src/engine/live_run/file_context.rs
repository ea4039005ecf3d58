//! Retrieves the notes and corrections for a file that the agent opens during a run.

use super::{LiveRunTracker, requests::FileContextRequest};
use crate::{
    analysis::paths,
    engine::{retriever::RetrievalOptions, task_preparer::build_blank_record},
    error::Result,
    hint::HintEvidence,
    record::{ModeSource, NoteKind, Record},
};

impl LiveRunTracker<'_> {
    /// Returns a memory block with the notes and corrections that are restricted to the opened file. It
    /// contains nothing that the run has already been served, and may be empty.
    pub(crate) fn get_file_context(&self, request: FileContextRequest) -> Result<String> {
        let FileContextRequest { run, path, mut earlier_paths } = request;
        let query_record = Record { paths: vec![path.clone()], ..build_blank_record(&run) };
        let task = self.engine.preparer.prepare_query_task(query_record, run.filter.clone())?;
        let HintEvidence { task, focus, mut records, mut notes, .. } = self.engine.store.read(|reader| {
            let before_row_id = reader.get_row_id(&run.project, &run.id)?;
            let options = RetrievalOptions { before_row_id, ..RetrievalOptions::default() };
            Ok(self.engine.retriever.retrieve_evidence(reader, &task, &options)?.evidence)
        })?;
        let is_newly_matched = |patterns: &[String], earlier_paths: &[String]| {
            let matches_any =
                |files: &[String]| patterns.iter().any(|pattern| paths::matches_any_path(pattern, files));
            matches_any(std::slice::from_ref(&path)) && !matches_any(earlier_paths)
        };
        records.retain(|record| {
            run.chosen != ModeSource::Holdout
                && !record.correction.is_empty()
                && run.shown.iter().all(|shown| shown.id != record.id)
                && is_newly_matched(&record.paths, &earlier_paths)
        });
        earlier_paths.extend(paths::list_task_paths(&build_blank_record(&run)));
        notes.retain(|note| {
            (run.chosen != ModeSource::Holdout || note.kind == NoteKind::Constitution)
                && is_newly_matched(&note.paths, &earlier_paths)
        });
        if !self.engine.recorder.add_sources(&run, records.iter().map(|record| &record.id))? {
            records.clear();
        }
        let mut evidence = HintEvidence { task, focus, records, notes, ..HintEvidence::default() };
        self.engine.masker.prepare_for_serving(&mut evidence)?;
        Ok(self.engine.hint_generator.render_prompt(&evidence, None, true)?.reveal().to_owned())
    }
}
