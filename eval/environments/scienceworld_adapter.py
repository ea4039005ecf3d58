"""ScienceWorld: its training variations to learn from, and its test variations held out."""

import argparse
import os
import sys
from importlib.metadata import version

from scienceworld import ScienceWorldEnv

from protocol import Reply, serve_requests

INSTRUCTIONS = (
    "You do a science task in a text game. The actions are: {actions}. "
    "`focus on` gives your answer, so focusing on the wrong thing loses the game."
)

# The simulator is seeded, but consumes random numbers in the order of its objects' identity hashes. Constant
# hashes make a task identical for every arm and consistent with its solution.
CONSTANT_HASH_JVM_OPTIONS = "-XX:+UnlockExperimentalVMOptions -XX:hashCode=2"


class ScienceWorld:
    def __init__(self, kinds: list[str], simplifications: str) -> None:
        os.environ["JAVA_TOOL_OPTIONS"] = f"{os.getenv('JAVA_TOOL_OPTIONS', '')} {CONSTANT_HASH_JVM_OPTIONS}"
        # The harness enforces the step limit.
        self.simulator = ScienceWorldEnv(envStepLimit=sys.maxsize)
        self.kinds = kinds or self.simulator.get_task_names()
        self.simplifications = simplifications
        self.points = 0

    def describe(self) -> Reply:
        train: list[Reply] = []
        held_out: list[Reply] = []
        for kind in self.kinds:
            self.load_task(f"{kind}/0", with_solution=False)
            for split_tasks, variations in [
                (train, self.simulator.get_variations_train()),
                (held_out, self.simulator.get_variations_test()),
            ]:
                split_tasks += [{"id": f"{kind}/{variation}", "kind": kind} for variation in variations]
        actions = [action for action in self.simulator.get_possible_actions() if action != "reset task"]
        simplified = self.simplifications or "none"
        return {
            "name": "ScienceWorld",
            "data": f"scienceworld {version('scienceworld')}, simplifications: {simplified}",
            "instructions": INSTRUCTIONS.format(actions=", ".join(actions)),
            "max_steps": 100,
            "train": train,
            "held_out": held_out,
        }

    def reset(self, task: str, round: int) -> Reply:
        self.load_task(task, with_solution=False)
        goal = self.simulator.get_task_description().removeprefix("Task Description:")
        return self.step("look around") | {"goal": goal.strip()}

    def step(self, action: str) -> Reply:
        observation, _, done, info = self.simulator.step(action)
        self.points = info["score"]
        actions = sorted(set(info["valid"]) - {"reset task"})
        return {"observation": observation.strip(), "actions": actions, "done": done}

    def score(self) -> Reply:
        # A lost game has -100 points.
        return {"success": self.points >= 100, "score": min(max(self.points, 0), 100) / 100}

    def solution(self, task: str, round: int) -> Reply:
        self.load_task(task, with_solution=True)
        return {"actions": self.simulator.get_gold_action_sequence()}

    def load_task(self, task: str, with_solution: bool) -> None:
        kind, variation = task.rsplit("/", 1)
        self.simulator.load(kind, int(variation), self.simplifications, generateGoldPath=with_solution)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="kinds of task, such as boil (default: all)")
    parser.add_argument("--simplifications", default="", help="such as easy (default: none)")
    arguments = parser.parse_args()
    serve_requests(lambda: ScienceWorld(arguments.kinds, arguments.simplifications))
