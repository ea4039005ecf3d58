"""Runs `afresh run-task` as the repair step of a real project's CI, and counts what memory alone repairs.

usage: trial.py AFRESH_BINARY PROJECT.toml [--logs DIRECTORY]

1. Each `known` fault is committed and built. Its log is the task of a scripted agent that edits in place.
2. Each recurs in another checkout, with shifted lines and a new log, and is repaired from precedent alone.
3. Each `unseen` fault is built, and should be offered no precedent.

Prints one JSON object, and exits with 1 if a count is below its target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

MIN_REPAIRED_SHARE = 0.9
MIN_ABSTAINED_SHARE = 0.8
GIT = ["git", "-c", "user.name=CI", "-c", "user.email=ci@example.com"]
# It restores the files, and then reports as coding agents do. Only the edit should be stored.
AGENT = (
    "git checkout -q pristine -- . && printf 'I found the cause and fixed it.\\n\\nLesson: always revert.\\n'"
)


@dataclass
class Trial:
    binary: Path
    project: dict[str, Any]
    directory: Path
    log_directory: Path | None
    job_count: int = 0

    def run_command(self, *command: str | Path, cwd: Path) -> None:
        subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)

    def fetch_source(self) -> None:
        source = self.directory / "source"
        source.mkdir()
        self.run_command("sh", "-ec", self.project["fetch"], cwd=source)
        self.run_command("git", "init", "-q", cwd=source)
        self.commit_all(source, "Import the release")
        self.run_command("git", "tag", "pristine", cwd=source)

    def commit_all(self, checkout: Path, message: str) -> None:
        self.run_command("git", "add", "--all", cwd=checkout)
        self.run_command(*GIT, "commit", "-qm", message, cwd=checkout)

    def run_failing_job(self, fault: dict[str, str], shifts_lines: bool) -> tuple[Path, str]:
        """Commits `fault` in a new checkout, and returns that checkout and the log of its build."""
        self.job_count += 1
        checkout = self.directory / f"job-{self.job_count}"
        self.run_command("git", "clone", "-q", "source", checkout, cwd=self.directory)
        path = checkout / fault["file"]
        text = path.read_text()
        if fault["old"] not in text:
            sys.exit(f"fault {fault['name']!r}: {fault['file']} does not contain {fault['old']!r}")
        text = text.replace(fault["old"], fault["new"], 1)
        # A blank line in the middle moves the later lines, and stays clear of a patch's context.
        boundary = text.find("\n\n\n" if path.suffix == ".py" else "\n\n", len(text) // 20)
        if shifts_lines and 0 < boundary < text.find(fault["new"]) - 400:
            text = text[:boundary] + "\n" + text[boundary:]
        path.write_text(text)
        self.commit_all(checkout, f"Change number {self.job_count}")

        script = f"git log -1 --stat; {self.project['build']}"
        with subprocess.Popen(
            ["sh", "-exc", script], cwd=checkout, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as build:
            lines = [f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z {line}" for line in build.stdout or []]
        if build.returncode == 0:
            sys.exit(f"fault {fault['name']!r} does not fail the build")
        exit_line = f"##[error]Process completed with exit code {build.returncode}."
        log = "".join(lines) + f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z {exit_line}\n"
        if self.log_directory:
            (self.log_directory / f"{self.job_count:02}-{fault['name']}.log").write_text(log)
        return checkout, log

    def run_task(self, checkout: Path, log: str, *arguments: str) -> dict[str, Any]:
        command = [str(self.binary), f"--store={self.directory}/store", "--json", "run-task", "-", *arguments]
        result = subprocess.run(command, cwd=checkout, input=log, stdout=subprocess.PIPE, text=True)
        reply: dict[str, Any] = json.loads(result.stdout)
        return reply

    def measure(self) -> dict[str, Any]:
        self.fetch_source()
        known, unseen = self.project["known"], self.project["unseen"]
        check = f"set -e; {self.project['build']}"
        log_sizes, unrepaired, offered, given_records = [], [], [], []
        for fault in known:
            checkout, log = self.run_failing_job(fault, shifts_lines=False)
            log_sizes.append(len(log))
            reply = self.run_task(checkout, log, "--check", check, "--", "sh", "-c", AGENT)
            if reply["outcome"]["status"] != "success":
                sys.exit(f"the scripted agent did not repair {fault['name']!r}: {reply['outcome']}")
        for fault in known:
            checkout, log = self.run_failing_job(fault, shifts_lines=True)
            reply = self.run_task(checkout, log, "--check", f"git apply || exit 1; {check}")
            if reply["outcome"]["status"] != "success":
                unrepaired.append(fault["name"])
        for fault in unseen:
            reply = self.run_task(*self.run_failing_job(fault, shifts_lines=False), "--preview")
            offered += [fault["name"]] * (reply["answer"] is not None)
            given_records += [fault["name"]] * bool(reply["records"])
        return {
            "log_bytes": [min(log_sizes), max(log_sizes)],
            "recurrences": len(known),
            "repaired_from_precedent": len(known) - len(unrepaired),
            "unrepaired": unrepaired,
            "unseen": len(unseen),
            "offered_no_precedent": len(unseen) - len(offered),
            "offered_a_precedent": offered,
            "given_records": given_records,
        }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("--logs", type=Path, help="also write each build log to this directory")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("AFRESH_", "OPENAI_"))]:
        del os.environ[name]
    os.environ |= {"AFRESH_CONFIG": os.devnull, "PYTHON": sys.executable}
    project = tomllib.loads(arguments.project.read_text())
    with tempfile.TemporaryDirectory() as directory:
        result = Trial(arguments.binary.resolve(), project, Path(directory), arguments.logs).measure()
    print(json.dumps(result))
    return int(
        result["repaired_from_precedent"] < MIN_REPAIRED_SHARE * result["recurrences"]
        or result["offered_no_precedent"] < MIN_ABSTAINED_SHARE * result["unseen"]
    )


if __name__ == "__main__":
    sys.exit(main())
