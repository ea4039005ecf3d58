"""Runs schemathesis on the OpenAPI document to detect server errors and schema violations."""

import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Generated ids and tasks match nothing, so mix in real ones to exercise non-empty responses.
SCHEMATHESIS_CONFIG = """
[dictionaries]
tasks = { values = ["My kettle leaks, and I want a refund", "Rotate the TLS certificate"] }
ids = { values = ["good", "bad", "open"] }
notes = { values = ["NOTE"] }

[parameters]
"body.task" = { dictionary = "tasks", probability = 0.5 }
"body.run" = { dictionary = "ids", probability = 0.5 }
"body.record" = { dictionary = "ids", probability = 0.5 }
"body.note" = { dictionary = "notes", probability = 0.5 }
"""


def test_generated_requests_get_responses_matching_schema(afresh, serve):
    afresh.env["AFRESH_SEED"] = "1"
    afresh.import_sample_records()
    note = afresh.run_json("note", "add", "fact", "Kettles have a warranty", "--by", "ann")["note"]["id"]
    afresh("begin", "The kettle leaks", "--run", "open")
    (afresh.directory / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG.replace("NOTE", note))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{serve()}/openapi.json", "--no-color"]
    command += ["--checks", CHECKS, "--phases", "coverage,fuzzing", "--max-examples", "30"]
    command += ["--generation-deterministic", "--no-shrink", "--suppress-health-check", "all"]
    command += ["--request-timeout", "120"]
    env = {**afresh.env, "no_proxy": "127.0.0.1", "PYTHONHASHSEED": "0"}
    result = subprocess.run(
        command, cwd=afresh.directory, env=env, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0 and "generated" in result.stdout, result.stdout + result.stderr
    print(result.stdout)
