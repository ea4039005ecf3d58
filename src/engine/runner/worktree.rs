//! Snapshots of a git working tree, and the diffs between them. The repository itself is never written to.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::command;

/// The git repository around the current directory, with a private index and object directory for snapshots.
pub(crate) struct GitWorktree {
    root: PathBuf,
    object_directory: PathBuf,
    scratch_directory: TempDir,
    /// Pathspecs that keep the store's own files out of snapshots.
    exclusions: Vec<String>,
}

/// The id of a tree object that holds every file that is not ignored.
#[derive(Clone, PartialEq)]
pub(crate) struct TreeSnapshot(String);

/// One file that differs between two snapshots.
pub(crate) struct FileChange {
    pub path: String,
    pub is_binary: bool,
}

/// Returns the top-level directory of the git repository that contains the current directory, if there is
/// one.
pub(crate) fn find_repository_root() -> Option<PathBuf> {
    let root = run_git(Command::new("git").args(["rev-parse", "--show-toplevel"])).ok()?;
    Some(root.trim_end_matches('\n').into())
}

impl GitWorktree {
    /// Opens the repository at `root`. Files under `store_directory` are never part of a snapshot.
    pub(crate) fn open(root: PathBuf, store_directory: Option<&Path>) -> io::Result<Self> {
        let arguments = ["rev-parse", "--git-path", "index", "--git-path", "objects"];
        let paths = run_git(Command::new("git").current_dir(&root).args(arguments))?;
        let (index, objects) = paths.trim_end().split_once('\n').ok_or(io::ErrorKind::InvalidData)?;
        let permissions = fs::Permissions::from_mode(0o700);
        let scratch_directory =
            tempfile::Builder::new().prefix("afresh-").permissions(permissions).tempdir()?;
        command::remove_on_termination(scratch_directory.path());
        fs::create_dir(scratch_directory.path().join("objects"))?;
        // With the real index and its time stamp, git hashes only the files that have changed.
        if let Ok(metadata) = fs::metadata(root.join(index)) {
            let index_copy = scratch_directory.path().join("index");
            fs::copy(root.join(index), &index_copy)?;
            File::open(index_copy)?.set_modified(metadata.modified()?)?;
        }
        let store_directory = store_directory.and_then(|directory| directory.canonicalize().ok());
        let store_path = store_directory.as_deref().and_then(|directory| directory.strip_prefix(&root).ok());
        let exclusions =
            store_path.map(|path| format!(":(exclude,literal){}", path.display())).into_iter().collect();
        Ok(Self { object_directory: root.join(objects), root, scratch_directory, exclusions })
    }

    pub(crate) fn take_snapshot(&self) -> io::Result<TreeSnapshot> {
        // `git add` reports an ignored exclusion or an unreadable file, and still adds the rest.
        let _ = run_git(
            self.build_command().args(["add", "--all", "--ignore-errors", "--", "."]).args(&self.exclusions),
        );
        Ok(TreeSnapshot(run_git(self.build_command().arg("write-tree"))?.trim().to_owned()))
    }

    pub(crate) fn list_changes(
        &self,
        before: &TreeSnapshot,
        after: &TreeSnapshot,
    ) -> io::Result<Vec<FileChange>> {
        let listing =
            run_git(self.build_command().args(["diff-tree", "-r", "-z", "--numstat", &before.0, &after.0]))?;
        let parse_change = |entry: &str| {
            Some(FileChange {
                path: entry.splitn(3, '\t').nth(2)?.to_owned(),
                is_binary: entry.starts_with('-'),
            })
        };
        Ok(listing.split('\0').filter_map(parse_change).collect())
    }

    /// Returns the patch from `before` to `after` for the files at `paths`, with `context_lines` around each
    /// change.
    pub(crate) fn build_patch(
        &self,
        before: &TreeSnapshot,
        after: &TreeSnapshot,
        paths: &BTreeSet<String>,
        context_lines: usize,
    ) -> io::Result<String> {
        let context = format!("--unified={context_lines}");
        let arguments =
            ["--literal-pathspecs", "diff-tree", "-r", "--patch", &context, &before.0, &after.0, "--"];
        if paths.is_empty() {
            Ok(String::new())
        } else {
            run_git(self.build_command().args(arguments).args(paths))
        }
    }

    /// Returns those of `paths` that are in the repository's own index.
    pub(crate) fn list_tracked_paths(&self, paths: &[&str]) -> io::Result<BTreeSet<String>> {
        let arguments = ["--literal-pathspecs", "ls-files", "-z", "--"];
        let listing = run_git(Command::new("git").current_dir(&self.root).args(arguments).args(paths))?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    fn build_command(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.root)
            .env("GIT_INDEX_FILE", self.scratch_directory.path().join("index"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch_directory.path().join("objects"))
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &self.object_directory)
            .args(["-c", "core.splitIndex=false", "-c", "core.quotePath=false"]);
        git
    }
}

fn run_git(git: &mut Command) -> io::Result<String> {
    let output = git.stdin(Stdio::null()).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
    }
}
