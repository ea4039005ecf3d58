"""Runs the examples in the released manual against an executable and the current Python client.

usage: released_examples.py AFRESH_BINARY
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE_COMMIT = "a8c8644"
ROOT = Path(__file__).resolve().parent.parent


def read_git_output(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)


def run_example(command: list[str], binary: Path) -> bool:
    """Runs `command` in an empty directory with an empty store. Prints its output if it fails."""
    with tempfile.TemporaryDirectory() as directory:
        for name in ("datasets", "configs"):
            Path(directory, name).symlink_to(ROOT / name)
        environment = os.environ | {
            "PATH": f"{binary.parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "python"),
            "AFRESH_STORE": f"{directory}/store",
            "XDG_CONFIG_HOME": directory,
        }
        result = subprocess.run(
            command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    if result.returncode != 0:
        print(result.stdout, result.stderr)
    return result.returncode == 0


def main() -> int:
    binary, results = Path(sys.argv[1]).resolve(), []
    pages = read_git_output("ls-tree", "--name-only", RELEASE_COMMIT, "README.md", "docs/").split()
    for page in filter(lambda name: name.endswith(".md"), pages):
        text = read_git_output("show", f"{RELEASE_COMMIT}:{page}")
        # The Python examples of other pages need a model server.
        language, interpreter = (
            ("python", [sys.executable]) if page == "docs/python.md" else ("sh", ["sh", "-eu"])
        )
        if blocks := re.findall(f"```{language}\n(.*?)```", text, re.DOTALL):
            results.append(run_example([*interpreter, "-c", "".join(blocks)], binary))
            print("ok  " if results[-1] else "FAIL", page, f"({len(blocks)} blocks)")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
