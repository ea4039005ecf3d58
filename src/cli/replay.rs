//! The `replay` command.

use super::{CliSession, args, import, output, process, render};
use crate::{
    engine::{EpisodeResult, ReplaySession},
    error::{Error, ErrorCode, Result},
    formats::{self, ImportEvent, ImportedItem},
    json::to_json_line,
};

pub(crate) fn run_replay(session: &CliSession, arguments: &args::ReplayArgs) -> Result<u8> {
    let temp_directory = process::create_temp_directory()?;
    let mut replay = ReplaySession::new(
        session.engine.get_config(),
        &temp_directory.path().join("store"),
        arguments.mode,
    )?;
    if arguments.dead_ends {
        replay.measure_dead_ends();
    }
    let progress_bar = output::create_progress_bar("Replaying {wide_bar} {bytes}/{total_bytes}");
    // The JSON output is one object whose `log` array is streamed, one episode at a time.
    let is_json = session.printer.json;
    let mut print_episode = |episode: &EpisodeResult| {
        let text = match (is_json, episode.episode) {
            _ if arguments.summary => return Ok(()),
            (false, _) => render::format_episode(episode),
            (true, 1) => format!("{{\"log\":[\n{}", to_json_line(episode)),
            (true, _) => format!(",{}", to_json_line(episode)),
        };
        let is_pipe_open = progress_bar.suspend(|| output::print_stdout(&text))?;
        if is_pipe_open {
            Ok(())
        } else {
            Err(Error::new(ErrorCode::Interrupted, "standard output was closed"))
        }
    };
    let mut rejected_count = 0;
    let read_result = formats::read_files(&arguments.paths, &arguments.options, &mut |event| {
        let event = match event {
            ImportEvent::Item(location, ImportedItem::Record(input)) => match replay.add_episode(input) {
                Ok(()) if replay.is_batch_full() => return replay.replay_batch(&mut print_episode).map(drop),
                Ok(()) => return Ok(()),
                Err(error) => ImportEvent::Rejected(location, error),
            },
            other => other,
        };
        rejected_count += u64::from(matches!(event, ImportEvent::Rejected(..)));
        import::report_read_event(&progress_bar, event);
        Ok(())
    });
    let totals = match read_result.and_then(|()| replay.replay_batch(&mut print_episode)) {
        Err(Error { code: ErrorCode::Interrupted, .. }) => return Ok(0),
        totals => totals?,
    };
    progress_bar.finish_and_clear();
    output::print_stdout(&match (is_json, arguments.summary || totals.episodes == 0) {
        (false, _) => render::format_replay_totals(totals),
        (true, true) => to_json_line(totals),
        (true, false) => to_json_line(totals).replacen('{', "],", 1),
    })?;
    Ok(if rejected_count > 0 { ErrorCode::Invalid.exit_status() } else { 0 })
}
