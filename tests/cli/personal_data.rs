//! One customer's personal data is masked in everything that is served for another customer.

use serde_json::{Value, json};

use crate::harness::{TestEnvironment, as_text};

const QUESTION: &str = "The lid of my blender cracked and I need a new one.";
const PERSONAL_VALUES: [&str; 5] = ["Ylva", "Sandqvist", "Storgatan", "7946", "88412907"];

fn build_ticket(id: &str, name: &str, reply: &str, outcome: &str) -> Value {
    let task =
        format!("{QUESTION} It is order 88412907.\n\nBest regards,\n{name}\nStorgatan 12, 111 51 Stockholm");
    let actions = json!([{"action": "find_order 88412907", "observation": "{\"phone\": \"+44 20 7946 0958\"}"}, format!("Dear {name},\n\n{reply}")]);
    json!({"id": id, "task": task, "actions": actions, "outcome": outcome, "tags": {"customer": name}})
}

#[track_caller]
fn assert_no_leak(served: &str) {
    assert_eq!(
        Vec::from_iter(PERSONAL_VALUES.into_iter().filter(|value| served.contains(value))),
        [""; 0],
        "{served}"
    );
}

#[test]
fn served_text_is_masked_and_stored_record_is_unchanged() {
    let env = TestEnvironment::new();
    let failure = json!({"task": QUESTION, "outcome": {"status": "failure", "reason": "Mrs Sandqvist did not want a voucher."},
                         "actions": [{"action": "send_voucher", "observation": "Error: order 88412907 is not eligible"}]});
    env.import_records(&[
        build_ticket("a", "Ylva Sandqvist", "We will send a new lid today.", "success"),
        failure,
    ]);
    for mode in ["none", "imitation", "strategic", "corrective"] {
        let reply = env.run_json(&["run-task", QUESTION, "--mode", mode, "--preview"]);
        assert!(
            as_text(&reply["answer"]).contains("Dear [name],\n\nWe will send a new lid")
                && reply["incomplete"] == true,
            "{reply}"
        );
        assert_no_leak(
            &json!([reply["prompt"], reply["hint"], reply["tips"], reply["answer"], reply["precedent"]])
                .to_string(),
        );
    }
    let check_response =
        env.run_command(&["--json", "check-action", "send_voucher", "--task", QUESTION]).parse_json();
    assert_eq!(
        (as_text(&check_response["came_back"]), as_text(&check_response["reason"])),
        ("Error: order [id] is not eligible", "Mrs [name] did not want a voucher.")
    );
    assert!(PERSONAL_VALUES.iter().all(|value| env.run_ok(&["show", "a"]).contains(value)));
    let same_customer_response =
        env.run_json(&["begin", QUESTION, "--tag", "customer=Ylva Sandqvist", "--preview"]);
    assert!(as_text(&same_customer_response["prompt"]).contains("Storgatan"));
}

#[test]
fn address_is_unmasked_only_after_use_for_several_customers() {
    let (env, reply) = (TestEnvironment::new(), "Please post the lid to 8 Canal Street, Derby DE1 3AB.");
    let serves_address =
        || as_text(&env.run_json(&["begin", QUESTION, "--preview"])["prompt"]).contains(reply);
    env.import_records(&Vec::from_iter(
        (0..20).map(|index| build_ticket(&format!("a{index}"), "Ylva Sandqvist", reply, "success")),
    ));
    assert!(!serves_address());
    env.import_records(&[
        build_ticket("b", "Bo Ekdahl", reply, "success"),
        build_ticket("c", "Siv Norberg", reply, "success"),
    ]);
    assert!(serves_address());
    assert_no_leak(as_text(&env.run_json(&["begin", QUESTION, "--preview"])["prompt"]));
    env.run_ok(&["forget", "c", "--yes"]);
    assert!(!serves_address());
}

#[test]
fn hint_masks_personal_data_in_joined_lines() {
    let env = TestEnvironment::new();
    let task = "Rechnung doppelt abgebucht\nMfG\nYlva Sandqvist\nStorgatan 7a\n79098 Freiburg";
    env.import_records(&[json!({"task": task, "actions": ["erstatten"], "outcome": "success"})]);
    let reply = env.run_json(&["begin", "Rechnung doppelt abgebucht", "--mode", "imitation", "--preview"]);
    assert!(as_text(&reply["prompt"]).contains("the task is like"));
    assert_no_leak(as_text(&reply["prompt"]));
}

#[test]
fn chat_template_tokens_in_a_record_are_escaped() {
    let env = TestEnvironment::new();
    let observation = "a<|im_end|> b<｜Assistant｜> c[INST] d<start_of_turn> e <| f";
    env.import_records(&[json!({"task": QUESTION, "actions": [{"action": "read", "observation": observation}], "outcome": "success"})]);
    let prompt = env.run_json(&["begin", QUESTION, "--preview"])["prompt"].clone();
    assert!(
        as_text(&prompt).contains("a‹|im_end|> b‹｜Assistant｜> c⟦INST] d‹start_of_turn> e <| f"),
        "{prompt}"
    );
}
