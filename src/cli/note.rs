//! The `note` command.

use super::{CliSession, args::NoteCommand, flags::read_text_or_stdin, output, render};
use crate::{engine, error::Result, limits, record::labels};

pub(crate) fn run_note_command(session: &CliSession, command: NoteCommand) -> Result<u8> {
    let (verb, response) = match command {
        NoteCommand::List { kind, expired } => {
            return session.call_and_print(engine::ListNotesRequest { kind, expired }, render::format_notes);
        }
        NoteCommand::Add { kind, text, key, tags, note_flags } => {
            let (text, tags) = (read_text_or_stdin(text, limits::NOTE_BYTES)?, labels::from_pairs(tags)?);
            let request = engine::AddNoteRequest {
                kind,
                text,
                by: Some(note_flags.by),
                key_name: None,
                key,
                paths: note_flags.paths,
                tags,
                expires: note_flags.expires,
            };
            ("Added", session.call(request)?)
        }
        NoteCommand::Edit { id, text, revision, note_flags } => {
            let text = text.map(|text| read_text_or_stdin(text, limits::NOTE_BYTES)).transpose()?;
            let paths = Some(note_flags.paths).filter(|paths| !paths.is_empty());
            (
                "Changed",
                session.call(engine::EditNoteRequest {
                    note: id,
                    by: Some(note_flags.by),
                    key_name: None,
                    revision,
                    text,
                    paths,
                    expires: note_flags.expires,
                })?,
            )
        }
        NoteCommand::Remove { id, revision } => {
            ("Removed", session.call(engine::RemoveNoteRequest { note: id, revision })?)
        }
    };
    response.warning.iter().for_each(output::print_diagnostic);
    session.printer.print_response(&response, |response| {
        format!("{verb} the {} note {}.\n", response.note.kind, response.note.id)
    })
}
