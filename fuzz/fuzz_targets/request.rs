//! Any line parses as a request or gives an invalid-input error, and either can be answered on one line.
#![no_main]

use afresh::internals::{ResponseEnvelope, parse_request_line};

fn check_line(line: &[u8]) {
    let (id, error) = parse_request_line(line);
    assert!(error.as_ref().is_none_or(|error| error.code.exit_status() == 2 && !error.message.is_empty()));
    let reply =
        serde_json::to_string(&ResponseEnvelope::<()>::new(id.as_ref(), None, error.as_ref())).unwrap();
    assert!(!reply.contains('\n'));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_line(bytes);
    // The same bytes as the fields of an operation, which chance alone would seldom reach.
    if let Some((&choice, fields)) = bytes.split_first() {
        let names = afresh::internals::OPERATIONS.map(|op| op.name);
        let start = format!(r#"{{"op":"{}""#, names[usize::from(choice) % names.len()]);
        check_line(&[start.as_bytes(), fields, b"}"].concat());
    }
});
