"""Adapters that use other vector stores as task logs, with defaults except for distance and telemetry."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

os.environ.update(ANONYMIZED_TELEMETRY="False", MEM0_TELEMETRY="False", HF_HUB_OFFLINE="1")

Row = dict[str, str]
Embed = Callable[[Sequence[str]], list[list[float]]]
RESULT_COUNT = 5


class Store(Protocol):
    package: str

    def __init__(self, directory: Path, embed: Embed) -> None: ...

    def add(self, rows: list[Row]) -> None: ...

    def search(self, task: str, outcome: str) -> list[Any]: ...


class Chroma:
    package = "chromadb"

    def __init__(self, directory: Path, embed: Embed) -> None:
        import chromadb

        client = chromadb.PersistentClient(directory, chromadb.Settings(anonymized_telemetry=False))
        self.embed = embed
        self.collection = client.get_or_create_collection(
            "log", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def add(self, rows: list[Row]) -> None:
        tasks = [row["task"] for row in rows]
        metadata = [{key: row[key] for key in row.keys() - {"id", "task"}} for row in rows]
        self.collection.add([row["id"] for row in rows], self.embed(tasks), metadata, tasks)

    def search(self, task: str, outcome: str) -> list[Any]:
        result = self.collection.query(self.embed([task]), n_results=RESULT_COUNT, where={"outcome": outcome})
        return list(result["ids"][0])


class LanceDB:
    """By default it has no index (exact scan) and does not fsync writes."""

    package = "lancedb"

    def __init__(self, directory: Path, embed: Embed) -> None:
        import lancedb

        self.embed, self.database = embed, lancedb.connect(directory)
        self.table = self.database.open_table("log") if (directory / "log.lance").exists() else None

    def add(self, rows: list[Row]) -> None:
        vectors = self.embed([row["task"] for row in rows])
        data = [{**row, "vector": vector} for row, vector in zip(rows, vectors, strict=True)]
        if self.table is None:
            self.table = self.database.create_table("log", data)
        else:
            self.table.add(data)

    def search(self, task: str, outcome: str) -> list[Any]:
        assert self.table is not None
        query = self.table.search(self.embed([task])[0]).distance_type("cosine").limit(RESULT_COUNT)
        query = query.where(f"outcome = '{outcome}'", prefilter=True)
        return list(query.select(["id", "task", "actions", "outcome", "customer", "_distance"]).to_list())


class Mem0:
    """Uses local Qdrant with `infer=False`, so rows are stored verbatim without a model call."""

    package = "mem0ai"

    def __init__(self, directory: Path, embed: Embed) -> None:
        os.environ["MEM0_DIR"] = str(directory / "home")
        from mem0 import Memory

        class Embedder:
            def embed(self, text: str, *_: Any, **__: Any) -> list[float]:
                return embed([text])[0]

        # Mem0 requires a model configuration. The model is never called.
        unused_model = {
            "provider": "openai",
            "config": {"api_key": "unused", "openai_base_url": "http://unused.invalid"},
        }
        qdrant = {"path": str(directory / "qdrant"), "embedding_model_dims": 384}
        settings = {"provider": "qdrant", "config": qdrant}
        history_path = str(directory / "history.db")
        self.memory = Memory.from_config(
            {
                "vector_store": settings,
                "history_db_path": history_path,
                "llm": unused_model,
                "embedder": unused_model,
            }
        )
        self.memory.embedding_model = Embedder()

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            metadata = {key: row[key] for key in row.keys() - {"id", "task"}}
            self.memory.add(row["task"], agent_id="desk", metadata=metadata, infer=False)

    def search(self, task: str, outcome: str) -> list[Any]:
        filters = {"agent_id": "desk", "outcome": outcome}
        return list(self.memory.search(task, top_k=RESULT_COUNT, filters=filters, threshold=0)["results"])


STORES: dict[str, type[Store]] = {"chroma": Chroma, "lancedb": LanceDB, "mem0": Mem0}
