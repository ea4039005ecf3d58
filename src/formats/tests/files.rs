//! Tests of importing directories, archives and randomly corrupted input.

use std::fs;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{ImportResult, SAMPLE_SHEET, build_workbook, create_directory, fixture_directory, read_fixture};
use crate::{
    error::{Error, ErrorCode},
    formats::{ImportEvent, ImportOptions, ImportedItem, read_files},
};

const NO_TASKS: &[u8] = br#"[{"name": "env_0", "memory": ["a reflection"], "is_success": false}]"#;

#[test]
fn directory_import_uses_natural_order_and_continues_after_errors() {
    let directory = create_directory(&[
        ("run_10.csv", b"task\nten"),
        ("run_2.csv", b"task\ntwo"),
        ("run_3.csv", b"task,status\nthree,closed"),
        (".hidden/run.csv", b"task\nhidden"),
        ("results.json", NO_TASKS),
    ]);
    let import = ImportResult::from_paths(&[directory.path().into()], &[]);
    assert_eq!(import.tasks(), ["two", "ten"]);
    import.assert_rejected(&["2: the column \"status\""]);
    assert!(matches!(&import.events[0], ImportEvent::Skipped { file, .. } if file.ends_with("results.json")));
    assert!(
        matches!(import.events.last(), Some(&ImportEvent::Progress { bytes_read: done, total_bytes: total }) if total == Some(done))
    );
}

#[test]
fn explicit_file_without_tasks_fails_with_reason() {
    ImportResult::from_bytes("a.json", NO_TASKS, &[]).assert_file_error("name, memory, is_success");
    ImportResult::from_bytes("a.txt", "Dear all,\n\nDescription\n", &[]).assert_file_error("--format");
    ImportResult::from_bytes("a.txt", "Dear all", &["--format", "reflexion"])
        .assert_file_error("contains no tasks");
    ImportResult::from_paths(&[fixture_directory(), "missing.log".into()], &[])
        .assert_file_error("missing.log: cannot be read");
}

#[test]
fn archive_import_reads_all_members() {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for name in ["tickets.csv", "swe-agent.traj"] {
        archive.append_path_with_name(fixture_directory().join(name), name).unwrap();
    }
    let import = ImportResult::from_bytes("a.tar.gz", archive.into_inner().unwrap().finish().unwrap(), &[]);
    assert_eq!(import.tasks(), ["Kettle leaks", "Wrong colour sent", "Café grinder jams", "Clock runs slow"]);
}

#[test]
fn callback_error_aborts_import() {
    let (error, mut call_count) = (Error::new(ErrorCode::Interrupted, "stopped"), 0);
    let result = read_files(&[fixture_directory()], &ImportOptions::default(), &mut |_| {
        call_count += 1;
        Err(error.clone())
    });
    assert_eq!((result, call_count), (Err(error), 1));
}

#[test]
fn crlf_input_yields_same_records() {
    for name in ["reflexion.log", "react-webshop.log", "hotpotqa.txt", "adapt.json", "tickets.csv"] {
        let records = |text: String| ImportResult::from_bytes(name, text, &[]).records();
        assert_eq!(records(read_fixture(name).replace('\n', "\r\n")), records(read_fixture(name)), "{name}");
    }
}

fn corrupt_randomly(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    const INSERTED_TOKENS: [&str; 14] =
        ["\"", "\n", "{", "}", "[", "]", ",", ":", "\\", "é", "\n>", "-", "99999999999", "null"];
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.random_range(1..5) {
        let start = rng.random_range(0..=bytes.len());
        let end = rng.random_range(start..=bytes.len().min(start + 60));
        let (end, replacement) = match rng.random_range(0..8) {
            0 => (bytes.len(), Vec::new()),
            1 => (start, vec![rng.random()]),
            2 => (start, bytes[start..end].to_vec()),
            3 => (end, Vec::new()),
            _ => (start, INSERTED_TOKENS[rng.random_range(0..INSERTED_TOKENS.len())].into()),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

#[test]
fn corrupt_input_causes_no_panic_or_invalid_record() {
    const ROUND_COUNT: usize = 50;
    let mut paths: Vec<_> =
        fs::read_dir(fixture_directory()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut samples: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    samples.push(build_workbook(&[("March", SAMPLE_SHEET)]));
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..ROUND_COUNT {
        let mut corrupted: Vec<_> = samples.iter().map(|sample| corrupt_randomly(sample, &mut rng)).collect();
        corrupted.push(build_workbook(&[("March", &corrupt_randomly(SAMPLE_SHEET, &mut rng))]));
        for event in corrupted.into_iter().flat_map(|bytes| ImportResult::from_bytes("a", bytes, &[]).events)
        {
            if let ImportEvent::Item(location, ImportedItem::Record(record)) = event {
                assert!(
                    location.line > 0 && record.id.is_some() && !record.task.trim().is_empty(),
                    "{record:?}"
                );
            }
        }
    }
}
