"""A CI step that tries repairs on a failed check, starting with those that succeeded on similar errors.

It uses a temporary store and a toy build. In CI, use `Memory()` with AFRESH_URL and AFRESH_KEY set.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from afresh import Memory

REPAIRS: dict[str, Callable[[Path], object]] = {
    "run the check again": lambda path: None,
    "clear the cache": lambda path: (path / "cache").unlink(missing_ok=True),
    "regenerate the lock file": lambda path: (path / "lock").write_text((path / "manifest").read_text()),
}
CHECK_SCRIPT = """
import pathlib, sys
expected, locked = (pathlib.Path(name).read_text() for name in ("manifest", "lock"))
if expected != locked:
    sys.exit(f"error: the lock file is out of date: it has {locked}, not {expected}")
"""


def run_check(build_directory: Path) -> str:
    """Returns the error output of the check, or an empty string if it passes."""
    result = subprocess.run(
        [sys.executable, "-c", CHECK_SCRIPT], cwd=build_directory, capture_output=True, text=True
    )
    return result.stderr.strip() if result.returncode else ""


def repair_build(memory: Memory, build_directory: Path) -> list[str]:
    """Tries repairs until the check passes, and returns the names of those attempted."""
    attempted_repairs = []
    with memory.task(run_check(build_directory), paths=["lock"], conditions={"os": sys.platform}) as run:
        successes = [record for record in run.records if record["outcome"]["status"] == "success"]
        successful_repairs = {record["actions"][-1]["action"] for record in successes}
        for name in sorted(REPAIRS, key=lambda name: name not in successful_repairs):
            if run.dead_end(name):
                continue
            REPAIRS[name](build_directory)
            attempted_repairs.append(name)
            error = run_check(build_directory)
            run.step(name, error or "the check passes")
            if not error:
                run.succeed()
                break
        else:
            run.fail("no repair made the check pass")
    return attempted_repairs


with tempfile.TemporaryDirectory() as directory, Memory(Path(directory, "store"), project="ci") as memory:
    build_directory = Path(directory)
    (build_directory / "lock").write_text("parser 1.0")
    for version in ("parser 1.1", "parser 2.0"):
        (build_directory / "manifest").write_text(version)
        print(f"{version}: {', '.join(repair_build(memory, build_directory))}")
