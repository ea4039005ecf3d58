//! Matches the file paths of a task against the paths and globs of a record or a note.

use globset::GlobBuilder;

use crate::record::Record;

const MAX_MENTIONED_PATHS: usize = 64;

/// Returns `task.paths`, followed by up to `MAX_MENTIONED_PATHS` paths that occur in the text of `task`.
pub(crate) fn list_task_paths(task: &Record) -> Vec<String> {
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    let words =
        [task.matched.get().unwrap_or_default(), &task.task, task.context.as_deref().unwrap_or_default()]
            .into_iter()
            .flat_map(|text| text.split(move |c| !is_path_char(c)))
            .map(|word| word.trim_end_matches('.'));
    let has_extension = |word: &str| {
        word.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic))
    };
    let mut paths = task.paths.clone();
    for word in words.filter(|word| word.len() > 3 && (word.contains('/') || has_extension(word))) {
        if paths.len() >= task.paths.len() + MAX_MENTIONED_PATHS {
            break;
        } else if !paths.iter().any(|path| path == word) {
            paths.push(word.to_owned());
        }
    }
    paths
}

/// Returns true if `pattern` contains a glob metacharacter.
pub(crate) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}

/// Returns true if any of `paths` equals `pattern`, is under it, or matches it as a glob. The match may start
/// at any directory of a path, because agents often report absolute paths and people write relative ones.
pub(crate) fn matches_any_path(pattern: &str, paths: &[String]) -> bool {
    let normalize =
        |path: &str| path.replace('\\', "/").trim_start_matches("./").trim_matches('/').to_owned();
    let pattern = normalize(pattern);
    let mut paths = paths.iter().map(|path| normalize(path)).peekable();
    let glob = (is_glob(&pattern) && paths.peek().is_some())
        .then(|| GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).build().ok())
        .flatten()
        .map(|glob| glob.compile_matcher());
    paths.any(|path| {
        format!("/{path}/").contains(&format!("/{pattern}/"))
            || glob.as_ref().is_some_and(|glob| glob.is_match(&path))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_any_path_accepts_file_directory_and_glob() {
        for (pattern, path, expected) in [
            ("src/db.rs", "./src/db.rs", true),
            ("src/db.rs", "/home/ci/app/src/db.rs", true),
            ("src/", r"src\db\pool.rs", true),
            ("*.sql", "db/migrations/1.sql", true),
            ("src/**/*.rs", "src/db/pool.rs", true),
            ("app/[id]/page.tsx", "app/[id]/page.tsx", true),
            ("src/*.rs", "src/db/pool.rs", false),
            ("src/db", "src/db2/pool.rs", false),
        ] {
            assert_eq!(matches_any_path(pattern, &[path.to_owned()]), expected, "{pattern} and {path}");
        }
    }

    #[test]
    fn list_task_paths_finds_paths_in_task_text() {
        let task =
            Record { task: "Fix `src/db.rs:12`, then Cargo.toml. It is 2.5 s.".into(), ..Record::default() };
        assert_eq!(list_task_paths(&task), ["src/db.rs", "Cargo.toml"]);
    }
}
