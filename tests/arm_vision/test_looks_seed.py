"""The emulator's cameras can show a draw of the task's visual domain randomization."""

from contextlib import closing

import cv2
import numpy as np

from footwork.sim2real.emulator.so101.cubes import scene_task
from footwork.sim2real.emulator.studio import CameraServer
from tests.arm_vision.scenes import plant_with


def served(looks_seed):
    with closing(CameraServer(plant_with("cubes"), {"scene": (48, 64)}, scene_task(), 0, looks_seed)) as x:
        return cv2.imdecode(np.frombuffer(x.jpeg("scene"), np.uint8), cv2.IMREAD_COLOR).astype(int)


def test_each_seed_is_another_desk():
    plain, first, again, second = map(served, (None, 0, 0, 1))
    assert np.array_equal(first, again)
    assert abs(first - plain).mean() > 5 and abs(first - second).mean() > 5
