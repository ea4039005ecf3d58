//! Atomic replacement of a command's output file. Refuses to overwrite a file that belongs to a store.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::process;
use crate::{
    error::{Error, ErrorCode, Result},
    store::is_store_file,
};

/// A temporary file that replaces its destination on `commit`. Dropping it leaves the destination unchanged.
pub(crate) struct OutputFile {
    destination: PathBuf,
    temporary_file: NamedTempFile,
}

/// Creates the temporary file with the permission bits `mode`. A symbolic link at `path` is followed.
impl OutputFile {
    /// Starts a file with the permission bits `mode`. A symbolic link at `path` is followed.
    pub(crate) fn create(path: &Path, mode: u32) -> Result<Self> {
        if is_store_file(path) {
            return Err(Error::invalid_input(format!(
                "{} belongs to a store; name another file",
                path.display()
            )));
        } else if path.exists() && !path.is_file() {
            let remedy = "name one, or write to standard output";
            return Err(Error::invalid_input(format!("{} is not a plain file; {remedy}", path.display())));
        }
        let to_error = |error| build_write_error(path, &error);
        let destination = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(to_error)?;
        let directory = destination.parent().unwrap_or(&destination);
        let temporary_file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(directory)
            .map_err(to_error)?;
        process::remove_if_interrupted(temporary_file.path());
        Ok(Self { destination, temporary_file })
    }

    pub(crate) fn get_writer(&mut self) -> &mut File {
        self.temporary_file.as_file_mut()
    }

    /// Returns true if `commit` would replace a non-empty file.
    pub(crate) fn would_replace_content(&self) -> bool {
        fs::metadata(&self.destination).is_ok_and(|metadata| metadata.len() > 0)
    }

    /// Fails if `commit` would replace a non-empty file. `cause` explains why the new file has no data.
    pub(crate) fn refuse_replacement(&self, cause: &str) -> Result<()> {
        if !self.would_replace_content() {
            return Ok(());
        }
        let (path, remedy) = (self.destination.display(), "check --store and --project, or remove that file");
        Err(Error::new(ErrorCode::Conflict, format!("{cause}, so {path} was not replaced; {remedy}")))
    }

    /// Changes the destination to its name with `.partial` appended.
    pub(crate) fn redirect_to_partial_file(&mut self) {
        self.destination.add_extension("partial");
    }

    /// Moves the file to its destination, durably, and returns that path.
    pub(crate) fn commit(self) -> Result<PathBuf> {
        let Self { destination, temporary_file } = self;
        let replace = || {
            temporary_file.as_file().sync_all()?;
            temporary_file.persist(&destination)?;
            // A directory that may be written but not read cannot be opened for syncing.
            File::open(destination.with_file_name(".")).map_or(Ok(()), |directory| directory.sync_all())
        };
        replace().map_err(|error| build_write_error(&destination, &error))?;
        Ok(destination)
    }
}

pub(crate) fn build_write_error(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("{} cannot be written: {error}", path.display()))
}
