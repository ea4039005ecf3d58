"""Benchmarks one peer on the job written by `afresh-eval speed peers`, and prints the metrics as JSON.

A task has the same operations as in afresh: a search for successes, a search for failures and one write.
It is embedded once, on one thread. Each phase runs in a new process that loads only its own input.
"""

import functools
import importlib.metadata
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stores import RESULT_COUNT, STORES, Embed, Row, Store

# Timing stops early once both limits are reached.
MIN_TASK_COUNT = 20
TIME_BUDGET_SECONDS = 10


def load_embedder(directory: Path) -> Embed:
    """Loads the embedding model that afresh uses, on ONNX Runtime."""
    import numpy
    import onnxruntime
    import tokenizers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(directory / "onnx/model.onnx", options)
    tokenizer = tokenizers.Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.enable_truncation(256)
    tokenizer.enable_padding()

    @functools.lru_cache(1)
    def embed_batch(texts: tuple[str, ...]) -> list[list[float]]:
        encoded = tokenizer.encode_batch(list(texts))
        ids, mask = (
            numpy.array([getattr(text, attribute) for text in encoded])
            for attribute in ("ids", "attention_mask")
        )
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums = numpy.einsum("btd,bt->bd", states, mask)
        return list((sums / numpy.linalg.norm(sums, axis=1, keepdims=True)).tolist())

    def embed(texts: Sequence[str]) -> list[list[float]]:
        # Batch texts of similar length to minimize padding.
        ordered = sorted(texts, key=len)
        vectors: dict[str, list[float]] = {}
        for start in range(0, len(ordered), 16):
            batch_texts = tuple(ordered[start : start + 16])
            vectors.update(zip(batch_texts, embed_batch(batch_texts), strict=True))
        return [vectors[text] for text in texts]

    return embed


def load_precomputed_embedder(work_directory: Path, texts: list[str]) -> Embed:
    import numpy

    vectors = dict(
        zip(texts, numpy.fromfile(work_directory / "vectors.f32", "<f4").reshape(len(texts), -1), strict=True)
    )
    return lambda requested_texts: [vectors[text].tolist() for text in requested_texts]


def build_row(name: str, task: str, steps: list[Row], outcome: str, customer: str = "none") -> Row:
    actions = "; ".join(step["action"] for step in steps)
    return {"id": name, "task": task, "actions": actions, "outcome": outcome, "customer": customer}


def load_history(store: Store, history: list[Any]) -> None:
    rows = [
        build_row(
            record["id"],
            record["task"],
            record["actions"],
            record["outcome"]["status"],
            record["tags"]["customer"],
        )
        for record in history
    ]
    for start in range(0, len(rows), 1000):
        store.add(rows[start : start + 1000])


def measure_median_task_ms(store: Store, tasks: list[Any]) -> float:
    durations: list[float] = []
    for task, steps in tasks:
        if len(durations) >= MIN_TASK_COUNT and sum(durations) > TIME_BUDGET_SECONDS:
            break
        started = time.perf_counter()
        results = store.search(task, "success") + store.search(task, "failure")
        store.add(
            [
                build_row(
                    f"{random.getrandbits(64):x}",
                    task,
                    steps,
                    "success" if random.random() < 0.7 else "failure",
                )
            ]
        )
        durations.append(time.perf_counter() - started)
        assert len(results) == 2 * RESULT_COUNT
    return 1000 * statistics.median(durations)


def run_phase(name: str, peer: str, work_directory: Path) -> dict[str, float]:
    """Runs the phase `name`. It reads only that phase's input, which counts towards its peak memory."""
    store_class, directory = STORES[peer], work_directory / peer
    phase_input = json.loads((work_directory / f"{name}.json").read_text())
    if name == "store_only":
        store = store_class(directory, load_precomputed_embedder(work_directory, phase_input["texts"]))
        load_history(store, phase_input["history"])
        return {name: measure_median_task_ms(store, phase_input["known"])}
    embed = load_embedder(Path(phase_input["model"]))
    if name == "import":
        store, started = store_class(work_directory / f"{peer}-import", embed), time.perf_counter()
        load_history(store, phase_input["history"])
        return {name: len(phase_input["history"]) / (time.perf_counter() - started)}
    store = store_class(directory, embed)
    if name == "start":
        assert len(store.search(phase_input["new"][0][0], "success")) == RESULT_COUNT
        return {name: 1000 * (time.time() - float(sys.argv[4]))}
    median = measure_median_task_ms(store, phase_input["new"])
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {name: median, "memory": int(status["VmHWM"].split()[0]) / 1024}


def main() -> None:
    peer, work_directory = sys.argv[1], Path(sys.argv[2])
    if len(sys.argv) > 3:
        print(json.dumps(run_phase(sys.argv[3], peer, work_directory)))
        return
    job = json.loads((work_directory / "job.json").read_text())
    tasks = {"model": job["model"], "new": job["new"]}
    imported = {"model": job["model"], "history": job["history"][: job["imported"]]}

    def spawn_phase(name: str, phase_input: object) -> Any:
        (work_directory / f"{name}.json").write_text(json.dumps(phase_input))
        command = [sys.executable, __file__, peer, str(work_directory), name, str(time.time())]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])

    metrics = spawn_phase("store_only", job)
    metrics["start"] = statistics.median(spawn_phase("start", tasks)["start"] for _ in range(5))
    metrics |= spawn_phase("task", tasks) | spawn_phase("import", imported)
    store_class = STORES[peer]
    version = importlib.metadata.version(store_class.package)
    print(json.dumps({"name": f"{store_class.__name__} {version}", **metrics}))


if __name__ == "__main__":
    main()
