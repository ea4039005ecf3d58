//! Reconciles an incoming record with a stored copy that was redacted by other rules.

use super::AdmissionPolicy;
use crate::{
    privacy::secrets::is_same_source,
    record::{Record, Step},
};

impl Record {
    /// Replaces each text of this record with that of `stored` if the two differ only in what was redacted.
    ///
    /// Call it before comparing the two, so that a change to the redaction rules causes no conflict or
    /// duplicate.
    pub(crate) fn adopt_stored_redaction(&mut self, stored: &Self) {
        adopt_text(&mut self.task, &stored.task);
        adopt_optional_text(&mut self.context, &stored.context);
        adopt_optional_text(&mut self.outcome.detail, &stored.outcome.detail);
        adopt_optional_text(&mut self.outcome.reason, &stored.outcome.reason);
        self.paths.iter_mut().zip(&stored.paths).for_each(|(path, stored)| adopt_text(path, stored));
        adopt_steps(&mut self.actions, &stored.actions);
        adopt_steps(&mut self.correction, &stored.correction);
        for (labels, stored) in [(&mut self.tags, &stored.tags), (&mut self.conditions, &stored.conditions)] {
            for (key, value) in labels {
                let is_redaction_of =
                    |plaintext: &str, redacted: &str| AdmissionPolicy::hash_label(plaintext) == redacted;
                if let Some(stored) = stored.get(key).filter(|stored_value| {
                    is_redaction_of(stored_value, value) || is_redaction_of(value, stored_value)
                }) {
                    value.clone_from(stored);
                }
            }
        }
    }
}

fn adopt_steps(steps: &mut [Step], stored: &[Step]) {
    for (step, stored) in steps.iter_mut().zip(stored) {
        adopt_text(&mut step.action, &stored.action);
        adopt_optional_text(&mut step.observation, &stored.observation);
    }
}

fn adopt_optional_text(text: &mut Option<String>, stored: &Option<String>) {
    if let (Some(text), Some(stored)) = (text, stored) {
        adopt_text(text, stored);
    }
}

fn adopt_text(text: &mut String, stored: &str) {
    if text != stored && is_same_source(stored, text) {
        stored.clone_into(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adopt_stored_redaction_equalizes_records_unless_edited() {
        let build_record = |task: &str, observation: &str| Record {
            task: task.to_owned(),
            actions: vec![Step::with_observation("go test", observation)],
            ..Record::default()
        };
        let stored = build_record("Mein Passwort ist Kettle4Moss.", "--- PASS: [redacted] (0.00s)");
        for (duration, is_equal) in [("0.00s", true), ("0.25s", false)] {
            let mut incoming =
                build_record("Mein Passwort ist [redacted].", &format!("--- PASS: TestSum2 ({duration})"));
            incoming.adopt_stored_redaction(&stored);
            assert_eq!(incoming == stored, is_equal);
        }
    }
}
