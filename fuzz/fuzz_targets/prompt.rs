//! No record, note or reply of a model opens or closes a block of the prompt, or puts a control code in it.
#![no_main]

use std::sync::{Arc, LazyLock};

use afresh::{
    config::HintConfig,
    internals::{HintEvidence, PromptBuilder},
    record::{Mode, Note, NoteKind, Outcome, Record, Status, Step},
};

static PROMPT_BUILDER: LazyLock<PromptBuilder> =
    LazyLock::new(|| PromptBuilder::new(&HintConfig::default(), Vec::new()).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, bytes)) = bytes.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    let mut texts = text.split('|').map(str::to_owned).cycle();
    let mut next_text = || texts.next().unwrap_or_default();
    let (reply, evidence) = (next_text(), build_evidence(&mut next_text));
    let (mode, shrink) = (Mode::ALL[usize::from(choice % 4)], u32::from(choice / 8 % 6));

    PROMPT_BUILDER.parse_judge_reply(&reply);
    let picks = PROMPT_BUILDER.parse_pick_reply(&evidence, &reply);
    assert!(picks.iter().all(|id| evidence.records.iter().any(|record| record.id == *id)));
    let hint = match choice & 4 {
        0 => PROMPT_BUILDER.parse_hint_reply(mode, &evidence, &reply).ok().flatten(),
        _ => PROMPT_BUILDER.extract_hint(mode, &evidence),
    };
    if let Some(hint) = &hint {
        assert_eq!(list_block_names(&hint.reveal().text), ["hint"]);
    }
    let prompt = PROMPT_BUILDER.build_prompt(&evidence, hint.as_ref(), shrink).unwrap();
    let (blocks, truncation) =
        (list_block_names(prompt.reveal()), prompt.shortened().cloned().unwrap_or_default());
    let count_blocks = |name: &str| blocks.iter().filter(|block| **block == name).count();
    assert_eq!(count_blocks("record"), evidence.records.len() - truncation.records_left_out.len());
    assert_eq!(count_blocks("note"), evidence.notes.len() - truncation.notes_left_out.len());
    assert!(count_blocks("memory") <= 1 && count_blocks("hint") <= usize::from(hint.is_some()));
});

fn build_evidence(next_text: &mut impl FnMut() -> String) -> HintEvidence {
    let records =
        [Status::Success, Status::Success, Status::Failure].into_iter().enumerate().map(|(i, status)| {
            Arc::new(Record {
                id: if i == 0 { next_text() } else { format!("case-{i}") },
                task: next_text(),
                context: Some(next_text()),
                actions: vec![Step::with_observation(next_text(), next_text()), Step::new(next_text())],
                outcome: Outcome { detail: Some(next_text()), ..status.into() },
                correction: (status == Status::Failure).then(|| Step::new(next_text())).into_iter().collect(),
                paths: vec![next_text()],
                conditions: [(next_text(), next_text())].into(),
                ..Record::default()
            })
        });
    let records: Vec<_> = records.collect();
    let (id, text, paths) = (next_text(), next_text(), vec![next_text()]);
    let (project, tags) = Default::default();
    HintEvidence {
        task: Record { task: next_text(), context: Some(next_text()), ..Record::default() },
        notes: vec![Note {
            matched: Default::default(),
            id,
            project,
            kind: NoteKind::Fact,
            text,
            paths,
            tags,
            expires: None,
            edits: vec![],
        }],
        successes: records.clone(),
        failures: records[2..].to_vec(),
        records,
        ..HintEvidence::default()
    }
}

/// Returns the names of the blocks in `text`. Panics unless their delimiters are whole lines and balanced.
fn list_block_names(text: &str) -> Vec<&str> {
    assert!(!text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{text:?}");
    let (mut names, mut open) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let lower = line.to_ascii_lowercase();
        let delimiters = lower.matches("<afresh-").count() + lower.matches("</afresh-").count();
        if let (1, Some(name)) = (delimiters, line.strip_prefix("</afresh-")) {
            assert_eq!(open.pop(), name.strip_suffix('>'), "{text}");
        } else if let (1, Some(rest)) = (delimiters, line.strip_prefix("<afresh-")) {
            assert!(matches!(open[..], [] | ["memory"]) && rest.find('>') == Some(rest.len() - 1), "{text}");
            open.extend(rest.split([' ', '>']).next());
            names.extend(open.last());
        } else {
            assert_eq!(delimiters, 0, "{text}");
        }
    }
    assert!(open.is_empty(), "{text}");
    names
}
