//! Tests of writes that share a commit.

use std::{sync::mpsc, thread};

use super::*;
use crate::{admission::AdmittedValue, error::Error};

fn put_numbered_record(writer: &StoreWriter<'_>, number: usize) -> Result<()> {
    writer.store_embedding(PROJECT, &make_task(number), &embed_text(&make_task(number)))?;
    writer.put_record(&AdmittedValue::from_stored(make_successes(number..number + 1).remove(0)))
}

/// Writes record 0, and keeps its transaction open until `second` is queued. Returns both results.
fn run_grouped_writes(
    store: &EmbeddedBackend,
    second: impl FnOnce(&StoreWriter<'_>) -> Result<()> + Send,
) -> [Result<()>; 2] {
    let (started_sender, started_receiver) = mpsc::channel();
    thread::scope(|scope| {
        let second =
            scope.spawn(move || started_receiver.recv().map(|()| store.write(Box::new(second))).unwrap());
        let first = store.write(Box::new(|writer| {
            started_sender.send(()).unwrap();
            while store.writer_queue.waiting_count() == 0 {
                thread::yield_now();
            }
            put_numbered_record(writer, 0)
        }));
        [first, second.join().unwrap()]
    })
}

#[test]
fn queued_write_shares_commit_and_sees_previous_write() {
    let directory = create_temp_directory();
    let results = run_grouped_writes(&EmbeddedBackend::new(directory.path(), "seeded"), |writer| {
        assert!(!writer.get_entry(PROJECT, "0")?.is_empty());
        assert!(open_store(&directory).read(|reader| reader.get_entry(PROJECT, "0"))?.is_empty());
        put_numbered_record(writer, 1)
    });
    assert_eq!((results, open_store(&directory).check_integrity()), ([Ok(()), Ok(())], Ok(2)));
}

#[test]
fn rejected_write_does_not_fail_its_group() {
    let (directory, error) = (create_temp_directory(), Error::invalid_input("no"));
    let results =
        run_grouped_writes(&EmbeddedBackend::new(directory.path(), "seeded"), |_| Err(error.clone()));
    assert_eq!((results, open_store(&directory).check_integrity()), ([Ok(()), Err(error)], Ok(1)));
}

#[test]
fn write_failing_after_modification_fails_whole_group() {
    let failures: [fn() -> Result<()>; 2] = [|| Err(Error::invalid_input("no")), || panic!("a bug")];
    for fail in failures {
        let directory = create_temp_directory();
        let store = EmbeddedBackend::new(directory.path(), "seeded");
        let [first, second] =
            run_grouped_writes(&store, |writer| put_numbered_record(writer, 1).and_then(|()| fail()));
        assert!(first.unwrap_err().code.is_retryable() && second.is_err());
        assert_eq!(open_store(&directory).check_integrity(), Ok(0));
    }
}
