//! Tests of import and export in the native format.

use super::{ImportResult, read_fixture};
use crate::formats::{ExportFormat, ImportEvent, ImportedItem, RecordExporter};

fn export_to_string(import: &ImportResult, format: ExportFormat) -> String {
    let mut bytes = Vec::new();
    let mut exporter = RecordExporter::new(format, &mut bytes).unwrap();
    for event in import.events.iter().cloned() {
        match event {
            ImportEvent::Item(_, ImportedItem::Record(record)) => {
                exporter.write_record(&record.into_record("", Default::default()))
            }
            ImportEvent::Item(_, ImportedItem::Run(run)) => exporter.write_run(&run),
            ImportEvent::Item(_, ImportedItem::Note(note)) => exporter.write_note(&note),
            _ => Ok(()),
        }
        .unwrap();
    }
    exporter.finish().unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn jsonl_export_round_trips_exactly() {
    let text = read_fixture("records.jsonl");
    assert_eq!(export_to_string(&ImportResult::from_bytes("a", &text, &[]), ExportFormat::Jsonl), text);
}

#[test]
fn csv_export_escapes_cells_and_round_trips() {
    let original = ImportResult::from_bytes("a", read_fixture("records.jsonl"), &[]);
    let csv = export_to_string(&original, ExportFormat::Csv);
    for cell in ["'=SUM(A1) shows in my receipt", "'0042", "'-1 star", "'TRUE", "'Mar 3", "case-1"] {
        assert!(csv.contains(&format!("\"{cell}\"")), "{cell}");
    }
    assert_eq!(ImportResult::from_bytes("a", csv, &[]).records(), original.records());
}

#[test]
fn import_with_invalid_lines_reads_valid_lines() {
    let text = "{\"id\": \"cut\n\n{\"task\": \"one\"}\n{\"task\": \"x\", \"actions\": [7]}\n[\"a\"]\n{\"task\": \"two\"}";
    let import = ImportResult::from_bytes("a", text, &[]);
    assert_eq!(import.tasks(), ["one", "two"]);
    import.assert_rejected(&["1: not valid JSON", "4: `actions[0]`: invalid type", "5: a record must be"]);
}

#[test]
fn import_accepts_arrays_wrappers_and_multiline_records() {
    for text in [
        r#"[{"task": "a]\"}"}, {"task": "b"}]"#,
        "[\n{\"task\": \"a]\\\"}\"},\n{\"task\": \"b\"}\n]",
        "{\n  \"task\": \"a]\\\"}\"\n}\n{\n  \"task\": \"b\"\n}",
        r#"{"count": 2, "records": [{"task": "a]\"}"}, {"task": "b"}]}"#,
    ] {
        let import = ImportResult::from_bytes("a", text, &[]);
        assert_eq!(import.tasks(), ["a]\"}", "b"], "{text}");
        import.assert_rejected(&[]);
    }
}

#[test]
fn import_of_truncated_array_fails() {
    let error = ImportResult::from_bytes("a", "[\n{\"task\": \"a\"},\n", &[]).error.unwrap();
    assert!(error.message.ends_with("a:3: not valid JSON: unexpected end of file"), "{error}");
}

#[test]
fn json_over_depth_or_value_limit_is_rejected() {
    let build_line = |value: String| format!("{{\"task\": \"a\", \"tags\": {{\"x\": {value}}}}}\n");
    let deep = build_line("[".repeat(50_000) + &"]".repeat(50_000));
    let import =
        ImportResult::from_bytes("a", deep + &build_line(format!("[{}0]", "0,".repeat(2_000_000))), &[]);
    import.assert_rejected(&["1: not valid JSON: recursion limit", "2: a JSON document exceeds the limit"]);
}

#[test]
fn rejection_message_truncates_long_value() {
    let import =
        ImportResult::from_bytes("a", format!(r#"{{"task": "a", "paths": "{}"}}"#, "é".repeat(9_000)), &[]);
    assert!(import.rejections()[0].chars().count() < 400);
}
