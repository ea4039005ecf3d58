//! Tests specific to the PostgreSQL store. `.ci/postgres` starts the server that they need. With
//! `AFRESH_TEST_BACKEND=postgres`, the other tests use it too.

use std::{
    collections::BTreeSet,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    database::TestDatabase,
    harness::{KETTLE_TASK, TestEnvironment, count_trials, get_ids, get_repository_path, wait_until},
};

fn create_environment(database: &TestDatabase) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.set_variable("AFRESH_STORE", &database.url);
    env
}

fn get_server_directory() -> String {
    std::env::var("AFRESH_TEST_POSTGRES_DIRECTORY")
        .expect("AFRESH_TEST_POSTGRES_DIRECTORY must be set; run `.ci/postgres start`")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn migration_round_trip_preserves_trials_notes_and_lineage() {
    let (source, database, round_trip) =
        (TestEnvironment::with_sample_records(), TestDatabase::new(), TestEnvironment::new());
    source.run_ok(&["note", "add", "fact", "Kettles of batch 7 leak"]);
    for check in ["true", "false"] {
        source.run_ok(&["--project", "other", "begin", KETTLE_TASK]);
        source.run_command(&["run-task", KETTLE_TASK, "--check", check]);
    }
    let postgres_env = create_environment(&database);
    postgres_env.run_with_stdin(&["import", "-"], &source.export()).assert_success();
    round_trip.run_with_stdin(&["import", "-"], &postgres_env.export()).assert_success();
    postgres_env.run_ok(&["backup", "copy"]);
    assert!(
        [postgres_env.export(), round_trip.export(), postgres_env.run_ok(&["--store", "copy", "export"])]
            .iter()
            .all(|export| *export == source.export())
    );
    for command in [&["stats"][..], &["trace", "good"], &["report"]] {
        assert_eq!(postgres_env.run_json(command), source.run_json(command));
    }
    assert!(
        count_trials(&postgres_env.run_json(&["stats"])) == 2
            && postgres_env.run_json(&["doctor"])["healthy"] == true
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn connection_verifies_tls_and_never_prints_password() {
    let (database, mut env) = (TestDatabase::new(), TestEnvironment::new());
    env.set_variable("RUST_LOG", "trace");
    let (url, root_certificate) = (&database.url, format!("sslrootcert={}/ca.pem", get_server_directory()));
    let password = url.split([':', '@']).nth(2).unwrap();
    for (store, status, phrase) in [
        (format!("{url}?sslmode=verify-full&{root_certificate}"), 0, "ok   store"),
        (format!("{url}?sslmode=require"), 3, "sslrootcert"),
        (format!("{}?{root_certificate}", url.replace("127.0.0.1", "localhost")), 3, "not valid for name"),
        (url.replace(password, &format!("{password}x")), 2, "password"),
        (format!("{url}x"), 2, "does not exist"),
        (format!("{url}?novel=1"), 2, "cannot be read"),
    ] {
        let output = env.run_command(&["--store", &store, "doctor"]);
        let combined_output = format!("{}{}", output.stdout, output.stderr);
        assert!(
            output.status == status
                && combined_output.contains(phrase)
                && !combined_output.contains(password),
            "{output:#?}"
        );
    }
    env.set_config(&format!("store = \"{}\"", url.replace(&format!(":{password}"), "")));
    env.set_variable("PGPASSWORD", password)
        .run_shell("unset AFRESH_STORE; afresh begin hello")
        .assert_success();
    assert_eq!(create_environment(&database).run_json(&["stats"])["awaiting"], 1);
    assert!(!create_environment(&database).run_ok(&["--help"]).contains(password));
}

/// Restarts the PostgreSQL server, so it must not run concurrently with other tests.
#[test]
#[ignore = "needs PostgreSQL to itself"]
fn engine_kill_and_database_crash_lose_no_acknowledged_runs() {
    const RUN_COUNT: usize = 240;
    let database = TestDatabase::new();
    let env = create_environment(&database);
    let engines = [(); 3].map(|()| env.start_server(&[]));
    let (next_index, finished, retry_count) =
        (AtomicUsize::new(0), Mutex::new(BTreeSet::new()), AtomicUsize::new(0));
    // Each retry goes to the next engine, as with a load balancer.
    let send = |first_engine: usize, op: &str, body: &Value| {
        for engine in engines.iter().cycle().skip(first_engine % 3).take(3_000) {
            match engine.try_send(Method::POST, &format!("/v1/{op}"), &[], body.to_string()) {
                Ok(response) if response.status == 200 => return response.parse_json(),
                Ok(response) => {
                    assert_eq!(response.parse_json()["error"]["retryable"], true, "{}", response.body)
                }
                Err(_) => {}
            }
            retry_count.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(20));
        }
        panic!("no engine returned status 200 for {op} in 3000 attempts");
    };
    let run_client = || {
        while let number @ ..RUN_COUNT = next_index.fetch_add(1, SeqCst) {
            let run = format!("r{number}");
            send(
                number,
                "begin",
                &json!({"run": run, "task": format!("{KETTLE_TASK} (order {})", number % 7)}),
            );
            let finish = json!({"run": run, "actions": ["exchange"], "outcome": number % 3 > 0});
            let [first_reply, second_reply] = thread::scope(|scope| {
                let (send, finish) = (&send, &finish);
                [1, 2]
                    .map(|offset| scope.spawn(move || send(number + offset, "finish", finish)))
                    .map(|handle| handle.join().unwrap())
            });
            assert!(first_reply["changed"] == false || second_reply["changed"] == false);
            finished.lock().unwrap().insert((run, first_reply["trial"] == true));
        }
    };
    thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(run_client)));
        wait_until(|| finished.lock().unwrap().len() > RUN_COUNT / 4);
        engines[0].send_signal(Signal::KILL);
        wait_until(|| finished.lock().unwrap().len() > RUN_COUNT / 2);
        assert!(
            Command::new(get_repository_path(".ci/postgres"))
                .args(["restart", &get_server_directory()])
                .status()
                .unwrap()
                .success()
        );
    });
    let (finished, stats) = (finished.into_inner().unwrap(), env.run_json(&["stats"]));
    let stored_ids = BTreeSet::from_iter(get_ids(&env.run_json(&["list", "-n", "1000"])["records"]));
    assert_eq!(stored_ids, finished.iter().map(|(run, _)| run.clone()).collect());
    assert_eq!(
        json!([stats["records"], stats["failures"], stats["awaiting"]]),
        json!([RUN_COUNT, RUN_COUNT / 3, 0])
    );
    assert_eq!(count_trials(&stats), finished.iter().filter(|(_, is_trial)| *is_trial).count() as u64);
    assert!(retry_count.into_inner() > 0);
}
