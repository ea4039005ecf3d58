//! The `report` operation: passes the metadata of every entry to the report builder.

use crate::{
    engine::Engine,
    error::Result,
    report::{ReportBuilder, ReportRequest, ReportResponse},
};

impl Engine {
    /// Reports the success rate over time and by mode, the gain over no memory, and the estimated result of
    /// each fixed mode.
    pub fn build_report(&self, project: &str, request: &ReportRequest) -> Result<ReportResponse> {
        let mut builder = ReportBuilder::new(request);
        self.store.read(|reader| {
            reader
                .scan_metadata(project, 0..u64::MAX)?
                .try_for_each(|row| row.map(|(_, metadata)| builder.add_entry(&metadata)))
        })?;
        Ok(builder.build_report())
    }
}
