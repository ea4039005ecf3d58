"""Times one task (`begin` and `finish`) for one-line messages, e-mails and build logs, and prints a table.

usage: timing.py BANKING77_TRAIN_CSV AFRESH_BINARY...

Each kind of task has its own store of 1,000 records. No timed task has been embedded before.
"""

import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

HISTORY_SIZE = 1000
PIPE_TASK_COUNT = 100
PROCESS_TASK_COUNT = 15
DISCLAIMER = (
    "This message is confidential and meant for its addressee. If you have it in error, notify the sender. "
)
QUOTED_THREAD = "> Your statement is ready, and lists each payment, transfer and fee of the last month.\n"

Task = tuple[str, str]


def build_message(message: str, intent: str, _number: int) -> Task:
    return message, f"route to {intent}"


def build_email(message: str, intent: str, number: int) -> Task:
    name = "".join(random.choices("bdfklmnrst", k=1) + random.choices("aeilnor", k=6)).title()
    signature = (
        f"Kind regards,\n{name}\n{number % 90 + 1} Mill Lane, Leeds LS6 2QT\n0113 496 0{number % 1000:03}"
    )
    thread = f"On 2 March 2026 at 09:14, Support wrote:\n{QUOTED_THREAD * 16}"
    task = "\n\n".join(["Dear team,", f"I hope you are well. {message}", signature, DISCLAIMER * 4, thread])
    return task, f"Dear {name},\n\nThe article on {intent.replace('_', ' ')} has each step."


def build_log(_message: str, intent: str, number: int) -> Task:
    source = f"{intent}_{'abcdefghijklmnopqrstuvwxyz'[number % 26]}.py"
    error = [
        f'  File "/work/{source}", line {number}, in load',
        f"KeyError: '{intent}'",
        "make: *** [test] Error 1",
    ]
    lines = [f"Downloading package_{index}-1.{index}.0-py3-none-any.whl" for index in range(120)]
    lines += error + [f"Uploading artifact chunk {index} of 70" for index in range(70)]
    log = "\n".join(
        f"2026-05-01T10:{number % 60:02}:00.{index:03}Z {line}" for index, line in enumerate(lines)
    )
    return log, f"export {intent.upper()}=1"


def measure_median_ms(run_task: Callable[[Task], None], tasks: list[Task]) -> float:
    durations = []
    for task in tasks:
        start = time.perf_counter()
        run_task(task)
        durations.append(1000 * (time.perf_counter() - start))
    return statistics.median(durations)


def measure_store(binary: str, tasks: list[Task]) -> list[float]:
    """Returns the records imported a second, and the milliseconds for a task over a pipe and as a process."""
    with tempfile.TemporaryDirectory() as directory:
        afresh = [binary, "--store", f"{directory}/store", "--config", os.devnull]

        def run_command(arguments: list[str], stdin: str) -> None:
            subprocess.run([*afresh, *arguments], input=stdin, text=True, check=True, capture_output=True)

        history = [
            {"task": task, "actions": [action], "outcome": True} for task, action in tasks[:HISTORY_SIZE]
        ]
        start = time.perf_counter()
        run_command(["import", "-"], "\n".join(map(json.dumps, history)))
        import_rate = HISTORY_SIZE / (time.perf_counter() - start)

        with subprocess.Popen(
            [*afresh, "jsonl"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as child:

            def send_request(**request: object) -> object:
                assert child.stdin and child.stdout
                print(json.dumps(request), file=child.stdin, flush=True)
                return json.loads(child.stdout.readline())["run"]

            def run_over_pipe(task: Task) -> None:
                run = send_request(op="begin", task=task[0])
                send_request(op="finish", run=run, actions=[task[1]], outcome=True)

            pipe_ms = measure_median_ms(run_over_pipe, tasks[HISTORY_SIZE:][:PIPE_TASK_COUNT])

        def run_as_process(task: Task) -> None:
            run_command(["run-task", "-", "--check", "true", "--", "echo", task[1]], task[0])

        os.chdir(directory)
        return [import_rate, pipe_ms, measure_median_ms(run_as_process, tasks[-PROCESS_TASK_COUNT:])]


def main() -> None:
    binaries = [os.path.abspath(binary) for binary in sys.argv[2:]]
    with open(sys.argv[1], newline="", encoding="utf-8") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    random.seed(0)
    rows = random.sample(rows, HISTORY_SIZE + PIPE_TASK_COUNT + PROCESS_TASK_COUNT)
    print("| task | bytes | binary | import, records a second | JSON lines, ms | `run-task`, ms |")
    print("|---" * 6 + "|")
    for name, build_task in [("one line", build_message), ("e-mail", build_email), ("log", build_log)]:
        tasks = [build_task(message, intent, number) for number, (message, intent) in enumerate(rows)]
        size = statistics.median(len(task) for task, _ in tasks)
        for binary in binaries:
            figures = " | ".join(f"{figure:.1f}" for figure in measure_store(binary, tasks))
            print(f"| {name} | {size:,.0f} | {os.path.basename(binary)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
