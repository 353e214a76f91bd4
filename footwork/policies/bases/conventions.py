"""What a base policy's actions mean, and the proprioceptive state that goes with them.

Training and the robot both turn actions into joint targets here.
"""

import logging
from typing import NamedTuple

import numpy as np

from footwork.errors import UserError
from footwork.formats.dataset.units import Arm, Units, check_units, from_lerobot, to_lerobot
from footwork.formats.policy_file import Chain
from footwork.formats.vla.base import BaseFailure, View, targets_at
from footwork.policies.bases.settings import BaseSettings

LEASH_RAD = 0.2
"""Deltas go on from the base's last target, but from no further than this from the measured position."""
MAX_SPEED_RAD_S = 3.0
"""Of a joint under inverse kinematics, which asks for any speed near a singularity."""
LIBERO_FINGER_M = 0.04
LIBERO_ORIGIN_M = (-0.66, 0.0, 0.912)


class Preset(NamedTuple):
    """Another project's actions, which run from -1 to 1."""

    rate_hz: float
    scale: tuple[float, ...]
    """What 1 asks for in one step."""
    gain: float
    """The fraction of that which its compliant arm covers before the next step."""
    closes_above: float


PRESETS = {
    # The steady state of robosuite's OSC_POSE: critically damped, at kp = 150, with a new goal every 50 ms.
    "libero": Preset(20.0, (0.05,) * 3 + (0.5,) * 3, 0.2655, 0.0),
    # Its impedance controller has kp / kd of about 10 /s, and 1 - exp(-10 / 15) is 0.49.
    "droid": Preset(15.0, (0.2,), 0.5, 0.5),
    "droid_cartesian": Preset(15.0, (0.075,) * 3 + (0.15,) * 3, 0.5, 0.5),
}
MOVE_THE_HAND = ("end_effector_deltas", "libero", "droid_cartesian")


class Convention:
    """Converts between a base policy's numbers and an arm's joints."""

    def __init__(
        self,
        owner: str,
        arm: Arm,
        settings: BaseSettings,
        units: Units | None,
        rate_hz: float,
        control_dt: float | None,
        chain: Chain | None,
    ) -> None:
        """`rate_hz` holds where neither the settings nor a preset give one."""
        self.kind, self._owner, self._units, self._chain = settings.actions, owner, units, chain
        self._arm, self._limits = arm.with_sweeps(settings.sweeps_of(arm)), arm.joint_limits
        if settings.needs_chain and chain is None:
            raise UserError(f"the actions {self.kind} need an arm's kinematics; open the base for a task")
        if self.kind in MOVE_THE_HAND:
            # SciPy takes half a second to import: too long for a robot's first step, or for other kinds.
            from footwork.policies.bases import kinematics

            self._kinematics = kinematics
        self._preset = preset = PRESETS.get(self.kind)
        self._gain = settings.delta_gain or (preset.gain if preset else 1.0)
        self._origin_m = settings.origin_m or (LIBERO_ORIGIN_M if self.kind == "libero" else (0.0, 0.0, 0.0))
        self._row_s = 1 / (settings.rate_hz or (preset.rate_hz if preset else rate_hz))
        self.step_s = self._row_s if self.kind == "joint_targets" else control_dt or self._row_s
        """The time between the rows that `targets` gives."""
        self.size = 7 if self.kind in MOVE_THE_HAND else len(arm.joint_names)
        """The numbers in one action."""
        self._warned = False

    def proprio(self, joint_pos: np.ndarray) -> np.ndarray:
        """The proprioceptive state that the base expects, (B, size)."""
        if self.kind in ("joint_targets", "joint_deltas"):
            return to_lerobot(joint_pos, self._arm, self._units)
        chain = self._chain
        assert chain
        opened, shut = chain.gripper_open_pos, chain.gripper_closed_pos
        closed = ((joint_pos[:, [chain.gripper]] - opened) / (shut - opened)).clip(0, 1)
        if self.kind.startswith("droid"):
            return np.hstack([np.delete(joint_pos, chain.gripper, 1), closed]).astype(np.float32)
        pos, axes, _ = self._kinematics.forward(chain, joint_pos.astype(np.float64))
        fingers = LIBERO_FINGER_M * (1 - closed) * [1, -1] if self.kind == "libero" else closed
        turn = self._kinematics.rotation_vector(axes)
        return np.hstack([pos + self._origin_m, turn, fingers]).astype(np.float32)

    def images(self, frames: np.ndarray) -> np.ndarray:
        """(B, height, width, 3) images as the base knows them. LIBERO's datasets are mirrored."""
        return np.ascontiguousarray(frames[:, :, ::-1]) if self.kind == "libero" else frames

    def check(self, chunk: np.ndarray) -> None:
        """Refuse one robot's chunk, (T, size), if it must not reach a motor."""
        if chunk.ndim != 2 or chunk.shape[1] != self.size or not len(chunk):
            raise BaseFailure(
                f"{self._owner} gave actions of shape {chunk.shape}, not (steps, {self.size}); "
                f"use a policy for {self._arm.name}, or say what they are with --base-settings.actions"
            )
        if not (np.abs(chunk) <= np.finfo(np.float32).max).all():
            raise BaseFailure(
                f"{self._owner} gave a number that is not finite; check its weights and statistics"
            )
        if self.kind == "joint_targets":
            try:
                doubt = check_units(chunk, self._arm, self._units, f"the answer of {self._owner}")
            except UserError as error:
                raise BaseFailure(str(error)) from error
            if doubt and not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning(doubt)

    def targets(self, chunk: np.ndarray, view: View) -> np.ndarray:
        """Turn the actions (B, T, size) that answer a view into joint targets, one every `step_s`."""
        if self.kind == "joint_targets":
            return from_lerobot(chunk, self._arm, self._units)
        last = view.joint_pos if view.joint_target is None else view.joint_target
        target = last.clip(view.joint_pos - LEASH_RAD, view.joint_pos + LEASH_RAD).astype(np.float64)
        deltas, rows = self._resampled(self._deltas(chunk)), []
        for delta in deltas.swapaxes(0, 1):
            rows.append(target := self._moved(target, delta))
        targets = np.stack(rows, 1).astype(np.float32)
        if self.kind != "joint_deltas":
            chain = self._chain
            assert chain
            due = (np.arange(len(rows)) * self.step_s / self._row_s + 1e-6).astype(int)
            grip = chunk[:, due, -1]
            closed = grip > self._preset.closes_above if self._preset else grip.clip(0, 1)
            opened, shut = chain.gripper_open_pos, chain.gripper_closed_pos
            targets[..., chain.gripper] = opened + closed * (shut - opened)
        return targets

    def _deltas(self, chunk: np.ndarray) -> np.ndarray:
        """Each row's change of all joints, or of the hand's pose, in SI units."""
        if self.kind == "joint_deltas":
            moved, unmoved = (from_lerobot(x, self._arm, self._units) for x in (chunk, 0 * chunk))
            return self._gain * (moved - unmoved)
        deltas = chunk[..., :-1]
        if self._preset:
            deltas = deltas.clip(-1, 1)
            if self.kind == "droid_cartesian":  # it limits the length of each half
                halves = deltas.reshape(*deltas.shape[:2], 2, 3)
                deltas = (halves / np.linalg.norm(halves, axis=3, keepdims=True).clip(min=1)).reshape(
                    deltas.shape
                )
            deltas = deltas * self._preset.scale
        if self.kind == "droid":
            assert self._chain
            deltas = np.insert(deltas, self._chain.gripper, 0.0, 2)
        return self._gain * deltas

    def _resampled(self, deltas: np.ndarray) -> np.ndarray:
        """The change in each control step. A chunk that is shorter than one keeps its speed to the end."""
        lasts_s = deltas.shape[1] * self._row_s
        if lasts_s < self.step_s:
            return deltas.sum(1, keepdims=True) * self.step_s / lasts_s
        totals = np.concatenate([0 * deltas[:, :1], deltas.cumsum(1)], 1)
        times_s = self.step_s * np.arange(int(lasts_s / self.step_s + 1e-6) + 1)
        return np.diff(targets_at(totals, self._row_s, times_s), axis=1)

    def _moved(self, target: np.ndarray, delta: np.ndarray) -> np.ndarray:
        low, high = self._limits.T
        if self.kind not in MOVE_THE_HAND:
            return np.asarray((target + delta).clip(low, high))
        assert self._chain
        reach = MAX_SPEED_RAD_S * self.step_s
        return self._kinematics.moved(
            self._chain, target, delta, *((target + x).clip(low, high) for x in (-reach, reach))
        )
