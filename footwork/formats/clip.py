"""A motion clip as policy files and checkpoints carry it."""

import base64
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

CLIP_COMMAND = "clip"
"""Of a policy with several clips: 0 stands, and n plays the nth once."""
ROOT = 7
"""Columns before the joints: the root's position, and its quaternion with w first."""


class Clip(BaseModel):
    """One row for each control step, from standing at the origin and facing along x, back to standing."""

    model_config = ConfigDict(frozen=True)

    name: str
    steps: PositiveInt
    first: PositiveInt
    last: PositiveInt
    """The rows from `first` to `last` are the motion itself. The others blend in and out."""
    poses: str = Field(repr=False)
    """Base64 of little-endian float32 rows: the root, and then the joints in the policy's order."""

    @staticmethod
    def of(name: str, rows: np.ndarray, first: int, last: int) -> "Clip":
        poses = base64.b64encode(rows.astype("<f4").tobytes()).decode()
        return Clip(name=name, steps=len(rows), first=first, last=last, poses=poses)

    @property
    def rows(self) -> np.ndarray:
        values = np.frombuffer(base64.b64decode(self.poses, validate=True), "<f4")
        return values.reshape(self.steps, -1).astype(float)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        rows = self.rows
        if not (self.first <= self.last < self.steps and rows.shape[1] > ROOT and np.isfinite(rows).all()):
            raise ValueError("a clip needs finite poses, with first and last among them")
        if np.abs(np.linalg.norm(rows[:, 3:ROOT], axis=1) - 1).max() > 0.01:
            raise ValueError("a clip needs unit quaternions")
        return self
