//! Builds a message routing environment from a labelled CSV file.

use std::{collections::BTreeSet, path::Path};

use super::classification::{ClassificationCase, ClassificationEnvironment};
use crate::{EvalResult, random::shuffle_with_seed};

const INSTRUCTIONS: &str = "You work at a desk that routes messages. Send each one to the right queue: an \
                            action is a queue's name.";

/// If no held-out file is given, one in this many messages is held out.
const HELD_OUT_STRIDE: usize = 5;

/// Loads an environment from `file`. `columns` names the message and label columns, which default to the
/// first and the last.
///
/// Messages are deduplicated, so a training message is never also held out.
pub fn load_environment(
    file: &Path,
    held_out: Option<&Path>,
    columns: [Option<&str>; 2],
) -> EvalResult<ClassificationEnvironment> {
    let (mut seen_texts, mut cases) = (BTreeSet::new(), Vec::new());
    for (path, held_out) in [(file, false)].into_iter().chain(held_out.map(|path| (path, true))) {
        let rows = read_rows(path, columns).map_err(|error| format!("{}: {error}", path.display()))?;
        for [text, label] in rows.into_iter().filter(|[text, _]| seen_texts.insert(text.clone())) {
            cases.push(ClassificationCase {
                text,
                kind: label.clone(),
                held_out,
                decision: label,
                change: None,
            });
        }
    }
    if held_out.is_none() {
        shuffle_with_seed(&mut cases, 0)
            .into_iter()
            .step_by(HELD_OUT_STRIDE)
            .for_each(|case| case.held_out = true);
    }
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    Ok(ClassificationEnvironment::new(format!("routing desk ({name})"), INSTRUCTIONS, cases))
}

fn read_rows(path: &Path, [text, label]: [Option<&str>; 2]) -> EvalResult<Vec<[String; 2]>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_path(path)?;
    let header: Vec<_> = reader.headers()?.iter().map(str::to_owned).collect();
    let find_column = |name: Option<&str>, default: usize| match name {
        None => Ok(default),
        Some(name) => (header.iter().position(|column| column == name))
            .ok_or_else(|| format!("the header has no column {name:?}; expected one of {header:?}")),
    };
    let columns = [find_column(text, 0)?, find_column(label, header.len().saturating_sub(1))?];
    if columns[0] == columns[1] {
        return Err(
            "messages and labels must be in different columns; set --text-column and --label-column".into()
        );
    }
    let mut rows = Vec::new();
    for row in reader.records() {
        let row = row?;
        let cells = columns.map(|column| row.get(column).unwrap_or_default().to_owned());
        if cells.iter().any(String::is_empty) {
            let line = row.position().map_or(0, csv::Position::line);
            return Err(
                format!("line {line} has an empty message or label; complete or remove the row").into()
            );
        }
        rows.push(cells);
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::environment::TaskEnvironment;

    fn open_csv_text(
        train: &str,
        held_out: Option<&str>,
        columns: [Option<&str>; 2],
    ) -> EvalResult<ClassificationEnvironment> {
        let directory = tempfile::tempdir()?;
        let [train_path, held_out_path] = ["a.csv", "b.csv"].map(|name| directory.path().join(name));
        fs::write(&train_path, train)?;
        fs::write(&held_out_path, held_out.unwrap_or_default())?;
        load_environment(&train_path, held_out.map(|_| held_out_path.as_path()), columns)
    }

    #[test]
    fn single_csv_holds_out_one_fifth_and_uses_named_columns() {
        let rows: String = (0..20).map(|n| format!("queue {},message {n},x\n", n % 2)).collect();
        let mut environment =
            open_csv_text(&format!("to,body,other\n{rows}"), None, [Some("body"), Some("to")]).unwrap();
        let description = environment.describe().unwrap();
        assert_eq!((description.train.len(), description.held_out.len()), (16, 4));
        let response = environment.reset_task("3", 1).unwrap();
        assert_eq!(response.goal, "message 3");
        assert_eq!(response.state.actions, ["queue 0", "queue 1"]);
        assert_eq!(environment.get_solution("3", 1).unwrap(), ["queue 1"]);
    }

    #[test]
    fn training_message_is_excluded_from_held_out_set() {
        let mut environment =
            open_csv_text("t,l\nsame,a\n", Some("t,l\nsame,a\nother,b\n"), [None; 2]).unwrap();
        let held_out = environment.describe().unwrap().held_out;
        assert_eq!(held_out.len(), 1);
        assert_eq!(environment.reset_task(&held_out[0].id, 1).unwrap().goal, "other");
    }

    #[test]
    fn invalid_csv_error_states_path_and_cause() {
        for (text, column, expected_message) in [
            ("", None, "different columns"),
            ("t,l\nhello,\n", None, "line 2"),
            ("t,l\na,b\n", Some("body"), "no column \"body\""),
        ] {
            let error = open_csv_text(text, None, [column, None]).err().unwrap().to_string();
            assert!(error.contains("a.csv") && error.contains(expected_message), "{error}");
        }
    }
}
