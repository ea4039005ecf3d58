//! Tests of the bundled datasets, example configurations, demo and documented commands.

use std::fs;

use walkdir::WalkDir;

use crate::harness::{TestEnvironment, as_text, get_repository_path};

const DEFECT_TASK: &str = "Headphones bought 18 days ago, the right one stopped playing, wants a refund";
const CHANGE_OF_MIND_TASK: &str =
    "Headphones bought 18 days ago, they work fine but she changed her mind, wants a refund";

#[test]
fn defect_and_change_of_mind_with_same_age_get_opposite_hints() {
    let env = TestEnvironment::with_returns_dataset();
    for mode in ["imitation", "strategic", "corrective"] {
        let [defect_response, change_of_mind_response] = [DEFECT_TASK, CHANGE_OF_MIND_TASK]
            .map(|task| env.run_json(&["begin", task, "--mode", mode, "--preview"]));
        let (tip_steps, hint) =
            (defect_response["tips"][0]["steps"].to_string(), as_text(&defect_response["hint"]));
        assert!(
            tip_steps.contains("fault") && tip_steps.contains("warranty") && !tip_steps.contains("refuse"),
            "{hint}"
        );
        let cited = defect_response["tips"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|tip| tip["sources"].as_array().unwrap());
        let cited: Vec<_> = cited.map(|id| env.run_json(&["show", as_text(id)])["record"].clone()).collect();
        let cites = |status, step| {
            cited.iter().any(|r| r["outcome"]["status"] == status && r["actions"].to_string().contains(step))
        };
        assert!(cites("success", "exchange under warranty") && cites("failure", "14-day"), "{hint}");

        let tip_steps = change_of_mind_response["tips"][0]["steps"].to_string();
        assert!(
            tip_steps.contains("refuse") && !tip_steps.contains("warranty"),
            "{}",
            as_text(&change_of_mind_response["hint"])
        );
    }
}

#[test]
fn demo_prints_every_stage_and_leaves_no_files() {
    let env = TestEnvironment::new();
    let stdout = env.run_ok(&["demo"]);
    for label in
        ["Mode ", "drawn with probability", "Records ", "Hint ", "Answer ", "Outcome   success", "Stored "]
    {
        assert!(stdout.contains(label), "{label}: {stdout}");
    }
    assert!(env.list_files("").is_empty());
}

#[test]
fn every_example_configuration_is_valid() {
    let files: Vec<_> =
        fs::read_dir(get_repository_path("configs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 5);
    for file in files {
        TestEnvironment::new().run_ok(&["--config", file.to_str().unwrap(), "stats"]);
    }
}

/// Runs the `sh` code blocks of each page in order, in one temporary directory per page. Only the port is
/// replaced.
#[test]
fn documented_commands_succeed() {
    let pages = WalkDir::new(get_repository_path("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let mut block_count = 0;
    for page in pages.chain([get_repository_path("README.md").into()]) {
        let page = fs::read_to_string(page).unwrap();
        let script: Vec<_> =
            page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        let env = TestEnvironment::new();
        for directory in ["datasets", "configs"] {
            std::os::unix::fs::symlink(get_repository_path(directory), env.get_path(directory)).unwrap();
        }
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        env.run_shell(&format!("set -eux\n{}", script.concat().replace(":7411", &format!(":{port}"))))
            .assert_success();
        block_count += script.len();
    }
    assert!(block_count >= 20);
}
