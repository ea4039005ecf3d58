"""The Python examples and the code in the client guide."""

import re
import subprocess
import sys

import afresh as client
from conftest import REPOSITORY_ROOT, TIMEOUT_SECONDS


def run_python(afresh, *arguments):
    env = {**afresh.env, "AFRESH_BIN": afresh.binary, "PYTHONPATH": str(REPOSITORY_ROOT / "python")}
    command = [sys.executable, "-X", "dev", *arguments]
    result = subprocess.run(
        command, env=env, cwd=afresh.directory, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_support_bot_after_correction_follows_it(afresh):
    first, second = run_python(afresh, REPOSITORY_ROOT / "python/examples/support_bot.py")
    assert "refuse" in first and "exchange under warranty" in second


def test_ci_step_on_repeated_error_tries_successful_repair_first(afresh):
    first, second = run_python(afresh, REPOSITORY_ROOT / "python/examples/ci_step.py")
    assert first.count(",") == 2 and second.endswith(": regenerate the lock file")


def test_research_loop_with_memory_solves_more_episodes(afresh):
    lines = run_python(afresh, REPOSITORY_ROOT / "python/examples/research_loop.py")
    without_records, with_records = (int(line.split()[2]) for line in lines)
    assert without_records < with_records


def test_guide_code_block_runs(afresh):
    blocks = re.findall(
        r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/guides/python.md").read_text(), re.DOTALL
    )
    assert run_python(afresh, "-c", "\n".join(blocks))


def test_client_version_matches_executable(afresh):
    assert client.__version__ in afresh("--version").split()
