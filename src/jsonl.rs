//! The JSON-lines front end: one request per input line, one response per output line.
//!
//! A request that calls no remote server is executed as it is read, so a stream of such requests takes effect
//! in order. A request that may call one runs on its own thread, and delays only the requests that must
//! follow it.

use std::{
    io::{self, BufRead, Write},
    sync::{Arc, OnceLock, mpsc},
    thread::{self, Scope},
};

use parking_lot::Mutex;

use crate::{
    api::{ApiRequest, MemoryService, RequestEnvelope, ResponseEnvelope},
    json::to_json_line,
    limits,
    text::lines::LineReader,
};

/// Reading pauses while this many requests are in flight.
const MAX_IN_FLIGHT_REQUESTS: usize = 64;
/// Reading pauses while the in-flight requests exceed this total size.
const MAX_IN_FLIGHT_BYTES: usize = 2 * limits::LINE_BYTES.max;

/// A request that runs on its own thread.
struct InFlightRequest {
    /// True if the request has no `id`. Such requests are answered in order, because nothing else
    /// distinguishes their responses.
    is_anonymous: bool,
    /// The project and the run or record id that the request refers to.
    target: Option<(String, String)>,
    /// True if the request retracts or erases records. It runs after every earlier request and before every
    /// later one.
    is_barrier: bool,
    byte_count: usize,
    completed: OnceLock<()>,
}

struct JsonlSession<'a, W> {
    service: &'a dyn MemoryService,
    output: Mutex<W>,
    write_error: OnceLock<io::Error>,
}

/// Serves requests until `input` ends or `output` is closed, then waits for the in-flight requests.
pub(crate) fn serve_requests(
    service: &dyn MemoryService,
    input: impl BufRead,
    output: impl Write + Send,
) -> io::Result<()> {
    let session = JsonlSession { service, output: Mutex::new(output), write_error: OnceLock::new() };
    thread::scope(|scope| session.read_requests(input, scope))?;
    session.write_error.into_inner().map_or(Ok(()), Err)
}

impl<W: Write + Send> JsonlSession<'_, W> {
    fn read_requests<'scope>(
        &'scope self,
        input: impl BufRead,
        scope: &'scope Scope<'scope, '_>,
    ) -> io::Result<()> {
        let (mut lines, mut in_flight) = (LineReader::new(input), Vec::<Arc<InFlightRequest>>::new());
        let (completion_sender, completion_receiver) = mpsc::sync_channel(1);
        while self.write_error.get().is_none()
            && let Some(line) = lines.next_line()?
        {
            let line = line.map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii());
            let byte_count = match line {
                Ok([]) => continue,
                Ok(line) => line.len(),
                Err(_) => 0,
            };
            let envelope = RequestEnvelope::parse(line);
            let request = envelope.request.as_ref().ok();
            let target = request.and_then(|request| {
                Some((self.resolve_project(&envelope).to_owned(), request.get_target_id()?.to_owned()))
            });
            let pending = Arc::new(InFlightRequest {
                is_anonymous: envelope.id.is_none(),
                target,
                is_barrier: matches!(request, Some(ApiRequest::Forget(_) | ApiRequest::Retract(_))),
                byte_count,
                completed: OnceLock::new(),
            });

            in_flight.retain(|pending| pending.completed.get().is_none());
            let predecessors: Vec<_> =
                in_flight.iter().filter(|other| pending.must_follow(other)).cloned().collect();
            if predecessors.is_empty()
                && !request.is_some_and(|request| request.may_call_remote_server(&self.service.get_info()))
            {
                self.execute_and_respond(envelope);
            } else {
                in_flight.push(Arc::clone(&pending));
                let completion_sender = completion_sender.clone();
                scope.spawn(move || {
                    predecessors.into_iter().for_each(|other| *other.completed.wait());
                    self.execute_and_respond(envelope);
                    pending.completed.get_or_init(|| ());
                    let _ = completion_sender.try_send(());
                });
            }
            while in_flight.len() >= MAX_IN_FLIGHT_REQUESTS
                || in_flight.iter().map(|pending| pending.byte_count).sum::<usize>() > MAX_IN_FLIGHT_BYTES
            {
                let _ = completion_receiver.recv();
                in_flight.retain(|pending| pending.completed.get().is_none());
            }
            self.service.schedule_maintenance();
        }
        Ok(())
    }

    fn resolve_project<'a>(&'a self, envelope: &'a RequestEnvelope) -> &'a str {
        envelope.project.as_deref().unwrap_or(self.service.get_info().default_project)
    }

    fn execute_and_respond(&self, envelope: RequestEnvelope) {
        let project = self.resolve_project(&envelope).to_owned();
        let result = envelope
            .request
            .and_then(|request| crate::error::catch_panic(|| self.service.execute(&project, request)));
        let line = to_json_line(&ResponseEnvelope::new(
            envelope.id.as_ref(),
            result.as_ref().ok(),
            result.as_ref().err(),
        ));
        let mut output = self.output.lock();
        if let Err(error) = output.write_all(line.as_bytes()).and_then(|()| output.flush()) {
            self.write_error.get_or_init(|| error);
        }
    }
}

impl InFlightRequest {
    fn must_follow(&self, earlier: &Self) -> bool {
        let has_same_target = self.target.is_some() && self.target == earlier.target;
        has_same_target || self.is_anonymous && earlier.is_anonymous || self.is_barrier || earlier.is_barrier
    }
}
