//! Tests of `import`, `export` and `replay`.

use serde_json::{Value, json};

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text, count_trials, get_ids, get_repository_path};

pub fn get_import_counts(reply: &Value) -> [u64; 6] {
    ["records", "successes", "failures", "unknown", "duplicates", "rejected"]
        .map(|name| reply[name].as_u64().unwrap())
}

#[test]
fn export_round_trip_preserves_bytes_and_mode_probabilities() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&[
        "import",
        &get_repository_path("tests/fixtures/logs/records.jsonl"),
        &get_repository_path("datasets/ci-repair.jsonl"),
    ]);
    for run in ["a", "b", "open"] {
        env.run_ok(&["begin", KETTLE_TASK, "--run", run, "--tag", "channel=mail"]);
    }
    env.run_ok(&[
        "finish",
        "b",
        "--action",
        "refuse",
        "--outcome",
        "failure",
        "--score",
        "0.1",
        "--correction",
        "exchange",
    ]);
    env.run_ok(&["finish", "a", "--action", "exchange"]);
    env.run_ok(&["outcome", "a", "success"]);
    env.run_ok(&["retract", "other"]);
    env.run_ok(&["--project", "lab", "note", "add", "fact", "Kettles boil"]);
    env.run_with_stdin(
        &["import", "-", "--keep-thoughts"],
        r#"{"task": "t", "actions": ["think: hm", "go"]}"#,
    )
    .assert_success();

    let (exported, copy) = (env.export(), TestEnvironment::new());
    copy.run_with_stdin(&["import", "-", "--keep-thoughts"], &exported).assert_success();
    assert_eq!(copy.export(), exported);
    assert_eq!(count_trials(&copy.run_json(&["stats"])), 2);
    let get_probabilities = |env: &TestEnvironment| {
        env.run_json(&["explain", KETTLE_TASK])["modes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|mode| format!("{:.4}", mode["probability"].as_f64().unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(get_probabilities(&copy), get_probabilities(&env));
    assert_eq!(
        env.run_with_stdin(&["--json", "import", "-"], &exported).assert_success().parse_json()["records"],
        0
    );
    assert_eq!(env.export(), exported);
}

#[test]
fn export_with_kept_thoughts_reimports_without_flag() {
    let (env, copy) = (TestEnvironment::new(), TestEnvironment::new());
    env.run_with_stdin(
        &["import", "-", "--keep-thoughts"],
        r#"{"task": "Open it", "actions": ["think: hm", "go"], "outcome": true}"#,
    )
    .assert_success();
    copy.run_with_stdin(&["import", "-"], &env.export()).assert_success();
    assert!(copy.export().contains("think: hm") && copy.export() == env.export());
    assert!(!copy.run_json(&["begin", "Open it"]).to_string().contains("think: hm"));
}

#[test]
fn import_rejects_invalid_line_with_location_and_stores_valid_lines() {
    let env = TestEnvironment::with_sample_records();
    let lines = [
        r#"{"task": "a"}"#,
        r#"{"task": "b", "outcome": "sucess"}"#,
        r#"{"task": ""}"#,
        r#"{"id": "good", "task": "c"}"#,
    ];
    let file = env.write_file("log.jsonl", lines.join("\n"));
    let output = env
        .run_command(&["--json", "import", &file])
        .assert_failure(2, &["log.jsonl:2", "log.jsonl:3", "log.jsonl:4"]);
    assert_eq!(get_import_counts(&output.parse_json()), [1, 0, 0, 1, 0, 3]);
}

#[test]
fn import_ignores_unknown_field_unless_it_resembles_known_field() {
    let import = |extra_fields: &str| {
        TestEnvironment::new().run_with_stdin(
            &["import", "--dry-run", "-"],
            &format!(r#"{{"task": "a", "actions": ["b"], {extra_fields}}}"#),
        )
    };
    assert!(
        import(r#""outcome": true, "remarks": "x""#)
            .assert_success()
            .stderr
            .contains("ignored fields: remarks")
    );
    import(r#""outcome": false, "corection": ["c"]"#).assert_failure(2, &["corection"]);
    import(r#""result": "success""#).assert_failure(2, &["result"]);
}

#[test]
fn reimport_adds_only_new_data_and_keeps_revised_outcome() {
    let env = TestEnvironment::new();
    let table = "Ticket;Subject;Resolution;Result\n1;Kettle leaks;exchange;success\n2;Lid is stuck;;\n";
    assert_eq!(
        get_import_counts(&env.run_json(&["import", &env.write_file("may.csv", table)])),
        [2, 1, 0, 1, 0, 0]
    );
    let kettle_id = &get_ids(&env.run_json(&["search", "Kettle leaks"])["records"])[0];
    env.run_ok(&["outcome", kettle_id, "failure"]);
    let extended_table =
        table.replace("stuck;;", "stuck;oil it;success") + "3;Cable is frayed;replace;failure\n";
    let second_import = env.run_json(&["import", &env.write_file("june.csv", extended_table)]);
    assert_eq!(
        (get_import_counts(&second_import), &second_import["updated"]),
        ([1, 0, 1, 0, 1, 0], &json!(1))
    );
    assert_eq!(env.run_json(&["show", kettle_id])["record"]["outcome"]["status"], "failure");
    assert_eq!(
        get_import_counts(
            &env.run_json(&[
                "import",
                &env.write_file("b.csv", "Ticket,Subject\n1,Another desk's first row\n")
            ])
        )[0],
        1
    );
    assert_eq!(count_trials(&env.run_json(&["stats"])), 0);
}

#[test]
fn interrupted_import_completes_on_rerun() {
    let env = TestEnvironment::new();
    let lines: Vec<_> = (0..1500)
        .map(|i| {
            format!(
                "{}\n",
                json!({"task": format!("Task {}", i % 7), "actions": [format!("step {}", i % 9)]})
            )
        })
        .collect();
    let mut child = env.spawn_afresh(&["import", "-"]);
    std::io::Write::write_all(
        child.stdin.as_mut().unwrap(),
        (lines[..1499].concat() + &" ".repeat(1 << 20)).as_bytes(),
    )
    .unwrap();
    crate::harness::wait_until(|| env.run_json(&["stats"])["records"] != 0);
    child.kill().unwrap();
    child.wait().unwrap();
    let response = env.run_json(&["import", &env.write_file("log.jsonl", lines.concat())]);
    assert!(response["duplicates"] != 0 && env.run_json(&["stats"])["records"] == 1500, "{response}");
}

#[test]
fn import_dry_run_prints_first_records_and_stores_nothing() {
    let env = TestEnvironment::new();
    let output = env
        .run_command(&["import", "--dry-run", &get_repository_path("datasets/ci-repair.jsonl")])
        .assert_success();
    assert!(
        output.stderr.contains("read as afresh")
            && output.stdout.contains("ci-3")
            && output.stdout.contains("Would store 40 records"),
        "{output:#?}"
    );
    assert!(!env.get_path("store").exists());
}

#[test]
fn csv_export_escapes_formulas_and_round_trips() {
    let (env, copy) = (TestEnvironment::with_sample_records(), TestEnvironment::new());
    env.import_records(&[json!({"id": "007", "task": "=HYPERLINK(\"x\")", "actions": ["+1", "two\nlines"], "at": "2026-01-01"})]);
    env.run_ok(&["outcome", "007", "success"]);
    env.run_ok(&["export", "--format", "csv", "--output", "out.csv"]);
    assert!(
        std::fs::read_to_string(env.get_path("out.csv"))
            .unwrap()
            .contains(r#""'007","default","'2026-01-01T00:00:00Z","'=HYPERLINK"#)
    );
    copy.run_ok(&["import", env.get_path("out.csv").to_str().unwrap()]);
    assert_eq!(copy.export(), env.export());
}

#[test]
fn replay_serves_only_earlier_episodes_and_leaves_store_unchanged() {
    let env = TestEnvironment::with_sample_records();
    let original_export = env.export();
    let build_episode = |id: &str, task: &str, action: &str, is_success| {
        json!({"id": id, "task": task, "actions": [action], "outcome": is_success}).to_string()
    };
    let log = [
        build_episode("1", KETTLE_TASK, "refuse the request", false),
        build_episode("2", KETTLE_TASK, "refuse the request", false),
        build_episode("3", KETTLE_TASK, "exchange under warranty", true),
        build_episode("4", "Translate this poem into Portuguese", "translate", true),
        build_episode("5", KETTLE_TASK, "exchange under warranty", true),
    ];
    let file = env.write_file("log.jsonl", log.join("\n"));
    let replay = env.run_json(&["replay", &file, "--mode", "imitation"]);
    assert_eq!([0, 1, 3].map(|i| get_ids(&replay["log"][i]["records"]).len()), [0, 1, 0]);
    assert!(as_text(&replay["log"][4]["hint"]).contains("exchange under warranty"));
    let get_totals = |system: &str| {
        ["shown_records", "with_precedent", "top_precedent_right", "failures_foreseen"]
            .map(|name| replay[system][name].clone())
    };
    assert_eq!(
        (get_totals("afresh"), get_totals("cosine")),
        ([3, 1, 1, 1].map(Value::from), [4, 2, 1, 1].map(Value::from))
    );
    assert!(
        env.run_ok(&["replay", &file]).contains("cannot show whether a hint would have changed an outcome")
    );
    assert!(env.export() == original_export && env.list_files("tmp").is_empty());
}

#[test]
fn replay_hides_later_outcomes_and_counts_out_of_order_episodes() {
    let build_episode = |id, at| json!({"id": id, "task": KETTLE_TASK, "actions": ["exchange"], "at": at});
    let late_outcome = json!({"id": "a", "task": KETTLE_TASK, "actions": ["refuse"], "outcome": false, "at": "2026-01-01", "judged_at": "2026-06-01"});
    let log = [
        late_outcome.clone(),
        late_outcome,
        build_episode("b", "2026-02-01"),
        build_episode("c", "2026-07-01"),
        build_episode("d", "2026-03-01"),
    ];
    let log = log.map(|line| line.to_string()).join("\n");
    let replay =
        TestEnvironment::new().run_with_stdin(&["--json", "replay", "-"], &log).assert_success().parse_json();
    assert_eq!([1, 2].map(|i| as_text(&replay["log"][i]["records"][0]["outcome"])), ["unknown", "failure"]);
    assert_eq!([&replay["duplicates"], &replay["out_of_order"]], [1, 1]);
    assert_eq!(
        get_import_counts(
            &TestEnvironment::new()
                .run_with_stdin(&["--json", "import", "--dry-run", "-"], &log)
                .parse_json()
        ),
        [4, 0, 1, 3, 1, 0]
    );
}

#[test]
fn import_of_distinct_rows_with_same_id_and_subject_creates_separate_records() {
    let env = TestEnvironment::new();
    let import = |name, row: &str| {
        env.run_json(&[
            "import",
            &env.write_file(name, format!("id,subject,description,resolution,status\n{row}\n")),
        ])
    };
    let rows = [
        "1,Refund,Kettle leaks,exchange,solved",
        "1,Refund,Shoes too small,exchange,solved",
        "1,Refund,Kettle leaks,refuse,failed",
    ];
    for (stored_count, duplicates) in [(1, 0), (0, 1)] {
        for row in rows {
            let reply = import("sheet.csv", row);
            assert_eq!(
                [&reply["records"], &reply["duplicates"], &reply["updated"]],
                [stored_count, duplicates, 0],
                "{row}"
            );
        }
    }
}

#[test]
fn import_of_ticket_in_several_exports_is_idempotent_and_keeps_outcome_with_steps() {
    let env = TestEnvironment::new();
    let write_export = |name, state| {
        env.write_file(
            name,
            format!("Ticket,Subject,Date,Resolution,Status\n1,Bell broken,2026-09-18,{state}\n"),
        )
    };
    let files = [
        write_export("a.csv", "sent one,failed"),
        write_export("b.csv", "sent two,solved"),
        write_export("c.csv", "ask for a photo,open"),
    ];
    for _ in 0..3 {
        env.run_ok(&["import", &files[0], &files[1], &files[2]]);
        let record: Value = serde_json::from_str(&env.export()).unwrap();
        assert_eq!(
            (as_text(&record["actions"][0]["action"]), as_text(&record["outcome"]["status"])),
            ("sent two", "success")
        );
    }
}

#[test]
fn reimport_with_extra_map_updates_records_and_skips_erased_rows() {
    let env = TestEnvironment::new();
    let rows = "Subject,Fix,Client,Came in\nTyre flat,tube,c-1,2026-09-18\nTyre flat,patch,c-2,2026-09-19\n";
    let file = env.write_file("a.csv", rows);
    let mut command = vec!["import", &file];
    assert_eq!(env.run_json(&command)["records"], 2);
    for map in ["tag.customer=Client", "date=Came in"] {
        command.extend(["--map", map]);
        let reply = env.run_json(&command);
        assert_eq!([&reply["records"], &reply["updated"]], [0, 2], "{map}");
    }
    env.run_ok(&["forget", "--yes", "--tag", "customer=c-2"]);
    command.extend(["--map", "actions=Fix"]);
    assert_eq!(env.run_json(&command)["erased"], 1);
    let record: Value = serde_json::from_str(&env.export()).unwrap();
    assert_eq!(
        (as_text(&record["actions"][0]["action"]), as_text(&record["tags"]["customer"])),
        ("tube", "c-1")
    );
}

#[test]
fn import_with_extra_map_does_not_merge_rows_of_different_files() {
    let env = TestEnvironment::new();
    let [january, february] = ["yes", "no"].map(|outcome| {
        env.write_file(&format!("{outcome}.csv"), format!("Subject,Urteil\nTyre flat,{outcome}\n"))
    });
    env.run_ok(&["import", &january]);
    for file in [january, february] {
        env.run_ok(&["import", &file, "--map", "outcome=Urteil"]);
    }
    let stats = env.run_json(&["stats"]);
    assert_eq!([&stats["records"], &stats["successes"], &stats["failures"]], [2, 1, 1]);
}

#[test]
fn import_of_other_customer_with_same_id_date_and_subject_creates_new_record() {
    let env = TestEnvironment::new();
    let files = ["Ann,failed", "Bo,solved"].map(|cells| {
        env.write_file(
            &format!("{cells}.csv"),
            format!("ID,Date,Subject,Customer,Status\n1,2026-03-14,Refund,{cells}\n"),
        )
    });
    for stored_count in [2, 0] {
        let reply = env.run_json(&["import", &files[0], &files[1]]);
        assert_eq!([&reply["records"], &reply["updated"]], [stored_count, 0]);
    }
}
