//! Benchmarks every feature through every interface on one store. Values are median milliseconds.

use std::{thread, time::Duration};

use afresh::{internals::generate_id, record::Mode};
use serde_json::{Value, json};

use super::{
    benchmark_store::{BenchmarkStore, StoreShape},
    clients::{BenchmarkHttpClient, JsonLinesClient, OperationClient, start_instant_model},
    timing_table::{TimingTable, measure_milliseconds},
};
use crate::EvalResult;

pub fn benchmark_features(
    store: &BenchmarkStore<'_>,
    include_maintenance: bool,
    table: &mut TimingTable,
) -> EvalResult<()> {
    table.add_column(&store.name);
    let mut client = JsonLinesClient::spawn_process(&mut store.build_command(&["jsonl"]))?;
    benchmark_json_lines(store, &mut client, table)?;
    table.set_value("peak memory of that process, MiB", client.process.read_memory_mib("VmHWM")?);
    drop(client);
    benchmark_http(store, table)?;
    benchmark_mcp(store, table)?;
    benchmark_commands(store, table)?;
    if include_maintenance {
        let backup_directory = tempfile::tempdir_in(&store.work_directory)?;
        for command in [&["export"][..], &["backup", &backup_directory.path().to_string_lossy()], &["doctor"]]
        {
            table.set_value(
                &format!("`afresh {}`, once", command[0]),
                measure_milliseconds(|| store.run_command(command, ""))?,
            );
        }
        benchmark_forget(store, table)?;
    }
    Ok(())
}

/// Times one `forget` command while another process writes twenty times per second.
fn benchmark_forget(store: &BenchmarkStore<'_>, table: &mut TimingTable) -> EvalResult<()> {
    let (id, mut writer) =
        (generate_id(), JsonLinesClient::spawn_process(&mut store.build_command(&["jsonl"]))?);
    store.run_command(&["begin", "A task to forget", "--run", &id], "")?;
    let record = json!({"record": {"task": store.corpus.generate_task(0).0}});
    thread::scope(|scope| {
        let erasure =
            scope.spawn(|| measure_milliseconds(|| store.run_command(&["forget", "--yes", &id], "")));
        let mut max_write_ms = 0.0_f64;
        while !erasure.is_finished() {
            max_write_ms = max_write_ms
                .max(measure_milliseconds(|| writer.call_operation("record", record.clone()).map(drop))?);
            thread::sleep(Duration::from_millis(50));
        }
        table.set_value(
            "`afresh forget`, once",
            erasure.join().expect("the thread that times `afresh forget` panicked")?,
        );
        table.set_value("the longest write meanwhile", max_write_ms);
        Ok(())
    })
}

/// Returns the id of a random record in the benchmarked project.
fn pick_random_id(store: &BenchmarkStore<'_>) -> String {
    format!(
        "c{}",
        rand::random_range(
            0..if store.shape == StoreShape::Projects {
                store.record_count.min(100)
            } else {
                store.record_count
            }
        )
    )
}

fn benchmark_json_lines(
    store: &BenchmarkStore<'_>,
    client: &mut JsonLinesClient,
    table: &mut TimingTable,
) -> EvalResult<()> {
    let embedded_tasks = store.prepare_embedded_tasks(600)?;
    let mut embedded_tasks = embedded_tasks.iter().cycle();
    let mut next_task = || embedded_tasks.next().expect("`embedded_tasks` is a non-empty cycle");
    client.run_task(&store.generate_new_task())?;
    table.measure_median("JSON lines: one task", || client.run_task(&store.generate_new_task()))?;
    table.measure_median("the same, store only", || client.run_task(next_task()))?;
    let mut time_operation = |row: &str, op: &str, fields: &mut dyn FnMut() -> Value| {
        table.measure_median(row, || client.call_operation(op, fields()).map(drop))
    };
    time_operation("`search`, store only", "search", &mut || json!({"task": next_task().0}))?;
    time_operation(
        "the same under a 1% filter",
        "search",
        &mut || json!({"task": next_task().0, "filter": {"customer": "u0"}}),
    )?;
    time_operation(
        "`check-action`, store only",
        "check-action",
        &mut || json!({"task": next_task().0, "action": "reply to the customer"}),
    )?;
    time_operation("`record`, store only", "record", &mut || {
        let (task, actions) = next_task();
        json!({"record": {"task": task, "actions": actions, "outcome": true}})
    })?;
    time_operation(
        "`outcome` of an old record",
        "outcome",
        &mut || json!({"run": pick_random_id(store), "outcome": {"status": "success", "score": rand::random::<f64>()}}),
    )?;
    time_operation(
        "`retract`, undone",
        "retract",
        &mut || json!({"select": {"ids": [pick_random_id(store)]}, "undo": true}),
    )
}

fn benchmark_http(store: &BenchmarkStore<'_>, table: &mut TimingTable) -> EvalResult<()> {
    let (server, mut http) = BenchmarkHttpClient::spawn_server(store, &[])?;
    http.run_task(&store.generate_new_task())?;
    table.measure_median("HTTP: one task", || http.run_task(&store.generate_new_task()))?;
    let mut time_page = |name: &str, calls: &dyn Fn() -> Vec<(&'static str, Value)>| {
        let load_page =
            || calls().into_iter().try_for_each(|(op, fields)| http.call_operation(op, fields).map(drop));
        table.measure_median(&format!("dashboard: {name}"), load_page)
    };
    time_page("overview", &|| vec![("stats", json!({})), ("report", json!({}))])?;
    time_page("records, filtered", &|| vec![("list", json!({"limit": 50, "filter": {"customer": "u0"}}))])?;
    time_page("inbox", &|| vec![("list", json!({"awaiting": true}))])?;
    time_page("a record and its lineage", &|| {
        let id = pick_random_id(store);
        vec![("show", json!({"record": id})), ("trace", json!({"record": id, "limit": 500}))]
    })?;
    time_page("try a task", &|| {
        let task = store.generate_new_task().0;
        let previews = Mode::ALL.map(|mode| ("begin", json!({"task": task, "mode": mode, "preview": true})));
        [("explain", json!({ "task": task }))].into_iter().chain(previews).collect()
    })?;
    time_page("dead ends", &|| vec![("dead-ends", json!({}))])?;
    drop(server);

    let (_server, mut proxy) = BenchmarkHttpClient::spawn_server(
        store,
        &["--model", "instant", "--base-url", &start_instant_model()?],
    )?;
    let mut send_first_turn = || {
        let messages = json!([{"role": "user", "content": store.generate_new_task().0}]);
        proxy.call_operation("chat/completions", json!({"model": "instant", "messages": messages})).map(drop)
    };
    send_first_turn().and_then(|()| table.measure_median("proxy: a first turn", send_first_turn))
}

fn benchmark_mcp(store: &BenchmarkStore<'_>, table: &mut TimingTable) -> EvalResult<()> {
    let mut client = JsonLinesClient::spawn_process(&mut store.build_command(&["mcp"]))?;
    let initialize_params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "-", "version": "1"}});
    client.send_request(
        &json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": initialize_params}),
    )?;
    client.send_line(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
    let mut run_task = || {
        let (run_id, (task, actions)) = (generate_id(), store.generate_new_task());
        for (name, arguments) in [
            ("begin", json!({"run": run_id, "task": task})),
            ("finish", json!({"run": run_id, "actions": actions})),
        ] {
            let params = json!({"name": name, "arguments": arguments});
            let reply = client.send_request(
                &json!({"jsonrpc": "2.0", "id": generate_id(), "method": "tools/call", "params": params}),
            )?;
            if reply["result"]["isError"] != false {
                return Err(reply.to_string().into());
            }
        }
        Ok(())
    };
    run_task().and_then(|()| table.measure_median("MCP: one task", run_task))
}

/// Times CLI commands and hooks. Each sample spawns a new process.
fn benchmark_commands(store: &BenchmarkStore<'_>, table: &mut TimingTable) -> EvalResult<()> {
    table.measure_median("`afresh stats`", || store.run_command(&["stats"], ""))?;
    table.measure_median("`afresh search`", || {
        store.run_command(&["search", "-"], &store.generate_new_task().0)
    })?;
    let solver = ["run-task", "-", "--check", "true", "--", "echo", "reply to the customer"];
    table.measure_median("`afresh run-task`", || store.run_command(&solver, &store.generate_new_task().0))?;
    let session = generate_id();
    let run_hook = |name: &str, mut event: Value| {
        (event["hook_event_name"], event["session_id"]) = (name.into(), session.clone().into());
        store.run_command(&["hook", "--deadline", "60"], &event.to_string())
    };
    table.measure_median("hook: a prompt", || {
        run_hook("UserPromptSubmit", json!({"prompt": store.generate_new_task().0}))
    })?;
    table.measure_median("hook: a command", || {
        run_hook("PostToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}}))
    })?;
    table.measure_median("hook: a new file", || {
        run_hook("PostToolUse", json!({"tool_name": "Read", "tool_input": {"file_path": generate_id()}}))
    })?;
    table.measure_median("hook: a failed tool", || {
        run_hook(
            "PostToolUseFailure",
            json!({"tool_name": "Bash", "tool_input": {}, "error": "error: the card was declined"}),
        )
    })
}
