//! Crash recovery tests, which inject a disk failure at each write and sync in sequence.

use super::{
    disk::{DiskFailure, SimulatedDisk},
    *,
};
use crate::record::{ModeSource, Run};

const FAILURES: [DiskFailure; 3] =
    [DiskFailure::Full, DiskFailure::LosesAllUnsynced, DiskFailure::LosesSomeUnsynced];

/// Begins a run, records a success, then revises it to a failure. Its record and its trial must change
/// together.
fn make_run_outcome_script() -> Vec<StoreOperation> {
    let run = operations::random_run(PROJECT, Vec::new(), &mut StdRng::seed_from_u64(1));
    let finish_operation = |status| StoreOperation::PutRecords(vec![make_record(&run.id, &run.task, status)]);
    let begin_operation =
        StoreOperation::PutRun(Box::new(Run { chosen: ModeSource::Selector, ..run.clone() }));
    vec![begin_operation, finish_operation(Status::Success), finish_operation(Status::Failure)]
}

fn make_erase_then_write_script() -> Vec<StoreOperation> {
    let erasure = ErasureSelection { entries: ["1".into()].into(), ..ErasureSelection::default() };
    vec![StoreOperation::Erase(PROJECT.into(), erasure), StoreOperation::PutRecords(make_successes(5..6))]
}

/// The state after the disk has failed during a script.
struct CrashState<'a> {
    directory: &'a Path,
    disk: SimulatedDisk,
    store: Store,
    /// The operations that were not acknowledged.
    remaining_operations: &'a [StoreOperation],
    /// The expected state after each prefix of `remaining_operations`.
    states: &'a [StoreState],
    error: Option<crate::Error>,
}

/// Runs `script` repeatedly on a store that contains `history`, with the disk failing one step later each
/// time.
fn for_each_failure_point(
    history: &[StoreOperation],
    script: &[StoreOperation],
    failure: DiskFailure,
    inspect: impl Fn(CrashState<'_>),
) {
    let (template_directory, mut model) = (create_temp_directory(), StoreModel::default());
    history.iter().for_each(|operation| {
        operation.apply_to_store_and_model(&open_store(&template_directory), &mut model)
    });
    let mut states = vec![model.to_state()];
    for operation in script {
        model.apply_operation(operation);
        states.push(model.to_state());
    }
    for step_count in 0.. {
        let (directory, disk) = (create_temp_directory(), SimulatedDisk::default());
        let mut store = disk.open_store(&directory);
        if !history.is_empty() {
            fs::copy(
                get_store_paths(&open_store(&template_directory)).database_path(),
                get_store_paths(&store).database_path(),
            )
            .unwrap();
        }
        disk.schedule_failure(step_count, failure);
        let first_failure = script.iter().enumerate().find_map(|(completed_count, operation)| {
            Some((completed_count, operation.apply_to_store(&store).err()?))
        });
        let (completed_count, error) = first_failure
            .map_or((script.len(), None), |(completed_count, error)| (completed_count, Some(error)));
        if error.is_none() {
            // Closing the file writes to it too.
            store = disk.open_store(&directory);
        }
        if !disk.has_failed() {
            assert!(step_count > 20 && error.is_none(), "{error:?} after {step_count} steps");
            return;
        }
        println!("{failure:?} after {step_count} steps, with {completed_count} operations acknowledged");
        inspect(CrashState {
            directory: directory.path(),
            disk,
            store,
            remaining_operations: &script[completed_count..],
            states: &states[completed_count..],
            error,
        });
    }
}

/// Asserts that the interrupted operation was applied completely or not at all, and that
/// `remaining_operations` then succeed.
fn assert_recovers(store: &Store, remaining_operations: &[StoreOperation], states: &[StoreState]) {
    let state = StoreState::from_store(store).unwrap();
    assert!(states.iter().take(2).any(|allowed_state| *allowed_state == state), "{state:#?}");
    remaining_operations.iter().for_each(|operation| operation.apply_to_store(store).unwrap());
    assert_eq!(StoreState::from_store(store).ok().as_ref(), states.last());
    store.check_integrity().unwrap();
    assert!(!get_store_paths(store).replacement_database_path().exists());
}

fn assert_recovers_after_reopen(
    CrashState { directory, store, remaining_operations, states, .. }: CrashState<'_>,
) {
    drop(store);
    assert_recovers(&SimulatedDisk::default().open_store(directory), remaining_operations, states);
}

#[test]
fn disk_failure_keeps_acknowledged_writes_and_consistent_trials() {
    for failure in FAILURES {
        for_each_failure_point(&[], &make_run_outcome_script(), failure, assert_recovers_after_reopen);
    }
}

#[test]
fn erasure_is_atomic_under_disk_failure() {
    for failure in FAILURES {
        for_each_failure_point(
            &[StoreOperation::PutRecords(make_successes(0..3))],
            &make_erase_then_write_script(),
            failure,
            assert_recovers_after_reopen,
        );
    }
}

#[test]
fn full_disk_returns_retryable_error_and_handle_recovers() {
    let script = [&make_run_outcome_script()[..1], &make_erase_then_write_script()[..1]].concat();
    for_each_failure_point(
        &[StoreOperation::PutRecords(make_successes(0..3))],
        &script,
        DiskFailure::Full,
        |crash_state| {
            if let Some(error) = crash_state.error {
                assert!(error.code.is_retryable() && error.message.contains("the disk is full"), "{error}");
                assert_eq!(
                    error.message.matches(crash_state.directory.to_str().unwrap()).count(),
                    1,
                    "{error}"
                );
            }
            assert!(!get_store_paths(&crash_state.store).replacement_database_path().exists());
            crash_state.disk.clear_failure();
            assert_recovers(&crash_state.store, crash_state.remaining_operations, crash_state.states);
        },
    );
}

#[test]
fn open_handle_works_after_other_handle_fails_during_write() {
    for step_count in 0.. {
        let (directory, disk) = (create_temp_directory(), SimulatedDisk::default());
        let surviving_store = SimulatedDisk::default().open_store(&directory);
        put_records(&surviving_store, make_successes(0..1));
        disk.schedule_failure(step_count, DiskFailure::Full);
        let is_acknowledged = StoreOperation::PutRecords(make_successes(1..3))
            .apply_to_store(&disk.open_store(&directory))
            .is_ok();
        put_records(&surviving_store, make_successes(3..4));
        let ids = find_nearest_ids(&surviving_store, "anything", 9);
        assert!(
            ids == ["0", "1", "2", "3"] || !is_acknowledged && ids == ["0", "3"],
            "{ids:?} after {step_count} steps"
        );
        assert_eq!(surviving_store.check_integrity(), Ok(ids.len() as u64));
        if !disk.has_failed() {
            break;
        }
    }
}
