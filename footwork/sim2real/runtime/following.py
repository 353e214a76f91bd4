"""A base policy with no residual, as a policy that the runtime can run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from footwork.formats.locating import find_policy
from footwork.formats.policy_file import FOLLOW_STEPS, BaseInfo, GraphFile, IsABase, PolicyFile, anonymous
from footwork.formats.vla.base import BaseFile


class BaseFollower(PolicyFile):
    """A residual of zero: its targets are its base's, within the joint limits, as in simulation.

    So a base alone gets the guards, the planning thread and the log that a residual has.
    """

    def __init__(self, base: GraphFile) -> None:
        self.base, self.name, info = base, base.name, base.info
        joints = len(info.joint_names)
        followed = BaseInfo(
            name=anonymous(base.name),
            sha256=getattr(base, "sha256", None),
            follow_steps=info.follow_steps or FOLLOW_STEPS,
            bound=(0.0,) * joints,
        )
        # The stored embeddings can be megabytes, which every log would repeat.
        self.info = info.model_copy(update={"base": followed, "language": None, "commands": ()})
        self.inputs, self.state_size = {"base_action": (joints,)}, 1
        speeds = np.outer(info.velocity_limit, [-1, 1])
        limits = np.where(info.is_velocity[:, None], speeds, info.joint_limits)
        self._low, self._high = limits.T.astype(np.float32)

    def run(
        self, readings: Mapping[str, Any], state: np.ndarray | None = None, check_values: bool = True
    ) -> list[Any]:
        target = np.asarray(readings["base_action"], np.float32).clip(self._low, self._high)
        return [target, np.ones((len(target), 1), np.float32)]


def as_policy(source: GraphFile | Path | str) -> PolicyFile:
    """Open a robot's policy file, or give a base file its follower. A path may be any POLICY."""
    if isinstance(source, GraphFile):
        return source if isinstance(source, PolicyFile) else BaseFollower(source)
    path = find_policy(source)
    try:
        return PolicyFile(path)
    except IsABase:
        return BaseFollower(BaseFile(path))
