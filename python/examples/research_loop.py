"""A gym-style loop on a toy environment: the same episodes with the records ignored, and with them used.

It uses a temporary store. `plan_actions` replaces a model; pass `run.prompt` to a real one.
"""

import random
import tempfile

from afresh import Memory, Run

LOCATIONS = ["shelf", "drawer", "fridge", "sink", "table", "cupboard", "basket", "box"]
ITEM_LOCATIONS = {"mug": "cupboard", "apple": "fridge", "sponge": "sink"}
EPISODE_COUNT = 24


class HouseEnvironment:
    """Each item has a fixed location. An episode has at most three steps."""

    def reset(self, seed: int) -> str:
        self.item, self.step_count = random.Random(seed).choice(list(ITEM_LOCATIONS)), 0
        return f"Find the {self.item}"

    def step(self, action: str) -> tuple[str, float, bool]:
        self.step_count += 1
        if action == f"look in the {ITEM_LOCATIONS[self.item]}":
            return f"You find the {self.item}.", 1.0, True
        return "It is not there.", 0.0, self.step_count == 3


def plan_actions(task: str, run: Run, seed: int, uses_memory: bool) -> list[str]:
    """Orders the actions: previously successful first, then untried, then previously failed."""
    records = [record for record in run.records if uses_memory and record["task"] == task]
    observations = {step["action"]: step["observation"] for record in records for step in record["actions"]}
    actions = [
        f"look in the {location}" for location in random.Random(seed).sample(LOCATIONS, len(LOCATIONS))
    ]
    return sorted(
        actions,
        key=lambda action: (
            1 if action not in observations else 0 if "You find" in observations[action] else 2
        ),
    )


def run_episode(memory: Memory, env: HouseEnvironment, seed: int, uses_memory: bool) -> float:
    task = env.reset(seed)
    with memory.task(task, tags={"seed": seed}) as run:
        for action in plan_actions(task, run, EPISODE_COUNT + seed, uses_memory):
            observation, reward, done = env.step(action)
            run.step(action, observation)
            if done:
                break
        run.finish(reward == 1, score=reward)
    return reward


with tempfile.TemporaryDirectory() as store:
    for arm in ("without", "with"):
        # Each arm has its own project, so the arms share no records.
        with Memory(store, project=arm, flags=["--seed", "1"]) as memory:
            solved_count = sum(
                run_episode(memory, HouseEnvironment(), seed, arm == "with") for seed in range(EPISODE_COUNT)
            )
            print(f"{arm} memory: {solved_count:.0f} of {EPISODE_COUNT} solved")
