//! Decodes an input file and reads its first bytes.

use std::io::{self, Read, Seek};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The number of leading bytes used to detect a file's format.
const MAX_HEAD_BYTES: u64 = 1 << 20;

/// Transcodes `bytes` to UTF-8 according to its byte-order mark. Invalid UTF-8 is passed through, to be
/// rejected later.
pub(super) fn decode_to_utf8<R: Read>(bytes: R) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads the first `MAX_HEAD_BYTES` of `stream`, for format detection.
pub(super) fn read_head(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    stream.take(MAX_HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// A seekable reader, usable as a trait object.
pub(super) trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}
