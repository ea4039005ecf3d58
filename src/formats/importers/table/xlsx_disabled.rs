//! Replaces `xlsx.rs` in a build without the `xlsx` feature.

use crate::{
    error::Error,
    formats::{
        input::ReadSeek,
        sink::{ReadResult, RecordSink},
    },
};

pub(in crate::formats) fn read(_file: &mut dyn ReadSeek, _sink: &mut RecordSink<'_>) -> ReadResult {
    Err(Error::disabled_feature("importing an Excel workbook", "xlsx").into())
}
