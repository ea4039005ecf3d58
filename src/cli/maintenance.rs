//! The `backup`, `reindex` and `doctor` commands.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::{CliSession, output};
use crate::{
    error::{Error, ErrorCause, ErrorCode, Result},
    record::ModelUsage,
    store::{CorruptRow, FORMAT_VERSION},
};

pub(crate) fn run_backup(session: &CliSession, directory: &Path) -> Result<u8> {
    let store = session.engine.get_store();
    store.check_exists()?;
    let (corrupt_rows, destination) = (store.create_backup(directory)?, directory.display().to_string());
    if !corrupt_rows.is_empty() {
        let message = format!(
            "the store is damaged: {destination} has every readable row, but skips {}; keep the earlier \
             backups, and run `afresh --store {destination} reindex` before using this one",
            CorruptRow::format_list(&corrupt_rows)
        );
        return Err(Error::new(ErrorCode::Damaged, message));
    }
    session.printer.print_response(&json!({ "backup": destination }), |_| {
        format!("Copied the store. Open the copy with --store {destination}\n")
    })
}

pub(crate) fn run_reindex(session: &CliSession) -> Result<u8> {
    session.engine.get_store().check_exists()?;
    let progress_bar = output::create_progress_bar("Embedding {spinner} {human_pos} texts");
    session.engine.reindex_store(|text_count| progress_bar.inc(text_count as u64))?;
    let (text_count, embedder) = (progress_bar.position(), session.engine.get_embedder().name());
    progress_bar.finish_and_clear();
    session.printer.print_response(&json!({ "texts": text_count, "embedder": embedder }), |_| {
        format!("Embedded {text_count} texts with {embedder}.\n")
    })
}

#[derive(Serialize)]
struct HealthCheck {
    part: &'static str,
    ok: bool,
    message: String,
}

pub(crate) fn run_doctor(session: &CliSession) -> Result<u8> {
    let (engine, store) = (&session.engine, session.engine.get_store());
    let store_status = store.check_integrity().map(|record_count| match store.exists() {
        true => format!("{store}: format {FORMAT_VERSION}, {record_count} records, all valid"),
        false => format!("there is none at {store} yet; the first write creates it"),
    });
    let index = match &store_status {
        Ok(_) => engine
            .refresh_all_indexes()
            .map(|()| "up to date, after rebuilding whatever was missing or damaged".to_owned()),
        Err(_) => Ok("not checked, as the store cannot be read".to_owned()),
    };
    let embedder = engine.get_embedder().verify_model().and_then(|vector| {
        if store_status.is_ok() {
            store.read(|reader| reader.check_embedder(Some(&vector)))?;
        }
        Ok(format!("{}, {} dimensions", engine.get_embedder().name(), vector.codes().len()))
    });
    let model = engine.get_model().map_or(
        Ok("none is named, so hints are built by extraction".to_owned()),
        |model| {
            let build_test_prompt = |_| Ok(["Answer in one word.", "Say OK."].map(str::to_owned));
            model
                .request_text(&mut ModelUsage::default(), build_test_prompt)
                .map(|_| format!("{} answers", model.description()))
        },
    );

    let results = [("store", store_status), ("index", index), ("embedder", embedder), ("model", model)];
    let status = results
        .iter()
        .filter_map(|(_, result)| result.as_ref().err())
        .map(|error| error.code.exit_status())
        .max();
    let checks = results.map(|(part, result)| HealthCheck {
        part,
        ok: result.is_ok(),
        message: result.unwrap_or_else(format_check_error),
    });
    let format_line = |check: &HealthCheck| {
        format!("{:<4} {:<9}{}\n", if check.ok { "ok" } else { "FAIL" }, check.part, check.message)
    };
    session.printer.print_response(&json!({ "healthy": status.is_none(), "checks": checks }), |_| {
        checks.iter().map(format_line).collect()
    })?;
    Ok(status.unwrap_or(0))
}

/// Returns the message of `error`. The usual remedy for corrupt data is to run `doctor`, so it is replaced.
fn format_check_error(error: Error) -> String {
    match error.cause {
        Some(ErrorCause::CorruptData) => format!(
            "{}. Keep a copy of the directory. If a record or note is named here, restore a backup, or \
             erase it with `afresh forget ID`; `afresh export` and `afresh backup` copy all the others. If \
             none is named, `afresh reindex` repairs the derived tables",
            error.get_summary()
        ),
        _ => error.message,
    }
}
