//! Any file, recognised or read as any format, gives records with ids or an invalid-input error.
#![no_main]

use std::{
    fmt::Write as _,
    io::{Cursor, Write},
};

use afresh::internals::{ImportEvent, ImportFormat, ImportOptions, ImportedItem, read_files};
use clap::ValueEnum;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The length picks the format, so that sample files are seeds as they are.
    let format = ImportFormat::value_variants().get(bytes.len() % 24).copied();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    match format {
        Some(ImportFormat::Xlsx) => file.write_all(&build_workbook(&String::from_utf8_lossy(bytes))).unwrap(),
        _ => file.write_all(bytes).unwrap(),
    }
    let mut check_event = |event| {
        if let ImportEvent::Item(_, ImportedItem::Record(record)) = event {
            assert!(record.id.is_some());
        }
        Ok(())
    };
    if let Err(error) = read_files(
        &[file.path().into()],
        &ImportOptions { format, ..ImportOptions::default() },
        &mut check_event,
    ) {
        assert_eq!(error.code.exit_status(), 2, "{error}");
    }
});

/// Converts `table` to a workbook, since a mutated zip file only fails its checksum. Numbers in odd columns
/// are dates, and a cell that starts with `<` is XML.
fn build_workbook(table: &str) -> Vec<u8> {
    let mut sheet = String::from("<worksheet><sheetData>");
    for row in table.lines() {
        sheet += "<row>";
        for (column, cell) in row.split(',').enumerate() {
            let _ = match cell.parse::<f64>() {
                Ok(_) => write!(sheet, r#"<c s="{}"><v>{cell}</v></c>"#, column % 2),
                _ if cell.starts_with('<') => write!(sheet, "{cell}"),
                _ => write!(sheet, r#"<c t="inlineStr"><is><t>{cell}</t></is></c>"#),
            };
        }
        sheet += "</row>";
    }
    let format_relationship = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let members = [
        ("_rels/.rels", &*format_relationship("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="A" r:id="r1"/></sheets></workbook>"#),
        ("xl/_rels/workbook.xml.rels", &format_relationship("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#,
        ),
        ("xl/worksheets/sheet1.xml", &(sheet + "</sheetData></worksheet>")),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, xml) in members {
        zip.start_file(name, stored).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
