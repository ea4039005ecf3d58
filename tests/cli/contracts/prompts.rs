//! The delimiters of prompts, and the templates that a user can override.

use regex::Regex;

use super::{
    snapshot::{SnapshotLines, assert_contains_snapshot},
    stores::restore_embedded_store,
};
use crate::{
    harness::{KETTLE_TASK, as_text},
    mock_model::{MockResponse, MockServer},
};

const MODES: [&str; 4] = ["none", "imitation", "strategic", "corrective"];
const TEMPLATE_VARIABLES: [(&str, &[&str]); 11] = [
    ("memory", &["notes", "records", "parts", "hint", "shortened", "task_follows"]),
    ("hint", &["mode", "contrast"]),
    ("imitation", &["mode", "contrast"]),
    ("strategic", &["mode", "contrast"]),
    ("corrective", &["mode", "contrast"]),
    ("answer", &[]),
    ("question", &["prompt"]),
    ("pick", &["k"]),
    ("judge", &[]),
    ("read", &["failed", "thoughts"]),
    ("rewrite", &["opposed"]),
];

#[test]
fn prompt_of_each_mode_has_the_released_delimiters() {
    let (env, mut lines) = (restore_embedded_store(), SnapshotLines::new());
    let tag_pattern = Regex::new(r"(?m)^<(/?afresh-[a-z]+)(.*)>$").unwrap();
    let attribute_pattern = Regex::new(r#" ([a-z_-]+)=""#).unwrap();
    for mode in MODES {
        let response = env.run_json(&["--seed", "1", "begin", KETTLE_TASK, "--mode", mode, "--preview"]);
        let prompt = as_text(&response["prompt"]);
        assert!(prompt.starts_with("<afresh-memory>") && prompt.ends_with(KETTLE_TASK), "{prompt}");
        for tag in tag_pattern.captures_iter(prompt) {
            lines.insert(format!("{mode} <{}>", &tag[1]));
            let attributes = attribute_pattern.captures_iter(&tag[2]);
            lines.extend(attributes.map(|attribute| format!("<{} {}>", &tag[1], &attribute[1])));
        }
    }
    assert_contains_snapshot("prompt-delimiters.txt", &lines);
}

#[test]
fn template_overrides_are_rendered_with_every_released_variable() {
    let mut env = restore_embedded_store();
    for (name, variables) in TEMPLATE_VARIABLES {
        // An undefined variable is a rendering error.
        let values: String = variables.iter().map(|variable| format!(" {{{{ {variable} }}}}")).collect();
        let include = if name == "hint" { "{% include mode ~ '.j2' %}" } else { "" };
        env.write_file(&format!("templates/{name}.j2"), format!("override-of-{name}{values}{include}"));
    }
    let server = MockServer::for_environment(&mut env, |_| {
        MockResponse::from_content("exchange it\nVerdict: success")
    });
    env.set_config("[model]\npick = true\n[hint]\ntemplates = 'templates'");
    for mode in MODES {
        env.run_ok(&["run-task", KETTLE_TASK, "--mode", mode, "--run", mode]);
    }
    env.run_ok(&["outcome", "none", "--judge"]);
    env.run_ok(&["show", "drip", "--closely"]);
    env.run_ok(&[
        "audit",
        &env.write_file(
            "rules.md",
            "- Always run `attach the invoice`.\n- Always collect it.\n- Never refuse the refund.\n",
        ),
    ]);
    let request_bodies: String = server.requests().iter().map(|request| request.body.to_string()).collect();
    for (name, _) in TEMPLATE_VARIABLES {
        assert!(request_bodies.contains(&format!("override-of-{name}")), "{name}.j2 was not rendered");
    }
}
