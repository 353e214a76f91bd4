"""Keeping MuJoCo's warnings out of the terminal and the working directory."""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco


@contextmanager
def without_warnings() -> Iterator[None]:
    """MuJoCo would print them, and write a file. They are still counted in `MjData.warning`."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)
