//! Admission is idempotent, and never admits a hint block.
#![no_main]

use afresh::{
    config::AdmissionPolicy,
    record::{Outcome, Record, Step},
};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, bytes)) = bytes.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    let texts: Vec<String> = text.split('|').map(str::to_owned).collect();
    let steps =
        || texts.chunks(2).map(|pair| Step { action: pair[0].clone(), observation: pair.get(1).cloned() });
    let mut record = Record { id: "r".into(), project: "p".into(), task: "t".into(), ..Record::default() };
    match choice % 8 {
        0 => (record.task, record.context) = (texts[0].clone(), texts.get(1).cloned()),
        1 => record.paths = texts,
        2 => record.tags = steps().map(|pair| (pair.action, pair.observation.unwrap_or_default())).collect(),
        3 => record.outcome = Outcome { detail: Some(text.into_owned()), ..Outcome::default() },
        4 => record.correction = steps().collect(),
        5 => record.actions = texts.iter().map(Step::new).collect(),
        _ => record.actions = steps().collect(),
    }
    let admission = AdmissionPolicy { redact: choice & 8 == 0, keep_thoughts: choice & 16 != 0 };
    let Ok(admitted) = admission.admit_record(record) else { return };
    assert_eq!(admission.admit_record(Record::clone(&admitted)).as_ref(), Ok(&admitted));
    assert!(!contains_hint(&serde_json::to_value(&*admitted).unwrap()), "{admitted:?}");
});

/// Returns true if any string in `value` has a whole hint block, or its opening tag as afresh writes it.
fn contains_hint(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let text = text.to_ascii_lowercase();
            let has_whole_block =
                text.split_once("<afresh-hint>").is_some_and(|(_, rest)| rest.contains("</afresh-hint>"));
            has_whole_block
                || text.contains("<afresh-hint>\n")
                || text.contains(r#"<afresh-hint mode="imitation">"#)
        }
        Value::Array(items) => items.iter().any(contains_hint),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| contains_hint(&key.as_str().into()) || contains_hint(value))
        }
        _ => false,
    }
}
