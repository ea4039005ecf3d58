"""ALFWorld's text games: `train` to learn from, and `valid_unseen` held out.

The games are read from ALFWORLD_DATA, which is ~/.cache/alfworld by default.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import textworld
from alfworld.agents.environment.alfred_tw_env import (
    TASK_TYPES,
    AlfredDemangler,
    AlfredInfos,
)
from alfworld.info import ALFWORLD_DATA, __version__

from protocol import Reply, serve_requests

GAMES_DIRECTORY = Path(ALFWORLD_DATA) / "json_2.1.1"
GAME_FILE_NAME = "game.tw-pddl"
INSTRUCTIONS = (
    "You do a household task in a text game. The actions are: go to PLACE, open PLACE, "
    "close PLACE, take THING from PLACE, {put}, clean THING with PLACE, heat THING with "
    "PLACE, cool THING with PLACE, use THING, examine THING, inventory, look. Names have "
    "numbers, as in `go to shelf 2`. Go to a place before you act there. You can carry "
    "one thing at a time."
)


class Alfworld:
    def __init__(self) -> None:
        # Each engine loads its own copy of the planner, so reuse one for all games.
        self.engine: Any = None
        self.won = False

    def describe(self) -> Reply:
        digest = hashlib.sha256()
        tasks: dict[str, list[Reply]] = {"train": [], "valid_unseen": []}
        put_syntax = ""
        for split, split_tasks in tasks.items():
            for path in sorted((GAMES_DIRECTORY / split).glob(f"*/*/{GAME_FILE_NAME}")):
                task = path.parent.relative_to(GAMES_DIRECTORY).as_posix()
                kind = path.parts[-3].split("-")[0]
                # ALFWorld's own loader skips the same games.
                if kind not in TASK_TYPES.values() or "Sliced" in task:
                    continue
                content = path.read_bytes()
                game = json.loads(content)
                if game.get("solvable"):
                    digest.update(content)
                    split_tasks.append({"id": task, "kind": kind})
                    uses_move_syntax = "move {o} to {r}" in game["grammar"]
                    put_syntax = "move THING to PLACE" if uses_move_syntax else "put THING in/on PLACE"
        if not all(tasks.values()):
            return {"error": f"{GAMES_DIRECTORY} lacks games; run `eval/environments/setup alfworld`"}
        return {
            "name": "ALFWorld",
            "data": f"alfworld {__version__}, games with sha256 {digest.hexdigest()}",
            "instructions": INSTRUCTIONS.format(put=put_syntax),
            "max_steps": 49,
            "train": tasks["train"],
            "held_out": tasks["valid_unseen"],
        }

    def reset(self, task: str, round: int) -> Reply:
        state = self.load_game(task, with_solution=False)
        scene, _, goal = state.feedback.partition("Your task is to:")
        room = scene.rpartition("=-")[2]
        return self.build_step_reply(state) | {"goal": goal.strip(), "observation": room.strip()}

    def step(self, action: str) -> Reply:
        return self.build_step_reply(self.engine.step(action)[0])

    def score(self) -> Reply:
        return {"success": self.won}

    def solution(self, task: str, round: int) -> Reply:
        return {"actions": self.load_game(task, with_solution=True)["policy_commands"]}

    def load_game(self, task: str, with_solution: bool) -> Any:
        path = str(GAMES_DIRECTORY / task / GAME_FILE_NAME)
        if self.engine is None:
            infos = textworld.EnvInfos(won=True, admissible_commands=True)
            self.engine = textworld.start(path, infos, [AlfredDemangler, AlfredInfos])
        else:
            self.engine.load(path)
        self.engine.request_infos.policy_commands = with_solution
        return self.engine.reset()

    def build_step_reply(self, state: Any) -> Reply:
        self.won = bool(state["won"])
        return {
            "observation": state.feedback.strip(),
            "actions": state["admissible_commands"],
            "done": self.won,
        }


if __name__ == "__main__":
    serve_requests(Alfworld)
