"""An arm and its demonstrations, for the tests of datasets and bases."""

import numpy as np

from footwork.formats.dataset.layout import Demonstration
from footwork.formats.dataset.units import Arm
from footwork.formats.vla.base import View

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
LIMITS = np.array([[-1.9, 1.9], [-1.7, 1.7], [-1.6, 1.6], [-1.6, 1.6], [-2.7, 2.9], [-0.25, 1.75]])
ARM = Arm("so101", JOINTS, LIMITS)
CAMERAS = {"scene": (24, 32), "wrist": (16, 16)}
WORDINGS = ("pick the red cube", 'nimm den "grünen"\nWürfel', "=pick(蓝)")


def in_degrees(joint_rad):
    """LeRobot's units, worked out apart from the code under test."""
    return np.concatenate([np.degrees(joint_rad[..., :5]), (joint_rad[..., 5:] + 0.25) * 50], axis=-1)


def random_view(count, seed=0, cameras=CAMERAS):
    rng = np.random.default_rng(seed)
    return View(
        {name: rng.integers(0, 256, (count, *size, 3), np.uint8) for name, size in cameras.items()},
        rng.uniform(*LIMITS.T, (count, 6)).astype(np.float32),
        [WORDINGS[(seed + robot) % 3] for robot in range(count)],
    )


def demonstrations(lengths, cameras=CAMERAS):
    episodes = []
    for seed, length in enumerate(lengths):
        images, joint_pos, instructions = random_view(length, seed, cameras)
        rng = np.random.default_rng([seed, 1])
        extras = {
            "observation.environment_state": rng.normal(size=(length, 4)).astype(np.float32),
            "next.reward": rng.random((length, 1), np.float32),
        }
        targets = rng.uniform(*LIMITS.T, (length, 6)).astype(np.float32)
        episodes.append(Demonstration(instructions[0], joint_pos, targets, images, extras))
    return episodes
