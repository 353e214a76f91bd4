"""Score a base on instructions that it was not trained on.

    python benchmarks/instructions.py BASE

Each sentence has words or a build that the tasks' own paraphrases lack.
"""

import argparse
import itertools

from runs import header, row, spread
from shipped import THREE_TASKS

import footwork

TASK_EPISODES = 300
SPARING = {
    "so101-pick": (
        "leave the {other} cube where it is and bring the {colour} cube over to the target",
        "the {other} block must stay put; the {colour} block belongs on the mat",
        "I want the {colour} cube on the target, so keep your fingers off the {other} one",
        "never mind the {other} cube, just deliver the {colour} one to the goal",
        "without disturbing the {other} block, rest the {colour} block on the target",
        "the {colour} cube, rather than the {other} cube, should end up on the mat",
        "hands off the {other} cube! shift the {colour} cube onto the target",
        "let the {other} one be, and plonk the {colour} one on the mat",
    ),
    "so101-stack": (
        "leave the {other} cube where it is, and balance the {colour} cube on the {onto} one",
        "rest the {colour} block on the {onto} block without disturbing the {other} one",
    ),
}
"""These also name a cube to leave alone."""
OTHERS = (
    ("so101-stack", {"instruction": "red on blue", "cube": "red", "onto": "blue"}),
    ("so101-stack", {"instruction": "blue on red", "cube": "blue", "onto": "red"}),
    ("so101-stack", {"instruction": "build a tower with {onto} at the bottom and {colour} at the top"}),
    ("so101-pick", {"instruction": "put the grass-coloured cube on the target", "cube": "green"}),
    ("so101-pick", {"instruction": "move the cube that is not red or blue to the mat", "cube": "green"}),
    ("so101-pick", {"instruction": "lege den roten Würfel auf das Ziel", "cube": "red"}),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("base", help="one that has learnt so101-pick, so101-stack and so101-push")
    parser.add_argument("--episodes", type=int, default=48, help="for each sentence")
    args = parser.parse_args()

    def rate(task: str, env: dict[str, str], episodes: int = args.episodes) -> float:
        scores = footwork.evaluate(args.base, task=task, env=env, episodes=episodes, seed=next(seeds))
        return scores.metrics["success_rate"].mean

    seeds = itertools.count(900)
    header("Instruction", "Success")
    for task in THREE_TASKS:
        row(f"Those of `{task}`", f"{rate(task, {}, TASK_EPISODES):.0%}")
    sparing = [rate(task, {"instruction": text}) for task, texts in SPARING.items() for text in texts]
    row(f"{len(sparing)} that also name a cube to leave alone", spread(sparing, ".0%"))
    for task, env in OTHERS:
        row(env["instruction"], f"{rate(task, env):.0%}")


if __name__ == "__main__":
    main()
