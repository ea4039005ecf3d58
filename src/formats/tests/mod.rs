//! Tests of import and export, through `read_files` and `RecordExporter`.

mod files;
mod identity;
mod logs;
mod native;
mod tables;

use std::{
    fs,
    io::{Cursor, Write},
    path::{Path, PathBuf},
};

use clap::Parser;

use super::{ImportEvent, ImportOptions, ImportedItem, read_files};
use crate::{error::Error, record::RecordInput};

fn fixture_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs")
}

fn read_fixture(name: &str) -> String {
    fs::read_to_string(fixture_directory().join(name)).unwrap()
}

/// The events and the error from one call to `read`.
#[derive(Debug)]
struct ImportResult {
    events: Vec<ImportEvent>,
    error: Option<Error>,
}

impl ImportResult {
    fn from_paths(paths: &[PathBuf], flags: &[&str]) -> Self {
        #[derive(Parser)]
        struct ImportCommand {
            #[command(flatten)]
            options: ImportOptions,
        }
        let options = ImportCommand::parse_from(["import"].iter().chain(flags)).options;
        let mut events = Vec::new();
        let mut collect_event = |event| {
            events.push(event);
            Ok(())
        };
        let error = read_files(paths, &options, &mut collect_event).err();
        Self { events, error }
    }

    fn from_bytes(name: &str, bytes: impl AsRef<[u8]>, flags: &[&str]) -> Self {
        let directory = create_directory(&[(name, bytes.as_ref())]);
        Self::from_paths(&[directory.path().join(name)], flags)
    }

    fn records(&self) -> Vec<RecordInput> {
        assert_eq!(self.error, None);
        let get_record = |event: &ImportEvent| match event {
            ImportEvent::Item(_, ImportedItem::Record(record)) => Some(record.clone()),
            _ => None,
        };
        self.events.iter().filter_map(get_record).collect()
    }

    fn ids(&self) -> Vec<String> {
        self.records().into_iter().map(|record| record.id.unwrap()).collect()
    }

    fn tasks(&self) -> Vec<String> {
        self.records().into_iter().map(|record| record.task).collect()
    }

    /// Each record as `task | action -> observation | ... | status score`.
    fn summaries(&self) -> Vec<String> {
        let summarize = |record: RecordInput| {
            let steps = record.actions.iter().map(|step| match &step.observation {
                Some(observation) => format!("{} -> {observation} | ", step.action),
                None => format!("{} | ", step.action),
            });
            let score = record.outcome.score.map(|score| format!(" {score}")).unwrap_or_default();
            format!("{} | {}{}{score}", record.task, steps.collect::<String>(), record.outcome.status)
        };
        self.records().into_iter().map(summarize).collect()
    }

    /// Each rejection as `line: message`.
    fn rejections(&self) -> Vec<String> {
        let rejection = |event: &ImportEvent| match event {
            ImportEvent::Rejected(location, error) => Some(format!("{}: {error}", location.line)),
            _ => None,
        };
        self.events.iter().filter_map(rejection).collect()
    }

    #[track_caller]
    fn assert_rejected(&self, expected_prefixes: &[&str]) {
        let rejections = self.rejections();
        let all_match =
            rejections.iter().zip(expected_prefixes).all(|(rejection, prefix)| rejection.starts_with(prefix));
        assert!(all_match && rejections.len() == expected_prefixes.len(), "{rejections:?}");
    }

    /// Asserts that the import failed with a message that contains `expected_text`, before any item was read.
    #[track_caller]
    fn assert_file_error(&self, expected_text: &str) {
        assert!(
            self.error.as_ref().is_some_and(|error| error.message.contains(expected_text)),
            "{:?}",
            self.error
        );
        assert!(!self.events.iter().any(|event| matches!(event, ImportEvent::Item(..))));
    }
}

fn create_directory(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}

/// Builds a workbook from `sheets`, each a name and the XML of its rows followed by any merged cells. Style 1
/// is a date.
fn build_workbook(sheets: &[(&str, &[u8])]) -> Vec<u8> {
    const RELATIONSHIPS_NAMESPACE: &str =
        "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add_part = |name: &str, bytes: &[u8]| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    };
    let format_relationship = |id: usize, kind: &str, target: &str| {
        format!(r#"<Relationship Id="r{id}" Type="{RELATIONSHIPS_NAMESPACE}/{kind}" Target="{target}"/>"#)
    };
    let (mut names, mut relationships) = (String::new(), String::new());
    for (id, (name, rows)) in sheets.iter().enumerate() {
        names += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        relationships += &format_relationship(id, "worksheet", &format!("worksheets/{id}.xml"));
        let (rows, merged) =
            rows.split_at(rows.windows(11).position(|window| window == b"<mergeCells").unwrap_or(rows.len()));
        let sheet = [b"<worksheet><sheetData>", rows, b"</sheetData>", merged, b"</worksheet>"].concat();
        add_part(&format!("xl/worksheets/{id}.xml"), &sheet);
    }
    let root = format_relationship(0, "officeDocument", "xl/workbook.xml");
    add_part("_rels/.rels", format!("<Relationships>{root}</Relationships>").as_bytes());
    add_part(
        "xl/_rels/workbook.xml.rels",
        format!("<Relationships>{relationships}</Relationships>").as_bytes(),
    );
    add_part(
        "xl/workbook.xml",
        format!(r#"<workbook xmlns:r="{RELATIONSHIPS_NAMESPACE}"><sheets>{names}</sheets></workbook>"#)
            .as_bytes(),
    );
    add_part(
        "xl/sharedStrings.xml",
        b"<sst><si><t>Subject</t></si><si><t>Date</t></si><si><t>Solved</t></si></sst>",
    );
    add_part(
        "xl/styles.xml",
        br#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#,
    );
    zip.finish().unwrap().into_inner()
}

const SAMPLE_SHEET: &[u8] = br#"
    <row r="2"><c r="B2" t="s"><v>0</v></c><c r="C2" t="s"><v>1</v></c><c r="D2" t="s"><v>2</v></c></row>
    <row r="4"><c r="B4" t="inlineStr"><is><t>Kettle leaks</t></is></c>
        <c r="C4" s="1"><v>46083.5</v></c><c r="D4" t="b"><v>1</v></c></row>
    <row r="5"><c r="B5" t="e"><v>#REF!</v></c></row>"#;
