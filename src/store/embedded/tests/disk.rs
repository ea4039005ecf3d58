//! A simulated disk that fills up or loses power after a given number of writes and syncs.

use std::{fs::File, io, ops::Bound, os::unix::fs::FileExt, sync::Arc};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend, backends::FileBackend};

use super::*;

/// The kind of injected failure. After it occurs, every write and sync fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DiskFailure {
    /// Written data is preserved, as when a process is killed.
    Full,
    /// All unsynced data is lost.
    LosesAllUnsynced,
    /// Random sectors of the unsynced data are lost.
    LosesSomeUnsynced,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SimulatedDisk(Arc<Mutex<DiskState>>);

#[derive(Debug, Default)]
struct DiskState {
    /// The number of writes and syncs that will succeed, and the failure that follows.
    scheduled_failure: Option<(u64, DiskFailure)>,
    has_failed: bool,
    step_count: u64,
    files: Vec<UnsyncedFile>,
}

#[derive(Debug)]
struct UnsyncedFile {
    file: File,
    synced_length: u64,
    /// The offset and previous contents of each write since the last sync.
    overwritten: Vec<(u64, Vec<u8>)>,
}

impl SimulatedDisk {
    pub(crate) fn schedule_failure(&self, step_count: u64, failure: DiskFailure) {
        self.0.lock().scheduled_failure = Some((step_count, failure));
    }

    pub(crate) fn clear_failure(&self) {
        let mut state = self.0.lock();
        (state.scheduled_failure, state.has_failed) = (None, false);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.0.lock().has_failed
    }

    /// Opens a store whose database files are written through this disk.
    pub(crate) fn open_store(&self, directory: impl AsRef<Path>) -> Store {
        let disk = self.clone();
        let opener: open::DatabaseOpener = Arc::new(move |builder, file| {
            let (synced_length, mut state) = (file.metadata()?.len(), disk.0.lock());
            let file_index = state.files.len();
            state.files.push(UnsyncedFile {
                file: file.try_clone()?,
                synced_length,
                overwritten: Vec::new(),
            });
            drop(state);
            builder.create_with_backend(SimulatedFileBackend {
                inner: FileBackend::new(file),
                disk: disk.clone(),
                file_index,
            })
        });
        open_store_with_opener(directory, opener)
    }
}

impl DiskState {
    fn advance_step(&mut self) -> io::Result<()> {
        self.step_count += 1;
        match &mut self.scheduled_failure {
            None => {}
            Some((remaining_steps @ 1.., _)) => *remaining_steps -= 1,
            &mut Some((_, failure)) => {
                if !std::mem::replace(&mut self.has_failed, true) && failure != DiskFailure::Full {
                    let mut rng = StdRng::seed_from_u64(self.step_count);
                    self.files
                        .iter_mut()
                        .try_for_each(|file| file.discard_unsynced_writes(failure, &mut rng))?;
                }
                let is_full = failure == DiskFailure::Full;
                return Err(if is_full { io::ErrorKind::StorageFull } else { io::ErrorKind::Other }.into());
            }
        }
        Ok(())
    }
}

impl UnsyncedFile {
    fn discard_unsynced_writes(&mut self, failure: DiskFailure, rng: &mut StdRng) -> io::Result<()> {
        const SECTOR_BYTES: usize = 512;
        let length = self.file.metadata()?.len();
        for (offset, old_bytes) in self.overwritten.drain(..).rev() {
            for (sector_offset, sector) in
                (offset..length).step_by(SECTOR_BYTES).zip(old_bytes.chunks(SECTOR_BYTES))
            {
                if failure == DiskFailure::LosesAllUnsynced || rng.random() {
                    self.file.write_all_at(sector, sector_offset)?;
                }
            }
        }
        if failure == DiskFailure::LosesAllUnsynced && self.synced_length < length {
            self.file.set_len(self.synced_length)?;
        }
        Ok(())
    }
}

#[derive(Debug)]
struct SimulatedFileBackend {
    inner: FileBackend,
    disk: SimulatedDisk,
    file_index: usize,
}

macro_rules! delegate_to_inner {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {$(
        fn $name(&self, $($argument: $kind),*) -> Result<$output, BackendError> {
            self.inner.$name($($argument),*)
        }
    )*};
}

impl StorageBackend for SimulatedFileBackend {
    delegate_to_inner! {
        len() -> u64;
        read(offset: u64, out: &mut [u8]) -> ();
        close() -> ();
        try_lock_range(start: Bound<u64>, end: Bound<u64>) -> bool;
        try_lock_shared_range(start: Bound<u64>, end: Bound<u64>) -> bool;
        lock_range(start: Bound<u64>, end: Bound<u64>) -> ();
        lock_shared_range(start: Bound<u64>, end: Bound<u64>) -> ();
        unlock_range(start: Bound<u64>, end: Bound<u64>) -> ();
        query_lock_range(start: Bound<u64>, end: Bound<u64>) -> bool;
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.disk.0.lock().advance_step().map_err(BackendError::Io)?;
        self.inner.set_len(length)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let (mut state, mut old_bytes) = (self.disk.0.lock(), vec![0; data.len()]);
        state.advance_step().map_err(BackendError::Io)?;
        self.inner.read(offset, &mut old_bytes)?;
        state.files[self.file_index].overwritten.push((offset, old_bytes));
        self.inner.write(offset, data)
    }

    /// A sync makes all writes to the file durable, including those made through other handles.
    fn sync_data(&self) -> Result<(), BackendError> {
        let mut state = self.disk.0.lock();
        state.advance_step().map_err(BackendError::Io)?;
        let get_id = |unsynced: &UnsyncedFile| files::get_file_id(&unsynced.file.metadata().unwrap());
        let synced_file_id = get_id(&state.files[self.file_index]);
        for unsynced in state.files.iter_mut().filter(|unsynced| get_id(unsynced) == synced_file_id) {
            unsynced.synced_length = self.inner.len()?;
            unsynced.overwritten.clear();
        }
        Ok(())
    }
}
